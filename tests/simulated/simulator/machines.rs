//! The simulated machines, and the options that vary them.

use std::ops::Range;

/// Every machine with a PMU. `no-pmu` is there too.
pub const MACHINES: [&str; 11] = [
    "skylake",
    "sapphire-rapids",
    "alder-lake",
    "zen3",
    "zen4",
    "neoverse-n1",
    "neoverse-v1",
    "neoverse-n2",
    "neoverse-v2",
    "apple-m1",
    "small-vm",
];

const OPTIONS: [&str; 10] = [
    // The NMI watchdog keeps a counter.
    "watchdog",
    // Linux 6.1 or 5.10, in place of 6.12.
    "linux-6.1",
    "linux-5.10",
    // The kernel has lowered `perf_event_max_sample_rate` to 250.
    "slow-samples",
    // All CPUs but the first are added just after the counters are opened.
    "cpu-added",
    // An Arm guest, from which KVM hides the events of stalled slots.
    "kvm-guest",
    // A host that hands its PMU to guests whole.
    "mediated",
    // Every hardware counter counts 5% too much.
    "miscounts",
    // The counters do not interrupt.
    "no-interrupts",
    // Precise samples land as far off as others.
    "skids",
];

/// What a PMU is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    Skylake,
    GoldenCove,
    Gracemont,
    Zen3,
    Zen4,
    NeoverseN1,
    NeoverseV1,
    EarlyNeoverseN2,
    NeoverseV2,
    AppleM1,
    MemoryController,
}

impl Core {
    /// The issue slots in a cycle.
    pub fn width(self) -> f64 {
        match self {
            Self::Skylake | Self::NeoverseN1 => 4.0,
            Self::Gracemont | Self::EarlyNeoverseN2 => 5.0,
            Self::GoldenCove | Self::Zen3 | Self::Zen4 => 6.0,
            _ => 8.0,
        }
    }

    pub fn driver(self) -> Driver {
        match self {
            Self::Skylake | Self::GoldenCove | Self::Gracemont => Driver::Intel,
            Self::Zen3 | Self::Zen4 => Driver::Amd,
            Self::AppleM1 => Driver::Apple,
            Self::MemoryController => Driver::Uncore,
            _ => Driver::Arm,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    Intel,
    Amd,
    Arm,
    Apple,
    Uncore,
}

/// How a CPU identifies itself.
#[derive(Clone, Copy)]
pub enum Id {
    X86 { vendor: &'static str, family: u32, model: u32, stepping: u32 },
    Midr(u32),
}

pub struct Pmu {
    pub name: &'static str,
    pub perf_type: u32,
    pub core: Core,
    pub id: Id,
    pub cpus: Range<u32>,
    /// The programmable counters.
    pub counters: u32,
    /// Whether it lacks fixed counters, precise samples, branch records and any-thread events.
    pub is_virtual: bool,
}

impl Pmu {
    /// The depth of its branch records.
    pub fn branches(&self) -> u32 {
        match self.core {
            _ if self.is_virtual => 0,
            Core::Skylake | Core::GoldenCove | Core::Gracemont => 32,
            Core::Zen4 => 16,
            _ => 0,
        }
    }

    /// As `caps/max_precise` gives it, which leaves out AMD's IBS.
    pub fn max_precise(&self) -> u64 {
        if self.core.driver() == Driver::Intel && !self.is_virtual {
            3
        } else {
            0
        }
    }
}

pub struct Machine {
    pub pmus: Vec<Pmu>,
    /// As many as the real machine has.
    pub cpus: u32,
    pub has_smt: bool,
    options: Vec<String>,
}

impl Machine {
    /// `words` are a machine's name and then its options, as in `skylake watchdog`. Where there are
    /// two core types, the first half of the CPUs are of the first.
    pub fn new(words: &str, cpus: u32) -> Self {
        let mut words = words.split_whitespace();
        let name = words.next().unwrap();
        let options = Vec::from_iter(words.map(String::from));
        assert!(options.iter().all(|option| OPTIONS.contains(&&**option)), "{options:?}");

        let intel =
            |model, stepping| Id::X86 { vendor: "GenuineIntel", family: 6, model, stepping };
        let amd = |model| Id::X86 { vendor: "AuthenticAMD", family: 25, model, stepping: 1 };
        let pmu = |name, perf_type, core, id, counters| Pmu {
            name,
            perf_type,
            core,
            id,
            cpus: 0..cpus,
            counters,
            is_virtual: false,
        };
        let arm = |core, midr| vec![pmu("armv8_pmuv3_0", 8, core, Id::Midr(midr), 6)];
        let halves = |first, second| {
            vec![Pmu { cpus: 0..cpus / 2, ..first }, Pmu { cpus: cpus / 2..cpus, ..second }]
        };
        let pmus = match name {
            "skylake" => vec![pmu("cpu", 4, Core::Skylake, intel(0x5e, 3), 4)],
            "sapphire-rapids" => vec![
                pmu("cpu", 4, Core::GoldenCove, intel(0x8f, 8), 8),
                Pmu {
                    cpus: 0..1,
                    ..pmu("uncore_imc_0", 20, Core::MemoryController, intel(0x8f, 8), 4)
                },
            ],
            "alder-lake" => halves(
                pmu("cpu_core", 4, Core::GoldenCove, intel(0x97, 2), 8),
                pmu("cpu_atom", 10, Core::Gracemont, intel(0x97, 2), 6),
            ),
            "zen3" => vec![pmu("cpu", 4, Core::Zen3, amd(0x01), 6)],
            "zen4" => vec![pmu("cpu", 4, Core::Zen4, amd(0x11), 6)],
            "neoverse-n1" => arm(Core::NeoverseN1, 0x413f_d0c1),
            "neoverse-v1" => arm(Core::NeoverseV1, 0x411f_d401),
            "neoverse-n2" => arm(Core::EarlyNeoverseN2, 0x410f_d490),
            "neoverse-v2" => arm(Core::NeoverseV2, 0x410f_d4f0),
            "apple-m1" => halves(
                pmu("apple_icestorm_pmu", 8, Core::AppleM1, Id::Midr(0x611f_0221), 8),
                pmu("apple_firestorm_pmu", 9, Core::AppleM1, Id::Midr(0x611f_0231), 8),
            ),
            "small-vm" => {
                vec![Pmu { is_virtual: true, ..pmu("cpu", 4, Core::Skylake, intel(0x55, 7), 2) }]
            }
            "no-pmu" => Vec::new(),
            _ => panic!("there is no simulated machine called {name}"),
        };
        Self { pmus, cpus, has_smt: name == "skylake", options }
    }

    pub fn has(&self, option: &str) -> bool {
        assert!(OPTIONS.contains(&option));
        self.options.iter().any(|own| own == option)
    }

    pub fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.core != Core::MemoryController)
    }

    pub fn max_sample_rate(&self) -> u64 {
        if self.has("slow-samples") {
            250
        } else {
            100_000
        }
    }

    /// Whether an Arm core says that it has the common event `code`.
    pub fn advertises(&self, core: Core, code: u64) -> bool {
        match code {
            0x39..=0x3f if core == Core::NeoverseN1 => false,
            0x3d..=0x3f => !self.has("kvm-guest"),
            _ => true,
        }
    }
}
