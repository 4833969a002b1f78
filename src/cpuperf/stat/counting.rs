//! Follows one run from its release to its end.

use crate::failure::Failure;
use crate::output;
use crate::target::{Finished, Running};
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
        Self { total: Tally::new(&stream), latest: Tally::new(&stream), stream, run }
    }

    /// Flushes at the next multiple of `period`, and gives the time; `None` if the run ends first.
    pub fn next(&mut self, period: Option<Duration>) -> Result<Option<Duration>, Failure> {
        let started = self.run.started();
        let tick = period.map(|period| {
            let now = Instant::now();
            now + period
                - Duration::from_nanos(((now - started).as_nanos() % period.as_nanos()) as u64)
        });
        if self.run.wait(tick)? == Wake::Ended {
            return Ok(None);
        }
        let time = started.elapsed();
        self.flush()?;
        Ok(Some(time))
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let batch = self.stream.flush()?;
        self.latest.clear();
        Tally::add_to_each(&mut [&mut self.latest, &mut self.total], &batch)
            .map_err(Failure::internal)
    }

    pub fn finish(mut self) -> Result<Counted, Failure> {
        self.stream.stop()?;
        self.flush()?;
        let Self { run, mut total, mut latest, .. } = self;
        let finished = run.finish()?;
        let usage = cpuperf_runs::ending::usage(&finished.ending);
        if let Some(gap) = usage.and_then(|(user, system)| total.unseen(user, system)) {
            total.qualify(gap);
            latest.qualify(gap);
        }
        Ok(Counted { total, latest, finished })
    }

    /// Gives up counting, and prints `failure`. A command runs on to its end, and is waited for.
    pub fn abandon(self, failure: Failure, has_command: bool) -> Failure {
        drop(self.stream);
        let status = output::report(failure);
        if has_command {
            let _ = self.run.finish();
        }
        Failure::silent(status)
    }
}
