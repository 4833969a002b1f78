//! How far a sample may be from the instruction that caused it.

use crate::analysis::Weight;
use crate::model::{Attribution, Facts};

/// A sentence on where the counts of `weight` land, relative to their causes.
pub fn skid(facts: &Facts, weight: Weight) -> String {
    let index = if let Weight::Event(index) = weight { index } else { 0 };
    let Some(event) = facts.events.get(index) else { return String::new() };
    let name = event.name.split(':').next().unwrap_or_default();
    let place = match (event.attribution, event.precision) {
        (Attribution::Follower, _) => {
            "is charged to the next sample, which may be a whole period after its cause"
        }
        (_, Some(0)) => {
            "is not precise: a sample lands from one to dozens of instructions after its cause; \
             `:pp` asks for better"
        }
        (_, Some(1)) => "has constant skid: a sample lands on the instruction after its cause",
        (_, Some(_)) => "is precise: a sample lands on its cause",
        _ if name.ends_with("-clock") => {
            "is a timer: a slow instruction's samples mostly land on the one after it"
        }
        _ if name.ends_with("faults") => "is exact: a sample lands on the instruction that faulted",
        _ if name == "call" => "is exact: a sample lands on the function's first instruction",
        _ if name == "mem" => {
            "lands on the instruction that made the access, or on x86 the one after"
        }
        _ => "has unknown skid: a sample may land some instructions after its cause",
    };
    format!("{} {place}", event.name)
}
