//! Writes each name, frame and stack once, and remembers its id.

use crate::file::Writer;
use crate::model::{Frame, Function, Id, Library, Stack};
use crate::sink::Sink;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Names are bounded by the code that runs, but stacks are not: some programs show a new one at
/// every sample. Past this many (about 25 MB) they are forgotten, and written again when seen.
const MAX_REMEMBERED_STACKS: usize = 900_000;

pub(super) struct Catalog {
    pub writer: Writer,
    libraries: FxHashMap<Library, Id<Library>>,
    files: FxHashMap<String, Id<String>>,
    functions: FxHashMap<Function, Id<Function>>,
    frames: FxHashMap<Frame, Id<Frame>>,
    stacks: FxHashMap<Stack, Id<Stack>>,
}

impl Catalog {
    pub fn new(writer: Writer) -> Self {
        Self {
            writer,
            libraries: FxHashMap::default(),
            files: FxHashMap::default(),
            functions: FxHashMap::default(),
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }

    pub fn library(&mut self, library: Library) -> Id<Library> {
        once(&mut self.libraries, library, |library| self.writer.library(library))
    }

    pub fn file(&mut self, path: String) -> Id<String> {
        once(&mut self.files, path, |path| self.writer.file(path))
    }

    pub fn function(&mut self, name: String, library: Id<Library>) -> Id<Function> {
        once(&mut self.functions, Function::new(name, library), |it| self.writer.function(it))
    }

    pub fn frame(&mut self, frame: Frame) -> Id<Frame> {
        once(&mut self.frames, frame, |frame| self.writer.frame(frame))
    }

    /// A frame of which only the name is known.
    pub fn bare_frame(&mut self, name: String, library: Id<Library>) -> Id<Frame> {
        let function = self.function(name, library);
        self.frame(Frame::new(function))
    }

    /// The stack of `frames`, which are innermost first. One with no frames is `[unknown]`.
    pub fn stack(&mut self, frames: &[Id<Frame>], cut_short: bool) -> Id<Stack> {
        if self.stacks.len() > MAX_REMEMBERED_STACKS {
            self.stacks.clear();
        }
        let stack = frames.iter().rev().fold(None, |caller, &frame| {
            let stack = Stack { caller, frame, cut_short };
            Some(once(&mut self.stacks, stack, |stack| self.writer.stack(stack)))
        });
        stack.unwrap_or_else(|| {
            let library = self.library(Library::new(Library::UNKNOWN));
            let frame = self.bare_frame(Library::UNKNOWN.into(), library);
            self.stack(&[frame], true)
        })
    }
}

fn once<T: Eq + Hash>(
    known: &mut FxHashMap<T, Id<T>>,
    value: T,
    write: impl FnOnce(&T) -> Id<T>,
) -> Id<T> {
    *known.entry(value).or_insert_with_key(write)
}
