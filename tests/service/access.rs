//! Who may measure what. These need root, to be several users.

use crate::protocol::{epitaph, Bare};
use crate::*;
use perfmon::buffer::Sample;
use perfmon::linux::Rate;
use perfmon::Record;
use perfmon_abi::{Refusal, Status};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid, Gid, Uid};
use std::os::unix::fs::{chown, PermissionsExt};
use std::os::unix::process::CommandExt;

const NOBODY: u32 = 65534;
const ANOTHER_USER: u32 = 65533;
const OWN: u32 = 61001;
const SYSTEM: u32 = 61002;

fn service() -> Option<Service> {
    test_support::has_root()
        .then(|| Service::start(&format!("--group {OWN} --system-group {SYSTEM}")))
}

/// Runs `act` as nobody, with `group` as a supplementary group.
fn as_member<T: Send>(group: u32, act: impl FnOnce() -> T + Send) -> T {
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            set_thread_groups(&[Gid::from_raw(group)]).unwrap();
            set_thread_res_gid(gid, gid, gid).unwrap();
            set_thread_res_uid(uid, uid, uid).unwrap();
            act()
        });
        thread.join().unwrap()
    })
}

impl Service {
    fn begin(&self, group: u32, setup: &Setup) -> Result<Stream, Refusal> {
        let mut stream = Stream::new(as_member(group, || self.connect()));
        stream.stage(setup)?;
        stream.start().map(|()| stream)
    }

    /// Why a member of `group` is denied.
    #[track_caller]
    fn denial(&self, group: u32, events: &str, scope: Scope) -> Refusal {
        let refusal = self.begin(group, &setup(events, scope)).err().expect("it was allowed");
        assert_eq!(refusal.status, Status::ACCESS_DENIED, "{refusal}");
        refusal
    }

    /// Runs `words` as nobody, whose group is `group`, with the tool as `./cpuperf`.
    fn as_nobody(&self, group: u32, words: &str) -> Command {
        self.scratch.unprivileged(CPUPERF);
        let mut words = words.split_whitespace();
        let mut command = self.scratch.command(words.next().unwrap());
        command.args(words).env("CPUPERF_SOCKET", &self.socket).uid(NOBODY).gid(group);
        command
    }

    /// Starts a process that is busy in the kernel and out of it, by way of the words in `before`.
    fn target(&self, uid: u32, before: &str, how: &str) -> Running {
        if !self.scratch.join("guarded").exists() {
            self.scratch.compile("guarded.c", &[]);
        }
        let mut command = self.scratch.command("env");
        command.args(before.split_whitespace()).args(["./guarded", how]).uid(uid).gid(uid);
        when_ready(&mut command)
    }

    /// Makes `program` setuid, to a user who owns nothing.
    fn make_setuid(&self, program: &str) {
        let program = self.scratch.compile(program, &[]);
        chown(&program, Some(ANOTHER_USER), None).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    }

    /// Shows `look` at least 200 samples of `target`, and returns the session's caveats.
    fn sample(
        &self,
        group: u32,
        scope: Scope,
        target: u32,
        mut look: impl FnMut(Sample<'_>),
    ) -> String {
        let mut setup = setup("cpu-clock", scope);
        (setup.events[0].rate, setup.stack_bytes) = (Rate::Frequency(999), 4096);
        setup.buffer_pages = Some(1024);
        let mut stream = self.begin(group, &setup).unwrap();
        let mut seen = 0;
        wait_until("there are enough samples", || {
            for entry in stream.flush().unwrap().readers().flat_map(Result::unwrap) {
                match entry.unwrap().record {
                    Record::Sample(sample) if sample.pid == target => {
                        look(sample);
                        seen += 1;
                    }
                    _ => {}
                }
            }
            seen >= 200
        });
        stream.events()[0].caveats.iter().map(|caveat| caveat.why.to_string()).collect()
    }
}

fn process(target: &Running) -> Scope {
    Scope::Processes(vec![target.id()])
}

fn has_secret(sample: &Sample<'_>) -> bool {
    sample.stack.windows(10).any(|bytes| bytes == b"top secret")
}

fn can_unshare(service: &Service, options: &str) -> bool {
    let mut command = service.as_nobody(OWN, &format!("unshare {options} true"));
    let works = command.output().is_ok_and(|output| output.status.success());
    if !works {
        test_support::skip("namespaces", "an ordinary user cannot run `unshare`");
    }
    works
}

#[test]
fn by_default_only_root_is_served() {
    if !test_support::has_root() {
        return;
    }
    let service = Service::start("");
    assert_eq!(as_member(0, || Bare::to(&service)).receive(), epitaph(Status::ACCESS_DENIED));
    let text = run(&mut service.as_nobody(NOBODY, "./cpuperf stat -- true"), 125);
    assert_has(&text, "does not serve this user");
    assert_has(&text, "cpu-trace --group");
    run(&mut service.cpuperf("stat -a -- true"), 0);
}

#[test]
fn a_member_measures_their_own_processes_and_nothing_else() {
    let Some(service) = service() else { return };
    let own = service.target(NOBODY, "", "open");
    service.begin(OWN, &setup("context-switches", process(&own))).unwrap();

    let denial = |scope| service.denial(OWN, "page-faults", scope);
    assert_has(denial(Scope::System), "the whole system");
    assert_has(denial(Scope::Cpus(vec![0])), "--system-group");
    assert_has(denial(Scope::Command(service.process.id())), "another user's");
    assert_has(denial(this_thread()), "another user's");
    assert_has(denial(Scope::Processes(vec![own.id(), service.process.id()])), "another user's");
    assert_has(denial(process(&service.target(NOBODY, "", "undumpable"))), "not dumpable");
    let with_capability = format!(
        "setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --inh-caps=+kill --ambient-caps=+kill"
    );
    assert_has(denial(process(&service.target(0, &with_capability, "open"))), "capabilities");
    assert_has(service.denial(OWN, "Linux_meminfo_memfree", process(&own)), "statistics");
    assert_has(service.denial(OWN, "Linux_cpu_wait_contention", process(&own)), "whole CPUs");
    let gone = service.begin(OWN, &setup("page-faults", Scope::Thread(0))).err().unwrap();
    assert_eq!(gone.status, Status::NOT_FOUND);
}

#[test]
fn tracepoints_are_for_the_system_group() {
    let Some(service) = service().filter(|_| test_support::has_tracefs()) else { return };
    let (own, event) = (service.target(NOBODY, "", "open"), "syscalls:sys_enter_getpgid");
    assert_has(service.denial(OWN, event, process(&own)), "tracepoints");
    service.begin(SYSTEM, &setup(event, Scope::System)).unwrap();
}

#[test]
fn a_setuid_program_is_refused_and_one_that_starts_later_is_reported() {
    let Some(service) = service().filter(|_| test_support::has_setuid()) else { return };
    service.make_setuid("guarded.c");
    let running = service.target(NOBODY, "", "open");
    assert_has(service.denial(OWN, "page-faults", process(&running)), "setuid");

    service.make_setuid("known_work.c");
    let words = "./cpuperf stat -e page-faults --json -o - -- env ./known_work pages 5000";
    let text = run(&mut service.as_nobody(OWN, words), 0);
    let line: serde_json::Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    assert!(line["value"].as_u64() < Some(1000), "{line}");
    assert_has(line, "setuid");
    let words = "./cpuperf record -- env ./known_work spin 50";
    assert_has(run(&mut service.as_nobody(OWN, words), 0), "setuid");
}

#[test]
fn a_recording_says_whose_mappings_it_could_not_read() {
    let Some(service) = service() else { return };
    let _others = service.target(ANOTHER_USER, "", "open");
    let words = "./cpuperf record --all-notes -a -e cpu-clock -F 99 --duration 1";
    assert_has(run(&mut service.as_nobody(SYSTEM, words), 0), "may not read the mappings");
}

#[test]
fn a_member_sees_their_own_stack_and_no_kernel_address() {
    let Some(service) = service() else { return };
    let own = service.target(NOBODY, "", "open");
    let (mut in_kernel, mut secrets) = (0, 0);
    service.sample(OWN, process(&own), own.id(), |sample| {
        assert!(sample.kernel_frames.iter().next().is_none());
        assert!(sample.pc >> 63 == 0 && (sample.pc == 0) == sample.in_kernel);
        in_kernel += u32::from(sample.in_kernel);
        secrets += u32::from(has_secret(&sample));
    });
    assert!(in_kernel > 0 && secrets > 0, "{in_kernel} in the kernel, {secrets} with the stack");
}

#[test]
fn the_system_group_sees_where_others_run_but_not_their_stacks() {
    let Some(service) = service() else { return };
    let other = service.target(ANOTHER_USER, "", "open");
    for scope in [Scope::System, process(&other)] {
        let mut kernel_frames = 0;
        let caveats = service.sample(SYSTEM, scope, other.id(), |sample| {
            assert!(sample.stack.is_empty() && sample.registers.is_none());
            assert!(sample.user_frames.iter().next().is_none() && sample.pc != 0);
            kernel_frames += sample.kernel_frames.iter().len();
        });
        assert!(kernel_frames > 0);
        assert_has(caveats, "withholds user call stacks");
    }
    let (own, mut secrets) = (service.target(NOBODY, "", "open"), 0);
    let look = |sample: Sample<'_>| secrets += u32::from(has_secret(&sample));
    assert_eq!(service.sample(SYSTEM, process(&own), own.id(), look), "");
    assert!(secrets > 0);
}

#[test]
fn a_member_may_look_into_their_user_namespace_but_not_out_of_it() {
    let Some(service) = service().filter(|service| can_unshare(service, "-Ur")) else { return };
    let inside = service.target(NOBODY, "unshare -Ur", "open");
    service.begin(OWN, &setup("page-faults", process(&inside))).unwrap();
    let anothers = service.target(ANOTHER_USER, "unshare -Ur", "open");
    assert_has(service.denial(OWN, "page-faults", process(&anothers)), "user namespace");

    let outside = service.target(NOBODY, "", "open");
    let words = format!("unshare -Ur ./cpuperf stat --duration 0.01 -p {}", outside.id());
    assert_has(run(&mut service.as_nobody(OWN, &words), 125), "user namespace");
}

#[test]
fn ids_are_those_of_the_clients_pid_namespace() {
    let options = "-Urpf --mount-proc";
    let Some(service) = service().filter(|service| can_unshare(service, options)) else { return };
    service.scratch.compile("known_work.c", &[]);
    let inside = |words| run(&mut service.as_nobody(OWN, &format!("unshare {options} {words}")), 0);

    // There the tool is process 1, and its command is 2.
    let text =
        inside("./cpuperf stat --per-thread --json -e page-faults -- ./known_work pages 3000");
    let line: serde_json::Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    assert!(
        line["thread"] == 2 && (3000..3200).contains(&line["value"].as_u64().unwrap()),
        "{line}"
    );
    inside("./cpuperf record -- ./known_work spin 100");
    assert_has(inside("./cpuperf export --format folded"), "main;");
}

#[test]
fn patterns_list_and_info_need_nothing_that_only_the_service_can_read() {
    let Some(service) = service().filter(|_| test_support::has_tracefs()) else { return };
    let tool = |group, words: &str, status| run(&mut service.as_nobody(group, words), status);
    tool(SYSTEM, "ls /sys/kernel/tracing/events", 2);
    let counted = tool(SYSTEM, "./cpuperf stat --json -e sched:sched_process_ex* -- true", 0);
    assert_has(&counted, r#""event":"sched:sched_process_exec""#);
    assert_has(&counted, r#""event":"sched:sched_process_exit""#);
    assert_has(tool(SYSTEM, "./cpuperf list sched:sched_process_exit", 0), "1 of 1 can be counted");
    assert_has(
        tool(OWN, "./cpuperf list tracepoint", 0),
        "does not let this user measure tracepoints",
    );

    let mut strace = service.scratch.command("strace");
    strace.args(["-fqq", "-o", "calls", "-e", "trace=perf_event_open,openat", CPUPERF, "--socket"]);
    assert_has(run(strace.arg(&service.socket).arg("info"), 0), "build ids of mapped files");
    let calls = fs::read_to_string(service.scratch.join("calls")).unwrap();
    assert!(!calls.contains("perf_event_open") && !calls.contains("event_source"), "{calls}");
}

#[test]
fn users_who_take_all_that_they_can_leave_room_for_root() {
    if !test_support::has_root() {
        return;
    }
    let service = Service::start(&format!("--group {OWN} --max-connections 8,8"));
    let connect = || {
        let mut controller = as_member(OWN, || service.connect());
        controller.get_properties().map(|_| controller)
    };
    let taken = Vec::from_iter(std::iter::from_fn(|| connect().ok()));
    assert_eq!(taken.len(), 7);
    run(&mut service.cpuperf("stat -e page-faults -- true"), 0);
}

#[test]
fn breakpoints_are_for_user_mode_in_processes_whose_memory_may_be_read() {
    let Some(service) = service() else { return };
    service.scratch.compile("known_work.c", &[]);
    let stat = "./cpuperf stat -j -e call:main ./known_work pages 1";
    let lines = test_support::json(&output(&mut service.as_nobody(OWN, stat), 0).1);
    assert_eq!(lines[0]["value"], 1);

    let (own, other) =
        (service.target(NOBODY, "", "open"), service.target(ANOTHER_USER, "", "open"));
    assert_has(service.denial(OWN, "mem:0x1000:w:k", process(&own)), "in user mode alone");
    assert_has(service.denial(SYSTEM, "mem:0x1000:w", process(&other)), "refuses breakpoints");
    assert_has(service.denial(SYSTEM, "mem:0x1000:x", Scope::System), "refuses breakpoints");
    let in_kernel = setup("mem:0xffffffff81000000:w", process(&own));
    assert!(service.begin(SYSTEM, &in_kernel).is_err());
    let by_path = service.connect().resolve("call:/bin/sh:main").unwrap_err();
    assert_has(by_path, "looks up no symbol");
}

#[test]
fn a_filter_may_test_user_memory_only_where_that_may_be_read() {
    let Some(service) = service().filter(|_| test_support::has_tracefs()) else { return };
    let begin = |filter: &str, scope| {
        let mut setup = setup("syscalls:sys_enter_openat", scope);
        setup.events[0].filter = Some(filter.into());
        service.begin(SYSTEM, &setup).map(drop)
    };
    assert_eq!(begin("flags & 1", Scope::System), Ok(()));
    assert_has(begin("flag & 1", Scope::System).unwrap_err(), "did you mean `flags`?");
    let refusal = begin(r#"filename.ustring ~ "/home/*""#, Scope::System).unwrap_err();
    assert_has(refusal, "refuses filters on user memory");
}

#[test]
fn a_cgroup_is_measured_whole_only_for_the_system_group() {
    let Some((group, service)) = test_support::Cgroup::new().zip(service()) else { return };
    let targets = [NOBODY, ANOTHER_USER].map(|uid| service.target(uid, "", "open"));
    targets.iter().for_each(|target| group.add(target.id()));
    let scope = Scope::Cgroups { ids: vec![group.id()], cpus: vec![] };
    assert_has(service.denial(OWN, "cpu-clock", scope), "whole cgroups");
    let threads = Scope::Threads(targets.iter().map(Running::id).collect());
    assert_has(service.denial(OWN, "cpu-clock", threads), "is another user's");

    let words =
        format!("./cpuperf stat --per-cgroup -e task-clock -G {} --duration 0.1", group.path);
    let whole = run(&mut service.as_nobody(SYSTEM, &words), 0);
    assert_has(&whole, &format!("Counts for cgroup {}, through the service", group.path));
    assert_eq!(whole.matches("task-clock").count(), 2, "{whole}");

    // The service takes a process for the user's own only if its group is the user's too.
    let own = when_ready(&mut service.as_nobody(OWN, "./guarded open"));
    drop(targets);
    let other = service.target(ANOTHER_USER, "", "open");
    [own.id(), other.id()].into_iter().for_each(|pid| group.add(pid));
    let text = run(&mut service.as_nobody(OWN, &words), 0);
    assert_has(&text, "Counts for this user's 1 process in cgroup");
    assert_has(&text, "only this user's own processes");
}

#[test]
fn top_takes_every_target_and_shows_a_member_only_their_own() {
    // Other tests' processes are nobody's, and come and go.
    const MEMBER: u32 = 61_003;
    const STRANGER: u32 = 61_004;
    let Some((outer, service)) = test_support::Cgroup::new().zip(service()) else { return };
    let (unit, id) =
        (&outer.path[1..], format!("{:0<64x}", u64::from(std::process::id()) | 1 << 63));
    let service_group = outer.child(&format!("{unit}.service"));
    let container = service_group.child(&format!("docker-{id}.scope"));
    let name = format!("top-{}", std::process::id());
    fs::rename(service.scratch.compile("guarded.c", &[]), service.scratch.join(&name)).unwrap();
    let targets = [MEMBER, STRANGER].map(|uid| {
        when_ready(service.scratch.command(format!("./{name}")).arg("open").uid(uid).gid(OWN))
    });
    let [own, other] = targets.each_ref().map(Running::id);
    [own, other].into_iter().for_each(|pid| container.add(pid));

    let top = |group, target: &str| {
        let words =
            format!("./cpuperf top -e cpu-clock --by process --limit 0 -D 1 {target} -- sh -c");
        // The run lasts until both have used the CPU, however busy the machine is.
        let wait = format!(
            "for pid in {own} {other}; do used() {{ cut -d' ' -f1 /proc/$pid/schedstat; }}; \
             until=$(($(used) + 30000000)); while [ $(used) -lt $until ]; do sleep 0.02; done; done"
        );
        let mut command = service.as_nobody(group, &words);
        command.arg(wait).uid(MEMBER);
        command
    };
    let shown = |text: &str| [own, other].map(|pid| text.contains(&format!("{name} ({pid})\n")));
    let (group, unit) = (format!("-G {}", outer.path), format!("--unit {unit}"));
    for target in [group, unit, format!("--container {}", &id[..16]), format!("--name ^{name}$")] {
        let text = run(&mut top(OWN, &target), 0);
        assert_eq!(shown(&text), [true, false], "{text}");
        assert_has(&text, "only this user's own processes");
        let text = run(&mut top(SYSTEM, &target), 0);
        assert_eq!(shown(&text), [true, true], "{text}");
    }
    for [ours, theirs] in
        [[own, other].map(|it| format!("-t {it}")), [MEMBER, STRANGER].map(|it| format!("-u {it}"))]
    {
        assert_eq!(shown(&run(&mut top(OWN, &ours), 0)), [true, false]);
        assert_has(run(&mut top(OWN, &theirs), 125), "--system-group");
        assert_eq!(shown(&run(&mut top(SYSTEM, &theirs), 0)), [false, true]);
    }
}

#[test]
fn a_client_pauses_through_the_service() {
    let Some(service) = service() else { return };
    service.scratch.compile("controlled.c", &[]);
    output(service.scratch.command("mkfifo").args(["-m666", "ctl", "ack"]), 0);
    let words = "./cpuperf stat --json -e faults -D -1 --control fifo:ctl,ack -- ./controlled 10";
    let line = &test_support::json(&run(&mut service.as_nobody(OWN, words), 0))[0];
    assert!((test_support::value(line) - 5000.0).abs() <= 50.0 && line["service"].is_string());
}

#[test]
fn waits_are_sampled_through_the_service_and_only_the_system_group_sees_the_kernel() {
    let Some(service) = service() else { return };
    service.scratch.compile("waits.c", &["-static"]);
    for group in [OWN, SYSTEM] {
        let blocked = |target: &str| {
            let record = format!("./cpuperf record -q --wall -e cpu-clock {target}");
            run(&mut service.as_nobody(group, &record), 0);
            run(&mut service.as_nobody(group, "./cpuperf export --format folded -e blocked"), 0)
        };
        let stacks = blocked("./waits alternate 30");
        assert!(stacks.contains(";main;one_wait;") && stacks.contains(";main;other_wait;"));
        assert!(!stacks.contains("[no stack"), "{stacks}");
        // Whether those frames have names depends on `kptr_restrict`.
        let has_kernel = stacks.contains("schedule") || stacks.contains(";0xffff");
        assert_eq!(has_kernel, group == SYSTEM, "{stacks}");
        // The client itself reads a thread that was already asleep.
        let asleep = Running::new(&mut service.as_nobody(group, "./waits parked 0"));
        let stacks = blocked(&format!("-p {} --duration 0.5", asleep.id()));
        let is_readable =
            fs::read("/proc/sys/kernel/yama/ptrace_scope").map_or(true, |it| it == b"0\n");
        assert_has(stacks, if is_readable { "[blocked: read]" } else { "[blocked]" });
    }
    assert_has(
        run(&mut service.as_nobody(OWN, "./cpuperf stat -e blocked sleep 0.1"), 0),
        "ms blocked",
    );
}
