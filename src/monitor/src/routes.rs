//! What each path answers.

use crate::counting::Refresh;
use crate::http::Response;
use crate::metrics::Metrics;
use crate::worker::Mailbox;
use crate::{lock, pprof};
use std::sync::{mpsc, Arc, Mutex};
use std::time::{Duration, Instant};

/// How long a scrape waits for a read, before it is given the previous one.
const READ_TIME: Duration = Duration::from_secs(3);
/// As in Go's own handler.
const DEFAULT_SECONDS: f64 = 30.0;
const MAX_SECONDS: f64 = 600.0;
const MAX_PROFILES: usize = 4;
const UNAVAILABLE: &str = "503 Service Unavailable";

pub(crate) struct Routes {
    metrics: Arc<Mutex<Metrics>>,
    counting: Option<Mailbox<Refresh>>,
    sampling: Option<Mailbox<pprof::Request>>,
    /// It has one more owner for each profile that is being gathered.
    profiles: Arc<()>,
}

impl Routes {
    pub fn new(
        metrics: Arc<Mutex<Metrics>>,
        counting: Option<Mailbox<Refresh>>,
        sampling: Option<Mailbox<pprof::Request>>,
    ) -> Self {
        Self { metrics, counting, sampling, profiles: Arc::default() }
    }

    pub fn answer(&self, target: &str) -> Response {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        match (path, &self.sampling) {
            ("/metrics", _) => self.metrics(),
            ("/debug/pprof/profile", Some(sampling)) => self.profile(sampling, query),
            _ => Response::text(
                "404 Not Found",
                "cpuperf serves /metrics and, with --pprof, /debug/pprof/profile.",
            ),
        }
    }

    /// Prometheus takes a scrape's time for that of its values, so the counters are read now.
    fn metrics(&self) -> Response {
        if let Some(counting) = &self.counting {
            let (_done, done) = mpsc::channel();
            counting.send(Refresh { asked: Instant::now(), _done });
            let _ = done.recv_timeout(READ_TIME);
        }
        let body = lock(&self.metrics).to_string().into();
        Response {
            status: "200 OK",
            content_type: "text/plain; version=0.0.4; charset=utf-8",
            body,
        }
    }

    fn profile(&self, sampling: &Mailbox<pprof::Request>, query: &str) -> Response {
        let given = query.split('&').find_map(|pair| pair.strip_prefix("seconds="));
        let seconds = given.map_or(Some(DEFAULT_SECONDS), |text| text.parse().ok());
        let Some(seconds) = seconds.filter(|&it| it > 0.0 && it <= MAX_SECONDS) else {
            return Response::text("400 Bad Request", "Give seconds above 0, and up to 600.");
        };
        let share = self.profiles.clone();
        if Arc::strong_count(&share) > MAX_PROFILES + 1 {
            return Response::text(UNAVAILABLE, "Four profiles are already being gathered.");
        }
        let (answer, window) = mpsc::channel();
        sampling.send(pprof::Request { length: Duration::from_secs_f64(seconds), answer });
        match window.recv().map(|window| window.encode()) {
            Ok(Ok(body)) => {
                Response { status: "200 OK", content_type: "application/octet-stream", body }
            }
            Ok(Err(error)) => Response::text("500 Internal Server Error", &error.to_string()),
            Err(_) => Response::text(UNAVAILABLE, "Sampling was interrupted; try again."),
        }
    }
}
