//! Finds the separate files that hold a program's debug information.
//!
//! The places are GDB's, and debuginfod's cache. A file counts only if its build id, or failing
//! that its checksum, is the right one, so a place can be wrong without harm.

use super::layout::Layout;
use super::{Input, Origin};
use crate::regular_file::open_regular;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install debug files.
const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";
/// The most that MiniDebugInfo may expand to. Those of the largest libraries are a tenth of this.
const MAX_MINI_BYTES: u32 = 200 << 20;

/// The places to look, for one file.
#[derive(Clone)]
pub(super) struct Search {
    path: PathBuf,
    root: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
}

impl Search {
    pub fn new(origin: &Origin<'_>) -> Self {
        let (root, debug_dirs) = (origin.root.map(Path::to_owned), origin.debug_dirs.into());
        Self { path: origin.path.into(), root, debug_dirs }
    }

    /// The debug file of `file`, and the search for what that in turn refers to.
    pub fn debug_file(&self, file: &Layout) -> Option<(Layout, Self)> {
        let mut places = self.by_build_id(&file.build_id);
        if let Some((name, _)) = &file.debug_link {
            let beside = self.beside(name);
            let hidden = self.beside(&[b".debug/", &name[..]].concat());
            let installed = under(Path::new(SYSTEM_DIRECTORY), &beside);
            places.extend([beside, hidden, installed].iter().flat_map(|it| self.views(it)));
        }
        if !file.build_id.is_empty() {
            places.extend(self.by_own_name());
        }
        let checksum = file.debug_link.as_ref().map(|(_, checksum)| *checksum);
        open_each(places).find_map(|(debug, path)| {
            let matches = match file.build_id[..] {
                [] => checksum_of(debug.input.clone()) == checksum,
                _ => debug.build_id == file.build_id,
            };
            let has_names = [".debug_info", ".symtab"].iter().any(|it| debug.section(it).is_some());
            (matches && has_names).then(|| (debug, Self { path, ..self.clone() }))
        })
    }

    /// Any debug file or copy that has `build_id`.
    pub fn any_with(&self, build_id: &[u8]) -> Option<Layout> {
        let places = self.places_of(build_id);
        open_each(places).map(|(file, _)| file).find(|file| file.build_id == build_id)
    }

    /// Where a copy or a debug file with `build_id` may be.
    pub fn places_of(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let beside = self.path.with_added_extension("debug");
        [self.by_own_name(), self.by_build_id(build_id), vec![beside]].concat()
    }

    /// The file into which dwz moved what several debug files have in common.
    pub fn supplement(&self, name: &[u8], build_id: &[u8]) -> Option<Layout> {
        let places = self.by_build_id(build_id).into_iter().chain(self.views(&self.beside(name)));
        open_each(places).map(|(file, _)| file).find(|file| file.build_id == build_id)
    }

    /// The files that may be the `.dwo` that the compiler wrote at `path`.
    pub fn split_units(&self, path: &Path) -> impl Iterator<Item = Layout> {
        let moved = self.beside(path.file_name().unwrap_or_default().as_bytes());
        let places = [self.views(&self.path.with_file_name(path)), self.views(&moved)].concat();
        open_each(places).map(|(file, _)| file)
    }

    /// The `.dwp` that gathers the file's `.dwo` files.
    pub fn package(&self) -> Option<Layout> {
        open_each(self.views(&self.path.with_added_extension("dwp"))).next().map(|(file, _)| file)
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let Some((first, rest)) = id.split_at_checked(2) else { return Vec::new() };
        let (linked, cached) =
            (format!(".build-id/{first}/{rest}.debug"), format!("{id}/debuginfo"));
        let system = Path::new(SYSTEM_DIRECTORY).join(&linked);
        let given = self.debug_dirs.iter().flat_map(|dir| [dir.join(&linked), dir.join(&cached)]);
        let in_root = self.root.iter().map(|root| under(root, &system));
        let cache = debuginfod_cache().map(|cache| cache.join(&cached));
        given.chain(in_root).chain([system.clone()]).chain(cache).collect()
    }

    /// An unstripped copy of the file, or one with `.debug` added, in a directory that was given.
    fn by_own_name(&self) -> Vec<PathBuf> {
        let paths = [self.path.clone(), self.path.with_added_extension("debug")];
        paths.iter().flat_map(|path| self.in_debug_dirs(path)).collect()
    }

    fn in_debug_dirs(&self, path: &Path) -> Vec<PathBuf> {
        let name = path.file_name().unwrap_or_default();
        self.debug_dirs.iter().flat_map(|dir| [dir.join(name), under(dir, path)]).collect()
    }

    fn beside(&self, name: &[u8]) -> PathBuf {
        self.path.with_file_name(OsStr::from_bytes(name))
    }

    /// `path` as the target sees it, as we do, and in the directories that were given.
    fn views(&self, path: &Path) -> Vec<PathBuf> {
        let in_root = self.root.iter().map(|root| under(root, path));
        in_root.chain([path.to_owned()]).chain(self.in_debug_dirs(path)).collect()
    }
}

/// Where debuginfod's clients keep what they have fetched, by the rules of its manual.
fn debuginfod_cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let old = variable("HOME").map(|home| home.join(".debuginfod_client_cache"));
    variable("DEBUGINFOD_CACHE_PATH")
        .or(old.filter(|old| old.is_dir()))
        .or(crate::cache::home().map(|caches| caches.join("debuginfod_client")))
}

/// MiniDebugInfo: a compressed ELF file inside `file`, with the symbols that `.dynsym` lacks.
pub(super) fn embedded(file: &Layout) -> Option<Layout> {
    let compressed = file.load(file.section(".gnu_debugdata")?)?;
    let reader =
        lzma_rust2::XzReader::new_mem_limit(compressed.bytes(), true, MAX_MINI_BYTES >> 10);
    let mut bytes = Vec::new();
    reader.take(MAX_MINI_BYTES.into()).read_to_end(&mut bytes).ok()?;
    Layout::read(bytes.into())
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn open_each(places: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = (Layout, PathBuf)> {
    places.into_iter().filter_map(|path| Some((Layout::read(open_regular(&path)?.into())?, path)))
}

fn checksum_of(input: Input) -> Option<u32> {
    let mut reader = flate2::CrcReader::new(input);
    std::io::copy(&mut reader, &mut std::io::sink()).ok()?;
    Some(reader.crc().sum())
}
