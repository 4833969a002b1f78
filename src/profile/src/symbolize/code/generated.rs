//! The code that one process generated, named by its jitdump or its perf map, or by those of the
//! process that it was forked from.
//!
//! A JIT buffers its dump, so a record can come long after the samples that it explains. Each
//! sampled address therefore has a frame of its own, which is renamed if the dump turns out to have
//! had other code there at the time.

use super::jitdump::JitDump;
use super::kept_code::KeptCode;
use super::perf_map::PerfMap;
use super::symbol_frame::{frame_of, rule_of};
use super::CodeSource;
use crate::model::{Frame, Id, Library};
use crate::runtime::{Runtime, Symbol};
use crate::source::JitDumpFile;
use crate::symbolize::context::Context;
use crate::unwind::Rule;
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

/// Through how many forks names are inherited.
const MAX_FORKS: usize = 4;

/// A process and when it began its program, which together identify its perf map.
pub(in crate::symbolize) type Owner = (u32, Option<u64>);

/// The position of a dump in [`Generated::dumps`], and of an entry in that dump.
type EntryId = (usize, usize);

struct Sampled {
    frame: Id<Frame>,
    rule: Rule,
    times: RangeInclusive<u64>,
    /// Whether it was the sampled frame of a stack, while machine code was being kept.
    wants_code: bool,
}

#[derive(Default)]
pub(in crate::symbolize) struct Generated {
    /// The runtime that the process has mapped, and the file that shows it.
    pub runtime: Option<(Runtime, Rc<Path>)>,
    runtime_stacks: u64,
    /// The forks that led to this process, and their times. The latest is last.
    forks: Vec<(Owner, u64)>,
    /// Each with the time up to which it describes this process. The latest is last.
    dumps: Vec<(Rc<RefCell<JitDump>>, u64)>,
    perf_map: Option<Box<PerfMap>>,
    /// By address, and the entry that its frame is named after.
    sampled: FxHashMap<(u64, Option<EntryId>), Sampled>,
    /// How many entries the dumps had when `sampled` was last checked.
    checked_entries: usize,
    code: FxHashMap<EntryId, KeptCode>,
}

impl Generated {
    /// What a child inherits that `parent` forks at `time`.
    pub fn forked(&self, parent: Owner, time: u64) -> Self {
        let mut forks = [&self.forks[..], &[(parent, time)]].concat();
        forks.drain(..forks.len().saturating_sub(MAX_FORKS));
        let dumps = self.dumps.iter().rev().take(MAX_FORKS).rev();
        let dumps = dumps.map(|(dump, until)| (dump.clone(), time.min(*until))).collect();
        Self { runtime: self.runtime.clone(), forks, dumps, ..Self::default() }
    }

    pub fn add_dump(&mut self, file: JitDumpFile) {
        // A process has one dump, however often it maps it.
        if self.dumps.last().is_none_or(|(_, until)| *until != u64::MAX) {
            self.dumps.push((Rc::new(JitDump::new(file).into()), u64::MAX));
        }
    }

    /// Counts the stack in hand as one that passes through the runtime, or its generated code.
    pub fn count_stack(&mut self) {
        self.runtime_stacks += 1;
    }

    /// States the gap, if a runtime named none of its code. All files must have been read.
    pub fn finish(&self, cx: &mut Context<'_>) {
        let has_names =
            !self.dumps.is_empty() || self.perf_map.as_ref().is_some_and(|it| it.exists());
        if let Some((runtime, path)) =
            self.runtime.as_ref().filter(|_| !has_names && self.runtime_stacks > 0)
        {
            cx.state.flag_earlier(Kind::NoRuntimeFrames, self.runtime_stacks);
            cx.state.state_once(Kind::NoRuntimeFrames, |gap| {
                gap.subject(runtime.language()).cause(runtime.advice(path))
            });
            cx.state.unnamed_jit_addresses -= self.perf_map.as_ref().map_or(0, |map| map.unnamed());
        }
    }

    pub fn begin_segment(&mut self) {
        self.runtime_stacks = 0;
        (self.sampled, self.code) = Default::default();
        self.perf_map.iter_mut().for_each(|map| map.begin_segment());
    }

    /// As [`CodeSource::add_frames`], for the process `owner`.
    pub fn add_frames(&mut self, owner: Owner, address: u64, cx: &mut Context<'_>) -> Rule {
        self.catch_up(cx);
        let entry = self.find(address, cx.time);
        let perf_map = self.perf_map.get_or_insert_with(|| {
            let of = |(pid, started): Owner| PerfMap::new(pid, cx.host.perf_map(pid, started));
            of(owner).inheriting(self.forks.iter().map(|&(it, time)| (of(it), time))).into()
        });
        if self.dumps.is_empty() || (entry.is_none() && perf_map.has_name(address, cx)) {
            return perf_map.add_frames(address, cx);
        }
        if !self.sampled.contains_key(&(address, entry)) {
            let (frame, rule) = self.describe(address, entry, cx);
            cx.state.unnamed_jit_addresses += u64::from(entry.is_none());
            let (frame, times) = (cx.interner.sink.frame(&frame), cx.time..=cx.time);
            self.sampled
                .insert((address, entry), Sampled { frame, rule, times, wants_code: false });
        }
        if let Some(entry) = entry.filter(|_| cx.state.wants_code()) {
            self.keep_code(entry, cx);
        }
        let sampled = self.sampled.get_mut(&(address, entry)).expect("it was just added");
        sampled.times = cx.time.min(*sampled.times.start())..=cx.time.max(*sampled.times.end());
        sampled.wants_code |= cx.state.wants_code();
        cx.state.frames.push(sampled.frame);
        sampled.rule.clone()
    }

    /// Whether a batch ran out of its allowance before the end of the perf map.
    pub fn is_behind(&self) -> bool {
        self.perf_map.as_ref().is_some_and(|map| map.is_behind())
    }

    /// Renames the frames whose records came late. Returns whether nothing is left to read for that.
    pub fn name_late(&mut self, cx: &mut Context<'_>) -> bool {
        let is_read = self.sampled.is_empty() || self.catch_up(cx);
        let entries = self.dumps.iter().map(|(dump, _)| dump.borrow().history.entries.len()).sum();
        if is_read && std::mem::replace(&mut self.checked_entries, entries) != entries {
            let mut sampled = std::mem::take(&mut self.sampled);
            sampled.retain(|&(address, named_after), Sampled { frame, times, wants_code, .. }| {
                let [first, last] = [times.start(), times.end()].map(|&it| self.find(address, it));
                if (first, last) == (named_after, named_after) {
                    return true;
                }
                cx.state.unnamed_jit_addresses -= u64::from(named_after.is_none());
                let entry = first.filter(|_| first == last);
                cx.state.reused_jit_addresses += u64::from(entry.is_none());
                let (renamed, _) = self.describe(address, entry, cx);
                cx.interner.sink.rename(*frame, &renamed);
                entry.filter(|_| *wants_code).into_iter().for_each(|it| self.keep_code(it, cx));
                false
            });
            self.sampled = sampled;
        }
        self.perf_map.as_mut().is_none_or(|map| map.name_late(cx)) && is_read
    }

    fn keep_code(&mut self, (position, index): EntryId, cx: &mut Context<'_>) {
        let (kept, dump) =
            (self.code.entry((position, index)).or_default(), &self.dumps[position].0);
        let dump = dump.borrow();
        let entry = &dump.history.entries[index];
        if let Some(code) = entry.code.as_ref().filter(|_| kept.is_due(cx)) {
            let library = cx.interner.library(Library::new(Library::JIT));
            let name = Symbol::parse(&code.symbol).name;
            kept.sampled((library, &name, entry.range.clone()), cx, |_| dump.listing(index));
        }
    }

    fn catch_up(&self, cx: &mut Context<'_>) -> bool {
        self.dumps.iter().all(|(dump, _)| dump.borrow_mut().catch_up(cx))
    }

    fn find(&self, address: u64, time: u64) -> Option<EntryId> {
        self.dumps.iter().enumerate().rev().find_map(|(position, (dump, until))| {
            let history = &dump.borrow().history;
            let index = history.find(address, time.min(*until))?;
            history.entries[index].code.is_some().then_some((position, index))
        })
    }

    fn describe(
        &self,
        address: u64,
        entry: Option<EntryId>,
        cx: &mut Context<'_>,
    ) -> (Frame, Rule) {
        let described = entry.and_then(|(position, index)| {
            let dump = self.dumps[position].0.borrow();
            let entry = &dump.history.entries[index];
            let (code, offset) = (entry.code.as_ref()?, address - entry.range.start);
            let symbol = Symbol::parse(&code.symbol);
            let by_table = code.cfi.as_ref().filter(|_| !symbol.is_trampoline);
            let rule =
                by_table.and_then(|cfi| cfi.rule(offset)).unwrap_or_else(|| rule_of(&symbol));
            let mut frame = frame_of(Some(symbol), address, cx);
            if let Some((file, line)) = code.line(offset) {
                (frame.file, frame.line) = (Some(cx.interner.file(file.into())), line);
            }
            Some((frame, rule))
        });
        described.unwrap_or_else(|| (frame_of(None, address, cx), Rule::FramePointer))
    }
}
