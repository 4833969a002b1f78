//! Samples, their followers and their losses.

use crate::{flush, setup, staged, this_thread, FreshPages, FORKS};
use perfmon::buffer::{LossKind, ThreadChange};
use perfmon::linux::Setup;
use perfmon::{Record, Status};
use perfmon_abi::extended::{CaveatKind, Rate, Scope};
use perfmon_linux::launch::{Held, Run};
use std::collections::HashMap;
use std::ops::Range;
use test_support::{has_perf, has_setuid, Scratch};

fn sampled(events: &str, rate: Rate, scope: Scope) -> Setup {
    let mut setup = setup(events, scope);
    (setup.events[0].rate, setup.events[0].timebase) = (rate, true);
    setup.buffer_pages = Some(4096);
    setup
}

#[test]
fn followers_rise_by_exactly_the_period_of_their_twin() {
    if !has_perf() {
        return;
    }
    let mut stream = staged(&sampled("faults:u,faults:u", Rate::Period(100), this_thread()));
    let mut pages = FreshPages::new(3000);
    stream.start().unwrap();
    pages.touch();
    stream.stop().unwrap();

    let mut increases = Vec::new();
    flush(&mut stream, |record| {
        if let Record::Sample(sample) = record {
            assert_eq!(sample.period, 100);
            increases.extend(sample.followers.iter());
        }
    });
    // Each CPU that the thread visits keeps a part of a period.
    assert!((20..=31).contains(&increases.len()), "{increases:?}");
    // On each CPU's first sample, the twin may not yet have counted the fault in hand.
    assert!(increases.iter().all(|increase| (99..=100).contains(increase)), "{increases:?}");
}

/// The weight of all samples, and the total, when 100 threads each make 300 faults.
fn weight_and_total() -> (u64, u64) {
    let scratch = Scratch::new();
    let program = scratch.compile("brief_faults.c", &[]);
    let setup = sampled("faults:u", Rate::Frequency(999), Scope::System);
    let (mut weight, mut total) = (0, 0);
    record_command(&[program.to_str().unwrap()], setup, |record| match record {
        Record::Sample(sample) => weight += sample.period,
        Record::Reading(reading) => total += reading.value,
        _ => {}
    });
    (weight, total)
}

#[test]
fn at_a_frequency_a_sample_weighs_what_was_counted() {
    if has_perf() {
        // What a thread counts after its last sample is in none. A quick start can make the kernel
        // choose a period that outlasts the run, so that may be nearly all.
        let (weight, total) = weight_and_total();
        assert!(total >= 30_000 && (1..=total).contains(&weight), "{weight} of {total}");
    }
}

#[test]
fn at_a_frequency_a_sample_weighs_as_much_as_its_twin_follower() {
    if !has_perf() {
        return;
    }
    let mut stream = staged(&sampled("faults:u,faults:u", Rate::Frequency(5000), this_thread()));
    let mut pages = FreshPages::new(10_000);
    stream.start().unwrap();
    pages.touch();
    stream.stop().unwrap();
    let mut samples = 0;
    flush(&mut stream, |record| {
        if let Record::Sample(sample) = record {
            samples += 1;
            // On each CPU's first sample, the twin may not yet have counted the fault in hand.
            assert!(sample.period.abs_diff(sample.followers.iter().sum()) <= 1, "{sample:?}");
        }
    });
    assert!(samples > 1);
}

#[test]
fn the_sample_after_a_loss_does_not_get_the_lost_ones_counts() {
    if !has_perf() {
        return;
    }
    let scratch = Scratch::new();
    scratch.compile("faults_unread.c", &[]);
    let words = "record -e faults:u,minor-faults:u -c 1 ./faults_unread".split(' ');
    test_support::output(scratch.command(env!("CARGO_BIN_EXE_cpuperf")).args(words), 0);
    let file = std::fs::File::open(scratch.join("cpuperf.rec")).unwrap();
    let profile = cpuperf_profile::file::read(file).unwrap();
    assert!(profile.facts.lost > 10_000, "{:?}", profile.facts);
    // Before Linux 6.12 the second event is sampled by itself, with a short period.
    let heaviest = profile.samples().map(|(_, weights)| weights[1]).max().unwrap();
    assert!(heaviest < 20, "{heaviest}");
}

#[test]
fn lost_samples_do_not_put_the_total_in_doubt() {
    if !has_perf() {
        return;
    }
    let mut setup = sampled("faults:u", Rate::Period(1), this_thread());
    setup.buffer_pages = Some(4);
    let (mut stream, mut pages) = (staged(&setup), FreshPages::new(1000));
    let mut tally = perfmon::linux::Tally::new(&stream);
    stream.start().unwrap();
    pages.touch();
    stream.stop().unwrap();
    let batch = stream.flush().unwrap();
    assert!(batch.readers().any(|reader| reader.unwrap().is_full()));
    tally.add(&batch).unwrap();
    assert_eq!(tally.total(0).gaps(), []);
}

#[test]
fn samples_that_find_no_room_are_counted() {
    if !has_perf() {
        return;
    }
    let mut setup = sampled("faults:u", Rate::Period(1), this_thread());
    setup.buffer_pages = Some(4);
    let mut stream = staged(&setup);
    let mut pages = FreshPages::new(3000);
    stream.start().unwrap();
    pages.touch();
    stream.stop().unwrap();

    let (mut kept, mut lost, mut total) = (0, 0, 0);
    flush(&mut stream, |record| match record {
        Record::Sample(_) => kept += 1,
        Record::Loss(loss) if loss.kind == LossKind::Samples => lost += loss.amount,
        Record::Reading(reading) => total += reading.value,
        _ => {}
    });
    assert!(kept > 0 && lost > 2000 && total >= 3000, "{kept} {lost} {total}");
    assert_eq!(kept + lost, total);
}

/// Runs `words` to their end under `setup`'s events, and shows `see` each record.
fn record_command(words: &[&str], mut setup: Setup, see: impl FnMut(Record<'_>)) {
    let words: Vec<_> = words.iter().map(Into::into).collect();
    let command = FORKS.write().map(|_forking| Held::spawn(&words, [None; 3])).unwrap().unwrap();
    setup.scope = Scope::Command(command.pid());
    let mut stream = staged(&setup);
    let mut run = Run::new(Some(command), None).unwrap();
    stream.start().unwrap();
    run.release().unwrap();
    run.wait(None).unwrap();
    stream.stop().unwrap();
    flush(&mut stream, see);
    run.finish().unwrap();
}

#[test]
fn every_sample_of_a_process_tree_comes_after_its_mapping() {
    if !has_perf() {
        return;
    }
    let mut spaces: HashMap<u32, Vec<Range<u64>>> = HashMap::new();
    let (mut samples, mut execs) = (0, 0);
    let setup = sampled("faults:u", Rate::Period(1), Scope::System);
    record_command(&["sh", "-c", "for i in 1 2 3 4 5; do sleep 0 & done; wait"], setup, |record| {
        match record {
            Record::Mapping(map) => {
                spaces.entry(map.pid).or_default().push(map.start..map.start + map.length);
            }
            Record::Thread(thread) => match thread.change {
                ThreadChange::Exec(_) => {
                    execs += 1;
                    spaces.remove(&thread.pid);
                }
                ThreadChange::Started { parent_pid, .. } => {
                    spaces.insert(thread.pid, spaces[&parent_pid].clone());
                }
                _ => {}
            },
            Record::Sample(sample) => {
                samples += 1;
                assert!(spaces[&sample.pid].iter().any(|map| map.contains(&sample.pc)));
            }
            Record::Loss(loss) => panic!("{loss:?}"),
            _ => {}
        }
    });
    assert!(execs >= 6 && samples > 100, "{execs} {samples}");
}

#[test]
fn a_setuid_program_is_reported_as_detached() {
    if !has_setuid() {
        return;
    }
    let scratch = Scratch::new();
    let program = scratch.join("id");
    let install = ["-m4755", "-o65534", "/usr/bin/id", program.to_str().unwrap()];
    assert!(scratch.command("install").args(install).status().unwrap().success());

    let mut losses = Vec::new();
    let script = format!("{} >/dev/null; id >/dev/null", program.display());
    let setup = sampled("cpu-clock", Rate::Frequency(99), Scope::System);
    record_command(&["sh", "-c", &script], setup, |record| {
        if let Record::Loss(loss) = record {
            losses.push(loss.kind);
        }
    });
    assert_eq!(losses, [LossKind::Detached]);
}

#[test]
fn rates_that_the_kernel_would_not_keep_are_refused() {
    for rate in [Rate::Period(9_999), Rate::Frequency(2_000_000_000)] {
        if has_perf() {
            let stream = staged(&sampled("cpu-clock", rate, this_thread()));
            assert_eq!(stream.events()[0].info.as_ref().unwrap_err().status, Status::OUT_OF_RANGE);
        }
    }
}

#[test]
fn a_follower_that_samples_cannot_read_says_so() {
    if !has_perf() {
        return;
    }
    let events = "cpu-clock:u,Linux_meminfo_memfree,faults:u";
    let stream = staged(&sampled(events, Rate::Frequency(99), this_thread()));
    let kinds: Vec<Vec<_>> = (stream.events().iter())
        .map(|event| event.caveats.iter().map(|caveat| caveat.kind).collect())
        .collect();
    assert_eq!(kinds, [vec![], vec![CaveatKind::TotalOnly], vec![]]);
}
