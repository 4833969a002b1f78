//! Counting: what each scope covers, and what a flush holds.

use crate::{flush, flush_total, no_forks, setup, staged, this_thread, FreshPages};
use perfmon::linux::Stream;
use perfmon::{Record, Status};
use perfmon_abi::extended::{Scope, Split};
use std::sync::Barrier;
use test_support::{has_perf, Scratch};

#[test]
fn a_flush_holds_what_happened_since_the_last() {
    if !has_perf() {
        return;
    }
    let _quiet = no_forks();
    let mut stream = staged(&setup("task-clock,faults:u", this_thread()));
    let (mut first, mut second) = (FreshPages::new(700), FreshPages::new(300));
    stream.start().unwrap();
    // Each half of the buffer faults when it is first used.
    (0..3).for_each(|_| _ = flush_total(&mut stream, 1));

    first.touch();
    assert!((700..=702).contains(&flush_total(&mut stream, 1)));
    std::thread::scope(|scope| _ = scope.spawn(|| FreshPages::new(5000).touch()));
    second.touch();
    stream.stop().unwrap();
    assert!((300..400).contains(&flush_total(&mut stream, 1)), "another thread was counted");
    assert_eq!(flush_total(&mut stream, 1), 0);
}

#[test]
fn nothing_is_counted_between_a_stop_and_the_next_start() {
    if !has_perf() {
        return;
    }
    let _quiet = no_forks();
    let mut stream = staged(&setup("faults:u", this_thread()));
    for count in [1000, 200] {
        FreshPages::new(500).touch();
        let mut pages = FreshPages::new(count);
        stream.start().unwrap();
        pages.touch();
        stream.stop().unwrap();
        let total = flush_total(&mut stream, 0) as usize;
        assert!((count..count + 20).contains(&total), "{total} of {count}");
    }
}

#[test]
fn time_on_another_cpu_is_not_time_enabled() {
    if !has_perf() {
        return;
    }
    let mut setup = setup("faults:u", this_thread());
    setup.split = Split::Cpu;
    let mut stream = staged(&setup);
    stream.start().unwrap();
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).take(2);
    let visited = cpus.map(|cpu| {
        let mut only = rustix::thread::CpuSet::new();
        only.set(cpu);
        rustix::thread::sched_setaffinity(None, &only).unwrap();
        FreshPages::new(1000).touch();
    });
    let visited = visited.count();
    stream.stop().unwrap();

    let mut busy = 0;
    flush(&mut stream, |record| {
        if let Record::Reading(reading) = record {
            assert!(reading.on_cpu && reading.enabled == reading.running, "{reading:?}");
            busy += usize::from(reading.value >= 1000);
        }
    });
    assert_eq!(busy, visited);
}

#[test]
fn a_scope_that_does_not_exist_is_refused() {
    if !has_perf() {
        return;
    }
    for scope in [Scope::Cpus(vec![8000]), Scope::Processes(vec![0x7fff_fff0]), Scope::Thread(0)] {
        let mut stream = Stream::new(perfmon_linux::embedded());
        assert_eq!(stream.stage(&setup("faults", scope)).unwrap_err().status, Status::NOT_FOUND);
    }
}

#[test]
fn many_threads_do_not_fail_on_the_soft_descriptor_limit() {
    if !has_perf() {
        return;
    }
    const THREADS: usize = 100;
    let done = Barrier::new(THREADS + 1);
    let output = std::thread::scope(|scope| {
        (0..THREADS).for_each(|_| _ = scope.spawn(|| done.wait()));
        let script =
            r#"ulimit -Sn 40; exec "$0" stat -e faults:u,task-clock -p "$1" -- sh -c 'ulimit -Sn'"#;
        let arguments =
            ["-c", script, env!("CARGO_BIN_EXE_cpuperf"), &std::process::id().to_string()];
        let output = Scratch::new().command("sh").args(arguments).output();
        done.wait();
        output.unwrap()
    });
    let table = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !table.contains("not counted"), "{table}");
    assert_eq!(output.stdout, b"40\n", "the command keeps the limit that the user set");
}

#[test]
fn a_process_that_has_ended_is_named_and_the_others_are_counted() {
    if !has_perf() {
        return;
    }
    let (ours, ended) = (std::process::id(), 0x7fff_fff0);
    let stream = staged(&setup("faults:u", Scope::Processes(vec![ours, ended])));
    let event = &stream.events()[0];
    let said = format!("process {ended} had ended or never existed, and is left out");
    assert!(event.info.is_ok() && event.caveats.iter().any(|it| it.why.cause == said), "{event:?}");

    let (scratch, pids) = (Scratch::new(), format!("{ours},{ended}"));
    let mut stat = scratch.command(env!("CARGO_BIN_EXE_cpuperf"));
    stat.args(["stat", "--all-notes", "-e", "faults:u", "-p", &pids, "true"]);
    test_support::assert_says(&test_support::output(&mut stat, 0).1, "had already exited");
}
