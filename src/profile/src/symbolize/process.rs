//! One process while it runs one program: its address space, and what its threads are called.

use super::address_space::{AddressSpace, Found};
use super::code::{CodeSource, PerfMap};
use super::context::Context;
use crate::model::{self, Id};
use crate::sink::Sink;
use crate::unwind::Rule;
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Default)]
pub(super) struct Thread {
    pub name: String,
    /// Its entry in the sink, under its present name.
    pub entry: Option<Id<model::Thread>>,
    /// When it began, if that was seen.
    pub started: Option<u64>,
    pub sampled: bool,
    /// How many sweeps have passed since it ended. It still runs, and is sampled, for a moment.
    pub ended: Option<u8>,
}

impl Thread {
    pub fn rename(&mut self, name: String) {
        if name != self.name {
            (self.name, self.entry) = (name, None);
        }
    }
}

#[derive(Default)]
pub(super) struct Process {
    pub pid: u32,
    pub parent: Option<u32>,
    pub name: String,
    /// When it began its program, if that was seen.
    pub started: Option<u64>,
    /// When a thread of it last ended.
    pub last_exit: Option<u64>,
    pub entry: Option<Id<model::Process>>,
    pub threads: FxHashMap<u32, Thread>,
    pub space: AddressSpace,
    /// A time at which `space` was, or will be, complete. `None` if there is none.
    pub complete_at: Option<u64>,
    /// Why the mappings that it already had cannot be read.
    pub hidden: Option<Rc<str>>,
    /// Whether it has begun a new program, in which no sample has fallen yet.
    pub is_starting: bool,
    pub perf_map: Option<Box<PerfMap>>,
}

impl Process {
    /// Adds the frames at `address` to the stack in hand, and says how to leave the code that is
    /// there. An error is why no code is known there.
    pub fn add_frames(&mut self, address: u64, cx: &mut Context<'_>) -> Result<Rule, Kind> {
        let region = match (self.space.find(address), &self.hidden) {
            (Found::Region(region), _) => region,
            (_, Some(cause)) => {
                cx.state.state_once(Kind::HiddenMappings, |gap| gap.cause(cause));
                return Err(Kind::HiddenMappings);
            }
            (Found::Unproved, _) => return Err(Kind::LostMappings),
            (Found::Unmapped, _) => return Err(Kind::Unmapped),
        };
        self.is_starting = false;
        let mut image = region.image.borrow_mut();
        if !image.is_generated(cx) {
            return Ok(image.add_frames(address.wrapping_add(region.to_offset), cx));
        }
        let new = || PerfMap::new(self.pid, cx.host.perf_map(self.pid, self.started)).into();
        Ok(self.perf_map.get_or_insert_with(new).add_frames(address, cx))
    }

    pub fn has_mapped(&self, address: u64) -> bool {
        !matches!(self.space.find(address), Found::Unmapped)
    }

    pub fn entry(&mut self, sink: &mut dyn Sink) -> Id<model::Process> {
        let &mut Self { pid, parent, started, .. } = self;
        let new = || sink.process(&model::Process { pid, parent, started, ..Default::default() });
        *self.entry.get_or_insert_with(new)
    }

    /// The entry of a thread that has just been sampled.
    pub fn sampled_thread(&mut self, tid: u32, cx: &mut Context<'_>) -> Id<model::Thread> {
        let thread =
            self.threads.entry(tid).or_insert_with(|| match cx.host.thread_name(self.pid, tid) {
                Some(name) => Thread { name, ..Thread::default() },
                None => Thread { name: "[unknown]".into(), ended: Some(0), ..Thread::default() },
            });
        thread.sampled = true;
        *thread.entry.get_or_insert_with(|| {
            if self.name.is_empty() {
                let main = cx.host.thread_name(self.pid, self.pid);
                self.name = main.unwrap_or_else(|| thread.name.clone());
            }
            let entry = model::Thread::new(self.pid, tid, &thread.name, &self.name);
            cx.interner.sink.thread(&model::Thread { process_entry: self.entry, ..entry })
        })
    }
}
