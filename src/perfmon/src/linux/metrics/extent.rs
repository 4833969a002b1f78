//! Whether counts can be divided or compared.
//!
//! A ratio means something only if its counts saw the same work: the same modes, core types and
//! tasks. If they also shared a counter with other events, they must have had it at the same
//! moments, which only a group ensures.

use crate::linux::{Count, GuestFilter, Modes};

/// The work that a count saw. Fill one in by hand for a count that was stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The modes that were really counted. [`Modes::Allowed`] means unknown, and matches any.
    pub modes: Modes,
    /// The core types that were counted. Empty means all.
    pub core_types: Vec<String>,
    /// Whether the scope is whole CPUs, not tasks.
    pub of_cpus: bool,
    /// Whether the event measures the whole machine, whatever the scope.
    pub system_wide: bool,
    /// The number of its group, or 0.
    pub group: u16,
    /// Whether it had a counter for only part of the time.
    pub multiplexed: bool,
    /// Whether it was limited to guests or to the host.
    pub guests: GuestFilter,
}

/// Why counts cannot be divided or compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// They cover different modes.
    #[error("only some of its events include the kernel")]
    Modes,
    /// They cover different core types.
    #[error("its events are not counted on the same core types")]
    CoreTypes,
    /// Some cover the measured tasks, and others the whole machine.
    #[error("only some of its events cover the whole machine; count whole CPUs with -a")]
    Scope,
    /// Cycles are divided by the time of whole CPUs.
    #[error(
        "a whole CPU's clock runs while it idles, and its cycles do not; count Linux_power_cpu_freq"
    )]
    IdleTime,
    /// They differ in `:G` or `:H`.
    #[error("only some of its events are limited to guests or to the host")]
    Guests,
    /// Top-down events were counted without the formulas of their core.
    #[error("its formula differs from core to core; use -M topdown")]
    CoreSpecific,
}

impl Extent {
    /// What `count` saw, in a scope that is `of_cpus` or of tasks.
    pub fn of(count: &Count, of_cpus: bool) -> Self {
        let event = count.event();
        let info = event.info.as_ref().ok();
        let parts = info.iter().flat_map(|info| &info.parts);
        Self {
            modes: event.modes(),
            core_types: parts
                .filter(|part| !event.parts_left_out.contains(part))
                .cloned()
                .collect(),
            guests: event.spec.guests,
            of_cpus,
            system_wide: info.is_some_and(|info| info.system_wide),
            group: event.spec.group,
            multiplexed: count.running().is_some_and(|share| share < 1.0),
        }
    }

    /// Whether counts of these extents saw the same work.
    pub fn check(extents: &[Self]) -> Result<(), Mismatch> {
        let modes = extents.iter().map(|it| it.modes).filter(|&modes| modes != Modes::Allowed);
        let core_types = extents.iter().map(|it| &it.core_types).filter(|all| !all.is_empty());
        if differ(extents.iter().map(|it| it.system_wide || it.of_cpus)) {
            Err(Mismatch::Scope)
        } else if differ(modes) {
            Err(Mismatch::Modes)
        } else if differ(extents.iter().map(|it| it.guests)) {
            Err(Mismatch::Guests)
        } else if differ(core_types) {
            Err(Mismatch::CoreTypes)
        } else {
            Ok(())
        }
    }

    /// Whether counts of one run were all taken at the same moments. If not, their ratio is an
    /// estimate that holds only for steady work.
    pub fn ran_together(extents: &[Self]) -> bool {
        let in_one_group = |first: &Self| {
            first.group != 0 && extents.iter().all(|other| other.group == first.group)
        };
        extents.len() < 2 || extents.iter().find(|it| it.multiplexed).is_none_or(in_one_group)
    }
}

fn differ<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|other| other != first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(change: impl FnOnce(&mut Extent)) -> Extent {
        let mut extent = Extent { modes: Modes::Both, ..Extent::default() };
        change(&mut extent);
        extent
    }

    #[test]
    fn each_difference_is_named() {
        let against_plain = |other| Extent::check(&[with(|_| {}), other]);
        assert_eq!(against_plain(with(|it| it.modes = Modes::User)), Err(Mismatch::Modes));
        assert_eq!(against_plain(with(|it| it.modes = Modes::Allowed)), Ok(()));
        assert_eq!(against_plain(with(|it| it.system_wide = true)), Err(Mismatch::Scope));
        let on = |name: &str| with(|it| it.core_types = vec![name.into()]);
        assert_eq!(Extent::check(&[on("big"), on("little")]), Err(Mismatch::CoreTypes));
        let cpus_and_uncore = [with(|it| it.of_cpus = true), with(|it| it.system_wide = true)];
        assert_eq!(Extent::check(&cpus_and_uncore), Ok(()));
    }

    #[test]
    fn multiplexed_counts_ran_together_only_in_one_group() {
        let shared = |group| with(|it| (it.multiplexed, it.group) = (true, group));
        assert!(Extent::ran_together(&[with(|_| {}), with(|it| it.group = 1)]));
        assert!(Extent::ran_together(&[shared(1), shared(1)]));
        assert!(!Extent::ran_together(&[shared(1), shared(2)]));
        assert!(!Extent::ran_together(&[shared(0), shared(0)]));
        assert!(!Extent::ran_together(&[with(|_| {}), shared(1)]));
    }
}
