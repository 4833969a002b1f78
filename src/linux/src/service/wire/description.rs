//! The encodings of `Describe`, `List` and `Release`. Fields are in the order of their ordinals.

use super::extended::{Answers, Entries, Prose, EXTENSIBLE};
use super::format::{unless_default, Decoded, Decoder, Encoder, Field, Text, Vector, Wire};
use perfmon_abi::extended::{
    CoreDescription, Description, Feature, ListedEvent, Listing, PmuDescription, MAX_PLAN_EVENTS,
};
use perfmon_abi::EventId;

/// Asks for a list's entries from number `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageQuery {
    pub which: Listing,
    pub first: u32,
}

/// As much of a list as fits one message.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub events: Vec<ListedEvent>,
    pub more: bool,
}

/// The ids to release.
pub struct Released {
    pub ids: Vec<EventId>,
}

fn prose(text: &str) -> Prose {
    Text(text.into())
}

fn texts(strings: &[String]) -> Answers<Prose> {
    Vector(strings.iter().cloned().map(Text).collect())
}

fn strings(texts: Answers<Prose>) -> Vec<String> {
    texts.0.into_iter().map(|text| text.0).collect()
}

fn if_some<T: Wire>(value: &Option<T>) -> Option<&dyn Field> {
    value.as_ref().map(|value| value as &dyn Field)
}

impl Wire for PageQuery {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(at, &[unless_default(&self.which), unless_default(&self.first)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| Ok(Self { which: table.field()?, first: table.field()? }))
    }
}

impl Wire for Page {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let events: Answers<_> = Vector(self.events.clone());
        out.table(at, &[unless_default(&events), unless_default(&self.more)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            Ok(Self { events: table.field::<Answers<_>>()?.0, more: table.field()? })
        })
    }
}

impl Wire for Released {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let ids: Vector<_, MAX_PLAN_EVENTS> = Vector(self.ids.clone());
        out.table(at, &[unless_default(&ids)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| Ok(Self { ids: table.field::<Vector<_, MAX_PLAN_EVENTS>>()?.0 }))
    }
}

impl Wire for ListedEvent {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(
            at,
            &[
                unless_default(&prose(&self.name)),
                unless_default(&texts(&self.aliases)),
                unless_default(&prose(&self.section)),
                unless_default(&prose(&self.description)),
                unless_default(&prose(&self.stand_in)),
            ],
        );
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut it = Self::default();
            it.name = table.field::<Prose>()?.0;
            it.aliases = strings(table.field()?);
            it.section = table.field::<Prose>()?.0;
            it.description = table.field::<Prose>()?.0;
            it.stand_in = table.field::<Prose>()?.0;
            Ok(it)
        })
    }
}

impl Wire for Description {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let cores: Answers<_> = Vector(self.cores.clone());
        let pmus: Answers<_> = Vector(self.pmus.clone());
        let features: Answers<_> = Vector(self.features.clone());
        out.table(
            at,
            &[
                unless_default(&cores),
                unless_default(&pmus),
                unless_default(&features),
                unless_default(&self.smt),
                unless_default(&self.packages),
                unless_default(&self.tsc_khz),
                unless_default(&self.persistent_memory),
            ],
        );
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut it = Self::default();
            it.cores = table.field::<Answers<_>>()?.0;
            it.pmus = table.field::<Answers<_>>()?.0;
            it.features = table.field::<Answers<_>>()?.0;
            it.smt = table.field()?;
            it.packages = table.field()?;
            it.tsc_khz = table.field()?;
            it.persistent_memory = table.field()?;
            Ok(it)
        })
    }
}

impl Wire for CoreDescription {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let cpus: Entries = Vector(self.cpus.clone());
        out.table(
            at,
            &[
                unless_default(&prose(&self.name)),
                unless_default(&cpus),
                unless_default(&prose(&self.id)),
            ],
        );
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut it = Self::default();
            it.name = table.field::<Prose>()?.0;
            it.cpus = table.field::<Entries>()?.0;
            it.id = table.field::<Prose>()?.0;
            Ok(it)
        })
    }
}

impl Wire for PmuDescription {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let cpus: Option<Entries> = self.cpus.clone().map(Vector);
        out.table(
            at,
            &[
                unless_default(&prose(&self.name)),
                unless_default(&self.perf_type),
                unless_default(&prose(&self.role)),
                if_some(&cpus),
                unless_default(&self.event_count),
                unless_default(&texts(&self.core_events)),
                unless_default(&self.counters),
                unless_default(&self.slots),
            ],
        );
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut it = Self::default();
            it.name = table.field::<Prose>()?.0;
            it.perf_type = table.field()?;
            it.role = table.field::<Prose>()?.0;
            it.cpus = table.optional::<Entries>()?.map(|cpus| cpus.0);
            it.event_count = table.field()?;
            it.core_events = strings(table.field()?);
            it.counters = table.field()?;
            it.slots = table.field()?;
            Ok(it)
        })
    }
}

impl Wire for Feature {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(
            at,
            &[
                unless_default(&prose(&self.name)),
                unless_default(&prose(&self.since)),
                if_some(&self.present),
            ],
        );
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut it = Self::default();
            it.name = table.field::<Prose>()?.0;
            it.since = table.field::<Prose>()?.0;
            it.present = table.optional()?;
            Ok(it)
        })
    }
}
