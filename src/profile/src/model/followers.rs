//! Charges the events that a program asks of the kernel to the program's own code.
//!
//! A follower's count goes to the next sample's stack. In a run of page faults that sample is
//! nearly always somewhere in the fault handler, which caused none of them. The function that
//! entered the kernel did.

use super::{Attribution, Event, FrameKind, Id, Profile, Sample, Stack};
use perfmon::gap::{Gap, Kind};

/// The software events other than clocks, as perf names them.
const SOFTWARE_EVENTS: [&str; 11] = [
    "alignment-faults",
    "cgroup-switches",
    "context-switches",
    "cpu-migrations",
    "cs",
    "emulation-faults",
    "faults",
    "major-faults",
    "migrations",
    "minor-faults",
    "page-faults",
];
/// The letters that may follow an event's name after a colon.
const MODIFIERS: &str = "ukhIGHpPSDWe";

/// Whether it is a software event, a tracepoint or a probe. A CPU's counters are left where they
/// were read, since the kernel's functions have cycles and misses of their own.
fn is_raised_by_kernel(event: &Event) -> bool {
    let (name, rest) = event.name.split_once(':').unwrap_or((&event.name, ""));
    let is_tracepoint = !event.name.contains('/') && !rest.chars().all(|it| MODIFIERS.contains(it));
    is_tracepoint || SOFTWARE_EVENTS.iter().any(|it| it.eq_ignore_ascii_case(name))
}

impl Profile {
    /// Moves what such followers counted at samples in the kernel to the innermost user frame, as
    /// samples of their own. The timebase's samples stay where they are. A gap says so.
    pub fn charge_followers_to_user_code(&mut self) {
        let events = &self.facts.events;
        let is_moved =
            |it: &Event| it.attribution == Attribution::Follower && is_raised_by_kernel(it);
        let followers = Vec::from_iter((1..events.len()).filter(|&it| is_moved(&events[it])));
        if followers.is_empty() {
            return;
        }
        let mut user_stacks: Vec<Option<Id<Stack>>> = Vec::with_capacity(self.stacks.len());
        for (id, stack) in self.stacks.iter() {
            user_stacks.push(match self.frames[stack.frame].kind {
                FrameKind::Kernel => stack.caller.and_then(|caller| user_stacks[caller.index()]),
                _ => Some(id),
            });
        }

        let width = events.len();
        let mut was_moved = vec![false; width];
        for index in 0..self.samples.len() {
            let (sample, from) = (self.samples[index], index * width);
            let stack = user_stacks[sample.stack.index()].filter(|&stack| stack != sample.stack);
            let event = followers.iter().find(|&&event| self.weights[from + event] > 0);
            let (Some(stack), Some(&event)) = (stack, event) else { continue };
            let to = self.weights.len();
            self.samples.push(Sample { stack, event: event as u16, ..sample });
            self.weights.resize(to + width, 0);
            for &event in &followers {
                self.weights.swap(from + event, to + event);
                was_moved[event] |= self.weights[to + event] > 0;
            }
        }
        for event in followers.into_iter().filter(|&event| was_moved[event]) {
            let gap = Gap::new(Kind::ChargedToUserCode).event(&self.facts.events[event].name);
            self.facts.add_gap(gap);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpus_counters_are_told_from_the_kernels_events() {
        let is = |name| is_raised_by_kernel(&Event::new(name, "", Attribution::Follower));
        assert_eq!(["page-faults:u", "CS", "syscalls:sys_enter_read", "call:f"].map(is), [true; 4]);
        assert_eq!(
            ["cycles:ppp", "instructions", "cpu/event=0x3c/", "task-clock"].map(is),
            [false; 4]
        );
    }
}
