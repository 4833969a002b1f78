//! A simulated machine's `sys` and `proc`.

use super::drivers::generic;
use super::machines::{Core, Driver, Id, Machine, Pmu};
use std::fs;
use std::ops::Range;
use std::path::Path;

/// What describes no hardware comes from the real machine.
const REAL: [&str; 8] = [
    "proc/stat",
    "proc/meminfo",
    "proc/net",
    "proc/diskstats",
    "proc/sys/kernel/perf_event_paranoid",
    "proc/sys/kernel/kptr_restrict",
    "sys/kernel",
    "sys/block",
];
const GENERIC: [&str; 10] = [
    "cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const ARM_EVENTS: &str = "01 l1i_cache_refill 02 l1i_tlb_refill 03 l1d_cache_refill 04 l1d_cache \
    05 l1d_tlb_refill 08 inst_retired 09 exc_taken 0a exc_return 10 br_mis_pred 11 cpu_cycles \
    12 br_pred 13 mem_access 14 l1i_cache 15 l1d_cache_wb 16 l2d_cache 17 l2d_cache_refill \
    18 l2d_cache_wb 19 bus_access 1b inst_spec 1d bus_cycles 21 br_retired 22 br_mis_pred_retired \
    23 stall_frontend 24 stall_backend 25 l1d_tlb 26 l1i_tlb 2a l3d_cache_refill 2b l3d_cache \
    2d l2d_tlb_refill 2f l2d_tlb 34 dtlb_walk 35 itlb_walk 36 ll_cache_rd 37 ll_cache_miss_rd \
    39 l1d_cache_lmiss_rd 3a op_retired 3b op_spec 3c stall 3d stall_slot_backend \
    3e stall_slot_frontend 3f stall_slot";
const TOPDOWN: [&str; 8] = [
    "retiring",
    "bad-spec",
    "fe-bound",
    "be-bound",
    "heavy-ops",
    "br-mispredict",
    "fetch-lat",
    "mem-bound",
];

fn write(directory: &Path, file: &str, text: impl ToString) {
    let path = directory.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.to_string() + "\n").unwrap();
}

fn list(cpus: Range<u32>) -> String {
    perfmon_linux::format_cpu_list(&Vec::from_iter(cpus))
}

pub fn build(machine: &Machine, root: &Path) {
    write(root, "proc/sys/kernel/nmi_watchdog", u8::from(machine.has("watchdog")));
    write(root, "proc/sys/kernel/perf_event_max_sample_rate", machine.max_sample_rate());
    if machine.has("mediated") {
        write(root, "sys/class/misc/kvm/dev", "10:232");
    }
    let devices = root.join("sys/bus/event_source/devices");
    write(&devices, "software/type", 1);
    write(&devices, "tracepoint/type", 2);
    machine.pmus.iter().for_each(|pmu| describe_pmu(machine, pmu, &devices.join(pmu.name)));
    describe_cpus(machine, root);
    for path in REAL {
        std::os::unix::fs::symlink(Path::new("/").join(path), root.join(path)).unwrap();
    }
}

fn describe_cpus(machine: &Machine, root: &Path) {
    let (system, all) = (root.join("sys/devices/system/cpu"), 0..machine.cpus);
    write(&system, "possible", list(all.clone()));
    write(&system, "online", list(all.clone()));
    write(&system, "present", list(if machine.has("cpu-added") { 0..1 } else { all }));
    write(&system, "smt/active", u8::from(machine.has_smt));
    let threads = if machine.has_smt { 2 } else { 1 };
    let mut cpuinfo = String::new();
    for (pmu, cpu) in
        machine.core_pmus().flat_map(|pmu| pmu.cpus.clone().map(move |cpu| (pmu, cpu)))
    {
        let (own, core) = (system.join(format!("cpu{cpu}")), cpu / threads);
        write(&own, "topology/physical_package_id", 0);
        write(&own, "topology/core_id", core);
        write(&own, "topology/thread_siblings_list", list(core * threads..(core + 1) * threads));
        cpuinfo += &format!("processor\t: {cpu}\n");
        cpuinfo += &match pmu.id {
            Id::X86 { vendor, family, model, stepping } => format!(
                "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
                 model name\t: Simulated CPU\nstepping\t: {stepping}\nbogomips\t: 4000.00\n\
                 flags\t\t: fpu{}\n\n",
                if pmu.is_virtual { " hypervisor" } else { "" }
            ),
            Id::Midr(midr) => {
                write(&own, "regs/identification/midr_el1", format!("{midr:#018x}"));
                format!(
                    "CPU implementer\t: {:#x}\nCPU architecture: 8\nCPU variant\t: {:#x}\n\
                     CPU part\t: {:#05x}\nCPU revision\t: {}\n\n",
                    midr >> 24,
                    midr >> 20 & 0xf,
                    midr >> 4 & 0xfff,
                    midr & 0xf
                )
            }
        };
    }
    write(root, "proc/cpuinfo", cpuinfo.trim_end());
}

fn describe_pmu(machine: &Machine, pmu: &Pmu, directory: &Path) {
    let event = |name: &str, terms: &str| write(directory, &format!("events/{name}"), terms);
    let formats = |formats: &str| {
        for (term, bits) in formats.split(' ').filter_map(|format| format.split_once('=')) {
            write(directory, &format!("format/{term}"), bits);
        }
    };
    write(directory, "type", pmu.perf_type);
    if pmu.name != "cpu" {
        let file = if pmu.core == Core::MemoryController { "cpumask" } else { "cpus" };
        write(directory, file, list(pmu.cpus.clone()));
    }
    match pmu.core.driver() {
        driver @ (Driver::Intel | Driver::Amd) => {
            formats("umask=config:8-15 edge=config:18 inv=config:23 cmask=config:24-31");
            formats(match driver {
                Driver::Amd => "event=config:0-7,32-35",
                _ => "event=config:0-7 pc=config:19 offcore_rsp=config1:0-63 ldlat=config1:0-15 frontend=config1:0-23",
            });
            write(directory, "caps/max_precise", pmu.max_precise());
            if pmu.branches() > 0 {
                write(directory, "caps/branches", pmu.branches());
            }
            for (config, name) in (0..).zip(GENERIC) {
                if let Ok(code) = generic(pmu.core, config) {
                    let (number, umask) = (code & 0xff | code >> 32 << 8, code >> 8 & 0xff);
                    event(name, &format!("event={number:#04x},umask={umask:#04x}"));
                }
            }
        }
        Driver::Arm => {
            formats("event=config:0-15 long=config1:0 rdpmc=config1:1");
            let slots =
                if machine.advertises(pmu.core, 0x3f) { pmu.core.width() as u32 } else { 0 };
            write(directory, "caps/slots", format!("{slots:#010x}"));
            for pair in Vec::from_iter(ARM_EVENTS.split_whitespace()).chunks(2) {
                if machine.advertises(pmu.core, u64::from_str_radix(pair[0], 16).unwrap()) {
                    event(pair[1], &format!("event=0x00{}", pair[0]));
                }
            }
        }
        Driver::Apple => {
            formats("event=config:0-7");
            event("cycles", "event=0x0002");
            event("instructions", "event=0x008c");
        }
        Driver::Uncore => {
            formats("event=config:0-7 umask=config:8-15");
            for (name, terms) in
                [("read", "event=0x05,umask=0xcf"), ("write", "event=0x05,umask=0xf0")]
            {
                event(&format!("cas_count_{name}"), terms);
                event(&format!("cas_count_{name}.scale"), "6.103515625e-5");
                event(&format!("cas_count_{name}.unit"), "MiB");
            }
        }
    }
    match pmu.core {
        Core::Skylake if !pmu.is_virtual => {
            formats("any=config:21");
            event("topdown-slots-issued", "event=0xe,umask=0x1");
            event("topdown-slots-retired", "event=0xc2,umask=0x2");
            event("topdown-fetch-bubbles", "event=0x9c,umask=0x1");
            event("topdown-total-slots", "event=0x3c,umask=0x0,any=1");
            event("topdown-total-slots.scale", "2");
            event("topdown-recovery-bubbles", "event=0xd,umask=0x1,cmask=1,any=1");
            event("topdown-recovery-bubbles.scale", "2");
        }
        Core::GoldenCove => {
            event("slots", "event=0x00,umask=0x4");
            for (umask, name) in (0x80..).zip(TOPDOWN) {
                event(&format!("topdown-{name}"), &format!("event=0x00,umask={umask:#x}"));
            }
        }
        Core::Gracemont => {
            for (number, name) in [0xc2, 0x73, 0x71, 0x74].into_iter().zip(TOPDOWN) {
                event(&format!("topdown-{name}"), &format!("event={number:#x},umask=0x0"));
            }
        }
        _ => {}
    }
}
