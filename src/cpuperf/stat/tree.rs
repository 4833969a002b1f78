//! The metrics that get lines of their own: top-down trees, and vendors' metrics.

use super::derived::{rounded, Figure};
use super::rows::Place;
use crate::output::Output;
use crate::table::{Align, Cell, Table};
use anstyle::Style;
use perfmon::linux::metrics::Tree;
use perfmon::text;
use std::io::{self, Write};

/// The characters in a bar of 100%.
const BAR_WIDTH: f64 = 30.0;

/// The metrics of one place and one core type.
pub struct Section<'a> {
    pub place: &'a Place,
    pub title: String,
    pub lines: Vec<Line>,
    advice: String,
}

pub struct Line {
    /// Indented by its depth.
    pub name: String,
    pub value: String,
    pub unit: String,
    bar: String,
    pub largest: bool,
}

/// Sections with no value at all are left out: the notes say why.
pub fn sections<'a>(figures: &[Figure<'a>]) -> Vec<Section<'a>> {
    let mut sections = Vec::new();
    for figures in figures.chunk_by(|a, b| a.inputs[0].place == b.inputs[0].place) {
        let place = &figures[0].inputs[0].place;
        let values = Vec::from_iter(figures.iter().map(|it| (&it.metric, it.value.clone().ok())));
        let mut is_shown =
            Vec::from_iter(values.iter().map(|it| !it.0.definition.caption.is_empty()));
        for Tree { qualifier, nodes, advice, .. } in Tree::all(&values) {
            nodes.iter().filter_map(|node| node.metric).for_each(|metric| is_shown[metric] = true);
            let lines = nodes.iter().map(|node| Line {
                bar: "#".repeat(
                    (node.value.unwrap_or(0.0).min(100.0) / 100.0 * BAR_WIDTH).round() as usize
                ),
                largest: node.largest,
                ..line(format!("{}{}", "  ".repeat(node.depth), node.name), node.value, "%")
            });
            if nodes.iter().any(|node| node.value.is_some()) {
                let title = format!("Top-down {qualifier}").trim_end().into();
                sections.push(Section { place, title, lines: lines.collect(), advice });
            }
        }
        let rest = Vec::from_iter(values.iter().zip(is_shown).filter(|it| !it.1).map(|it| it.0));
        if rest.iter().any(|it| it.1.is_some()) {
            let lines =
                rest.iter().map(|(it, value)| line(it.name.clone(), *value, &it.definition.unit));
            sections.push(Section {
                place,
                title: "Metrics".into(),
                lines: lines.collect(),
                advice: String::new(),
            });
        }
    }
    sections
}

fn line(name: String, value: Option<f64>, unit: &str) -> Line {
    let (value, unit) = value.map_or(("not computed".into(), ""), |value| (rounded(value), unit));
    Line { name, value, unit: unit.into(), bar: String::new(), largest: false }
}

impl Section<'_> {
    /// `place` is the name of its place.
    pub fn write(&self, place: &str, out: &mut Output) -> io::Result<()> {
        let bold = out.style(Style::new().bold());
        let title = [&self.title, place].join(", ");
        writeln!(out, "\n{bold}{}{bold:#}", text::for_terminal(title.trim_end_matches(", ")))?;
        let mut table = Table::new([Align::Left, Align::Right, Align::Left, Align::Left]);
        for Line { name, value, unit, bar, largest } in &self.lines {
            let (style, mark) =
                if *largest { (Style::new().bold(), " <- largest") } else { (Style::new(), "") };
            table.row(
                [format!("  {name}"), value.clone(), unit.clone(), format!("{bar}{mark}")]
                    .map(|text| Cell::styled(text, style)),
            );
        }
        table.write(out)?;
        match self.advice.is_empty() {
            true => Ok(()),
            false => writeln!(out, "\n{}", text::for_terminal(&self.advice)),
        }
    }
}
