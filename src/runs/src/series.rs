//! One count over repeated runs.

use crate::statistics::Summary;
use perfmon::linux::Count;

/// The values that one count had in each run.
#[derive(Default)]
pub struct Series {
    worst: Option<Count>,
    values: Vec<f64>,
}

impl Series {
    /// Adds a run.
    pub fn add(&mut self, count: Count) {
        self.values.extend(count.value().map(f64::from));
        if self.worst.as_ref().is_none_or(|worst| shortfall(&count) > shortfall(worst)) {
            self.worst = Some(count);
        }
    }

    /// The count of the run that missed the most, whose gaps stand for all the runs, and the
    /// summary of the values. There is no summary if any run gave no value.
    pub fn finish(self) -> Option<(Count, Option<Summary>)> {
        let worst = self.worst?;
        let summary = Summary::of(&self.values).filter(|_| worst.value().is_ok());
        Some((worst, summary))
    }
}

fn shortfall(count: &Count) -> (bool, usize, f64) {
    (count.value().is_err(), count.gaps().len(), -count.running().unwrap_or(1.0))
}
