//! The report as programs read it.

use super::{branches, waits, By, Report, View};
use crate::output::Output;
use crate::recording::{scaled, FactsJson, Lazy};
use cpuperf_profile::analysis::{Group, Row, Waits, Weight};
use cpuperf_profile::model::State;
use perfmon::gap::Gap;
use perfmon::linux::metrics::Derived;
use serde::Serialize;
use serde_json::{Number, Value};
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Serialize)]
struct Document<'a, Functions, Rows, Tree, Branches> {
    #[serde(flatten)]
    facts: FactsJson<'a>,
    gaps: &'a [Gap],
    caveats: &'a [String],
    functions: Functions,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Rows>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<Tree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branches: Option<Branches>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threads: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waits: Option<Vec<Value>>,
}

/// A row of `--by`.
#[derive(Serialize)]
struct Keyed<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    keys: BTreeMap<String, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command_line: Option<&'a [String]>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<&'a str>,
    #[serde(flatten)]
    samples: Pair<u64>,
    counters: BTreeMap<&'a str, Pair<Option<Number>>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<&'a str, Pair<Option<f64>>>,
}

#[derive(Serialize)]
struct Pair<T> {
    #[serde(rename = "self")]
    own: T,
    total: T,
}

/// The tree is a flat list, because readers of JSON limit how deep it may nest.
#[derive(Serialize)]
struct Node<'a> {
    depth: usize,
    inlined: bool,
    #[serde(flatten)]
    entry: Entry<'a>,
}

pub fn write(report: &Report, view: &View, out: &mut Output) -> io::Result<()> {
    let Report { selection, args, gaps, caveats, .. } = report;
    let limit = args.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let metrics = selection.metrics();
    let entry = &|row, is_function| Entry::new(report, &metrics, row, is_function);

    let other_groups;
    let functions = match view {
        View::Rows(columns, groups) if columns[..] == [By::Function] => groups,
        _ => {
            other_groups = report.groups(&[By::Function]);
            &other_groups
        }
    };
    let profile = selection.profile();
    let mut document = Document {
        facts: FactsJson::new(&profile.facts),
        gaps,
        caveats,
        functions: Lazy(|| functions.iter().take(limit).map(|it| entry(&it.row, true))),
        by: None,
        rows: None,
        tree: None,
        branches: None,
        threads: None,
        waits: None,
    };
    match view {
        View::Rows(columns, _) if columns[..] == [By::Function] => {}
        View::Rows(columns, groups) => {
            let typed = args.by.iter().filter(|&&by| by != By::Overhead);
            document.by = Some(Vec::from_iter(typed.map(|by| by.name())).join(","));
            document.rows = Some(Lazy(|| {
                groups.iter().take(limit).map(|it| Keyed::new(entry(&it.row, false), it, columns))
            }));
        }
        View::Waits(Waits { threads, places, parked, .. }) => {
            document.threads = Some(threads.iter().take(limit).map(waits::thread_json).collect());
            let awake = places.iter().filter(|place| place.state != State::Running).take(limit);
            let all =
                awake.map(|it| (it, false)).chain(parked.iter().take(limit).map(|it| (it, true)));
            document.waits = Some(all.map(|it| waits::place_json(profile, it.0, it.1)).collect());
        }
        View::Tree(calls) => {
            document.tree = Some(Lazy(|| {
                calls.iter().take(limit).map(|call| Node {
                    depth: call.depth,
                    inlined: call.inlined,
                    entry: entry(&call.row, true),
                })
            }));
        }
        View::Branches(all) => {
            let described = || all.iter().take(limit).map(|it| branches::json(profile, it));
            document.branches = Some(Lazy(described));
        }
    }
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}

impl<'a> Keyed<'a> {
    fn new(entry: Entry<'a>, group: &'a Group, columns: &[By]) -> Self {
        let names = group.outer.iter().chain([&group.row.name]).map(|name| &**name);
        let keys = columns.iter().map(|by| by.name()).zip(names).collect();
        Self {
            entry,
            keys,
            command_line: columns.contains(&By::Process).then_some(group.command_line),
        }
    }
}

impl<'a> Entry<'a> {
    fn new(report: &'a Report, metrics: &'a [Derived], row: &'a Row, is_function: bool) -> Self {
        let selection = &report.selection;
        let counters = selection.counters().map(|(weight, event)| {
            let [own, total] = [&row.own, &row.total].map(|it| scaled(it.of(weight), event.scale));
            (event.name.as_str(), Pair { own, total })
        });
        let metrics = metrics.iter().map(|metric| {
            let [own, total] = [&row.own, &row.total].map(|it| selection.value(metric, it));
            (metric.name.as_str(), Pair { own, total })
        });
        let within = Some(&*row.within);
        Self {
            name: &row.name,
            library: within.filter(|_| is_function),
            within: within.filter(|_| !is_function),
            samples: Pair {
                own: row.own.of(Weight::Samples),
                total: row.total.of(Weight::Samples),
            },
            counters: counters.collect(),
            metrics: metrics.collect(),
        }
    }
}
