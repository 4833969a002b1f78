//! The portable client library, over the real controller and a fake Zircon.

mod read;
mod session;
mod spec;
#[cfg(target_arch = "x86_64")]
mod tool;

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
// Only `tool` needs it, and GN refuses a dependency that is not used.
#[cfg(not(target_arch = "x86_64"))]
use tempfile as _;

/// Runs the same cases every time.
fn seeded() -> TestRunner {
    let config = Config { failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
