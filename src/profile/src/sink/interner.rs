//! Gives a sink each name, frame and stack once, and remembers its id.

use super::Sink;
use crate::model::{Frame, FrameKind, Function, Id, Library, Stack};
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Names are bounded by the code that runs, but stacks are not: some programs show a new one at
/// every sample. Past this many (about 25 MB) they are forgotten, and written again when seen.
const MAX_REMEMBERED_STACKS: usize = 900_000;

pub(crate) struct Interner<S: ?Sized> {
    libraries: FxHashMap<Library, Id<Library>>,
    files: FxHashMap<String, Id<String>>,
    functions: FxHashMap<Function, Id<Function>>,
    frames: FxHashMap<Frame, Id<Frame>>,
    stacks: FxHashMap<Stack, Id<Stack>>,
    pub sink: S,
}

impl<S> Interner<S> {
    pub fn new(sink: S) -> Self {
        Self {
            sink,
            libraries: FxHashMap::default(),
            files: FxHashMap::default(),
            functions: FxHashMap::default(),
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }
}

impl<S: Sink + ?Sized> Interner<S> {
    pub fn library(&mut self, library: Library) -> Id<Library> {
        once(&mut self.libraries, library, |library| self.sink.library(library))
    }

    pub fn file(&mut self, path: String) -> Id<String> {
        once(&mut self.files, path, |path| self.sink.file(path))
    }

    pub fn function(&mut self, name: String, library: Id<Library>) -> Id<Function> {
        once(&mut self.functions, Function::new(name, library), |it| self.sink.function(it))
    }

    pub fn frame(&mut self, frame: Frame) -> Id<Frame> {
        once(&mut self.frames, frame, |frame| self.sink.frame(frame))
    }

    /// A frame with no file or line. One with no `name` is called by its address.
    pub fn bare_frame(
        &mut self,
        name: Option<String>,
        library: Id<Library>,
        address: u64,
        kind: FrameKind,
    ) -> Id<Frame> {
        let function = self.function(name.unwrap_or_else(|| format!("{address:#x}")), library);
        self.frame(Frame { address: Some(address), kind, ..Frame::new(function) })
    }

    /// A frame that stands for code of which not even the address is known.
    pub fn label(&mut self, name: &str, library: Library, kind: FrameKind) -> Id<Frame> {
        let library = self.library(library);
        let function = self.function(name.into(), library);
        self.frame(Frame { kind, ..Frame::new(function) })
    }

    /// A stack that adds one frame to another.
    pub fn call(&mut self, stack: Stack) -> Id<Stack> {
        once(&mut self.stacks, stack, |stack| self.sink.stack(stack))
    }

    /// The stack of `frames`, which are innermost first. One with no frames is `[unknown]`.
    pub fn stack(&mut self, frames: &[Id<Frame>], cut_short: bool) -> Id<Stack> {
        if self.stacks.len() > MAX_REMEMBERED_STACKS {
            self.stacks.clear();
        }
        let stack = frames.iter().rev().fold(None, |caller, &frame| {
            let stack = Stack { caller, frame, cut_short };
            Some(once(&mut self.stacks, stack, |stack| self.sink.stack(stack)))
        });
        stack.unwrap_or_else(|| {
            let library = Library::new(Library::UNKNOWN);
            let frame = self.label(Library::UNKNOWN, library, FrameKind::Unknown);
            self.stack(&[frame], true)
        })
    }
}

/// What an interner's ids stand for, so that its stacks can be given to another.
pub(crate) struct Carrier<'a> {
    libraries: FxHashMap<Id<Library>, &'a Library>,
    files: FxHashMap<Id<String>, &'a String>,
    functions: FxHashMap<Id<Function>, &'a Function>,
    frames: FxHashMap<Id<Frame>, &'a Frame>,
    stacks: FxHashMap<Id<Stack>, &'a Stack>,
}

impl<'a> Carrier<'a> {
    pub fn of<S: ?Sized>(from: &'a Interner<S>) -> Self {
        fn by_id<T>(known: &FxHashMap<T, Id<T>>) -> FxHashMap<Id<T>, &T> {
            known.iter().map(|(value, &id)| (id, value)).collect()
        }
        Self {
            libraries: by_id(&from.libraries),
            files: by_id(&from.files),
            functions: by_id(&from.functions),
            frames: by_id(&from.frames),
            stacks: by_id(&from.stacks),
        }
    }

    /// The same stack in `to`, unless it has been forgotten.
    pub fn carry(&self, stack: Id<Stack>, to: &mut Interner<impl Sink>) -> Option<Id<Stack>> {
        let (mut frames, mut next) = (Vec::new(), Some(stack));
        while let Some(id) = next {
            let stack = self.stacks.get(&id)?;
            let frame = **self.frames.get(&stack.frame)?;
            let Function { name, library, .. } = self.functions.get(&frame.function)?;
            let library = to.library((*self.libraries.get(library)?).clone());
            let function = to.function(name.clone(), library);
            let file = frame.file.and_then(|it| Some(to.file((*self.files.get(&it)?).clone())));
            frames.push(to.frame(Frame { function, file, ..frame }));
            next = stack.caller;
        }
        Some(to.stack(&frames, self.stacks.get(&stack)?.cut_short))
    }
}

fn once<T: Eq + Hash>(
    known: &mut FxHashMap<T, Id<T>>,
    value: T,
    write: impl FnOnce(&T) -> Id<T>,
) -> Id<T> {
    *known.entry(value).or_insert_with_key(write)
}
