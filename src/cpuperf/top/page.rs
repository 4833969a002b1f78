//! What one view shows of the latest samples, as text. Every figure is `report`'s or `annotate`'s.

use crate::annotate::{self, Layout, Spans};
use crate::output::Output;
use crate::recording::{write_heading, InlineArgs, Screen};
use crate::report::Columns;
use anstyle::Style;
use cpuperf_profile::analysis::{self, Grouping, Row, Selection};
use cpuperf_profile::annotate::{Annotator, Sources};
use cpuperf_profile::model::Profile;
use perfmon::gap::{self, Kind};
use perfmon::text::{for_terminal, separated};
use std::io::{self, Write};

/// How many levels of callers are followed.
const CALLER_LEVELS: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum By {
    #[default]
    #[value(aliases = ["symbol", "sym"])]
    Function,
    #[value(alias = "pid")]
    Process,
    Cgroup,
    #[value(alias = "tid")]
    Thread,
    #[value(alias = "dso")]
    Library,
}

impl By {
    pub const ALL: [Self; 5] =
        [Self::Function, Self::Process, Self::Cgroup, Self::Thread, Self::Library];

    fn grouping(self, inline: &InlineArgs) -> Grouping {
        match self {
            Self::Function => Grouping::Function(inline.inlined()),
            Self::Process => Grouping::Process,
            Self::Cgroup => Grouping::Cgroup,
            Self::Thread => Grouping::Thread,
            Self::Library => Grouping::Library,
        }
    }

    /// The headings of what a row is within, and of its name.
    fn titles(self) -> [&'static str; 2] {
        match self {
            Self::Function => ["library", "function"],
            Self::Process => ["", "process"],
            Self::Cgroup => ["", "cgroup"],
            Self::Thread => ["process", "thread"],
            Self::Library => ["directory", "library"],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Rows(By),
    Callers(String),
    Annotation(String),
}

/// What the user has asked to see.
#[derive(Clone, Debug)]
pub struct View {
    pub subject: Subject,
    /// The row, of another table, whose samples alone are shown.
    pub within: Option<(By, String)>,
    /// The library of the function that was opened, which tells it from namesakes.
    pub library: String,
    /// Only rows that have this in their names are shown.
    pub filter: String,
    pub by_total: bool,
    /// Which of the counters orders the rows, counted round and round.
    pub counter: usize,
}

/// A view of some samples.
#[derive(Default)]
pub struct Page {
    pub heading: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
    /// A table's headings and then its rows: numbers, what each is within, and its name.
    pub table: Vec<Spans>,
    /// What each row is called in the recording.
    pub names: Vec<String>,
    /// What each is within: for a function, its library.
    pub libraries: Vec<String>,
    /// Text that takes the place of a table.
    pub text: Vec<Spans>,
}

impl View {
    pub fn new(by: By) -> Self {
        let subject = Subject::Rows(by);
        let (library, filter) = Default::default();
        Self { subject, within: None, library, filter, by_total: false, counter: 0 }
    }

    /// The view that the row `name` leads to.
    pub fn opened(&self, name: &str, library: &str) -> Option<Self> {
        let is_same = matches!(&self.subject, Subject::Callers(own) if own == name);
        let library = if is_same { &self.library } else { library }.into();
        let (subject, within) = match &self.subject {
            Subject::Rows(By::Function) => (Subject::Callers(name.into()), self.within.clone()),
            &Subject::Rows(by) => (Subject::Rows(By::Function), Some((by, name.into()))),
            Subject::Callers(_) => (Subject::Annotation(name.into()), self.within.clone()),
            Subject::Annotation(_) => return None,
        };
        Some(Self { subject, within, library, filter: String::new(), ..*self })
    }

    pub fn page(&self, profile: Profile, inline: &InlineArgs, sources: &mut Sources) -> Page {
        let mut profile = match &self.subject {
            Subject::Annotation(name) => annotate::shown(profile, Some(name), inline),
            _ => inline.shown(profile),
        };
        if let Some((by, name)) = &self.within {
            by.grouping(inline)
                .filter(&profile, name)
                .apply(&mut profile, &format!("{} {name}", by.titles()[1]));
        }
        let mut gaps = analysis::gaps(&profile);
        gaps.retain(|gap| gap.kind != Kind::EarlierDropped);
        let mut page =
            Page { heading: profile.facts.summary(), notes: gap::notes(&gaps), ..Page::default() };

        let selection = Selection::all(&profile);
        let counters = Vec::from_iter(selection.counters());
        let weight = match self.counter.checked_rem(counters.len()) {
            None | Some(0) => selection.main_weight(),
            Some(index) => {
                page.heading.push(("shares", format!("of {}", counters[index].1.name)));
                counters[index].0
            }
        };
        match &self.subject {
            &Subject::Rows(by) => {
                let grouping = by.grouping(inline);
                let mut rows = selection.rows(grouping);
                selection.sort(&mut rows, weight, self.by_total);
                let columns =
                    Columns::new(&selection, weight, grouping.is_of_code(), self.by_total);
                self.add_table(
                    &mut page,
                    &columns,
                    by.titles(),
                    rows.into_iter().map(|row| (0, row)),
                );
            }
            Subject::Callers(name) => {
                let calls = selection.callers(name, CALLER_LEVELS, inline.inlined(), weight);
                let rows = calls.into_iter().map(|call| (call.depth, call.row));
                let columns = Columns::new(&selection, weight, true, true);
                self.add_table(&mut page, &columns, ["library", "called by"], rows);
            }
            Subject::Annotation(name) => {
                let annotator = Annotator::new(&selection).with_standard_lines(inline.native);
                let namesakes = || profile.functions.iter().filter(|(_, it)| it.name == *name);
                let own = namesakes()
                    .find(|(_, it)| profile.libraries[it.library].name() == self.library);
                let found = match own.filter(|_| namesakes().count() > 1) {
                    Some((function, _)) => Some(annotator.annotate(function)),
                    None => annotator.annotate_named(name, weight, inline.inlined()),
                };
                let Some(mut annotation) = found.filter(|it| !it.lines.is_empty()) else {
                    let text = format!("No sample fell in {} itself just now.", for_terminal(name));
                    return Page { text: vec![vec![(text, Style::new())]], ..page };
                };
                sources.add_to(&mut annotation);
                page.heading.extend(annotate::describe(&selection, &annotation, weight));
                page.notes.splice(..0, gap::notes(&annotation.gaps));
                page.text = Layout::new(&selection, &annotation, weight).rows(self.by_total);
            }
        }
        page
    }

    fn add_table<'a>(
        &self,
        page: &mut Page,
        columns: &Columns,
        titles: [&str; 2],
        rows: impl Iterator<Item = (usize, Row<'a>)>,
    ) {
        let wanted = self.filter.to_lowercase();
        let has_it = |text: &str| wanted.is_empty() || text.to_lowercase().contains(&wanted);
        let rows = Vec::from_iter(rows.filter(|(_, row)| has_it(&row.name) || has_it(&row.within)));
        let named = rows.iter().map(|(depth, row)| {
            (row, vec![row.within.to_string(), " ".repeat(*depth) + &row.name])
        });
        page.table = columns.table(titles.map(String::from).into(), named);
        page.libraries = rows.iter().map(|(_, row)| row.within.to_string()).collect();
        page.names = rows.into_iter().map(|(_, row)| row.name.into_owned()).collect();
    }
}

impl Page {
    /// Writes a table of rows as `report` would.
    pub fn print(&self, limit: Option<usize>, out: &mut Output) -> io::Result<()> {
        let screen = Screen::new(limit, &self.heading, &self.notes);
        write_heading(out, self.heading.clone(), &self.notes)?;
        if self.names.is_empty() {
            return writeln!(out, "There are no samples to show.");
        }
        let shown = self.names.len().min(screen.rows);
        screen.write(out, self.table[..=shown].to_vec())?;
        match self.names.len() - shown {
            0 => Ok(()),
            rest => writeln!(out, "and {} more; --limit 0 shows all", separated(rest)),
        }
    }
}
