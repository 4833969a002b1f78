//! Ends a segment of a sampling session each period, and hands its bytes to the folder and to pprof.

use crate::metrics::{Family, Metrics};
use crate::pprof::{Request, Windows};
use crate::worker::{Next, Task};
use crate::writing::Writing;
use crate::{gaps, lock};
use cpuperf_profile::model::Facts;
use cpuperf_profile::record::{Options, RecordError, Recorder};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{Scope, Stream};
use perfmon::{Refusal, Status};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

/// About this much is lost in a kill. Each flush also costs the file some 60 bytes.
const INTERVAL: Duration = Duration::from_millis(250);
/// A session's times count from its start. If the date is set by more than this, they are wrong.
const MAX_DRIFT: Duration = Duration::from_secs(2);

const SAMPLES: Family =
    Family("cpuperf_profile_samples_total", "How many samples the finished periods have.");

pub(crate) struct Sampling {
    options: Options,
    every: Duration,
    writing: Option<Writing>,
    windows: Option<Windows>,
    metrics: Arc<Mutex<Metrics>>,
    target_gaps: Arc<OnceLock<Vec<Gap>>>,
    /// Whether the session's recorder has been given those.
    has_target_gaps: bool,
    /// Those of the open segment, as of the latest flush.
    facts: Facts,
}

pub(crate) struct Session {
    recorder: Recorder,
    segment_ends: Instant,
    /// When it began, by both clocks.
    began: (Instant, SystemTime),
}

impl Sampling {
    pub fn new(
        options: Options,
        every: Duration,
        writing: Option<Writing>,
        serves_pprof: bool,
        metrics: Arc<Mutex<Metrics>>,
        target_gaps: Arc<OnceLock<Vec<Gap>>>,
    ) -> Self {
        let windows = serves_pprof.then(Windows::default);
        Self {
            options,
            every,
            writing,
            windows,
            metrics,
            target_gaps,
            has_target_gaps: false,
            facts: Facts::default(),
        }
    }

    /// They are known only once the first session has started.
    fn add_target_gaps(&mut self, recorder: &mut Recorder) {
        if let Some(gaps) = self.target_gaps.get().filter(|_| !self.has_target_gaps) {
            gaps.iter().for_each(|gap| recorder.add_gap(gap.clone()));
            self.has_target_gaps = true;
        }
    }

    fn begin_segment(&mut self, recorder: &mut Recorder) -> Result<(), Refusal> {
        if let Some(writing) = &mut self.writing {
            writing.begin(recorder.facts().started).into_iter().for_each(|it| recorder.add_gap(it));
        }
        let mut bytes = Vec::new();
        recorder.begin(&mut bytes).map_err(|error| refusal(error.into()))?;
        self.append(&bytes, recorder.facts());
        Ok(())
    }

    fn append(&mut self, bytes: &[u8], facts: &Facts) {
        self.writing.iter_mut().for_each(|writing| writing.append(bytes, facts));
        self.windows.iter_mut().for_each(|windows| windows.append(bytes, facts));
        self.facts.clone_from(facts);
    }

    /// Gives the segment's gaps.
    fn end_segment(&mut self) -> Vec<Gap> {
        self.writing.iter_mut().for_each(|writing| writing.end(&self.facts));
        self.windows.iter_mut().for_each(Windows::end_segment);
        // These two were counted as they happened.
        let is_counted = |gap: &Gap| matches!(gap.kind, Kind::NotWritten | Kind::NotMonitored);
        let of_target = self.target_gaps.get().map_or(&[][..], Vec::as_slice);
        let is_new = |gap: &Gap| !is_counted(gap) && !of_target.contains(gap);
        let found = Vec::from_iter(self.facts.gaps().into_iter().filter(is_new));
        let (counted, standing): (Vec<_>, Vec<_>) = found.iter().cloned().partition(|gap| {
            gap.amount.is_some() || gap.count.is_some() || gap.kind == Kind::Incomplete
        });
        let mut metrics = lock(&self.metrics);
        counted.iter().for_each(|gap| gaps::add(&mut metrics, Self::SOURCE, gap));
        gaps::set_standing(&mut metrics, Self::SOURCE, &standing);
        metrics.add(SAMPLES, &[], self.facts.samples as f64);
        found
    }
}

impl Task for Sampling {
    const SOURCE: &'static str = "profiles";
    type Session = Session;
    type Request = Request;

    fn start(
        &mut self,
        stream: Stream,
        scope: Scope,
        missed: Vec<Gap>,
    ) -> Result<Session, Refusal> {
        (self.options.scope, self.has_target_gaps) = (scope, false);
        let mut recorder = Recorder::start(stream, &self.options)?;
        let began = (Instant::now(), SystemTime::now());
        missed.into_iter().for_each(|gap| recorder.add_gap(gap));
        self.begin_segment(&mut recorder)?;
        let mut metrics = lock(&self.metrics);
        let lost = Gap::new(Kind::LostSamples).event(&self.facts.events[0].name);
        gaps::add(&mut metrics, Self::SOURCE, &lost.count(0));
        metrics.add(SAMPLES, &[], 0.0);
        Ok(Session { recorder, segment_ends: began.0 + self.every, began })
    }

    fn poll(&mut self, session: &mut Session, request: Option<Request>) -> Result<Next, Refusal> {
        let Session { recorder, segment_ends, began } = session;
        self.add_target_gaps(recorder);
        let mut bytes = Vec::new();
        if Instant::now() < *segment_ends {
            recorder.flush(&mut bytes).map_err(refusal)?;
            self.append(&bytes, recorder.facts());
        } else {
            let facts = recorder.end_segment(&mut bytes).map_err(refusal)?;
            self.append(&bytes, &facts);
            let gaps = self.end_segment();
            self.begin_segment(recorder)?;
            while *segment_ends <= Instant::now() {
                *segment_ends += self.every;
            }
            if gaps.iter().any(|gap| gap.kind == Kind::CpuAdded) {
                return Ok(Next::Restart("a CPU was added"));
            }
        }
        let drift = (began.1 + began.0.elapsed()).elapsed().unwrap_or_else(|it| it.duration());
        if drift > MAX_DRIFT {
            return Ok(Next::Restart("the clock was set, or the machine slept"));
        }
        if let Some((windows, request)) = self.windows.as_mut().zip(request) {
            windows.open(request, &self.facts);
        }
        Ok(Next::Wait(INTERVAL.min(segment_ends.saturating_duration_since(Instant::now()))))
    }

    fn stop(&mut self, mut session: Session) -> Result<(), Refusal> {
        self.add_target_gaps(&mut session.recorder);
        let mut bytes = Vec::new();
        let facts = session.recorder.finish(None, &mut bytes).map_err(refusal)?;
        self.append(&bytes, &facts);
        // A profile that is being gathered would have a hole.
        self.abandon();
        Ok(())
    }

    fn abandon(&mut self) {
        self.end_segment();
        self.windows.iter_mut().for_each(|windows| *windows = Windows::default());
    }
}

fn refusal(error: RecordError) -> Refusal {
    match error {
        RecordError::Controller(refusal) => refusal,
        error => Refusal::new(Status::INTERNAL, error.to_string()),
    }
}
