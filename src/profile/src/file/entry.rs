//! What blocks hold. An entry is a tag, a length, and fields in postcard's encoding.
//!
//! The format grows in two ways that older readers survive: new fields at the end of an entry, and
//! new tags. A new tag must not add to a numbered list that exists today. Version 1 has the same
//! tags and first fields, but no lengths.

use crate::model::{Facts, Observed};
use serde::{Deserialize, Serialize};
use std::mem::take;

/// [`Facts`] as JSON, which can gain fields. It replaces any earlier one.
pub const RUN: u32 = 0;
pub const PROGRESS: u32 = 1;
/// The run was recorded to its end.
pub const END: u32 = 2;
pub const THREAD: u32 = 3;
pub const LIBRARY: u32 = 4;
pub const FILE: u32 = 5;
pub const FUNCTION: u32 = 6;
pub const FRAME: u32 = 7;
/// A stack of one frame, then any stacks that each add a frame to the one before.
pub const ROOT: u32 = 8;
/// As [`ROOT`], but the first stack's caller is so many stacks before it.
pub const CALL: u32 = 9;
pub const SAMPLE: u32 = 10;
/// A frame's name came to light after it was written.
pub const RENAME: u32 = 11;
pub const PROCESS: u32 = 12;
pub const PROCESS_COMMAND: u32 = 13;
pub const PROCESS_END: u32 = 14;
/// A gap as JSON, in a numbered slot whose earlier content it replaces.
pub const GAP: u32 = 15;
pub const BRANCHES: u32 = 16;
pub const CODE: u32 = 17;

/// The facts that change with every block, which JSON would make too large.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    duration: u64,
    lost: u64,
    throttled: u64,
    cpu_time: Option<u64>,
    sampled_time: Option<u64>,
    threads_ended: u64,
    threads_unsampled: u64,
    totals: Vec<Option<u64>>,
}

/// The fields that follow [`Progress`] from version 2 on.
#[derive(Default, Serialize, Deserialize)]
pub struct Causes {
    /// How many of the gaps' slots are in use.
    pub gaps: usize,
    observed: Observed,
    estimated: Vec<u64>,
}

/// Moves the changing facts out of `facts`, and clears those that a reader works out itself.
pub fn take_progress(facts: &mut Facts) -> (Progress, Causes) {
    (facts.samples, facts.cut_short, facts.complete) = (0, 0, false);
    facts.charged.clear();
    facts.notes = facts.plain_notes();
    let progress = Progress {
        duration: take(&mut facts.duration),
        lost: take(&mut facts.lost),
        throttled: take(&mut facts.throttled),
        cpu_time: take(&mut facts.cpu_time),
        sampled_time: take(&mut facts.sampled_time),
        threads_ended: take(&mut facts.threads_ended),
        threads_unsampled: take(&mut facts.threads_unsampled),
        totals: facts.events.iter_mut().map(|event| event.total.take()).collect(),
    };
    let causes = Causes {
        gaps: take(&mut facts.stored).len(),
        observed: take(&mut facts.observed),
        estimated: facts.events.iter_mut().map(|event| take(&mut event.estimated)).collect(),
    };
    (progress, causes)
}

pub fn put_progress((progress, causes): (Progress, Causes), facts: &mut Facts) {
    facts.duration = progress.duration;
    facts.lost = progress.lost;
    facts.throttled = progress.throttled;
    facts.cpu_time = progress.cpu_time;
    facts.sampled_time = progress.sampled_time;
    facts.threads_ended = progress.threads_ended;
    facts.threads_unsampled = progress.threads_unsampled;
    facts.observed = causes.observed;
    for (event, total) in facts.events.iter_mut().zip(progress.totals) {
        event.total = total;
    }
    for (event, estimated) in facts.events.iter_mut().zip(causes.estimated) {
        event.estimated = estimated;
    }
}
