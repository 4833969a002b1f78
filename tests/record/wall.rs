//! `record --wall`, on programs that time their own waits.

use super::*;
use cpuperf_profile::model::{NoStack, State};
use perfmon::gap::Kind;
use std::collections::BTreeMap;
use test_support::{has_root, has_unprivileged_perf, json, output, skip, value};

const MS: u64 = 1_000_000;

type Recorder = fn(&Scratch, &str) -> Command;

/// A directory with `./waits` in it. It is static, as reading a C library's debug file is slow.
fn waits(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("waits.c", &[&["-static"], flags].concat());
    scratch
}

/// An ordinary user, whose waits are read, and root, whose waits are sampled.
fn users() -> Vec<(Recorder, bool)> {
    let users = [(unprivileged as Recorder, false), (privileged, true)].into_iter();
    users
        .filter(|&(_, is_root)| if is_root { has_root() } else { has_unprivileged_perf() })
        .collect()
}

/// What a program timed, on the recording's clock.
struct Timed {
    name: String,
    begin: u64,
    end: u64,
    cpu: u64,
}

fn record_wall(scratch: &Scratch, user: Recorder, words: &str) -> (Profile, Vec<Timed>) {
    let _ = std::fs::remove_file(scratch.join(RECORDING));
    let printed = succeed(&mut user(scratch, &format!("--wall {words}"))).stdout;
    let profile = load(scratch);
    assert_adds_up(&profile);
    let timed = String::from_utf8(printed).unwrap();
    let timed = timed.lines().map(|line| {
        let words = Vec::from_iter(line.split(' '));
        let [begin, end, cpu] = [1, 2, 3].map(|at| words[at].parse::<u64>().unwrap());
        let started = profile.facts.started;
        Timed { name: words[0].into(), begin: begin - started, end: end - started, cpu }
    });
    let timed = timed.collect();
    (profile, timed)
}

/// Rows and lost time are all of each total, to the nanosecond.
#[track_caller]
fn assert_adds_up(profile: &Profile) {
    let (facts, events) = (&profile.facts, profile.facts.wall_events().unwrap());
    assert!(facts.complete);
    let lost = i128::from(gap(profile, Kind::LostSwitches));
    let unaccounted = [events.wall_time, events.blocked, events.preempted];
    assert_eq!(unaccounted.map(|event| facts.unaccounted(event)), [Some(lost), Some(0), Some(0)]);
}

fn gap(profile: &Profile, kind: Kind) -> u64 {
    profile.facts.gaps().iter().filter(|gap| gap.kind == kind).filter_map(|gap| gap.amount).sum()
}

fn wall_time(profile: &Profile, part: &str) -> u64 {
    weight(profile, profile.facts.wall_events().unwrap().wall_time, part)
}

/// The wall time of whole stacks that have all of `parts`.
fn whole(profile: &Profile, parts: &[&str]) -> u64 {
    let event = profile.facts.wall_events().unwrap().wall_time;
    let has_all =
        |stack: String| stack.starts_with(';') && parts.iter().all(|it| stack.contains(it));
    let samples = profile.samples().filter(|(sample, _)| has_all(stack(profile, sample)));
    samples.map(|(_, weights)| weights[event]).sum()
}

/// Each thread's time running, preempted and blocked.
fn by_thread(profile: &Profile) -> BTreeMap<u32, [u64; 3]> {
    let (event, mut threads) = (profile.facts.wall_events().unwrap().wall_time, BTreeMap::new());
    for (sample, weights) in profile.samples() {
        let times: &mut [u64; 3] = threads.entry(profile.threads[sample.thread].tid).or_default();
        times[sample.state as usize] += weights[event];
    }
    threads
}

/// Each of the three functions has the time that it measured. On a busy machine some of that is
/// preempted or stolen, and is then stated as having no stack.
#[track_caller]
fn assert_three(profile: &Profile, timed: &[Timed]) {
    let stated = wall_time(profile, NoStack::Unprivileged.name());
    for (function, reason) in timed.iter().zip(["[blocked: futex]", "[blocked: read]", ""]) {
        let Timed { name, begin, end, .. } = function;
        let (clock, found) = (end - begin, whole(profile, &[name]));
        let stated = stated + if reason.is_empty() { wall_time(profile, "not sampled") } else { 0 };
        assert!(found * 100 <= clock * 103, "{name}: {found} of {clock}");
        assert!((found + stated) * 100 >= clock * 97, "{name}: {found} and {stated} of {clock}");
        assert!(reason.is_empty() || whole(profile, &[name, reason]) * 2 > clock, "{name}");
    }
}

#[test]
fn three_functions_have_their_own_clocks_readings() {
    let scratch = waits(&["-fomit-frame-pointer"]);
    for (user, is_root) in users() {
        let (profile, timed) = record_wall(&scratch, user, "./waits three");
        assert_three(&profile, &timed);
        assert_eq!(whole(&profile, &[";on_pipe;", "schedule"]) > 0, is_root);
    }
}

#[test]
fn so_do_those_of_a_stock_rust_build_which_needs_the_frame_pointer() {
    let scratch = Scratch::new();
    scratch.compile("waits_in_rust.rs", &[]);
    for (user, _) in users() {
        let (profile, timed) = record_wall(&scratch, user, "./waits_in_rust");
        assert_three(&profile, &timed);
    }
}

#[test]
fn python_waits_on_its_lock_and_its_pipe() {
    if !std::path::Path::new("/usr/bin/python3").exists() {
        return skip("python", "there is no /usr/bin/python3");
    }
    let scratch = Scratch::new();
    std::fs::write(scratch.join("waits.py"), include_str!("../fixtures/workloads/waits.py"))
        .unwrap();
    for (user, _) in users() {
        let (profile, timed) = record_wall(&scratch, user, "/usr/bin/python3 waits.py");
        for (Timed { name, begin, end, .. }, reason) in timed.iter().zip(["futex", "read"]) {
            // Before 3.12, Python cannot name its functions.
            let waits = profile.samples().filter(|(it, _)| {
                (*begin..*end).contains(&it.time)
                    && profile.wait_reason(it) == Some(reason)
                    && stack(&profile, it).starts_with(";_start;")
            });
            let found: u64 = waits.map(|(_, weights)| weights[1]).sum();
            let stated = wall_time(&profile, "[preempted]");
            assert!(found <= end - begin && (found + stated) * 100 >= (end - begin) * 97, "{name}");
        }
    }
}

#[test]
fn no_wait_is_charged_to_the_wrong_one_of_two_functions() {
    let scratch = waits(&[]);
    for (user, is_root) in users() {
        let (profile, timed) = record_wall(&scratch, user, "./waits alternate 120");
        let (mut named, mut stackless) = (0, 0);
        for (wait, weights) in profile.samples().filter(|(it, _)| it.state == State::Blocked) {
            let (stack, middle) = (stack(&profile, wait), wait.time + weights[1] / 2);
            let Some(during) = timed.iter().find(|it| (it.begin..it.end).contains(&middle)) else {
                assert!(!stack.contains("_wait;"), "{stack}");
                continue;
            };
            if stack.contains("[no stack") {
                stackless += weights[1];
            } else if wait.count == 1 {
                assert!(stack.contains(&format!(";main;{};", during.name)), "{stack}");
                named += weights[1];
            }
        }
        // How many an ordinary user's reader is in time for depends on the machine's load.
        assert!(named > if is_root { stackless * 100 } else { 30 * MS }, "{named}, {stackless}");
        assert!(gap(&profile, Kind::ShortWaits) + gap(&profile, Kind::MovedStacks) >= stackless);
    }
}

#[test]
fn four_threads_on_one_cpu_are_preempted_whenever_they_do_not_run() {
    let scratch = waits(&[]);
    for (user, _) in users() {
        let (profile, timed) = record_wall(&scratch, user, "./waits pinned 600");
        let (threads, mut all) = (by_thread(&profile), [0; 2]);
        for Timed { name, begin, end, cpu } in &timed {
            let [running, preempted, blocked] = threads[&name.parse().unwrap()];
            assert!(running + preempted + blocked >= end - begin);
            // The thread's own clock leaves out what a hypervisor takes.
            assert!(
                running >= cpu * 97 / 100 && running < cpu * 3 / 2 + 20 * MS,
                "{running}, {cpu}"
            );
            all = [all[0] + running, all[1] + preempted];
        }
        assert!(all[1] * 100 >= (all[0] + all[1]) * 73, "{all:?}");
    }
}

fn wait_until_asleep(process: &Running, threads: usize) {
    wait_until("all threads sleep", || {
        let tasks = procfs::process::Process::new(process.0.id() as i32).unwrap().tasks().unwrap();
        tasks.filter(|task| task.as_ref().unwrap().stat().unwrap().state == 'S').count() == threads
    });
}

#[test]
fn attaching_finds_parked_threads_and_counts_waits_that_never_end() {
    let scratch = waits(&[]);
    let program = scratch.join("waits");
    let parked = Running::new(scratch.unprivileged(program).args(["parked", "200"]));
    let pid = parked.0.id();
    wait_until_asleep(&parked, 201);
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let is_forbidden = yama.is_ok_and(|scope| scope.trim() != "0");
    for (user, is_root) in users() {
        let (profile, _) = record_wall(&scratch, user, &format!("-p {pid} --duration 1.5"));
        let threads = by_thread(&profile);
        assert_eq!(threads.len(), 201);
        let life = threads[&pid][2];
        assert!(life <= profile.facts.duration && life > 1400 * MS, "{life}");
        assert!(threads.values().all(|times| *times == [0, 0, life]), "{threads:?}");
        if is_forbidden && !is_root {
            assert_eq!(gap(&profile, Kind::UnreadableStacks), 201 * life);
            continue;
        }
        assert_eq!(whole(&profile, &[";parked;park;", "[blocked: p"]), 200 * life);
        assert_eq!(whole(&profile, &[";main;on_pipe;", "[blocked: read]"]), life);
        assert_eq!(profile.samples().len(), 201, "each wait's pieces are joined");
    }
}

#[test]
fn a_recorder_that_is_killed_leaves_the_wait_so_far() {
    let scratch = waits(&[]);
    let parked = Running::new(scratch.command(scratch.join("waits")).args(["parked", "0"]));
    let recorder = Running::new(&mut privileged(&scratch, &format!("--wall -p {}", parked.0.id())));
    wait_until("a piece is written", || {
        try_load(&scratch).is_some_and(|it| wall_time(&it, "[blocked") >= 1000 * MS)
    });
    drop(recorder);
    let profile = load(&scratch);
    assert!(!profile.facts.complete && wall_time(&profile, "[blocked") >= 1000 * MS);
}

#[test]
fn brief_threads_and_an_exec_by_a_second_thread_have_whole_lives() {
    let scratch = waits(&[]);
    for (user, _) in users() {
        let (profile, _) = record_wall(&scratch, user, "./waits lives 20");
        let threads = by_thread(&profile);
        assert_eq!(threads.len(), 22);
        assert!(threads.values().filter(|times| times[2] >= 4 * MS).count() >= 21, "{threads:?}");
        assert!(whole(&profile, &[";brief;one_wait;"]) >= 50 * MS);
        let is_sleep = |it: &Sample| profile.threads[it.thread].name == "sleep";
        let slept = profile.samples().filter(|(it, _)| is_sleep(it)).map(|(_, it)| it[2]);
        assert!(slept.sum::<u64>() >= 199 * MS);
        // The thread that took the main thread's id does not live on under its own.
        let mut lives = Vec::from_iter(threads.values().map(|times| times.iter().sum::<u64>()));
        lives.sort_unstable();
        let in_program =
            profile.processes.iter().filter_map(|(_, it)| Some(it.ended? - it.started?));
        let in_program: u64 = in_program.sum();
        assert!(lives[21] <= in_program && lives[21] + lives[20] >= in_program, "{lives:?}");
        assert_eq!(gap(&profile, Kind::LostSwitches), 0);
    }
}

#[test]
fn a_stopped_process_says_so() {
    let scratch = waits(&[]);
    for (user, _) in users() {
        let (profile, _) = record_wall(&scratch, user, "./waits stopped");
        assert!(whole(&profile, &[";stop_itself;", "[blocked: stopped]"]) >= 100 * MS);
        assert!(whole(&profile, &[";main;", "nanosleep]"]) >= 199 * MS);
    }
}

#[test]
fn frames_of_any_size_are_left_without_the_frame_pointer_being_known() {
    let scratch = waits(&["-fno-omit-frame-pointer"]);
    let (profile, _) = record_wall(&scratch, unprivileged, "./waits alloca");
    assert!(whole(&profile, &[";main;with_alloca;one_wait;"]) >= 99 * MS);
}

#[test]
fn a_long_wait_is_read_to_any_depth() {
    if !has_root() {
        return;
    }
    let scratch = waits(&[]);
    let deep = Running::new(scratch.command(scratch.join("waits")).arg("deep"));
    wait_until_asleep(&deep, 1);
    let words = format!("-p {} --duration 0.5", deep.0.id());
    let (profile, _) = record_wall(&scratch, privileged, &words);
    assert!(whole(&profile, &[&format!(";main;{}park;", "descend;".repeat(101))]) >= 400 * MS);
}

#[test]
fn memory_that_may_not_be_read_is_a_row_and_a_note() {
    let scratch = waits(&[]);
    let (profile, _) = record_wall(&scratch, unprivileged, "./waits closed");
    assert!(wall_time(&profile, NoStack::Forbidden.name()) >= 199 * MS);
    assert_caveat(&profile, "kernel.yama.ptrace_scope");
}

#[test]
fn a_ping_pong_has_exact_totals_in_a_small_file() {
    let scratch = waits(&[]);
    for (user, is_root) in users() {
        let (profile, timed) = record_wall(&scratch, user, "./waits ping-pong 30000");
        let waits = profile.samples().filter(|(it, _)| it.state != State::Running);
        let (rows, count) = waits.fold((0, 0), |sum, (it, _)| (sum.0 + 1, sum.1 + it.count));
        let lost = gap(&profile, Kind::LostSwitches);
        assert!(count >= 60_000 || lost > 0, "{count}");
        assert!(rows < 500 + 4 * profile.facts.duration / MS, "{rows}");
        for times in by_thread(&profile).values() {
            assert!(
                (times.iter().sum::<u64>() + lost) * 100 >= (timed[0].end - timed[0].begin) * 90
            );
        }
        assert_eq!(gap(&profile, Kind::FrequentSwitches) > 0, is_root);
    }
}

#[test]
fn lost_switches_are_time_in_no_row_and_the_recording_recovers() {
    let scratch = waits(&[]);
    // The recorder is stopped while more switches occur than its ring holds.
    let script =
        "kill -STOP $PPID; ./waits ping-pong 40000; kill -CONT $PPID; exec ./waits parked 0";
    let mut recorder = Running::new(unprivileged(&scratch, "--wall").args(["sh", "-c", script]));
    wait_until("the last wait is known", || {
        try_load(&scratch).is_some_and(|it| whole(&it, &[";on_pipe;", "[blocked: read]"]) > 0)
    });
    output(Command::new("sh").args(["-c", &format!("kill {}", recorder.0.id())]), 0);
    recorder.0.wait().unwrap();
    let profile = load(&scratch);
    assert_adds_up(&profile);
    assert!(gap(&profile, Kind::LostSwitches) > 0);
    assert_caveat(&profile, "records of switches were lost");
}

#[test]
fn followers_and_other_timebases_leave_the_waits_alone() {
    let scratch = waits(&[]);
    for events in ["cpu-clock,page-faults", "page-faults", "cpu-clock,blocked"] {
        let (profile, _) =
            record_wall(&scratch, unprivileged, &format!("-e {events} ./waits stopped"));
        assert!(whole(&profile, &["[blocked: stopped]"]) >= 100 * MS, "{events}");
        let waits = profile.samples().filter(|(it, _)| it.state != State::Running);
        let users_events = profile.facts.events.len() - 3;
        assert!(waits.flat_map(|(_, it)| &it[..users_events]).all(|&weight| weight == 0));
    }
}

#[test]
fn all_cpus_have_the_waits_of_every_thread_and_some_cpus_are_refused() {
    if !has_root() {
        return;
    }
    let scratch = waits(&[]);
    let (profile, _) = record_wall(&scratch, privileged, "-F 49 -a ./waits stopped");
    assert!(wall_time(&profile, "[blocked") > profile.facts.duration * 3);
    assert!(by_thread(&profile)
        .values()
        .all(|it| it.iter().sum::<u64>() <= profile.facts.duration));
    let refused = privileged(&scratch, "--wall -C 0 true").output().unwrap();
    assert!(!refused.status.success() && stderr(&refused).contains("measure all CPUs"));
}

#[test]
fn stat_counts_the_same_times_and_compare_gates_on_them() {
    let scratch = waits(&[]);
    let stat = |words: &str| {
        let mut command = scratch.unprivileged(CPUPERF);
        let (_, lines) = output(command.args(["stat", "--json"]).args(words.split(' ')), 0);
        let lines = json(&lines).into_iter().filter(|line| line["event"].is_string());
        Vec::from_iter(lines.inspect(|it| assert_eq!(it["unit"], "ns")).map(|it| value(&it) as u64))
    };
    // The parent sleeps for as long as the child is stopped.
    let blocked = stat("-e blocked ./waits stopped")[0];
    assert!((300 * MS..10_000 * MS).contains(&blocked), "{blocked}");
    let [preempted, running] = stat("-e preempted,task-clock ./waits pinned 300")[..] else {
        panic!()
    };
    assert!(preempted * 100 >= (preempted + running) * 72, "{preempted}, {running}");

    let mut compare = scratch.unprivileged(CPUPERF);
    compare.args("compare -r 4 -w 0 -e blocked --fail-above 20".split(' '));
    let (out, err) = output(compare.args(["sleep 0.02", "sleep 0.3"]), 1);
    assert!((out + &err).contains("blocked of `sleep 0.3`"));
}

#[test]
fn a_wait_keeps_its_stack_and_its_count_across_the_segments_of_the_last_seconds() {
    for (user, _) in users() {
        let scratch = waits(&[]);
        succeed(&mut user(&scratch, "--wall --last 2 ./waits three"));
        let profile = load(&scratch);
        let blocked = profile.facts.wall_events().unwrap().blocked;
        // A busy machine may make the run longer than what is kept.
        let on_pipe = weight(&profile, blocked, ";main;on_pipe;");
        assert!(on_pipe > 300 * MS, "{on_pipe}");
        let pieces = profile.samples().map(|(sample, _)| sample).filter(|sample| {
            sample.state == State::Blocked && stack(&profile, sample).contains(";on_pipe;")
        });
        assert_eq!(pieces.map(|sample| sample.count).sum::<u64>(), 1);
    }
}
