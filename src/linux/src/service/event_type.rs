//! What a `perf_event_attr` would open, found from its numbers alone.

use crate::perf::sys::attr::Attr;
use std::fs;
use std::path::{Path, PathBuf};

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const HARDWARE_CACHE: u32 = 3;
const RAW: u32 = 4;
const BREAKPOINT: u32 = 5;
/// The software events that count something, and the dummy. 10 is the output of BPF programs.
const SOFTWARE_EVENTS: [u64; 11] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11];

/// The kinds of event that the policy tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Software,
    /// On a core's own PMU.
    Core,
    /// One that was compiled into the kernel.
    Tracepoint,
    /// An uncore event, or a free-running register.
    Package,
    /// Code patched in at run time: a kprobe, a uprobe or function tracing, by any route.
    Probe,
    /// A debug register, which traps at an address.
    Breakpoint,
    /// Instruction tracing, and whatever is not known.
    Other,
}

impl EventType {
    /// The part of `attr` that its type depends on.
    pub fn key(attr: &Attr) -> (u32, u64) {
        let by_config = matches!(attr.perf_type, SOFTWARE | TRACEPOINT);
        (attr.perf_type, if by_config { attr.config } else { 0 })
    }

    /// `sys` is where sysfs is mounted.
    pub fn of(attr: &Attr, sys: &Path) -> Self {
        match attr.perf_type {
            HARDWARE | HARDWARE_CACHE | RAW => Self::Core,
            SOFTWARE if SOFTWARE_EVENTS.contains(&attr.config) => Self::Software,
            SOFTWARE => Self::Other,
            TRACEPOINT => tracepoint(attr.config, sys),
            BREAKPOINT => Self::Breakpoint,
            dynamic => pmu(dynamic, sys).map_or(Self::Other, |pmu| of_pmu(&pmu)),
        }
    }
}

fn number(path: PathBuf) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

fn pmu(perf_type: u32, sys: &Path) -> Option<PathBuf> {
    let pmus = fs::read_dir(sys.join("bus/event_source/devices")).ok()?;
    pmus.flatten()
        .map(|pmu| pmu.path())
        .find(|pmu| number(pmu.join("type")) == Some(perf_type.into()))
}

fn of_pmu(pmu: &Path) -> EventType {
    let name = pmu.file_name().unwrap_or_default().to_string_lossy();
    match &*name {
        "kprobe" | "uprobe" => EventType::Probe,
        // These trace instructions, and have a `cpumask` as an uncore PMU does.
        _ if name.starts_with("arm_spe") || name.starts_with("ibs_") => EventType::Other,
        _ if name == "cpu" || pmu.join("cpus").exists() => EventType::Core,
        _ if name == "msr" || pmu.join("cpumask").exists() => EventType::Package,
        _ => EventType::Other,
    }
}

/// A probe that root has planted through tracefs gets an id like any tracepoint's.
fn tracepoint(id: u64, sys: &Path) -> EventType {
    let places = ["kernel/tracing", "kernel/debug/tracing"].map(|place| sys.join(place));
    let Some(tracefs) = places.iter().find(|place| place.join("events").exists()) else {
        return EventType::Other;
    };
    let has_id = |name: &str| number(tracefs.join("events").join(name).join("id")) == Some(id);
    for list in ["dynamic_events", "kprobe_events", "uprobe_events"] {
        let probes = match fs::read(tracefs.join(list)) {
            Ok(probes) => String::from_utf8_lossy(&probes).into_owned(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            Err(_) => return EventType::Other,
        };
        // Each line starts `kind:group/name`.
        let mut names = probes.lines().filter_map(|line| line.split([':', ' ', '\t']).nth(1));
        if names.any(has_id) {
            return EventType::Probe;
        }
    }
    if has_id("ftrace/function") {
        EventType::Probe
    } else {
        EventType::Tracepoint
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_decide_the_type() {
        let sys = tempfile::tempdir().unwrap();
        let event_type =
            |perf_type, config| EventType::of(&Attr::new(perf_type, [config, 0, 0, 0]), sys.path());
        assert_eq!(event_type(TRACEPOINT, 300), EventType::Other);
        for (path, text) in [
            ("bus/event_source/devices/kprobe/type", "6"),
            ("bus/event_source/devices/uprobe/type", "7"),
            ("bus/event_source/devices/armv8_pmuv3/type", "8"),
            ("bus/event_source/devices/armv8_pmuv3/cpus", "0-1"),
            ("bus/event_source/devices/uncore_imc_0/type", "9"),
            ("bus/event_source/devices/uncore_imc_0/cpumask", "0"),
            ("bus/event_source/devices/intel_pt/type", "10"),
            ("kernel/tracing/uprobe_events", "p:uprobes/login /bin/login:0x10\n"),
            ("kernel/tracing/kprobe_events", "r16:kprobes/opened do_sys_open\n"),
            ("kernel/tracing/events/ftrace/function/id", "1\n"),
            ("kernel/tracing/events/uprobes/login/id", "2000\n"),
            ("kernel/tracing/events/kprobes/opened/id", "2001\n"),
        ] {
            let path = sys.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        use EventType::*;
        let by_type: Vec<_> = (0..12).map(|perf_type| event_type(perf_type, 2)).collect();
        let fixed = [Core, Software, Tracepoint, Core, Core, Breakpoint];
        assert_eq!(by_type, [fixed, [Probe, Probe, Core, Package, Other, Other]].concat());
        assert_eq!(event_type(SOFTWARE, 10), Other);
        let by_id = [1, 300, 2000, 2001].map(|id| event_type(TRACEPOINT, id));
        assert_eq!(by_id, [Probe, Tracepoint, Probe, Probe]);
    }
}
