//! The changes that are gathered during a run.

use super::file::{Change, What};
use crate::source::live::LiveHost;
use crate::source::Host;
use perfmon::buffer::{FileId, Loss, LossKind, Mapping, Thread, ThreadChange};
use perfmon::Record;
use perfmon_linux::system;
use rustc_hash::{FxHashMap, FxHashSet};

/// A mapped file as the kernel reports it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ReportedFile {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    /// The device's two numbers and the inode's, if there is no build id.
    pub inode: (u32, u32, u64),
}

/// Distinct values, numbered in the order in which they came.
pub struct Numbered<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    pub fn new() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }

    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

/// The changes of every process, since it is not yet known which will be sampled.
pub struct Log {
    /// A `Map`'s `file` is a number in `files`.
    pub changes: Vec<Change>,
    pub files: Numbered<ReportedFile>,
}

impl Log {
    pub fn add(&mut self, ticks: u64, pid: u32, what: What) {
        self.changes.push(Change { ticks, pid, what });
    }

    fn add_mapping(&mut self, ticks: u64, mapping: &Mapping<'_>) {
        let &Mapping { pid, start, length, offset, file, path } = mapping;
        let (build_id, inode) = match file {
            FileId::BuildId(id) => (id.into(), (0, 0, 0)),
            FileId::Inode { major, minor, inode } => (Vec::new(), (major, minor, inode)),
        };
        let file = self.files.number(ReportedFile { path: path.into(), build_id, inode });
        self.add(ticks, pid, What::Map { start, length, offset, file });
    }

    pub fn add_record(&mut self, ticks: u64, record: Record<'_>) {
        let text = |name| String::from_utf8_lossy(name).into_owned();
        match record {
            // Every process outside our pid namespace has the id 0.
            Record::Mapping(Mapping { pid: 0, .. }) | Record::Thread(Thread { pid: 0, .. }) => {}
            Record::Mapping(mapping) => self.add_mapping(ticks, &mapping),
            Record::Thread(Thread { pid, tid, change }) => match change {
                ThreadChange::Started { parent_pid: parent, .. } if parent != pid => {
                    self.add(ticks, pid, What::Fork { parent });
                }
                ThreadChange::Exec(name) => self.add(ticks, pid, What::Exec(text(name))),
                ThreadChange::Named(name) if tid == pid => {
                    self.add(ticks, pid, What::Name(text(name)))
                }
                _ => {}
            },
            Record::Loss(Loss { kind: LossKind::Tracking | LossKind::CpuAdded, .. }) => {
                self.add(ticks, 0, What::Lost);
            }
            _ => {}
        }
    }

    /// Linux reports only new mappings, so the others come from `/proc`.
    pub fn add_running(&mut self, pid: u32, host: &LiveHost) {
        // What changes during the reading comes after this time, and so corrects it.
        let ticks = system::now();
        if let Some(name) = host.thread_name(pid, pid) {
            self.add(ticks, pid, What::Name(name));
        }
        match host.process(pid, host.now()) {
            Ok(running) => (running.iter().flat_map(|it| &it.mappings))
                .for_each(|mapping| self.add_mapping(ticks, &mapping.of(pid))),
            Err(cause) => self.add(ticks, pid, What::Hidden(cause)),
        }
    }

    /// Removes and returns the changes that bear on `pids`, to which it adds their ancestors.
    pub fn take_changes_of(&mut self, pids: &mut FxHashSet<u32>) -> Vec<Change> {
        self.changes.sort_by_key(|change| change.ticks);
        for change in self.changes.iter().rev() {
            match change.what {
                What::Fork { parent } if pids.contains(&change.pid) => _ = pids.insert(parent),
                _ => {}
            }
        }
        let bears = |it: &mut Change| pids.contains(&it.pid) || matches!(it.what, What::Lost);
        self.changes.extract_if(.., bears).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sampled_process_brings_the_changes_of_its_ancestors_and_no_others() {
        let mut log = Log { changes: Vec::new(), files: Numbered::new() };
        log.add(3, 30, What::Fork { parent: 20 });
        log.add(2, 20, What::Fork { parent: 10 });
        log.add(1, 10, What::Name("shell".into()));
        log.add(4, 40, What::Fork { parent: 10 });
        log.add(5, 0, What::Lost);
        let taken = log.take_changes_of(&mut FxHashSet::from_iter([30]));
        assert_eq!(Vec::from_iter(taken.iter().map(|it| it.ticks)), [1, 2, 3, 5]);
        assert_eq!(log.changes[0].pid, 40);
    }
}
