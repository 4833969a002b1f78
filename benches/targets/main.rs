//! Measures each of cpuperf's performance targets beside its yardstick, and prints the ratios.
//!
//! `cargo bench [-- GROUP...]` needs perf, python3 and an otherwise idle machine.
//! `docs/performance.md` describes the method.

mod commands;
mod growth;
mod lab;
mod library;
mod monitor;
mod perf_data;
mod probes;
mod scaling;
mod top;
mod wall;

use lab::Lab;
use procfs::{CpuTime, CurrentSI, KernelStats};

type Group = (&'static str, fn(&Lab));

// Peak memory is measured first, while this process is still smaller than what it launches.
const GROUPS: [Group; 16] = [
    ("stat", commands::stat),
    ("service", commands::service),
    ("record", commands::record),
    ("overhead", commands::overhead),
    ("crowd", commands::crowd),
    ("size", commands::size),
    ("report", commands::report),
    ("perf-data", perf_data::perf_data),
    ("scaling", scaling::scaling),
    ("growth", growth::growth),
    ("probes", probes::probes),
    ("monitor", monitor::monitor),
    ("wall", wall::wall),
    ("top", top::top),
    ("region", library::region),
    ("decode", library::decode),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = GROUPS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no group {unknown:?}; choose from {}", names.join(", "));
        std::process::exit(2);
    }
    let lab = Lab::new();
    println!("| Measure | Ours | Yardstick | Result | Target |\n|---|--:|--:|--:|---|");
    for (name, measure) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            let (ran_before, stolen_before) = ticks();
            measure(&lab);
            let (ran_after, stolen_after) = ticks();
            let (ran, stolen) = (ran_after - ran_before, stolen_after - stolen_before);
            if stolen > 0.05 * (ran + stolen) {
                let percent = 100.0 * stolen / (ran + stolen);
                println!("| Disturbed: the host took {percent:.0}% of `{name}`'s time | | | | |");
            }
        }
    }
}

/// How long this machine has run, and how long it has waited for a hypervisor to let it.
fn ticks() -> (f64, f64) {
    let CpuTime { user, nice, system, irq, softirq, steal, .. } =
        KernelStats::current().unwrap().total;
    let ran = user + nice + system + irq.unwrap() + softirq.unwrap();
    (ran as f64, steal.unwrap() as f64)
}
