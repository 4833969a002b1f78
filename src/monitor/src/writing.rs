//! Writes each segment to the folder, and accounts for what could not be written.
//!
//! After a failed write, the rest of that segment is dropped, and the next one tries again. What was
//! dropped is a metric at the end of its period, and a gap in the next file that can be written.

use crate::folder::{Folder, Usage};
use crate::metrics::{Family, Metrics};
use crate::{gaps, lock};
use cpuperf_profile::model::Facts;
use perfmon::gap::{Gap, Kind};
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

/// How many segments may wait for a slow disk before sampling does.
const QUEUE: usize = 16;
const SOURCE: &str = "profiles";

const FILES: Family = Family("cpuperf_profile_files_total", "How many files were finished.");
const BYTES: Family =
    Family("cpuperf_profile_folder_bytes", "The size of this host's finished files.");

/// Samples, and the nanoseconds in which they were taken.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stretch {
    samples: u64,
    time: u64,
}

impl Stretch {
    fn of(facts: &Facts) -> Self {
        Self { samples: facts.samples, time: facts.duration }
    }

    fn plus(self, other: Self) -> Self {
        Self { samples: self.samples + other.samples, time: self.time + other.time }
    }

    fn gap(self, cause: &str) -> Gap {
        Gap::new(Kind::NotWritten).count(self.samples).amount(self.time, "ns").cause(cause)
    }
}

struct Segment {
    stem: String,
    /// Or why nothing more can be written.
    file: io::Result<File>,
    bytes: u64,
    /// What the file holds, and what it should.
    written: Stretch,
    whole: Stretch,
    is_complete: bool,
    /// What it says that earlier segments lost.
    carried: Stretch,
}

/// What the sampler shares with the thread that finishes files.
struct Shared {
    folder: Arc<Folder>,
    metrics: Arc<Mutex<Metrics>>,
    /// What no file yet says was lost, and the latest cause.
    unwritten: Mutex<(Stretch, String)>,
    log: fn(&str),
}

/// Dropping it waits until the segments that have ended are finished.
pub(crate) struct Writing {
    shared: Arc<Shared>,
    open: Option<Segment>,
    finisher: Option<(SyncSender<Segment>, JoinHandle<()>)>,
}

impl Writing {
    pub fn new(folder: Arc<Folder>, metrics: &Arc<Mutex<Metrics>>, log: fn(&str)) -> Self {
        gaps::add(&mut lock(metrics), SOURCE, &gaps::zero(Gap::new(Kind::NotWritten)));
        lock(metrics).add(FILES, &[], 0.0);
        let (metrics, unwritten) = (metrics.clone(), Mutex::default());
        let shared = Arc::new(Shared { folder, metrics, unwritten, log });
        let ((queue, ended), theirs) = (mpsc::sync_channel(QUEUE), shared.clone());
        let thread = thread::spawn(move || {
            let mut usage = Usage::default();
            ended.iter().for_each(|segment| theirs.finish(segment, &mut usage));
        });
        Self { shared, open: None, finisher: Some((queue, thread)) }
    }

    /// Opens the file of a segment, and gives a gap that it must hold.
    pub fn begin(&mut self, started: u64) -> Option<Gap> {
        let stem = self.shared.folder.stem(started);
        let (lost, cause) = &mut *lock(&self.shared.unwritten);
        let (carried, nothing) = (std::mem::take(lost), Stretch::default());
        self.open = Some(Segment {
            file: self.shared.folder.create(&stem),
            stem,
            bytes: 0,
            written: nothing,
            whole: nothing,
            is_complete: false,
            carried,
        });
        (carried != nothing).then(|| carried.gap(cause))
    }

    /// Adds one flush, after which the segment has `facts`.
    pub fn append(&mut self, bytes: &[u8], facts: &Facts) {
        let Some(segment) = &mut self.open else { return };
        let Ok(file) = &mut segment.file else { return };
        match file.write_all(bytes) {
            Ok(()) => {
                segment.bytes += bytes.len() as u64;
                (segment.written, segment.is_complete) = (Stretch::of(facts), facts.complete);
            }
            Err(error) => {
                // A part of the flush would hold samples that are also counted as lost.
                let _ = file.set_len(segment.bytes);
                segment.file = Err(error);
            }
        }
    }

    pub fn end(&mut self, facts: &Facts) {
        let Some((mut segment, (queue, _))) = self.open.take().zip(self.finisher.as_ref()) else {
            return;
        };
        segment.whole = Stretch::of(facts);
        // Here, and not on the other thread, so that the very next file says so.
        if let Err(error) = &segment.file {
            let Segment { whole, written, .. } = segment;
            let lost = Stretch {
                samples: whole.samples - written.samples,
                time: whole.time - written.time,
            };
            let carried = if segment.bytes == 0 { segment.carried } else { Stretch::default() };
            self.shared.lose(lost, carried, error);
        }
        let _ = queue.send(segment);
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.finisher.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn finish(&self, segment: Segment, usage: &mut Usage) {
        let finished =
            (segment.bytes > 0).then(|| self.folder.finish(&segment.stem, segment.is_complete));
        let mut bytes = 0;
        match finished {
            Some(Ok(size)) => {
                bytes = size;
                lock(&self.metrics).add(FILES, &[], 1.0);
            }
            Some(Err(error)) => {
                self.lose(segment.written, segment.carried, &error);
                self.folder.discard(&segment.stem);
            }
            None => self.folder.discard(&segment.stem),
        }
        if self.folder.account(usage, &segment.stem, bytes).is_ok() {
            lock(&self.metrics).set(BYTES, &[], usage.bytes as f64);
        }
    }

    /// `carried` was counted before, and has now lost the file that was to tell of it.
    fn lose(&self, lost: Stretch, carried: Stretch, error: &io::Error) {
        let gap = lost.gap(&error.to_string());
        gaps::add(&mut lock(&self.metrics), SOURCE, &gap);
        (self.log)(&gap.to_string());
        let (unwritten, cause) = &mut *lock(&self.unwritten);
        (*unwritten, *cause) = (unwritten.plus(lost).plus(carried), gap.cause);
    }
}
