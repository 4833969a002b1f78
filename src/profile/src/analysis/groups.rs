//! Flat tables.

use super::rollup::{inclusive, outermost, owners};
use super::{columns, Cost, Counts, Inlined, Row, Selection, Weight};
use crate::model::{Frame, Id, Sample, Table, Thread};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What a table has a row for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// Each function, within its library.
    Function(Inlined),
    /// Each program or library, within its directory.
    Library,
    /// Each source line, within its function. A function with no line information has one row.
    Line,
    /// Each thread, within its process.
    Thread,
    /// Each process.
    Process,
    /// Each CPU.
    Cpu,
}

type Names<'a> = (Cow<'a, str>, Cow<'a, str>);

impl<'a> Selection<'a> {
    /// A row for everything of its kind that has a cost, in no particular order.
    pub fn rows(&self, grouping: Grouping) -> Vec<Row<'a>> {
        let profile = self.profile;
        let function_of = |frame: Id<Frame>| profile.frames[frame].function;
        match grouping {
            Grouping::Function(inlined) => self.by_frame(
                profile.functions.len(),
                |frame| function_of(frame).index(),
                inlined,
                |index| {
                    let function = &profile.functions[Id::new(index)];
                    ((&function.name).into(), profile.libraries[function.library].name().into())
                },
            ),
            Grouping::Library => self.by_frame(
                profile.libraries.len(),
                |frame| profile.functions[function_of(frame)].library.index(),
                Inlined::Apart,
                |index| {
                    let library = &profile.libraries[Id::new(index)];
                    let directory = library.path.rsplit_once('/').unwrap_or_default().0;
                    (library.name().into(), directory.into())
                },
            ),
            Grouping::Line => self.by_line(),
            Grouping::Thread => self.by_sample(
                |sample| sample.thread,
                |thread| {
                    let thread = &profile.threads[thread];
                    (with_id(&thread.name, thread.tid), with_id(&thread.process, thread.pid))
                },
            ),
            Grouping::Process => self.by_sample(
                |sample| {
                    let thread = &profile.threads[sample.thread];
                    (thread.pid, &thread.process)
                },
                |(pid, name)| (with_id(name, pid), "".into()),
            ),
            Grouping::Cpu => {
                self.by_sample(|sample| sample.cpu, |cpu| (cpu.to_string().into(), "".into()))
            }
        }
    }

    /// Puts the heaviest `weight` first: of self or, if `by_total`, of total.
    pub fn sort(&self, rows: &mut [Row<'a>], weight: Weight, by_total: bool) {
        // pprof breaks ties by name, and its profiles should have the same top ten here.
        let facts = &self.profile.facts;
        let as_pprof = facts.untimed && facts.losses_uncounted;
        rows.sort_by_cached_key(|row| {
            let (own, total) = (row.own.of(weight), row.total.of(weight));
            let (first, second) = if by_total { (total, own) } else { (own, total) };
            (Reverse(first), (as_pprof && first > 0).then(|| row.name.clone()), Reverse(second))
        });
    }

    fn by_line(&self) -> Vec<Row<'a>> {
        let profile = self.profile;
        let mut lines = Table::default();
        let line_of: Vec<_> = (profile.frames.iter())
            .map(|(_, frame)| lines.intern((frame.file, frame.line, frame.function)))
            .collect();
        let names = |index| {
            let (file, line, function) = lines[Id::new(index)];
            let place = match file {
                Some(file) => format!("{}:{line}", profile.files[file]).into(),
                None => "[no line information]".into(),
            };
            (place, (&profile.functions[function].name).into())
        };
        self.by_frame(lines.len(), |frame| line_of[frame.index()].index(), Inlined::Apart, names)
    }

    fn by_frame(
        &self,
        groups: usize,
        group_of: impl Fn(Id<Frame>) -> usize,
        inlined: Inlined,
        names: impl Fn(usize) -> Names<'a>,
    ) -> Vec<Row<'a>> {
        let (profile, by_stack) = (self.profile, &self.by_stack);
        let own = Arc::new(by_stack.gather(groups, owners(profile, &group_of, inlined)));
        let outermost = outermost(profile, groups, &group_of);
        let totals = Cost::sums(inclusive(profile, by_stack), groups, outermost);
        let row = |(group, total)| {
            let (name, within) = names(group);
            Row { name, within, own: Cost::row(&own, group), total }
        };
        totals.into_iter().enumerate().filter(|(_, total)| !total.is_zero()).map(row).collect()
    }

    fn by_sample<K: Ord>(
        &self,
        key: impl Fn(&Sample) -> K,
        names: impl Fn(K) -> Names<'a>,
    ) -> Vec<Row<'a>> {
        let mut rows = BTreeMap::new();
        let mut sums = Counts::new(0, self.by_stack.width());
        for (sample, weights) in self.samples() {
            let row = *rows.entry(key(sample)).or_insert_with(|| sums.push());
            sums.add(row, columns(sample, weights));
        }
        let sums = Arc::new(sums);
        let row = |(key, row)| {
            let ((name, within), own) = (names(key), Cost::row(&sums, row));
            Row { name, within, total: own.clone(), own }
        };
        rows.into_iter().map(row).collect()
    }
}

fn with_id(name: &str, id: u32) -> Cow<'_, str> {
    match (name, id) {
        (Thread::UNKNOWN, 0) | (_, Thread::MERGED) => name.into(),
        _ => format!("{name} ({id})").into(),
    }
}
