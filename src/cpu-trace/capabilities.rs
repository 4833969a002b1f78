//! The capabilities that the service keeps.

use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// `PERFMON` opens counters, `SYS_PTRACE` examines targets, and `IPC_LOCK` maps the kernel's rings
/// beyond the budget of one user.
const NEEDED: CapabilitySet =
    CapabilitySet::PERFMON.union(CapabilitySet::SYS_PTRACE).union(CapabilitySet::IPC_LOCK);

/// Gives up every other capability for good, and names those that are left. Capabilities belong to
/// a thread, so this comes before any other is started.
pub fn keep_needed() -> Result<String, Errno> {
    let permitted = thread::capabilities(None)?.permitted;
    let mut kept = permitted & NEEDED;
    // Before Linux 5.8 there is no PERFMON. At the levels that Debian and Ubuntu add to
    // perf_event_paranoid, their kernels do not accept it.
    if !kept.contains(CapabilitySet::PERFMON) || paranoia() > 2 {
        kept |= permitted & CapabilitySet::SYS_ADMIN;
    }
    if !kept.intersects(CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN) {
        tracing::warn!("without CAP_PERFMON, clients get no more than this user has; run as root");
    }
    for unneeded in CapabilitySet::all().difference(kept).iter() {
        // This takes CAP_SETPCAP. A failure is harmless: the set only limits programs, and none is run.
        let _ = thread::remove_capability_from_bounding_set(unneeded);
    }
    let inheritable = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable },
    )?;
    Ok(kept.iter_names().map(|(name, _)| name).collect::<Vec<_>>().join(","))
}

fn paranoia() -> i32 {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    level.ok().and_then(|level| level.trim().parse().ok()).unwrap_or(0)
}
