//! The refusal of a mistyped name.

use perfmon_abi::{suggest, Refusal, Status};

/// The candidate that `typed` most likely stands for, if any is near.
pub fn nearest_name<S: AsRef<str>>(
    typed: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<S> {
    suggest::nearest(typed, candidates)
}

/// Says that there is no such `thing` as `typed`, with the nearest candidate.
pub(super) fn unknown<S: AsRef<str>>(
    thing: &str,
    typed: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Refusal {
    let refusal = Refusal::new(Status::NOT_FOUND, format!("no {thing} is called `{typed}`"));
    if ["duration_time", "user_time", "system_time"].contains(&typed) {
        return refusal
            .fix("only `cpuperf stat` has it; elsewhere use task-clock, or compare's wall-time");
    }
    match nearest_name(typed, candidates) {
        Some(name) => refusal.fix(format!("did you mean `{}`?", name.as_ref())),
        None => refusal.fix("see `cpuperf list`"),
    }
}
