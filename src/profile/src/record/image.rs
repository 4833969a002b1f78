//! Mapped files, each read once however many processes map it, and only if a stack passes through.

use super::catalog::Catalog;
use super::mapped_file::{self, Identity};
use crate::elf::{Elf, Origin, Source};
use crate::model::{Frame, Id, Library};
use crate::regular_file::open_regular;
use crate::unwind::Rule;
use perfmon::buffer::Mapping;
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;

/// How many files are held open until their first sample, in case they are deleted before it.
const MAX_HELD_FILES: usize = 256;
/// How many sweeps a file that nothing maps is kept for: a build runs its compiler again and again.
const IDLE_SWEEPS: u32 = 10;

/// What is known about one address of an image.
pub(super) struct Place {
    /// Innermost first.
    pub frames: Vec<Id<Frame>>,
    pub rule: Rule,
}

pub(super) struct Image {
    path: PathBuf,
    identity: Identity,
    /// Where to look for the file, according to the latest mapping of it.
    places: RefCell<[PathBuf; 4]>,
    /// The file, and a share of [`Images::held`].
    held: Cell<Option<(File, Rc<()>)>>,
    elf: OnceCell<Option<Elf>>,
    /// By offset in the file.
    known: RefCell<FxHashMap<u64, Rc<Place>>>,
    idle_sweeps: Cell<u32>,
}

impl Image {
    fn elf(&self) -> Option<&Elf> {
        self.elf.get_or_init(|| self.read()).as_ref()
    }

    fn read(&self) -> Option<Elf> {
        let build_id = match &self.identity {
            Identity::None => return None,
            Identity::Vdso => {
                return Elf::read(mapped_file::vdso()?, &Origin::new(&self.path)).ok()
            }
            Identity::BuildId(id) => Some(&id[..]),
            Identity::Inode { .. } => None,
        };
        let places = self.places.borrow();
        let held = self.held.take().map(|(file, _)| file);
        let files = held.into_iter().chain(places.iter().filter_map(|place| open_regular(place)));
        files
            .filter(|file| self.identity.admits(file))
            .find_map(|file| Elf::read(file, &Origin { build_id, ..Origin::new(&self.path) }).ok())
    }

    /// Whether this is memory that a program fills with code as it runs.
    pub fn is_generated(&self) -> bool {
        let path = self.path.as_os_str().as_encoded_bytes();
        let prefixes =
            ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "[anon", "[heap", "[stack"];
        (path.is_empty() || prefixes.iter().any(|prefix| path.starts_with(prefix.as_bytes())))
            && self.elf().is_none()
    }

    pub fn place(&self, offset: u64, catalog: &mut Catalog) -> Rc<Place> {
        let mut known = self.known.borrow_mut();
        known.entry(offset).or_insert_with(|| Rc::new(self.look_up(offset, catalog))).clone()
    }

    fn look_up(&self, offset: u64, catalog: &mut Catalog) -> Place {
        let rule = self.elf().map_or(Rule::FramePointer, |elf| elf.rule(offset));
        let (sources, start) = match self.elf().and_then(|elf| elf.function(offset)) {
            Some(function) => (function.sources, function.start),
            None => (vec![Source::default()], offset),
        };
        let build_id = match (&self.identity, self.elf()) {
            (Identity::BuildId(id), _) => id.clone(),
            (_, Some(elf)) => elf.build_id().to_vec(),
            _ => Vec::new(),
        };
        let library =
            Library { path: self.path.to_string_lossy().into_owned(), build_id, segments: vec![] };
        let nameless = format!("{}+{start:#x}", library.name());
        let library = catalog.library(library);
        let outermost = sources.len() - 1;
        let frames = sources.into_iter().enumerate().map(|(depth, Source { name, file, line })| {
            let function = catalog.function(name.unwrap_or_else(|| nameless.clone()), library);
            let file = file.map(|file| catalog.file(file));
            catalog.frame(Frame { file, line, inlined: depth < outermost, ..Frame::new(function) })
        });
        Place { frames: frames.collect(), rule }
    }
}

#[derive(Default)]
pub(super) struct Images {
    images: FxHashMap<(PathBuf, Identity), Rc<Image>>,
    /// Its count of owners is the number of files held open.
    held: Rc<()>,
    unreadable: BTreeSet<PathBuf>,
    without_dwarf: BTreeSet<PathBuf>,
}

impl Images {
    /// The image of a file that was mapped no later than `mapped`, in nanoseconds since 1970.
    pub fn of(&mut self, mapping: &Mapping<'_>, mapped: i128) -> Rc<Image> {
        let (path, identity) =
            (mapped_file::path(mapping).to_owned(), Identity::of(mapping, mapped));
        let places = mapped_file::places(mapping);
        let key = (path.clone(), identity.clone());
        if let Some(image) = self.images.get(&key).cloned() {
            image.idle_sweeps.set(0);
            // A file that could not be found through one process may be found through the next.
            if identity == Identity::None || !matches!(image.elf.get(), Some(None)) {
                image.places.replace(places);
                return image;
            }
            self.take_note_of(&image);
        }
        let has_file = !matches!(identity, Identity::None | Identity::Vdso);
        let held = (has_file && Rc::strong_count(&self.held) <= MAX_HELD_FILES)
            .then(|| places.iter().find_map(|place| open_regular(place)))
            .flatten();
        let image = Rc::new(Image {
            path,
            identity,
            places: places.into(),
            held: held.map(|file| (file, self.held.clone())).into(),
            elf: OnceCell::new(),
            known: RefCell::default(),
            idle_sweeps: Cell::new(0),
        });
        self.images.insert(key, image.clone());
        image
    }

    fn take_note_of(&mut self, image: &Image) {
        let paths = match image.elf.get() {
            Some(None) if !image.is_generated() && image.path.is_absolute() => &mut self.unreadable,
            Some(Some(elf)) if elf.has_unusable_dwarf() => &mut self.without_dwarf,
            _ => return,
        };
        paths.insert(image.path.clone());
    }

    /// Brings the notes up to date, and forgets files that have long been mapped by nothing.
    pub fn sweep(&mut self) {
        let mut images = std::mem::take(&mut self.images);
        images.retain(|_, image| {
            self.take_note_of(image);
            let idle = if Rc::strong_count(image) > 1 { 0 } else { image.idle_sweeps.get() + 1 };
            image.idle_sweeps.set(idle);
            idle <= IDLE_SWEEPS
        });
        self.images = images;
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let unreadable = listed(&self.unreadable).map(|paths| {
            format!(
                "Only addresses are known in {paths}: gone, changed or unreadable by the time of \
                 the first sample there."
            )
        });
        let without_dwarf = listed(&self.without_dwarf).map(|paths| {
            format!(
                "Lines and inlined functions are missing in {paths}: the debug information is \
                 damaged, incomplete or over 1 GiB."
            )
        });
        unreadable.into_iter().chain(without_dwarf)
    }
}

fn listed(paths: &BTreeSet<PathBuf>) -> Option<String> {
    let first = paths.first()?.display();
    Some(match paths.len() - 1 {
        0 => first.to_string(),
        more => format!("{first} and {more} more"),
    })
}
