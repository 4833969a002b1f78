//! The portable client library, over the real controller and a fake Zircon.

mod read;
mod session;
mod spec;
#[cfg(target_arch = "x86_64")]
mod tool;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
