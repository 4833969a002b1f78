//! How the service starts and ends, and outlives its clients.

use crate::protocol::{bytes, socket, Bare, GET_PROPERTIES};
use crate::*;
use perfmon_abi::Status;
use rustix::net::{self, SendFlags};
use rustix::process::{kill_process, Pid, Signal};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

impl Service {
    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count()
    }

    fn has_mapped(&self, name: &str) -> bool {
        fs::read_to_string(format!("/proc/{}/maps", self.process.id())).unwrap().contains(name)
    }

    /// Waits until only the two threads that accept and turn away clients are left.
    fn settle(&self) {
        Bare::to(self).ping();
        wait_until("every session has ended", || self.status("Threads") == "2");
    }

    fn terminate(&mut self) {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM).unwrap();
        assert!(self.process.0.wait().unwrap().success(), "{}", self.log());
    }
}

impl Bare {
    fn ping(&self) {
        net::send(&self.0, &bytes(&GET_PROPERTIES), SendFlags::empty()).unwrap();
        assert_eq!(self.receive().len(), 48);
    }
}

#[test]
fn a_thousand_killed_clients_leave_nothing_behind() {
    // Were any account not settled, it would soon be full, and clients would exit by themselves.
    let counters = 250 * perfmon_linux::embedded().cpu_count();
    let limits = format!("--max-counters {counters} --max-sample-rate 100000");
    let Some(service) = Service::own(&limits) else { return };
    let kill = |sessions: std::ops::Range<u64>| {
        for session in sessions {
            let mut client = when_ready(&mut service.wire_client("forever"));
            let random = BuildHasherDefault::<DefaultHasher>::default().hash_one(session);
            std::thread::sleep(Duration::from_micros(random % 4000));
            client.0.kill().unwrap();
            assert_eq!(client.0.wait().unwrap().code(), None, "{}", service.log());
        }
        service.settle();
    };
    let kib = || service.status("RssAnon").parse::<u64>().unwrap();
    service.settle();
    let descriptors = service.descriptors();
    // The allocator keeps a few threads' stacks and arenas for reuse.
    kill(0..100);
    // It adds an arena whenever more threads overlap than before. That ends, and a leak does not.
    let mut growth = (0..3).map(|round| {
        let before = kib();
        kill(100 + round * 1000..1100 + round * 1000);
        kib().saturating_sub(before)
    });
    assert!(growth.any(|kib| kib < 512), "each thousand clients left 512 KiB or more");
    assert_eq!(service.descriptors(), descriptors);
    assert!(!service.has_mapped("memfd") && !service.has_mapped("perf_event"));
}

#[test]
fn a_client_that_never_reads_delays_no_other_and_is_cut_off() {
    let Some(service) = Service::own("") else { return };
    let (_silent, deaf) = (Bare::to(&service), Bare::to(&service));
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    wait_until("the service gives up", || {
        while net::send(&deaf.0, &bytes(&GET_PROPERTIES), flags).is_ok() {}
        service.counting().flush().unwrap();
        service.log().contains("does not read its answers")
    });
    wait_until("only the silent client is left", || service.status("Threads") == "3");
}

#[test]
fn sigterm_ends_every_session_and_removes_the_socket() {
    let Some(mut service) = Service::own("") else { return };
    let mut stream = service.counting();
    service.terminate();
    assert!(!service.socket.exists());
    let refusal = stream.flush().err().unwrap();
    assert_eq!(refusal.status, Status::PEER_CLOSED);
    assert_has(refusal, "has stopped");
}

#[test]
fn when_the_service_dies_a_recording_keeps_what_it_had() {
    let Some(mut service) = Service::own("") else { return };
    let script = "while [ ! -e enough ]; do :; done";
    let mut record = service.cpuperf("record -o kept -- sh -c");
    let record = record.arg(script).stderr(File::create(service.scratch.join("said")).unwrap());
    let mut record = Running::new(record);
    let report = |service: &Service| -> serde_json::Value {
        let output = service.cpuperf("report --json kept").output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    };
    wait_until("samples are saved", || report(&service)["samples"].as_u64() > Some(20));
    service.process.0.kill().unwrap();
    service.process.0.wait().unwrap();
    File::create(service.scratch.join("enough")).unwrap();

    assert_eq!(record.0.wait().unwrap().code(), Some(125));
    assert_has(fs::read_to_string(service.scratch.join("said")).unwrap(), "has stopped");
    let report = report(&service);
    assert!(report["samples"].as_u64() > Some(20) && report["complete"] == false, "{report}");
}

#[test]
fn a_dead_services_socket_is_replaced_but_nothing_else_is() {
    let Some(Service { process, socket, scratch }) = Service::own("") else { return };
    let on = |path: &str| {
        let mut command = scratch.command(CPU_TRACE);
        command.args(["--socket", path]);
        command
    };
    assert_has(run(&mut on("socket"), 1), "stop the service or move the file");
    assert_has(run(&mut on("log"), 1), "stop the service or move the file");
    assert_has(run(on("other").args(["--group", "no such group"]), 2), "groupadd");
    drop(process);
    Service::launch(on("socket"), socket, scratch).terminate();
}

#[test]
fn a_socket_from_systemd_is_served_and_left_in_place() {
    let scratch = Scratch::new();
    let (listener, path) = (socket(), scratch.join("socket"));
    net::bind(&listener, &net::SocketAddrUnix::new(&path).unwrap()).unwrap();
    net::listen(&listener, 8).unwrap();
    let mut command = scratch.command("sh");
    let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" --socket unused --group $(id -g) 3<&0"#;
    command.args(["-c", script, CPU_TRACE]).stdin(listener);
    let mut service = Service::launch(command, path, scratch);
    Bare::to(&service).ping();
    service.terminate();
    assert!(service.socket.exists());
}

#[test]
fn it_confines_itself() {
    let service = Service::start("");
    assert_eq!(service.status("Seccomp"), "2");
    assert_eq!(service.status("NoNewPrivs"), "1");
    let [ipc_lock, sys_ptrace, sys_admin, perfmon] = [14, 19, 21, 38].map(|bit| 1 << bit);
    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let held = u64::from_str_radix(&service.status("CapPrm"), 16).unwrap();
    let needs_admin = paranoia.trim().parse().unwrap_or(0) > 2 || held & perfmon == 0;
    let needed = ipc_lock | sys_ptrace | perfmon | if needs_admin { sys_admin } else { 0 };
    assert_eq!(held & !needed, 0, "it holds {held:#x}");
}

#[test]
fn a_command_is_still_waited_for_when_the_service_dies() {
    for tool in ["stat -I 10", "record"] {
        let Some(service) = Service::own("") else { return };
        let script = format!("kill -KILL {}; sleep 0.5; : >done", service.process.id());
        let mut cpuperf = service.cpuperf(&format!("{tool} sh -c"));
        assert_eq!(cpuperf.arg(script).stderr(Stdio::null()).status().unwrap().code(), Some(125));
        assert!(service.scratch.join("done").exists());
    }
}

#[test]
fn a_signal_ends_a_client_whose_service_has_stalled() {
    let Some(service) = Service::own("") else { return };
    let clients = [Signal::INT, Signal::TERM, Signal::HUP].map(|signal| {
        let said = service.scratch.join(format!("said-{}", signal.as_raw()));
        let mut stat = service.cpuperf("stat -I 20 -e page-faults -- cat");
        let stat = Running::new(stat.stdin(Stdio::piped()).stderr(File::create(&said).unwrap()));
        wait_until("it is counting", || fs::read_to_string(&said).unwrap().contains("page-faults"));
        (signal, stat, said)
    });
    kill_process(Pid::from_child(&service.process.0), Signal::STOP).unwrap();
    wait_until("the service has stopped", || service.status("State") == "T");
    for (signal, stat, _) in &clients {
        kill_process(Pid::from_child(&stat.0), *signal).unwrap();
    }
    for (signal, mut stat, said) in clients {
        // `wait` would close the command's input, and so end it.
        wait_until("the client ends", || stat.0.try_wait().unwrap().is_some());
        assert_eq!(stat.0.wait().unwrap().code(), Some(128 + signal.as_raw()));
        assert_has(fs::read_to_string(said).unwrap(), "a signal came while the service");
    }
}
