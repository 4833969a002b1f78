//! Counters reach the right functions, and the summary says what was missed.

use super::*;
use cpuperf_profile::model::{Attribution, Rate};
use perfmon::gap::Kind;
use test_support::has_unprivileged_perf;

const PAGES_TOUCHED: u64 = 20_000;

#[test]
fn the_summary_names_the_timebase_and_accounts_for_the_time() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let summary = stderr(&succeed(
            scratch.unprivileged(CPUPERF).args(["record", "./scenes", "work", "0.5"]),
        ));
        let facts = load(&scratch).facts;
        assert!(["cycles", "cpu-clock"].contains(&&*facts.events[0].name));
        assert!(summary.contains(&format!("{} at 999 Hz", facts.events[0].name)), "{summary}");
        let replaced = facts.gaps().into_iter().find(|gap| gap.kind == Kind::TimebaseReplaced);
        assert_eq!(
            replaced.is_some_and(|gap| gap.cause.contains("PMU")),
            facts.events[0].name != "cycles"
        );
        assert_eq!(summary.contains("in place of cycles"), facts.events[0].name != "cycles");
        assert!(summary.contains(&format!("{} kept, 0 lost", facts.samples)), "{summary}");
        assert!((450_000_000..700_000_000).contains(&facts.cpu_time.unwrap()), "{facts:?}");
        assert!((0.85..1.02).contains(&facts.coverage().unwrap()), "{facts:?}");
    }
}

#[test]
fn a_follower_is_charged_to_the_function_that_caused_it() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&[]), "-e cpu-clock,page-faults ./scenes faults 0.1");
        let (touch, total) =
            (weight(&profile, 1, ";touch;"), profile.facts.events[1].total.unwrap());
        assert!((PAGES_TOUCHED..PAGES_TOUCHED + 500).contains(&total), "{total}");
        assert!(touch * 10 >= total * 9 && weight(&profile, 1, ";") <= total, "{touch} of {total}");
        if profile.facts.events[1].attribution == Attribution::Follower {
            assert_caveat(&profile, "approximate");
        }
    }
}

#[test]
fn a_timebase_is_exact() {
    if has_unprivileged_perf() {
        let words = "-e page-faults -c 100 --stack-size 2048 ./scenes faults 0.01";
        let profile = record(&scenes(&[]), words);
        assert_eq!(profile.facts.rate, Some(Rate::Period(100)));
        // Each CPU keeps its own part of a period.
        let slack = 100 * std::thread::available_parallelism().unwrap().get() as u64;
        assert!(weight(&profile, 0, ";touch;").abs_diff(PAGES_TOUCHED) <= slack);
    }
}

#[test]
fn by_default_every_occurrence_is_a_sample() {
    if test_support::has_tracefs() {
        let scratch = Scratch::new();
        scratch.compile("scripted.c", &["-pthread"]);
        for event in ["syscalls:sys_enter_getppid", "page-faults"] {
            let words = format!("-e {event} ./scripted work 0 0 1 0 work 0 100 99 0");
            let profile = record_with(&scratch, &mut privileged(&scratch, &words));
            assert_eq!((profile.facts.rate, profile.facts.lost), (Some(Rate::Period(1)), 0));
            // The first call may fault on the code.
            assert!((100..=102).contains(&weight(&profile, 0, ";phase0;")), "{event}");
            assert_eq!(profile.facts.unaccounted(0), Some(0));
        }
    }
}

#[test]
fn hidden_kernel_time_is_explained() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&[]), "-e cpu-clock:u ./scenes kernel 0.3");
        assert!(profile.facts.coverage().unwrap() < 0.3);
        assert_caveat(&profile, "time in the kernel is hidden");
        let blamed = |kind| profile.facts.gaps().iter().any(|gap| gap.kind == kind);
        assert!(!blamed(Kind::BriefThreads) && !blamed(Kind::LostSamples), "{:?}", profile.facts);
    }
}

#[test]
fn threads_shorter_than_the_period_are_explained() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&[]), "-e cpu-clock -F 99 ./scenes brief 0");
        assert!(profile.facts.threads_unsampled > 900, "{:?}", profile.facts);
        assert_caveat(&profile, "threads ended within one period");
    }
}

#[test]
fn samples_are_kept_or_counted_while_the_recorder_is_stopped() {
    if has_unprivileged_perf() {
        // Page faults are exact, so the number due is known whatever else the machine is doing.
        let script = "kill -STOP $PPID; ./scenes faults 0.25; kill -CONT $PPID; ./scenes faults 0";
        let scratch = scenes(&[]);
        let mut command = unprivileged(&scratch, "-e page-faults -c 10 sh -c");
        let profile = record_with(&scratch, command.arg(script));
        let facts = &profile.facts;
        let due = facts.events[0].total.unwrap() / 10;
        assert!(due >= PAGES_TOUCHED / 5 && facts.samples > 0 && facts.lost > 0, "{facts:?}");
        assert!((facts.samples + facts.lost).abs_diff(due) * 50 <= due, "{facts:?}");
        assert_caveat(&profile, "samples were lost");

        let mut stretches = facts.gaps();
        stretches.retain(|gap| gap.kind == Kind::LostStretch);
        assert_eq!(stretches.iter().filter_map(|gap| gap.count).sum::<u64>(), facts.lost);
        for gap in &stretches {
            let [from, to] = [gap.from, gap.to].map(|time| time.unwrap().as_nanos() as u64);
            let mut samples = profile.samples().map(|(sample, _)| (sample.cpu, sample.time));
            let is_inside = |(cpu, time): (u32, u64)| {
                cpu.to_string() == gap.subject && (from + 1000..to - 1000).contains(&time)
            };
            assert!(from < to && !samples.any(is_inside), "{gap:?}");
        }
    }
}
