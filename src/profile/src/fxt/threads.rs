//! A `--wall` recording's threads: their states, as the scheduler's records, and a slice for each
//! wait, which has its stack.

use super::writer::{ThreadId, ThreadState, Writer};
use crate::analysis::own_frames;
use crate::model::{Frame, Id, Profile, Sample, Stack, State};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

/// How many frames a slice lists.
const MAX_FRAMES: usize = 48;
/// Linux's ids are below this. Those that the CPUs' tracks have taken are raised by it.
const ABOVE_ANY_ID: u64 = 10_000_000;
/// Sums of times that differ by less than this many nanoseconds are taken as equal.
const SLACK: u64 = 2_000_000;

/// What the samples say of one thread.
#[derive(Default)]
struct Life<'a> {
    first: Option<&'a Sample>,
    wall_time: u64,
    waits: Vec<(Range<u64>, &'a Sample)>,
}

/// A thread enters a state.
struct Change {
    time: u64,
    cpu: u32,
    tid: u64,
    /// `None` if it begins to run.
    leaves_for: Option<ThreadState>,
}

pub(super) fn write(profile: &Profile, writer: &mut Writer<impl Write>) -> io::Result<()> {
    let Some(wall) = profile.facts.wall_events() else { return Ok(()) };
    let taken = profile.samples().map(|(sample, _)| u64::from(sample.cpu) + 1).max().unwrap_or(1);
    let koid = |id: u32| u64::from(id) + if u64::from(id) <= taken { ABOVE_ANY_ID } else { 0 };

    let mut lives = BTreeMap::<_, (Life, _)>::new();
    for (sample, weights) in profile.samples().filter(|it| it.1[wall.wall_time] > 0) {
        let thread = &profile.threads[sample.thread];
        let id = ThreadId { pid: koid(thread.pid), tid: koid(thread.tid) };
        let (life, latest) = lives.entry(id).or_insert((Life::default(), sample.thread));
        *latest = sample.thread.max(*latest);
        life.first = life.first.filter(|first| first.time <= sample.time).or(Some(sample));
        life.wall_time = life.wall_time.saturating_add(weights[wall.wall_time]);
        if sample.state != State::Running {
            life.waits
                .push((sample.time..sample.time.saturating_add(weights[wall.wall_time]), sample));
        }
    }

    let (own, mut stacks, mut changes) = (own_frames(profile), FxHashMap::default(), Vec::new());
    let name = |frame: Id<Frame>| &*profile.functions[profile.frames[frame].function].name;
    let innermost = |stack: Id<Stack>| name(profile.stacks[stack].frame);
    for (id, (mut life, latest)) in lives {
        let thread = &profile.threads[latest];
        writer.name_thread(id, &thread.process, &thread.name)?;
        life.lay_out();
        for (during, wait) in &life.waits {
            let stack = stacks.entry(wait.stack).or_insert_with(|| {
                let callers = profile.frames_of(wait.stack).skip(1).take(MAX_FRAMES);
                Vec::from_iter(callers.map(name)).join(" < ")
            });
            let texts = [("function", innermost(own[wait.stack.index()])), ("stack", &**stack)];
            writer.slice(id, innermost(wait.stack), during.clone(), &texts)?;
        }
        life.add_changes(id.tid, profile.facts.selected_time().end, &mut changes);
    }
    changes.sort_by_key(|change| change.time);
    changes.iter().try_for_each(|it| writer.switch(it.time, it.cpu, it.tid, it.leaves_for))
}

impl Life<'_> {
    /// Puts the waits in order. Those that the recorder merged may overlap, and go end to end.
    fn lay_out(&mut self) {
        self.waits.sort_by_key(|(during, _)| during.start);
        let mut end = 0;
        for (during, _) in &mut self.waits {
            let start = during.start.max(end);
            end = start.saturating_add(during.end - during.start);
            *during = start..end;
        }
    }

    /// The thread ran between its waits, unless more time is between them than it ran for. A filter
    /// or a pause has then taken some of its life, and it gets no states.
    fn add_changes(&self, tid: u64, run_end: u64, changes: &mut Vec<Change>) {
        let Some(first) = self.first else { return };
        let last_wait_end = self.waits.last().map_or(first.time, |(during, _)| during.end);
        if last_wait_end - first.time > self.wall_time.saturating_add(self.wall_time / 100 + SLACK)
        {
            return;
        }
        let (mut now, mut cpu) = (first.time, first.cpu);
        let mut add = |time, cpu, leaves_for| changes.push(Change { time, cpu, tid, leaves_for });
        for (during, wait) in &self.waits {
            cpu = wait.cpu;
            if during.start > now {
                add(now, cpu, None);
            }
            let state = if wait.state == State::Blocked {
                ThreadState::Blocked
            } else {
                ThreadState::Ready
            };
            add(during.start, cpu, Some(state));
            now = during.end;
        }
        let end = first.time.saturating_add(self.wall_time).min(run_end).max(now);
        if end > now {
            add(now, cpu, None);
        }
        if end.saturating_add(SLACK) < run_end {
            add(end, cpu, Some(ThreadState::Dead));
        }
    }
}
