//! Who was seen to call each frame of one thread's stack.

use super::history::{History, Trust};
use rustc_hash::FxHashMap;

/// Frames are forgotten sooner once there are this many.
const MAX_LINKS: usize = 1 << 14;

/// What makes two frames the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) struct Place {
    pub sp: u64,
    /// Where the function begins.
    pub function: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub place: Place,
    pub address: u64,
}

pub(super) enum Caller {
    Frame(Frame),
    /// It is the outermost frame.
    None,
    Unknown,
    TakesTurns,
}

#[derive(Default)]
struct Link {
    /// The latest caller's stack pointer, which follows from this frame's size whoever calls it.
    caller_sp: u64,
    places: History<Option<Place>>,
    addresses: History<u64>,
    /// Whether any call was seen that is not plainly of another function.
    has_matched: bool,
    seen_at: u64,
}

pub(super) struct Links {
    links: FxHashMap<Place, Link>,
    trust: Trust,
}

impl Links {
    pub fn new(trust: Trust) -> Self {
        Self { links: FxHashMap::default(), trust }
    }

    /// Adds a sighting, and returns whether it counts. A call that names another function is either a
    /// tail call, or a later call in the frame's place. So it counts only while there is no better.
    pub fn add(&mut self, time: u64, place: Place, caller: Option<Frame>, matches: bool) -> bool {
        let link = self.links.entry(place).or_default();
        if matches && !link.has_matched {
            *link = Link { has_matched: true, ..Link::default() };
        }
        link.seen_at = time;
        if matches == link.has_matched {
            link.places.add(time, caller.map(|it| it.place));
            if let Some(caller) = caller {
                link.addresses.add(time, caller.address);
                link.caller_sp = caller.place.sp;
            }
        }
        matches == link.has_matched
    }

    /// Whether `place` has been seen at `time` or later.
    pub fn is_seen_since(&self, place: Place, time: u64) -> bool {
        self.links.get(&place).is_some_and(|link| link.seen_at >= time)
    }

    /// How many sightings in a row have had the same caller.
    pub fn streak(&self, place: Place) -> u32 {
        self.links.get(&place).map_or(0, |link| link.places.streak())
    }

    pub fn caller_sp(&self, place: Place) -> Option<u64> {
        self.links.get(&place).map(|link| link.caller_sp)
    }

    /// A caller that makes the call from several lines in turn is given at its own beginning.
    pub fn caller(&self, place: Place, time: u64) -> Caller {
        let Some(link) = self.links.get(&place) else { return Caller::Unknown };
        match link.places.at(time, self.trust) {
            Some(&Some(place)) => {
                let address = link.addresses.at(time, self.trust).unwrap_or(&place.function);
                Caller::Frame(Frame { place, address: *address })
            }
            Some(None) => Caller::None,
            None if link.places.takes_turns() => Caller::TakesTurns,
            None => Caller::Unknown,
        }
    }

    /// Forgets the frames that were last seen more than `memory` before `time`.
    pub fn prune(&mut self, time: u64, memory: u64) {
        let memory = if self.links.len() > MAX_LINKS { self.trust.reach } else { memory };
        self.links.retain(|_, link| link.seen_at + memory >= time);
    }
}
