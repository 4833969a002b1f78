//! Recordings whose answers are known.

use cpuperf_profile::model::*;

const PERIOD: u64 = 1_000_000;

/// Each would break out of, or act on, some format if it were written as it is.
pub const HOSTILE: [&str; 8] = [
    "</script><script>window.hacked=1</script>",
    "<!--<img src=x onerror=window.hacked=1>",
    "=cmd|' /c calc'!A0",
    "a;b, \"c\"\r\nd 12",
    "\x1b[2J\x07\u{202e}evil",
    "# @@script@@ ${x} \\",
    "größe 名前 🔥",
    "__proto__",
];

fn facts(target: &str, samples: u64) -> Facts {
    let mut facts = Facts::default();
    facts.target = target.into();
    facts.duration = samples * PERIOD;
    facts.rate = Some(Rate::Frequency(1000));
    facts.cpu_time = Some(samples * PERIOD);
    facts.sampled_time = facts.cpu_time;
    facts.complete = true;
    facts.events = vec![Event::new("cpu-clock", "ns", Attribution::Sampled)];
    let followers = ["cycles", "instructions", "page-faults"];
    facts.events.extend(followers.map(|name| Event::new(name, "", Attribution::Follower)));
    facts
}

/// A run that was over before its first sample.
pub fn empty() -> Profile {
    Profile::new(facts("true", 0))
}

pub fn frame(profile: &mut Profile, name: &str, library: &str) -> Id<Frame> {
    let file = profile.files.intern(format!("/src/{library}.c"));
    let library = profile.libraries.intern(Library::new(format!("/lib/{library}")));
    let mut frame = Frame::new(profile.functions.intern(Function::new(name, library)));
    (frame.file, frame.line) = (Some(file), 7);
    profile.frames.intern(frame)
}

/// One sample a millisecond, of 1,000 cycles each. In order:
/// - `hot` samples in `main;hot` on CPU 0, with 2,000 instructions each;
/// - 200 in `main;touch;touch` on CPU 1, with 500 instructions and 5 page faults each;
/// - 25 under `main` for each hostile name, which is also that of the thread, library and file.
///
/// Three more were lost.
pub fn hostile(hot: u64) -> Profile {
    let mut profile = Profile::new(facts(&HOSTILE.join(" "), hot + 400));
    profile.facts.lost = 3;
    profile.facts.machine = HOSTILE[0].into();
    profile.facts.notes = vec![HOSTILE[1].into()];
    let [main, hot_frame, touch] =
        ["main", "hot", "touch"].map(|it| frame(&mut profile, it, "app"));
    let first = profile.threads.intern(Thread::new(10, 10, "app", "app"));
    let mut phases = vec![
        (hot, 0, first, vec![main, hot_frame], [2000, 0]),
        (200, 1, first, vec![main, touch, touch], [500, 5]),
    ];
    for (tid, name) in (20..).zip(HOSTILE) {
        let thread = profile.threads.intern(Thread::new(tid, tid, name, name));
        phases.push((25, 1, thread, vec![main, frame(&mut profile, name, name)], [1000, 0]));
    }
    for (count, cpu, thread, frames, [instructions, faults]) in phases {
        let stack = profile.intern_stack(frames, false);
        for _ in 0..count {
            let sample = Sample::new(profile.facts.samples * PERIOD, cpu, thread, stack);
            profile.add_sample(sample, &[PERIOD, 1000, instructions, faults]);
        }
    }
    profile
}

/// A `--wall` run of process 10, whose main thread is, in order:
/// - blocked for `lock` ms in `main;take_lock;pthread_mutex_lock`, on a futex;
/// - blocked twice for 200 ms in `main;read_pipe;read`, and then in the kernel's `schedule`;
/// - preempted for 5 ms, with no stack;
/// - running for 25 ms, in `main;compute`.
///
/// `parked` more threads sleep throughout in `pool_worker;pthread_cond_wait`.
pub fn waiting(lock: u64, parked: u32) -> Profile {
    let mut facts = facts("./app", 25);
    facts.events.truncate(1);
    facts.add_wall_events();
    facts.duration = (lock + 430) * PERIOD;
    let mut profile = Profile::new(facts);
    let [main, take_lock, read_pipe, compute, pool_worker] =
        ["main", "take_lock", "read_pipe", "compute", "pool_worker"]
            .map(|it| frame(&mut profile, it, "app"));
    let [mutex, read, condition] = ["pthread_mutex_lock", "read", "pthread_cond_wait"]
        .map(|it| frame(&mut profile, it, "libc.so.6"));
    let schedule = kernel_frame(&mut profile, "schedule");
    let thread = profile.threads.intern(Thread::new(10, 10, "app", "app"));
    let mut now = 0;
    let mut next = |length: u64| {
        now += length * PERIOD;
        now - length * PERIOD..now
    };
    let (futex, pipe) = ((State::Blocked, Some("futex")), (State::Blocked, Some("read")));
    profile.add_wait(thread, next(lock), futex, Ok(&[main, take_lock, mutex]));
    for _ in 0..2 {
        profile.add_wait(thread, next(200), pipe, Ok(&[main, read_pipe, read, schedule]));
    }
    profile.add_wait(thread, next(5), (State::Preempted, None), Err(NoStack::Unprivileged));
    let stack = profile.intern_stack([main, compute], false);
    for _ in 0..25 {
        profile.add_sample(Sample::new(next(1).end - 1, 0, thread, stack), &[PERIOD, PERIOD, 0, 0]);
    }
    for tid in 100..100 + parked {
        let thread = profile.threads.intern(Thread::new(10, tid, "pool", "app"));
        profile.add_wait(thread, 0..now, futex, Ok(&[pool_worker, condition]));
    }
    profile
}

pub fn kernel_frame(profile: &mut Profile, name: &str) -> Id<Frame> {
    let library = profile.libraries.intern(Library::new(Library::KERNEL));
    let mut frame = Frame::new(profile.functions.intern(Function::new(name, library)));
    frame.kind = FrameKind::Kernel;
    profile.frames.intern(frame)
}
