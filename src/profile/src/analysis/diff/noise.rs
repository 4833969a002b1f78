//! Tells a change from sampling noise.
//!
//! The samples that fall in a function are taken as Poisson. If its true cost is the same in both
//! runs then, given how many there are in all, the number in the second run is binomial, with odds
//! set by what a sample is worth in each run. That test is exact at any count and at unequal rates.
//! Where samples have unequal weights, the count is the effective one, (Σw)² / Σw².
//!
//! A timer's samples are more regular than Poisson, so the test errs towards "within noise".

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
pub(crate) struct Moments {
    pub sum: f64,
    squares: f64,
}

impl Moments {
    pub fn of(weight: f64) -> Self {
        Self { sum: weight, squares: weight * weight }
    }

    /// The weight of the sample that a typical unit of the sum came from.
    fn grain(self) -> Option<f64> {
        (self.sum > 0.0).then(|| self.squares / self.sum)
    }
}

impl Amount for Moments {
    fn add(&mut self, other: Self) {
        self.sum += other.sum;
        self.squares += other.squares;
    }
}

/// The two-sided p-value of `pair`, or `None` if it has too few samples to test. `wholes` are the
/// two runs' sums, which say what a sample would have weighed where there is none.
fn p_value(pair: [Moments; 2], wholes: [Moments; 2]) -> Option<f64> {
    let grain = |side: usize| {
        let guess = || wholes[side].grain().or(pair[1 - side].grain());
        pair[side].grain().or_else(guess)
    };
    let grains = [grain(0)?, grain(1)?];
    let [before, after] = [0, 1].map(|side| pair[side].sum / grains[side]);
    if (before + after).round() < FEWEST_SAMPLES {
        return None;
    }
    // The chance that a binomial count is at least `hits`.
    let tail = |hits: f64, misses: f64, chance: f64| {
        checked_beta_reg(hits, misses + 1.0, chance).unwrap_or(1.0)
    };
    let chance_after = grains[0] / (grains[0] + grains[1]);
    let rarer = tail(after, before, chance_after).min(tail(before, after, 1.0 - chance_after));
    Some((2.0 * rarer).min(1.0))
}

/// Which of `pairs` differ by more than noise, by Holm's step-down method.
pub(crate) fn beyond_noise(pairs: &[[Moments; 2]], wholes: [Moments; 2]) -> Vec<bool> {
    let mut tests: Vec<(f64, usize)> = (pairs.iter().enumerate())
        .filter_map(|(index, &pair)| Some((p_value(pair, wholes)?, index)))
        .collect();
    tests.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut real = vec![false; pairs.len()];
    for (passed, &(p, index)) in tests.iter().enumerate() {
        if p * (tests.len() - passed) as f64 > FALSE_ALARMS {
            break;
        }
        real[index] = true;
    }
    real
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(count: u32, weight: f64) -> Moments {
        Moments { sum: f64::from(count) * weight, squares: f64::from(count) * weight * weight }
    }

    fn p(pair: [Moments; 2]) -> f64 {
        p_value(pair, pair).unwrap()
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
        assert_eq!(p_value(pair, pair), None);
    }

    #[test]
    fn many_comparisons_raise_the_bar_and_tiny_functions_do_not() {
        let marginal = [samples(100, 1.0), samples(135, 1.0)];
        let among = |other: [Moments; 2]| {
            let pairs: Vec<_> = [marginal].into_iter().chain([other; 100]).collect();
            beyond_noise(&pairs, marginal)[0]
        };
        assert!(among([samples(1, 1.0), samples(2, 1.0)]));
        assert!(!among([samples(50, 1.0), samples(50, 1.0)]));
    }
}
