//! A profile's mappings, functions and locations, as frames and stacks.

use super::decode::Decoded;
use super::{proto, ReadError, UNDEFINED};
use crate::analysis::CUT_SHORT;
use crate::model::{
    build_id_from_hex, Frame, FrameKind, Function, Id, Library, Profile, Stack, State, MAX_DEPTH,
};
use rustc_hash::FxHashMap;
use std::collections::HashMap;
use std::ops::Range;

/// One location can hold thousands of inlined frames, and one string can name many functions. So
/// neither of these follows from the limit on the file's size.
const MAX_STACK_NODES: usize = 10_000_000;
const MAX_TEXT_BYTES: usize = 512 << 20;

/// The name for a sample that has no locations.
const NO_STACK: &str = "[no stack]";

/// A caller, the place of the location that it called, and whether the stack is cut short.
type Call = (Option<Id<Stack>>, u32, bool);

pub(super) struct Code<'a> {
    decoded: &'a Decoded,
    /// Whether inlined frames are marked so. If not, each has its own self cost, as in pprof.
    marks_inlined: bool,
    // By id. The file chooses those, so they need a keyed hash.
    mappings: HashMap<u64, (&'a proto::Mapping, Id<Library>)>,
    functions: HashMap<u64, &'a proto::Function>,
    locations: HashMap<u64, usize>,
    /// By a name's place in the string table.
    named: FxHashMap<(i64, Id<Library>), Id<Function>>,
    files: FxHashMap<i64, Id<String>>,
    /// For each location that has been used, where its frames are in `frames`, outermost first.
    expanded: Vec<Option<Range<u32>>>,
    frames: Vec<Id<Frame>>,
    stacks: FxHashMap<Call, Id<Stack>>,
    text_bytes: usize,
}

impl<'a> Code<'a> {
    pub fn new(
        decoded: &'a Decoded,
        marks_inlined: bool,
        profile: &mut Profile,
    ) -> Result<Self, ReadError> {
        let proto::Profile { mapping, location, function, .. } = &decoded.tables;
        let mut code = Self {
            decoded,
            marks_inlined,
            mappings: HashMap::new(),
            functions: function.iter().map(|it| (it.id, it)).collect(),
            locations: location.iter().map(|it| it.id).zip(0..).collect(),
            named: FxHashMap::default(),
            files: FxHashMap::default(),
            expanded: vec![None; location.len()],
            frames: Vec::new(),
            stacks: FxHashMap::default(),
            text_bytes: 0,
        };
        for mapping in mapping {
            let mut library = Library::new(match code.text(mapping.filename)? {
                path if path.is_empty() => Library::UNKNOWN.into(),
                path if path.starts_with("[kernel.kallsyms]") => Library::KERNEL.into(),
                path => path,
            });
            library.build_id = build_id_from_hex(&code.text(mapping.build_id)?).unwrap_or_default();
            code.mappings.insert(mapping.id, (mapping, profile.libraries.intern(library)));
        }
        if [code.mappings.len(), code.functions.len(), code.locations.len()]
            != [mapping.len(), function.len(), location.len()]
        {
            return Err(ReadError::Malformed("gives two things one id"));
        }
        Ok(code)
    }

    /// A copy of the string at `index`.
    pub fn text(&mut self, index: i64) -> Result<String, ReadError> {
        let text = self.decoded.text(index)?.into_owned();
        self.charge(text)
    }

    fn charge(&mut self, text: String) -> Result<String, ReadError> {
        self.text_bytes += text.len();
        match self.text_bytes {
            ..=MAX_TEXT_BYTES => Ok(text),
            _ => Err(ReadError::TooLarge("512 MiB of names")),
        }
    }

    /// The location with this id, and the place in the string table of its outermost name.
    pub fn location(&self, id: u64) -> Result<(&'a proto::Location, Option<i64>), ReadError> {
        let location = &self.decoded.tables.location[*self.locations.get(&id).ok_or(UNDEFINED)?];
        let function = location.line.last().and_then(|line| self.functions.get(&line.function_id));
        Ok((location, function.map(|function| function.name)))
    }

    /// The stack of the locations `ids`, innermost first. One that is too deep keeps its inner end.
    pub fn stack(&mut self, ids: &[u64], profile: &mut Profile) -> Result<Id<Stack>, ReadError> {
        let (ids, mut cut_short) = match ids.split_last() {
            Some((&last, rest)) if self.marks_a_cut(last)? => (rest, true),
            _ => (ids, false),
        };
        let (mut path, mut depth) = (Vec::with_capacity(ids.len()), 0);
        for id in ids {
            let place = *self.locations.get(id).ok_or(UNDEFINED)?;
            let frames = self.expand(place, profile)?;
            depth += frames.len();
            if depth > MAX_DEPTH {
                cut_short = true;
                break;
            }
            path.push((place as u32, frames));
        }

        let mut caller = None;
        for (place, frames) in path.into_iter().rev() {
            let push =
                |caller, &frame| Some(profile.stacks.push(Stack { caller, frame, cut_short }));
            let frames = &self.frames[frames.start as usize..frames.end as usize];
            let add = || frames.iter().fold(caller, push).expect("a location has a frame");
            caller = Some(*self.stacks.entry((caller, place, cut_short)).or_insert_with(add));
        }
        if profile.stacks.len() > MAX_STACK_NODES {
            return Err(ReadError::TooLarge("10 million distinct calls"));
        }
        Ok(caller.unwrap_or_else(|| {
            *self.stacks.entry((None, u32::MAX, cut_short)).or_insert_with(|| {
                let library = profile.libraries.intern(Library::new(Library::UNKNOWN));
                let function = profile.functions.intern(Function::new(NO_STACK, library));
                let frame = Frame { kind: FrameKind::Unknown, ..Frame::new(function) };
                let frame = profile.frames.push(frame);
                profile.stacks.push(Stack { caller: None, frame, cut_short })
            })
        }))
    }

    fn marks_a_cut(&self, id: u64) -> Result<bool, ReadError> {
        Ok(self.location(id)?.1.is_some_and(|name| self.decoded.is(name, CUT_SHORT)))
    }

    fn expand(&mut self, place: usize, profile: &mut Profile) -> Result<Range<u32>, ReadError> {
        if let Some(frames) = &self.expanded[place] {
            return Ok(frames.clone());
        }
        let location = &self.decoded.tables.location[place];
        let (library, offset) = match self.mappings.get(&location.mapping_id) {
            Some(&(mapping, library)) => {
                let within = location.address.checked_sub(mapping.memory_start);
                let is_file = !profile.libraries[library].path.starts_with('[');
                (library, within.filter(|_| is_file).map(|it| it.wrapping_add(mapping.file_offset)))
            }
            None if location.mapping_id != 0 => return Err(UNDEFINED),
            None => (profile.libraries.intern(Library::new(Library::UNKNOWN)), None),
        };
        let kind = match profile.libraries[library].path.as_str() {
            Library::KERNEL => FrameKind::Kernel,
            Library::JIT => FrameKind::Generated,
            Library::UNKNOWN | Library::WAIT => FrameKind::Unknown,
            _ => FrameKind::Native,
        };
        let address = (location.address != 0).then(|| offset.unwrap_or(location.address));

        let start = self.frames.len() as u32;
        let no_line = location.line.is_empty().then(proto::Line::default);
        for (depth, line) in location.line.iter().chain(&no_line).rev().enumerate() {
            let (name, file) = match self.functions.get(&line.function_id) {
                Some(it) if self.decoded.is(it.name, "") => (it.system_name, it.filename),
                Some(it) => (it.name, it.filename),
                None if line.function_id == 0 => (0, 0),
                None => return Err(UNDEFINED),
            };
            let function = match (self.decoded.is(name, ""), offset) {
                (false, _) => self.function(name, library, profile)?,
                (true, offset) => {
                    let name = match offset {
                        Some(offset) => {
                            format!("{}+{offset:#x}", profile.libraries[library].name())
                        }
                        None => format!("{:#x}", location.address),
                    };
                    profile.functions.intern(Function::new(self.charge(name)?, library))
                }
            };
            let is_wait = kind == FrameKind::Unknown
                && State::of_frame_name(&profile.functions[function].name).is_some();
            let kind = if is_wait { FrameKind::Wait } else { kind };
            let frame = Frame {
                file: self.file(file, profile)?,
                line: line.line.try_into().unwrap_or(0),
                inlined: self.marks_inlined && depth > 0,
                address,
                kind,
                ..Frame::new(function)
            };
            self.frames.push(profile.frames.push(frame));
        }
        Ok(self.expanded[place].insert(start..self.frames.len() as u32).clone())
    }

    /// Functions are merged by name, since `ffx profiler` writes one for each line that it sampled.
    fn function(
        &mut self,
        name: i64,
        library: Id<Library>,
        profile: &mut Profile,
    ) -> Result<Id<Function>, ReadError> {
        if let Some(&function) = self.named.get(&(name, library)) {
            return Ok(function);
        }
        let function = profile.functions.intern(Function::new(self.text(name)?, library));
        self.named.insert((name, library), function);
        Ok(function)
    }

    fn file(&mut self, path: i64, profile: &mut Profile) -> Result<Option<Id<String>>, ReadError> {
        if !self.decoded.is(path, "") && !self.files.contains_key(&path) {
            let file = profile.files.intern(self.text(path)?);
            self.files.insert(path, file);
        }
        Ok(self.files.get(&path).copied())
    }
}
