//! Measures each of cpuperf's performance targets beside its yardstick, and prints the ratios.
//!
//! `cargo bench [-- GROUP...]` needs perf, python3 and an otherwise idle machine.
//! `docs/performance.md` describes the method.

mod commands;
mod lab;
mod library;
mod scaling;

use lab::Lab;

type Group = (&'static str, fn(&Lab));

// Peak memory is measured first, while this process is still smaller than what it launches.
const GROUPS: [Group; 9] = [
    ("stat", commands::stat),
    ("service", commands::service),
    ("record", commands::record),
    ("overhead", commands::overhead),
    ("size", commands::size),
    ("report", commands::report),
    ("scaling", scaling::scaling),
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
            let before = ticks();
            measure(&lab);
            let [ran, stolen] = [0, 1].map(|kind| ticks()[kind] - before[kind]);
            if stolen > 0.05 * (ran + stolen) {
                let percent = 100.0 * stolen / (ran + stolen);
                println!("| Disturbed: the host took {percent:.0}% of `{name}`'s time | | | | |");
            }
        }
    }
}

/// How long this machine has run, and how long it has waited for a hypervisor to let it.
fn ticks() -> [f64; 2] {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let mut fields = stat.split_whitespace().skip(1).map(|field| field.parse::<f64>().unwrap());
    let [user, nice, system, _idle, _iowait, irq, softirq, steal] =
        std::array::from_fn(|_| fields.next().unwrap());
    [user + nice + system + irq + softirq, steal]
}
