//! The encodings of `cpuperf.extended`'s types. Fields are listed in the order of their ordinals.

use super::format::{unless_default, Decoded, Decoder, Encoder, Field, Text, Vector, Wire};
use perfmon_abi::extended::{
    Applied, Caveat, CaveatKind, EventInfo, Flushed, GuestFilter, Kind, Listing, Modes, Origin,
    Plan, PlannedEvent, Rate, Scope, Split, Staged, MAX_NAME_BYTES, MAX_PLAN_EVENTS,
    MAX_SCOPE_ENTRIES,
};
use perfmon_abi::{Refusal, Status};

const MAX_TEXT_BYTES: usize = 4096;
const MAX_ANSWERS: usize = 4096;
/// The inline size of a table or a union.
pub(super) const EXTENSIBLE: usize = 16;

pub(super) type Prose = Text<MAX_TEXT_BYTES>;
pub(super) type Answers<T> = Vector<T, MAX_ANSWERS>;
pub(super) type Entries = Vector<u32, MAX_SCOPE_ENTRIES>;
type Events = Vector<PlannedEvent, MAX_PLAN_EVENTS>;

/// Flexible enums. Members are numbered from 0, and the first stands in for unknown ones.
macro_rules! enums {
    ($($type:ident [$($member:ident),*] unknown_matters: $matters:literal;)*) => {$(
        impl Wire for $type {
            const SIZE: usize = 4;

            fn encode(&self, out: &mut Encoder, at: usize) {
                let number = [$(Self::$member),*].iter().position(|member| member == self);
                number.map_or(u32::MAX, |number| number as u32).encode(out, at);
            }

            fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
                let members = [$(Self::$member),*];
                let member = members.get(input.get::<u32>(at)? as usize);
                input.unknown_member |= $matters && member.is_none();
                Ok(*member.unwrap_or(&members[0]))
            }
        }
    )*};
}

enums! {
    Kind [Counter, Gauge, Share] unknown_matters: true;
    Listing [Events, Tracepoints] unknown_matters: true;
    Modes [Allowed, User, Kernel, Both] unknown_matters: true;
    Origin [Other, Hardware, Clock, Software, Tracepoint] unknown_matters: false;
    GuestFilter [Any, Guest, Host] unknown_matters: true;
    Split [Total, Cpu, Thread, Cgroup] unknown_matters: true;
    CaveatKind [
        Other, KernelLeftOut, ModesIgnored, TotalOnly, FollowersNotInherited, ThreadsMissed
    ] unknown_matters: false;
}

/// The empty table has the status `OK`.
impl Wire for Refusal {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let [cause, fix]: [Prose; 2] = [Text(self.cause.clone()), Text(self.fix.clone())];
        let fields = [
            unless_default(&self.status.0),
            unless_default(&self.event),
            unless_default(&cause),
            unless_default(&fix),
        ];
        out.table(at, &fields);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let (status, event) = (Status(table.field()?), table.field()?);
            let (cause, fix): (Prose, Prose) = (table.field()?, table.field()?);
            Ok(Self::new(status, cause.0).fix(fix.0).event(event))
        })
    }
}

/// A name to resolve, or a revision of the protocol to ask for.
#[derive(Default)]
pub struct Query {
    pub name: String,
    pub revision: u32,
}

impl Wire for Query {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let name = Text::<MAX_NAME_BYTES>(self.name.clone());
        out.table(at, &[unless_default(&name), unless_default(&self.revision)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            Ok(Self { name: table.field::<Text<MAX_NAME_BYTES>>()?.0, revision: table.field()? })
        })
    }
}

impl Wire for EventInfo {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let unit: Prose = Text(self.unit.clone());
        let parts: Answers<Prose> = Vector(self.parts.iter().cloned().map(Text).collect());
        let fields = [
            unless_default(&self.id),
            unless_default(&self.kind),
            unless_default(&unit),
            (self.scale != 1.0).then_some(&self.scale as &dyn Field),
            unless_default(&self.system_wide),
            unless_default(&self.period),
            unless_default(&parts),
            unless_default(&self.origin),
        ];
        out.table(at, &fields);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut info = Self::new(table.field()?);
            info.kind = table.field()?;
            info.unit = table.field::<Prose>()?.0;
            info.scale = table.optional()?.unwrap_or(1.0);
            info.system_wide = table.field()?;
            info.period = table.field()?;
            info.parts = table.field::<Answers<Prose>>()?.0.into_iter().map(|p| p.0).collect();
            info.origin = table.field()?;
            Ok(info)
        })
    }
}

/// `Rate::Count` is the absence of this union.
impl Wire for Rate {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        match self {
            Self::Period(period) => out.union(at, 1, period),
            Self::Frequency(frequency) => out.union(at, 2, frequency),
            _ => out.union(at, u64::MAX, &()),
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        match input.get::<u64>(at)? {
            1 => input.variant(at).map(Self::Period),
            2 => input.variant(at).map(Self::Frequency),
            _ => input.unknown_variant(at),
        }
    }
}

impl Wire for PlannedEvent {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let fields = [
            unless_default(&self.id),
            unless_default(&self.modes),
            unless_default(&self.rate),
            unless_default(&self.group),
            unless_default(&self.timebase),
            self.precision.as_ref().map(|level| level as &dyn Field),
            unless_default(&self.guests),
            unless_default(&self.branches),
        ];
        out.table(at, &fields);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut event = Self::default();
            event.id = table.field()?;
            event.modes = table.field()?;
            event.rate = table.field()?;
            event.group = table.field()?;
            event.timebase = table.field()?;
            event.precision = table.optional()?;
            event.guests = table.field()?;
            event.branches = table.field()?;
            Ok(event)
        })
    }
}

struct Cgroups {
    ids: Vector<u64, MAX_SCOPE_ENTRIES>,
    cpus: Entries,
}

impl Wire for Cgroups {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(at, &[unless_default(&self.ids), unless_default(&self.cpus)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| Ok(Self { ids: table.field()?, cpus: table.field()? }))
    }
}

/// The argument of `SetPaused`.
pub struct Pause {
    pub paused: bool,
}

impl Wire for Pause {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(at, &[unless_default(&self.paused)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| Ok(Self { paused: table.field()? }))
    }
}

/// `Scope::System` is the absence of this union.
impl Wire for Scope {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        match self {
            Self::Cpus(cpus) => out.union::<Entries>(at, 1, &Vector(cpus.clone())),
            Self::Command(pid) => out.union(at, 2, pid),
            Self::Processes(pids) => out.union::<Entries>(at, 3, &Vector(pids.clone())),
            Self::Thread(tid) => out.union(at, 4, tid),
            Self::Threads(tids) => out.union::<Entries>(at, 5, &Vector(tids.clone())),
            Self::Cgroups { ids, cpus } => {
                out.union(at, 6, &Cgroups { ids: Vector(ids.clone()), cpus: Vector(cpus.clone()) })
            }
            _ => out.union(at, u64::MAX, &()),
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        match input.get::<u64>(at)? {
            1 => Ok(Self::Cpus(input.variant::<Entries>(at)?.0)),
            2 => input.variant(at).map(Self::Command),
            3 => Ok(Self::Processes(input.variant::<Entries>(at)?.0)),
            4 => input.variant(at).map(Self::Thread),
            5 => Ok(Self::Threads(input.variant::<Entries>(at)?.0)),
            6 => input
                .variant(at)
                .map(|Cgroups { ids, cpus }| Self::Cgroups { ids: ids.0, cpus: cpus.0 }),
            _ => input.unknown_variant(at),
        }
    }
}

impl Wire for Plan {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let events: Events = Vector(self.events.clone());
        let fields = [
            unless_default(&events),
            unless_default(&self.scope),
            unless_default(&self.split),
            unless_default(&self.stack_bytes),
            unless_default(&self.paused),
            unless_default(&self.stacks_may_grow),
            unless_default(&self.no_inherit),
            unless_default(&self.ring_bytes),
        ];
        out.table(at, &fields);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut plan = Self::default();
            plan.events = table.field::<Events>()?.0;
            plan.scope = table.field()?;
            plan.split = table.field()?;
            plan.stack_bytes = table.field()?;
            plan.paused = table.field()?;
            plan.stacks_may_grow = table.field()?;
            plan.no_inherit = table.field()?;
            plan.ring_bytes = table.field()?;
            Ok(plan)
        })
    }
}

impl Wire for Caveat {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(at, &[Some(&self.kind), Some(&self.why)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let kind = table.optional()?.unwrap_or(CaveatKind::Other);
            Ok(Self { kind, why: table.optional()?.unwrap_or(Refusal::new(Status::OK, "")) })
        })
    }
}

impl Wire for Staged {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let refused: Answers<_> = Vector(self.refused.clone());
        let caveats: Answers<_> = Vector(self.caveats.clone());
        let applied: Answers<_> = Vector(self.applied.clone());
        let shrunk: Answers<_> = Vector(self.shrunk.clone());
        let fields = [
            unless_default(&refused),
            unless_default(&caveats),
            unless_default(&applied),
            unless_default(&shrunk),
        ];
        out.table(at, &fields);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut staged = Self::default();
            staged.refused = table.field::<Answers<_>>()?.0;
            staged.caveats = table.field::<Answers<_>>()?.0;
            staged.applied = table.field::<Answers<_>>()?.0;
            staged.shrunk = table.field::<Answers<_>>()?.0;
            Ok(staged)
        })
    }
}

impl Wire for Applied {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let parts: Answers<Prose> = Vector(self.parts_left_out.iter().cloned().map(Text).collect());
        let fields = [
            unless_default(&self.id),
            unless_default(&self.rate),
            self.precision.as_ref().map(|level| level as &dyn Field),
            unless_default(&parts),
        ];
        out.table(at, &fields);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| {
            let mut applied = Self::default();
            applied.id = table.field()?;
            applied.rate = table.field()?;
            applied.precision = table.optional()?;
            let parts = table.field::<Answers<Prose>>()?.0;
            applied.parts_left_out = parts.into_iter().map(|part| part.0).collect();
            Ok(applied)
        })
    }
}

impl Wire for Flushed {
    const SIZE: usize = EXTENSIBLE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        out.table(at, &[unless_default(&self.second_half), unless_default(&self.buffers)]);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.table(at, |table| Ok(Self { second_half: table.field()?, buffers: table.field()? }))
    }
}
