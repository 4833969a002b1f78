//! Intel's `topdown-*` events, from Ice Lake on.
//!
//! They are shares of the event `slots`, and Linux opens them only in a group that `slots` leads.

use super::probe::Prober;
use crate::linux::metrics::qualify;
use crate::linux::EventSpec;
use perfmon_abi::Refusal;
use perfmon_linux::names::{EventName, NamePart, Term};

const SLOTS: &str = "slots";
/// In the order of their unit masks, from 0x80, under the event code 0. Intel's names are second.
pub(super) const SHARES: [(&str, &str); 8] = [
    ("topdown-retiring", "retiring"),
    ("topdown-bad-spec", "bad_speculation"),
    ("topdown-fe-bound", "frontend_bound"),
    ("topdown-be-bound", "backend_bound"),
    ("topdown-heavy-ops", "heavy_operations"),
    ("topdown-br-mispredict", "branch_mispredicts"),
    ("topdown-fetch-lat", "fetch_latency"),
    ("topdown-mem-bound", "memory_bound"),
];

/// Whether `name` is called `event` or has `umask` under the code 0. If so, the PMU that it names.
fn pmu_if<'a>(name: &'a NamePart, event: &str, umask: u64) -> Option<Option<&'a str>> {
    let by_name = name.plain().filter(|plain| plain.1.eq_ignore_ascii_case(event));
    let has = |key, number| name.terms.contains(&Term::number(key, number));
    let by_code = (has("event", 0) && has("umask", umask)).then_some(Some(&*name.head));
    by_name.map(|plain| plain.0).or(by_code)
}

fn is_slots(name: &str) -> bool {
    EventName::parse(name)
        .is_ok_and(|name| name.single().is_some_and(|it| pmu_if(it, SLOTS, 4).is_some()))
}

/// The name of the event that must lead the group of the event `name`, if one must.
pub(super) fn leader(name: &str, prober: &mut Prober) -> Result<Option<String>, Refusal> {
    let parsed = EventName::parse(name).ok();
    let Some(name) = parsed.as_ref().and_then(EventName::single) else { return Ok(None) };
    let Some(pmu) = (0x80..).zip(SHARES).find_map(|(umask, share)| pmu_if(name, share.0, umask))
    else {
        return Ok(None);
    };
    // E-cores give the same names to ordinary events, and have no `slots`.
    let slots = qualify(pmu, SLOTS, "");
    Ok(prober.resolve(&slots)?.is_ok().then_some(slots))
}

/// Puts `slots` at the head of each group that needs it, adding it if need be. Shares that are in no
/// group get one.
pub(super) fn lead(events: &mut Vec<EventSpec>, prober: &mut Prober) -> Result<(), Refusal> {
    let mut leaders = Vec::new();
    for event in events.iter() {
        leaders.push(leader(&event.name, prober)?);
    }
    let mut pending: Vec<(u16, String)> = Vec::new();
    for place in 0..events.len() {
        let Some(slots) = leaders[place].clone() else { continue };
        if events[place].group == 0 {
            let group = events.iter().map(|event| event.group).max().unwrap_or(0) + 1;
            let modes = events[place].modes;
            for other in place..events.len() {
                // A group can hold each share only once.
                let is_there =
                    events.iter().any(|it| it.group == group && it.name == events[other].name);
                let event = &mut events[other];
                if event.group == 0
                    && event.modes == modes
                    && leaders[other] == leaders[place]
                    && !is_there
                {
                    event.group = group;
                }
            }
        }
        if pending.iter().all(|known| known.0 != events[place].group) {
            pending.push((events[place].group, slots));
        }
    }
    for (group, name) in pending {
        let Some(first) = events.iter().position(|event| event.group == group) else { continue };
        let model = events[first].clone();
        let in_group = events.iter().position(|it| it.group == group && is_slots(&it.name));
        let is_free =
            |it: &EventSpec| it.group == 0 && it.modes == model.modes && is_slots(&it.name);
        let (place, slots) = match in_group.or_else(|| events.iter().position(is_free)) {
            Some(place) => (first - usize::from(place < first), events.remove(place)),
            None => {
                (first, EventSpec { label: qualify(None, &name, model.modifiers()), name, ..model })
            }
        };
        events.insert(place, EventSpec { group, ..slots });
    }
    Ok(())
}
