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
            measure(&lab);
        }
    }
}
