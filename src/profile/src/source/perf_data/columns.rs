//! Which of perf's events become the recording's.

use super::attr::Attr;
use super::scan::Scan;
use super::Error;
use crate::model::{Attribution, Event};

/// A recording holds 512, of which waits take three.
const MAX_EVENTS: usize = 509;
/// Every sample has a weight for every event, and this many take 2 GiB.
const MAX_WEIGHTS: u64 = 1 << 28;
/// How the names of the PMUs of a hybrid CPU's core types begin.
const CORE_PMUS: [&str; 4] = ["cpu_", "armv8_", "armv9_", "apple_"];

pub(super) struct Columns {
    /// The first is the timebase: the first of perf's events that took samples.
    pub events: Vec<Event>,
    /// For each of perf's events, its place in `events`.
    pub of_attr: Vec<Option<usize>>,
    /// The position among perf's events of the timebase.
    pub timebase: usize,
}

impl Columns {
    pub fn new(scan: &Scan) -> Result<Self, Error> {
        let (attrs, tallies) = (&scan.header.attrs, &scan.tallies);
        let all = || (0..attrs.len()).filter(|&index| !attrs[index].is_bpf_output());
        let sampled = all().filter(|&index| tallies[index].samples > 0);
        let followers =
            all().filter(|&index| tallies[index].samples == 0 && tallies[index].is_read);
        let mut chosen = Vec::from_iter(sampled.chain(followers));
        if chosen.is_empty() {
            chosen.push(all().find(|&index| !attrs[index].is_dummy()).unwrap_or(0));
        }
        let mut columns =
            Self { events: Vec::new(), of_attr: vec![None; attrs.len()], timebase: chosen[0] };
        for index in chosen {
            let follows = tallies[index].samples == 0 && tallies[index].is_read;
            let attribution = if follows { Attribution::Follower } else { Attribution::Sampled };
            let column = columns.add(&attrs[index], attribution);
            columns.of_attr[index] = Some(column);
            if column > 0 && !follows {
                *columns.events[column].samples.get_or_insert(0) += tallies[index].samples;
            }
            if columns.events.len() > MAX_EVENTS {
                return Err(Error::TooLarge("509 events with samples"));
            }
        }
        let samples: u64 = tallies.iter().map(|tally| tally.samples).sum();
        match samples.saturating_mul(columns.events.len() as u64) {
            ..=MAX_WEIGHTS => Ok(columns),
            _ => Err(Error::TooLarge("268,435,456 samples times events")),
        }
    }

    /// perf opens `cycles` once for each core type. Apart, either would be a part of the profile.
    fn add(&mut self, attr: &Attr, attribution: Attribution) -> usize {
        let mut event = attr.event(attribution);
        if let Some((pmu, name)) = on_core_type(&event.name) {
            let is_its_twin = |other: &Event| {
                !other.core_types.is_empty()
                    && !other.core_types.contains(&pmu)
                    && other.attribution == attribution
                    && on_core_type(&other.name).map_or(other.name == name, |it| it.1 == name)
            };
            if let Some(twin) = self.events.iter().position(is_its_twin) {
                self.events[twin].name = name;
                self.events[twin].core_types.push(pmu);
                return twin;
            }
            event.core_types.push(pmu);
        }
        self.events.push(event);
        self.events.len() - 1
    }
}

/// `cpu_core` and `cycles:pp`, for `cpu_core/cycles:pp/` or `cpu_core/cycles/pp`.
fn on_core_type(name: &str) -> Option<(String, String)> {
    let (pmu, rest) = name.split_once('/')?;
    let (event, modifiers) = rest.rsplit_once('/')?;
    let name = match modifiers.trim_start_matches(':') {
        "" => event.into(),
        modifiers => format!("{event}:{modifiers}"),
    };
    CORE_PMUS.iter().any(|start| pmu.starts_with(start)).then(|| (pmu.into(), name))
}
