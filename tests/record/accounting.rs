//! Counters reach the right functions, and the summary says what was missed.

use super::*;
use cpuperf_profile::model::{Attribution, Rate};
use test_support::has_unprivileged_perf;

const PAGES_TOUCHED: u64 = 20_000;

/// The weight of `event` in stacks that have `part`.
fn weight(profile: &Profile, event: usize, part: &str) -> u64 {
    let samples = profile.samples().filter(|(sample, _)| stack(profile, sample).contains(part));
    samples.map(|(_, weights)| weights[event]).sum()
}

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
fn before_linux_6_12_each_event_is_sampled_by_itself() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let shim = scratch.compile("old_kernel.c", &["-shared", "-fPIC", "-ldl"]);
        let mut command = unprivileged(&scratch, "-e cpu-clock,page-faults sh -c");
        command.arg("./scenes faults 0.1; true").env("LD_PRELOAD", shim);
        let profile = record_with(&scratch, &mut command);
        assert_caveat(&profile, "before 6.12");
        assert_eq!(profile.facts.events[1].attribution, Attribution::Sampled);
        assert!(weight(&profile, 1, ";touch;") * 10 >= weight(&profile, 1, ";") * 9);
        assert!(weight(&profile, 1, ";touch;") > PAGES_TOUCHED / 2);
        assert_eq!(stacks(&profile).len() as u64, profile.facts.samples);
        assert!(profile.facts.coverage().unwrap() < 1.02);
    }
}

#[test]
fn hidden_kernel_time_is_explained() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&[]), "-e cpu-clock:u ./scenes kernel 0.3");
        assert!(profile.facts.coverage().unwrap() < 0.3);
        assert_caveat(&profile, "time in the kernel is hidden");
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
    }
}

#[test]
fn before_linux_6_0_a_loss_at_the_end_is_unknown_and_not_zero() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let shim = scratch.compile("old_kernel.c", &["-shared", "-fPIC", "-ldl", "-DBEFORE_6_0"]);
        // Only a later sample would bring word of the loss, and none comes.
        let target = "kill -STOP $$; exec ./scenes faults 0";
        let script = format!(
            "sh -c '{target}' & t=$!; until grep -q '(stopped)' /proc/$t/status; do sleep 0.01; done; \
             LD_PRELOAD={} \"$0\" record -e page-faults -c 1 -p $t & r=$!; \
             until [ -s cpuperf.rec ] || ! kill -0 $r; do sleep 0.01; done; \
             kill -STOP $r; kill -CONT $t; wait $t; kill -CONT $r; wait $r",
            shim.display()
        );
        let profile = record_with(&scratch, scratch.command("sh").args(["-c", &script, CPUPERF]));
        assert_eq!(profile.facts.if_counted(profile.facts.lost), None);
        assert_caveat(&profile, "before 6.0");
    }
}
