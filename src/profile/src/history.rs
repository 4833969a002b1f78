//! Keeps only the end of a run, in memory, as a queue of the recorder's segments.

use crate::file;
use crate::model::{Facts, Merger, Profile};
use crate::record::{RecordError, Recorder};
use perfmon::gap::{Gap, Kind};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// A history is this many segments, so it is longer than was asked for by one part in this at most.
/// Each segment names its code anew, which is what more would cost.
const SEGMENTS: u32 = 20;
/// Past this, the oldest segments go even if less than was asked for is left.
const MOST_BYTES: usize = 256 << 20;

/// The latest part of a run. Its memory grows with the time that it keeps, and not with the run.
pub struct History {
    length: Duration,
    /// How long a segment is.
    step: Duration,
    kept: Kept,
    current: Vec<u8>,
}

/// A history at one moment. It is cheap to copy, and can go to another thread.
#[derive(Clone, Default)]
pub struct Kept {
    segments: VecDeque<Arc<Segment>>,
    /// How long the run went on before them.
    dropped: Duration,
}

struct Segment {
    bytes: Box<[u8]>,
    facts: Facts,
}

impl History {
    /// One that keeps the latest `length` of the run.
    pub fn new(length: Duration) -> Self {
        Self::with_step(length, length / SEGMENTS)
    }

    /// One that moves on by `step` at a time.
    pub fn with_step(length: Duration, step: Duration) -> Self {
        Self { length, step, kept: Kept::default(), current: Vec::new() }
    }

    /// Takes the place of [`Recorder::flush`].
    pub fn flush(&mut self, recorder: &mut Recorder) -> Result<(), RecordError> {
        let so_far = Duration::from_nanos(recorder.facts().duration) + recorder.flush_interval();
        match so_far >= self.step {
            true => self.end_segment(recorder),
            false => recorder.flush(&mut self.current),
        }
    }

    /// Flushes, and gives all that is kept up to now. The run goes on.
    pub fn snapshot(&mut self, recorder: &mut Recorder) -> Result<Kept, RecordError> {
        self.end_segment(recorder)?;
        Ok(self.kept.clone())
    }

    /// Takes the place of [`Recorder::finish`].
    pub fn finish(
        mut self,
        recorder: Recorder,
        used: Option<(Duration, Duration)>,
    ) -> Result<Kept, RecordError> {
        let facts = recorder.finish(used, &mut self.current)?;
        self.add(facts);
        Ok(self.kept)
    }

    /// What is kept, but for the segment that is still being recorded.
    pub fn kept(&self) -> &Kept {
        &self.kept
    }

    fn end_segment(&mut self, recorder: &mut Recorder) -> Result<(), RecordError> {
        let facts = recorder.end_segment(&mut self.current)?;
        self.add(facts);
        Ok(())
    }

    fn add(&mut self, facts: Facts) {
        let kept = &mut self.kept;
        let bytes = std::mem::take(&mut self.current).into();
        kept.segments.push_back(Arc::new(Segment { bytes, facts }));
        while kept.segments.len() > 1 {
            let oldest = Duration::from_nanos(kept.segments[0].facts.duration);
            let rest = Duration::from_nanos(kept.sum(|facts| facts.duration)) - oldest;
            if rest < self.length && kept.bytes() <= MOST_BYTES {
                break;
            }
            kept.segments.pop_front();
            kept.dropped += oldest;
        }
    }
}

impl Kept {
    /// The sum of a figure over its segments.
    pub fn sum(&self, figure: impl Fn(&Facts) -> u64) -> u64 {
        self.segments.iter().map(|segment| figure(&segment.facts)).sum()
    }

    /// The memory that its samples take.
    pub fn bytes(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes.len()).sum()
    }

    /// One recording of it all, whose times count from the start of what is kept.
    pub fn recording(&self) -> io::Result<Profile> {
        let mut merger = Merger::consecutive();
        for segment in &self.segments {
            let profile = file::read(&segment.bytes[..]).map_err(io::Error::other)?;
            merger.add(&profile).map_err(io::Error::other)?;
        }
        let mut profile = merger.finish();
        let dropped = Some(self.dropped).filter(|time| !time.is_zero());
        let dropped = dropped.map(|time| Gap::new(Kind::EarlierDropped).time(time));
        let facts = &mut profile.facts;
        let stored = facts.stored.iter().filter(|gap| gap.kind != Kind::OffCpu).cloned();
        facts.set_gaps(stored.chain(self.off_cpu()).chain(dropped).collect());
        Ok(profile)
    }

    /// In each segment, nothing ran for at least its length less the CPU time used in it.
    fn off_cpu(&self) -> Option<Gap> {
        let has_threads = |it: &Arc<Segment>| !it.facts.of_cpus && it.facts.cpu_time.is_some();
        let measured = |facts: &Facts| facts.duration - facts.paused_within(0..facts.duration);
        let off = self.sum(|facts| measured(facts).saturating_sub(facts.cpu_time.unwrap_or(0)));
        (self.segments.iter().all(has_threads))
            .then(|| Gap::new(Kind::OffCpu).amount(off, "ns").of(self.sum(measured)))
    }
}
