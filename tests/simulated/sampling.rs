//! `record`.

use crate::simulator::workload::*;
use crate::{assert_near, Simulated};
use cpuperf_profile::model::{Attribution, Profile, Rate};
use std::process::Command;
use test_support::{assert_says, output};

/// The recording that `command` makes, and what it said.
fn recorded(machine: &Simulated, mut command: Command) -> (Profile, String) {
    let (_, said) = output(&mut command, 0);
    let file = std::fs::File::open(machine.scratch.join("cpuperf.rec")).unwrap();
    (cpuperf_profile::file::read(file).unwrap(), format!("{}:\n{said}", machine.machine))
}

/// Kernel symbols take long to read, so most tests sample user mode.
fn record(machine: &Simulated, options: &str) -> (Profile, String) {
    recorded(machine, machine.cpuperf(&format!("record --all-notes {options} -- WORK")))
}

fn weight(profile: &Profile, event: usize) -> f64 {
    profile.samples().map(|(_, weights)| weights[event] as f64).sum()
}

#[test]
fn samples_weigh_what_the_model_counts_at_the_highest_precision_that_opens() {
    for machine in Simulated::all() {
        let (profile, said) = record(&machine, "-e cycles:u,task-clock");
        let events = &profile.facts.events;
        let is_precise =
            ["skylake", "sapphire-rapids", "alder-lake"].iter().any(|it| machine.is(it));
        let precision = if is_precise { 3 } else { 0 };
        assert_eq!(
            (&*events[0].name, events[0].precision),
            ("cycles:u", Some(precision)),
            "{said}"
        );
        assert_says(&said, &format!("precision {precision} of 3"));

        let total = events[0].total.unwrap() as f64;
        assert_near(total, events[1].total.unwrap() as f64 * CYCLES_PER_NS, &said);
        assert_near(weight(&profile, 0), weight(&profile, 1) * CYCLES_PER_NS, &said);
        assert!((0.5 * total..=total).contains(&weight(&profile, 0)), "{said}");
    }
}

#[test]
fn amd_samples_with_ibs_unless_a_follower_needs_the_cores_pmu() {
    let Some(machine) = Simulated::new("zen4") else { return };
    assert_eq!(record(&machine, "-F 499").0.facts.events[0].precision, Some(2));
    let (profile, said) = record(&machine, "-e cycles,instructions");
    let events = &profile.facts.events;
    assert_eq!((events[0].precision, events[1].attribution), (Some(0), Attribution::Follower));
    assert_near(weight(&profile, 1), weight(&profile, 0) * INSTRUCTIONS, said);
}

#[test]
fn what_a_pmu_cannot_sample_is_refused_with_the_cause() {
    for (name, options, cause) in [
        ("skylake", "-e cache-misses:p", "cannot sample the event so precisely"),
        ("zen3", "-e instructions:pp", "cannot sample the event so precisely"),
        ("small-vm", "-e instructions:p", "cannot sample the event so precisely"),
        ("neoverse-v2", "-e instructions:p", "takes no precise samples"),
        ("neoverse-v2", "-b", "cannot record branches"),
        ("zen3", "-b", "cannot record branches"),
        ("zen3 no-interrupts", "-e instructions", "cannot interrupt"),
        ("no-pmu", "-b -e cpu-clock", "only a core's PMU records branches"),
    ] {
        let Some(machine) = Simulated::new(name) else { return };
        assert_says(&output(&mut machine.cpuperf(&format!("record {options} true")), 125).1, cause);
    }
}

#[test]
fn a_top_down_share_cannot_follow_a_timebase_and_says_why() {
    let Some(machine) = Simulated::new("sapphire-rapids") else { return };
    for events in ["cycles:u,topdown-retiring:u", "topdown-retiring:u"] {
        assert_says(&record(&machine, &format!("-e {events}")).1, "count it with `cpuperf stat`");
    }
}

#[test]
fn a_precision_that_is_asked_for_is_the_one_used() {
    let Some(machine) = Simulated::new("skylake") else { return };
    for (event, precision) in [("cycles:up", 1), ("cycles:uP", 3), ("cache-misses:uP", 0)] {
        let (profile, said) = record(&machine, &format!("-e {event}"));
        assert_eq!(profile.facts.events[0].precision, Some(precision), "{said}");
    }
}

#[test]
fn branch_records_of_user_mode_have_no_kernel_address() {
    for name in ["skylake", "zen4"] {
        let Some(machine) = Simulated::new(name) else { return };
        let (profile, said) = recorded(&machine, machine.unprivileged("record -b -- WORK"));
        assert!(profile.branches().count() > 5, "{said}");
        for (_, branches) in profile.branches() {
            // The simulator gives these two, and a return from the kernel.
            let seen = branches.iter().map(|branch| (branch.mispredicted, branch.cycles));
            assert_eq!(Vec::from_iter(seen), [(Some(true), 7), (Some(false), 7)]);
        }
    }
}

#[test]
fn a_follower_that_would_keep_the_timebase_off_the_pmu_has_only_a_total() {
    for (name, attribution) in
        [("small-vm", Attribution::Follower), ("small-vm watchdog", Attribution::TotalOnly)]
    {
        let Some(machine) = Simulated::new(name) else { return };
        let (profile, said) = record(&machine, "-e cycles:u,instructions:u");
        let events = &profile.facts.events;
        assert!(profile.facts.samples > 5 && events[1].attribution == attribution, "{said}");
        let [cycles, instructions] = [0, 1].map(|event| events[event].total.unwrap() as f64);
        assert_near(instructions, cycles * INSTRUCTIONS, said);
    }
}

#[test]
fn a_kernel_that_has_lowered_its_limit_lowers_the_frequency() {
    let Some(machine) = Simulated::new("no-pmu slow-samples") else { return };
    let (profile, said) = record(&machine, "-e cpu-clock:u");
    assert_eq!(profile.facts.rate, Some(Rate::Frequency(250)));
    assert_says(&said, "250 Hz, not 999, since kernel.perf_event_max_sample_rate is 250");
}

#[test]
fn before_linux_6_12_cycles_have_a_fixed_period() {
    let Some(machine) = Simulated::new("neoverse-n1 linux-6.1") else { return };
    let (profile, said) = record(&machine, "-e cycles:u");
    assert_eq!(profile.facts.rate, Some(Rate::Period(3_003_003)));
    assert_eq!(weight(&profile, 0), profile.facts.samples as f64 * 3_003_003.0);
    assert_says(&said, "Linux before 6.12 cannot weigh");
}

#[test]
fn before_linux_6_12_each_event_is_sampled_by_itself() {
    let Some(machine) = Simulated::new("no-pmu linux-6.1") else { return };
    machine.scratch.compile("brief_faults.c", &[]);
    let words = "record --all-notes --stack-size 64 -e cpu-clock:u,faults:u ./brief_faults";
    let (profile, said) = recorded(&machine, machine.cpuperf(words));
    assert_says(&said, "faults:u: sampled by itself");
    assert_eq!(profile.facts.events[1].attribution, Attribution::Sampled);
    // A thread may end with part of a period on each CPU.
    let total = profile.facts.events[1].total.unwrap() as f64;
    assert!(total >= 30_000.0 && (0.8 * total..=total).contains(&weight(&profile, 1)), "{said}");
}

#[test]
fn before_linux_6_0_a_loss_at_the_end_is_unknown_and_not_zero() {
    let Some(machine) = Simulated::new("no-pmu linux-5.10") else { return };
    machine.scratch.compile("brief_faults.c", &[]);
    // Only a later sample would bring word of the loss, and none comes.
    let script = "sh -c 'kill -STOP $$; exec ./brief_faults' & t=$!; \
         until grep -q '(stopped)' /proc/$t/status; do sleep 0.01; done; \
         \"$0\" record --all-notes -e faults:u -c 1 -p $t & r=$!; \
         until [ -s cpuperf.rec ] || ! kill -0 $r; do sleep 0.01; done; \
         kill -STOP $r; kill -CONT $t; wait $t; kill -CONT $r; wait $r";
    let mut shell = machine.with_words(machine.scratch.command("sh"), "-c");
    shell.arg(script).arg(std::env::current_exe().unwrap());
    let (profile, said) = recorded(&machine, shell);
    assert_eq!(profile.facts.if_counted(profile.facts.lost), None);
    assert_says(&said, "before 6.0");
}
