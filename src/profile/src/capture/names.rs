//! What a capture's event ids stand for. Both functions return what the capture missed.

use super::Counter;
use perfmon::gap::{Gap, Kind};
use perfmon::{Arch, CapturedEvent, Details, Encoding, Event, EventId, Group, ResultFile};

/// From the file that was saved with the capture. This also puts `counters` in the spec's order.
pub fn from_details(counters: &mut Vec<Counter>, details: &Details) -> Vec<Gap> {
    let position = |id| details.events.iter().position(|event| event.id() == Some(id));
    counters.sort_by_key(|counter| position(counter.id).unwrap_or(usize::MAX));
    for counter in &mut *counters {
        let Some(event) = position(counter.id).map(|index| &details.events[index]) else {
            continue;
        };
        if event.group_name != Group::Linux.name() {
            counter.group.clone_from(&event.group_name);
        }
        counter.name.clone_from(&event.event_name);
        counter.unit.clone_from(&event.unit);
        counter.scale = event.scale;
        counter.rate = Some(event.rate).filter(|&rate| rate > 0);
        counter.timebase = event.flags.iter().any(|flag| flag == "timebase");
    }
    // A tick of an event that takes no samples means that its counter went past its width.
    let overflowed = counters
        .extract_if(.., |it| it.is_sampled() && it.rate.is_none() && position(it.id).is_some())
        .map(|it| Gap::new(Kind::Overflowed).event(it.full_name()));
    let unsupported = details.events.iter().filter_map(|event| {
        let CapturedEvent { group_name, event_name, unsupported, .. } = event;
        let gap = Gap::new(Kind::NotCounted).event(format!("{group_name}:{event_name}"));
        Some(gap.cause(unsupported.as_ref()?))
    });
    let caveats = details.events.iter().filter_map(|it| Some(caveat(it.caveat.as_ref()?)));
    unsupported.chain(caveats).chain(overflowed).collect()
}

/// From the tables of the architecture with the number `arch`.
pub fn from_tables(counters: &mut [Counter], result: &ResultFile, arch: u16) -> Vec<Gap> {
    let arch = [Arch::X64, Arch::Arm64].into_iter().find(|known| known.number() == arch);
    let look_up = |renumber: fn(EventId) -> Option<EventId>| -> Vec<_> {
        let event = |counter: &Counter| {
            let event = arch?.event(renumber(counter.id)?)?;
            (matches!(event.encoding, Encoding::Misc { gauge: true }) == counter.gauge)
                .then_some(event)
        };
        counters.iter().map(event).collect()
    };
    let mut events = look_up(Some);
    let mut gaps = Vec::new();
    // Only a capture without a model can be from 2018. Where both numberings explain all of its
    // ids, either name might be wrong.
    if result.model_name.is_empty() {
        let older = look_up(from_2018);
        let explains = |events: &[Option<&Event>]| events.iter().all(Option::is_some);
        match (explains(&events), explains(&older)) {
            (true, false) => {}
            (false, true) => {
                gaps.push(Gap::new(Kind::OldNumbering));
                events = older;
            }
            _ => events.fill(None),
        }
    }
    if events.contains(&None) {
        gaps.push(Gap::new(Kind::UnnamedEvents));
    }
    // Only upstream's tool saves no details, and it runs only on Zircon.
    if !counters.iter().any(Counter::is_sampled) {
        gaps.extend(events.iter().flatten().filter_map(|it| Some(caveat(&it.zircon_caveat()?))));
    }
    for (counter, event) in counters.iter_mut().zip(events) {
        if let Some(event) = event {
            (counter.group, counter.name) = (event.group().name().into(), event.name.into());
        }
    }
    gaps
}

/// Its words name the event.
fn caveat(words: &str) -> Gap {
    Gap::new(Kind::Caveat).cause(words)
}

/// In 2018 an event's number took 10 bits, not 11.
fn from_2018(id: EventId) -> Option<EventId> {
    let (group, number) = (id.0 >> 10, id.0 & 0x3ff);
    (group <= Group::Misc as u16).then_some(EventId(group << 11 | number))
}
