//! What a test needs of the machine. Each `has_` function calls [`skip`] before it says no:
//! `if !has_root() { return; }`.

use crate::{is_root, output, Scratch};
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;

/// Says that the calling test cannot run, for want of `need` (one word, such as `root` or `pmu`).
///
/// # Panics
/// If `CPUPERF_MAY_SKIP` is set and its list, split at commas or spaces, lacks `need`.
pub fn skip(need: &str, why: &str) {
    if let Ok(allowed) = std::env::var("CPUPERF_MAY_SKIP") {
        let listed = allowed.split([',', ' ']).any(|allowed| allowed == need);
        assert!(listed, "this test needs {need} ({why}), which is not in CPUPERF_MAY_SKIP");
    }
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: needs {need}: {why}\n", thread.name().unwrap_or("a test"));
    // The test harness would hide `eprintln!`.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn has(need: &str, present: bool, why: &str) -> bool {
    if !present {
        skip(need, why);
    }
    present
}

/// What the kernel allows, found without any of the code under test.
struct Access {
    own_task: bool,
    every_task: bool,
    unprivileged: bool,
}

fn access() -> &'static Access {
    static ACCESS: OnceLock<Access> = OnceLock::new();
    ACCESS.get_or_init(|| {
        let scratch = Scratch::new();
        let probe = scratch.compile("may_count.c", &[]);
        let works = |command: &mut std::process::Command| command.status().unwrap().success();
        Access {
            own_task: works(&mut scratch.command(&probe)),
            every_task: works(scratch.command(&probe).arg("system")),
            unprivileged: works(&mut scratch.unprivileged(&probe)),
        }
    })
}

/// Need `perf`: this user can count their own programs in user mode.
pub fn has_perf() -> bool {
    has("perf", access().own_task, "perf_event_open is refused")
}

/// Need `unprivileged`: so can the user of [`Scratch::unprivileged`].
pub fn has_unprivileged_perf() -> bool {
    has("unprivileged", access().unprivileged, "perf_event_open is refused to ordinary users")
}

/// Need `root`: this is root, and can count whole CPUs and the kernel.
pub fn has_root() -> bool {
    has("root", is_root() && access().every_task, "only root can count the whole system")
}

/// Needs `root` and `tracefs`: system calls' tracepoints can be named and counted.
pub fn has_tracefs() -> bool {
    let mounted = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"]
        .iter()
        .any(|root| Path::new(root).join("events/syscalls").exists());
    has_root() && has("tracefs", mounted, "tracefs is not mounted, or lacks system calls")
}

/// Needs `root` and `setuid`: a setuid program in a [`Scratch`] runs as its owner.
pub fn has_setuid() -> bool {
    let works = || {
        let scratch = Scratch::new();
        output(scratch.command("install").args(["-m4755", "-o65534", "/usr/bin/id", "."]), 0);
        output(scratch.command(scratch.join("id")).arg("-u"), 0).0 == "65534\n"
    };
    has_root() && has("setuid", works(), "the temporary directory ignores setuid bits")
}

/// Need `programs`: `program` is installed.
pub fn has_program(program: &str) -> bool {
    let found = std::process::Command::new(program).arg("--version").output().is_ok();
    has("programs", found, &format!("{program} is not installed"))
}
