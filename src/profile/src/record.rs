//! The recorder: a live session as the source, the symbolizer, and the recording file as the sink.
//!
//! Stacks are unwound and named while the session runs, and the files that were mapped are still
//! there.

pub use crate::source::live::{CausedMaps, Options};

use crate::file::Writer;
use crate::model::{Exit, Facts, Rate};
use crate::runtime::Runtime;
use crate::source::live::{FlushError, Session};
use crate::symbolize::Symbolizer;
use perfmon::gap::Gap;
use perfmon::linux::{Pauser, Stream};
use perfmon::{ReadError, Refusal};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// How often, in nanoseconds, ended processes and unused files are forgotten.
const SWEEP_INTERVAL: u64 = 1_000_000_000;
const MIN_INTERVAL: Duration = Duration::from_millis(10);
/// So much of one CPU's samples is still in its cache when it is read.
const BYTES_A_READ: u64 = 640 << 10;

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
/// [`finish`](Self::finish). [`end_segment`](Self::end_segment) divides a run into several recordings.
pub struct Recorder {
    session: Session,
    symbolizer: Symbolizer<Writer>,
    /// The facts with nothing counted, which each segment begins with.
    initial_facts: Facts,
    /// Those that the caller added.
    gaps: Vec<Gap>,
    exit: Option<Exit>,
    asked_runtimes: Vec<Runtime>,
    ask_jvms: bool,
    caused_maps: CausedMaps,
    is_begun_command: bool,
    next_sweep: u64,
    /// When the amounts in the file's gaps are next brought up to date.
    next_gaps: u64,
}

impl Recorder {
    /// How often to [`flush`](Self::flush), if there is a [`read`](Self::read) as often as
    /// [`read_interval`](Self::read_interval) says. More frequent writes make a larger file.
    pub const WRITE_INTERVAL: Duration = Duration::from_millis(100);

    /// Opens the counters and starts them.
    pub fn start(stream: Stream, options: &Options) -> Result<Self, Refusal> {
        let (session, mut facts) = Session::start(stream, options)?;
        let initial_facts = facts.clone();
        facts.set_gaps(session.gaps());
        let mut symbolizer =
            Symbolizer::new(Writer::new(facts), session.stack_bytes(), session.host());
        symbolizer.keep_code_after(options.code_after);
        if options.low_memory {
            symbolizer.use_low_memory();
        }
        if options.auto_stack {
            symbolizer.infer_outer_frames();
        }
        session.wait_plan().into_iter().for_each(|plan| symbolizer.follow_waits(plan));
        session.command().into_iter().for_each(|pid| symbolizer.expect_command(pid));
        for pid in session.already_running() {
            symbolizer.add_running(pid, session.host());
        }
        let (gaps, next_sweep) = (Vec::new(), SWEEP_INTERVAL);
        Ok(Self {
            caused_maps: session.caused_maps(),
            session,
            symbolizer,
            initial_facts,
            gaps,
            exit: None,
            asked_runtimes: options.asked_runtimes.clone(),
            ask_jvms: options.ask_jvms,
            is_begun_command: options.is_begun_command,
            next_sweep,
            next_gaps: 0,
        })
    }

    /// The facts of the current segment, as of the latest flush.
    pub fn facts(&self) -> &Facts {
        &self.symbolizer.sink().facts
    }

    /// The longest time that should pass between flushes. About this much is lost in a kill.
    pub fn flush_interval(&self) -> Duration {
        // Every occurrence can fill a buffer a hundred times as fast as a clock does.
        let is_dense = self.facts().rate == Some(Rate::Period(1));
        match is_dense || self.symbolizer.reads_live_stacks() {
            true => MIN_INTERVAL,
            false => Self::WRITE_INTERVAL,
        }
    }

    /// The best time between calls of [`read`](Self::read), which holds the fewest samples in memory.
    pub fn read_interval(&self) -> Duration {
        self.flush_interval().min(self.session.time_to_fill(BYTES_A_READ).max(MIN_INTERVAL))
    }

    /// Unwinds and names what has been sampled so far. The next flush writes it.
    pub fn read(&mut self) -> Result<(), RecordError> {
        self.symbolize()?;
        if self.symbolizer.has_just_outgrown_copies() {
            self.session.grow_stacks();
        }
        self.sweep();
        Ok(())
    }

    /// Adds something that the run missed, and that only the caller can know. A gap with an amount or
    /// a time belongs to the current segment; any other holds for all later segments too.
    pub fn add_gap(&mut self, gap: Gap) {
        self.gaps.push(gap);
    }

    /// Writes the start of the recording, so that it is readable before anything is sampled. The
    /// first flush does this otherwise.
    pub fn begin(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.commit(out)
    }

    /// Appends to `out` all that has been sampled so far.
    pub fn flush(&mut self, out: &mut impl Write) -> Result<(), RecordError> {
        self.read()?;
        Ok(self.commit(out)?)
    }

    /// Flushes, completes the recording in `out`, and returns its facts. The counters run on, and
    /// the next call that writes begins a new recording, which needs nothing from this one.
    ///
    /// Each sample and each count is in exactly one segment. A segment's times count from its own
    /// [`started`](Facts::started), which is where the previous one's duration ends.
    pub fn end_segment(&mut self, out: &mut impl Write) -> Result<Facts, RecordError> {
        self.symbolize()?;
        self.sweep();
        self.symbolizer.end_segment(self.session.host());
        let facts = &mut self.symbolizer.sink_mut().facts;
        self.session.account(facts);
        (facts.complete, facts.window) = (true, true);
        let written = self.commit(out);

        let start = self.session.begin_segment();
        self.gaps.retain(|gap| gap.amount.is_none() && gap.from.is_none());
        self.next_gaps = 0;
        let mut facts = self.initial_facts.clone();
        facts.started += start;
        let ended = self.symbolizer.begin_segment(Writer::starting_at(start, facts));
        written?;
        Ok(ended.facts)
    }

    /// What pauses sampling, and resumes it. Each pause is a gap, and its time is in no total.
    pub fn pauser(&self) -> Pauser {
        self.session.pauser()
    }

    /// How long after the start of the run the current segment began.
    pub fn segment_start(&self) -> Duration {
        Duration::from_nanos(self.session.segment_start())
    }

    /// Stops the counters and reads them for the last time, so that [`facts`](Self::facts) has the
    /// totals, and what the target does next is left out. No flush may follow. The recording is a
    /// [`window`](Facts::window), unless [`command_ended`](Self::command_ended) is called.
    pub fn stop(&mut self) -> Result<(), RecordError> {
        if !self.session.is_stopped() {
            self.session.stop()?;
            self.symbolize()?;
        }
        Ok(())
    }

    /// Says that a command ran to its own end, and that this ended the recording.
    pub fn command_ended(&mut self, status: ExitStatus) {
        self.exit = status.signal().map(Exit::Signal).or(status.code().map(Exit::Status));
    }

    /// Says when the last of the target ended, so that the recording's length has none of the time
    /// that passed until [`stop`](Self::stop).
    pub fn target_ended_at(&mut self, time: Instant) {
        self.session.end_at(time);
    }

    /// Stops the counters and completes the recording. `used` is the user and system time of a
    /// command that has ended, which shows whether Linux stopped measuring part of it.
    pub fn finish(
        mut self,
        used: Option<(Duration, Duration)>,
        out: &mut impl Write,
    ) -> Result<Facts, RecordError> {
        let ran_to_its_end = self.exit.is_some() || (used.is_some() && !self.session.is_stopped());
        // Beside another target, a command only sets how long.
        let is_whole = ran_to_its_end
            && (self.session.command().is_some() || self.is_begun_command)
            && self.segment_start().is_zero();
        self.stop()?;
        // After an early stop, the command used time that was not meant to be measured.
        if let Some((user, system)) = used.filter(|_| is_whole) {
            self.session.command_used(user, system);
        }
        self.exit.into_iter().for_each(|exit| self.symbolizer.command_ended(exit));
        let jvms = self.symbolizer.sampled_jvms().into_iter().filter(|_| self.ask_jvms);
        self.caused_maps.paths.extend(jvms.flat_map(|pid| self.session.ask_jvm(pid)));
        self.symbolizer.finish(self.session.host());
        let facts = &mut self.symbolizer.sink_mut().facts;
        self.session.account(facts);
        (facts.complete, facts.window) = (true, !is_whole);
        self.commit(out)?;
        Ok(self.symbolizer.into_sink().facts)
    }

    /// Gives up after a failure, and closes the counters. Keep the result until the command has
    /// ended, since a JVM writes its perf map only then.
    pub fn abandon(mut self) -> CausedMaps {
        if !self.asked_runtimes.is_empty() {
            // The last records may tell of more runtimes.
            let _ = self.stop();
        }
        self.caused_maps
    }

    fn symbolize(&mut self) -> Result<(), RecordError> {
        let (batch, host) = self.session.flush().map_err(|error| match error {
            FlushError::Controller(refusal) => RecordError::Controller(refusal),
            FlushError::Buffer(error) => RecordError::Buffer(error),
        })?;
        self.symbolizer.add(&batch, host);
        let asked =
            self.symbolizer.take_runtimes().filter(|it| self.asked_runtimes.contains(&it.1));
        self.caused_maps.pids.extend(asked.map(|(pid, _)| pid));
        self.session.account(&mut self.symbolizer.sink_mut().facts);
        Ok(())
    }

    fn sweep(&mut self) {
        let now = self.session.segment_start() + self.facts().duration;
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.symbolizer.sweep(self.session.host());
        }
    }

    fn commit(&mut self, out: &mut impl Write) -> io::Result<()> {
        let gaps = [self.session.gaps(), self.gaps.clone(), self.symbolizer.gaps()].concat();
        let writer = self.symbolizer.sink_mut();
        let facts = &mut writer.facts;
        // A gap is written anew each time that it changes. So a new one is written at once, and
        // amounts only as the run grows by a quarter.
        let kinds = |gaps: &[Gap]| Vec::from_iter(gaps.iter().map(|gap| gap.kind));
        if facts.complete
            || facts.duration >= self.next_gaps
            || kinds(&gaps) != kinds(&facts.stored)
        {
            self.next_gaps = facts.duration + SWEEP_INTERVAL.max(facts.duration / 4);
            facts.set_gaps(gaps);
        }
        writer.commit(out)
    }
}
