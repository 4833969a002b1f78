//! Follows one run from its release to its end.

use crate::failure::Failure;
use crate::target::{Finished, Running};
use cpuperf_runs::ending::Intervals;
use perfmon::linux::{Stream, Tally};
use perfmon_linux::launch::Wake;
use std::time::{Duration, Instant};

/// A run in progress.
pub struct Counting {
    stream: Stream,
    run: Running,
    total: Tally,
    /// The counts of the latest flush only.
    pub latest: Tally,
    /// Why a flush or a pause failed. That ends the counting, and [`finish`](Self::finish) reports it.
    failure: Option<Failure>,
}

/// A run that is over.
pub struct Counted {
    pub total: Tally,
    /// The counts of the last flush only.
    pub latest: Tally,
    pub finished: Finished,
}

impl Counting {
    pub fn new(stream: Stream, run: Running) -> Self {
        Self { total: Tally::new(&stream), latest: Tally::new(&stream), stream, run, failure: None }
    }

    /// Flushes at the next multiple of `period`, and gives the time; `None` if the run ends first.
    pub fn next(&mut self, period: Option<Duration>) -> Option<Duration> {
        let started = self.run.started();
        let tick = period.map(|period| {
            let now = Instant::now();
            now + period
                - Duration::from_nanos(((now - started).as_nanos() % period.as_nanos()) as u64)
        });
        let woken = self.run.wait(tick);
        if woken.map_err(|failure| self.failure = Some(failure)) != Ok(Wake::Tick) {
            return None;
        }
        let now = Instant::now();
        self.failure = self.flush().err();
        self.run.add_reading(now, self.total.cpu_time());
        self.failure.is_none().then(|| now - started)
    }

    pub fn intervals(&self) -> Intervals {
        self.run.intervals()
    }

    /// Waits for the end of the run. Tasks are read now and then, ever more rarely, since parallel
    /// work hides as much waiting as it overlaps between two readings.
    pub fn follow(&mut self) {
        const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
        const READINGS_AS_TIME_DOUBLES: u32 = 16;

        let mut period = (!self.stream.scope().is_cpus()).then_some(SHORTEST_PERIOD);
        while let Some(elapsed) = self.next(period) {
            period = period.map(|it| {
                if elapsed / (2 * READINGS_AS_TIME_DOUBLES) >= it {
                    it * 2
                } else {
                    it
                }
            });
        }
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let batch = self.stream.flush()?;
        self.latest.clear();
        Tally::add_to_each(&mut [&mut self.latest, &mut self.total], &batch)
            .map_err(Failure::internal)
    }

    pub fn finish(mut self) -> Result<Counted, Failure> {
        let stopped = self.failure.take().map_or_else(|| Ok(self.stream.stop()?), Err);
        if let Err(failure) = stopped.and_then(|()| self.flush()) {
            return Err(self.abandon(failure));
        }
        let Self { run, mut total, mut latest, .. } = self;
        let finished = run.finish()?;
        if let Some(gap) = finished.usage().and_then(|(user, system)| total.unseen(user, system)) {
            total.qualify(gap);
            latest.qualify(gap);
        }
        Ok(Counted { total, latest, finished })
    }

    /// Gives up counting, as [`Running::abandon`] describes.
    pub fn abandon(self, failure: Failure) -> Failure {
        drop(self.stream);
        self.run.abandon(failure)
    }
}
