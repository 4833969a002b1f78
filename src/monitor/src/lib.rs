//! Measures for good: counters as Prometheus metrics, and a recording each period.
//!
//! Counting, sampling, finishing files and each HTTP request have a thread of their own, so none
//! waits for another. Counting and sampling each have a session, which is started again if it fails.

#![forbid(unsafe_code)]

mod cgroups;
mod counting;
mod folder;
mod gaps;
mod http;
mod metrics;
mod pprof;
mod replaced;
mod routes;
mod sampling;
mod worker;
mod writing;

pub use folder::{Folder, Format};

use counting::Counting;
use cpuperf_profile::record::Options;
use metrics::Metrics;
use perfmon::gap::Gap;
use perfmon::linux::{Chooser, Setup};
use perfmon::Refusal;
use replaced::Watch;
use routes::Routes;
use sampling::Sampling;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use worker::Worker;
use writing::Writing;

/// What to measure.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The counters to serve, if any.
    pub counters: Option<Setup>,
    /// How many cgroups may have series of their own.
    pub max_cgroups: usize,
    /// How to sample, if at all.
    pub sampling: Option<Options>,
    /// How long each recording is.
    pub every: Duration,
    /// Where recordings go, if anywhere.
    pub folder: Option<Arc<Folder>>,
    /// Whether to serve profiles.
    pub pprof: bool,
    /// Is told of each failure and recovery.
    pub log: fn(&str),
}

impl Config {
    /// Prime, so that samples do not keep step with a program's timers.
    pub const DEFAULT_FREQUENCY: u64 = 19;
    /// The default of `max_cgroups`.
    pub const DEFAULT_MAX_CGROUPS: usize = 500;

    /// Measures nothing yet.
    pub fn new(log: fn(&str)) -> Self {
        Self {
            counters: None,
            max_cgroups: Self::DEFAULT_MAX_CGROUPS,
            sampling: None,
            every: Duration::from_secs(60),
            folder: None,
            pprof: false,
            log,
        }
    }
}

/// A running monitor. Dropping it stops the counters, and completes the last file.
pub struct Monitor {
    metrics: Arc<Mutex<Metrics>>,
    counting: Option<Worker<counting::Refresh>>,
    sampling: Option<Worker<pprof::Request>>,
    serves_pprof: bool,
    watch: Option<Watch>,
    target_gaps: Arc<OnceLock<Vec<Gap>>>,
}

impl Monitor {
    /// Starts counting and sampling. It fails only if they cannot begin at all.
    pub fn start(config: &Config, chooser: &Chooser) -> Result<Self, Refusal> {
        let scope = config.counters.as_ref().map(|setup| &setup.scope);
        let watch = scope.or(config.sampling.as_ref().map(|it| &it.scope)).and_then(Watch::new);
        let metrics = Arc::<Mutex<Metrics>>::default();
        let target_gaps = Arc::<OnceLock<_>>::default();
        let counting = config.counters.clone().map(|setup| {
            let scope = setup.scope.clone();
            let task = Counting::new(setup, config.max_cgroups, metrics.clone());
            Worker::spawn(task, scope, chooser, &metrics, config.log)
        });
        let counting = counting.transpose()?;
        let sampling = config.sampling.clone().map(|options| {
            let scope = options.scope.clone();
            let writing = config.folder.clone().map(|it| Writing::new(it, &metrics, config.log));
            let task = Sampling::new(
                options,
                config.every,
                writing,
                config.pprof,
                metrics.clone(),
                target_gaps.clone(),
            );
            Worker::spawn(task, scope, chooser, &metrics, config.log)
        });
        Ok(Self {
            sampling: sampling.transpose()?,
            counting,
            metrics,
            serves_pprof: config.pprof,
            watch,
            target_gaps,
        })
    }

    /// Says, once, what the scope leaves out of the target that the user named. The metrics and
    /// every recording carry it.
    pub fn set_target_gaps(&self, gaps: Vec<Gap>) {
        gaps::set_standing(
            &mut lock(&self.metrics),
            "target",
            self.target_gaps.get_or_init(|| gaps),
        );
    }

    /// Answers HTTP requests on `listener`, from now until the process ends.
    pub fn serve(&self, listener: TcpListener) {
        let routes = Routes::new(
            self.metrics.clone(),
            self.counting.as_ref().map(Worker::mailbox),
            self.sampling.as_ref().filter(|_| self.serves_pprof).map(Worker::mailbox),
        );
        std::thread::spawn(move || http::serve(&listener, move |target| routes.answer(target)));
    }

    /// Follows cgroups that were made anew; call it every few seconds. It fails only if a bug has
    /// ended a thread.
    pub fn check(&mut self) -> Result<(), Refusal> {
        if let Some((scope, since)) = self.watch.as_mut().and_then(Watch::check) {
            self.counting.iter().for_each(|worker| worker.retarget(&scope, since));
            self.sampling.iter().for_each(|worker| worker.retarget(&scope, since));
        }
        let counts = self.counting.iter().all(Worker::is_alive);
        let samples = self.sampling.iter().all(Worker::is_alive);
        (counts && samples).then_some(()).ok_or_else(worker::panicked)
    }
}

/// No update leaves what it locks half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
