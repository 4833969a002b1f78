//! The one place where a gap becomes words. Each states only what the gap's fields show.

use super::{Gap, Kind};
use crate::text::{percent, separated};
use std::time::Duration;

const SETUID: &str = "starts a setuid or unreadable program";
const TRAP_COST: &str = "costs the program 1 to 15 µs, most in a virtual machine";

pub(super) fn clause(gap: &Gap) -> String {
    let Gap { subject, cause, .. } = gap;
    let (amount, part) = (quantity(gap, gap.amount.unwrap_or(0)), part(gap));
    let count = separated(gap.count.unwrap_or(0));
    match gap.kind {
        Kind::NotCounted => format!("not counted, as {cause}"),
        Kind::DefaultLeftOut => format!("left out, as {cause}"),
        Kind::NotComputed => format!("not computed, as {cause}"),
        Kind::ImpossibleShare => "no share can have this value, so its counts disagree; measure longer, or for fewer metrics".into(),
        Kind::NotTogether => "its events took turns on the counters, so it holds only for steady work".into(),
        Kind::KernelLeftOut | Kind::CpuModel | Kind::Caveat => cause.clone(),

        Kind::ProbeCost if cause.is_empty() => format!("each hit of the {subject} {TRAP_COST}"),
        Kind::ProbeCost => format!(
            "each hit of the {subject} {TRAP_COST}; it is in {cause}, and in no program that this starts"
        ),
        Kind::InlinedCalls => format!(
            "the function was also inlined in {count} place(s), and those calls are not seen"
        ),
        Kind::InliningUnknown => format!(
            "calls that were inlined are not seen, and {subject} has no debug information to say \
             whether any were"
        ),
        Kind::ProbePlace => cause.clone(),
        Kind::AfterLoading if cause.is_empty() => format!(
            "measuring began after the loading of {subject}, so the dynamic loader's earlier work is left out"
        ),
        Kind::AfterLoading => format!(
            "only {cause} and its children were measured, from when it had loaded {subject}, \
             {amount} into the command"
        ),
        Kind::EventFilter => format!("only hits with `{subject}` are counted"),

        Kind::CpuOffline => format!("CPU {subject} went offline, and was not counted for {amount}"),
        Kind::CpuAdded => format!("CPU {subject} was added during the run, and is left out"),
        Kind::Detached => format!(
            "Linux stops counting a thread that {SETUID}, as {count} did (first {subject}); count \
             whole CPUs with -a to include them"
        ),
        Kind::LostReadings => "some readings were lost, so the count may be low; read more often, \
                               or count fewer events"
            .into(),
        Kind::NeverScheduled => {
            "on some CPUs it never had a counter, and they are left out; count fewer events".into()
        }
        Kind::FalseTicks => format!(
            "{count} tick(s) that the config cannot have produced are left out; Zircon writes one \
             after a run that filled its buffer, and restarts the counter, so the count may be low"
        ),
        Kind::UncountedTime => format!(
            "{part} of the command's CPU time was not counted; count whole CPUs with -a to \
             include it"
        ),
        Kind::ThreadsMerged => "threads that began during the run have no rows of their own, as on \
                                Linux 5.13 to 6.18; attach with -p once they exist"
            .into(),

        Kind::CommandFailed => {
            let how = if subject.starts_with("status") { "failed with" } else { "was killed by" };
            match gap.amount.zip(gap.total) {
                Some((failed, runs)) => {
                    format!("{failed} of {runs} runs failed; the last {how} {subject}")
                }
                None => format!("the command {how} {subject}"),
            }
        }
        Kind::CommandTerminated if !cause.is_empty() => format!("{cause}, so the command was terminated"),
        Kind::CommandTerminated => "the duration passed, so the command was terminated".into(),
        Kind::LeftRunning => {
            let which = match gap.count {
                Some(1) => format!("{subject} was"),
                Some(_) => format!("{count} processes, such as {subject}, were"),
                None => "a process that the command started was".into(),
            };
            match cause.is_empty() {
                true => format!(
                    "{which} still running when the run ended, so later work is left out; add \
                     --with-children to wait"
                ),
                false => format!("{which} still running at the end: {cause}"),
            }
        }
        Kind::ChildrenLeftOut => {
            let which = match gap.count {
                Some(1) => format!("1 child process that was already running, {subject}, is"),
                _ => format!("{count} child processes that were already running are"),
            };
            format!("{which} left out, with {part} of CPU time; add --with-children")
        }
        Kind::Interrupted => format!("the runs were interrupted, with {part} still to go"),
        Kind::ForkedDuringAttach => format!("{count} of the children began while counters were being attached, and may be left out"),
        Kind::AlreadyExited => format!("process {subject} had already exited, and is left out"),
        Kind::OffCpu => format!(
            "the target was off the CPU, waiting or preempted, for at least {part}; \
             `cpuperf record --wall` shows where"
        ),

        Kind::Paused => match gap.count {
            Some(2..) => format!("measuring was paused {count} times, for {amount} in all, which is in no total"),
            _ => format!("measuring was paused for {amount}, which is in no total"),
        },
        Kind::OwnProcesses => format!(
            "of {subject}, only this user's own processes and those that they start are measured, \
             as {cause}"
        ),
        Kind::ChosenAtStart => format!(
            "{subject} were chosen at the start; one that begins later is measured only if they \
             start it"
        ),
        Kind::CgroupRemoved => format!(
            "the cgroup {subject} was removed during the run; one that takes its place, as at a \
             restart, is left out unless its parent is measured"
        ),
        Kind::UnknownCommand => format!(
            "the control command `{subject}` was ignored; there are enable, disable, ping, stop \
             and snapshot, with no arguments"
        ),
        Kind::CgroupFoundLate => "a cgroup that was made during the run lacks its first moments, \
                                  which are in its parent's row"
            .into(),
        Kind::CgroupsMerged => format!(
            "{count} of the cgroups are only in their parents' rows, for lack of descriptors; \
             count fewer events, or choose a group with -G"
        ),
        Kind::EarlierDropped => format!("only the end of the run is kept; the {amount} before it is in no total"),

        Kind::TimebaseReplaced => format!("it is the timebase in place of {subject}, as {cause}"),
        Kind::Follower => format!(
            "charged to the next sample's stack, which is approximate{}; put an event first in -e \
             to sample it where it occurs",
            if subject.is_empty() { "" } else { ", more so with the kernel hidden" }
        ),
        Kind::ChargedToUserCode => "what was read in the kernel goes to the function that entered it; --native shows the kernel's frames".into(),
        Kind::SampledAlone => "sampled by itself, since Linux before 6.12 cannot read counters at \
                               the samples of a program's threads and children"
            .into(),
        Kind::TotalOnly => "it has only a total, and no rows".into(),
        Kind::LostSamples => {
            let worth = gap.amount.map(|_| format!(", so {part} is in no row")).unwrap_or_default();
            format!(
                "{count} samples were lost because a buffer was full or they came too fast{worth}; a lower rate or a \
                 smaller --stack-size loses fewer"
            )
        }
        Kind::UncountedLoss => "a buffer was full at the end, and Linux before 6.0 does not count \
                                the samples that were lost then; a lower rate loses fewer"
            .into(),
        Kind::DroppedSamples => format!("the PMU dropped {count} samples; use a lower rate"),
        Kind::SmallBuffers => cause.clone(),
        Kind::LostStretch => {
            let [from, to] = [gap.from, gap.to].map(|time| time.unwrap_or_default().as_secs_f64());
            let count = gap.count.map_or("some".into(), separated);
            format!("{count} samples of CPU {subject} were lost between {from:.3} and {to:.3} s")
        }
        Kind::Throttled => format!(
            "the kernel paused sampling {count} times because it cost too much; use a lower rate"
        ),
        Kind::Multiplexed => format!(
            "{part} is an estimate for the time in which it had no counter; count fewer events"
        ),
        Kind::HiddenMode => format!("{part} has no samples, as time in {subject} is hidden"),
        Kind::Idle => format!("{part} is idle time, in which a CPU takes few samples"),
        Kind::BriefThreads => format!(
            "{part} is in no sample, as {count} {} ended within one period; raise -F to see more",
            if gap.count == Some(1) { "thread" } else { "threads" }
        ),
        Kind::Unsampled => match gap.count {
            None => format!("{part} is in no sample, and so in no row"),
            Some(_) => format!(
                "{part} is in no sample, and so in no row; {count} of the threads ended with \
                 none, and a higher rate takes more"
            ),
        },
        Kind::Overcounted => format!("the rows exceed the total by {part}, so some are too high"),

        Kind::ShortWaits => format!(
            "{part} of waiting has no stack, as the waits ended before they were read; root, or \
             the service, samples each one"
        ),
        Kind::MovedStacks => format!(
            "{part} of waiting has no stack, as threads woke while they were read; root, or the \
             service, samples each wait"
        ),
        Kind::UnreadableStacks => format!(
            "{part} of waiting has no stack, as this user may not read the memory (see \
             kernel.yama.ptrace_scope); launch the program under cpuperf, or use root or the service"
        ),
        Kind::UnsampledPreemption => format!(
            "{part} of waiting was for a CPU, and has no stack; root, or the service, samples \
             where threads are preempted"
        ),
        Kind::FrequentSwitches => format!(
            "{part} of waiting has no stack, as at most 2,000 switches a second are sampled; the \
             totals are exact, and fewer threads leave more stacks for each"
        ),
        Kind::TruncatedWaits => {
            format!("{part} of waiting has a stack that was cut short, so outer callers' totals are too low")
        }
        Kind::LostSwitches => format!(
            "{part} is in no row, as records of switches were lost; a higher `ulimit -l` or an \
             idle CPU loses fewer"
        ),

        Kind::TruncatedByCopy => {
            let size = if subject.is_empty() { "--stack-size" } else { subject };
            format!("{part} were cut short, being deeper than the copy; a larger {size} goes further")
        }
        Kind::TruncatedByLimit => format!(
            "{part} were cut short, going past the 64 KiB that Linux can copy; build with frame \
             pointers"
        ),
        Kind::TruncatedAtPage => format!(
            "{part} were cut short at an untouched page, where Linux stops copying; build with \
             frame pointers"
        ),
        Kind::TruncatedAtOtherStack => format!(
            "{part} were cut short, as their callers are on another stack, such as the one that a \
             handler on a sigaltstack interrupted"
        ),
        Kind::TruncatedNoRule => {
            format!("{part} were cut short in code that is unknown or has no usable unwind table")
        }
        Kind::TruncatedChain => format!(
            "{part} were cut short where frame pointers gave out; `perf record --call-graph dwarf` \
             goes further"
        ),
        Kind::Truncated => format!("{part} were cut short, so outer callers' totals are too low"),
        Kind::InferredCallers => format!(
            "{part} were deeper than the copy; their outer frames are inferred"
        ),
        Kind::GuessedCallers => format!(
            "{part} pass through code with no unwind table, where a caller is inferred and one may \
             be missing"
        ),
        Kind::NoSymbols => format!(
            "{part} end in code with no name, in {}; install its debug symbols or set \
             DEBUGINFOD_URLS, then run `cpuperf symbolize`",
            listed(gap)
        ),
        Kind::NoRuntimeFrames => format!("{part} lack their {subject} functions: {cause}"),
        Kind::RuntimeChanged => format!(
            "for its functions' names the command ran with {subject}, which slows it; \
             `--runtime-frames off` does not"
        ),
        Kind::Namesakes => format!(
            "a row such as `{subject}` adds up several functions of that name; `report --by line` \
             tells them apart"
        ),
        Kind::RuntimeHidden => {
            "the runtime's own time is charged to the functions that it ran; --native shows its frames".into()
        }
        Kind::UnprovedFile => format!(
            "only addresses are known in {}: gone, changed or unreadable before it could be read; \
             {part} are affected",
            listed(gap)
        ),
        Kind::UnusableDwarf => format!(
            "lines and inlined functions are missing in {}: the debug information is damaged, \
             incomplete or over 1 GiB",
            listed(gap)
        ),
        Kind::LostMappings => format!(
            "records of some mappings are missing, so {part} have addresses in place of names"
        ),
        Kind::HiddenMappings => format!("{part} have only addresses, as {cause}"),
        Kind::Unmapped => format!("{part} begin in no known mapping, and have only an address"),
        Kind::UnnamedJitCode => format!(
            "generated code has no name at {amount}, as no whole line `START SIZE name` of \
             /tmp/perf-PID.map covers it; runtimes write that file only when asked to"
        ),
        Kind::ReusedJitCode => format!(
            "a JIT put several functions at one address, and its map does not say when, so some \
             samples at {amount} have no name"
        ),
        Kind::PerfMapTooLarge => format!(
            "generated code has only addresses, as {subject} has {amount}, past the limit of 512 MiB"
        ),
        Kind::NoKernelSymbols => format!("kernel frames have only addresses, as {cause}"),
        Kind::ModulesChanged => {
            format!("kernel modules came or went, so {part} have addresses in place of their names")
        }

        Kind::OverlappingFiles => format!(
            "{part} stay addresses, as {subject} and another file are both there; give each as \
             --symbols FILE@ADDRESS:ASPACE"
        ),
        Kind::AmbiguousAddressSpace => format!(
            "{part} stay addresses, as several address spaces ran where {subject} is; name its own \
             with --symbols FILE@ADDRESS:ASPACE"
        ),
        Kind::NoFileForModule => format!(
            "{part} have no names, as no --debug-dir has {subject}, with build id {cause}"
        ),
        Kind::UnreadableMarkup => {
            format!("{count} of the log's elements are left out; at {subject}, {cause}")
        }
        Kind::UnusedFile => format!("no sample is in {subject}; check its address"),

        Kind::FullBuffers => format!(
            "{count} of {subject} buffers filled up, so their later samples are missing; raise \
             buffer_size_in_mb or the rates"
        ),
        Kind::Undercounted => {
            "the counters were off for part of the run, so the numbers are too low".into()
        }
        Kind::Overflowed => "left out, because its counter overflowed".into(),
        Kind::NoClockRate => {
            "the buffers give no clock rate, so one tick is shown as a nanosecond".into()
        }
        Kind::NoDuration => {
            "the duration was not saved, so the times shown leave out most of the run".into()
        }
        Kind::NoRate => "the rate was not saved, so the figures are in samples, not occurrences".into(),
        Kind::NoMappings => "a capture has no symbols, stacks or threads: functions are addresses \
                             unless --symbols or --symbol-log names them, and processes are address \
                             spaces"
            .into(),
        Kind::UnreadableMappings => format!("{subject} cannot name the addresses, as {cause}"),
        Kind::UnnamedEvents => "events whose ids the capture does not explain are shown by id".into(),
        Kind::OldNumbering => "the events are named by the numbering of 2018".into(),
        Kind::ExtendedRecords => "records that only version 1 has are left out".into(),
        Kind::TooManyEvents => {
            "the buffers hold more events than a session can have; some are left out".into()
        }
        Kind::LevelLeftOut => "a level does not add up, so only FXT shows it".into(),

        Kind::NoFramePointer => format!(
            "{part} pass through code that may keep no frame pointer, where a caller is inferred and \
             one may be missing"
        ),
        Kind::NoMatchingFile => format!(
            "{part} have addresses in place of names, in {}: no file here, in perf's cache or under \
             --debug-dir is the one that ran",
            listed(gap)
        ),
        Kind::NoBuildId => format!(
            "perf kept no build id for {}, so names are inferred from the file with the same inode, \
             unchanged since",
            listed(gap)
        ),
        Kind::MappingsInDoubt => "the lost records may include some of mappings, so code that was \
                                  loaded then may have no name, or that of what it replaced"
            .into(),
        Kind::UnrecordedWaits => format!(
            "{part} of waiting has no stack; `perf record -g -e context-switches/period=1/` adds them"
        ),
        Kind::NoSamples => format!("no sample was taken of {}, so there are no rows", listed(gap)),
        Kind::Skipped => {
            let size = gap.amount.map(|_| format!(" ({amount})")).unwrap_or_default();
            format!("skipped the file's {subject}{size}, which only perf reads")
        }

        Kind::MetricLeftOut => format!("the metric {subject} is left out, as {cause}"),
        Kind::PerSecond => format!("the runs lasted {subject}, so amounts are per second"),
        Kind::UnequalLengths => format!(
            "the runs lasted {subject}; if they are stretches of steady work, add --per-second"
        ),
        Kind::DifferentModes => {
            "only one recording includes the kernel or user mode, so totals do not compare".into()
        }
        Kind::UnevenCoverage => {
            format!("samples cover {subject} of the CPU time, which alone can look like a change")
        }
        Kind::DifferentMachines => format!("the machines differ: {subject}"),
        Kind::NotShared => "only one recording has it, so it is left out".into(),
        Kind::TooManyMeasures => {
            "left out, as recordings this large are compared in 32 events at once; -e adds one".into()
        }
        Kind::NotInFormat => format!("the file does not record {subject}"),
        Kind::SamplesUncounted => "the file does not say how many samples were taken, so `samples` \
                                   counts its entries, and diff calls few changes significant"
            .into(),

        Kind::MixedRates => format!("the recordings have {count} different rates, so compare amounts and not numbers of samples"),
        Kind::MixedModes => "only some of the recordings include the kernel or user mode".into(),
        Kind::TooManyThreads => format!(
            "{part} have the thread and cgroup [other], as a merge keeps {subject} of those; a \
             Parquet export keeps all"
        ),
        Kind::NotMonitored => format!("nothing was measured for {amount}, as {cause}"),
        Kind::NotWritten => format!("{count} samples, of {amount}, could not be written: {cause}"),

        Kind::Incomplete if gap.unit == "recordings" => format!("{part} are incomplete, and lack their ends"),
        Kind::NoCode => format!("there is no disassembly for {part}: {cause}"),
        Kind::NoSource => format!("there is no source for {}: {cause}", listed(gap)),
        Kind::UnprovedSource => format!("the text of {} may not be what was compiled", listed(gap)),
        Kind::CodeElsewhere => format!("this leaves out {amount} in {cause}"),
        Kind::CodeExcerpts => "the function is large and has few samples, so the recording has only \
                               the code around those"
            .into(),
        Kind::CodeFromMemory => "the code was read from the running process just after its first \
                                 sample, and its runtime may have patched it since"
            .into(),

        Kind::Incomplete => match gap.from {
            Some(end) => format!("the recording is incomplete: nothing after {end:.2?} is in it"),
            None => "the recording is incomplete, and does not say by how much".into(),
        },
        Kind::Damaged => format!("the file is damaged from byte {subject} on; that part is left out"),
        Kind::UnknownEntries => {
            format!("{amount} of the file are left out, as only a newer cpuperf can read them")
        }
        Kind::Other => cause.strip_suffix('.').unwrap_or(cause).into(),
    }
}

/// A clause as a sentence, about `events` if there are any.
pub(super) fn whole(events: &str, clause: &str) -> String {
    if !events.is_empty() {
        return format!("{events}: {clause}.");
    }
    // A name such as `cpu-clock` or `kernel.kptr_restrict` keeps its case.
    let first_word = clause.split(' ').next().unwrap_or_default();
    let mut sentence = format!("{clause}.");
    if !first_word.is_empty() && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        sentence[..1].make_ascii_uppercase();
    }
    sentence
}

/// The subject, and how many more there are like it.
fn listed(gap: &Gap) -> String {
    match gap.count {
        Some(count @ 2..) => format!("{} and {} more", gap.subject, count - 1),
        _ => gap.subject.clone(),
    }
}

/// `number` in the gap's unit.
fn quantity(gap: &Gap, number: u64) -> String {
    match gap.unit.as_str() {
        "ns" => format!("{:.1?}", Duration::from_nanos(number)),
        "" | "events" => separated(number),
        unit => format!("{} {unit}", separated(number)),
    }
}

/// The amount, with its total and its share where they are known.
fn part(gap: &Gap) -> String {
    match (gap.amount, gap.total.zip(gap.share())) {
        (Some(amount), Some((total, share))) => {
            let amount = if gap.unit == "ns" { quantity(gap, amount) } else { separated(amount) };
            format!("{amount} of {} ({})", quantity(gap, total), percent(share))
        }
        (Some(amount), None) => quantity(gap, amount),
        (None, _) => "an unknown part".into(),
    }
}
