//! Machines with PMUs, for a test machine that has none.
//!
//! With `CPUPERF_SIMULATE` set, as to `skylake watchdog`, this test program runs no tests. It is
//! `cpuperf` itself, on that machine.

#![allow(unsafe_code)]

mod drivers;
mod kernel;
mod machines;
mod scheduling;
mod tree;
pub mod workload;

pub use machines::MACHINES;

use std::io::Write;
use std::process::ExitCode;

pub const VARIABLE: &str = "CPUPERF_SIMULATE";

/// Runs before `main`, which belongs to the test harness.
#[used]
#[link_section = ".init_array"]
static BEFORE_MAIN: extern "C" fn() = become_cpuperf;

extern "C" fn become_cpuperf() {
    let Ok(words) = std::env::var(VARIABLE) else { return };
    let machine = machines::Machine::new(&words, real_cpus());
    let root = tempfile::tempdir().unwrap();
    tree::build(&machine, root.path());
    perfmon_linux::seam::install(Box::new(kernel::Kernel::new(machine)), root.path().into());
    let status = cpuperf::main();
    std::io::stdout().flush().unwrap();
    drop(root);
    std::process::exit((0..=255).find(|&code| ExitCode::from(code) == status).unwrap().into());
}

pub fn real_cpus() -> u32 {
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap();
    perfmon_linux::parse_cpu_list(online.trim()).unwrap().len() as u32
}
