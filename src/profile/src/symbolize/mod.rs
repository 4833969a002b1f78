//! Turns a source's records into named stacks for a sink.
//!
//! It follows each process's address space through time, unwinds each sample, and asks the code
//! source at each address for its names. It knows nothing of sessions or of the recording file. What
//! it keeps in memory follows the code and the processes that run, not the number of samples.

mod address_space;
mod code;
mod context;
mod outer_frames;
mod process;
mod processes;
mod registers;
mod stack;
#[cfg(test)]
mod tests;
mod unreported;
mod waits;

#[cfg(feature = "fuzzing")]
pub use code::fuzz_jitdump;
pub(crate) use code::unambiguous_names;
pub(crate) use context::no_symbols;

use crate::model::{self, Branch, Exit, Rate};
use crate::runtime::Runtime;
use crate::sink::{Carrier, Interner, Sink};
use crate::source::{Batch, Host, Record, Sample, WaitPlan};
use context::{Context, State};
use outer_frames::OuterFrames;
use perfmon::buffer::ThreadChange;
use perfmon::gap::Gap;
use processes::Processes;
use stack::KernelSpace;
use waits::Waits;

/// How much of all perf maps is read for one batch, which takes some 20 ms.
const PERF_MAP_BYTES_A_BATCH: u64 = 4 << 20;

/// At a lower rate, reading live stacks would cost far more than sampling does.
const MIN_HERTZ_TO_READ_STACKS: u64 = 40;

pub(crate) struct Symbolizer<S> {
    interner: Interner<S>,
    processes: Processes,
    kernel: KernelSpace,
    outer: OuterFrames,
    waits: Option<Waits>,
    state: State,
    /// How much of the stack samples ask for.
    stack_bytes: usize,
}

impl<S: Sink> Symbolizer<S> {
    pub fn new(mut sink: S, stack_bytes: u32, host: &dyn Host) -> Self {
        let facts = sink.facts();
        let period = match facts.rate.filter(|_| facts.events[0].unit == "ns") {
            Some(Rate::Frequency(hertz)) => 1_000_000_000 / hertz.max(1),
            Some(Rate::Period(nanoseconds)) => nanoseconds,
            None => 0,
        };
        Self {
            interner: Interner::new(sink),
            processes: Processes::new(period),
            kernel: KernelSpace::new(host),
            outer: OuterFrames::default(),
            waits: None,
            state: State::default(),
            stack_bytes: stack_bytes as usize,
        }
    }

    pub fn sink(&self) -> &S {
        &self.interner.sink
    }

    pub fn sink_mut(&mut self) -> &mut S {
        &mut self.interner.sink
    }

    pub fn into_sink(self) -> S {
        self.interner.sink
    }

    /// Readies a command, whose first samples can come from inside `exec`, ahead of its record.
    pub fn expect_command(&mut self, pid: u32) {
        self.processes.expect_command(pid);
    }

    /// Notes how the command ended.
    pub fn command_ended(&mut self, exit: Exit) {
        self.processes.command_ended(exit, &mut self.interner.sink);
    }

    /// Asks `host` about a process that began before the records did. The next batch must have all
    /// records up to now.
    pub fn add_running(&mut self, pid: u32, host: &dyn Host) {
        self.processes.add_running(pid, host);
    }

    pub fn add(&mut self, batch: &Batch<'_>, host: &dyn Host) {
        self.state.begin_batch(PERF_MAP_BYTES_A_BATCH);
        let cx = &mut Context::new(host, &mut self.interner, &mut self.state);
        self.outer.begin_batch(batch, host);
        self.processes.look_ahead(batch, cx);
        for (time, record) in batch.records() {
            cx.time = time;
            match record {
                Record::Sample(sample) => {
                    if let Some(cgroup) = &sample.cgroup {
                        self.processes.set_cgroup(sample.pid, cgroup, cx);
                    }
                    let process = self.processes.sampled(sample.pid, cx);
                    let (stack, cut_short) = stack::of(
                        sample,
                        batch,
                        self.stack_bytes,
                        process,
                        &mut self.kernel,
                        &mut self.outer,
                        cx,
                    );
                    if let Some(waits) = self.waits.as_mut().filter(|it| it.is_of_switch(sample)) {
                        waits.leaving(sample, (stack, cut_short), &mut self.kernel);
                        continue;
                    }
                    let thread = process.sampled_thread(sample.tid, cx);
                    let &Sample { cpu, event, .. } = sample;
                    let named =
                        model::Sample { event, ..model::Sample::new(time, cpu, thread, stack) };
                    let weights = match &mut self.waits {
                        Some(waits) => waits.weigh(sample.tid, &named, batch.weights_of(sample)),
                        None => batch.weights_of(sample),
                    };
                    cx.interner.sink.sample(&named, weights, cut_short);

                    let branches = batch.branches_of(sample);
                    // A CPU that does not record predictions leaves all of these 0.
                    let has_info = branches.iter().any(|it| it.mispredicted || it.cycles > 0);
                    let branches = Vec::from_iter(branches.iter().map(|branch| {
                        let [from, to] = [branch.from, branch.to]
                            .map(|end| stack::called_frame(end, process, &mut self.kernel, cx));
                        let mispredicted = has_info.then_some(branch.mispredicted);
                        Branch { from, to, mispredicted, cycles: branch.cycles }
                    }));
                    if !branches.is_empty() {
                        cx.interner.sink.branches(&branches);
                    }
                }
                Record::Mapping(mapping) => self.processes.map(mapping, cx),
                Record::KernelMapping(mapping) => {
                    self.kernel.files.map(mapping, self.processes.image(mapping, cx));
                }
                Record::Thread(thread) => {
                    if unreported::begins_program(thread) {
                        self.outer.forget((thread.pid, thread.tid));
                    }
                    if let (Some(waits), ThreadChange::Exec(_)) = (&mut self.waits, thread.change) {
                        waits.exec(thread.tid, &mut self.processes, cx);
                    }
                    self.processes.change(thread, cx);
                }
                Record::TrackingLost => {}
                Record::Switch { .. } | Record::Sleeper(_) | Record::SwitchesLost => {
                    let (processes, kernel) = (&mut self.processes, &mut self.kernel);
                    self.waits.iter_mut().for_each(|it| it.add(record, processes, kernel, cx));
                }
            }
        }
        self.outer.end_batch(cx.time, host);
        if let Some(waits) = &mut self.waits {
            waits.end_batch(batch.end, &mut self.processes, &mut self.kernel, cx);
        }
        self.processes.end_batch(cx);
    }

    /// Names generated code whose names came late, and forgets what ended before the previous sweep.
    /// A source that runs for long calls this about once a second.
    pub fn sweep(&mut self, host: &dyn Host) {
        self.processes.sweep(&mut Context::new(host, &mut self.interner, &mut self.state));
    }

    /// Reads all that was put off. No batch may follow.
    pub fn finish(&mut self, host: &dyn Host) {
        self.state.begin_batch(u64::MAX);
        let cx = &mut Context::new(host, &mut self.interner, &mut self.state);
        self.waits.iter_mut().for_each(|waits| waits.write_all(&mut self.processes, cx));
        self.processes.finish(cx);
    }

    /// Gives the sink all that was put off, and completes [`gaps`](Self::gaps).
    /// [`begin_segment`](Self::begin_segment) must follow.
    pub fn end_segment(&mut self, host: &dyn Host) {
        self.state.begin_batch(u64::MAX);
        let cx = &mut Context::new(host, &mut self.interner, &mut self.state);
        self.waits.iter_mut().for_each(|waits| waits.write_all(&mut self.processes, cx));
        self.processes.end_segment(cx);
    }

    /// Goes on into a new sink, and returns the old one. Whatever holds an id forgets it here.
    pub fn begin_segment(&mut self, sink: S) -> S {
        let ended = std::mem::replace(&mut self.interner, Interner::new(sink));
        self.state.begin_segment();
        self.kernel.begin_segment();
        if let Some(waits) = &mut self.waits {
            let carrier = Carrier::of(&ended);
            waits.begin_segment(|stack| carrier.carry(stack, &mut self.interner));
        }
        self.processes.begin_segment(&mut self.interner.sink);
        ended.sink
    }

    /// Gives the sink the machine code of each function that has had so many `samples`.
    pub fn keep_code_after(&mut self, samples: Option<u32>) {
        self.state.code_after = samples;
    }

    /// Has files that are mapped from now on named by their symbols alone, and read sparingly.
    pub fn use_low_memory(&mut self) {
        self.processes.images.low_memory = true;
    }

    /// Has switches turned into waits. The sink's facts must have their events.
    pub fn follow_waits(&mut self, plan: WaitPlan) {
        self.waits = Waits::new(self.interner.sink.facts(), plan);
    }

    /// Has the callers beyond a sample's copy inferred from other samples and from live stacks.
    pub fn infer_outer_frames(&mut self) {
        let rate = self.interner.sink.facts().rate;
        (self.outer.is_enabled, self.outer.copies.bytes) = (true, self.stack_bytes);
        self.outer.reads_stacks =
            !matches!(rate, Some(Rate::Frequency(..MIN_HERTZ_TO_READ_STACKS)));
    }

    /// True once: when enough stacks have been cut where a larger copy would have gone on.
    pub fn has_just_outgrown_copies(&mut self) -> bool {
        self.outer.is_enabled && self.outer.copies.are_just_outgrown()
    }

    /// Whether outer frames or waits are being read from the host, for which batches should be frequent.
    pub fn reads_live_stacks(&self) -> bool {
        self.outer.is_active() || self.waits.as_ref().is_some_and(Waits::asks_for_reasons)
    }

    /// The processes that have a JVM, and have been sampled.
    pub fn sampled_jvms(&self) -> Vec<u32> {
        self.processes.sampled_jvms()
    }

    /// The processes that have begun a runtime since the previous call.
    pub fn take_runtimes(&mut self) -> impl Iterator<Item = (u32, Runtime)> + '_ {
        self.processes.runtimes.drain()
    }

    /// Where stacks are cut short, and names are missing.
    pub fn gaps(&self) -> Vec<Gap> {
        [self.state.gaps(), self.waits.as_ref().map(Waits::gaps).unwrap_or_default()].concat()
    }
}
