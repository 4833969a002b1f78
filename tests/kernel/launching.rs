//! What launching a command does to the program that links the library.

use perfmon_linux::launch::{Held, Run};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;

#[test]
fn the_hosts_sigchld_handler_stays() {
    let handled = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGCHLD, Arc::clone(&handled)).unwrap();
    let command = Held::spawn(&["false".into()], [None; 3]).unwrap();
    let mut run = Run::new(Some(command), None).unwrap();
    run.release().unwrap();
    assert_eq!(run.finish().unwrap().status, 1);
    let status = procfs::process::Process::myself().unwrap().status().unwrap();
    assert_ne!(status.sigcgt & 1 << (libc::SIGCHLD - 1), 0);
    test_support::wait_until("the handler runs", || handled.load(Ordering::SeqCst));
}

#[test]
fn a_command_ends_when_it_does_and_not_when_a_busy_caller_notices() {
    use perfmon_linux::launch::{Held, Run};
    use std::time::Duration;

    let command = Held::spawn(&["true".into()], [None; 3]).unwrap();
    let stat = format!("/proc/{}/stat", command.pid());
    let mut run = Run::new(Some(command), None).unwrap();
    run.release().unwrap();
    run.time_exit();
    test_support::wait_until("it has ended", || {
        std::fs::read_to_string(&stat).unwrap().contains(") Z ")
    });
    std::thread::sleep(Duration::from_millis(500));
    let noticed = run.started().elapsed();
    assert!(run.finish().unwrap().elapsed < noticed);
}
