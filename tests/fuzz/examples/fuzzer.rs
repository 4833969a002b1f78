//! Runs the target that `FUZZ_TARGET` names under libFuzzer, after putting its seeds in the
//! directory that `FUZZ_CORPUS` names. `tools/fuzz` builds and starts it.

#![no_main]

use fuzz_targets::{seeds, Target, TARGETS};
use std::sync::OnceLock;

static TARGET: OnceLock<Target> = OnceLock::new();

fn choose() {
    let (name, corpus) =
        (std::env::var("FUZZ_TARGET").unwrap(), std::env::var("FUZZ_CORPUS").unwrap());
    let Some(&(_, target)) = TARGETS.iter().find(|(known, _)| *known == name) else {
        eprintln!("there is no target {name:?}; choose from {:?}", TARGETS.map(|(name, _)| name));
        std::process::exit(2);
    };
    for (number, seed) in seeds(&name).iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
    TARGET.get_or_init(|| target);
}

libfuzzer_sys::fuzz_target!(init: choose(), |bytes: &[u8]| TARGET.get().unwrap()(bytes));
