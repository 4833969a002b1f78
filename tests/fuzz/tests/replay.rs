//! Replays each target's seeds, which include everything that fuzzing has found.

use fuzz_targets::{seeds, TARGETS};

#[test]
fn no_seed_breaks_its_target() {
    for (name, target) in TARGETS {
        let seeds = seeds(name);
        assert!(!seeds.is_empty(), "{name} has no seeds");
        seeds.iter().for_each(|seed| target(seed));
    }
}
