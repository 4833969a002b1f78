//! What a mistyped name may have meant.

use perfmon_abi::{Refusal, Status};

/// Longer than any vendor's name. Comparing two names costs the product of their lengths.
const LONGEST_COMPARED: usize = 128;

/// The candidate nearest to `typed`, if a few slips of the finger explain the difference.
pub fn nearest_name<S: AsRef<str>>(
    typed: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<S> {
    if typed.len() > LONGEST_COMPARED {
        return None;
    }
    let fold = |name: &str| name.to_ascii_lowercase().replace('_', "-");
    let typed = fold(typed);
    let allowed = (typed.len() / 3).clamp(1, 4);
    let scored = candidates.into_iter().filter_map(|candidate| {
        let name = fold(candidate.as_ref());
        let slips = (name.len().abs_diff(typed.len()) <= allowed)
            .then(|| strsim::osa_distance(&typed, &name))
            .filter(|&slips| slips <= allowed);
        // A name cut short comes after any near miss.
        let cut_short = typed.len() >= 4 && name.starts_with(&typed);
        Some((slips.or(cut_short.then_some(allowed + name.len()))?, candidate))
    });
    scored.min_by_key(|(score, _)| *score).map(|(_, candidate)| candidate)
}

/// Says that there is no such `thing` as `typed`, with the nearest candidate.
pub(super) fn unknown<S: AsRef<str>>(
    thing: &str,
    typed: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Refusal {
    let refusal = Refusal::new(Status::NOT_FOUND, format!("no {thing} is called `{typed}`"));
    match nearest_name(typed, candidates) {
        Some(name) => refusal.fix(format!("did you mean `{}`?", name.as_ref())),
        None => refusal.fix("see `cpuperf list`"),
    }
}
