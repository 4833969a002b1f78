//! Reads a recording, or as much of its start as is intact.

use super::entry::{Entry, Progress};
use super::{checksum, MAGIC, VERSION};
use super::{MAX_BLOCK_BYTES, MAX_CPUS, MAX_DEPTH, MAX_ENTRY_BYTES, MAX_EVENTS};
use crate::model::{Facts, Frame, Function, Id, Library, Profile, Sample, Stack, Table, Thread};
use std::io::{self, BufReader, Read};

/// Why a recording cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not begin with [`MAGIC`].
    #[error("it is not a recording; `cpuperf record` makes one")]
    NotARecording,
    /// It is in a format of this version.
    #[error("it is in format {0}, and this cpuperf reads format {VERSION}; use a newer cpuperf")]
    Version(u32),
    /// Not even its first block is intact.
    #[error(
        "it is cut short or damaged at its very start, so nothing is left of it; record again"
    )]
    NothingIntact,
    /// A block has the right checksum, but breaks the format or its limits.
    #[error("the block at byte {offset} {problem}; cpuperf did not write it")]
    Malformed {
        /// Where the block begins.
        offset: u64,
        /// What is wrong with it.
        problem: &'static str,
    },
}

/// Reads a recording. One that is cut short or damaged gives the part before that place, with
/// [`Facts::complete`] false.
pub fn read(input: impl Read) -> Result<Profile, ReadError> {
    let mut input = BufReader::new(input);
    let mut bytes = Vec::new();
    let mut offset = MAGIC.len() as u64 + 4;
    input.by_ref().take(offset).read_to_end(&mut bytes)?;
    if !bytes.starts_with(&MAGIC) && !MAGIC.starts_with(&bytes) {
        return Err(ReadError::NotARecording);
    }
    match word(&bytes, MAGIC.len()) {
        Some(VERSION) => {}
        Some(version) => return Err(ReadError::Version(version)),
        None => return Err(ReadError::NothingIntact),
    }

    let mut previous = crc32fast::hash(&bytes);
    let mut loader = Loader::default();
    let damaged = loop {
        bytes.clear();
        input.by_ref().take(8).read_to_end(&mut bytes)?;
        if loader.ended {
            break !bytes.is_empty();
        }
        let Some((length, expected)) = word(&bytes, 0).zip(word(&bytes, 4)) else { break false };
        if length as usize > MAX_BLOCK_BYTES {
            break true;
        }
        bytes.clear();
        input.by_ref().take(length.into()).read_to_end(&mut bytes)?;
        if bytes.len() < length as usize {
            break false;
        }
        if checksum(previous, &bytes) != expected {
            break true;
        }
        loader.block(&bytes).map_err(|problem| ReadError::Malformed { offset, problem })?;
        previous = expected;
        offset += 8 + u64::from(length);
    };

    let mut profile = loader.finish().ok_or(ReadError::NothingIntact)?;
    if damaged {
        profile.facts.complete = false;
        let note = format!("The file is damaged from byte {offset} on; that part is left out.");
        profile.facts.notes.insert(0, note);
    }
    Ok(profile)
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Checks entries, so that whatever reads the profile can trust its ids, depths and sums.
#[derive(Default)]
struct Loader {
    profile: Profile,
    progress: Progress,
    ended: bool,
    /// By a function's number in the file. Long names can become equal when they are cut.
    functions: Vec<Id<Function>>,
    depths: Vec<u16>,
    time: u64,
    latest: u64,
    weights: Vec<u64>,
    sums: Vec<u64>,
}

type Problem = &'static str;
const UNDEFINED: Problem = "refers to something that is not defined";
const UNREADABLE: Problem = "holds an unreadable entry, or one of over 1 MiB";

impl Loader {
    fn block(&mut self, mut bytes: &[u8]) -> Result<(), Problem> {
        while !bytes.is_empty() {
            let allowed = &bytes[..bytes.len().min(MAX_ENTRY_BYTES)];
            let (entry, rest) = postcard::take_from_bytes(allowed).map_err(|_| UNREADABLE)?;
            bytes = &bytes[allowed.len() - rest.len()..];
            if let Entry::Sample { .. } = entry {
                for (weight, sum) in self.weights.iter_mut().zip(&mut self.sums) {
                    (*weight, bytes) = postcard::take_from_bytes(bytes).map_err(|_| UNREADABLE)?;
                    *sum = sum.checked_add(*weight).ok_or("has weights that sum past 2^64")?;
                }
            }
            self.entry(entry)?;
        }
        Ok(())
    }

    fn entry(&mut self, entry: Entry<'_>) -> Result<(), Problem> {
        let profile = &mut self.profile;
        let function = |number: u32| self.functions.get(number as usize).copied().ok_or(UNDEFINED);
        match entry {
            _ if self.ended => return Err("goes on after the end"),
            Entry::Run(json) => self.run(json)?,
            Entry::Progress(progress) => self.progress = progress,
            Entry::End => self.ended = true,
            Entry::Thread { pid, tid, name, process } => {
                profile.threads.push(Thread::new(pid, tid, name, process));
            }
            Entry::Library { path, build_id } => {
                profile.libraries.push(Library { path: path.into(), build_id: build_id.into() });
            }
            Entry::File(path) => _ = profile.files.push(path.into()),
            Entry::Function { name, library } => {
                let function = Function::new(name, id(&profile.libraries, library)?);
                self.functions.push(profile.functions.intern(function));
            }
            Entry::Frame { function: number, file, line, inlined } => {
                let file = file.map(|file| id(&profile.files, file)).transpose()?;
                profile.frames.push(Frame { function: function(number)?, file, line, inlined });
            }
            Entry::Rename { frame, function: number } => {
                let frame = id(&profile.frames, frame)?;
                profile.frames.replace(frame, Frame::new(function(number)?));
            }
            Entry::Root { frame, cut_short } => {
                let frame = id(&profile.frames, frame)?;
                profile.stacks.push(Stack { caller: None, frame, cut_short });
                self.depths.push(1);
            }
            Entry::Call { back, frame } => {
                let caller = id(&profile.stacks, (self.depths.len() as u32).wrapping_sub(back))?;
                let depth = self.depths[caller.index()] + 1;
                if usize::from(depth) > MAX_DEPTH {
                    return Err("has a stack of more than 4096 frames");
                }
                let frame = id(&profile.frames, frame)?;
                let cut_short = profile.stacks[caller].cut_short;
                profile.stacks.push(Stack { caller: Some(caller), frame, cut_short });
                self.depths.push(depth);
            }
            Entry::Sample { since_previous, cpu, thread, stack, event } => {
                if usize::from(event) >= self.weights.len() || cpu >= MAX_CPUS {
                    return Err(UNDEFINED);
                }
                let time = self.time.wrapping_add_signed(since_previous);
                (self.time, self.latest) = (time, self.latest.max(time));
                let (thread, stack) = (id(&profile.threads, thread)?, id(&profile.stacks, stack)?);
                profile.add_sample(Sample { time, cpu, thread, stack, event }, &self.weights);
            }
        }
        Ok(())
    }

    fn run(&mut self, json: &str) -> Result<(), Problem> {
        let facts: Facts = serde_json::from_str(json).map_err(|_| "holds unreadable facts")?;
        let events = facts.events.len();
        if !(1..=MAX_EVENTS).contains(&events) {
            return Err("has no events, or more than 512");
        }
        if ![0, events].contains(&self.weights.len()) {
            return Err("changes the number of events");
        }
        self.weights.resize(events, 0);
        self.sums.resize(events, 0);
        let Facts { samples, cut_short, .. } = self.profile.facts;
        self.profile.facts = Facts { samples, cut_short, ..facts };
        Ok(())
    }

    fn finish(mut self) -> Option<Profile> {
        let facts = &mut self.profile.facts;
        self.progress.put_into(facts);
        facts.complete = self.ended;
        if self.latest > facts.duration {
            facts.duration = self.latest;
            // Samples outlived the figures that were to follow them, so those are stale.
            if !self.ended {
                (facts.cpu_time, facts.sampled_time) = (None, None);
                facts.events.iter_mut().for_each(|event| event.total = None);
            }
        }
        (!facts.events.is_empty()).then_some(self.profile)
    }
}

fn id<T>(table: &Table<T>, number: u32) -> Result<Id<T>, Problem> {
    ((number as usize) < table.len()).then(|| Id::new(number as usize)).ok_or(UNDEFINED)
}
