//! `info` for people.

use super::{Info, Pmu};
use crate::output::Output;
use crate::table::{Align, Cell, Table};
use anstyle::{AnsiColor, Style};
use perfmon_linux::format_cpu_list;
use std::io::{self, Write};

pub fn text(info: &Info, out: &mut Output) -> io::Result<()> {
    let seconds = |ns: u64| format!("{}.{:09} s", ns / 1_000_000_000, ns % 1_000_000_000);
    let route = info.service.as_ref().map(|socket| format!("through the service at {socket}"));
    let mut system = vec![
        ["kernel".into(), info.uname.clone()],
        ["real time".into(), format!("{} since 1970", seconds(info.realtime_ns))],
        ["monotonic".into(), format!("{}, the clock of all records", seconds(info.monotonic_ns))],
        ["monotonic raw".into(), seconds(info.monotonic_raw_ns)],
        ["measures".into(), route.unwrap_or("in this process".into())],
    ];
    system.extend(
        info.cores.iter().map(|core| {
            [cpus(&core.cpus), format!("{}  {}", core.name, core.id).trim_end().into()]
        }),
    );
    section(out, "System", system.into_iter().map(|row| row.map(Cell::from)))?;
    writeln!(out)?;
    section(out, "PMUs", info.pmus.iter().map(|pmu| pmu_row(pmu).map(Cell::from)))?;
    writeln!(out)?;

    let features = info.features.iter().map(|feature| {
        let since = format!("needs Linux {}", feature.since);
        let since = if feature.present == Some(false) { &since } else { "" };
        [mark(feature.present), (&feature.name).into(), since.into()]
    });
    // An earlier release of the service does not say.
    if !info.features.is_empty() {
        section(out, "The kernel gives", features)?;
        writeln!(out)?;
    }

    let mut rows = Vec::new();
    for access in &info.access {
        rows.push([mark(Some(access.allowed)), access.description.into()]);
        for (label, text) in [("why", &access.reason), ("fix", &access.fix)] {
            rows.extend(text.iter().map(|text| ["".into(), format!("  {label}: {text}").into()]));
        }
    }
    section(out, "This user can", rows)?;
    info.unsupported.iter().try_for_each(|why| out.note(why))
}

fn section<const N: usize>(
    out: &mut Output,
    title: &str,
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> io::Result<()> {
    let bold = out.style(Style::new().bold());
    writeln!(out, "{bold}{title}{bold:#}")?;
    let mut table = Table::new([Align::Left; N]);
    rows.into_iter().for_each(|row| table.row(row));
    table.write(out)
}

fn mark(answer: Option<bool>) -> Cell {
    match answer {
        Some(true) => Cell::styled("yes", AnsiColor::Green.on_default()),
        Some(false) => Cell::styled("no", AnsiColor::Red.on_default()),
        None => "unknown".into(),
    }
}

fn cpus(cpus: &[u32]) -> String {
    format!("CPU{} {}", if cpus.len() == 1 { "" } else { "s" }, format_cpu_list(cpus))
}

fn pmu_row(pmu: &Pmu) -> [String; 6] {
    let basis = if pmu.counters_probed { "" } else { " by design" };
    [
        pmu.name.clone(),
        format!("type {}", pmu.perf_type),
        pmu.role.clone(),
        pmu.cpus.as_deref().map(cpus).unwrap_or_default(),
        match pmu.events {
            0 => String::new(),
            1 => "1 named event".into(),
            events => format!("{events} named events"),
        },
        pmu.counters
            .map(|count| format!("{count} programmable counters{basis}"))
            .unwrap_or_default(),
    ]
}
