//! The second pass: perf's records, in order of time, as the symbolizer's.

use super::columns::Columns;
use super::location::{self, has_calls_as_branches};
use super::order::Held;
use super::record::{Body, Record};
use super::sample::Sample;
use super::scan::Scan;
use super::switches::Switches;
use super::Error;
use crate::model::WallEvents;
use crate::source::{self, Batch, LostStretches};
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
    pub lost: LostStretches,
    /// `None` unless the recording has waits.
    switches: Option<Switches>,
}

impl<'a> Batches<'a> {
    pub fn new(scan: &'a Scan, columns: &'a Columns, has_waits: bool, arch: Arch) -> Self {
        let can_unwind = matches!(&*scan.header.arch, "" | "x86_64" | "aarch64" | "arm64");
        let (arch, counts, mappings) = (can_unwind.then_some(arch), HashMap::new(), HashMap::new());
        let switches = has_waits.then(|| Switches::new(scan));
        Self {
            scan,
            columns,
            arch,
            counts,
            mappings,
            copied_mappings: 0,
            lost: LostStretches::default(),
            switches,
        }
    }

    pub fn of<'b>(&mut self, records: &'b [Held]) -> Result<Batch<'b>, Error>
    where
        'a: 'b,
    {
        let of_waits = self.switches.as_ref().map_or(0, |_| WallEvents::NAMES.len());
        let (mut batch, mut weights) =
            (Batch::default(), vec![0; self.columns.events.len() + of_waits]);
        for held in records {
            let Record { time, attr, body } =
                Record::parse(held.raw(), &self.scan.header).ok_or(Error::Changed)?;
            let time = time.saturating_sub(self.scan.origin());
            batch.end = time;
            match (body, &mut self.switches) {
                (Body::Sample(sample), _) => {
                    let attr = attr.ok_or(Error::Changed)?;
                    let event = self.columns.of_attr[attr].ok_or(Error::Changed)?;
                    self.weigh(&sample, attr, event, &mut weights);
                    self.add_sample((time, held), sample, (attr, event), &weights, &mut batch);
                }
                (Body::Mapping(mapping, _), _) => {
                    self.count_mapping(mapping.pid)?;
                    batch.push(time, source::Record::Mapping(self.identified(mapping)));
                }
                (Body::Thread(thread), switches) => {
                    batch.push(time, source::Record::Thread(thread));
                    switches.iter_mut().for_each(|it| it.thread_changed(&thread, time, &mut batch));
                    self.follow(&thread);
                }
                (Body::Switch(switch), Some(switches)) => {
                    switches.switched(switch, time, &mut batch)
                }
                (Body::Lost { count, cpu }, switches) => {
                    self.lost.lost(cpu, time, count);
                    switches.iter_mut().for_each(|it| it.lost(time, &mut batch));
                }
                _ => {}
            }
        }
        Ok(batch)
    }

    fn add_sample<'b>(
        &mut self,
        (time, held): (u64, &'b Held),
        mut sample: Sample<'b>,
        (attr, event): (usize, usize),
        weights: &[u64],
        batch: &mut Batch<'b>,
    ) where
        'a: 'b,
    {
        let (scan, &Sample { cpu, pid, tid, .. }) = (self.scan, &sample);
        let attr = &scan.header.attrs[attr];
        let deferred = sample.deferred.and_then(|cookie| scan.deferred_chains.get(&cookie));
        sample.user_chain = deferred.map_or(sample.user_chain, Vec::as_slice);
        self.lost.kept(cpu, time);
        let arch = self.arch;
        let located = |event: usize| {
            let (location, registers) = location::of(&sample, attr, arch, &held.derived);
            let mut located = source::Sample::new(cpu, pid, tid, event as u16, location);
            located.registers = registers;
            located.cgroup = sample.cgroup.and_then(|id| scan.cgroups.get(&id).cloned());
            located
        };
        if let Some(switches) = &mut self.switches {
            switches.sampled((pid, tid, cpu), time, batch);
            if attr.is_switch() {
                batch.push_sample(time, located(self.columns.events.len()), &[]);
            }
        }
        let position = batch.push_sample(time, located(event), weights);
        if !has_calls_as_branches(attr) {
            batch.set_branches(position, sample.branches());
        }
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
