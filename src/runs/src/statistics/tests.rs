use super::*;
use fastrand::Rng;
use statrs::distribution::Normal;

fn summary(values: &[f64]) -> Summary {
    Summary::of(values).unwrap()
}

fn change(before: &[f64], after: &[f64]) -> Change {
    Change::between(&summary(before), &summary(after)).unwrap()
}

#[track_caller]
fn assert_close(value: f64, expected: f64) {
    assert!((value - expected).abs() < 1e-3, "{value} is not {expected}");
}

#[test]
fn a_summary_matches_the_arithmetic() {
    // Kept: 3 to 8. Winsorized: 3 3 3 4 5 6 7 8 8 8, whose squares about 5.5 add up to 42.5.
    let summary = summary(&[1000.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]);
    assert_eq!((summary.centre, summary.min, summary.max, summary.outliers), (5.5, 1.0, 1e3, 1));
    assert_close(summary.interval().unwrap().1, 5.5 + 2.5706 * (42.5f64 / 30.0).sqrt());
    assert_close(summary.spread.unwrap(), ((1_000_285.0 - 109_202.5) / 9f64).sqrt());
}

/// The ends are the ratios at which SciPy 1.17's `ttest_ind(after, ratio * before, trim=0.2,
/// equal_var=False)` gives the critical value, for its degrees of freedom at the estimate.
#[test]
fn a_change_matches_yuens_test_in_scipy() {
    let before = [101, 97, 103, 99, 180, 102, 98, 100, 105, 96, 104].map(f64::from);
    let after = [118, 131, 122, 109, 127, 116, 300].map(f64::from);
    let Change { estimate, low, high } = change(&before, &after);
    for (ours, theirs) in [(estimate, 0.215841584), (low, 0.118233432), (high, 0.315758482)] {
        assert!((ours - theirs).abs() < 1e-8, "{ours} is not {theirs}");
    }
}

#[test]
fn against_a_constant_the_interval_is_the_other_centres() {
    let after = [110.0, 120.0, 130.0];
    let (change, margin) = (change(&[100.0; 3], &after), 4.3027 * 0.1 / 3f64.sqrt());
    assert_close(change.low, 0.2 - margin);
    assert_close(change.high, 0.2 + margin);
}

#[test]
fn constant_counts_are_exact_and_nearly_constant_ones_are_not() {
    let exact = change(&[1000.0; 5], &[1100.0; 5]);
    assert!(exact.low == exact.high && exact.exceeds(0.099) && !exact.exceeds(0.1));
    assert!(!change(&[7.0; 5], &[7.0; 5]).is_significant());
    assert!(!change(&[7.0; 2], &[8.0; 2]).is_significant());
    assert!(!change(&[7.0, 7.0, 7.0, 7.0, 8.0], &[7.0, 8.0, 8.0, 8.0, 8.0]).is_significant());
    assert!(Change::between(&summary(&[1.0]), &summary(&[2.0, 3.0])).is_err());
}

#[test]
fn one_cold_run_does_not_hide_a_change_in_an_exact_count() {
    let before = [&[6000.0][..], &[1000.0; 9]].concat();
    assert!(change(&before, &[1200.0; 10]).exceeds(0.199));
}

#[test]
fn zero_is_neither_divided_by_nor_ignored() {
    let (zeros, few) = ([0.0; 5], [0.0, 0.0, 0.0, 1.0, 2.0]);
    assert_eq!(change(&zeros, &zeros), Change { estimate: 0.0, low: 0.0, high: 0.0 });
    assert!(change(&zeros, &[9.0, 10.0, 11.0]).exceeds(1e9));
    assert_eq!(change(&[9.0, 10.0, 11.0], &zeros).high, -1.0);
    assert!(!change(&zeros, &few).is_significant() && !change(&few, &zeros).is_significant());
    let from_few = change(&few, &[100.0; 5]);
    assert!(from_few.exceeds(10.0) && from_few.high.is_infinite(), "{from_few:?}");
}

fn normal(rng: &mut Rng) -> f64 {
    Normal::standard().inverse_cdf(rng.f64().max(1e-12))
}

/// A run's value, around 1.
type Shape = fn(&mut Rng) -> f64;

fn skewed(rng: &mut Rng) -> f64 {
    1.0 - 0.05 * (1.0 - rng.f64()).ln()
}

const SHAPES: [(&str, Shape); 5] = [
    ("normal", |rng| 1.0 + 0.02 * normal(rng)),
    ("skewed", skewed),
    ("log-normal", |rng| (0.5 * normal(rng)).exp()),
    ("5% outliers", |rng| skewed(rng) * if rng.f64() < 0.05 { 2.0 + 8.0 * rng.f64() } else { 1.0 }),
    ("10% outliers", |rng| (0.1 * normal(rng)).exp() * if rng.f64() < 0.1 { 3.0 } else { 1.0 }),
];

/// The share of trials whose interval holds a true rise of 20%. With no `runs`, they are chosen.
fn coverage(shape: Shape, runs: Option<usize>) -> f64 {
    const TRIALS: usize = 2000;
    let mut rng = Rng::with_seed(7);
    let mut covers = || {
        let mut draw =
            |runs, scale: f64| Vec::from_iter((0..runs).map(|_| scale * shape(&mut rng)));
        let first = runs.unwrap_or(PILOT_RUNS);
        let (mut before, mut after) = (draw(first, 100.0), draw(first, 120.0));
        if runs.is_none() {
            let wanted = summary(&before).runs_wanted().max(summary(&after).runs_wanted());
            let more = wanted.clamp(first, 60) - first;
            before.extend(draw(more, 100.0));
            after.extend(draw(more, 120.0));
        }
        let change = change(&before, &after);
        (change.low..=change.high).contains(&0.2)
    };
    (0..TRIALS).filter(|_| covers()).count() as f64 / TRIALS as f64
}

#[test]
fn the_interval_covers_the_true_change_95_times_in_100() {
    let mut all = Vec::new();
    for (name, shape) in SHAPES {
        let shares =
            [Some(5), Some(10), Some(14), Some(30), None].map(|runs| coverage(shape, runs));
        println!("{name}: {shares:?}");
        all.extend(shares);
    }
    assert!(all.iter().all(|share| (0.93..=0.99).contains(share)), "{all:?}");
}

#[test]
fn small_counts_that_tie_raise_few_false_alarms() {
    let mut rng = Rng::with_seed(7);
    for (runs, odds) in [(3, 0.5), (5, 0.5), (10, 0.5), (10, 0.2), (30, 0.2)] {
        let mut draw = || Vec::from_iter((0..runs).map(|_| f64::from(rng.f64() < odds)));
        let alarms = (0..1000).filter(|_| change(&draw(), &draw()).is_significant()).count();
        assert!(alarms <= 60, "{alarms} in 1000, with {runs} runs at odds of {odds}");
    }
}
