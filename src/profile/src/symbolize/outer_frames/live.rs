//! The callers that readings of a thread's live stack show.
//!
//! No reading is made at the moment of a sample. By then the sampled frame may have returned, and
//! other calls may have written over the stack above it. So a reading counts only if it holds a whole
//! chain of calls that leads to the frame.

use super::history::Trust;
use super::links::{Links, Place};
use super::walk::{End, Places, Walk};
use super::MILLISECOND;
use crate::source::StackReading;
use crate::unwind::{Code, Registers};
use rustc_hash::FxHashMap;

/// Readings are far apart, so callers that take turns quickly often agree for a few by chance.
const TRUST: Trust = Trust { reach: 20 * MILLISECOND, proof: 8 };
/// The readings this long before and after a sample are looked at.
const WINDOW: u64 = 40 * MILLISECOND;
/// Once this many readings in a row agree, the next one after a sample is enough.
const STEADY: u32 = 16;
/// How long a frame is remembered after a sample last needed it.
const MEMORY: u64 = 10_000 * MILLISECOND;
const MAX_SEARCHES: usize = 4096;

pub(super) struct Live {
    /// Oldest first.
    readings: Vec<StackReading>,
    pub links: Links,
    searches: FxHashMap<Place, Search>,
}

/// How the search for one frame in the readings has gone.
#[derive(Default)]
struct Search {
    /// The time of the latest reading that was looked at.
    until: u64,
    /// How many readings were looked at, and how many of them did not lead to the frame.
    readings: u32,
    elsewhere: u32,
    /// How many samples needed the frame, and how many the thread had had before the first.
    samples: u64,
    earlier_samples: u64,
    needed_at: u64,
}

impl Default for Live {
    fn default() -> Self {
        Self { readings: Vec::new(), links: Links::new(TRUST), searches: FxHashMap::default() }
    }
}

impl Live {
    pub fn add(&mut self, readings: Vec<StackReading>) {
        self.readings.extend(readings);
    }

    /// Up to what time readings are needed, to judge a sample at `time` that stops at `place`.
    pub fn needed_until(&self, place: Place, time: u64) -> u64 {
        match self.readings.first().map_or(0, |first| first.time.saturating_sub(time)) {
            0 if self.links.streak(place) >= STEADY => time,
            // Callers must last as long after the first reading as they are assumed to before it.
            unread => time + 2 * unread + WINDOW,
        }
    }

    /// Learns the callers of `frame` from the readings around the thread's sample number `sample`.
    /// Returns whether they can be trusted.
    pub fn search(
        &mut self,
        frame: Registers,
        (time, sample): (u64, u64),
        places: &mut Places<'_, impl Code>,
    ) -> bool {
        let place = places.frame(frame.sp(), frame.pc()).place;
        let until = self.needed_until(place, time);
        let new = || Search { earlier_samples: sample, ..Search::default() };
        let (search, links) = (self.searches.entry(place).or_insert_with(new), &mut self.links);
        (search.samples, search.needed_at) = (search.samples + 1, time);
        let since = search.until.max(time.saturating_sub(WINDOW));
        let position = |time| self.readings.partition_point(|reading| reading.time <= time);
        for reading in self.readings.iter().take(position(until) + 1).skip(position(since)) {
            let is_known = |place| links.is_seen_since(place, reading.time);
            let Walk { frames, end } = places.walk(frame, &|at| reading.word(at), &is_known);
            let mut leads_here = matches!(end, End::Outermost | End::Known);
            if let Some(last) = frames.last().filter(|it| leads_here && !is_known(it.place)) {
                links.add(reading.time, last.place, None, true);
            }
            // Below a call that does not count, the stack is stale.
            for pair in frames.windows(2).rev() {
                let matches = places.may_call(pair[1], pair[0]);
                leads_here =
                    leads_here && links.add(reading.time, pair[0].place, Some(pair[1]), matches);
            }
            (search.until, search.readings) = (reading.time, search.readings + 1);
            search.elsewhere += u32::from(!leads_here);
        }
        search.has_found_enough(sample)
    }

    /// Forgets what no sample from `time` on will need.
    pub fn prune(&mut self, time: u64) {
        let old = self.readings.partition_point(|reading| reading.time + WINDOW < time);
        // The latest says that the thread was being read by then.
        self.readings.drain(..old.saturating_sub(1));
        let memory = if self.searches.len() > MAX_SEARCHES { WINDOW } else { MEMORY };
        self.searches.retain(|_, search| search.needed_at + memory >= time);
        self.links.prune(time, MEMORY);
    }
}

impl Search {
    /// A thread should be found in a frame as often as it is sampled there. If it is not, the readings
    /// that were passed over hide another caller.
    fn has_found_enough(&self, thread_samples: u64) -> bool {
        /// The first few samples say little of the share.
        const PRIOR_SAMPLES: u64 = 5;

        let all = thread_samples - self.earlier_samples + PRIOR_SAMPLES;
        let (share, readings) = (self.samples as f64 / all as f64, f64::from(self.readings));
        let spread = (readings * share * (1.0 - share)).sqrt();
        f64::from(self.elsewhere) <= readings * (1.01 - share) + 3.0 * spread + 1.0
    }
}
