//! A run that `Recorder::end_segment` divides into several recordings.

use super::*;
use cpuperf_profile::model::Rate;
use cpuperf_profile::record::{Options, Recorder};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{EventSpec, Scope, Stream};
use std::hint::black_box;

/// Reads a segment, which must say what `facts` do.
fn read(bytes: &[u8], facts: &cpuperf_profile::model::Facts) -> Profile {
    let profile = cpuperf_profile::file::read(bytes).unwrap();
    assert_eq!(&profile.facts, facts);
    assert!(facts.complete && facts.window);
    profile
}

fn start(scope: Scope, event: &str, rate: Rate) -> Recorder {
    let mut options = Options::new(scope, "a test");
    (options.events, options.rate) = (vec![EventSpec::named(event)], rate);
    options.stack_bytes = 512;
    Recorder::start(Stream::new(perfmon_linux::embedded()), &options).unwrap()
}

fn end_segment(recorder: &mut Recorder) -> Profile {
    let mut bytes = Vec::new();
    let facts = recorder.end_segment(&mut bytes).unwrap();
    read(&bytes, &facts)
}

/// Takes one fault for each of `pages`. They are far apart, so that no huge page holds two.
#[inline(never)]
fn touch(pages: usize) {
    const APART: usize = 4 << 20;
    let mut memory = black_box(vec![0u8; (pages + 10) * APART]);
    let mut page = 1;
    while page <= pages {
        memory[page * APART] = 1;
        page += 1;
    }
    black_box(memory);
}

#[test]
fn each_fault_is_in_one_segment_with_its_name_time_and_total() {
    if !test_support::has_perf() {
        return;
    }
    touch(1);
    let tid = rustix::thread::gettid().as_raw_pid() as u32;
    let mut recorder = start(Scope::Thread(tid), "page-faults", Rate::Period(1));
    recorder.add_gap(Gap::new(Kind::RuntimeChanged));
    recorder.add_gap(Gap::new(Kind::OffCpu).amount(1, "ns"));
    let (mut started, mut unaccounted) = (recorder.facts().started, 0);
    for (index, pages) in [30, 10, 0, 20].into_iter().enumerate() {
        touch(pages);
        let profile = end_segment(&mut recorder);
        let facts = &profile.facts;
        let is_in_touch = |stack: &&String| stack.ends_with("segments::touch;");
        assert_eq!(stacks(&profile).iter().filter(is_in_touch).count(), pages);
        assert_eq!(facts.started, started);
        started += facts.duration;
        assert!(facts.events[0].total >= Some(pages as u64));
        unaccounted += facts.unaccounted(0).unwrap() - i128::from(facts.lost);
        let has = |kind| facts.gaps().iter().any(|gap| gap.kind == kind);
        assert_eq!((has(Kind::RuntimeChanged), has(Kind::OffCpu)), (true, index == 0));
    }
    // The recorder's own faults, during a flush, can be counted in one segment and sampled in the next.
    let last = recorder.finish(None, &mut Vec::new()).unwrap();
    assert_eq!(unaccounted + last.unaccounted(0).unwrap(), last.lost.into());
}

#[test]
fn later_segments_describe_their_processes_again() {
    if !test_support::has_perf() {
        return;
    }
    let scratch = Scratch::new();
    let busy = Running::new(scratch.command("sh").args(["-c", "while :; do :; done"]));
    let scope = Scope::Processes(vec![busy.0.id()]);
    let mut recorder = start(scope, "cpu-clock", Rate::Frequency(999));
    let (mut counted, mut charged) = (0, 0);
    for _ in 0..3 {
        let mut bytes = Vec::new();
        wait_until("there are samples", || {
            recorder.flush(&mut bytes).unwrap();
            recorder.facts().samples >= 50
        });
        let facts = recorder.end_segment(&mut bytes).unwrap();
        let profile = read(&bytes, &facts);
        let processes = Vec::from_iter(profile.processes.iter().map(|(_, it)| &it.command_line));
        assert_eq!(processes, [&["sh", "-c", "while :; do :; done"]]);
        assert!(facts.cpu_time.unwrap() <= facts.duration + 50_000_000, "{facts:?}");
        counted += facts.events[0].total.unwrap();
        charged += facts.charged(0);
    }
    assert!(counted.abs_diff(charged) < counted / 4, "{counted}, {charged}");
}
