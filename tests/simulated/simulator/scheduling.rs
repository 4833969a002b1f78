//! Which groups are on a PMU at once, and so for what share of the time each one counts.

/// The counters that an event can use, one bit for each.
pub type Counters = u64;

/// Whether every event can have a counter of its own.
pub fn fits(events: &[Counters]) -> bool {
    /// Finds `event` a counter, moving others aside if that helps.
    fn place(
        events: &[Counters],
        event: usize,
        holders: &mut [Option<usize>; 64],
        tried: &mut Counters,
    ) -> bool {
        (0..64).any(|counter| {
            let is_open = events[event] & !*tried & 1 << counter != 0;
            *tried |= u64::from(is_open) << counter;
            let placed = is_open
                && holders[counter].is_none_or(|other| place(events, other, holders, tried));
            if placed {
                holders[counter] = Some(event);
            }
            placed
        })
    }
    let mut holders = [None; 64];
    (0..events.len()).all(|event| place(events, event, &mut holders, &mut 0))
}

/// The share of the time for which `groups[wanted]` counts.
///
/// The kernel places the pinned event, and then the groups in order until one does not fit. At each
/// tick it moves the first group to the end.
pub fn share(groups: &[Vec<Counters>], wanted: usize, pinned: Option<Counters>) -> f64 {
    let is_placed = |&first: &usize| {
        let ahead = (wanted + groups.len() - first) % groups.len();
        let up_to_it = groups.iter().cycle().skip(first).take(ahead + 1).flatten().copied();
        fits(&Vec::from_iter(pinned.into_iter().chain(up_to_it).take(65)))
    };
    (0..groups.len()).filter(is_placed).count() as f64 / groups.len() as f64
}

#[test]
fn groups_take_turns_at_the_counters_that_are_free() {
    assert!(fits(&[0b11, 0b01]) && !fits(&[0b11, 0b01, 0b10]));
    let singles = vec![vec![0b11]; 4];
    assert_eq!([None, Some(0b11)].map(|pinned| share(&singles, 2, pinned)), [0.5, 0.25]);
    assert_eq!([None, Some(0b11)].map(|pinned| share(&[vec![0b11; 2]], 0, pinned)), [1.0, 0.0]);
}
