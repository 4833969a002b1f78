//! Counter tracks in the Fuchsia trace format, which Perfetto opens.
//!
//! The layout is that of upstream's trace provider: category `cpu:perf`, a made-up process `cpu`,
//! and a thread for each CPU. `docs/specs.md` has the table.

mod capture;
mod recording;
mod threads;
mod writer;

pub use capture::write_capture;
pub use recording::write_profile;

/// Turns the amounts that one counter reports, as they come, into rates.
#[derive(Clone, Copy, Default)]
struct Intervals {
    /// When the present interval began; `None` until that is known.
    start: Option<u64>,
    amount: f64,
}

impl Intervals {
    /// Adds the `amount` reported at `time`, and gives the start and the amount per tick of the
    /// interval that it ends. If no time has passed, the amount goes to the next interval.
    fn add(&mut self, time: u64, amount: f64) -> Option<(u64, f64)> {
        self.amount += amount;
        if self.start.is_some_and(|start| time <= start) {
            return None;
        }
        let amount = std::mem::take(&mut self.amount);
        let start = self.start.replace(time)?;
        Some((start, amount / (time - start) as f64))
    }
}
