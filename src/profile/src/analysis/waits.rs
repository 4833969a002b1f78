//! Where the threads of a `--wall` recording spent their time.

use super::own_frames::{authors, own_frames, Author};
use super::{Label, Selection, Tree};
use crate::model::{Frame, FrameKind, Function, Id, Profile, Sample, Stack, State, Thread};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Starting, parking and ending a thread take less than this many nanoseconds of CPU time ...
const PARKED_RUNNING: u64 = 2_000_000;
/// ... and waking now and then to find no work, less than this share of its life.
const PARKED_RUNNING_SHARE: f64 = 0.002;
/// A parked thread spends this share of its blocked time in one place.
const ONE_PLACE: f64 = 0.9;
/// The share of the longest thread's life that it spends there: as one of a pool, and alone.
const POOL_SHARE: f64 = 0.1;
const LONE_SHARE: f64 = 0.9;

/// The threads of a recording that has waits, and where they were.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waits<'a> {
    /// Every thread, the one that ran longest first.
    pub threads: Vec<ThreadTimes<'a>>,
    /// Where those that are not parked waited or ran, longest first.
    pub places: Vec<Place<'a>>,
    /// Where the parked ones slept, the largest pool first.
    pub parked: Vec<Place<'a>>,
}

/// How one thread's life divides, in nanoseconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadTimes<'a> {
    /// The thread, under its latest name.
    pub thread: &'a Thread,
    /// Its entries under all its names.
    pub ids: Vec<Id<Thread>>,
    /// On a CPU.
    pub running: u64,
    /// Ready to run, with no CPU.
    pub preempted: u64,
    /// Waiting for anything else.
    pub blocked: u64,
    /// Whether it slept throughout, in one place, as the idle threads of a pool do.
    pub is_parked: bool,
}

impl ThreadTimes<'_> {
    /// The sum of its three times.
    pub fn wall_time(&self) -> u64 {
        self.running.saturating_add(self.preempted).saturating_add(self.blocked)
    }
}

/// The blocked time that has one reason and one path to the program's own frame; or the time running,
/// or preempted, that has one of the program's functions as its innermost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Place<'a> {
    /// What the threads were doing.
    pub state: State,
    /// What they were blocked on, if that is known.
    pub reason: Option<&'a str>,
    /// The program's own frame, or the stand-in that says why there is no stack.
    pub frame: Id<Frame>,
    /// What that frame called in order to wait, such as `pthread_mutex_lock`.
    pub call: Option<Id<Frame>>,
    /// The frame's callers by the same author, innermost first, up to [`MAX_CALLERS`](Self::MAX_CALLERS).
    pub callers: Vec<Id<Frame>>,
    /// In nanoseconds.
    pub time: u64,
    /// How many waits there were; 0 if it is running time, or the file does not say.
    pub count: u64,
    /// The threads that were here.
    pub threads: Vec<&'a Thread>,
}

impl Place<'_> {
    /// How many callers are listed.
    pub const MAX_CALLERS: usize = 16;
}

/// What one thread did in one place.
#[derive(Clone, Copy)]
struct Stay {
    thread: usize,
    place: usize,
    time: u64,
    count: u64,
}

impl<'a> Selection<'a> {
    /// `None` unless the recording has waits.
    pub fn waits(&self) -> Option<Waits<'a>> {
        let (profile, wall_time) = (self.profile, self.profile.facts.wall_events()?.wall_time);
        let (mut threads, thread_of) = threads_by_id(profile);
        let mut places = Places::new(profile);
        let mut stays = FxHashMap::default();
        for (sample, weights) in self.samples().filter(|(_, weights)| weights[wall_time] > 0) {
            let (thread, place) = (thread_of[sample.thread.index()], places.of(sample));
            let none = Stay { thread, place, time: 0, count: 0 };
            let (stay, times) =
                (stays.entry((place, thread)).or_insert(none), &mut threads[thread]);
            let sum = match sample.state {
                State::Running => &mut times.running,
                State::Preempted => &mut times.preempted,
                State::Blocked => &mut times.blocked,
            };
            *sum = sum.saturating_add(weights[wall_time]);
            stay.time = stay.time.saturating_add(weights[wall_time]);
            if sample.state != State::Running {
                stay.count = stay.count.saturating_add(sample.count);
            }
        }
        let mut stays = Vec::from_iter(stays.into_values());
        stays.sort_unstable_by_key(|stay| (stay.place, stay.thread));

        let mut asleep = Vec::new();
        // Of a thread's life, a filter by function leaves only a part, which says nothing.
        let is_merged = threads.iter().any(|times| times.thread.tid == Thread::MERGED);
        if self.is_of_whole_threads() && !is_merged {
            asleep = find_parked(&stays, &threads, &places);
        }
        asleep.iter().for_each(|stay| threads[stay.thread].is_parked = true);
        stays.retain(|stay| !threads[stay.thread].is_parked);
        let [mut places, mut parked] = [stays, asleep].map(|stays| {
            let same_places = stays.chunk_by(|a, b| a.place == b.place);
            Vec::from_iter(same_places.map(|stays| places.describe(stays, &threads)))
        });
        places.sort_by_key(|place| Reverse(place.time));
        parked.sort_by_key(|place| Reverse((place.threads.len(), place.time)));
        threads.retain(|times| times.wall_time() > 0);
        threads.sort_by_key(|times| Reverse((times.running, times.wall_time())));
        Some(Waits { threads, places, parked })
    }
}

/// A thread for each id, and the place among those of each of `profile`'s entries.
fn threads_by_id(profile: &Profile) -> (Vec<ThreadTimes<'_>>, Vec<usize>) {
    let (mut threads, mut places) = (Vec::new(), FxHashMap::default());
    let place_of = Vec::from_iter(profile.threads.iter().map(|(id, thread)| {
        let merged = (thread.tid == Thread::MERGED).then_some(id);
        let place = *places.entry((thread.pid, thread.tid, merged)).or_insert(threads.len());
        if place == threads.len() {
            let (ids, is_parked) = (Vec::new(), false);
            threads.push(ThreadTimes {
                thread,
                ids,
                running: 0,
                preempted: 0,
                blocked: 0,
                is_parked,
            });
        }
        threads[place].thread = thread;
        threads[place].ids.push(id);
        place
    }));
    (threads, place_of)
}

/// The one long stay of each thread that is parked.
fn find_parked(stays: &[Stay], threads: &[ThreadTimes], places: &Places) -> Vec<Stay> {
    let length = threads.iter().map(ThreadTimes::wall_time).max().unwrap_or(0);
    let is_at_least = |part: u64, share: f64, whole: u64| part as f64 >= share * whole as f64;
    let is_asleep = |stay: &&Stay| {
        let times = &threads[stay.thread];
        places.samples[stay.place].state == State::Blocked
            && is_at_least(stay.time, ONE_PLACE, times.blocked)
            && stay.time >= times.preempted
            && is_at_least(stay.time, POOL_SHARE, length)
            && (times.running <= PARKED_RUNNING
                || !is_at_least(times.running, PARKED_RUNNING_SHARE, times.wall_time()))
    };
    let asleep = Vec::from_iter(stays.iter().filter(is_asleep).copied());
    let (mut pools, mut lone) = (Vec::new(), Vec::new());
    for same in asleep.chunk_by(|a, b| a.place == b.place) {
        match *same {
            [stay] => lone.extend(is_at_least(stay.time, LONE_SHARE, length).then_some(stay)),
            _ => pools.extend_from_slice(same),
        }
    }
    // If everything slept, as in a deadlock, the question is where. So some thread always stays.
    let all = threads.iter().filter(|times| times.wall_time() > 0).count();
    if pools.len() + lone.len() < all {
        pools.append(&mut lone);
    } else if lone.is_empty() {
        pools.clear();
    }
    pools
}

#[derive(PartialEq, Eq, Hash)]
enum PlaceKey {
    Runnable(State, Id<Function>),
    Blocked { stand_in: Id<Function>, path: usize, line: u32, call: Option<Id<Function>> },
}

/// Numbers the places that samples are in.
struct Places<'a> {
    profile: &'a Profile,
    own: Vec<Id<Stack>>,
    /// For each stack, the frame that its own frame called.
    calls: Vec<Option<Id<Frame>>>,
    authors: Vec<Author>,
    /// For each stack, a number that it shares with those that pass through the same functions.
    paths: Vec<usize>,
    numbers: FxHashMap<PlaceKey, usize>,
    /// The first sample in each place.
    samples: Vec<Sample>,
}

impl<'a> Places<'a> {
    fn new(profile: &'a Profile) -> Self {
        let paths = Tree::new().add_stacks(profile, |it| Label::function(it.function.index()));
        let (own, authors) = (own_frames(profile), authors(profile));
        let mut calls = Vec::with_capacity(own.len());
        for (id, stack) in profile.stacks.iter() {
            let caller = stack.caller.filter(|_| own[id.index()] != id);
            calls.push(caller.map(|it| Option::unwrap_or(calls[it.index()], stack.frame)));
        }
        Self {
            profile,
            own,
            calls,
            authors,
            paths,
            numbers: FxHashMap::default(),
            samples: Vec::new(),
        }
    }

    fn frame(&self, stack: Id<Stack>) -> &'a Frame {
        &self.profile.frames[self.profile.stacks[stack].frame]
    }

    /// The function that the program called to wait.
    fn call(&self, sample: &Sample) -> Option<Id<Frame>> {
        let call = self.calls[sample.stack.index()].filter(|_| sample.state == State::Blocked);
        call.filter(|it| self.authors[it.index()] > Author::Kernel)
    }

    fn of(&mut self, sample: &Sample) -> usize {
        let own = self.own[sample.stack.index()];
        let (frame, innermost) = (self.frame(own), self.frame(sample.stack));
        let (stand_in, path) = (innermost.function, self.paths[own.index()]);
        let call = self.call(sample).map(|it| self.profile.frames[it].function);
        let key = match sample.state {
            State::Blocked => PlaceKey::Blocked { stand_in, path, line: frame.line, call },
            state => PlaceKey::Runnable(state, frame.function),
        };
        *self.numbers.entry(key).or_insert_with(|| {
            self.samples.push(*sample);
            self.samples.len() - 1
        })
    }

    /// `stays` are all in one place.
    fn describe(&self, stays: &[Stay], threads: &[ThreadTimes<'a>]) -> Place<'a> {
        let (profile, sample) = (self.profile, &self.samples[stays[0].place]);
        let own = self.own[sample.stack.index()];
        let (frame, is_blocked) = (profile.stacks[own].frame, sample.state == State::Blocked);
        let author = |frame: &Id<Frame>| self.authors[frame.index()];
        let callers = profile.frames_of(own).skip(1).take_while(|_| is_blocked);
        let callers = callers.filter(|it| author(it) >= author(&frame));
        Place {
            state: sample.state,
            reason: profile.wait_reason(sample),
            frame,
            call: self.call(sample),
            callers: callers.take(Place::MAX_CALLERS).collect(),
            time: stays.iter().map(|stay| stay.time).fold(0, u64::saturating_add),
            count: stays.iter().map(|stay| stay.count).fold(0, u64::saturating_add),
            threads: stays.iter().map(|stay| threads[stay.thread].thread).collect(),
        }
    }
}

/// Adds the program's own function to the name of each wait, as in `[blocked: futex] in take_lock`.
/// A table of self cost then has a row for each place, and not one for all that share a reason.
pub fn name_waits_by_caller(profile: &mut Profile) {
    if profile.facts.wall_events().is_none() {
        return;
    }
    let mut renamed = FxHashMap::default();
    for (index, own) in own_frames(profile).into_iter().enumerate() {
        let stack = Id::new(index);
        let [wait, own] = [stack, own].map(|it| profile.frames[profile.stacks[it].frame]);
        let (stand_in, caller) =
            (&profile.functions[wait.function], &profile.functions[own.function]);
        // An address would not match in another build.
        if wait.kind == FrameKind::Wait && own != wait && !caller.name.contains("+0x") {
            let function =
                Function::new(format!("{} in {}", stand_in.name, caller.name), stand_in.library);
            let function = profile.functions.intern(function);
            renamed.insert(stack, profile.frames.push(Frame { function, ..wait }));
        }
    }
    profile.replace_frames(|stack, frame| [renamed.get(&stack).copied().unwrap_or(frame)]);
}
