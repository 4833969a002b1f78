//! Turns entries into a profile, and checks them, so that whatever reads the profile can trust its
//! ids, depths and sums.

use super::entry::{self, Causes, Progress};
use super::{version1, MAX_CPUS, MAX_DEPTH, MAX_ENTRY_BYTES, MAX_EVENTS};
use crate::model::*;
use crate::sink::Sink;
use perfmon::gap::{Gap, Kind};
use rustc_hash::FxHashMap;
use serde::Deserialize;

type Problem = &'static str;
const UNDEFINED: Problem = "refers to something that is not defined";
const UNREADABLE: Problem = "holds an unreadable entry, or one of over 1 MiB";
const TOO_HEAVY: Problem = "has weights that sum past 2^64";

/// The unread part of an entry.
struct Fields<'a> {
    bytes: &'a [u8],
    /// False in version 1, where the next entry follows with nothing to mark it.
    has_length: bool,
}

impl<'a> Fields<'a> {
    #[inline]
    fn next<T: Deserialize<'a>>(&mut self) -> Result<T, Problem> {
        let value;
        (value, self.bytes) = postcard::take_from_bytes(self.bytes).map_err(|_| UNREADABLE)?;
        Ok(value)
    }

    /// A field that the entry may end before.
    #[inline]
    fn optional<T: Deserialize<'a>>(&mut self) -> Result<Option<T>, Problem> {
        (self.has_length && !self.bytes.is_empty()).then(|| self.next()).transpose()
    }
}

#[derive(Default)]
pub struct Loader {
    is_version_1: bool,
    profile: Profile,
    progress: (Progress, Causes),
    gaps: Vec<Gap>,
    unknown_entries: u64,
    ended: bool,
    /// By a function's number in the file. Long names can become equal when they are cut.
    functions: Vec<Id<Function>>,
    depths: Vec<u16>,
    /// Each stack's `cut_short` again. Every sample reads it, and this list fits in a cache.
    cut_short: Vec<bool>,
    time: u64,
    latest: u64,
    /// Each event's weight in the latest sample that it took itself.
    periods: Vec<u64>,
    weights: Vec<u64>,
    counted: u64,
    /// Each thread's latest wait, and its position.
    waits: FxHashMap<Id<Thread>, (usize, Id<Stack>)>,
}

impl Loader {
    pub fn new(version: u32) -> Self {
        Self { is_version_1: version == 1, ..Self::default() }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn block(&mut self, mut bytes: &[u8]) -> Result<(), Problem> {
        while !bytes.is_empty() {
            let allowed = &bytes[..bytes.len().min(MAX_ENTRY_BYTES)];
            let mut rest = Fields { bytes: allowed, has_length: false };
            let tag = rest.next()?;
            let mut own;
            let fields = if self.is_version_1 {
                &mut rest
            } else {
                own = Fields { bytes: rest.next()?, has_length: true };
                &mut own
            };
            match tag {
                _ if self.ended => return Err("goes on after the end"),
                entry::SAMPLE => self.sample(fields)?,
                _ => self.entry(tag, fields)?,
            }
            bytes = &bytes[allowed.len() - rest.bytes.len()..];
        }
        Ok(())
    }

    /// Any entry but a sample. Those are most of a file, and are read in a loop of their own.
    #[inline(never)]
    fn entry(&mut self, tag: u32, fields: &mut Fields<'_>) -> Result<(), Problem> {
        let profile = &mut self.profile;
        let function = |number: u32| self.functions.get(number as usize).copied().ok_or(UNDEFINED);
        match tag {
            entry::RUN => self.run(fields.next()?)?,
            entry::PROGRESS => {
                self.progress = (fields.next()?, fields.optional()?.unwrap_or_default());
            }
            entry::END => self.ended = true,
            entry::THREAD => {
                let (pid, tid, name, process): (_, _, &str, &str) = fields.next()?;
                let entry = fields.optional()?.map(|it| id(&profile.processes, it)).transpose()?;
                let thread =
                    Thread { process_entry: entry, ..Thread::new(pid, tid, name, process) };
                profile.threads.push(thread);
            }
            entry::LIBRARY => {
                let (path, build_id): (&str, &[u8]) = fields.next()?;
                let segments = fields.optional()?.unwrap_or_default();
                let (path, build_id) = (path.into(), build_id.into());
                profile.libraries.push(Library { path, build_id, segments });
            }
            entry::FILE => _ = profile.files.push(fields.next::<&str>()?.into()),
            entry::FUNCTION => {
                let (name, library): (&str, _) = fields.next()?;
                let function = Function::new(name, id(&profile.libraries, library)?);
                self.functions.push(profile.functions.intern(function));
            }
            entry::FRAME => {
                let (number, file, line, inlined): (_, Option<_>, _, _) = fields.next()?;
                let file = file.map(|file| id(&profile.files, file)).transpose()?;
                let (address, kind) = fields.optional()?.unwrap_or((None, 0));
                let (kind, inferred) = (frame_kind(kind), fields.optional()?.unwrap_or(false));
                let function = function(number)?;
                profile.frames.push(Frame {
                    function,
                    file,
                    line,
                    inlined,
                    address,
                    kind,
                    inferred,
                });
            }
            entry::RENAME => {
                let (frame, number) = fields.next()?;
                let (file, line): (Option<_>, _) = fields.optional()?.unwrap_or_default();
                let file = file.map(|file| id(&profile.files, file)).transpose()?;
                let renamed = Frame { file, line, ..Frame::new(function(number)?) };
                profile.rename(id(&profile.frames, frame)?, &renamed);
            }
            entry::ROOT => {
                let (frame, cut_short) = fields.next()?;
                self.stacks(None, frame, cut_short, fields)?;
            }
            entry::CALL => {
                let (back, frame) = fields.next()?;
                let caller = id(&profile.stacks, (self.depths.len() as u32).wrapping_sub(back))?;
                let cut_short = profile.stacks[caller].cut_short;
                self.stacks(Some(caller), frame, cut_short, fields)?;
            }
            _ if self.is_version_1 => return Err(UNREADABLE),
            entry::PROCESS => {
                let (pid, parent, started) = fields.next()?;
                profile.processes.push(Process { pid, parent, started, ..Process::default() });
            }
            entry::PROCESS_COMMAND => {
                let (process, command_line, cgroup): (_, Vec<_>, _) = fields.next()?;
                profile.describe_process(id(&profile.processes, process)?, &command_line, cgroup);
            }
            entry::PROCESS_END => {
                let (process, time, exit) = fields.next()?;
                profile.end_process(id(&profile.processes, process)?, time, exit);
            }
            entry::GAP => {
                let (slot, json): (usize, _) = fields.next()?;
                let gap = serde_json::from_str(json).map_err(|_| "holds an unreadable gap")?;
                match slot.cmp(&self.gaps.len()) {
                    std::cmp::Ordering::Less => self.gaps[slot] = gap,
                    std::cmp::Ordering::Equal => self.gaps.push(gap),
                    std::cmp::Ordering::Greater => return Err(UNDEFINED),
                }
            }
            entry::CODE => {
                let (library, name, start, end, packed): (_, &str, _, _, &[u8]) = fields.next()?;
                let (library, name) = (id(&profile.libraries, library)?, name.into());
                let (range, packed) = (start..end, packed.into());
                profile.code.push(MachineCode { library, name, range, packed });
            }
            entry::BRANCHES if profile.samples().len() == 0 => return Err(UNDEFINED),
            entry::BRANCHES => {
                let branch = |(from, to, mispredicted, cycles)| {
                    let (from, to) = (id(&profile.frames, from)?, id(&profile.frames, to)?);
                    Ok(Branch { from, to, mispredicted, cycles })
                };
                let branches = fields.next::<Vec<_>>()?.into_iter().map(branch);
                let branches = branches.collect::<Result<Vec<_>, Problem>>()?;
                profile.add_branches(&branches);
            }
            _ => self.unknown_entries += 1,
        }
        Ok(())
    }

    /// Adds the stack of `frame` under `caller`, and one more for each frame that is left in `fields`.
    fn stacks(
        &mut self,
        mut caller: Option<Id<Stack>>,
        frame: u32,
        cut_short: bool,
        fields: &mut Fields<'_>,
    ) -> Result<(), Problem> {
        let mut next = Some(frame);
        while let Some(frame) = next {
            let depth = caller.map_or(0, |caller| self.depths[caller.index()]) + 1;
            if usize::from(depth) > MAX_DEPTH {
                return Err("has a stack of more than 4096 frames");
            }
            let frame = id(&self.profile.frames, frame)?;
            caller = Some(self.profile.stacks.push(Stack { caller, frame, cut_short }));
            self.depths.push(depth);
            self.cut_short.push(cut_short);
            next = fields.optional()?;
        }
        Ok(())
    }

    fn sample(&mut self, fields: &mut Fields<'_>) -> Result<(), Problem> {
        let profile = &mut self.profile;
        let (since_previous, cpu, thread, stack, event): (_, _, _, _, u16) = fields.next()?;
        if usize::from(event) >= self.weights.len() || cpu >= MAX_CPUS {
            return Err(UNDEFINED);
        }
        for (index, weight) in self.weights.iter_mut().enumerate() {
            *weight = if index == usize::from(event) && !self.is_version_1 {
                self.periods[index] = self.periods[index].wrapping_add_signed(fields.next()?);
                self.periods[index]
            } else {
                fields.next()?
            };
            profile.facts.charged(index).checked_add(*weight).ok_or(TOO_HEAVY)?;
        }
        let state = match fields.optional()?.unwrap_or(0u32) {
            0 => State::Running,
            1 => State::Preempted,
            _ => State::Blocked,
        };
        let count = fields.optional()?.unwrap_or(1);
        self.counted = self.counted.checked_add(count).ok_or(TOO_HEAVY)?;
        let time = self.time.wrapping_add_signed(since_previous);
        (self.time, self.latest) = (time, self.latest.max(time));
        let (thread, stack) = (id(&profile.threads, thread)?, id(&profile.stacks, stack)?);
        if state != State::Running {
            // A long wait is written in pieces, of which only the first has a count.
            match self.waits.get(&thread) {
                Some(&(first, its_stack)) if count == 0 && its_stack == stack => {
                    profile.lengthen(first, &self.weights);
                    return Ok(());
                }
                _ => self.waits.insert(thread, (profile.samples().len(), stack)),
            };
        }
        let sample = Sample { time, cpu, thread, stack, event, state, count };
        profile.push_sample(sample, &self.weights, self.cut_short[stack.index()]);
        Ok(())
    }

    fn run(&mut self, json: &str) -> Result<(), Problem> {
        let facts: Facts = serde_json::from_str(json).map_err(|_| "holds unreadable facts")?;
        let events = facts.events.len();
        if !(1..=MAX_EVENTS).contains(&events) {
            return Err("has no events, or more than 512");
        }
        if ![0, events].contains(&self.weights.len()) {
            return Err("changes the number of events");
        }
        self.weights.resize(events, 0);
        self.periods.resize(events, 0);
        let Facts { samples, cut_short, charged, .. } = std::mem::take(&mut self.profile.facts);
        self.profile.facts = Facts { samples, cut_short, charged, ..facts };
        Ok(())
    }

    /// `None` if not even the facts were read.
    pub fn finish(mut self) -> Option<Profile> {
        let facts = &mut self.profile.facts;
        self.gaps.truncate(self.progress.1.gaps);
        if self.unknown_entries > 0 {
            self.gaps.push(Gap::new(Kind::UnknownEntries).amount(self.unknown_entries, "entries"));
        }
        facts.set_gaps(self.gaps);
        entry::put_progress(self.progress, facts);
        facts.complete = self.ended;
        if self.latest > facts.duration {
            facts.duration = self.latest;
            // Samples outlived the figures that were to follow them, so those are stale.
            if !self.ended {
                (facts.cpu_time, facts.sampled_time) = (None, None);
                facts.events.iter_mut().for_each(|event| event.total = None);
            }
        }
        facts.events.first()?;
        if self.is_version_1 {
            version1::upgrade(&mut self.profile);
        }
        Some(self.profile)
    }
}

/// A kind from a later release is some sort of code all the same.
fn frame_kind(number: u32) -> FrameKind {
    [FrameKind::Kernel, FrameKind::Generated, FrameKind::Unknown, FrameKind::Wait]
        .into_iter()
        .find(|&kind| kind as u32 == number)
        .unwrap_or_default()
}

fn id<T>(table: &Table<T>, number: u32) -> Result<Id<T>, Problem> {
    ((number as usize) < table.len()).then(|| Id::new(number as usize)).ok_or(UNDEFINED)
}
