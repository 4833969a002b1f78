//! From a name to an [`Event`].

use super::generic::{self, Generic};
use super::polled::{Only, QUANTITIES};
use super::root::{entries, Root};
use super::{suggest, tracepoints, Class, Event, Part, Source};
use perf_event_open_sys::bindings::{PERF_TYPE_RAW, PERF_TYPE_SOFTWARE};
use perfmon_abi::extended::Kind;
use perfmon_abi::protocol::{Properties, MAX_NUM_EVENTS};
use perfmon_abi::{EventId, Refusal, Status};

/// Resolves event names, reading only as much of the machine as they need.
pub(crate) struct Resolver {
    root: Root,
}

impl Resolver {
    pub fn new() -> Self {
        Self { root: Root("/".into()) }
    }

    pub fn resolve(&mut self, name: &str) -> Result<Event, Refusal> {
        if let Some((config, software)) = generic::software(name) {
            let part = Part::anywhere("software", PERF_TYPE_SOFTWARE, config);
            let unit = if software.class == Class::Clock { "ns" } else { "" };
            return Ok(Event { unit: unit.into(), ..Event::perf(software.class, vec![part]) });
        }
        if let Some(Generic { perf_type, config }) = Generic::named(name) {
            return Ok(Event::perf(Class::Core, vec![Part::anywhere("cpu", perf_type, config)]));
        }
        if let Some(config) =
            name.strip_prefix('r').and_then(|hex| u64::from_str_radix(hex, 16).ok())
        {
            return Ok(Event::perf(
                Class::Core,
                vec![Part::anywhere("cpu", PERF_TYPE_RAW, config)],
            ));
        }
        if let Some((quantity, ..)) = QUANTITIES.iter().find(|row| row.1.contains(&name)) {
            return Ok(quantity.event(&self.root, Only::All));
        }
        if name == "Linux_cpu_wait_contention" {
            let source = Source::Contention;
            return Ok(Event {
                kind: Kind::Share,
                unit: "%".into(),
                scale: 1.0,
                period: None,
                source,
            });
        }
        if let Some((subsystem, name)) = name.split_once(':') {
            return tracepoints::resolve(&self.root, subsystem, name);
        }
        let software =
            generic::SOFTWARE.iter().flat_map(|event| event.names).map(|&n| n.to_owned());
        Err(suggest::unknown(
            "event",
            name,
            software.chain(Generic::all().into_iter().flat_map(|e| e.0)),
        ))
    }

    pub fn resolve_id(&mut self, id: EventId) -> Result<Event, Refusal> {
        Err(Refusal::new(Status::NOT_SUPPORTED, format!("no table has event {id}")).event(id))
    }

    pub fn properties(&mut self) -> Properties {
        Properties { max_num_events: MAX_NUM_EVENTS as u16, ..Properties::default() }
    }

    pub fn has_core_pmu(&mut self) -> bool {
        let devices = self.root.join("sys/bus/event_source/devices");
        entries(&devices).iter().any(|pmu| pmu == "cpu" || devices.join(pmu).join("cpus").exists())
    }
}
