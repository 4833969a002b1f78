//! Limits on descriptors, files and memory. Each test runs again in a process that has the limit.

use crate::{setup, staged, this_thread};
use perfmon::linux::{Rate, Scope, Setup, Stream};
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use std::sync::Barrier;
use test_support::{assert_says, has_unprivileged_perf, output, Scratch};

/// In the test's own process, runs the test again as an ordinary user and returns false.
fn is_alone() -> bool {
    const ALONE: &str = "CPUPERF_TEST_ALONE";
    let is_alone = std::env::var_os(ALONE).is_some();
    if !is_alone && has_unprivileged_perf() {
        let (scratch, thread) = (Scratch::new(), std::thread::current());
        let mut again = scratch.unprivileged(std::env::current_exe().unwrap());
        again.args(["--exact", thread.name().unwrap()]).env(ALONE, "1");
        assert_says(&output(&mut again, 0).0, "1 passed");
    }
    is_alone
}

fn limit(resource: Resource, most: u64) {
    setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).unwrap();
}

/// A setup whose buffers are `mebibytes` a CPU.
fn with_buffers(mebibytes: u32) -> Setup {
    let mut setup = setup("cpu-clock:u", this_thread());
    setup.buffer_pages = Some(mebibytes * 256);
    setup
}

#[test]
fn a_limit_on_files_shrinks_the_buffers_and_then_refuses() {
    if !is_alone() {
        return;
    }
    limit(Resource::Fsize, 5_000_000);
    let mut stream = staged(&with_buffers(64));
    stream.start().unwrap();
    assert_eq!(
        stream.shrunk()[0].cause,
        "the buffers are 4,096 KiB a CPU, not 65,536, since `ulimit -f` limits a file, and so a \
         buffer, to 5000000 bytes"
    );
    assert_eq!(staged(&with_buffers(4)).shrunk(), []);

    limit(Resource::Fsize, 1000);
    let refusal = Stream::new(perfmon_linux::embedded()).stage(&with_buffers(64)).unwrap_err();
    assert_says(&refusal.cause, "`ulimit -f`");
}

#[test]
fn a_limit_on_address_space_shrinks_the_buffers() {
    if is_alone() {
        limit(Resource::As, 500 << 20);
        let mut stream = staged(&with_buffers(256));
        stream.start().unwrap();
        stream.flush().unwrap();
        assert_says(
            &stream.shrunk()[0].cause,
            "`ulimit -v` limits the address space to 512000 KiB",
        );
    }
}

#[test]
fn a_limit_on_locked_memory_shrinks_the_rings() {
    if is_alone() {
        limit(Resource::Memlock, getrlimit(Resource::Memlock).maximum.unwrap_or(!0).min(8 << 20));
        let mut setup = with_buffers(1);
        (setup.events[0].rate, setup.stack_bytes) = (Rate::Frequency(4000), 32 << 10);
        let why = staged(&setup).shrunk()[0].to_string();
        assert_says(&why, "a CPU, not 16 MiB, since this user may not lock enough memory");
        assert_says(&why, "`ulimit -l`");
    }
}

#[test]
fn the_number_of_descriptors_that_a_refusal_gives_is_enough() {
    if !is_alone() {
        return;
    }
    const THREADS: usize = 150;
    static NEVER: Barrier = Barrier::new(THREADS + 1);
    (0..THREADS).for_each(|_| drop(std::thread::spawn(|| NEVER.wait())));
    let mut setup = setup("cpu-clock:u,faults:u", Scope::Processes(vec![std::process::id()]));
    setup.events[0].rate = Rate::Frequency(99);
    let open_files = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let mut stream = staged(&setup);
    stream.start().unwrap();
    let used = open_files();
    drop(stream);

    limit(Resource::Nofile, 100);
    let cause = staged(&setup).events()[0].info.clone().unwrap_err().cause;
    let (_, needed) = cause.split_once("100 open files is reached, and this takes about ").unwrap();
    let cpus = std::thread::available_parallelism().unwrap().get();
    assert!((used..used + 50 + 6 * cpus).contains(&needed.parse().unwrap()), "{used}: {cause}");
}
