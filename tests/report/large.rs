//! Recordings that are large in one way each, for the tests and benchmarks of growth.

use cpuperf_profile::file::MAX_DEPTH;
use cpuperf_profile::model::*;

const PERIOD: u64 = 1_000_000;

/// The same numbers in every run.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }
}

/// A recording of `cpu-clock` and `followers` that has `functions` frames and no samples yet.
fn start(followers: &[String], functions: usize) -> (Profile, Vec<Id<Frame>>) {
    let mut facts = Facts::default();
    (facts.target, facts.complete) = ("large".into(), true);
    facts.rate = Some(Rate::Frequency(1000));
    facts.events = vec![Event::new("cpu-clock", "ns", Attribution::Sampled)];
    facts.events.extend(followers.iter().map(|name| Event::new(name, "", Attribution::Follower)));
    let mut profile = Profile::new(facts);
    let frame = |it| frame(&mut profile, &format!("module{}::work{it}", it % 97), it % 7);
    let frames = (0..functions).map(frame).collect();
    (profile, frames)
}

fn frame(profile: &mut Profile, name: &str, library: usize) -> Id<Frame> {
    let library = profile.libraries.intern(Library::new(format!("/lib/lib{library}")));
    profile.frames.push(Frame::new(profile.functions.push(Function::new(name, library))))
}

fn threads(profile: &mut Profile, count: u32) -> Vec<Id<Thread>> {
    (1..=count).map(|tid| profile.threads.push(Thread::new(1, tid, "worker", "large"))).collect()
}

fn call(profile: &mut Profile, caller: Id<Stack>, frame: Id<Frame>) -> Id<Stack> {
    let mut stack = profile.stacks[caller];
    (stack.caller, stack.frame) = (Some(caller), frame);
    profile.stacks.push(stack)
}

fn add(profile: &mut Profile, cpu: usize, thread: Id<Thread>, stack: Id<Stack>, weights: &[u64]) {
    profile.add_sample(Sample::new(profile.facts.duration, cpu as u32, thread, stack), weights);
    profile.facts.duration += PERIOD;
}

/// Samples on 64 CPUs, among two fifths as many stacks of 20,000 functions. A fifth of them are
/// at the bottom of the deepest stack that a recording can hold.
pub fn mixed(samples: usize) -> Profile {
    let mut random = Random(1);
    let (mut profile, frames) =
        start(&["cycles", "instructions", "page-faults"].map(String::from), 20_000);
    let threads = threads(&mut profile, 64);
    let down = frame(&mut profile, "down", 7);
    let deepest = profile.intern_stack([down; MAX_DEPTH], false);
    let mut stacks = vec![profile.intern_stack([frames[0]], false)];
    while stacks.len() < samples * 2 / 5 {
        let (caller, frame) = (stacks[random.below(stacks.len())], random.below(frames.len()));
        stacks.push(call(&mut profile, caller, frames[frame]));
    }
    for index in 0..samples {
        let stack = if index % 5 == 0 { deepest } else { stacks[random.below(stacks.len())] };
        let cpu = random.below(threads.len());
        let counts = [3_000_000, 6_000_000, 3].map(|limit| random.below(limit) as u64);
        add(&mut profile, cpu, threads[cpu], stack, &[PERIOD, counts[0], counts[1], counts[2]]);
    }
    profile
}

/// Each sample has a stack of its own, 16 deep, which shares 8 to 15 frames with an earlier one.
pub fn varied(samples: usize) -> Profile {
    const DEPTH: usize = 16;
    let mut random = Random(1);
    let (mut profile, frames) = start(&[], 2000);
    let threads = threads(&mut profile, 8);
    let mut leaves = vec![profile.intern_stack(frames[..DEPTH].iter().copied(), false)];
    for index in 0..samples {
        let (mut stack, fresh) = (leaves[random.below(leaves.len())], 1 + random.below(DEPTH / 2));
        (0..fresh).for_each(|_| stack = profile.stacks[stack].caller.unwrap());
        (0..fresh)
            .for_each(|_| stack = call(&mut profile, stack, frames[random.below(frames.len())]));
        leaves.push(stack);
        add(&mut profile, index % 8, threads[index % 8], stack, &[PERIOD]);
    }
    profile
}

/// 512 events, and 128 samples whose stacks are as deep as can be and share only their first
/// frame. Each of `functions` functions is on several of them.
pub fn wide(functions: usize) -> Profile {
    let followers: Vec<_> = (1..512).map(|event| format!("event{event}")).collect();
    let (mut profile, frames) = start(&followers, functions);
    let thread = threads(&mut profile, 1)[0];
    let root = profile.intern_stack([frames[0]], false);
    let mut frames = frames.iter().cycle();
    for _ in 0..128 {
        let path = frames.by_ref().take(MAX_DEPTH - 1);
        let stack = path.fold(root, |caller, &frame| call(&mut profile, caller, frame));
        add(&mut profile, 0, thread, stack, &[1; 512]);
    }
    profile
}

/// 5,000 threads, each sampled once at the bottom of the deepest stack.
pub fn deep_threads() -> Profile {
    let (mut profile, frames) = start(&[], 1);
    let deepest = profile.intern_stack([frames[0]; MAX_DEPTH], false);
    for thread in threads(&mut profile, 5000) {
        add(&mut profile, 0, thread, deepest, &[PERIOD]);
    }
    profile
}
