//! The centre and spread of repeated runs, and the change between two sets of them.
//!
//! Run times are skewed, and a few runs are far slower than the rest. A plain mean follows those
//! few, and a median wastes the others and moves in steps on small counts. So the centre is the 20%
//! trimmed mean, with Yuen's standard error, and the interval for a ratio of two is Fieller's.

#[cfg(test)]
mod tests;

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, OrderStatistics, Statistics};

/// The most runs that `-r` accepts.
pub const MOST_RUNS: i64 = 10_000;
/// The runs from which [`Summary::runs_wanted`] judges how many are needed.
pub(crate) const PILOT_RUNS: usize = 10;
/// One in this many runs is set aside at each end.
const TRIM_ONE_IN: usize = 5;
/// The standard error to aim for, over the centre. A change is then known to about 1%.
const WANTED_ERROR: f64 = 0.0035;
/// Far more than the error of a division, and far less than any real change.
const ROUNDING: f64 = 1e-12;

/// What some runs' values amount to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// How many values there are.
    pub runs: usize,
    /// The trimmed mean.
    pub centre: f64,
    /// The standard deviation of all the runs. One run has none.
    pub spread: Option<f64>,
    /// The lowest value.
    pub min: f64,
    /// The highest value.
    pub max: f64,
    /// How many runs lie far from the rest.
    pub outliers: usize,
    /// The centre's squared standard error, and its degrees of freedom.
    variance: f64,
    freedom: f64,
}

impl Summary {
    /// `None` if there are no values. They must be finite.
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (runs, min, max) = (sorted.len(), *sorted.first()?, *sorted.last()?);
        let trimmed = runs / TRIM_ONE_IN;
        let kept = &sorted[trimmed..runs - trimmed];
        let (lowest, highest, count) = (kept[0], kept[kept.len() - 1], kept.len() as f64);
        let centre = kept.mean();

        let variance = if lowest < highest {
            let winsorized = sorted.iter().map(|value| value.clamp(lowest, highest));
            winsorized.variance() * (runs - 1) as f64 / (count * (count - 1.0))
        } else {
            // The kept runs all have one value, which for a count may be luck. If the nearest
            // trimmed run on either side differs, the error is that of one kept run having had that
            // value. Runs further out are ignored, or one cold run would hide a change in an exact
            // count. Two runs prove nothing, and get an error of one unit.
            let beyond = trimmed.saturating_sub(1);
            let steps = [beyond, runs - 1 - beyond].map(|next| (sorted[next] - lowest).abs());
            let step = steps.into_iter().filter(|&step| step > 0.0).reduce(f64::min);
            (step.unwrap_or(if runs > 2 { 0.0 } else { 1.0 }) / count).powi(2)
        };
        let spread = (runs > 1).then(|| values.std_dev());
        let outliers = outliers(sorted, centre);
        Some(Self { runs, centre, spread, min, max, outliers, variance, freedom: count - 1.0 })
    }

    /// The centre's 95% interval. One run has none. It goes below zero only if a value does.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let margin = critical_value(self.freedom)? * self.variance.sqrt();
        let floor = if self.min < 0.0 { f64::NEG_INFINITY } else { 0.0 };
        Some((floor.max(self.centre - margin), self.centre + margin))
    }

    /// How many runs like these would fix the centre well. It is asked once, of each command by
    /// itself: to run until a difference looks significant is to find one that is not there.
    pub(crate) fn runs_wanted(&self) -> usize {
        let excess = self.variance / (self.centre * WANTED_ERROR).powi(2);
        if excess.is_finite() {
            (self.runs as f64 * excess).ceil() as usize
        } else {
            0
        }
    }
}

/// Those beyond Tukey's far fences. In a very steady series that is no distance at all, so they
/// must also be a tenth of the centre away.
fn outliers(values: Vec<f64>, centre: f64) -> usize {
    let mut data = Data::new(values);
    let reach = f64::max(3.0 * data.interquartile_range(), centre.abs() / 10.0);
    let usual = data.lower_quartile() - reach..=data.upper_quartile() + reach;
    data.iter().filter(|value| !usual.contains(value)).count()
}

/// Student's t for a two-sided 95% interval.
fn critical_value(freedom: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975))
}

/// A relative change, with its 95% interval: 0.2 is 20% more. A rise from zero is infinite, and so
/// is the upper end for a rise from what may be zero.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The ratio of the centres, less 1.
    pub estimate: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Change {
    /// The change from `before` to `after`, or why there is no telling.
    pub(crate) fn between(before: &Summary, after: &Summary) -> Result<Self, &'static str> {
        let (a, b, var_a, var_b) = (before.centre, after.centre, before.variance, after.variance);
        if a < 0.0 || b < 0.0 {
            return Err("a value below zero has no relative change");
        }
        let ratio = if a == b { 1.0 } else { b / a };
        // Welch's degrees of freedom for `b - ratio * a`. Where they are undefined, the fewest.
        let part_a = ratio * ratio * var_a;
        let welch = (part_a + var_b).powi(2)
            / (part_a.powi(2) / before.freedom + var_b.powi(2) / after.freedom);
        let fewest = before.freedom.min(after.freedom);
        let freedom = welch.max(fewest).min(before.freedom + after.freedom);
        let t = critical_value(if fewest > 0.0 { freedom } else { 0.0 });
        let t2 = t.ok_or("one run shows nothing of the noise; use -r 5 or more")?.powi(2);

        // The interval is every r with (b - r a)² <= t² (var_b + r² var_a). Its ends are written
        // so that each holds when the other centre cannot be told from zero.
        let (clear_a, clear_b) = (a * a - t2 * var_a, b * b - t2 * var_b);
        let root = a * b + (t2 * (a * a * var_b + clear_b * var_a)).max(0.0).sqrt();
        let (low, high) = match var_a + var_b {
            0.0 => (ratio, ratio),
            _ => (
                if clear_b > 0.0 { clear_b / root } else { 0.0 },
                if clear_a > 0.0 { root / clear_a } else { f64::INFINITY },
            ),
        };
        Ok(Self { estimate: ratio - 1.0, low: low.min(ratio) - 1.0, high: high.max(ratio) - 1.0 })
    }

    /// Whether the interval leaves out "no change".
    pub fn is_significant(&self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }

    /// Whether the whole interval lies above `limit`. Rounding does not put an exact count there.
    pub(crate) fn exceeds(&self, limit: f64) -> bool {
        self.low > limit + ROUNDING
    }

    /// Whether any of the interval lies above `limit`.
    pub(crate) fn may_exceed(&self, limit: f64) -> bool {
        self.high > limit + ROUNDING
    }
}
