//! Namespaces in which `/proc` or the clock is not what it seems.

use crate::{setup, staged, this_thread, FreshPages};
use perfmon::linux::Rate;
use perfmon::{Merged, Record};
use perfmon_linux::system;
use test_support::{assert_says, has_root, output, Scratch};

#[test]
fn attaching_through_another_pid_namespaces_proc_is_refused() {
    if !has_root() {
        return;
    }
    let scratch = Scratch::new();
    let stat = |options: &[&str], status| {
        let mut unshare = scratch.command("unshare");
        unshare.args(options).arg(env!("CARGO_BIN_EXE_cpuperf"));
        output(unshare.args(["stat", "-e", "task-clock", "-p", "1", "true"]), status).1
    };
    assert_says(&stat(&["-pf"], 125), "/proc belongs to another pid namespace");
    assert_says(&stat(&["-pf", "--mount-proc"], 0), "task-clock");
}

#[test]
fn samples_are_on_our_clock_in_a_time_namespace() {
    const INSIDE: &str = "CPUPERF_TEST_IN_TIME_NAMESPACE";
    if !has_root() {
        return;
    }
    if std::env::var_os(INSIDE).is_none() {
        let scratch = Scratch::new();
        let mut again = scratch.command("unshare");
        again.args(["-Tf", "--monotonic=86400"]).arg(std::env::current_exe().unwrap());
        again.arg("samples_are_on_our_clock_in_a_time_namespace").env(INSIDE, "1");
        return assert_says(&output(&mut again, 0).0, "1 passed");
    }
    let mut setup = setup("faults:u", this_thread());
    setup.events[0].rate = Rate::Period(10);
    let (mut stream, mut pages) = (staged(&setup), FreshPages::new(100));
    let before = system::now();
    stream.start().unwrap();
    pages.touch();
    stream.stop().unwrap();
    let span = before..system::now();

    let readers = stream.flush().unwrap().readers().collect::<Result<Vec<_>, _>>().unwrap();
    let entries = Vec::from_iter(Merged::new(readers).map(Result::unwrap));
    assert!(entries.iter().any(|entry| matches!(entry.record, Record::Sample(_))));
    assert!(entries.iter().all(|entry| span.contains(&(entry.time as u64))), "{span:?}");
}
