//! What blocks hold, in postcard's encoding. The order of variants and fields is the format.

use crate::model::Facts;
use serde::{Deserialize, Serialize};
use std::mem::take;

/// An `Option<u32>` here is an id that may be absent; other ids are plain `u32`s.
#[derive(Serialize, Deserialize)]
pub(super) enum Entry<'a> {
    /// [`Facts`] as JSON, which can gain fields. It replaces any earlier one.
    Run(&'a str),
    Progress(Progress),
    /// The run was recorded to its end.
    End,
    Thread {
        pid: u32,
        tid: u32,
        name: &'a str,
        process: &'a str,
    },
    Library {
        path: &'a str,
        build_id: &'a [u8],
    },
    File(&'a str),
    Function {
        name: &'a str,
        library: u32,
    },
    Frame {
        function: u32,
        file: Option<u32>,
        line: u32,
        inlined: bool,
    },
    /// A stack of one frame.
    Root {
        frame: u32,
        cut_short: bool,
    },
    /// A stack whose caller is `back` stacks before it: nearly always 1, which takes one byte.
    Call {
        back: u32,
        frame: u32,
    },
    /// Followed by a weight for each event.
    Sample {
        since_previous: i64,
        cpu: u32,
        thread: u32,
        stack: u32,
        event: u16,
    },
    /// A frame's name came to light after it was written.
    Rename {
        frame: u32,
        function: u32,
    },
}

/// The facts that change with every block, which JSON would make too large.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    duration: u64,
    lost: u64,
    throttled: u64,
    cpu_time: Option<u64>,
    sampled_time: Option<u64>,
    threads_ended: u64,
    threads_unsampled: u64,
    totals: Vec<Option<u64>>,
}

impl Progress {
    /// Moves the changing facts out of `facts`, and clears those that a reader works out itself.
    pub fn take_from(facts: &mut Facts) -> Self {
        (facts.samples, facts.cut_short, facts.complete) = (0, 0, false);
        Self {
            duration: take(&mut facts.duration),
            lost: take(&mut facts.lost),
            throttled: take(&mut facts.throttled),
            cpu_time: take(&mut facts.cpu_time),
            sampled_time: take(&mut facts.sampled_time),
            threads_ended: take(&mut facts.threads_ended),
            threads_unsampled: take(&mut facts.threads_unsampled),
            totals: facts.events.iter_mut().map(|event| event.total.take()).collect(),
        }
    }

    pub fn put_into(self, facts: &mut Facts) {
        facts.duration = self.duration;
        facts.lost = self.lost;
        facts.throttled = self.throttled;
        facts.cpu_time = self.cpu_time;
        facts.sampled_time = self.sampled_time;
        facts.threads_ended = self.threads_ended;
        facts.threads_unsampled = self.threads_unsampled;
        for (event, total) in facts.events.iter_mut().zip(self.totals) {
            event.total = total;
        }
    }
}
