//! The one place where a gap becomes words. Each states only what the gap's fields show.

use super::{Gap, Kind};
use crate::text::separated;
use std::time::Duration;

const SETUID: &str = "starts a setuid or unreadable program";

pub(super) fn clause(gap: &Gap) -> String {
    let Gap { subject, cause, .. } = gap;
    let (amount, part) = (quantity(gap, gap.amount.unwrap_or(0)), part(gap));
    let count = separated(gap.count.unwrap_or(0));
    match gap.kind {
        Kind::NotCounted => format!("not counted, as {cause}"),
        Kind::KernelLeftOut | Kind::Caveat => cause.clone(),

        Kind::CpuOffline => format!("CPU {subject} went offline, and was not counted for {amount}"),
        Kind::Detached => format!(
            "Linux stops counting a thread that {SETUID}, as {count} did (first {subject}); count \
             whole CPUs with -a to include them"
        ),
        Kind::LostReadings => "some readings were lost, so the count may be low; read more often, \
                               or count fewer events"
            .into(),
        Kind::NeverScheduled => {
            "on some CPUs it never had a counter, and they are left out; count fewer events".into()
        }
        Kind::UncountedTime => format!(
            "{part} of the command's CPU time was not counted; count whole CPUs with -a to \
             include it"
        ),

        Kind::CommandFailed => {
            let how = if subject.starts_with("status") { "failed with" } else { "was killed by" };
            match gap.amount.zip(gap.total) {
                Some((failed, runs)) => {
                    format!("{failed} of {runs} runs failed; the last {how} {subject}")
                }
                None => format!("the command {how} {subject}"),
            }
        }
        Kind::CommandTerminated => "the duration passed, so the command was terminated".into(),
        Kind::LeftRunning => {
            let which = match gap.count {
                Some(1) => format!("{subject} was"),
                Some(_) => format!("{count} processes, such as {subject}, were"),
                None => "a process that the command started was".into(),
            };
            let fix = if cause.is_empty() { "--with-children waits for all" } else { cause };
            format!("{which} still running at the end, so later work is left out; {fix}")
        }
        Kind::ChildrenLeftOut => {
            let which = match gap.count {
                Some(1) => format!("1 child process that was already running, {subject}, is"),
                _ => format!("{count} child processes that were already running are"),
            };
            format!("{which} left out, with {part} of the CPU time; add --with-children")
        }
        Kind::AlreadyExited => format!("process {subject} had already exited, and is left out"),
        Kind::OffCpu => format!(
            "nothing was running for at least {part} of the elapsed time; `cpuperf record --wall` \
             shows where it waited"
        ),

        Kind::Unsampled => format!("{part} is in no sample, and so in no row"),

        Kind::Incomplete => match gap.from {
            Some(end) => format!("the recording is incomplete: nothing after {end:.2?} is in it"),
            None => "the recording is incomplete, and does not say by how much".into(),
        },
        Kind::Other => cause.strip_suffix('.').unwrap_or(cause).into(),
    }
}

/// A clause as a sentence, about `events` if there are any.
pub(super) fn whole(events: &str, clause: &str) -> String {
    if !events.is_empty() {
        return format!("{events}: {clause}.");
    }
    // A name such as `cpu-clock` or `kernel.kptr_restrict` keeps its case.
    let first_word = clause.split(' ').next().unwrap_or_default();
    let mut sentence = format!("{clause}.");
    if !first_word.is_empty() && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        sentence[..1].make_ascii_uppercase();
    }
    sentence
}

/// `number` in the gap's unit.
fn quantity(gap: &Gap, number: u64) -> String {
    match gap.unit.as_str() {
        "ns" => format!("{:.1?}", Duration::from_nanos(number)),
        "" | "events" => separated(number),
        unit => format!("{} {unit}", separated(number)),
    }
}

/// The amount, with its total and its share where they are known.
fn part(gap: &Gap) -> String {
    match (gap.amount, gap.total.zip(gap.share())) {
        (Some(amount), Some((total, share))) => {
            let amount = if gap.unit == "ns" { quantity(gap, amount) } else { separated(amount) };
            format!("{amount} of {} ({:.1}%)", quantity(gap, total), share * 100.0)
        }
        (Some(amount), None) => quantity(gap, amount),
        (None, _) => "an unknown part".into(),
    }
}
