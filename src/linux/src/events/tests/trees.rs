//! What Linux 6.12's drivers put in sysfs. Types other than 4 differ from boot to boot.

use super::Tree;
use crate::events::parse_cpu_list;

const X86_FORMAT: &str = "
    format/umask config:8-15
    format/edge config:18
    format/inv config:23
    format/cmask config:24-31";
const INTEL_CORE: &str = "
    format/event config:0-7
    format/pc config:19
    format/offcore_rsp config1:0-63
    format/ldlat config1:0-15
    events/cpu-cycles event=0x3c
    events/instructions event=0xc0
    events/cache-references event=0x2e,umask=0x4f
    events/cache-misses event=0x2e,umask=0x41
    events/branch-instructions event=0xc4
    events/branch-misses event=0xc5
    events/ref-cycles event=0x00,umask=0x03";
const POWER: &str = "
    cpumask 0
    format/event config:0-7
    events/energy-pkg event=0x02
    events/energy-pkg.scale 2.3283064365386962890625e-10
    events/energy-pkg.unit Joules";
const MSR: &str = "
    format/event config:0-63
    events/tsc event=0x00
    events/cpu_thermal_margin event=0x07
    events/cpu_thermal_margin.unit C
    events/cpu_thermal_margin.snapshot 1";
const PMUV3: &str = "
    format/event config:0-15
    format/long config1:0
    format/threshold config1:5-16
    events/l1d_cache_refill event=0x0003
    events/l1d_cache event=0x0004
    events/inst_retired event=0x0008
    events/br_mis_pred event=0x0010
    events/cpu_cycles event=0x0011";

fn common(online: &str) -> Tree {
    let tree = Tree::new(online);
    tree.pmu("software", 1, &[]).pmu("tracepoint", 2, &[]).pmu("breakpoint", 5, &[]);
    tree.pmu("kprobe", 20, &["format/retprobe config:0"]).pmu("uprobe", 21, &[]);
    tree
}

fn x86(online: &str, vendor: &str, family: u32, model: u32) -> Tree {
    let tree = common(online);
    let cpu = |cpu| {
        format!(
            "processor\t: {cpu}\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
             model name\t: A CPU\n\n"
        )
    };
    tree.file("proc/cpuinfo", &String::from_iter(parse_cpu_list(online).unwrap().iter().map(cpu)));
    tree.pmu("power", 11, &[POWER]).pmu("msr", 9, &[MSR]);
    tree
}

/// A machine with no PMU. Each cluster is its CPUs, implementer and part.
pub fn arm(online: &str, clusters: &[(&str, u8, u16)]) -> Tree {
    let tree = common(online);
    let mut cpuinfo = String::new();
    for (cpus, implementer, part) in clusters {
        for cpu in parse_cpu_list(cpus).unwrap() {
            cpuinfo += &format!(
                "processor\t: {cpu}\nBogoMIPS\t: 48.00\nCPU implementer\t: {implementer:#04x}\n\
                 CPU architecture: 8\nCPU part\t: {part:#05x}\nCPU revision\t: 4\n\n"
            );
        }
    }
    tree.file("proc/cpuinfo", &(cpuinfo + "Hardware\t: A board"));
    tree
}

/// Its CPUID withholds the architectural reference cycles, so it has no `bus-cycles`.
pub fn skylake() -> Tree {
    let tree = x86("0-7", "GenuineIntel", 6, 0x5e);
    let own = "
        caps/branches 32
        format/any config:21
        format/frontend config1:0-23
        events/mem-loads event=0xcd,umask=0x1,ldlat=3
        events/topdown-total-slots event=0x3c,umask=0x0,any=1
        events/topdown-total-slots.scale 2";
    let memory = "
        cpumask 0
        format/event config:0-7
        events/clockticks event=0x00
        events/data_reads event=0x01
        events/data_reads.scale 6.103515625e-5
        events/data_reads.unit MiB
        events/io_requests event=0x05
        events/io_requests.scale 6.103515625e-5
        events/io_requests.unit MiB";
    let cbox = "
        cpumask 0
        format/event config:0-7
        format/umask config:8-15
        events/clockticks event=0xff,umask=0x00";
    tree.pmu("cpu", 4, &[X86_FORMAT, INTEL_CORE, own]).pmu("uncore_imc", 12, &[memory]);
    tree.pmu("uncore_cbox_0", 13, &[cbox]).pmu("uncore_cbox_1", 14, &[cbox]);
    tree
}

pub fn alder_lake() -> Tree {
    let tree = x86("0-23", "GenuineIntel", 6, 0x97);
    let core = "
        cpus 0-15
        format/frontend config1:0-23
        events/slots event=0x00,umask=0x4
        events/topdown-retiring event=0x00,umask=0x80
        events/mem-loads event=0xcd,umask=0x1,ldlat=3";
    let atom = "
        cpus 16-23
        events/topdown-retiring event=0xc2,umask=0x0
        events/mem-loads event=0xd0,umask=0x5,ldlat=3";
    tree.pmu("cpu_core", 4, &[X86_FORMAT, INTEL_CORE, core]);
    tree.pmu("cpu_atom", 10, &[X86_FORMAT, INTEL_CORE, atom]);
    tree
}

pub fn zen() -> Tree {
    let tree = x86("0-15", "AuthenticAMD", 0x19, 0x61);
    let core = "
        format/event config:0-7,32-35
        events/cpu-cycles event=0x76
        events/instructions event=0xc0
        events/ref-cycles event=0x120,umask=0x01";
    let fabric = "
        cpumask 0
        format/event config:0-7,32-35,59-60
        format/umask config:8-15";
    let l3 = "
        cpumask 0,8
        format/event config:0-7
        format/umask config:8-15
        format/enallcores config:47
        format/threadmask config:56-57";
    tree.pmu("cpu", 4, &[X86_FORMAT, core]).pmu("amd_df", 12, &[fabric]).pmu("amd_l3", 13, &[l3]);
    tree.pmu("ibs_op", 14, &["format/cnt_ctl config:19"]);
    tree
}

pub fn rk3399() -> Tree {
    let tree = arm("0-5", &[("0-3", 0x41, 0xd03), ("4-5", 0x41, 0xd08)]);
    tree.pmu("armv8_cortex_a53", 8, &[PMUV3, "cpus 0-3\nevents/ld_retired event=0x0006"]);
    tree.pmu("armv8_cortex_a72", 9, &[PMUV3, "cpus 4-5\nevents/inst_spec event=0x001b"]);
    tree
}

/// Under ACPI, which gives the PMU a generic name.
pub fn neoverse() -> Tree {
    let tree = arm("0-159", &[("0-159", 0x41, 0xd40)]);
    let own = "
        cpus 0-159
        caps/slots 0x00000008
        events/stall_slot event=0x003f";
    let mesh = "
        format/type config:0-15
        format/eventid config:16-26
        format/wp_val config1:0-63
        format/wp_mask config2:0-63
        format/filter config3:8-15
        events/hnf_cache_miss type=0x5,eventid=0x1";
    tree.pmu("armv8_pmuv3_0", 8, &[PMUV3, own]).pmu("arm_spe_0", 9, &["cpumask 0-159"]);
    tree.pmu("arm_cmn_0", 10, &[mesh, "cpumask 0"]).pmu("arm_cmn_1", 11, &[mesh, "cpumask 80"]);
    tree
}

/// A 32-bit big.LITTLE board.
pub fn cci_400() -> Tree {
    let tree = arm("0-4", &[("0-1", 0x41, 0xc0f), ("2-4", 0x41, 0xc07)]);
    let core = "
        format/event config:0-7
        events/inst_retired event=0x08
        events/cpu_cycles event=0x11";
    let interconnect = "
        cpumask 2
        format/event config:0-4
        format/source config:5-7
        events/cycles config=0xff
        events/si_wrq_hs_any source=?,event=0xc";
    tree.pmu("armv7_cortex_a15", 6, &[core, "cpus 0-1"]);
    tree.pmu("armv7_cortex_a7", 7, &[core, "cpus 2-4"]).pmu("CCI_400_r1", 8, &[interconnect]);
    tree
}
