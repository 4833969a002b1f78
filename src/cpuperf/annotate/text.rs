//! An annotation as people read it, in `annotate` and in `top`.

use anstyle::{AnsiColor, Style};
use cpuperf_profile::analysis::{Cost, Selection, Weight};
use cpuperf_profile::annotate::{Annotation, Instruction, Line};
use perfmon::text::{for_terminal, percent, separated};
use std::cmp::Reverse;
use std::ops::Range;

/// A function with no more instructions than this is shown whole.
const SHORT: usize = 100;
/// Of a longer one, hot parts are shown until there are this many.
const HOT_INSTRUCTIONS: usize = 150;
const HOT_LINES: usize = 5;
/// The column at which the names of inlined functions begin.
const INSTRUCTION_WIDTH: usize = 40;

/// One row of text, with control characters made visible.
pub type Spans = Vec<(String, Style)>;

pub struct Layout<'a> {
    annotation: &'a Annotation,
    weight: Weight,
    /// The counters that the function has some of, each with its heading.
    columns: Vec<(Weight, String)>,
    address_width: usize,
    loop_width: usize,
    /// The lines whose shares have been shown among the instructions.
    is_shown: Vec<bool>,
    rows: Vec<Spans>,
}

impl<'a> Layout<'a> {
    pub fn new(selection: &Selection, annotation: &'a Annotation, weight: Weight) -> Self {
        let counters = selection.counters().filter(|&(it, _)| annotation.own.of(it) > 0);
        let heading = |name: &str| format!("{:>6}", for_terminal(name));
        let mut columns = Vec::from_iter(counters.map(|(it, event)| (it, heading(&event.name))));
        if columns.iter().all(|&(it, _)| it != weight) {
            columns.insert(0, (weight, heading("share")));
        }
        let widest =
            |width: fn(&Instruction) -> usize| annotation.instructions.iter().map(width).max();
        Self {
            annotation,
            weight,
            columns,
            address_width: widest(|it| format!("{:x}", it.address).len()).unwrap_or(0),
            loop_width: widest(|it| it.loops.chars().count()).unwrap_or(0),
            is_shown: vec![false; annotation.lines.len()],
            rows: Vec::new(),
        }
    }

    /// With `all`, every instruction is in its place, however many there are.
    pub fn rows(mut self, all: bool) -> Vec<Spans> {
        let Annotation { instructions, parts, name, .. } = self.annotation;
        let is_long = instructions.len() > SHORT;
        if is_long || instructions.is_empty() {
            self.add_hot_lines(if instructions.is_empty() { usize::MAX } else { HOT_LINES });
        }
        if is_long && !all {
            self.add_hot_parts();
            return self.rows;
        }
        for (range, called) in parts {
            let title = match parts.len() {
                1 if called == name => String::new(),
                _ => format!("in {called}"),
            };
            self.add_instructions(range.clone(), title);
        }
        self.rows
    }

    fn add_hot_lines(&mut self, limit: usize) {
        let mut lines =
            Vec::from_iter(self.annotation.lines.iter().filter(|it| it.own.of(self.weight) > 0));
        if self.annotation.files.is_empty() && !self.annotation.instructions.is_empty() {
            return;
        }
        lines.sort_by_key(|line| Reverse(line.own.of(self.weight)));
        self.add_heading("hottest lines".into());
        for line in lines.into_iter().take(limit) {
            self.rows.push([self.shares(Some(&line.own)), self.source(line)].concat());
        }
    }

    fn add_hot_parts(&mut self) {
        let Annotation { instructions, own, parts, name, .. } = self.annotation;
        let share = |amount: u64| percent(amount as f64 / own.of(self.weight).max(1) as f64);
        let (mut shown, mut rest) = (0, own.of(self.weight));
        let mut titled = Vec::new();
        for (range, amount) in self.annotation.hot_runs(self.weight) {
            if shown >= HOT_INSTRUCTIONS {
                break;
            }
            (shown, rest) = (shown + range.len(), rest - amount);
            let called =
                parts.iter().find(|(part, called)| part.contains(&range.start) && called != name);
            let called = called.map(|(_, called)| format!(", in {called}")).unwrap_or_default();
            titled.push((range, format!("hot part: {}{called}", share(amount))));
        }
        let (count, rest) = (separated(instructions.len() - shown), share(rest));
        titled.into_iter().for_each(|(range, title)| self.add_instructions(range, title));
        if shown < instructions.len() {
            let text = format!("and {count} more instructions, with {rest}; --all shows them");
            self.rows.extend([Vec::new(), vec![(text, Style::new().dimmed())]]);
        }
    }

    fn add_heading(&mut self, title: String) {
        if !self.rows.is_empty() {
            self.rows.push(Vec::new());
        }
        let names = Vec::from_iter(self.columns.iter().map(|(_, name)| &**name)).join("  ");
        let text = format!("{names}  samples  {}", for_terminal(&title));
        self.rows.push(vec![(text.trim_end().into(), Style::new().bold())]);
    }

    fn add_instructions(&mut self, range: Range<usize>, title: String) {
        self.add_heading(title);
        let (annotation, mut latest) = (self.annotation, None::<&Instruction>);
        for instruction in &annotation.instructions[range] {
            let Instruction { address, text, line, inlined, loops, own, .. } = instruction;
            let is_new_line = latest.is_none_or(|latest| latest.line != *line);
            if is_new_line && !annotation.files.is_empty() {
                // A line's code may be scattered, and its share is given once.
                let is_first = !std::mem::replace(&mut self.is_shown[*line], true);
                let line = &annotation.lines[*line];
                self.rows
                    .push([self.shares(is_first.then_some(&line.own)), self.source(line)].concat());
            }
            let (address_width, loop_width) = (self.address_width + 2, self.loop_width);
            let mut row = self.shares(Some(own));
            row.push((format!("{address:address_width$x}"), Style::new().dimmed()));
            let text = format!(" {loops:loop_width$} {}", for_terminal(text));
            match inlined.last() {
                Some(name) => row.extend([
                    (format!("{text:0$}", INSTRUCTION_WIDTH + loop_width), Style::new()),
                    (format!("  [{}]", for_terminal(name)), Style::new().dimmed()),
                ]),
                None => row.push((text.trim_end().into(), Style::new())),
            }
            self.rows.push(row);
            latest = Some(instruction);
        }
    }

    fn source(&self, line: &Line) -> Spans {
        let Some(file) = line.file.map(|file| &self.annotation.files[file].path) else {
            return vec![("[no line information]".into(), Style::new().dimmed())];
        };
        let name = for_terminal(file.rsplit('/').next().unwrap_or_default());
        let mut spans = vec![(format!("{name}:{}", line.line), AnsiColor::Cyan.on_default())];
        let text = line.text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        spans.extend(text.map(|text| (format!("  {}", for_terminal(text)), Style::new().bold())));
        spans
    }

    /// Blank where there is nothing, so that the eye finds the rest.
    fn shares(&self, cost: Option<&Cost>) -> Spans {
        let share = |&(weight, ref name): &(Weight, String)| {
            let share = cost.and_then(|it| self.annotation.share(it, weight)).unwrap_or(0.0);
            let text = if share > 0.0 { percent(share) } else { String::new() };
            let style = match share {
                ..0.02 => Style::new(),
                ..0.1 => AnsiColor::Yellow.on_default(),
                _ => AnsiColor::Red.on_default().bold(),
            };
            (format!("{text:>0$}  ", name.chars().count()), style)
        };
        let samples = cost.map(|it| it.of(Weight::Samples)).filter(|&it| it > 0).map(separated);
        let samples = (format!("{:>7}  ", samples.unwrap_or_default()), Style::new());
        self.columns.iter().map(share).chain([samples]).collect()
    }
}
