//! The Firefox Profiler's tables of frames, functions, symbols and libraries. With those its own
//! source and assembly views work, given a server for the files, such as `samply load`.

use super::json::{object, Object};
use crate::model::{
    build_id_to_hex, Frame, FrameKind, Function, Id, Library, ListingKind, Profile, Table,
    MAX_FUNCTION_BYTES,
};
use crate::ranges::Ranges;
use perfmon::text::for_terminal;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::borrow::Cow;
use std::io::{self, Write};
use std::iter::{once, repeat_n};
use std::ops::Range;

/// The kind of resource that a library is.
const LIBRARY: u8 = 1;

/// The format's frames and functions are the recording's, with one more of each for cut stacks. Its
/// resources and libraries are the recording's libraries, and its sources the recording's files.
pub(super) struct CodeTables<'a> {
    profile: &'a Profile,
    /// Where [`strings`](Self::strings) begin in the array of strings. Functions' names begin at 0.
    first_string: usize,
    /// For each function, the file of its first frame that has one. The format allows no more.
    files: Vec<Option<Id<String>>>,
    /// For each frame, how deeply it is inlined, and the function that was really called.
    hosts: Vec<(u32, Id<Function>)>,
}

impl<'a> CodeTables<'a> {
    pub fn new(profile: &'a Profile, first_string: usize) -> Self {
        let mut files = vec![None; profile.functions.len()];
        for (_, frame) in profile.frames.iter().rev().filter(|(_, frame)| frame.file.is_some()) {
            files[frame.function.index()] = frame.file;
        }
        let mut hosts = Vec::from_iter(profile.frames.iter().map(|(_, frame)| (0, frame.function)));
        for (_, stack) in profile.stacks.iter().filter(|(_, it)| profile.frames[it.frame].inlined) {
            if let Some(caller) = stack.caller {
                let (depth, called) = hosts[profile.stacks[caller].frame.index()];
                hosts[stack.frame.index()] = (depth + 1, called);
            }
        }
        Self { profile, first_string, files, hosts }
    }

    pub fn strings(&self) -> impl Iterator<Item = Cow<'a, str>> {
        let libraries = self.profile.libraries.iter().map(|(_, library)| library.name());
        libraries.chain(self.profile.files.iter().map(|(_, path)| &**path)).map(for_terminal)
    }

    pub fn libraries(&self) -> impl Iterator<Item = serde_json::Value> + 'a {
        self.profile.libraries.iter().map(|(_, library)| {
            let (name, path) = (for_terminal(library.name()), for_terminal(&library.path));
            let code_id = Some(build_id_to_hex(&library.build_id)).filter(|id| !id.is_empty());
            json!({
                "name": name, "debugName": name, "path": path, "debugPath": path,
                "breakpadId": breakpad_id(&library.build_id), "codeId": code_id, "arch": null,
            })
        })
    }

    /// `category` gives a frame's, or with `None` that of the frame for cut stacks.
    pub fn write(
        &self,
        shared: &mut Object<impl Write>,
        category: impl Fn(Option<&Frame>) -> u8,
    ) -> io::Result<()> {
        let Self { profile, files, hosts, .. } = self;
        let (functions, libraries) = (profile.functions.len(), profile.libraries.len());
        object(shared.field("funcTable")?, |table| {
            let resources = profile.functions.iter().map(|(_, it)| it.library.index() as i64);
            table.value("length", functions + 1)?;
            table.values("name", 0..=functions)?;
            table.values("resource", resources.chain([-1]))?;
            table.values("source", files.iter().map(|file| file.map(Id::index)).chain([None]))?;
            table.same(&["isJS", "relevantForJS"], false, functions + 1)?;
            table.same(&["lineNumber", "columnNumber"], (), functions + 1)
        })?;

        let extents = Extents::new(profile, hosts);
        let mut symbols = Table::default();
        object(shared.field("frameTable")?, |table| {
            let frames = || profile.frames.iter().map(|(_, frame)| frame);
            let library = |frame: &Frame| profile.functions[frame.function].library;
            let address = |frame: &Frame| {
                let offset = frame.address.filter(|_| frame.kind == FrameKind::Native)?;
                relative_address(&profile.libraries[library(frame)], offset)
            };
            let line = |it: &Frame| {
                Some(it.line).filter(|&line| line > 0 && it.file == files[it.function.index()])
            };
            let symbol = |(frame, &(_, called)): (&Frame, &(u32, Id<Function>))| {
                let (start, size) = extents.of(library(frame), called, frame.address?)?;
                let start = relative_address(&profile.libraries[library(frame)], start)?;
                Some(symbols.intern((called, start, size)).index())
            };
            table.value("length", hosts.len() + 1)?;
            table.values("func", frames().map(|it| it.function.index()).chain([functions]))?;
            table.values("category", frames().map(Some).chain([None]).map(category))?;
            table.values(
                "address",
                frames().map(address).chain([None]).map(|it| it.unwrap_or(-1)),
            )?;
            table.values("line", frames().map(line).chain([None]))?;
            table.values("inlineDepth", hosts.iter().map(|&(depth, _)| depth).chain(once(0)))?;
            table.values("nativeSymbol", frames().zip(hosts).map(symbol).chain([None]))?;
            table.same(&["subcategory", "innerWindowID"], 0, hosts.len() + 1)?;
            table.same(&["column"], (), hosts.len() + 1)
        })?;
        object(shared.field("nativeSymbols")?, |table| {
            let symbols = || symbols.iter().map(|(_, &symbol)| symbol);
            table.value("length", symbols().len())?;
            table.values("name", symbols().map(|(called, ..)| called.index()))?;
            table
                .values("libIndex", symbols().map(|it| profile.functions[it.0].library.index()))?;
            table.values("address", symbols().map(|(_, start, _)| start))?;
            table.values("functionSize", symbols().map(|(.., size)| size))
        })?;
        let first_file = self.first_string + libraries;
        object(shared.field("resourceTable")?, |table| {
            table.value("length", libraries)?;
            table.values("lib", 0..libraries)?;
            table.values("name", self.first_string..first_file)?;
            table.values("type", repeat_n(LIBRARY, libraries))?;
            table.same(&["host"], (), libraries)
        })?;
        object(shared.field("sources")?, |table| {
            table.value("length", profile.files.len())?;
            table.values("filename", first_file..first_file + profile.files.len())?;
            table.same(&["id"], (), profile.files.len())
        })
    }
}

/// Where functions lie in their files. The profiler disassembles from a symbol's start, so that must
/// be where an instruction begins.
struct Extents {
    /// For each library, the functions whose whole code was kept.
    whole: Vec<Ranges<Range<u64>>>,
    /// For each function, its first sampled instruction.
    first_sampled: FxHashMap<Id<Function>, u64>,
}

impl Extents {
    fn new(profile: &Profile, hosts: &[(u32, Id<Function>)]) -> Self {
        let mut whole = vec![Ranges::default(); profile.libraries.len()];
        for code in profile.code.iter().filter(|code| code.name.is_empty()) {
            if code.unpack().is_some_and(|listing| listing.kind != ListingKind::Excerpt) {
                whole[code.library.index()].insert(code.range.clone(), code.range.clone());
            }
        }
        let mut first_sampled = FxHashMap::default();
        for (sample, _) in profile.samples() {
            let frame = profile.stacks[sample.stack].frame;
            if let Some(offset) = profile.frames[frame].address {
                let first = first_sampled.entry(hosts[frame.index()].1).or_insert(offset);
                *first = offset.min(*first);
            }
        }
        Self { whole, first_sampled }
    }

    /// The start of the code of `function` that has `offset`, and its size. With no size, the profiler
    /// reads on to the function's end.
    fn of(
        &self,
        library: Id<Library>,
        function: Id<Function>,
        offset: u64,
    ) -> Option<(u64, Option<u64>)> {
        if let Some(range) = self.whole[library.index()].get(offset) {
            return Some((range.start, Some(range.end - range.start)));
        }
        let first = *self.first_sampled.get(&function)?;
        (offset.checked_sub(first)? < MAX_FUNCTION_BYTES).then_some((first, None))
    }
}

/// The profiler's addresses count from a library's first segment.
fn relative_address(library: &Library, offset: u64) -> Option<i64> {
    let address = library.link_address(offset)?.checked_sub(library.segments.first()?.address)?;
    u32::try_from(address).ok().map(i64::from)
}

/// The first 16 bytes of a build id, read as a little-endian GUID, and then an age of 0.
fn breakpad_id(build_id: &[u8]) -> String {
    let mut guid: [u8; 16] = std::array::from_fn(|at| build_id.get(at).copied().unwrap_or(0));
    [0..4, 4..6, 6..8].into_iter().for_each(|field| guid[field].reverse());
    build_id_to_hex(&guid).to_uppercase() + "0"
}
