//! Mapped files, each read once however many processes map it, and only if a stack passes through.
//!
//! A position in one is an offset in the file, which means the same for as long as it is mapped.

use super::kept_code::KeptCode;
use super::CodeSource;
use crate::elf::{self, Elf, Origin, Source};
use crate::model::{Frame, FrameKind, Id, Library, Segment};
use crate::runtime::Runtime;
use crate::source::{original_path, FileRef, Host, Stamp};
use crate::symbolize::context::Context;
use crate::unwind::{Call, FrameLayout, Rule};
use perfmon::buffer::{FileId, Mapping};
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

/// How many files are held open until their first sample, in case they are deleted before it.
const MAX_HELD_FILES: usize = 256;
/// How many sweeps a file that nothing maps is kept for: a build runs its compiler again and again.
const IDLE_SWEEPS: u32 = 10;
/// Fewer equal bytes than this do not show that code is a copy.
const MIN_COMPARED_BYTES: usize = 32;
/// How Linux names memory that has no file. Some of it can hold an ELF file all the same.
const ANONYMOUS: [&str; 7] =
    ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "[anon", "[heap", "[stack"];

pub(in crate::symbolize) type SharedImage = Rc<RefCell<Image>>;

enum Contents {
    /// Not read yet. The file may be held open, with a share of [`Images::held`].
    File(FileRef, Option<(File, Rc<()>)>),
    /// Not read yet; it is mapped at this address.
    Vdso(u64),
    Elf(Box<Elf>),
    /// There is no file, or none that is proved to be the one.
    None,
}

/// What is known about one offset.
struct Place {
    /// Innermost first.
    frames: Box<[Id<Frame>]>,
    is_named: bool,
}

pub(in crate::symbolize) struct Image {
    path: PathBuf,
    /// As the kernel saw it; empty if it gave none.
    build_id: Vec<u8>,
    /// An offset that was mapped, which in an archive tells the member.
    offset: u64,
    is_anonymous: bool,
    low_memory: bool,
    /// Whether it is the program or library of a [`Runtime`].
    pub is_runtime: bool,
    contents: Contents,
    /// The segment in which the ids in `library` and `places` hold.
    segment: u64,
    library: Option<Id<Library>>,
    /// By offset, and whether the frames are inferred.
    places: FxHashMap<(u64, bool), Place>,
    rules: FxHashMap<u64, Rule>,
    /// By return address.
    calls: FxHashMap<u64, Option<Call>>,
    /// The sampled functions, by the offset of each one's start, with that of its end.
    code: BTreeMap<u64, (u64, KeptCode)>,
    frame_layouts: FxHashMap<u64, Option<FrameLayout>>,
    idle_sweeps: u32,
}

impl Image {
    pub fn path(&self) -> &[u8] {
        self.path.as_os_str().as_bytes()
    }

    pub fn is_anonymous(&self) -> bool {
        self.is_anonymous && matches!(self.contents, Contents::None)
    }

    /// Whether this is memory that a program fills with code as it runs.
    pub fn is_generated(&mut self, cx: &Context<'_>) -> bool {
        self.read(cx.host);
        self.is_anonymous()
    }

    fn read(&mut self, host: &dyn Host) {
        let build_id = Some(&self.build_id[..]).filter(|id| !id.is_empty());
        let debug_dirs = host.debug_dirs();
        let origin =
            Origin { build_id, debug_dirs, offset: self.offset, ..Origin::new(&self.path) };
        let elf = match &mut self.contents {
            Contents::File(found, held) => {
                let held = held.take().map(|(file, _)| file);
                let held = held.filter(|file| found.stamp.holds_for(file, build_id.is_some()));
                let (root, low_memory) = (found.root.as_deref(), self.low_memory);
                let origin = Origin { root, low_memory, ..origin };
                held.or_else(|| found.open()).and_then(|file| Elf::read(file, &origin).ok())
            }
            &mut Contents::Vdso(address) => {
                host.vdso(address).and_then(|it| Elf::read(it, &origin).ok())
            }
            Contents::Elf(_) | Contents::None => return,
        };
        self.contents = elf.map_or(Contents::None, |elf| Contents::Elf(elf.into()));
    }

    /// The call that would return to `offset`, if any would. Its target is an offset too.
    pub fn call_before(&mut self, offset: u64, cx: &Context<'_>) -> Option<Call> {
        self.read(cx.host);
        let Contents::Elf(elf) = &self.contents else { return Some(Call::Unreadable) };
        *self.calls.entry(offset).or_insert_with(|| elf.call_before(offset))
    }

    /// How to leave the code at `offset`. The file must have been read.
    pub fn rule(&mut self, offset: u64) -> Rule {
        let Contents::Elf(elf) = &self.contents else { return Rule::Missing };
        self.rules.entry(offset).or_insert_with(|| elf.rule(offset)).clone()
    }

    pub fn function_start(&self, offset: u64) -> Option<u64> {
        self.elf()?.function_start(offset)
    }

    pub fn frame_layout(&mut self, offset: u64) -> Option<FrameLayout> {
        let Contents::Elf(elf) = &self.contents else { return None };
        *self.frame_layouts.entry(offset).or_insert_with(|| elf.frame_layout(offset))
    }

    /// Whether the file has, at `offset`, the code that `memory` begins with.
    pub fn has_code(&mut self, offset: u64, memory: &[u8], cx: &Context<'_>) -> bool {
        self.read(cx.host);
        // The file's code may end sooner.
        [memory.len(), MIN_COMPARED_BYTES].into_iter().find_map(|length| {
            let mut code = vec![0; length];
            self.elf()?.read_code(offset, &mut code)?;
            Some(length >= MIN_COMPARED_BYTES && memory.starts_with(&code))
        }) == Some(true)
    }

    fn elf(&self) -> Option<&Elf> {
        match &self.contents {
            Contents::Elf(elf) => Some(elf),
            _ => None,
        }
    }

    /// Whether it has a file, which could not be read.
    fn is_unproved(&self) -> bool {
        self.elf().is_none() && self.path.is_absolute()
    }

    fn library(&self, cx: &mut Context<'_>) -> Id<Library> {
        let mut library = Library::new(self.path.to_string_lossy());
        library.build_id = self.elf().map_or(&self.build_id[..], Elf::build_id).into();
        let segments = self.elf().map(Elf::segments).unwrap_or_default().iter();
        library.segments = Vec::from_iter(segments.map(|it| Segment {
            offset: it.offsets.start,
            size: it.offsets.end - it.offsets.start,
            address: it.address,
        }));
        if self.is_unproved() {
            cx.state.add_file(Kind::UnprovedFile, &library.path);
        }
        cx.interner.library(library)
    }

    fn look_up(&mut self, offset: u64, cx: &mut Context<'_>) -> Place {
        let library = self.library.unwrap_or_else(|| self.library(cx));
        self.library = Some(library);
        let (sources, start) = match self.elf().and_then(|elf| elf.function(offset)) {
            Some(function) => (function.sources, function.start),
            None => (vec![Source::default()], offset),
        };
        // A missing part of split DWARF shows only when it is needed.
        if self.elf().is_some_and(Elf::has_unusable_dwarf) {
            cx.state.add_file(Kind::UnusableDwarf, &self.path.to_string_lossy());
        }
        let is_named = sources.last().is_some_and(|source| source.name.is_some());
        let inferred = cx.state.is_inferring;
        let nameless = || {
            let name = self.path.file_name().unwrap_or_default().display();
            format!("{name}+{start:#x}")
        };
        let kind = if start >> 63 == 1 { FrameKind::Kernel } else { FrameKind::Native };
        let outermost = sources.len() - 1;
        let frames = sources.into_iter().enumerate().map(|(depth, Source { name, file, line })| {
            let function = cx.interner.function(name.unwrap_or_else(nameless), library);
            let file = file.map(|file| cx.interner.file(file));
            let (inlined, address) = (depth < outermost, Some(offset));
            cx.interner.frame(Frame {
                file,
                line,
                inlined,
                address,
                kind,
                inferred,
                ..Frame::new(function)
            })
        });
        Place { frames: frames.collect(), is_named }
    }

    /// Keeps the code of the function at `offset`, which has just been sampled.
    fn keep_code(&mut self, offset: u64, cx: &mut Context<'_>) -> Option<()> {
        let Contents::Elf(elf) = &self.contents else { return None };
        let known = self.code.range(..=offset).next_back().filter(|(_, (end, _))| offset < *end);
        let range =
            known.map(|(&start, &(end, _))| start..end).or_else(|| elf.code_range(offset))?;
        let (end, code) = self.code.entry(range.start).or_default();
        if std::mem::replace(end, range.end) != range.end {
            *code = KeptCode::default();
        }
        let library = self.library.filter(|_| code.is_due(cx))?;
        code.sampled_in_file((library, elf), range, offset, cx)
    }
}

impl CodeSource for Image {
    fn add_frames(&mut self, offset: u64, cx: &mut Context<'_>) -> Rule {
        self.read(cx.host);
        if std::mem::replace(&mut self.segment, cx.state.segment) != cx.state.segment {
            self.library = None;
            self.places.clear();
        }
        if self.is_unproved() {
            cx.state.flag(Kind::UnprovedFile);
        }
        let key = (offset, cx.state.is_inferring);
        if let Some(place) = self.places.get(&key) {
            if cx.state.is_at_sampled_code() && !place.is_named && self.elf().is_some() {
                cx.state.count_nameless(&self.path.to_string_lossy());
            }
            let wants_code = cx.state.wants_code();
            cx.state.frames.extend_from_slice(&place.frames);
            if wants_code {
                self.keep_code(offset, cx);
            }
            return self.rule(offset);
        }
        let place = self.look_up(offset, cx);
        self.places.insert(key, place);
        self.add_frames(offset, cx)
    }
}

/// What tells one image from another.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// With the offset that was mapped, if it is an archive.
    File(Stamp, Option<u64>),
    /// By whether it is below 4 GiB, as a 32-bit process's is.
    Vdso(bool),
    /// By its build id.
    Missing(Vec<u8>),
}

#[derive(Default)]
pub(in crate::symbolize) struct Images {
    images: FxHashMap<(PathBuf, Key), SharedImage>,
    /// Its count of owners is the number of files held open.
    held: Rc<()>,
    /// As [`Origin::low_memory`].
    pub low_memory: bool,
}

impl Images {
    /// The image of what was mapped no later than `time`.
    pub fn of(
        &mut self,
        mapping: &Mapping<'_>,
        time: u64,
        host: &dyn Host,
        ancestors: &mut dyn Iterator<Item = u32>,
    ) -> SharedImage {
        let path = original_path(mapping.path);
        let (build_id, has_file) = match mapping.file {
            FileId::BuildId(id) => (id.to_vec(), true),
            FileId::Inode { inode, .. } => (Vec::new(), inode != 0),
        };
        let found = has_file.then(|| host.mapped_file(mapping, time, ancestors)).flatten();
        let (key, mut contents) = match found {
            _ if path == b"[vdso]" => {
                (Key::Vdso(mapping.start >> 32 == 0), Contents::Vdso(mapping.start))
            }
            Some(found) => {
                let is_archive = build_id.is_empty()
                    && mapping.offset > 0
                    && found.open().is_some_and(|it| !elf::is_elf(it));
                (
                    Key::File(found.stamp, is_archive.then_some(mapping.offset)),
                    Contents::File(found, None),
                )
            }
            None => (Key::Missing(build_id.clone()), Contents::None),
        };
        let is_anonymous =
            path.is_empty() || ANONYMOUS.iter().any(|prefix| path.starts_with(prefix.as_bytes()));
        let key = (PathBuf::from(OsStr::from_bytes(path)), key);

        if let Some(shared) = self.images.get(&key) {
            let mut image = shared.borrow_mut();
            image.idle_sweeps = 0;
            let is_another_build = |known: &[u8]| !known.is_empty() && known != build_id;
            let known = image.elf().map_or(&image.build_id[..], Elf::build_id);
            if build_id.is_empty() || !is_another_build(known) {
                // The process through which the file was found before may be gone.
                if let (Contents::File(old, _), Contents::File(new, _)) =
                    (&mut image.contents, contents)
                {
                    *old = new;
                }
                return shared.clone();
            }
        }
        let has_room = Rc::strong_count(&self.held) <= MAX_HELD_FILES;
        if let (Contents::File(found, held), true) = (&mut contents, has_room) {
            // It may have been deleted since it was found, and yet be reached through its process.
            let file = found.open().or_else(|| {
                *found = host.mapped_file(mapping, time, ancestors)?;
                found.open()
            });
            *held = file.map(|file| (file, self.held.clone()));
        }
        let image = Image {
            path: key.0.clone(),
            build_id,
            offset: mapping.offset,
            is_anonymous,
            low_memory: self.low_memory,
            is_runtime: Runtime::of_file(&key.0).is_some(),
            contents,
            segment: 0,
            library: None,
            places: FxHashMap::default(),
            rules: FxHashMap::default(),
            calls: FxHashMap::default(),
            code: BTreeMap::new(),
            frame_layouts: FxHashMap::default(),
            idle_sweeps: 0,
        };
        self.images.entry(key).insert_entry(Rc::new(image.into())).get().clone()
    }

    /// Forgets files that have long been mapped by nothing.
    pub fn sweep(&mut self) {
        self.images.retain(|_, shared| {
            let mut image = shared.borrow_mut();
            image.idle_sweeps =
                if Rc::strong_count(shared) > 1 { 0 } else { image.idle_sweeps + 1 };
            image.idle_sweeps <= IDLE_SWEEPS
        });
    }
}
