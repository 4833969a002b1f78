//! Facts about the running system that staging needs. Each is fetched when first asked for.

use super::attr::{Attr, Flags, ReadFormat, SampleType, Site};
use super::counter_fd::open;
use crate::events::parse_cpu_list;
use crate::system::root;
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;
use std::cell::OnceCell;

#[derive(Default)]
pub struct Host {
    present: OnceCell<Result<Vec<u32>, Refusal>>,
    online: OnceCell<Result<Vec<u32>, Refusal>>,
    counts_lost: OnceCell<bool>,
    removes_on_exec: OnceCell<bool>,
    gives_build_ids: OnceCell<bool>,
    gives_cgroups: OnceCell<bool>,
    reads_inherited_at_samples: OnceCell<bool>,
}

impl Host {
    /// The CPUs that exist, online or not.
    pub fn present_cpus(&self) -> Result<&[u32], Refusal> {
        self.present.get_or_init(|| cpu_list("present")).as_deref().map_err(Refusal::clone)
    }

    /// The CPUs that were online when this was first asked.
    pub fn online_cpus(&self) -> Result<&[u32], Refusal> {
        self.online.get_or_init(|| cpu_list("online")).as_deref().map_err(Refusal::clone)
    }

    #[cfg(test)]
    pub fn with_cpus(cpus: &[u32]) -> Self {
        let cpus = OnceCell::from(Ok(cpus.to_vec()));
        Self { present: cpus.clone(), online: cpus, ..Self::default() }
    }

    /// Whether a counter can say how many of its records were lost.
    pub fn counts_lost(&self) -> bool {
        *self.counts_lost.get_or_init(|| knows(|attr| attr.read_format |= ReadFormat::LOST))
    }

    /// Whether a sample can hold the counts of an inherited counter.
    pub fn reads_inherited_at_samples(&self) -> bool {
        *self.reads_inherited_at_samples.get_or_init(|| {
            knows(|attr| {
                attr.flags |= Flags::INHERIT;
                attr.sample_type |= SampleType::READ | SampleType::TID;
            })
        })
    }

    /// Whether a sample can say which cgroup it was taken in.
    pub fn gives_cgroups(&self) -> bool {
        *self.gives_cgroups.get_or_init(|| knows(|attr| attr.sample_type |= SampleType::CGROUP))
    }

    /// Whether a counter can be taken from a thread that starts another program.
    pub fn removes_on_exec(&self) -> bool {
        *self.removes_on_exec.get_or_init(|| knows(|attr| attr.flags |= Flags::REMOVE_ON_EXEC))
    }

    /// Whether mapping records can name the file by its build id.
    pub fn gives_build_ids(&self) -> bool {
        *self.gives_build_ids.get_or_init(|| knows(|attr| attr.flags |= Flags::BUILD_ID))
    }
}

/// Something that only newer kernels have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelFeature {
    /// What it makes possible.
    pub name: &'static str,
    /// The first Linux to have it.
    pub since: &'static str,
    /// `None` if this process may not ask.
    pub present: Option<bool>,
}

impl KernelFeature {
    /// Asks the running kernel about each.
    pub fn probe() -> Vec<Self> {
        let host = Host::default();
        let may_ask = open(&Attr::dummy(), Site::CALLER, None).is_ok();
        let feature =
            |name, since, present| Self { name, since, present: may_ask.then_some(present) };
        let followers = host.reads_inherited_at_samples();
        vec![
            feature("build ids of mapped files", "5.12", host.gives_build_ids()),
            feature("exact counts of lost samples", "6.0", host.counts_lost()),
            feature("other events at each sample, in new threads", "6.12", followers),
        ]
    }
}

/// Refuses a kernel older than the oldest that is supported.
pub fn check_kernel_version() -> Result<(), Refusal> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    match release.parse::<procfs::KernelVersion>() {
        Ok(version) if (version.major, version.minor) < (5, 4) => {
            let cause = format!("this kernel, Linux {release}, is too old");
            Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix("use Linux 5.4 or later"))
        }
        _ => Ok(()),
    }
}

fn knows(feature: impl FnOnce(&mut Attr)) -> bool {
    let mut attr = Attr::dummy();
    feature(&mut attr);
    open(&attr, Site::CALLER, None).err() != Some(Errno::INVAL)
}

/// The kernel's list of `possible`, `present` or `online` CPUs.
pub fn cpu_list(which: &str) -> Result<Vec<u32>, Refusal> {
    let path = format!("/sys/devices/system/cpu/{which}");
    let list = std::fs::read_to_string(root().join(&path[1..]))
        .ok()
        .and_then(|text| parse_cpu_list(text.trim()));
    list.ok_or_else(|| {
        Refusal::new(Status::NOT_SUPPORTED, format!("{path} does not list the CPUs"))
            .fix("mount sysfs on /sys")
    })
}

/// The number in `/proc/sys/kernel/NAME`.
pub fn sysctl(name: &str) -> Option<i64> {
    std::fs::read_to_string(root().join("proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}

/// Whether the driver of `pmu` heeds `precise_ip`. Arm's accepts any level, and ignores it.
pub fn has_precise_samples(pmu: &str) -> bool {
    root().join("sys/bus/event_source/devices").join(pmu).join("caps/max_precise").exists()
}

/// Whether this machine can run guests.
pub fn has_kvm() -> bool {
    root().join("sys/class/misc/kvm").exists()
}
