//! What `record --wall` adds: three events, and samples that stand for waits.
//!
//! A wait is a [`Sample`] of the event `wall-time` whose state is not `Running`. Its innermost frame
//! is a stand-in of the kind [`FrameKind::Wait`]. Running time is the `wall-time` weight of the
//! timebase's samples, and of `Running` samples of `wall-time` itself, which carry what those left
//! over. So a thread's `wall-time` weights add up to its lifetime.

use super::{Attribution, Event, Facts, Frame, FrameKind, Function, Id, Library, Profile};
use super::{Sample, State, Thread};

/// The positions in [`Facts::events`] of the events that `--wall` adds. All are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WallEvents {
    /// All the time that threads lived.
    pub wall_time: usize,
    /// The part in which they waited for something other than a CPU.
    pub blocked: usize,
    /// The part in which they were ready to run, and had no CPU.
    pub preempted: usize,
}

impl WallEvents {
    /// The events' names, in the order of the fields.
    pub const NAMES: [&'static str; 3] = ["wall-time", "blocked", "preempted"];

    /// Sets the `weights` of a sample that stands for `length` nanoseconds in `state`.
    pub(crate) fn weigh(self, state: State, length: u64, weights: &mut [u64]) {
        weights[self.wall_time] = length;
        weights[self.blocked] = if state == State::Blocked { length } else { 0 };
        weights[self.preempted] = if state == State::Preempted { length } else { 0 };
    }
}

impl Facts {
    /// `None` unless the recording has waits.
    pub fn wall_events(&self) -> Option<WallEvents> {
        let [wall_time, blocked, preempted] = WallEvents::NAMES.map(|name| {
            let is_it = |it: &Event| it.name == name && it.attribution != Attribution::TotalOnly;
            self.events.iter().position(is_it)
        });
        Some(WallEvents { wall_time: wall_time?, blocked: blocked?, preempted: preempted? })
    }

    /// Appends the events of a recording that has waits.
    pub fn add_wall_events(&mut self) -> WallEvents {
        let first = self.events.len();
        self.events.extend(WallEvents::NAMES.map(|it| Event::new(it, "ns", Attribution::Sampled)));
        WallEvents { wall_time: first, blocked: first + 1, preempted: first + 2 }
    }
}

/// Why some wall time has no stack. A frame of the kind [`FrameKind::Unknown`] names the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum NoStack {
    /// The wait ended before its stack was read.
    Short,
    /// The thread woke while its stack was being read.
    Moved,
    /// This user may not read the thread's memory.
    Forbidden,
    /// The thread was preempted, and only a privileged user can sample that.
    Unprivileged,
    /// Switches came too often to sample them all.
    TooFrequent,
    /// The thread had yet to run for the first time in the recording.
    NotYetRun,
    /// The thread was running, and no sample stands for the time.
    NotSampled,
    /// A perf.data has the switch, and no sample of it.
    NotRecorded,
}

impl NoStack {
    /// The name of its frame.
    pub fn name(self) -> &'static str {
        match self {
            Self::Short => "[no stack: short wait]",
            Self::Moved => "[no stack: thread woke]",
            Self::Forbidden => "[no stack: memory not readable]",
            Self::Unprivileged => "[no stack: needs privilege]",
            Self::TooFrequent => "[no stack: frequent switches]",
            Self::NotYetRun => "[no stack: not yet run]",
            Self::NotRecorded => "[no stack: not recorded]",
            Self::NotSampled => "[no stack: running, not sampled]",
        }
    }
}

impl State {
    /// The name of the innermost frame of a wait in this state, such as `[blocked: futex]`.
    pub(crate) fn frame_name(self, reason: Option<&str>) -> String {
        let state = if self == Self::Preempted { "preempted" } else { "blocked" };
        match reason {
            Some(reason) => format!("[{state}: {reason}]"),
            None => format!("[{state}]"),
        }
    }

    /// The state of a wait whose innermost frame has this name.
    pub(crate) fn of_frame_name(name: &str) -> Option<Self> {
        let state = name.strip_prefix('[')?.split([':', ']']).next()?;
        [Self::Preempted, Self::Blocked].into_iter().find(|it| it.name() == state)
    }
}

impl Profile {
    /// What a blocked thread waited for, if that is known: a system call such as `futex`,
    /// `page fault`, or `stopped`.
    pub fn wait_reason(&self, sample: &Sample) -> Option<&str> {
        let frame = &self.frames[self.stacks[sample.stack].frame];
        let name = Some(&self.functions[frame.function].name);
        let name = name.filter(|_| sample.state == State::Blocked)?;
        name.strip_prefix("[blocked: ")?.strip_suffix(']')
    }

    /// Adds a wait of `thread` during the nanoseconds `during`. `callers` are outermost first.
    ///
    /// # Panics
    /// Unless the facts have [`wall_events`](Facts::wall_events).
    pub fn add_wait(
        &mut self,
        thread: Id<Thread>,
        during: std::ops::Range<u64>,
        (state, reason): (State, Option<&str>),
        callers: Result<&[Id<Frame>], NoStack>,
    ) {
        let events = self.facts.wall_events().expect("the recording has the events of --wall");
        let mut stand_in = |name: &str, kind| {
            let library = self.libraries.intern(Library::new(Library::WAIT));
            let function = self.functions.intern(Function::new(name, library));
            self.frames.intern(Frame { kind, ..Frame::new(function) })
        };
        let mut frames = match callers {
            Ok(callers) => callers.to_vec(),
            Err(cause) => vec![stand_in(cause.name(), FrameKind::Unknown)],
        };
        frames.push(stand_in(&state.frame_name(reason), FrameKind::Wait));
        let stack = self.intern_stack(frames, false);
        let mut weights = vec![0; self.facts.events.len()];
        events.weigh(state, during.end - during.start, &mut weights);
        let event = events.wall_time as u16;
        let wait = Sample { event, state, ..Sample::new(during.start, 0, thread, stack) };
        self.add_sample(wait, &weights);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_weighs_its_length_and_is_no_sample() {
        let mut facts = Facts::default();
        facts.events.push(Event::new("cpu-clock", "ns", Attribution::Sampled));
        assert_eq!(facts.wall_events(), None);
        assert_eq!(Some(facts.add_wall_events()), facts.wall_events());
        let mut profile = Profile::new(facts);
        let thread = profile.threads.push(Thread::new(1, 1, "a", "a"));
        profile.add_wait(thread, 10..40, (State::Blocked, Some("futex")), Err(NoStack::Short));
        profile.add_wait(thread, 50..55, (State::Preempted, None), Err(NoStack::Unprivileged));
        let waits = profile.samples().map(|(it, weights)| (profile.wait_reason(it), weights));
        assert_eq!(
            Vec::from_iter(waits),
            [(Some("futex"), &[0, 30, 30, 0][..]), (None, &[0, 5, 0, 5])]
        );
        assert_eq!(profile.facts.samples, 0);
    }
}
