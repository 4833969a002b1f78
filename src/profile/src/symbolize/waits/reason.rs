//! Names what a thread waits for, alike from a sleeper and from a sample's kernel frames.

use perfmon::buffer::SleepReason;
use perfmon_linux::system::system_call_name;
use std::rc::Rc;

pub(super) type Reason = Rc<str>;

const PAGE_FAULT: &str = "page fault";
const STOPPED: &str = "stopped";
/// How the kernel's function for a system call begins. Some wrappers end in a jump, and so are in
/// no stack.
const CALL_PREFIXES: [&str; 5] = ["__x64_sys_", "__arm64_sys_", "__se_sys_", "__do_sys_", "ksys_"];

pub(super) fn of_sleeper(reason: SleepReason) -> Option<Reason> {
    Some(match reason {
        SleepReason::SystemCall(number) => match system_call_name(number) {
            Some(name) => name.into(),
            None => format!("system call {number}").into(),
        },
        SleepReason::PageFault => PAGE_FAULT.into(),
        SleepReason::Stopped => STOPPED.into(),
        _ => return None,
    })
}

/// The reason that a kernel function gives. In a stack, the outermost that gives one counts.
pub(super) fn of_kernel_function(name: &str) -> Option<Reason> {
    // The compiler adds suffixes such as `.cold` and `.constprop.0`.
    let name = name.split('.').next()?;
    let reason = match name {
        "asm_exc_page_fault" | "exc_page_fault" | "do_page_fault" | "do_mem_abort" => PAGE_FAULT,
        "do_signal_stop" | "ptrace_stop" => STOPPED,
        "do_readv" | "do_writev" => &name["do_".len()..],
        "ksys_mmap_pgoff" => "mmap",
        _ => CALL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))?,
    };
    Some(reason.into())
}
