//! Counts two regions of this program: `cargo run --example region [EVENTS]`.

use perfmon::linux::Counters;
use perfmon::Refusal;
use std::hint::black_box;
use std::process::ExitCode;

fn count(events: &str) -> Result<(), Refusal> {
    let mut counters = Counters::open(events)?;

    let region = counters.begin()?;
    let mut numbers: Vec<u32> = (0..1_000_000u32).map(|n| n.wrapping_mul(2_654_435_761)).collect();
    let counts = region.end()?;
    println!("Filling\n{counts}");

    let region = counters.begin()?;
    black_box(&mut numbers).sort_unstable();
    let counts = region.end()?;
    println!("Sorting\n{counts}");
    Ok(())
}

fn main() -> ExitCode {
    let events = std::env::args().nth(1);
    match count(events.as_deref().unwrap_or("task-clock,page-faults,instructions")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(refusal) => {
            eprintln!("region: {refusal}");
            ExitCode::FAILURE
        }
    }
}
