//! Makes one recording of several, in either of two ways.
//!
//! *Consecutive* segments of one run keep every sample, on one timeline.
//!
//! Recordings of any hosts and times are *summed*. Whatever differs from one run to the next is
//! dropped: times, CPUs, ids and addresses. Samples that are then alike become one, so the result
//! grows with the distinct stacks and not with the number of recordings.

mod facts;
#[cfg(test)]
mod tests;

pub(crate) use facts::matching_columns;
pub use facts::DifferentEvents;

use super::*;
use facts::MergedFacts;
use perfmon::gap::{Gap, Kind};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Each container of a fleet has its own cgroup. Past this many threads that differ in name or
/// cgroup, only the process's name is kept.
const MAX_SUMMED_THREADS: usize = 4096;
const OTHER: &str = "[other]";

/// Takes recordings one at a time, and keeps no reference to any.
#[derive(Default)]
pub struct Merger {
    is_summed: bool,
    merged: Profile,
    facts: MergedFacts,
    processes: Table<Process>,
    /// When each of `processes` began and ended, and how.
    lives: Vec<(Option<u64>, Option<u64>, Option<Exit>)>,
    /// In a sum, the builds of each library, which goes by its name alone.
    builds: FxHashMap<String, (Id<Library>, BTreeSet<Vec<u8>>)>,
    /// In a sum, each function with the build that it is an offset in, if it has no name.
    functions: Table<(Function, Vec<u8>)>,
    /// In a sum, the position of the sample that stands for all that are alike.
    rows: FxHashMap<Alike, usize>,
    /// A sum has none, as it has no addresses.
    code: Table<MachineCode>,
}

#[derive(PartialEq, Eq, Hash)]
struct Alike {
    thread: Id<Thread>,
    stack: Id<Stack>,
    event: u16,
    state: State,
    /// A diff judges noise by the weight of one sample. So samples are summed only if they were
    /// taken at one rate, and if their first weights are within the same powers of four.
    rate: usize,
    magnitudes: [u8; 4],
}

impl Merger {
    /// For the segments of one run, in order. Each is placed by [`Facts::started`].
    pub fn consecutive() -> Self {
        Self::default()
    }

    /// For recordings of any hosts, times, rates and builds. The result is
    /// [`untimed`](Facts::untimed), and its threads have the id [`Thread::MERGED`].
    pub fn summed() -> Self {
        Self { is_summed: true, ..Self::default() }
    }

    /// Adds a recording. If it is refused, nothing has changed.
    pub fn add(&mut self, profile: &Profile) -> Result<(), DifferentEvents> {
        let placed = self.facts.add(&profile.facts, self.is_summed)?;
        let threads = self.add_threads(profile, placed.offset);
        let frames = self.add_frames(profile);
        let mut stacks: Vec<Id<Stack>> = Vec::with_capacity(profile.stacks.len());
        for (_, stack) in profile.stacks.iter() {
            let caller = stack.caller.map(|caller| stacks[caller.index()]);
            let frame = frames[stack.frame.index()];
            stacks.push(self.merged.stacks.intern(Stack { caller, frame, ..*stack }));
        }

        let mut weights = vec![0; placed.columns.len()];
        let mut branches = profile.branches().peekable();
        for (position, (sample, own)) in profile.samples().enumerate() {
            placed.columns.iter().zip(own).for_each(|(&column, &weight)| weights[column] = weight);
            let mut sample = Sample {
                time: sample.time.saturating_add(placed.offset),
                thread: threads[sample.thread.index()],
                stack: stacks[sample.stack.index()],
                event: placed.columns[usize::from(sample.event)] as u16,
                ..*sample
            };
            let branches = branches.next_if(|&(of, _)| of == position);
            if self.is_summed {
                (sample.time, sample.cpu) = (0, 0);
                if branches.is_none() && self.add_to_alike(&sample, &weights, placed.rate) {
                    continue;
                }
            }
            self.merged.samples.push(sample);
            self.merged.weights.extend_from_slice(&weights);
            if let Some((_, branches)) = branches {
                let moved = |it: &Branch| {
                    let [from, to] = [it.from, it.to].map(|frame| frames[frame.index()]);
                    Branch { from, to, ..*it }
                };
                self.merged.add_branches(&Vec::from_iter(branches.iter().map(moved)));
            }
        }
        Ok(())
    }

    /// The merged recording.
    pub fn finish(self) -> Profile {
        let mut merged = Profile { facts: self.facts.finish(self.is_summed), ..self.merged };
        merged.code = self.code.iter().map(|(_, code)| code.clone()).collect();
        for ((_, process), (started, ended, exit)) in self.processes.iter().zip(self.lives) {
            merged.processes.push(Process { started, ended, exit, ..process.clone() });
        }
        for (_, (function, build)) in self.functions.iter() {
            let mut function = function.clone();
            let library = &merged.libraries[function.library];
            if !build.is_empty() && self.builds[library.name()].1.len() > 1 {
                function.name += &format!(" (build {})", build_id_to_hex(build));
            }
            merged.functions.push(function);
        }
        for (id, _) in self.builds.values().filter(|(_, builds)| builds.len() > 1) {
            let library = merged.libraries.get_mut(*id);
            *library = Library::new(&library.path);
        }
        let is_past_limit = |it: &&Sample| it.event == 0 && it.thread.index() >= MAX_SUMMED_THREADS;
        if self.is_summed && merged.threads.len() > MAX_SUMMED_THREADS {
            let samples = merged.samples.iter().filter(is_past_limit).map(|it| it.count);
            let gap = Gap::new(Kind::TooManyThreads).subject(MAX_SUMMED_THREADS);
            let gap = gap.amount(samples.fold(0, u64::saturating_add), "samples");
            merged.facts.add_gap(gap.of(merged.facts.samples));
        }
        merged
    }

    /// Adds `sample` to the row that it belongs in. With none, the caller's next sample is that row.
    fn add_to_alike(&mut self, sample: &Sample, weights: &[u64], rate: usize) -> bool {
        let &Sample { thread, stack, event, state, count, .. } = sample;
        let magnitude = |weight: &u64| (weight / count.max(1)).checked_ilog(4).map(|it| it + 1);
        let magnitudes = std::array::from_fn(|at| weights.get(at).and_then(magnitude));
        let magnitudes = magnitudes.map(|it| it.unwrap_or(0) as u8);
        let alike = Alike { thread, stack, event, state, rate, magnitudes };
        let row = *self.rows.entry(alike).or_insert(self.merged.samples.len());
        let Some(known) = self.merged.samples.get_mut(row) else { return false };
        known.count = known.count.saturating_add(count);
        for (sum, &weight) in self.merged.weights[row * weights.len()..].iter_mut().zip(weights) {
            *sum = sum.saturating_add(weight);
        }
        true
    }

    /// The new id of each thread. Its recording began `offset` nanoseconds into the result.
    fn add_threads(&mut self, profile: &Profile, offset: u64) -> Vec<Id<Thread>> {
        if self.is_summed {
            return profile.threads.iter().map(|(_, it)| self.summed_thread(it, profile)).collect();
        }
        let processes = Vec::from_iter(profile.processes.iter().map(|(_, process)| {
            let lifeless = Process { started: None, ended: None, exit: None, ..process.clone() };
            let id = self.add_process(lifeless);
            let (started, ended, exit) = &mut self.lives[id.index()];
            let shifted = |time: Option<u64>| Some(time?.saturating_add(offset));
            *started = started.or(shifted(process.started));
            (*ended, *exit) = (shifted(process.ended).or(*ended), process.exit.or(*exit));
            id
        }));
        let add = |(_, thread): (_, &Thread)| {
            let process_entry = thread.process_entry.map(|entry| processes[entry.index()]);
            self.merged.threads.intern(Thread { process_entry, ..thread.clone() })
        };
        profile.threads.iter().map(add).collect()
    }

    fn add_process(&mut self, process: Process) -> Id<Process> {
        let id = self.processes.intern(process);
        self.lives.resize(self.processes.len(), Default::default());
        id
    }

    fn summed_thread(&mut self, thread: &Thread, profile: &Profile) -> Id<Thread> {
        let id = if thread.pid == 0 { 0 } else { Thread::MERGED };
        let process =
            |cgroup: &str| Process { pid: id, cgroup: cgroup.into(), ..Process::default() };
        let own = process(thread.process_entry.map_or("", |it| &profile.processes[it].cgroup));
        let mut summed = Thread::new(id, id, &thread.name, &thread.process);
        summed.process_entry = self.processes.find(&own);
        if let Some(known) = self.merged.threads.find(&summed) {
            return known;
        }
        if self.merged.threads.len() < MAX_SUMMED_THREADS {
            summed.process_entry = Some(self.add_process(own));
        } else {
            summed.name = OTHER.into();
            summed.process_entry = Some(self.add_process(process(OTHER)));
        }
        self.merged.threads.intern(summed)
    }

    /// The new id of each frame.
    fn add_frames(&mut self, profile: &Profile) -> Vec<Id<Frame>> {
        let libraries =
            Vec::from_iter(profile.libraries.iter().map(|(_, it)| self.add_library(it)));
        for code in profile.code.iter().filter(|_| !self.is_summed) {
            self.code
                .intern(MachineCode { library: libraries[code.library.index()], ..code.clone() });
        }
        let functions = Vec::from_iter(profile.functions.iter().map(|(_, function)| {
            let own = &profile.libraries[function.library];
            let function = Function::new(&function.name, libraries[function.library.index()]);
            if !self.is_summed {
                return self.merged.functions.intern(function);
            }
            // A name means the same code in every build, and an offset does not.
            let rest = function.name.strip_prefix(own.name());
            let is_offset = rest.is_some_and(|rest| rest.starts_with("+0x"));
            let build = if is_offset { own.build_id.clone() } else { Vec::new() };
            Id::new(self.functions.intern((function, build)).index())
        }));
        let files = profile.files.iter().map(|(_, file)| self.merged.files.intern(file.clone()));
        let files = Vec::from_iter(files);
        let add = |(_, frame): (_, &Frame)| {
            self.merged.frames.intern(Frame {
                function: functions[frame.function.index()],
                file: frame.file.map(|file| files[file.index()]),
                address: frame.address.filter(|_| !self.is_summed),
                ..*frame
            })
        };
        profile.frames.iter().map(add).collect()
    }

    fn add_library(&mut self, library: &Library) -> Id<Library> {
        if !self.is_summed {
            return self.merged.libraries.intern(library.clone());
        }
        let (id, builds) = (self.builds.entry(library.name().into()))
            .or_insert_with(|| (self.merged.libraries.push(library.clone()), BTreeSet::new()));
        builds.insert(library.build_id.clone());
        *id
    }
}
