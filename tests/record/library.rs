//! `Recorder`, as a program that links the library uses it.

use super::*;
use cpuperf_profile::record::{Options, Recorder};
use perfmon::linux::{EventSpec, Scope, Stream};
use std::time::Duration;

#[inline(never)]
fn spin(time: Duration) {
    let now = || rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    let end = Duration::try_from(now()).unwrap() + time;
    while Duration::try_from(now()).unwrap() < end {
        (0..100_000).for_each(|round| _ = std::hint::black_box(round));
    }
}

#[test]
fn one_thread_is_recorded_and_is_not_taken_for_the_system() {
    if test_support::has_perf() {
        let tid = rustix::thread::gettid().as_raw_pid() as u32;
        let mut options = Options::new(Scope::Thread(tid), "this thread");
        options.events = vec![EventSpec::named("cpu-clock")];
        let stream = Stream::new(perfmon_linux::embedded());
        let recorder = Recorder::start(stream, &options).unwrap();
        spin(Duration::from_millis(100));
        let mut bytes = Vec::new();
        let facts = recorder.finish(None, &mut bytes).unwrap();
        let profile = cpuperf_profile::file::read(&bytes[..]).unwrap();
        assert_eq!(profile.facts, facts);
        assert!(facts.window && !facts.of_cpus && !facts.idle_counted);
        assert!(profile.threads.iter().all(|(_, thread)| thread.tid == tid));
        assert!(count(&profile, ";record::library::spin;") >= 50);
    }
}
