//! The portable client library, over the real controller and a fake Zircon.

mod read;
mod session;
mod spec;
mod tool;

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Runs the same cases every time.
fn seeded() -> TestRunner {
    let config = Config { failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
