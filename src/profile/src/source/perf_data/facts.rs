//! What a perf.data measured, and what it missed or cannot say.

use super::attr::Attr;
use super::columns::Columns;
use super::scan::Scan;
use crate::model::{Facts, Modes};
use linux_perf_data::linux_perf_event_reader::{AttrFlags, SampleFormat};
use perfmon::gap::{Gap, Kind};

/// The hardware traces, by perf's numbers from 1.
const TRACES: [&str; 7] = [
    "Intel PT trace",
    "Intel BTS trace",
    "CoreSight trace",
    "Arm SPE trace",
    "s390 CPUM-SF trace",
    "HiSilicon PTT trace",
    "POWER dispatch trace",
];

/// Fields of a sample that a recording has no place for.
const SKIPPED_FIELDS: [(SampleFormat, &str); 3] = [
    (SampleFormat::RAW, "fields of tracepoints and other raw data"),
    (SampleFormat::DATA_SRC.union(SampleFormat::PHYS_ADDR), "addresses and sources of data"),
    (SampleFormat::WEIGHT.union(SampleFormat::WEIGHT_STRUCT), "latencies"),
];

pub(super) fn of(scan: &Scan, columns: &Columns) -> Facts {
    let header = &scan.header;
    let timebase = &header.attrs[columns.timebase];
    let is_of_command = is_of_command(scan);
    let has_cpus = kept(scan, columns).all(|attr| attr.samples(SampleFormat::CPU));
    let started =
        header.clock.map(|(date, time)| date.wrapping_sub(time).wrapping_add(scan.origin()));
    Facts {
        target: target(&header.command),
        machine: match header.release.is_empty() {
            true => String::new(),
            false => format!("Linux {} on {}", header.release, header.arch),
        },
        host: header.hostname.clone(),
        started: started.unwrap_or(0),
        clock_origin: scan.origin(),
        duration: scan.duration(),
        events: columns.events.clone(),
        rate: timebase.rate(),
        lost: lost(scan, columns)[0],
        throttled: scan.throttles,
        kernel_hidden: columns.events[0].modes == Some(Modes::User),
        complete: !header.is_unfinished && !scan.is_cut_short && scan.damage.is_none(),
        window: !is_of_command,
        of_cpus: !is_of_command && has_cpus && scan.running.len() > 1,
        untimed: !timebase.samples(SampleFormat::TIME),
        cpus_unknown: !has_cpus,
        ..Facts::default()
    }
}

fn is_of_command(scan: &Scan) -> bool {
    scan.header.attrs.iter().any(|attr| attr.has(AttrFlags::ENABLE_ON_EXEC))
}

/// perf's command line, on one line of a report.
fn target(command: &[String]) -> String {
    const MAX_CHARACTERS: usize = 200;

    let line = ["perf"].into_iter().chain(command.iter().skip(1).map(String::as_str));
    match Vec::from_iter(line).join(" ") {
        line if line.chars().count() > MAX_CHARACTERS => {
            line.chars().take(MAX_CHARACTERS).chain("...".chars()).collect()
        }
        _ if command.is_empty() => "perf record".into(),
        line => line,
    }
}

/// Those of perf's events that the recording has.
pub(super) fn kept<'a>(scan: &'a Scan, columns: &'a Columns) -> impl Iterator<Item = &'a Attr> {
    scan.header.attrs.iter().zip(&columns.of_attr).filter_map(|(attr, it)| it.map(|_| attr))
}

/// The samples of each of the recording's events that found no room.
///
/// The kernel tells of each loss as it happens, without saying what was lost. A newer perf adds each
/// event's own figure at the end, for the same losses. What only the kernel told goes to the timebase.
fn lost(scan: &Scan, columns: &Columns) -> Vec<u64> {
    let mut lost = vec![0_u64; columns.events.len()];
    let by_event = scan.tallies.iter().map(|tally| tally.lost).fold(0, u64::saturating_add);
    lost[0] = scan.lost_records.saturating_sub(by_event);
    for (tally, column) in scan.tallies.iter().zip(&columns.of_attr) {
        column.iter().for_each(|&it| lost[it] = lost[it].saturating_add(tally.lost));
    }
    lost
}

pub(super) fn gaps(scan: &Scan, columns: &Columns, has_waits: bool) -> Vec<Gap> {
    let mut gaps = Vec::from_iter(scan.damage.iter().map(|at| Gap::new(Kind::Damaged).subject(at)));
    gaps.extend(losses(scan, columns));
    gaps.extend(skipped(scan, columns, has_waits));

    let attrs = scan.header.attrs.iter().zip(&columns.of_attr);
    let silent = attrs.filter(|(attr, column)| {
        let is_trace = scan.trace.is_some() && attr.has_named_pmu();
        column.is_none() && !attr.is_dummy() && !attr.is_bpf_output() && !is_trace
    });
    let silent = Vec::from_iter(silent.map(|(attr, _)| attr));
    let no_samples = |first: &&Attr| Gap::new(Kind::NoSamples).subject(first.label());
    gaps.extend(silent.first().map(|first| no_samples(first).count(silent.len() as u64)));
    for event in columns.events.iter().filter(|event| event.core_types.len() > 1) {
        let cause =
            format!("it is the sum of {}, which perf shows apart", event.core_types.join(" and "));
        gaps.push(Gap::new(Kind::Caveat).event(&event.name).cause(cause));
    }

    let lacks = |what| Gap::new(Kind::NotInFormat).subject(what);
    let all_have = |field| kept(scan, columns).all(|attr| attr.samples(field));
    gaps.push(lacks("the events' totals, so what no sample stands for is unknown"));
    if has_waits && !is_of_command(scan) {
        gaps.push(lacks("what a thread did before its first switch, so that time is in no row"));
    }
    for (field, what) in [
        (SampleFormat::CALLCHAIN, "callers; `perf record --call-graph dwarf` adds them"),
        (SampleFormat::TIME, "times; `perf record -T` adds them"),
        (SampleFormat::TID, "threads"),
    ] {
        gaps.extend((!all_have(field)).then(|| lacks(what)));
    }
    gaps
}

fn losses(scan: &Scan, columns: &Columns) -> Vec<Gap> {
    let others = columns.events.iter().zip(lost(scan, columns)).skip(1).filter(|it| it.1 > 0);
    let mut gaps = Vec::from_iter(
        others.map(|(event, lost)| Gap::new(Kind::LostSamples).event(&event.name).count(lost)),
    );
    let mut may_lack_mappings = scan.tallies.iter().all(|it| it.lost == 0) && scan.lost_records > 0;
    for (index, (attr, tally)) in scan.header.attrs.iter().zip(&scan.tallies).enumerate() {
        let of_event = |kind, count| Gap::new(kind).event(attr.label()).count(count);
        may_lack_mappings |= tally.lost > 0 && attr.has(AttrFlags::MMAP);
        if tally.lost > 0 && columns.of_attr[index].is_none() && !attr.is_dummy() {
            gaps.push(of_event(Kind::LostSamples, tally.lost));
        }
        if tally.dropped > 0 {
            gaps.push(of_event(Kind::DroppedSamples, tally.dropped));
        }
    }
    // Without CPUs, nothing says which samples came from the buffer that was full.
    if kept(scan, columns).all(|it| it.samples(SampleFormat::CPU) && it.samples(SampleFormat::TIME))
    {
        gaps.extend(scan.lost_stretches.gaps(scan.origin()));
    }
    gaps.extend(may_lack_mappings.then(|| Gap::new(Kind::MappingsInDoubt)));
    gaps
}

fn skipped(scan: &Scan, columns: &Columns, has_waits: bool) -> Vec<Gap> {
    let skipped = |what: &str| Gap::new(Kind::Skipped).subject(what);
    let mut gaps = Vec::from_iter(scan.trace.map(|(number, bytes)| {
        let name = TRACES.get((number as usize).wrapping_sub(1));
        skipped(name.unwrap_or(&"hardware trace")).amount(bytes, "bytes")
    }));
    for (fields, what) in SKIPPED_FIELDS {
        // DWARF mode asks for data addresses and sources whatever the event, and gets none.
        let has = |attr: &Attr| {
            attr.parsed.sample_format.intersects(fields)
                && !(fields.contains(SampleFormat::DATA_SRC)
                    && attr.samples(SampleFormat::STACK_USER))
        };
        gaps.extend(kept(scan, columns).any(has).then(|| skipped(what)));
    }
    let from_bpf = scan.header.attrs.iter().zip(&scan.tallies).filter(|it| it.0.is_bpf_output());
    for (what, amount, unit) in [
        (
            "output of BPF programs, as of --off-cpu",
            from_bpf.map(|it| it.1.samples).sum(),
            "samples",
        ),
        ("addresses in virtual machines", scan.guest_samples, "samples"),
        ("records of an unknown type or event", scan.unknown_records, "records"),
        ("context switches", if has_waits { 0 } else { scan.switches }, "records"),
    ] {
        gaps.extend((amount > 0).then(|| skipped(what).amount(amount, unit)));
    }
    gaps
}
