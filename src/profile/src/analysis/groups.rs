//! Flat tables.

use super::rollup::rollup;
use super::{columns, Cost, Counts, Inlined, Row, Selection};
use crate::model::{Frame, Id, Sample, Table};
use std::borrow::Cow;
use std::collections::BTreeMap;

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
                    let process = format!("{} ({})", thread.process, thread.pid);
                    (format!("{} ({})", thread.name, thread.tid).into(), process.into())
                },
            ),
            Grouping::Process => self.by_sample(
                |sample| {
                    let thread = &profile.threads[sample.thread];
                    (thread.pid, &thread.process)
                },
                |(pid, name)| (format!("{name} ({pid})").into(), "".into()),
            ),
            Grouping::Cpu => {
                self.by_sample(|sample| sample.cpu, |cpu| (cpu.to_string().into(), "".into()))
            }
        }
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
        let sums = rollup(self.profile, &self.by_stack, groups, group_of, inlined);
        let row = |group| {
            let total = Some(Cost(sums.total.row(group).to_vec())).filter(|it| !it.is_zero())?;
            let (name, within) = names(group);
            Some(Row { name, within, own: Cost(sums.own.row(group).to_vec()), total })
        };
        (0..groups).filter_map(row).collect()
    }

    fn by_sample<K: Ord>(
        &self,
        key: impl Fn(&Sample) -> K,
        names: impl Fn(K) -> Names<'a>,
    ) -> Vec<Row<'a>> {
        let mut sums = BTreeMap::new();
        for (sample, weights) in self.profile.samples() {
            if self.filter.passes(sample) {
                sums.entry(key(sample))
                    .or_insert_with(|| Counts::new(1, self.by_stack.width()))
                    .add(0, columns(sample, weights));
            }
        }
        let row = |(key, sum): (K, Counts)| {
            let ((name, within), own) = (names(key), Cost(sum.row(0).to_vec()));
            Row { name, within, total: own.clone(), own }
        };
        sums.into_iter().map(row).collect()
    }
}
