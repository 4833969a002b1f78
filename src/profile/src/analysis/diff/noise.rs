//! Tells a change from sampling noise.
//!
//! The samples that fall in a function are taken as Poisson. If its true cost is the same in both
//! runs then, given how many there are in all, the number in the second run is binomial, with odds
//! set by what a sample is worth in each run. That test is exact at any count and at unequal rates.
//! Where samples have unequal weights, the count is the effective one, (Σw)² / Σw².
//!
//! A timer's samples are more regular than Poisson, so the test errs towards "within noise".
//!
//! What a recording counted but has in no row may all belong to any one function. So the smaller
//! amount is given all of it, and only the difference that is left is tested.

use crate::analysis::counts::Amount;
use statrs::function::beta::checked_beta_reg;

/// The chance of calling any change in one column real when none is.
const FALSE_ALARMS: f64 = 0.05;

/// With fewer samples than this in both runs together, no split is rare enough to pass among
/// several tests. Leaving those out spares the rest the correction for them, and is sound because
/// each test is conditional on that number.
const FEWEST_SAMPLES: f64 = 8.0;

/// The sum of some samples' weights, and of their squares.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moments {
    pub sum: f64,
    squares: f64,
    /// Whether any is the idle thread's.
    has_idle: bool,
}

impl Moments {
    /// Of `count` samples that weigh `sum` together.
    pub fn of(sum: f64, count: u64, is_idle: bool) -> Self {
        Self { sum, squares: sum * sum / count.max(1) as f64, has_idle: is_idle }
    }

    /// Of samples that weigh `step` each, and `sum` together.
    pub fn in_steps(sum: f64, step: f64) -> Self {
        Self { sum, squares: sum * step, has_idle: false }
    }

    /// The weight of the sample that a typical unit of the sum came from.
    fn typical_weight(self) -> Option<f64> {
        (self.sum > 0.0).then(|| self.squares / self.sum)
    }
}

impl Amount for Moments {
    fn add(&mut self, other: Self) {
        self.sum += other.sum;
        self.squares += other.squares;
        self.has_idle |= other.has_idle;
    }
}

/// How far any row of one recording may be from the truth, apart from sampling noise.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Leeway {
    /// It may be this much too low.
    pub missing: f64,
    /// A row that the idle thread reaches may be this much lower still.
    pub idle: f64,
    /// It may be this much too high.
    pub excess: f64,
}

impl Leeway {
    pub fn times(self, factor: f64) -> Self {
        let [missing, idle, excess] = [self.missing, self.idle, self.excess].map(|it| it * factor);
        Self { missing, idle, excess }
    }
}

/// Decides which changes in one measure are significant.
#[derive(Clone, Copy, Debug)]
pub(super) struct Judge {
    /// The two runs' sums, which say what a sample would have weighed in a row that has none.
    pub wholes: [Moments; 2],
    pub leeway: [Leeway; 2],
    /// What each run's amounts must be divided by to be comparable.
    pub lengths: [f64; 2],
}

impl Judge {
    /// Which of `pairs` differ by more than noise, by Holm's step-down method.
    pub fn significant(&self, pairs: &[[Moments; 2]]) -> Vec<bool> {
        let mut tests: Vec<(f64, usize)> = (pairs.iter().enumerate())
            .filter_map(|(index, &pair)| Some((self.p_value(pair)?, index)))
            .collect();
        let count = tests.len();
        tests.retain(|test| test.0 <= FALSE_ALARMS);
        tests.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut real = vec![false; pairs.len()];
        for (passed, &(p, index)) in tests.iter().enumerate() {
            if p * (count - passed) as f64 > FALSE_ALARMS {
                break;
            }
            real[index] = true;
        }
        real
    }

    /// The two-sided p-value of `pair`, or `None` if it has too few samples to test.
    fn p_value(&self, pair: [Moments; 2]) -> Option<f64> {
        let weight = |side: usize| {
            let guess = || self.wholes[side].typical_weight().or(pair[1 - side].typical_weight());
            pair[side].typical_weight().or_else(guess)
        };
        let weights = [weight(0)?, weight(1)?];
        if (pair[0].sum / weights[0] + pair[1].sum / weights[1]).round() < FEWEST_SAMPLES {
            return None;
        }

        let (low, high) = if pair[0].sum <= pair[1].sum { (0, 1) } else { (1, 0) };
        let idle = if pair.iter().any(|it| it.has_idle) { self.leeway[low].idle } else { 0.0 };
        let raised = pair[low].sum + self.leeway[low].missing + idle;
        let lowered = pair[high].sum - self.leeway[high].excess;
        if raised >= lowered || raised / self.lengths[low] >= lowered / self.lengths[high] {
            return Some(1.0);
        }
        let (misses, hits) = (raised / weights[low], lowered / weights[high]);
        let [low, high] = [low, high].map(|side| weights[side] / self.lengths[side]);
        // The chance that a binomial count is at least `hits`.
        let tail = checked_beta_reg(hits, misses + 1.0, low / (low + high)).unwrap_or(1.0);
        Some((2.0 * tail).min(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(count: u32, weight: f64) -> Moments {
        Moments::of(f64::from(count) * weight, count.into(), false)
    }

    fn judge(wholes: [Moments; 2]) -> Judge {
        Judge { wholes, leeway: Default::default(), lengths: [1.0; 2] }
    }

    fn p(pair: [Moments; 2]) -> f64 {
        judge(pair).p_value(pair).unwrap()
    }

    #[test]
    fn p_values_are_the_binomial_tails() {
        assert!((p([samples(0, 1.0), samples(10, 1.0)]) - 2.0 / 1024.0).abs() < 1e-12);
        // 1 + 10 + 45 of the 1024 ways to split ten have at most two on one side.
        assert!((p([samples(8, 5.0), samples(2, 5.0)]) - 2.0 * 56.0 / 1024.0).abs() < 1e-12);
        // Three standard deviations, at a size where the normal curve fits.
        assert!((p([samples(498_500, 1.0), samples(501_500, 1.0)]) - 0.0027).abs() < 5e-5);
        assert!(p([samples(5_000_000, 1.0), samples(5_000_010, 1.0)]) > 0.5);
    }

    #[test]
    fn another_rate_is_no_change() {
        assert!(p([samples(1000, 4.0), samples(4000, 1.0)]) > 0.9);
        assert!(p([samples(1000, 4.0), samples(1000, 1.0)]) < 1e-9);
    }

    #[test]
    fn one_heavy_sample_is_one_sample() {
        let pair = [samples(0, 1.0), samples(1, 10_000.0)];
        assert_eq!(judge(pair).p_value(pair), None);
    }

    #[test]
    fn many_comparisons_raise_the_bar_and_tiny_functions_do_not() {
        let marginal = [samples(100, 1.0), samples(135, 1.0)];
        let among = |other: [Moments; 2]| {
            let pairs: Vec<_> = [marginal].into_iter().chain([other; 100]).collect();
            judge(marginal).significant(&pairs)[0]
        };
        assert!(among([samples(1, 1.0), samples(2, 1.0)]));
        assert!(!among([samples(50, 1.0), samples(50, 1.0)]));
    }
}
