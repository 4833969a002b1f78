//! Writes a recording as it grows, keeping no sample in memory.

use super::entry::{Entry, Progress};
use super::{checksum, MAGIC, VERSION};
use crate::model::{Facts, Frame, Function, Id, Library, Profile, Sample, Stack, Thread};
use serde::Serialize;
use std::io::{self, Write};

/// A block ends once it is this large, which bounds what one damaged byte can cost.
const BLOCK_BYTES: usize = 256 << 10;
/// Longer names and paths are cut, so that no entry outgrows its limit.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// Writes a whole recording.
pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(&profile.facts);
    profile.threads.iter().for_each(|(_, thread)| _ = writer.thread(thread));
    profile.libraries.iter().for_each(|(_, library)| _ = writer.library(library));
    profile.files.iter().for_each(|(_, file)| _ = writer.file(file));
    profile.functions.iter().for_each(|(_, function)| _ = writer.function(function));
    profile.frames.iter().for_each(|(_, frame)| _ = writer.frame(frame));
    profile.stacks.iter().for_each(|(_, stack)| _ = writer.stack(stack));
    profile.samples().for_each(|(sample, weights)| writer.sample(sample, weights));
    writer.commit(&profile.facts, &mut out)
}

/// Encodes entries, and gives each the id that a reader will. Only `commit` does I/O.
#[derive(Default)]
pub(crate) struct Writer {
    /// Whole blocks that are not yet written.
    sealed: Vec<u8>,
    block: Vec<u8>,
    checksum: u32,
    /// The facts of the latest `Run` entry.
    run: Option<Facts>,
    time: u64,
    threads: usize,
    libraries: usize,
    files: usize,
    functions: usize,
    frames: usize,
    stacks: usize,
}

impl Writer {
    pub fn new(facts: &Facts) -> Self {
        let sealed = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let mut writer = Self { checksum: crc32fast::hash(&sealed), sealed, ..Self::default() };
        writer.facts(facts);
        writer
    }

    pub fn thread(&mut self, thread: &Thread) -> Id<Thread> {
        let (name, process) = (cut(&thread.name), cut(&thread.process));
        self.add(&Entry::Thread { pid: thread.pid, tid: thread.tid, name, process });
        next(&mut self.threads)
    }

    pub fn library(&mut self, library: &Library) -> Id<Library> {
        self.add(&Entry::Library { path: cut(&library.path), build_id: &library.build_id });
        next(&mut self.libraries)
    }

    pub fn file(&mut self, path: &str) -> Id<String> {
        self.add(&Entry::File(cut(path)));
        next(&mut self.files)
    }

    pub fn function(&mut self, function: &Function) -> Id<Function> {
        self.add(&Entry::Function { name: cut(&function.name), library: raw(function.library) });
        next(&mut self.functions)
    }

    pub fn frame(&mut self, frame: &Frame) -> Id<Frame> {
        let &Frame { function, file, line, inlined } = frame;
        self.add(&Entry::Frame { function: raw(function), file: file.map(raw), line, inlined });
        next(&mut self.frames)
    }

    pub fn rename(&mut self, frame: Id<Frame>, function: Id<Function>) {
        self.add(&Entry::Rename { frame: raw(frame), function: raw(function) });
    }

    pub fn stack(&mut self, stack: &Stack) -> Id<Stack> {
        let (id, frame) = (next(&mut self.stacks), raw(stack.frame));
        self.add(&match stack.caller {
            Some(caller) => Entry::Call { back: raw(id) - raw(caller), frame },
            None => Entry::Root { frame, cut_short: stack.cut_short },
        });
        id
    }

    pub fn sample(&mut self, sample: &Sample, weights: &[u64]) {
        self.add(&Entry::Sample {
            since_previous: sample.time.wrapping_sub(self.time) as i64,
            cpu: sample.cpu,
            thread: raw(sample.thread),
            stack: raw(sample.stack),
            event: sample.event,
        });
        weights.iter().for_each(|weight| self.encode(weight));
        self.time = sample.time;
    }

    /// Writes out all that was added, and the facts as they are now. If those say that the
    /// recording is complete, or if this fails, nothing may follow.
    pub fn commit(&mut self, facts: &Facts, out: &mut impl Write) -> io::Result<()> {
        self.facts(facts);
        if facts.complete {
            self.add(&Entry::End);
        }
        self.seal();
        out.write_all(&self.sealed)?;
        self.sealed.clear();
        out.flush()
    }

    fn facts(&mut self, facts: &Facts) {
        let mut run = facts.clone();
        let progress = Progress::take_from(&mut run);
        if self.run.as_ref() != Some(&run) {
            self.add(&Entry::Run(&serde_json::to_string(&run).expect("facts are plain data")));
            self.run = Some(run);
        }
        self.add(&Entry::Progress(progress));
    }

    fn add(&mut self, entry: &Entry<'_>) {
        if self.block.len() >= BLOCK_BYTES {
            self.seal();
        }
        self.encode(entry);
    }

    fn encode(&mut self, value: &impl Serialize) {
        postcard::to_io(value, &mut self.block).expect("a vector takes any entry");
    }

    fn seal(&mut self) {
        self.checksum = checksum(self.checksum, &self.block);
        self.sealed.extend((self.block.len() as u32).to_le_bytes());
        self.sealed.extend(self.checksum.to_le_bytes());
        self.sealed.append(&mut self.block);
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
