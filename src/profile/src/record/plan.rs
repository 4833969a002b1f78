//! Chooses what to stage, and says where that falls short of what was asked for.

use super::coverage::Cycles;
use super::procfs;
use crate::model::{Attribution, Event, Facts, Rate};
use perfmon::linux::{self, CaveatKind, EventSpec, Kind, Modes, Scope, Setup, Stream};
use perfmon::{EventId, Refusal, Status};
use perfmon_abi::protocol::{MAX_BUFFER_PAGES, PAGE_SIZE};
use rustix::time::ClockId;

const CYCLES: [&str; 2] = ["cycles", "cpu-cycles"];
/// The samples a second that buffers are sized for when only a period is given.
const ASSUMED_FREQUENCY: u64 = 4000;
/// A sample's size without its copy of the stack, with room for a full call chain.
const SAMPLE_BYTES: u64 = 1280;
/// Mappings and threads need room whatever the rate.
const MIN_BUFFER_PAGES: u32 = 2048;
const MAX_TARGET_CHARS: usize = 500;

/// What to record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The timebase, then its followers. With none, it is `cycles`, or failing that `cpu-clock`.
    pub events: Vec<EventSpec>,
    /// How often the timebase is sampled.
    pub rate: Rate,
    /// What is measured.
    pub scope: Scope,
    /// The same in words, for [`Facts::target`].
    pub target: String,
    /// How much of the stack each sample copies; a multiple of 8.
    pub stack_bytes: u32,
    /// As [`Setup::obstacle`].
    pub obstacle: Option<Refusal>,
}

impl Options {
    /// Just off a round number, so that samples do not keep step with the program's own timers.
    pub const DEFAULT_FREQUENCY: u64 = 999;
    /// Enough for the interpreters and compilers whose stacks 8 KiB cuts short.
    pub const DEFAULT_STACK_BYTES: u32 = 32 << 10;

    /// The defaults for `scope`, which `target` describes.
    pub fn new(scope: Scope, target: impl Into<String>) -> Self {
        Self {
            events: Vec::new(),
            rate: Rate::Frequency(Self::DEFAULT_FREQUENCY),
            scope,
            target: target.into(),
            stack_bytes: Self::DEFAULT_STACK_BYTES,
            obstacle: None,
        }
    }

    fn frequency(&self) -> Option<u64> {
        match self.rate {
            Rate::Frequency(hertz) => Some(hertz),
            Rate::Period(_) => None,
        }
    }

    /// Each half of a buffer holds a second of the largest samples, so none is lost while the
    /// recorder reads a large file's symbols. Pages that are not written cost nothing.
    fn buffer_pages(&self) -> u32 {
        let samples = self.frequency().unwrap_or(ASSUMED_FREQUENCY);
        let bytes = samples.saturating_mul(2 * (SAMPLE_BYTES + u64::from(self.stack_bytes)));
        (bytes / PAGE_SIZE as u64).clamp(MIN_BUFFER_PAGES.into(), MAX_BUFFER_PAGES.into()) as u32
    }
}

/// One of the recording's events.
pub(super) struct Column {
    id: EventId,
    /// Its number in the stream, which also has the events that were refused.
    pub staged: usize,
}

pub(super) struct Plan {
    pub columns: Vec<Column>,
    /// If the timebase is `cycles`.
    pub cycles: Option<Cycles>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn column_of(&self, id: EventId) -> Option<usize> {
        self.columns.iter().position(|column| column.id == id)
    }
}

pub(super) fn stage(stream: &mut Stream, options: &Options) -> Result<(Plan, Facts), Refusal> {
    let mut setup = Setup::new(options.events.clone(), options.scope.clone());
    setup.stack_bytes = options.stack_bytes;
    setup.obstacle.clone_from(&options.obstacle);
    setup.buffer_pages = Some(options.buffer_pages());
    if setup.events.is_empty() {
        setup.events.push(EventSpec::named(CYCLES[0]));
    }
    // Followers are grouped with the timebase whatever braces say.
    setup.events.iter_mut().for_each(|event| event.group = 0);
    setup.events[0].timebase = true;
    setup.events[0].rate = match options.rate {
        Rate::Frequency(hertz) => linux::Rate::Frequency(hertz),
        Rate::Period(period) => linux::Rate::Period(period),
    };
    stream.stage(&setup)?;

    let mut notes = Vec::new();
    let timebase = &mut setup.events[0];
    // A period that was chosen for cycles would mean something else in nanoseconds.
    let replaceable =
        is_cycles(timebase) && (options.events.is_empty() || options.frequency().is_some());
    if let (Err(refusal), true) = (&stream.events()[0].info, replaceable) {
        if !options.events.is_empty() {
            notes.push(format!(
                "The timebase is cpu-clock in place of {}: {refusal}.",
                timebase.label
            ));
        }
        timebase.label.replace_range(..timebase.name.len(), "cpu-clock");
        timebase.name = "cpu-clock".into();
        stream.stage(&setup)?;
    }
    check_timebase(&stream.events()[0])?;

    if stream.events().iter().any(|event| has(event, CaveatKind::FollowersNotInherited)) {
        let frequency = options.frequency().unwrap_or(Options::DEFAULT_FREQUENCY);
        let mut names = Vec::new();
        for (spec, event) in setup.events.iter_mut().zip(stream.events()) {
            spec.timebase = false;
            if has(event, CaveatKind::FollowersNotInherited) {
                spec.rate = linux::Rate::Frequency(frequency);
                names.push(spec.label.clone());
            }
        }
        notes.push(format!(
            "Linux before 6.12 cannot read counters at the samples of a program's threads and \
             children, so each of these is sampled by itself, at {frequency} Hz: {}.",
            names.join(", ")
        ));
        stream.stage(&setup)?;
        // An event that cannot take samples still has a total.
        let refused = setup.events.iter_mut().zip(stream.events()).skip(1);
        let refused =
            refused.filter(|(spec, event)| event.info.is_err() && spec.rate != linux::Rate::Count);
        if refused.map(|(spec, _)| spec.rate = linux::Rate::Count).count() > 0 {
            stream.stage(&setup)?;
        }
        check_timebase(&stream.events()[0])?;
    }
    Ok(describe(stream, options, notes))
}

fn check_timebase(event: &linux::Event) -> Result<(), Refusal> {
    let label = &event.spec.label;
    match &event.info {
        Ok(info) if info.kind == Kind::Counter => Ok(()),
        Ok(_) => Err(Refusal::new(Status::INVALID_ARGS, format!("{label} cannot take samples"))
            .fix("put an event such as cpu-clock first")),
        Err(refusal) => {
            let cause = format!("cannot sample {label}: {}", refusal.cause);
            Err(Refusal::new(refusal.status, cause).fix(&refusal.fix))
        }
    }
}

fn describe(stream: &Stream, options: &Options, mut notes: Vec<String>) -> (Plan, Facts) {
    let timebase = &stream.events()[0];
    let (mut events, mut columns, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    for (staged, event) in stream.events().iter().enumerate() {
        let label = event.spec.label.as_str();
        let info = match &event.info {
            Ok(info) => info,
            Err(refusal) => {
                remarks.push((label, format!("not recorded, as {refusal}")));
                continue;
            }
        };
        let attribution = if event.spec.rate != linux::Rate::Count {
            Attribution::Sampled
        } else if timebase.spec.timebase && !has(event, CaveatKind::TotalOnly) {
            Attribution::Follower
        } else {
            Attribution::TotalOnly
        };
        remarks.extend(event.caveats.iter().map(|caveat| (label, caveat.why.to_string())));
        events.push(Event { scale: info.scale, ..Event::new(label, &info.unit, attribution) });
        columns.push(Column { id: info.id, staged });
    }
    notes.extend(grouped(remarks));
    if timebase.spec.modes == Modes::Kernel {
        notes.push("Only time in the kernel is sampled.".into());
    }

    let rate = match timebase.spec.rate {
        linux::Rate::Period(period) => Rate::Period(period),
        _ => options.rate,
    };
    let modes = match timebase.spec.modes {
        Modes::Allowed if has(timebase, CaveatKind::KernelLeftOut) => Modes::User,
        modes => modes,
    };
    let cycles = is_cycles(&timebase.spec).then(|| Cycles::new(options.scope.clone(), modes));
    let facts = Facts {
        target: shortened(&options.target),
        machine: machine(),
        started: procfs::now(ClockId::Realtime) as u64,
        events,
        rate: Some(rate),
        kernel_hidden: modes == Modes::User,
        idle_counted: cycles.is_none() && matches!(options.scope, Scope::System | Scope::Cpus(_)),
        notes: notes.clone(),
        ..Facts::default()
    };
    (Plan { columns, cycles, notes }, facts)
}

/// One sentence for each distinct remark, naming all the events that it is about.
pub(super) fn grouped(remarks: Vec<(&str, String)>) -> Vec<String> {
    perfmon::text::by_cause(remarks)
        .into_iter()
        .map(|(events, remark)| format!("{events}: {remark}."))
        .collect()
}

fn has(event: &linux::Event, kind: CaveatKind) -> bool {
    event.caveats.iter().any(|caveat| caveat.kind == kind)
}

fn is_cycles(event: &EventSpec) -> bool {
    CYCLES.iter().any(|name| event.name.eq_ignore_ascii_case(name))
}

/// A command line can run to megabytes, and heads every report.
fn shortened(target: &str) -> String {
    match target.char_indices().nth(MAX_TARGET_CHARS) {
        Some((end, _)) => format!("{}...", &target[..end]),
        None => target.into(),
    }
}

fn machine() -> String {
    let system = rustix::system::uname();
    let [name, release, machine] =
        [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    format!("{name} {release} on {machine}")
}
