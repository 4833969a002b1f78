//! A walk that gives each frame's place on the stack.

use super::links::{Frame, Place};
use crate::model::MAX_DEPTH;
use crate::unwind::{self, Call, Code, Registers, Rule, Stop};
use rustc_hash::FxHashMap;

/// One process's code, with a memory of where functions begin.
pub(super) struct Places<'a, C> {
    pub code: &'a mut C,
    pub function_starts: &'a mut FxHashMap<u64, u64>,
}

pub(super) struct Walk {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub end: End,
}

pub(super) enum End {
    Outermost,
    /// The last frame is one that the caller knows already.
    Known,
    /// The stack's bytes ran out at the last frame, which has these registers.
    UsedUp(Box<Registers>),
    Failed,
}

impl<C: Code> Places<'_, C> {
    pub fn frame(&mut self, sp: u64, address: u64) -> Frame {
        let start = || self.code.function_start(address).unwrap_or(address);
        let function = *self.function_starts.entry(address).or_insert_with(start);
        Frame { place: Place { sp, function }, address }
    }

    /// Whether `caller`'s instruction may be a call of `callee`.
    pub fn may_call(&mut self, caller: Frame, callee: Frame) -> bool {
        match self.code.call_before(caller.address.wrapping_add(1)) {
            Some(Call::To(target)) => target == callee.place.function,
            call => call.is_some(),
        }
    }

    pub fn walk(
        &mut self,
        registers: Registers,
        read: &dyn Fn(u64) -> Option<u64>,
        is_known: &dyn Fn(Place) -> bool,
    ) -> Walk {
        let walk = Walk { frames: Vec::new(), end: End::Failed };
        let mut walker = Walker { places: self, is_known, address: 0, walk };
        let chain = std::iter::empty();
        let stop = unwind::walk_in(read, registers, chain, &mut walker, MAX_DEPTH, &mut Vec::new());
        let end = match (stop, walker.walk.end) {
            (Stop::Outermost, _) => End::Outermost,
            (_, End::Known) => End::Known,
            (Stop::CopyUsedUp { .. }, end) => end,
            _ => End::Failed,
        };
        Walk { frames: walker.walk.frames, end }
    }
}

struct Walker<'a, 'b, C> {
    places: &'a mut Places<'b, C>,
    is_known: &'a dyn Fn(Place) -> bool,
    address: u64,
    walk: Walk,
}

impl<C: Code> Code for Walker<'_, '_, C> {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.address = address;
        self.places.code.rule(address).filter(|_| !matches!(self.walk.end, End::Known))
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        self.places.code.call_before(address)
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        self.places.code.function_start(address)
    }

    fn bytes_at(&mut self, address: u64, length: usize) -> Vec<u8> {
        self.places.code.bytes_at(address, length)
    }

    fn reached(&mut self, sp: u64) {
        let frame = self.places.frame(sp, self.address);
        self.walk.frames.push(frame);
        if (self.is_known)(frame.place) {
            self.walk.end = End::Known;
        }
    }

    fn stopped_at(&mut self, frame: Registers) {
        if matches!(self.walk.end, End::Failed) {
            self.walk.end = End::UsedUp(frame.into());
        }
    }
}
