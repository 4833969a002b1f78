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
