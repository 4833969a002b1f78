//! The recorder: it turns a session's samples into a recording while the session runs.
//!
//! Stacks are unwound and named at once, while the files that were mapped are still there. What is
//! kept in memory follows the code and the processes that run, not the number of samples.

mod catalog;
mod coverage;
mod image;
mod jit;
mod kallsyms;
mod mapped_file;
mod plan;
mod process;
mod procfs;
mod stacks;

pub use plan::Options;

use crate::file::Writer;
use crate::model::{Attribution, Facts, Sample};
use crate::sink::Sink;
use catalog::Catalog;
use perfmon::buffer::{self, Loss, LossKind};
use perfmon::linux::{Count, Gap, Scope, Stream, Tally};
use perfmon::{Entry, Merged, ReadError, Record, Refusal};
use plan::Plan;
use process::Processes;
use rustix::time::ClockId;
use stacks::Stacks;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

/// How often, in nanoseconds, ended processes and unused files are forgotten.
const SWEEP_INTERVAL: u64 = 1_000_000_000;

/// Why a recording stopped early. What was written before is still a recording.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The controller failed.
    #[error(transparent)]
    Controller(#[from] Refusal),
    /// A buffer made no sense.
    #[error(transparent)]
    Buffer(#[from] ReadError),
    /// The output could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Makes a recording: [`start`](Self::start), a [`flush`](Self::flush) several times a second, and
/// [`finish`](Self::finish).
pub struct Recorder {
    stream: Stream,
    tally: Tally,
    recording: Recording,
    is_stopped: bool,
}

impl Recorder {
    /// Opens the counters and starts them.
    pub fn start(mut stream: Stream, options: &Options) -> Result<Self, Refusal> {
        let (plan, facts) = plan::stage(&mut stream, options)?;
        let mut recording = Recording::new(plan, facts, options.stack_bytes);
        stream.start()?;
        // The kernel reports only what is mapped from now on.
        let processes = &mut recording.processes;
        match stream.scope() {
            Scope::Command(pid) => processes.expect(*pid),
            Scope::Processes(pids) => pids.iter().for_each(|&pid| _ = processes.get(pid)),
            _ => procfs::ids("/proc").for_each(|pid| _ = processes.get(pid)),
        }
        Ok(Self { tally: Tally::new(&stream), stream, recording, is_stopped: false })
    }

    /// The facts as of the latest flush.
    pub fn facts(&self) -> &Facts {
        &self.recording.facts
    }

    /// Appends to `out` all that has been sampled so far.
    pub fn flush(&mut self, out: &mut impl Write) -> Result<(), RecordError> {
        self.recording.facts.duration = self.recording.elapsed();
        self.gather()?;
        if self.recording.facts.duration >= self.recording.next_sweep {
            self.recording.sweep();
        }
        Ok(self.recording.commit(&self.tally, out)?)
    }

    /// Stops the counters and reads them for the last time, so that [`facts`](Self::facts) has the
    /// totals. Only [`add_gap`](Self::add_gap) and [`finish`](Self::finish) may follow.
    pub fn stop(&mut self) -> Result<(), RecordError> {
        if !std::mem::replace(&mut self.is_stopped, true) {
            self.stream.stop()?;
            self.recording.facts.duration = self.recording.elapsed();
            self.gather()?;
            let timebase = self.tally.total(self.recording.plan.columns[0].staged);
            self.recording.facts.cpu_time = Some(timebase.enabled().as_nanos() as u64);
        }
        Ok(())
    }

    /// Adds something that the caller knows the recording to miss.
    pub fn add_gap(&mut self, gap: perfmon::gap::Gap) {
        self.recording.facts.add_gap(gap);
    }

    /// Stops the counters and completes the recording. `used` is the user and system time of a
    /// command that has ended, which shows whether Linux stopped measuring part of it.
    pub fn finish(
        mut self,
        used: Option<(Duration, Duration)>,
        out: &mut impl Write,
    ) -> Result<Facts, RecordError> {
        self.stop()?;
        if let Some(gap) = used.and_then(|(user, system)| self.tally.unseen(user, system)) {
            self.tally.qualify(gap);
        }
        if let (Some(cycles), Some((user, system))) = (&mut self.recording.plan.cycles, used) {
            cycles.ended(user, system);
        }
        self.recording.sweep();
        self.recording.facts.complete = true;
        self.recording.commit(&self.tally, out)?;
        Ok(self.recording.facts)
    }

    fn gather(&mut self) -> Result<(), RecordError> {
        let batch = self.stream.flush()?;
        self.tally.add(&batch)?;
        self.recording.plan.cycles.iter_mut().for_each(coverage::Cycles::update);
        self.recording.processes.expire_jit_maps();
        // The wall clock can be set, and runs on during a suspend.
        let to_wall_clock = procfs::now(ClockId::Realtime) - procfs::now(ClockId::Monotonic);
        for entry in Merged::new(batch.readers().collect::<Result<Vec<_>, _>>()?) {
            self.recording.add(entry?, to_wall_clock);
        }
        Ok(())
    }
}

/// All of the recorder but its session.
struct Recording {
    plan: Plan,
    facts: Facts,
    /// The start, on the clock of the samples.
    origin: i128,
    next_sweep: u64,
    catalog: Catalog,
    processes: Processes,
    stacks: Stacks,
    weights: Vec<u64>,
    /// The sum of the timebase's weights.
    sampled: u64,
    losses: BTreeSet<&'static str>,
}

impl Recording {
    fn new(plan: Plan, facts: Facts, stack_bytes: u32) -> Self {
        Self {
            origin: procfs::now(ClockId::Monotonic),
            next_sweep: SWEEP_INTERVAL,
            catalog: Catalog::new(Writer::new(facts.clone())),
            processes: Processes::default(),
            stacks: Stacks::new(stack_bytes),
            weights: vec![0; facts.events.len()],
            sampled: 0,
            losses: BTreeSet::new(),
            plan,
            facts,
        }
    }

    fn elapsed(&self) -> u64 {
        (procfs::now(ClockId::Monotonic) - self.origin) as u64
    }

    fn add(&mut self, entry: Entry<'_>, to_wall_clock: i128) {
        let time = i128::from(entry.time);
        match entry.record {
            Record::Sample(sample) => {
                self.sample(&sample, entry.cpu, (time - self.origin).max(0) as u64);
            }
            Record::Mapping(mapping) => self.processes.map(&mapping, time + to_wall_clock),
            Record::Thread(thread) => {
                self.processes.change(&thread, time + to_wall_clock, &mut self.catalog);
            }
            Record::Loss(loss) => self.loss(loss),
            _ => {}
        }
    }

    fn sample(&mut self, sample: &buffer::Sample<'_>, cpu: u32, time: u64) {
        let Some(event) = self.plan.column_of(sample.event) else { return };
        let process = self.processes.get(sample.pid);
        let thread = process.sampled_thread(sample.tid, &mut self.catalog);
        let (stack, cut_short) = self.stacks.of(sample, process, &mut self.catalog);
        if cut_short && process.hidden {
            self.losses.insert(
                "This user may not read the mappings of other users' processes that were already \
                 running, so their code is [unknown]. Record as root, or start them afterwards.",
            );
        }

        self.weights.fill(0);
        self.weights[event] = sample.period;
        let columns = self.weights.iter_mut().zip(&self.facts.events);
        let followers = columns.filter(|(_, event)| event.attribution == Attribution::Follower);
        followers.zip(sample.followers.iter()).for_each(|((weight, _), rise)| *weight = rise);
        if event == 0 {
            self.sampled = self.sampled.saturating_add(sample.period);
        }

        let sample = Sample { event: event as u16, ..Sample::new(time, cpu, thread, stack) };
        self.facts.count(&sample, &self.weights, cut_short);
        self.facts.duration = self.facts.duration.max(time);
        self.catalog.writer.sample(&sample, &self.weights, cut_short);
    }

    fn loss(&mut self, Loss { event, kind, amount }: Loss) {
        match kind {
            // Kept and lost must add up to what the timebase was due.
            LossKind::Samples if self.plan.column_of(event).is_some_and(|column| column > 0) => {
                self.losses.insert("Samples of events other than the timebase were lost.");
            }
            LossKind::Samples if amount == 0 => {
                self.facts.losses_uncounted = true;
                self.losses.insert(
                    "The recorder was behind at the end, and Linux before 6.0 does not count the \
                     samples that were lost then. A lower rate loses fewer.",
                );
            }
            LossKind::Samples => self.facts.lost += amount,
            LossKind::Throttled => self.facts.throttled += amount,
            LossKind::Tracking => {
                self.processes.distrust();
                self.losses.insert(
                    "Records of mappings and threads were lost, so code that ran only briefly may \
                     have no names, or those of a library that had its addresses just before or after.",
                );
            }
            LossKind::Readings => {
                self.losses.insert("Readings were lost, so totals and CPU time may be low.");
            }
            // The tally has these.
            LossKind::CpuOffline | LossKind::Detached => {}
            _ => {
                self.facts.losses_uncounted = true;
                self.losses.insert("The service reported a loss that only a later cpuperf knows.");
            }
        }
    }

    fn sweep(&mut self) {
        self.processes.sweep(&mut self.catalog);
        self.next_sweep = self.facts.duration + SWEEP_INTERVAL;
    }

    fn commit(&mut self, tally: &Tally, out: &mut impl Write) -> io::Result<()> {
        let counts: Vec<_> = self.plan.columns.iter().map(|it| tally.total(it.staged)).collect();
        let facts = &mut self.facts;
        for (event, count) in facts.events.iter_mut().zip(&counts) {
            event.total = count.value().ok().map(|it| (f64::from(it) / event.scale).round() as u64);
        }
        let enabled = counts[0].enabled().as_nanos() as u64;
        facts.cpu_time = Some(enabled);
        facts.sampled_time = (facts.events[0].unit == "ns").then_some(self.sampled);
        if let Some(cycles) = &self.plan.cycles {
            cycles.account(enabled, self.sampled, facts);
        }
        facts.threads_ended = self.processes.threads_ended;
        facts.threads_unsampled = self.processes.threads_unsampled;

        facts.notes.clone_from(&self.plan.notes);
        // Every change to a note is written to the file, so these figures wait for the end.
        if facts.complete && facts.cut_short > facts.samples / 100 {
            facts.notes.extend(self.stacks.note());
        }
        facts.notes.extend(self.losses.iter().map(|&loss| loss.to_owned()));
        facts.notes.extend(count_notes(&counts, facts.complete));
        facts.notes.extend(self.processes.notes().chain(self.stacks.kernel.note()));
        self.catalog.writer.facts.clone_from(facts);
        self.catalog.writer.commit(out)
    }
}

/// What the counts missed during the run.
fn count_notes(counts: &[Count], complete: bool) -> Vec<String> {
    let mut remarks = Vec::new();
    for count in counts {
        let mut remark = |text: String| remarks.push((count.event().spec.label.as_str(), text));
        // The recorder says more exactly what was lost.
        count
            .gaps()
            .iter()
            .filter(|&&gap| gap != Gap::Lost)
            .for_each(|gap| remark(gap.to_string()));
        match (count.value(), count.running()) {
            (Err(refusal), _) if complete => remark(refusal.to_string()),
            (Ok(_), Some(running)) if running < 0.995 => {
                // Every change to a note is written to the file, so the figure waits for the end.
                let share =
                    if complete { format!("{:.0}%", running * 100.0) } else { "part".into() };
                remark(format!(
                    "it had a counter {share} of the time; the total is scaled up, but samples are not"
                ));
            }
            _ => {}
        }
    }
    plan::grouped(remarks)
}
