//! One process while it runs one program: its address space, and what its threads are called.

use super::address_space::{AddressSpace, Found, Original, Region};
use super::code::{CodeSource, Generated, SharedImage};
use super::context::Context;
use crate::model::{self, Id};
use crate::runtime::Runtime;
use crate::sink::Sink;
use crate::source::{original_path, Command, Host};
use crate::unwind::{Call, FrameLayout, Rule};
use perfmon::buffer::Mapping;
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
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
    /// What the host last said that it runs, for a segment in which it ends too soon to be asked.
    pub command: Option<Command>,
    /// The cgroup of its latest sample, and how many times that has changed.
    pub cgroup: Option<Rc<str>>,
    pub cgroup_changes: u8,
    pub threads: FxHashMap<u32, Thread>,
    pub space: AddressSpace,
    /// A time at which `space` was, or will be, complete. `None` if there is none.
    pub complete_at: Option<u64>,
    /// When its mappings are next compared with the host's.
    pub next_comparison: u64,
    /// Why the mappings that it already had cannot be read.
    pub hidden: Option<Rc<str>>,
    /// Whether it has begun a new program, in which no sample has fallen yet.
    pub is_starting: bool,
    pub generated: Generated,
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
        let Some((image, to_offset)) = self.file_of(region, address, cx) else {
            cx.state.is_in_runtime = true;
            return Ok(self.generated.add_frames((self.pid, self.started), address, cx));
        };
        let mut image = image.borrow_mut();
        cx.state.is_in_runtime |= image.is_runtime;
        Ok(image.add_frames(address.wrapping_add(to_offset), cx))
    }

    /// How to leave the code at `address`, if any is known there. It adds no frames.
    pub fn rule(&mut self, address: u64, cx: &mut Context<'_>) -> Option<Rule> {
        let Found::Region(region) = self.space.find(address) else { return None };
        if let Some((image, to_offset)) = self.file_of(region, address, cx) {
            return Some(image.borrow_mut().rule(address.wrapping_add(to_offset)));
        }
        let frames = cx.state.frames.len();
        let rule = self.generated.add_frames((self.pid, self.started), address, cx);
        cx.state.frames.truncate(frames);
        Some(rule)
    }

    /// The call that would return to `address`, if any would.
    pub fn call_before(&self, address: u64, cx: &Context<'_>) -> Option<Call> {
        let Found::Region(region) = self.space.find(address.wrapping_sub(1)) else { return None };
        let Some((image, to_offset)) = self.file_of(region, address, cx) else {
            return Some(Call::Unreadable);
        };
        let call = image.borrow_mut().call_before(address.wrapping_add(to_offset), cx)?;
        Some(if let Call::To(offset) = call {
            Call::To(offset.wrapping_sub(to_offset))
        } else {
            call
        })
    }

    /// Where the function at `address` begins, if that is known.
    pub fn function_start(&self, address: u64, cx: &Context<'_>) -> Option<u64> {
        let Found::Region(region) = self.space.find(address) else { return None };
        let (image, to_offset) = self.file_of(region, address, cx)?;
        Some(
            image.borrow().function_start(address.wrapping_add(to_offset))?.wrapping_sub(to_offset),
        )
    }

    /// The frame of the function at `address`, if its code sets a frame pointer.
    pub fn frame_layout(&self, address: u64, cx: &Context<'_>) -> Option<FrameLayout> {
        let Found::Region(region) = self.space.find(address) else { return None };
        let (image, to_offset) = self.file_of(region, address, cx)?;
        let layout = image.borrow_mut().frame_layout(address.wrapping_add(to_offset))?;
        Some(FrameLayout { start: layout.start.wrapping_sub(to_offset), ..layout })
    }

    /// The file whose code is at `address` of `region`, and what to add to get an offset in it.
    /// `None` for generated code.
    fn file_of<'a>(
        &self,
        region: &'a Region,
        address: u64,
        cx: &Context<'_>,
    ) -> Option<(&'a SharedImage, u64)> {
        if !region.image.borrow_mut().is_generated(cx) {
            return Some((&region.image, region.to_offset));
        }
        let original = region.original.as_ref()?;
        let is_copied = original.is_copied.get_or_init(|| original.is_at(self.pid, address, cx));
        is_copied.then_some((&original.image, original.to_offset))
    }

    /// Whether the memory at `address` holds the code of the file that is known to be there.
    pub fn still_has_its_code(&self, address: u64, cx: &Context<'_>) -> bool {
        let Found::Region(region) = self.space.find(address) else { return false };
        let (image, to_offset) = (region.image.clone(), region.to_offset);
        Original { image, to_offset, is_copied: Default::default() }.is_at(self.pid, address, cx)
    }

    /// Compares new memory at `address` with the file that it replaced, while the process is there to ask.
    pub fn compare_early(&self, address: u64, cx: &Context<'_>) {
        let Found::Region(Region { original: Some(original), .. }) = self.space.find(address)
        else {
            return;
        };
        // The code may be yet to be copied, so only a match is final.
        if original.is_at(self.pid, address, cx) {
            let _ = original.is_copied.set(true);
        }
    }

    /// Takes note of a mapping that is of a runtime, or of its jitdump.
    pub fn notice(&mut self, mapping: &Mapping<'_>, host: &dyn Host) {
        let path = Path::new(OsStr::from_bytes(original_path(mapping.path)));
        let name = path.file_name().unwrap_or_default().as_bytes();
        if name.starts_with(b"jit-") && name.ends_with(b".dump") {
            host.jitdump(mapping).into_iter().for_each(|dump| self.generated.add_dump(dump));
        } else if let Some(runtime) = Runtime::of_file(path) {
            self.generated.runtime = Some((runtime, path.into()));
        }
    }

    pub fn runtime(&self) -> Option<Runtime> {
        self.generated.runtime.as_ref().map(|(runtime, _)| *runtime)
    }

    pub fn has_mapped(&self, address: u64) -> bool {
        !matches!(self.space.find(address), Found::Unmapped)
    }

    pub fn entry(&mut self, sink: &mut dyn Sink) -> Id<model::Process> {
        let &mut Self { pid, parent, started, .. } = self;
        if let Some(entry) = self.entry {
            return entry;
        }
        let entry = sink.process(&model::Process { pid, parent, started, ..Default::default() });
        self.entry = Some(entry);
        self.describe(sink);
        entry
    }

    /// Tells the sink what is known of its command line and cgroup. A sample's word on the cgroup
    /// comes first, since the host answers for a later time.
    pub fn describe(&self, sink: &mut dyn Sink) {
        let command = self.command.as_ref();
        let cgroup = self.cgroup.as_deref().or(command.map(|command| &*command.cgroup));
        if let Some((entry, cgroup)) = self.entry.zip(cgroup) {
            sink.describe_process(entry, command.map_or(&[], |it| &it.arguments), cgroup);
        }
    }

    /// Notes the cgroup of its next sample. A process that moves gets a new entry, so that each
    /// sample stays in the group that it was taken in.
    pub fn set_cgroup(&mut self, cgroup: &Rc<str>, sink: &mut dyn Sink) {
        // Threads of one process can be in different groups, and then it would move without end.
        const MOST_CHANGES: u8 = 8;
        if self.cgroup.as_ref() == Some(cgroup) || self.cgroup_changes == MOST_CHANGES {
            return;
        }
        if self.cgroup.replace(Rc::clone(cgroup)).is_some() {
            self.cgroup_changes += 1;
            self.entry = None;
            self.threads.values_mut().for_each(|thread| thread.entry = None);
        }
        self.describe(sink);
    }

    pub fn begin_segment(&mut self) {
        self.entry = None;
        self.threads.values_mut().for_each(|thread| thread.entry = None);
        self.generated.begin_segment();
    }

    /// The entry of a thread that has just been sampled.
    pub fn sampled_thread(&mut self, tid: u32, cx: &mut Context<'_>) -> Id<model::Thread> {
        let entry = self.thread_entry(tid, cx);
        self.threads.entry(tid).and_modify(|thread| thread.sampled = true);
        entry
    }

    pub fn thread_entry(&mut self, tid: u32, cx: &mut Context<'_>) -> Id<model::Thread> {
        let thread =
            self.threads.entry(tid).or_insert_with(|| match cx.host.thread_name(self.pid, tid) {
                Some(name) => Thread { name, ..Thread::default() },
                None => Thread { name: "[unknown]".into(), ended: Some(0), ..Thread::default() },
            });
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
