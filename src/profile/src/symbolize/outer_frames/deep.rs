//! What is known of one thread whose copies ran out, and the callers that follow from it.

use super::history::Trust;
use super::links::{Caller, Links, Place};
use super::live::Live;
use super::walk::{End, Places, Walk};
use super::MILLISECOND;
use crate::model::MAX_DEPTH;
use crate::unwind::{Code, Registers, Snapshot};
use rustc_hash::FxHashMap;

const TRUST: Trust = Trust { reach: 100 * MILLISECOND, proof: 0 };
/// How long a frame is remembered after a sample last showed it.
const MEMORY: u64 = 1000 * MILLISECOND;

pub(super) struct Deep {
    /// What the samples show. A shallower one's copy reaches further out.
    sampled: Links,
    /// The frames at which copies ran out, each with its latest time and registers.
    ends: FxHashMap<Place, (u64, Registers)>,
    pub live: Live,
}

/// A sample whose copy ran out.
pub(in crate::symbolize) struct Cut<'a> {
    pub time: u64,
    /// The last frame that the copy gave.
    pub frame: Registers,
    /// Its first callers, which the kernel found by frame pointers.
    pub chain: &'a [u64],
}

/// Why the outermost frame was not reached.
pub(super) enum Short {
    /// Nothing is known above this frame, or one of its callers.
    Unknown(Box<Registers>),
    TakesTurns,
}

impl Default for Deep {
    fn default() -> Self {
        Self { sampled: Links::new(TRUST), ends: FxHashMap::default(), live: Live::default() }
    }
}

impl Deep {
    /// Learns from a sample that is no older than the others.
    pub fn add_sample(
        &mut self,
        time: u64,
        snapshot: &Snapshot<'_, ()>,
        places: &mut Places<'_, impl Code>,
    ) {
        let read = |address| snapshot.word(address);
        let Walk { frames, end } = places.walk(snapshot.registers, &read, &|_| false);
        for pair in frames.windows(2) {
            self.sampled.add(time, pair[0].place, Some(pair[1]), true);
        }
        match (frames.last(), end) {
            (Some(last), End::Outermost) => _ = self.sampled.add(time, last.place, None, true),
            (Some(last), End::UsedUp(end)) => _ = self.ends.insert(last.place, (time, *end)),
            _ => {}
        }
    }

    /// The callers beyond `cut`'s chain, by the samples and, `with_live`, by the readings too.
    pub fn callers(
        &self,
        cut: &Cut<'_>,
        with_live: bool,
        places: &mut Places<'_, impl Code>,
    ) -> Result<Vec<u64>, Short> {
        let live = with_live.then_some(&self.live.links);
        let (mut place, mut furthest) =
            (places.frame(cut.frame.sp(), cut.frame.pc()).place, &cut.frame);
        // On x86-64 a frame pointer is two words below its caller's stack pointer.
        let mut by_frame_pointer = cut.frame.fp().map(|fp| fp.saturating_add(16));
        for &address in cut.chain {
            let seen = self.sampled.caller_sp(place).or_else(|| live?.caller_sp(place));
            let Some(sp) = seen.or(by_frame_pointer.take()) else {
                return Err(Short::Unknown((*furthest).into()));
            };
            (place, by_frame_pointer) = (places.frame(sp, address).place, None);
        }
        let mut callers = Vec::new();
        while callers.len() < MAX_DEPTH {
            furthest = self.ends.get(&place).map_or(furthest, |(_, end)| end);
            let caller = match (self.sampled.caller(place, cut.time), live) {
                (Caller::Unknown, Some(live)) => live.caller(place, cut.time),
                (caller, _) => caller,
            };
            match caller {
                Caller::Frame(frame) => {
                    callers.push(frame.address);
                    place = frame.place;
                }
                Caller::None => return Ok(callers),
                Caller::Unknown => break,
                Caller::TakesTurns => return Err(Short::TakesTurns),
            }
        }
        Err(Short::Unknown((*furthest).into()))
    }

    /// Forgets what no sample from `time` on will need.
    pub fn prune(&mut self, time: u64) {
        self.sampled.prune(time, MEMORY);
        self.ends.retain(|_, (seen, _)| *seen + MEMORY >= time);
        self.live.prune(time);
    }
}
