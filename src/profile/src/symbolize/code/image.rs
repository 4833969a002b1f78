//! Mapped files, each read once however many processes map it, and only if a stack passes through.
//!
//! A position in one is an offset in the file, which means the same for as long as it is mapped.

use super::CodeSource;
use crate::elf::{Elf, Origin, Source};
use crate::model::{Frame, FrameKind, Id, Library, Segment};
use crate::source::{FileRef, Host, Stamp};
use crate::symbolize::context::Context;
use crate::unwind::Rule;
use perfmon::buffer::{FileId, Mapping};
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

/// How many files are held open until their first sample, in case they are deleted before it.
const MAX_HELD_FILES: usize = 256;
/// How many sweeps a file that nothing maps is kept for: a build runs its compiler again and again.
const IDLE_SWEEPS: u32 = 10;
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
    rule: Rule,
}

pub(in crate::symbolize) struct Image {
    path: PathBuf,
    /// As the kernel saw it; empty if it gave none.
    build_id: Vec<u8>,
    is_anonymous: bool,
    contents: Contents,
    library: Option<Id<Library>>,
    places: FxHashMap<u64, Place>,
    idle_sweeps: u32,
}

impl Image {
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
        let origin = Origin { build_id, ..Origin::new(&self.path) };
        let elf = match &mut self.contents {
            Contents::File(found, held) => {
                let held = held.take().map(|(file, _)| file);
                let held = held.filter(|file| found.stamp.holds_for(file, build_id.is_some()));
                held.or_else(|| found.open()).and_then(|file| Elf::read(file, &origin).ok())
            }
            &mut Contents::Vdso(address) => {
                host.vdso(address).and_then(|it| Elf::read(it, &origin).ok())
            }
            Contents::Elf(_) | Contents::None => return,
        };
        self.contents = elf.map_or(Contents::None, |elf| Contents::Elf(elf.into()));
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
        } else if self.elf().is_some_and(Elf::has_unusable_dwarf) {
            cx.state.add_file(Kind::UnusableDwarf, &library.path);
        }
        cx.interner.library(library)
    }

    fn look_up(&mut self, offset: u64, cx: &mut Context<'_>) -> Place {
        let library = self.library.unwrap_or_else(|| self.library(cx));
        self.library = Some(library);
        let rule = self.elf().map_or(Rule::FramePointer, |elf| elf.rule(offset));
        let (sources, start) = match self.elf().and_then(|elf| elf.function(offset)) {
            Some(function) => (function.sources, function.start),
            None => (vec![Source::default()], offset),
        };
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
            cx.interner.frame(Frame { file, line, inlined, address, kind, ..Frame::new(function) })
        });
        Place { frames: frames.collect(), rule }
    }
}

impl CodeSource for Image {
    fn add_frames(&mut self, offset: u64, cx: &mut Context<'_>) -> Rule {
        self.read(cx.host);
        if self.is_unproved() {
            cx.state.flag(Kind::UnprovedFile);
        }
        if let Some(place) = self.places.get(&offset) {
            cx.state.frames.extend_from_slice(&place.frames);
            return place.rule.clone();
        }
        let place = self.look_up(offset, cx);
        self.places.insert(offset, place);
        self.add_frames(offset, cx)
    }
}

/// What tells one image from another.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    File(Stamp),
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
        let path = mapping.path.strip_suffix(b" (deleted)").unwrap_or(mapping.path);
        let (build_id, has_file) = match mapping.file {
            FileId::BuildId(id) => (id.to_vec(), true),
            FileId::Inode { inode, .. } => (Vec::new(), inode != 0),
        };
        let found = has_file.then(|| host.mapped_file(mapping, time, ancestors)).flatten();
        let (key, mut contents) = match found {
            _ if path == b"[vdso]" => {
                (Key::Vdso(mapping.start >> 32 == 0), Contents::Vdso(mapping.start))
            }
            Some(found) => (Key::File(found.stamp), Contents::File(found, None)),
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
        if let Contents::File(found, held) = &mut contents {
            let has_room = Rc::strong_count(&self.held) <= MAX_HELD_FILES;
            *held = has_room.then(|| found.open()).flatten().map(|file| (file, self.held.clone()));
        }
        let (path, places) = (key.0.clone(), FxHashMap::default());
        let image =
            Image { path, build_id, is_anonymous, contents, library: None, places, idle_sweeps: 0 };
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
