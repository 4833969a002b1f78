//! Recordings with known answers, for the browser's tests.

use cpuperf_profile::model::*;
use perfmon::gap::{Gap, Kind};
use std::ops::Range;
use std::time::Duration;

const MS: u64 = 1_000_000;

/// A second of `app`, with no samples yet.
fn second() -> Facts {
    let mut facts = Facts::default();
    (facts.target, facts.duration, facts.complete) = ("./app".into(), 1000 * MS, true);
    facts.rate = Some(Rate::Frequency(1000));
    facts.events = vec![Event::new("cpu-clock", "ns", Attribution::Sampled)];
    facts
}

/// The frames of `path`, such as `main;read@libc.so.6;vfs_read@[kernel]`.
fn frames(profile: &mut Profile, path: &str) -> Vec<Id<Frame>> {
    Vec::from_iter(path.split(';').map(|part| {
        let (name, library) = part.split_once('@').unwrap_or((part, "app"));
        let kind = if library == Library::KERNEL { FrameKind::Kernel } else { FrameKind::Native };
        let library = profile.libraries.intern(Library::new(library));
        let mut frame = Frame::new(profile.functions.intern(Function::new(name, library)));
        frame.kind = kind;
        profile.frames.intern(frame)
    }))
}

/// Adds a sample at the end of each of the milliseconds `during`.
fn run(profile: &mut Profile, thread: Id<Thread>, cpu: u32, during: Range<u64>, path: &str) {
    let frames = frames(profile, path);
    let stack = profile.intern_stack(frames, false);
    let mut weights = vec![0; profile.facts.events.len()];
    weights[0] = MS;
    profile.facts.wall_events().into_iter().for_each(|events| weights[events.wall_time] = MS);
    for millisecond in during {
        let sample = Sample::new((millisecond + 1) * MS - 1, cpu, thread, stack);
        profile.add_sample(sample, &weights);
    }
}

/// `app` computes for 100 ms, waits 800 ms for a lock and 100 ms for a pipe. Two workers run for 10 ms
/// in each 40, and are preempted for the rest. 200 threads sleep throughout.
pub fn lanes() -> Profile {
    let mut facts = second();
    facts.add_wall_events();
    let mut profile = Profile::new(facts);
    let wait = |profile: &mut Profile, thread, during: Range<u64>, state, path| {
        let callers = frames(profile, path);
        profile.add_wait(thread, during.start * MS..during.end * MS, state, Ok(&callers));
    };
    let futex = (State::Blocked, Some("futex"));
    let main = profile.threads.push(Thread::new(10, 10, "app", "app"));
    run(&mut profile, main, 0, 0..100, "main;compute");
    let lock = "main;take_lock;pthread_mutex_lock@libc.so.6;futex_wait@[kernel];schedule@[kernel]";
    wait(&mut profile, main, 100..900, futex, lock);
    wait(&mut profile, main, 900..1000, (State::Blocked, Some("read")), "main;read_pipe");
    for tid in [11, 12] {
        let worker = profile.threads.push(Thread::new(10, tid, "worker", "app"));
        for start in (0..1000).step_by(40) {
            run(&mut profile, worker, 1, start..start + 10, "work;spin");
            wait(
                &mut profile,
                worker,
                start + 10..start + 40,
                (State::Preempted, None),
                "work;spin",
            );
        }
    }
    for tid in 100..300 {
        let parked = profile.threads.push(Thread::new(10, tid, "pool", "app"));
        wait(&mut profile, parked, 0..1000, futex, "park;pthread_cond_wait@libc.so.6");
    }
    profile
}

/// Two busy CPUs, of which the second lost its samples from 0.2 to 0.4 s. Sampling was paused from 0.6
/// to 0.8 s. Each CPU runs one process.
pub fn interrupted() -> Profile {
    let mut profile = Profile::new(second());
    let [first, second] =
        [10, 20].map(|id| profile.threads.push(Thread::new(id, id, "app", "app")));
    let helper = profile.threads.push(Thread::new(20, 21, "helper", "app"));
    run(&mut profile, first, 0, 0..600, "main;first");
    run(&mut profile, first, 0, 800..1000, "main;first");
    run(&mut profile, second, 1, 0..200, "main;second");
    run(&mut profile, second, 1, 400..600, "main;second");
    run(&mut profile, helper, 1, 800..1000, "main;help");
    let during =
        |gap: Gap, from, to| gap.during(Duration::from_millis(from), Duration::from_millis(to));
    profile.facts.lost = 200;
    profile.facts.add_gap(during(Gap::new(Kind::LostStretch).subject(1).count(200), 200, 400));
    profile.facts.add_gap(during(
        Gap::new(Kind::Paused).time(Duration::from_millis(200)),
        600,
        800,
    ));
    profile
}

/// `grows` has `growing` samples, under five callers that have a few of their own. `shared` has 58
/// callers, and 10 samples under each. `rare` has one sample in 5,000 or so.
pub fn layered(growing: u64) -> Profile {
    let mut profile = Profile::new(second());
    let thread = profile.threads.push(Thread::new(10, 10, "app", "app"));
    let chain = ["main", "a", "b", "c", "d"];
    let mut paths = vec![(format!("{};grows", chain.join(";")), growing), ("rare".into(), 1)];
    paths.extend((1..=chain.len()).map(|depth| (chain[..depth].join(";"), 20 + growing / 1000)));
    paths.extend((0..58).map(|caller| (format!("main;caller{caller};shared"), 10)));
    paths.push(("main;steady".into(), 2000));
    let mut now = 0;
    for (path, samples) in paths {
        run(&mut profile, thread, 0, now..now + samples, &path);
        now += samples;
    }
    profile.facts.duration = now * MS;
    profile
}
