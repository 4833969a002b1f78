//! Writes a recording as it grows, keeping no sample in memory.

use super::{checksum, entry, MAGIC, VERSION};
use crate::model::*;
use crate::sink::Sink;
use perfmon::gap::Gap;
use serde::Serialize;
use std::io::{self, Write};

/// A block ends once it is this large, which bounds what one damaged byte can cost.
const BLOCK_BYTES: usize = 256 << 10;
/// Longer names and paths are cut, so that no entry outgrows its limit.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Lists are cut or divided for the same reason.
const MAX_LIST_ITEMS: usize = 4096;

/// Writes a whole recording.
pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(profile.facts.clone());
    profile.processes.iter().for_each(|(_, process)| _ = writer.process(process));
    profile.threads.iter().for_each(|(_, thread)| _ = writer.thread(thread));
    profile.libraries.iter().for_each(|(_, library)| _ = writer.library(library));
    profile.files.iter().for_each(|(_, file)| _ = writer.file(file));
    profile.functions.iter().for_each(|(_, function)| _ = writer.function(function));
    profile.frames.iter().for_each(|(_, frame)| _ = writer.frame(frame));
    profile.stacks.iter().for_each(|(_, stack)| _ = writer.stack(stack));
    profile.code.iter().for_each(|code| writer.code(code));
    let mut branches = profile.branches().peekable();
    for (position, (sample, weights)) in profile.samples().enumerate() {
        writer.sample(sample, weights, false);
        if let Some((_, branches)) = branches.next_if(|&(of, _)| of == position) {
            writer.branches(branches);
        }
    }
    writer.commit(&mut out)
}

/// Encodes entries, and gives each the id that a reader will. Only `commit` does I/O.
#[derive(Default)]
pub(crate) struct Writer {
    pub facts: Facts,
    /// The time, as callers give it, that is 0 in the file.
    start: u64,
    /// Whole blocks that are not yet written.
    sealed: Vec<u8>,
    block: Vec<u8>,
    /// The tag of the latest entry, which can still grow. Its fields are in `fields`.
    open: Option<u32>,
    fields: Vec<u8>,
    checksum: u32,
    /// What the file says so far.
    run: Option<Facts>,
    gaps: Vec<Gap>,
    time: u64,
    /// Each event's weight in the latest sample that it took itself.
    periods: Vec<u64>,
    processes: usize,
    threads: usize,
    libraries: usize,
    files: usize,
    functions: usize,
    frames: usize,
    stacks: usize,
}

impl Writer {
    pub fn new(facts: Facts) -> Self {
        let sealed = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let (checksum, periods) = (crc32fast::hash(&sealed), vec![0; facts.events.len()]);
        let mut writer = Self { facts, checksum, sealed, periods, ..Self::default() };
        writer.add_facts();
        writer
    }

    /// For a recording that begins at `start` of a longer run.
    pub fn starting_at(start: u64, facts: Facts) -> Self {
        Self { start, ..Self::new(facts) }
    }

    /// Writes out all that was added, and the facts as they are now. If those say that the
    /// recording is complete, or if this fails, nothing may follow.
    pub fn commit(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.add_facts();
        if self.facts.complete {
            self.add(entry::END, &());
        }
        self.close_entry();
        self.seal();
        out.write_all(&self.sealed)?;
        self.sealed.clear();
        out.flush()
    }

    fn add_facts(&mut self) {
        let mut run = self.facts.clone();
        let gaps = run.stored.clone();
        let progress = entry::take_progress(&mut run);
        if self.run.as_ref() != Some(&run) {
            self.add(entry::RUN, &serde_json::to_string(&run).expect("facts are plain data"));
            self.run = Some(run);
        }
        for (slot, gap) in gaps.iter().enumerate() {
            if self.gaps.get(slot) != Some(gap) {
                let json = serde_json::to_string(gap).expect("a gap is plain data");
                self.add(entry::GAP, &(slot, json));
            }
        }
        self.gaps = gaps;
        self.add(entry::PROGRESS, &progress);
    }

    /// Begins an entry.
    fn add(&mut self, tag: u32, fields: &impl Serialize) {
        self.close_entry();
        self.open = Some(tag);
        self.extend(fields);
    }

    /// Adds fields to the latest entry.
    fn extend(&mut self, fields: &impl Serialize) {
        postcard::to_io(fields, &mut self.fields).expect("a vector takes any field");
    }

    fn close_entry(&mut self) {
        let Some(tag) = self.open.take() else { return };
        if self.block.len() >= BLOCK_BYTES {
            self.seal();
        }
        postcard::to_io(&(tag, self.fields.len()), &mut self.block)
            .expect("a vector takes any tag");
        self.block.append(&mut self.fields);
    }

    fn seal(&mut self) {
        self.checksum = checksum(self.checksum, &self.block);
        self.sealed.extend((self.block.len() as u32).to_le_bytes());
        self.sealed.extend(self.checksum.to_le_bytes());
        self.sealed.append(&mut self.block);
    }
}

impl Sink for Writer {
    fn facts(&mut self) -> &mut Facts {
        &mut self.facts
    }

    fn process(&mut self, process: &Process) -> Id<Process> {
        let started = process.started.and_then(|time| time.checked_sub(self.start));
        self.add(entry::PROCESS, &(process.pid, process.parent, started));
        let id = next(&mut self.processes);
        if !process.command_line.is_empty() || !process.cgroup.is_empty() {
            self.describe_process(id, &process.command_line, &process.cgroup);
        }
        if process.ended.is_some() || process.exit.is_some() {
            self.end_process(id, process.ended, process.exit);
        }
        id
    }

    fn describe_process(&mut self, id: Id<Process>, command_line: &[String], cgroup: &str) {
        let mut bytes = 0;
        let words = command_line.iter().map(|word| cut(word)).take_while(|word| {
            bytes += word.len() + 1;
            bytes <= MAX_TEXT_BYTES
        });
        self.add(entry::PROCESS_COMMAND, &(raw(id), Vec::from_iter(words), cut(cgroup)));
    }

    fn end_process(&mut self, id: Id<Process>, time: Option<u64>, exit: Option<Exit>) {
        let time = time.map(|time| time.saturating_sub(self.start));
        self.add(entry::PROCESS_END, &(raw(id), time, exit));
    }

    fn thread(&mut self, thread: &Thread) -> Id<Thread> {
        self.add(entry::THREAD, &(thread.pid, thread.tid, cut(&thread.name), cut(&thread.process)));
        thread.process_entry.into_iter().for_each(|process| self.extend(&raw(process)));
        next(&mut self.threads)
    }

    fn library(&mut self, library: &Library) -> Id<Library> {
        let segments = &library.segments[..library.segments.len().min(MAX_LIST_ITEMS)];
        self.add(entry::LIBRARY, &(cut(&library.path), &library.build_id, segments));
        next(&mut self.libraries)
    }

    fn file(&mut self, path: &str) -> Id<String> {
        self.add(entry::FILE, &cut(path));
        next(&mut self.files)
    }

    fn function(&mut self, function: &Function) -> Id<Function> {
        self.add(entry::FUNCTION, &(cut(&function.name), raw(function.library)));
        next(&mut self.functions)
    }

    fn frame(&mut self, frame: &Frame) -> Id<Frame> {
        let &Frame { function, file, line, inlined, address, kind, inferred } = frame;
        self.add(
            entry::FRAME,
            &(raw(function), file.map(raw), line, inlined, address, kind as u32),
        );
        if inferred {
            self.extend(&true);
        }
        next(&mut self.frames)
    }

    fn rename(&mut self, frame: Id<Frame>, &Frame { function, file, line, .. }: &Frame) {
        self.add(entry::RENAME, &(raw(frame), raw(function), file.map(raw), line));
    }

    fn stack(&mut self, stack: &Stack) -> Id<Stack> {
        let (id, frame) = (next(&mut self.stacks), raw(stack.frame));
        match stack.caller.map(|caller| raw(id) - raw(caller)) {
            Some(1) if matches!(self.open, Some(entry::ROOT | entry::CALL)) => self.extend(&frame),
            Some(back) => self.add(entry::CALL, &(back, frame)),
            None => self.add(entry::ROOT, &(frame, stack.cut_short)),
        }
        id
    }

    fn sample(&mut self, sample: &Sample, weights: &[u64], cut_short: bool) {
        let &Sample { time, cpu, thread, stack, event, state, count } = sample;
        self.facts.count(sample, weights, cut_short);
        let time = time.saturating_sub(self.start);
        let since_previous = time.wrapping_sub(std::mem::replace(&mut self.time, time)) as i64;
        self.add(entry::SAMPLE, &(since_previous, cpu, raw(thread), raw(stack), event));
        for (index, &weight) in weights.iter().enumerate() {
            // An event's own samples mostly weigh the same, so the difference takes one byte.
            if index == usize::from(event) {
                let previous = std::mem::replace(&mut self.periods[index], weight);
                self.extend(&(weight.wrapping_sub(previous) as i64));
            } else {
                self.extend(&weight);
            }
        }
        if (state, count) != (State::Running, 1) {
            self.extend(&(state as u32, count));
        }
    }

    fn code(&mut self, MachineCode { library, name, range, packed }: &MachineCode) {
        self.add(entry::CODE, &(raw(*library), cut(name), range.start, range.end, packed.len()));
        self.fields.extend_from_slice(packed);
    }

    fn branches(&mut self, branches: &[Branch]) {
        for branches in branches.chunks(MAX_LIST_ITEMS) {
            let fields = |it: &Branch| (raw(it.from), raw(it.to), it.mispredicted, it.cycles);
            self.add(entry::BRANCHES, &Vec::from_iter(branches.iter().map(fields)));
        }
    }
}

fn next<T>(count: &mut usize) -> Id<T> {
    *count += 1;
    Id::new(*count - 1)
}

fn raw<T>(id: Id<T>) -> u32 {
    id.index() as u32
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
