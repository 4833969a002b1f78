//! The list as a table, as JSON and as gator's XML.

use crate::output::Output;
use crate::table::{Align, Cell, Table};
use anstyle::{AnsiColor, Style};
use perfmon::linux::{CatalogEntry, ListedEvent};
use perfmon_abi::Refusal;
use serde::Serialize;
use std::io::{self, Write};
use std::ops::Not;

/// Why it cannot be counted, or is counted only in part.
fn shortfall(entry: &CatalogEntry) -> Option<&Refusal> {
    entry.verdict.refusal.as_ref().or(entry.verdict.user_only.as_ref())
}

/// A table for each section. Each reason is printed once, under a number, at the end.
pub fn table(entries: &[CatalogEntry], out: &mut Output) -> io::Result<()> {
    let mut reasons: Vec<String> = Vec::new();
    for (index, section) in
        entries.chunk_by(|a, b| a.listed.section == b.listed.section).enumerate()
    {
        let bold = out.style(Style::new().bold());
        let open = section.iter().filter(|entry| entry.verdict.refusal.is_none()).count();
        let (gap, name) = (if index == 0 { "" } else { "\n" }, &section[0].listed.section);
        writeln!(out, "{gap}{bold}{name}{bold:#}: {open} of {} can be counted", section.len())?;
        let mut table = Table::new([Align::Left; 4]);
        for entry in section {
            let (word, colour) = match (&entry.verdict.refusal, &entry.verdict.user_only) {
                (Some(_), _) => ("no", AnsiColor::Red),
                (_, Some(_)) => ("user", AnsiColor::Yellow),
                _ => ("yes", AnsiColor::Green),
            };
            let number = shortfall(entry).map(ToString::to_string).map(|reason| {
                let place = reasons.iter().position(|known| *known == reason);
                reasons.extend(place.is_none().then_some(reason));
                format!(" [{}]", place.map_or(reasons.len(), |place| place + 1))
            });
            table.row([
                Cell::styled(
                    format!("  {word}{}", number.unwrap_or_default()),
                    colour.on_default(),
                ),
                Cell::from(&entry.listed.name),
                Cell::from(&entry.verdict.unit),
                Cell::from(description(entry)),
            ]);
        }
        table.write(out)?;
    }
    if !reasons.is_empty() {
        writeln!(out)?;
    }
    let mut table = Table::new([Align::Right, Align::Left]);
    (1..).zip(reasons).for_each(|(number, reason)| table.row([format!("[{number}]"), reason]));
    table.write(out)
}

fn description(entry: &CatalogEntry) -> String {
    let ListedEvent { description, aliases, section, .. } = &entry.listed;
    let mut remarks = Vec::from_iter(entry.verdict.system_wide.then(|| "system-wide".to_owned()));
    let typed = aliases.iter().filter(|alias| !alias.starts_with("PERF_COUNT_"));
    remarks.extend(typed.filter_map(|alias| match &**section {
        "metric" | "pmu" | "vendor" => None,
        _ => Some(format!("also {alias}")),
    }));
    if section == "metric" && !aliases.is_empty() {
        remarks.push(format!("in {}", aliases.join(", ")));
    }
    match remarks.is_empty() {
        true => description.clone(),
        false => format!("{description} ({})", remarks.join(", ")),
    }
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    section: &'a str,
    description: &'a str,
    unit: &'a str,
    available: bool,
    #[serde(skip_serializing_if = "Not::not")]
    user_only: bool,
    #[serde(skip_serializing_if = "Not::not")]
    system_wide: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    aliases: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    family: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    formulas: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    families: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<&'a str>,
}

pub fn json(entries: &[CatalogEntry], out: &mut Output) -> io::Result<()> {
    for entry @ CatalogEntry { listed, verdict, .. } in entries {
        let metric = entry.metric();
        let line = Line {
            name: &listed.name,
            section: &listed.section,
            description: &listed.description,
            unit: &verdict.unit,
            available: verdict.refusal.is_none(),
            user_only: verdict.refusal.is_none() && verdict.user_only.is_some(),
            system_wide: verdict.system_wide,
            reason: shortfall(entry).map(|why| &*why.cause),
            fix: shortfall(entry).map(|why| &*why.fix).filter(|fix| !fix.is_empty()),
            aliases: if metric.is_some() { &[] } else { &listed.aliases },
            family: metric.and_then(|metric| metric.families.first()).map(String::as_str),
            formulas: metric.map(|metric| &*metric.formulas),
            families: metric.map(|metric| &*metric.families),
            parent: metric.and_then(|metric| metric.parent.as_deref()),
        };
        serde_json::to_writer(&mut *out, &line)?;
        writeln!(out)?;
    }
    Ok(())
}

/// What gator calls the event, if it has it.
pub fn gator_name(listed: &ListedEvent) -> Option<&str> {
    match &*listed.section {
        "system" | "gator" => Some(listed.name.trim_end_matches(":?")),
        _ => listed.aliases.iter().map(String::as_str).find(|name| name.starts_with("PERF_COUNT_")),
    }
}

/// gator lists the last that it discovered first.
pub fn xml(entries: &[CatalogEntry], out: &mut Output) -> io::Result<()> {
    writeln!(out, "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<counters>")?;
    for name in entries.iter().rev().filter_map(|entry| gator_name(&entry.listed)) {
        let name = name.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        writeln!(out, "  <counter name=\"{name}\"/>")?;
    }
    writeln!(out, "</counters>")
}
