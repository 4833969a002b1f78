//! Files, lines and inlined functions from DWARF, and the separate files that hold it.

use super::{demangled, Bytes, Input, Parsed, Source};
use crate::ranges::Ranges;
use crate::regular_file::open_regular;
use gimli::{NativeEndian, SectionId};
use object::read::elf::FileHeader;
use object::{Endianness, Object, ObjectSection, ReadCache};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";
/// The most debug information that is held for one file, uncompressed.
const MAX_BYTES: u64 = 1 << 30;
/// No discarded function is taken to be larger.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub(super) struct Dwarf {
    context: addr2line::Context<Bytes>,
    /// By a line program's offset: its code that the linker kept.
    kept: RefCell<FxHashMap<usize, Option<Ranges<()>>>>,
}

/// The debug information is too large, or damaged.
pub(super) struct Unusable;

impl Dwarf {
    /// The debug information in `elf`, which is at `path`, if it has any.
    pub fn read<Header: FileHeader<Endian = Endianness>>(
        elf: &Parsed<'_, Header>,
        path: &Path,
    ) -> Result<Option<Self>, Unusable> {
        if !elf.has_debug_symbols() {
            return Ok(None);
        }
        let mut dwarf = sections(elf)?;
        // dwz moves what several files have in common into one more.
        if let Ok(Some((name, build_id))) = elf.gnu_debugaltlink() {
            let places = by_build_id(build_id).into_iter().chain([beside(path, name)]);
            let shared = first_match::<Header, _>(places, |shared, _| {
                (shared.build_id().ok()? == Some(build_id)).then(|| sections(shared).ok())?
            });
            dwarf.set_sup(shared.ok_or(Unusable)?);
        }
        let context = addr2line::Context::from_dwarf(dwarf).map_err(|_| Unusable)?;
        Ok(Some(Self { context, kept: RefCell::default() }))
    }

    /// Whether only a function that the linker discarded claims `address`. Its entries are moved to
    /// address 0, from where a large one reaches over other code and would lend it its names.
    fn is_only_in_discarded(&self, address: u64) -> bool {
        let is_in_kept = || {
            let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
            let lines = unit.line_program.as_ref()?;
            let mut known = self.kept.borrow_mut();
            let kept = known.entry(lines.header().offset().0).or_insert_with(|| {
                let (_, sequences) = lines.clone().sequences().ok()?;
                let mut kept = Ranges::default();
                sequences
                    .iter()
                    .filter(|it| it.start != 0)
                    .for_each(|it| kept.insert(it.start..it.end, ()));
                Some(kept)
            });
            Some(kept.as_ref()?.get(address).is_some())
        };
        address < MAX_FUNCTION_BYTES && is_in_kept() == Some(false)
    }

    /// The functions at `address`, innermost first.
    pub fn sources(&self, address: u64) -> Vec<Source> {
        if self.is_only_in_discarded(address) {
            return Vec::new();
        }
        let read = || -> gimli::Result<_> {
            let mut frames = self.context.find_frames(address).skip_all_loads()?;
            let mut sources = Vec::new();
            while let Some(addr2line::Frame { function, location, .. }) = frames.next()? {
                sources.push(Source {
                    name: function.map(|function| demangled(function.name.bytes())),
                    file: location.as_ref().and_then(|at| at.file).map(str::to_owned),
                    line: location.and_then(|at| at.line).unwrap_or(0),
                });
            }
            Ok(sources)
        };
        read().unwrap_or_default()
    }
}

fn sections<Header: FileHeader<Endian = Endianness>>(
    elf: &Parsed<'_, Header>,
) -> Result<gimli::Dwarf<Bytes>, Unusable> {
    let mut room = MAX_BYTES;
    gimli::Dwarf::load(|id| {
        use SectionId::*;
        // These are about variables, types and macros, and are often the largest.
        let unneeded =
            matches!(id, DebugLoc | DebugLocLists | DebugTypes | DebugMacinfo | DebugMacro);
        let Some(section) = elf.section_by_name(id.name()).filter(|_| !unneeded) else {
            return Ok(Bytes::new([].into(), NativeEndian::default()));
        };
        let size = section.compressed_file_range().map_err(|_| Unusable)?.uncompressed_size;
        room = room.checked_sub(size).ok_or(Unusable)?;
        let data = section.uncompressed_data().map_err(|_| Unusable)?;
        Ok(Bytes::new(data.into(), NativeEndian::default()))
    })
}

/// Runs `read` on the separate debug file of `elf`, which was mapped from `path`. The places are
/// GDB's. A file counts only if its build id, or failing that its checksum, is the right one.
pub(super) fn with_debug_file<Header: FileHeader<Endian = Endianness>, T>(
    elf: &Parsed<'_, Header>,
    path: &Path,
    read: impl Fn(&Parsed<'_, Header>, &Path) -> T,
) -> Option<T> {
    if elf.has_debug_symbols() {
        return None;
    }
    let build_id = elf.build_id().ok().flatten();
    let link = elf.gnu_debuglink().ok().flatten();
    let mut places = Vec::from_iter(build_id.and_then(by_build_id));
    if let Some((name, _)) = link {
        let next_to = beside(path, name);
        let under_root = Path::new(DEBUG_ROOT).join(next_to.strip_prefix("/").unwrap_or(&next_to));
        places.extend([next_to, beside(path, &[b".debug/", name].concat()), under_root]);
    }
    first_match(places, |debug, place| {
        let matches = match build_id {
            Some(_) => debug.build_id().ok()? == build_id,
            None => checksum(open_regular(place)?)? == link?.1,
        };
        matches.then(|| read(debug, place))
    })
}

fn first_match<Header: FileHeader<Endian = Endianness>, T>(
    places: impl IntoIterator<Item = PathBuf>,
    read: impl Fn(&Parsed<'_, Header>, &Path) -> Option<T>,
) -> Option<T> {
    places.into_iter().find_map(|place| {
        let input = Input::from(open_regular(&place)?);
        let found = read(&Parsed::parse(&ReadCache::new(input.clone())).ok()?, &place);
        found.filter(|_| input.is_unchanged())
    })
}

fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}

fn beside(path: &Path, name: &[u8]) -> PathBuf {
    path.with_file_name(OsStr::from_bytes(name))
}

fn checksum(mut file: File) -> Option<u32> {
    let (mut hasher, mut chunk) = (crc32fast::Hasher::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut chunk).ok()? {
            0 => return Some(hasher.finalize()),
            length => hasher.update(&chunk[..length]),
        }
    }
}
