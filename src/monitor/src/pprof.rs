//! Profiles of the next so many seconds, cut from the segments that are being recorded anyway.

use cpuperf_profile::analysis::Filter;
use cpuperf_profile::model::{Facts, Merger};
use cpuperf_profile::{export, file};
use std::collections::VecDeque;
use std::error::Error;
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::sync::Arc;
use std::time::Duration;

pub(crate) struct Request {
    pub length: Duration,
    pub answer: Sender<Window>,
}

/// The segments that cover a stretch of time, the last of which may be unfinished.
pub(crate) struct Window {
    segments: Vec<Arc<[u8]>>,
    /// In nanoseconds since 1970, as all times here are.
    time: Range<u64>,
}

impl Window {
    /// The stretch as a pprof file. This is the requester's work, and not the sampler's.
    pub fn encode(&self) -> Result<Vec<u8>, Box<dyn Error>> {
        let mut merger = Merger::consecutive();
        for segment in &self.segments {
            merger.add(&file::read(&segment[..])?)?;
        }
        let mut profile = merger.finish();
        // The last segment goes on, but has all of the stretch.
        (profile.facts.complete, profile.facts.window) = (true, true);
        let [from, to] = [self.time.start, self.time.end].map(|it| it - profile.facts.started);
        let mut filter = Filter::default();
        filter.time = Some(from..to);
        filter.apply(&mut profile, &format!("--time {}..{}", from as f64 / 1e9, to as f64 / 1e9));
        profile.hide_runtime_frames();
        profile.charge_followers_to_user_code();
        let mut bytes = Vec::new();
        export::pprof(&profile, &mut bytes)?;
        Ok(bytes)
    }
}

/// The requests that are waiting for their time to pass, and the bytes that they will need.
#[derive(Default)]
pub(crate) struct Windows {
    waiting: Vec<(Range<u64>, Sender<Window>)>,
    /// Each with the time at which it ends.
    ended: VecDeque<(u64, Arc<[u8]>)>,
    open: Vec<u8>,
    now: u64,
}

impl Windows {
    /// Begins a stretch at the flush that gave `facts`.
    pub fn open(&mut self, Request { length, answer }: Request, facts: &Facts) {
        let from = facts.started + facts.duration;
        self.waiting.push((from..from + length.as_nanos() as u64, answer));
    }

    /// Adds a flush, and answers the requests whose time has passed.
    pub fn append(&mut self, bytes: &[u8], facts: &Facts) {
        self.open.extend_from_slice(bytes);
        self.now = facts.started + facts.duration;
        for (time, answer) in self.waiting.extract_if(.., |(time, _)| time.end <= self.now) {
            let ended = self.ended.iter().filter(|(end, _)| *end > time.start);
            let segments = ended.map(|it| it.1.clone()).chain([self.open[..].into()]).collect();
            let _ = answer.send(Window { segments, time });
        }
    }

    pub fn end_segment(&mut self) {
        self.ended.push_back((self.now, std::mem::take(&mut self.open).into()));
        self.ended.retain(|(end, _)| self.waiting.iter().any(|(time, _)| time.start < *end));
    }
}
