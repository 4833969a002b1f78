//! The events that `perf_event_open` defines on every machine, under perf's names.

use super::builtin::{TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_SOFTWARE};
use super::Class;
use perfmon_abi::buffer::ThreadState;

/// A software event. Its `config` is its place in [`SOFTWARE`].
pub(super) struct Software {
    /// The usual name, then its aliases.
    pub names: &'static [&'static str],
    pub class: Class,
    pub description: &'static str,
}

#[rustfmt::skip]
pub(super) const SOFTWARE: [Software; 12] = {
    const fn event(names: &'static [&'static str], class: Class, description: &'static str) -> Software {
        Software { names, class, description }
    }
    use Class::{Clock, InKernel, Software as Charged};
    [
        event(&["cpu-clock", "PERF_COUNT_SW_CPU_CLOCK"], Clock, "Time on a CPU, by that CPU's timer"),
        event(&["task-clock", "PERF_COUNT_SW_TASK_CLOCK"], Clock, "CPU time used by the measured threads"),
        event(&["page-faults", "faults", "PERF_COUNT_SW_PAGE_FAULTS"], Charged, "Page faults"),
        event(&["context-switches", "cs", "PERF_COUNT_SW_CONTEXT_SWITCHES"], InKernel, "Times that a thread left its CPU"),
        event(&["cpu-migrations", "migrations", "PERF_COUNT_SW_CPU_MIGRATIONS"], InKernel, "Times that a thread moved to another CPU"),
        event(&["minor-faults", "PERF_COUNT_SW_PAGE_FAULTS_MIN"], Charged, "Page faults served from memory"),
        event(&["major-faults", "PERF_COUNT_SW_PAGE_FAULTS_MAJ"], Charged, "Page faults that waited for I/O"),
        event(&["alignment-faults", "PERF_COUNT_SW_ALIGNMENT_FAULTS"], Charged, "Unaligned accesses that the kernel completed"),
        event(&["emulation-faults", "PERF_COUNT_SW_EMULATION_FAULTS"], Charged, "Instructions that the kernel emulated"),
        event(&["dummy"], Charged, "A placeholder that never counts"),
        event(&["bpf-output"], InKernel, "Records that a BPF program writes"),
        event(&["cgroup-switches"], InKernel, "Switches to a thread of another cgroup"),
    ]
};

/// The software event called `name`, and its `config`.
pub(super) fn software(name: &str) -> Option<(u64, &'static Software)> {
    (0..).zip(&SOFTWARE).find(|(_, event)| is_one_of(name, event.names))
}

/// The events that the controller works out from context switches: name, state and description.
pub(super) const WAITS: [(&str, ThreadState, &str); 2] = [
    ("blocked", ThreadState::Blocked, "Time that threads waited for something other than a CPU"),
    ("preempted", ThreadState::Preempted, "Time that threads could have run, and had no CPU"),
];

/// The state whose time the event `name` is.
pub(crate) fn wait(name: &str) -> Option<ThreadState> {
    WAITS.iter().find(|(known, ..)| is_one_of(name, &[*known])).map(|&(_, state, _)| state)
}

/// An event that the kernel maps to whatever the core's PMU has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Generic {
    pub perf_type: u32,
    pub config: u64,
}

/// Names and descriptions, in `config` order.
const HARDWARE: [(&[&str], &str); 10] = [
    (&["cycles", "cpu-cycles"], "Core clock cycles"),
    (&["instructions"], "Instructions retired"),
    (&["cache-references"], "Cache accesses: usually the last level on x86, level 1 on Arm"),
    (&["cache-misses"], "Misses of the cache that cache-references counts"),
    (&["branches", "branch-instructions"], "Branches retired"),
    (&["branch-misses"], "Mispredicted branches"),
    (&["bus-cycles"], "Bus clock cycles"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles with nothing to issue"),
    (&["stalled-cycles-backend", "idle-cycles-backend"], "Cycles in which nothing could issue"),
    (&["ref-cycles"], "Cycles at a fixed rate, whatever the core's frequency"),
];

/// A cache's names, its description, and how many of [`OPERATIONS`] apply, as a mask.
const CACHES: [(&[&str], &str, u8); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], "Level-1 data cache", 0b111),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], "Level-1 instruction cache", 0b101),
    (&["LLC", "L2"], "Last-level cache", 0b111),
    (&["dTLB", "d-tlb", "Data-TLB"], "Data TLB", 0b111),
    (&["iTLB", "i-tlb", "Instruction-TLB"], "Instruction TLB", 0b001),
    (&["branch", "bpu", "btb", "bpc"], "Branch predictor", 0b001),
    (&["node"], "Local memory node", 0b111),
];
/// The singular, the plural, then aliases.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

impl Generic {
    pub const DTLB_LOADS: Self = Self { perf_type: TYPE_HW_CACHE, config: 3 };

    /// The hardware or cache event called `name`.
    pub fn named(name: &str) -> Option<Self> {
        match (0..).zip(HARDWARE).find(|(_, (names, _))| is_one_of(name, names)) {
            Some((config, _)) => Some(Self { perf_type: TYPE_HARDWARE, config }),
            None => Self::cache_named(name),
        }
    }

    /// `CACHE-OPERATION-RESULT`, where a missing operation is loads and a missing result accesses.
    fn cache_named(name: &str) -> Option<Self> {
        let name = format!("-{name}");
        let (cache, rest) = take_word(&name, CACHES.map(|cache| cache.0))?;
        let (operation, rest) = take_word(rest, OPERATIONS).unwrap_or((0, rest));
        let (result, rest) = take_word(rest, RESULTS).unwrap_or((0, rest));
        (rest.is_empty() && CACHES[cache].2 >> operation & 1 == 1).then_some(Self {
            perf_type: TYPE_HW_CACHE,
            config: (cache | operation << 8 | result << 16) as u64,
        })
    }

    /// Every event's names, the usual one first, and its description.
    pub fn all() -> Vec<(Vec<String>, String)> {
        let mut all: Vec<_> = HARDWARE
            .iter()
            .map(|(names, text)| (names.iter().map(|&n| n.into()).collect(), text.to_string()))
            .collect();
        for (names, text, mask) in CACHES {
            for (_, words) in OPERATIONS.iter().enumerate().filter(|(i, _)| mask >> i & 1 == 1) {
                let (cache, one, many) = (names[0], words[0], words[1]);
                all.push((vec![format!("{cache}-{many}")], format!("{text}: {many}")));
                let misses = format!("{cache}-{one}-misses");
                all.push((vec![misses], format!("{text}: {many} that missed")));
            }
        }
        all
    }
}

/// The usual name of the event with this `type` and `config`, if every machine has it.
pub fn generic_event_name(perf_type: u32, config: u64) -> Option<String> {
    if perf_type == TYPE_SOFTWARE {
        return Some(SOFTWARE.get(usize::try_from(config).ok()?)?.names[0].into());
    }
    let mut names = Generic::all().into_iter().map(|(mut names, _)| names.swap_remove(0));
    names.find(|name| Generic::named(name) == Some(Generic { perf_type, config }))
}

/// Takes `-WORD` off the front of `text`, and says which of `choices` the word is in.
fn take_word<'a, const N: usize>(text: &'a str, choices: [&[&str]; N]) -> Option<(usize, &'a str)> {
    let text = text.strip_prefix('-')?;
    choices.iter().enumerate().find_map(|(index, words)| {
        words.iter().find_map(|word| {
            let (head, rest) = text.split_at_checked(word.len())?;
            let whole = rest.is_empty() || rest.starts_with('-');
            (whole && head.eq_ignore_ascii_case(word)).then_some((index, rest))
        })
    })
}

fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}
