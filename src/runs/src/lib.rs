//! The rules of `cpuperf stat` and `cpuperf compare`: how a run ended, what many runs amount to,
//! and whether one command is worse than another. Nothing here starts a process or prints.
//!
//! This crate serves the `cpuperf` tool. To build on cpuperf, use `perfmon`.

#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod ending;

mod comparison;
mod results;
mod schedule;
mod series;
mod statistics;
mod threshold;

pub use comparison::{Row, Section};
pub use results::{CommandResults, Measure, Results, Shell, PEAK_MEMORY, WALL_TIME};
pub use schedule::{Schedule, Turn};
pub use series::Series;
pub use statistics::{Change, Summary, MOST_RUNS};
pub use threshold::{Concern, Finding, Threshold, Verdict};
