//! The second pass: perf's records, in order of time, as the symbolizer's.

use super::columns::Columns;
use super::location::{self, has_calls_as_branches};
use super::order::Held;
use super::record::{Body, Record};
use super::sample::Sample;
use super::scan::Scan;
use super::Error;
use crate::source::{self, Batch};
use crate::unwind::Arch;
use linux_perf_data::linux_perf_event_reader::AttrFlags;
use perfmon::buffer::{FileId, Mapping, Thread, ThreadChange};
use std::collections::HashMap;

/// A forked process copies its parent's mappings when either changes them. A build of a million
/// processes copies fewer than this, which takes about 1 GB.
const MAX_COPIED_MAPPINGS: u64 = 1 << 24;

pub(super) struct Batches<'a> {
    scan: &'a Scan,
    columns: &'a Columns,
    /// `None` for a machine that cannot be unwound.
    arch: Option<Arch>,
    /// The latest value of each counter, by its id and, if threads inherit it, by thread.
    counts: HashMap<(u64, u32), u64>,
    /// By process: how many mappings it has had, and whether a fork shares them.
    mappings: HashMap<u32, (u64, bool)>,
    copied_mappings: u64,
}

impl<'a> Batches<'a> {
    pub fn new(scan: &'a Scan, columns: &'a Columns, arch: Arch) -> Self {
        let can_unwind = matches!(&*scan.header.arch, "" | "x86_64" | "aarch64" | "arm64");
        let (arch, counts, mappings) = (can_unwind.then_some(arch), HashMap::new(), HashMap::new());
        Self { scan, columns, arch, counts, mappings, copied_mappings: 0 }
    }

    /// `width` is the number of the recording's events.
    pub fn of<'b>(&mut self, records: &'b [Held], width: usize) -> Result<Batch<'b>, Error>
    where
        'a: 'b,
    {
        let (mut batch, mut weights) = (Batch::default(), vec![0; width]);
        for held in records {
            let Record { time, attr, body } =
                Record::parse(held.raw(), &self.scan.header).ok_or(Error::Changed)?;
            let time = time.saturating_sub(self.scan.origin());
            match body {
                Body::Sample(mut sample) => {
                    let index = attr.ok_or(Error::Changed)?;
                    let event = self.columns.of_attr[index].ok_or(Error::Changed)?;
                    let attr = &self.scan.header.attrs[index];
                    self.weigh(&sample, index, event, &mut weights);
                    let deferred =
                        sample.deferred.and_then(|it| self.scan.deferred_chains.get(&it));
                    sample.user_chain = deferred.map_or(sample.user_chain, Vec::as_slice);
                    let (location, registers) =
                        location::of(&sample, attr, self.arch, &held.derived);
                    let Sample { cpu, pid, tid, .. } = sample;
                    let mut located = source::Sample::new(cpu, pid, tid, event as u16, location);
                    located.registers = registers;
                    located.cgroup =
                        sample.cgroup.and_then(|id| self.scan.cgroups.get(&id).cloned());
                    let position = batch.push_sample(time, located, &weights);
                    if !has_calls_as_branches(attr) {
                        batch.set_branches(position, sample.branches());
                    }
                }
                Body::Mapping(mapping, _) => {
                    self.count_mapping(mapping.pid)?;
                    batch.push(time, source::Record::Mapping(self.identified(mapping)));
                }
                Body::Thread(thread) => {
                    self.follow(&thread);
                    batch.push(time, source::Record::Thread(thread));
                }
                _ => {}
            }
        }
        Ok(batch)
    }

    /// A sample weighs its period or, for each counter that it read, the increase since the last.
    fn weigh(&mut self, sample: &Sample<'_>, attr: usize, event: usize, weights: &mut [u64]) {
        let (header, tallies) = (&self.scan.header, &self.scan.tallies);
        weights.fill(0);
        weights[event] = sample.period.or(header.attrs[attr].fixed_period()).unwrap_or(1);
        let thread = if header.attrs[attr].has(AttrFlags::INHERIT) { sample.tid } else { 0 };
        for (id, count) in sample.counters() {
            // An event that takes samples of its own has its weight in those.
            let read = header.ids.get(&id).filter(|&&it| it == attr || tallies[it].samples == 0);
            if let Some(column) = read.and_then(|&read| self.columns.of_attr[read]) {
                let previous = self.counts.insert((id, thread), count).unwrap_or(0);
                // A count that fell is of a new thread with the id of an old one.
                weights[column] = count.checked_sub(previous).unwrap_or(count);
            }
        }
    }

    /// `mapping`, with the build id that the header has for its path, unless it has its own.
    fn identified<'b>(&self, mapping: Mapping<'b>) -> Mapping<'b>
    where
        'a: 'b,
    {
        match (mapping.file, self.scan.build_id(mapping.path)) {
            (FileId::Inode { .. }, Some(id)) => Mapping { file: FileId::BuildId(id), ..mapping },
            _ => mapping,
        }
    }

    fn follow(&mut self, &Thread { pid, change, .. }: &Thread<'_>) {
        match change {
            ThreadChange::Started { parent_pid, .. } if parent_pid != pid => {
                let parent = self.mappings.entry(parent_pid).or_default();
                parent.1 = true;
                let shared = *parent;
                self.mappings.insert(pid, shared);
            }
            ThreadChange::Exec(_) => _ = self.mappings.remove(&pid),
            _ => {}
        }
    }

    fn count_mapping(&mut self, pid: u32) -> Result<(), Error> {
        let (count, is_shared) = self.mappings.entry(pid).or_default();
        self.copied_mappings += if std::mem::take(is_shared) { *count } else { 0 };
        *count += 1;
        match self.copied_mappings {
            ..=MAX_COPIED_MAPPINGS => Ok(()),
            _ => Err(Error::TooLarge("16,777,216 mappings that forked processes inherit")),
        }
    }
}
