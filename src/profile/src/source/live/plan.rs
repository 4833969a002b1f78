//! Chooses what to stage, and says where that falls short of what was asked for.

use super::options::Options;
use super::waits;
use crate::model::{Attribution, Event, Facts, Modes, Rate, WallEvents};
use crate::runtime::Runtime;
use crate::source::WaitPlan;
use perfmon::gap::{self, Gap};
use perfmon::linux::{self, CaveatKind, EventSpec, Kind, Scope, Setup, Stream};
use perfmon::{EventId, Refusal, Status};
use perfmon_abi::extended::{EventInfo, Origin, MAX_STACK_BYTES};
use perfmon_abi::protocol::{MAX_BUFFER_PAGES, PAGE_SIZE};
use perfmon_linux::names::is_probe;

const CYCLES: [&str; 2] = ["cycles", "cpu-cycles"];
/// The samples a second that buffers are sized for when only a period is given.
const ASSUMED_FREQUENCY: u64 = 4000;
/// Occurrences come in bursts, and each takes the whole copy's room in the kernel's ring.
const STACK_BYTES_AT_EVERY_OCCURRENCE: u32 = 8 << 10;
/// A function can be called every few microseconds, and its nearest callers matter most.
const STACK_BYTES_OF_PROBES_IN_SMALL_RINGS: u32 = 1 << 10;
/// A sample's size without its copy of the stack, with room for a full call chain.
const SAMPLE_BYTES: u64 = 1280;
/// Mappings and threads need room whatever the rate.
const MIN_BUFFER_PAGES: u32 = 2048;
const MAX_TARGET_CHARS: usize = 500;

/// One of the recording's events.
pub(super) struct Column {
    id: EventId,
    /// Its number in the stream, which also has the events that were refused.
    pub staged: usize,
    pub attribution: Attribution,
}

pub(super) struct Plan {
    pub columns: Vec<Column>,
    /// Whether the timebase is `cycles`.
    pub is_cycles: bool,
    /// The modes in which the timebase takes samples.
    pub sampled_modes: Modes,
    pub stack_bytes: u32,
    /// The timebase's samples a second, if it has no fixed period.
    pub frequency: Option<u64>,
    /// With `--wall`, the id that samples of switches have, and how waits are recorded.
    pub waits: Option<(EventId, WaitPlan)>,
    /// What is missed, other than by the events that are measured.
    pub gaps: Vec<Gap>,
}

impl Plan {
    /// How many events the recording has.
    pub fn event_count(&self) -> usize {
        self.columns.len() + self.waits.map_or(0, |_| WallEvents::NAMES.len())
    }

    pub fn column_of(&self, id: EventId) -> Option<usize> {
        self.columns.iter().position(|column| column.id == id)
    }
}

pub(super) fn stage(stream: &mut Stream, options: &Options) -> Result<(Plan, Facts), Refusal> {
    let wait_event = waits::event(stream, options)?;
    let mut setup = setup(stream, options, wait_event.is_some())?;
    let users_events = setup.events.len();
    setup.events.extend(wait_event);
    stream.stage(&setup)?;

    let mut gaps = Vec::new();
    let timebase = &mut setup.events[0];
    // A period that was chosen for cycles would mean something else in nanoseconds, and a clock has
    // no branch records.
    let replaceable = is_cycles(timebase)
        && !options.branches
        && (options.events.is_empty() || matches!(options.rate, Rate::Frequency(_)));
    if let (Err(refusal), true) = (&stream.events()[0].info, replaceable) {
        let gap = Gap::new(gap::Kind::TimebaseReplaced).subject(&timebase.label);
        timebase.label.replace_range(..timebase.name.len(), "cpu-clock");
        timebase.name = "cpu-clock".into();
        gaps.push(gap.event(&timebase.label).cause(&refusal.cause));
        stream.stage(&setup)?;
    }
    check_timebase(&stream.events()[0])?;

    let is_dense = setup.stack_bytes == STACK_BYTES_AT_EVERY_OCCURRENCE && options.auto_stack;
    if is_dense && is_probe(&setup.events[0].label) && !stream.shrunk().is_empty() {
        setup.stack_bytes = STACK_BYTES_OF_PROBES_IN_SMALL_RINGS;
        stream.stage(&setup)?;
    }

    if stream.events().iter().any(|event| has(event, CaveatKind::FollowersNotInherited)) {
        let frequency = match options.rate {
            Rate::Frequency(hertz) => hertz,
            Rate::Period(_) => Options::DEFAULT_FREQUENCY,
        };
        for (spec, event) in setup.events.iter_mut().zip(stream.events()) {
            spec.timebase = false;
            if has(event, CaveatKind::FollowersNotInherited) {
                spec.rate = linux::Rate::Frequency(frequency);
                gaps.push(Gap::new(gap::Kind::SampledAlone).event(&spec.label));
            }
        }
        stream.stage(&setup)?;
        // An event that cannot take samples still has a total.
        let refused = setup.events[..users_events].iter_mut().zip(stream.events()).skip(1);
        let refused =
            refused.filter(|(spec, event)| event.info.is_err() && spec.rate != linux::Rate::Count);
        if refused.map(|(spec, _)| spec.rate = linux::Rate::Count).count() > 0 {
            stream.stage(&setup)?;
        }
        check_timebase(&stream.events()[0])?;
    }
    let (mut plan, mut facts) = describe(stream, users_events, options, setup.stack_bytes, gaps);
    if let Some(staged) = stream.events().get(users_events) {
        plan.waits = Some(waits::plan(staged, plan.is_cycles, &mut facts)?);
    }
    Ok((plan, facts))
}

fn setup(stream: &mut Stream, options: &Options, has_waits: bool) -> Result<Setup, Refusal> {
    let mut setup = Setup::new(options.events.clone(), options.scope.clone());
    setup.obstacle.clone_from(&options.obstacle);
    setup.paused = options.paused;
    (setup.no_inherit, setup.ring_bytes) = (options.no_inherit, options.ring_bytes);
    setup.events.retain(|event| !waits::is_wall_event(event));
    if setup.events.is_empty() {
        setup.events.push(EventSpec::named(CYCLES[0]));
    }
    let is_countable =
        matches!(stream.origin_of(&setup.events[0])?, Origin::Software | Origin::Tracepoint);
    let rate = if options.auto_rate && is_countable { Rate::Period(1) } else { options.rate };
    setup.stack_bytes = match rate {
        Rate::Period(1) if options.auto_stack => STACK_BYTES_AT_EVERY_OCCURRENCE,
        // Each call of a Python function takes up to a kilobyte of the C stack.
        _ if options.auto_stack && options.asked_runtimes.contains(&Runtime::Python) => {
            MAX_STACK_BYTES
        }
        _ => options.stack_bytes,
    };
    setup.stacks_may_grow = options.auto_stack && rate != Rate::Period(1);
    setup.buffer_pages = Some(buffer_pages(rate, setup.stack_bytes, has_waits));
    // Followers are grouped with the timebase whatever braces say.
    setup.events.iter_mut().for_each(|event| event.group = 0);
    setup.events[0].timebase = true;
    setup.events[0].branches = options.branches;
    setup.events[0].rate = match rate {
        Rate::Frequency(hertz) => linux::Rate::Frequency(hertz),
        Rate::Period(period) => linux::Rate::Period(period),
    };
    // One function's calls, read at another's, would be charged to the wrong callers.
    if let [timebase, others @ ..] = &mut setup.events[..] {
        let probes =
            others.iter_mut().filter(|it| is_probe(&it.label) && is_probe(&timebase.label));
        probes.for_each(|probe| probe.rate = timebase.rate);
    }
    Ok(setup)
}

/// Each half of a buffer holds a second of the largest samples, so none is lost while the recorder
/// reads a large file's symbols. Pages that are not written cost nothing.
fn buffer_pages(rate: Rate, stack_bytes: u32, has_waits: bool) -> u32 {
    let samples = match rate {
        Rate::Frequency(hertz) => hertz,
        Rate::Period(1) => return MAX_BUFFER_PAGES,
        Rate::Period(_) => ASSUMED_FREQUENCY,
    };
    let samples = samples.saturating_add(if has_waits { waits::STACKS_A_SECOND } else { 0 });
    let bytes = samples.saturating_mul(2 * (SAMPLE_BYTES + u64::from(stack_bytes)));
    (bytes / PAGE_SIZE as u64).clamp(MIN_BUFFER_PAGES.into(), MAX_BUFFER_PAGES.into()) as u32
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

fn describe(
    stream: &Stream,
    users_events: usize,
    options: &Options,
    stack_bytes: u32,
    mut gaps: Vec<Gap>,
) -> (Plan, Facts) {
    let timebase = &stream.events()[0];
    let sampled_modes = match timebase.spec.modes {
        linux::Modes::Allowed if has(timebase, CaveatKind::KernelLeftOut) => Modes::User,
        asked => modes(asked),
    };
    let (mut events, mut columns) = (Vec::new(), Vec::new());
    for (staged, event) in stream.events()[..users_events].iter().enumerate() {
        let label = event.spec.label.as_str();
        let info = match &event.info {
            Ok(info) => info,
            Err(refusal) => {
                gaps.push(Gap::new(gap::Kind::NotCounted).event(label).cause(refusal));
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
        events.push(Event {
            scale: info.scale,
            // A clock counts in both modes, but as the timebase weighs only what it samples.
            modes: Some(if staged == 0 { sampled_modes } else { modes(event.modes()) }),
            system_wide: info.system_wide,
            is_level: info.kind != Kind::Counter,
            core_types: Vec::from_iter(
                info.parts.iter().filter(|part| !event.parts_left_out.contains(part)).cloned(),
            ),
            precision: event.precision,
            ..Event::new(label, &info.unit, attribution)
        });
        columns.push(Column { id: info.id, staged, attribution });
    }

    gaps.extend(stream.shrunk().iter().map(|why| Gap::new(gap::Kind::SmallBuffers).cause(why)));

    // Only a service of release 0.1 does not say what counts an event that takes samples.
    let is_guessed = |info: &EventInfo| info.origin == Origin::Other && info.unit != "ns";
    if matches!(timebase.spec.rate, linux::Rate::Frequency(_))
        && timebase.info.as_ref().is_ok_and(is_guessed)
    {
        let cause = "this service is of release 0.1, which weighs samples at a frequency by the \
                     kernel's guess; upgrade it, or give -c";
        gaps.push(Gap::new(gap::Kind::Caveat).event(&timebase.spec.label).cause(cause));
    }

    let (is_cycles, of_cpus) = (is_cycles(&timebase.spec), options.scope.is_cpus());
    let boot_id = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    let facts = Facts {
        target: shortened(&options.target),
        machine: machine(),
        host: options
            .host
            .clone()
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned()),
        labels: options.labels.clone(),
        boot_id: boot_id.trim().into(),
        events,
        rate: Some(match timebase.spec.rate {
            linux::Rate::Period(period) => Rate::Period(period),
            linux::Rate::Frequency(hertz) => Rate::Frequency(hertz),
            _ => options.rate,
        }),
        kernel_hidden: sampled_modes == Modes::User,
        idle_counted: of_cpus && !is_cycles,
        of_cpus,
        window: !matches!(options.scope, Scope::Command(_)),
        ..Facts::default()
    };
    let frequency = match options.rate {
        Rate::Frequency(hertz) => Some(hertz),
        Rate::Period(_) => None,
    };
    (Plan { columns, is_cycles, sampled_modes, stack_bytes, frequency, waits: None, gaps }, facts)
}

fn modes(modes: linux::Modes) -> Modes {
    match modes {
        linux::Modes::User => Modes::User,
        linux::Modes::Kernel => Modes::Kernel,
        _ => Modes::Both,
    }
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
