//! Packs the events of several metrics into groups that the PMU can hold.
//!
//! A group's events are counted at the same moments, so a metric is exact if one group has all of
//! its events. Fewer groups get more time each, so metrics share events and groups where they can.
//! A metric with more events than there are counters is spread over several groups.
//!
//! Events are numbers here. Whether a group fits is for the caller to say: only the kernel knows
//! which events need which counters.

use perfmon_abi::Refusal;
use std::cmp::Reverse;

/// How many groups are tried for each metric. Each try opens counters.
const TRIES: usize = 4;

pub(super) trait Pmu {
    /// Whether these events can be on it at once.
    fn fits(&mut self, group: &[usize]) -> Result<bool, Refusal>;
    /// The event that must come first in any group that has `event`.
    fn leader(&self, event: usize) -> Option<usize>;
}

/// Groups for `metrics`, each of which is a set of events. Without `repeats`, no event is counted
/// twice, though its metrics may then be spread.
pub(super) fn pack(
    metrics: &[Vec<usize>],
    repeats: bool,
    pmu: &mut dyn Pmu,
) -> Result<Vec<Vec<usize>>, Refusal> {
    let mut groups = Vec::new();
    let mut order = Vec::from_iter(metrics);
    order.sort_by_key(|events| Reverse(events.len()));
    let mut too_large = Vec::new();
    for events in order {
        if !(repeats && place(events, &mut groups, pmu)?) {
            too_large.push(events);
        }
    }
    for &event in too_large.into_iter().flatten() {
        if !place(&[event], &mut groups, pmu)? {
            groups.push(with(&[], &[event], pmu));
        }
    }
    Ok(groups)
}

/// Puts all of `events` into one group, if any can hold them.
fn place(
    events: &[usize],
    groups: &mut Vec<Vec<usize>>,
    pmu: &mut dyn Pmu,
) -> Result<bool, Refusal> {
    let lacking = |group: &[usize]| events.iter().filter(|event| !group.contains(event)).count();
    let mut candidates = Vec::from_iter(0..groups.len());
    candidates.sort_by_key(|&place| (lacking(&groups[place]), Reverse(place)));
    if candidates.first().is_some_and(|&best| lacking(&groups[best]) == 0) {
        return Ok(true);
    }
    let alone = with(&[], events, pmu);
    if !pmu.fits(&alone)? {
        return Ok(false);
    }
    for place in candidates.into_iter().take(TRIES) {
        let joined = with(&groups[place], events, pmu);
        if pmu.fits(&joined)? {
            groups[place] = joined;
            return Ok(true);
        }
    }
    groups.push(alone);
    Ok(true)
}

fn with(group: &[usize], events: &[usize], pmu: &dyn Pmu) -> Vec<usize> {
    let members = group.iter().chain(events).copied();
    let mut joined = Vec::new();
    for event in members.clone().filter_map(|event| pmu.leader(event)).chain(members) {
        if !joined.contains(&event) {
            joined.push(event);
        }
    }
    joined
}

/// For each of a metric's `events`, the group to read it from: as few groups as will do.
pub(super) fn assign(events: &[usize], groups: &[Vec<usize>]) -> Vec<usize> {
    let shared = Vec::from_iter(
        groups.iter().map(|group| events.iter().filter(|it| group.contains(it)).count()),
    );
    let best = |event| {
        let holders = (0..groups.len()).filter(|&place| groups[place].contains(event));
        holders
            .max_by_key(|&place| (shared[place], Reverse(place)))
            .expect("every event was packed")
    };
    events.iter().map(best).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    /// Event 0 leads events 1 and 2, and those three take no counter.
    struct Counters(usize);

    impl Pmu for Counters {
        fn fits(&mut self, group: &[usize]) -> Result<bool, Refusal> {
            Ok(group.iter().filter(|&&event| event > 2).count() <= self.0)
        }

        fn leader(&self, event: usize) -> Option<usize> {
            matches!(event, 1 | 2).then_some(0)
        }
    }

    #[test]
    fn metrics_share_events_and_groups() {
        let metrics = [vec![3, 4], vec![5, 4], vec![1, 4], vec![6, 4]];
        assert_eq!(
            pack(&metrics, true, &mut Counters(3)).unwrap(),
            [vec![0, 3, 4, 5, 1], vec![6, 4]]
        );
        assert_eq!(
            pack(&metrics, false, &mut Counters(3)).unwrap(),
            [vec![0, 3, 4, 5, 1], vec![6]]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_group_fits_and_a_metric_is_spread_only_if_it_must_be(
            sets in vec(btree_set(0..14usize, 1..9), 1..12),
            counters in 1..7usize,
        ) {
            let metrics = Vec::from_iter(sets.into_iter().map(Vec::from_iter));
            let pmu = &mut Counters(counters);
            let groups = pack(&metrics, true, pmu).unwrap();
            for group in &groups {
                prop_assert!(pmu.fits(group).unwrap());
                prop_assert!(group[0] == 0 || !group.contains(&1) && !group.contains(&2));
            }
            for events in &metrics {
                let places = assign(events, &groups);
                prop_assert_eq!(places.iter().all(|&it| it == places[0]), pmu.fits(events).unwrap());
            }
        }
    }
}
