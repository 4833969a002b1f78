//! Files, lines and inlined functions from DWARF, whether whole or split.

use super::debug_file::Search;
use super::layout::Layout;
use super::units::{Info, Units};
use super::{demangled, Bytes, Source, MAX_BYTES};
use crate::ranges::Ranges;
use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, DwarfSections, NativeEndian, SectionId};
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// No discarded function is taken to be larger.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub(super) struct Dwarf {
    units: Units,
    /// By a line program's offset: its code that the linker kept.
    kept: RefCell<FxHashMap<usize, Option<Ranges<()>>>>,
    /// For split units, which are read when an address in them is first asked about.
    search: Search,
    package: OnceCell<Option<DwarfPackage<Bytes>>>,
    /// Whether a unit that was needed is damaged, or is split and was not found.
    lacks_unit: Cell<bool>,
    budget: Budget,
}

/// How many more bytes may be held for one program, across all of its debug files.
struct Budget(Cell<u64>);

impl Budget {
    /// The section of `file` that has this name. One that is absent is empty.
    fn load(&self, file: &Layout, name: Option<&str>) -> gimli::Result<Bytes> {
        let Some(section) = name.and_then(|name| file.section(name)) else { return Ok(empty()) };
        let load = || {
            self.0.set(self.0.get().checked_sub(section.size())?);
            file.load(section).filter(|_| file.input.is_unchanged())
        };
        load().ok_or(gimli::Error::Io)
    }

    /// The supplement of `file`, which `search` finds; `Some(None)` if it needs none.
    fn load_supplement(
        &self,
        file: &Layout,
        search: &Search,
    ) -> Option<Option<DwarfSections<Bytes>>> {
        let Some((name, build_id)) = &file.supplement_link else { return Some(None) };
        self.load_needed(&search.supplement(name, build_id)?, |id| Some(id.name())).map(Some)
    }

    /// Leaves out variables, types, macros and the index of names, which are often the largest.
    fn load_needed(
        &self,
        file: &Layout,
        name: impl Fn(SectionId) -> Option<&'static str>,
    ) -> Option<DwarfSections<Bytes>> {
        use SectionId::*;
        let unneeded = [DebugLoc, DebugLocLists, DebugTypes, DebugMacinfo, DebugMacro, DebugNames];
        DwarfSections::load(|id| self.load(file, name(id).filter(|_| !unneeded.contains(&id)))).ok()
    }

    /// `.debug_info`, which stays in the cache if it is there.
    fn load_info(&self, file: &Layout) -> Option<Info> {
        let name = SectionId::DebugInfo.name();
        match file.cached(file.section(name)?) {
            Some(cached) => Some(Info::Cached(cached)),
            None => self.load(file, Some(name)).ok().map(Info::Loaded),
        }
    }
}

/// The debug information in `file`, for one pass over all of it.
pub(super) fn sections(file: &Layout, search: &Search) -> Option<gimli::Dwarf<Bytes>> {
    let budget = Budget(MAX_BYTES.into());
    let own = budget.load_needed(file, |id| Some(id.name()))?;
    Some(own.borrow_with_sup(budget.load_supplement(file, search)?.as_ref(), Bytes::clone))
}

fn empty() -> Bytes {
    Bytes::new([].into(), NativeEndian::default())
}

impl Dwarf {
    /// The debug information in `file`, unless it is too large or incomplete. `own` finds
    /// what belongs to `file`, and `search` what belongs to the program.
    pub fn read(file: &Layout, own: &Search, search: Search) -> Option<Self> {
        let budget = Budget(MAX_BYTES.into());
        let info = budget.load_info(file)?;
        let others =
            budget.load_needed(file, |id| (id != SectionId::DebugInfo).then(|| id.name()))?;
        Some(Self {
            units: Units::new(info, others, budget.load_supplement(file, own)?),
            kept: RefCell::default(),
            search,
            package: OnceCell::new(),
            lacks_unit: Cell::new(false),
            budget,
        })
    }

    /// Whether a part that was needed is damaged, or is in a `.dwo` file that was not found.
    pub fn is_incomplete(&self) -> bool {
        self.units.is_damaged() || self.lacks_unit.get()
    }

    /// The functions at `address`, innermost first.
    pub fn sources(&self, address: u64) -> Vec<Source> {
        if self.is_only_in_discarded(address) {
            return Vec::new();
        }
        let mut sources = Vec::new();
        let read = self.visit(address, |name, file, line| {
            sources.push(Source { name: name.map(demangled), file: file.map(str::to_owned), line });
        });
        self.lacks_unit.update(|lacks| lacks || read.is_err());
        read.map(|()| sources).unwrap_or_default()
    }

    /// Gives `each` the mangled name, file and line of the functions at `address`, innermost first.
    pub fn visit(
        &self,
        address: u64,
        mut each: impl FnMut(Option<&[u8]>, Option<&str>, u32),
    ) -> gimli::Result<()> {
        let Some(context) = self.units.context(address) else { return Ok(()) };
        let mut frames = self.complete(context.find_frames(address))?;
        while let Some(addr2line::Frame { function, location, .. }) = frames.next()? {
            let (file, line) = location.map(|at| (at.file, at.line)).unwrap_or_default();
            each(function.as_ref().map(|function| function.name.bytes()), file, line.unwrap_or(0));
        }
        Ok(())
    }

    /// The MD5 that the unit at `address` gives for the source file `path`. Clang writes these.
    pub fn checksum(&self, address: u64, path: &str) -> Option<[u8; 16]> {
        let context = self.units.context(address)?;
        let unit = self.complete(context.find_dwarf_and_unit(address))?;
        let header = Some(unit.line_program.as_ref()?.header()).filter(|it| it.file_has_md5())?;
        let path_of = |text: &Bytes| PathBuf::from(OsStr::from_bytes(text.bytes()));
        let is_it = |file: &&gimli::FileEntry<Bytes>| {
            let directory = file.directory(header).filter(|_| file.directory_index() != 0);
            let parts = directory.into_iter().chain([file.path_name()]);
            let parts = parts.filter_map(|part| unit.attr_string(part).ok());
            let whole = unit.comp_dir.iter().cloned().chain(parts).map(|part| path_of(&part));
            PathBuf::from_iter(whole).as_os_str() == path
        };
        Some(*header.file_names().iter().find(is_it)?.md5()).filter(|&sum| sum != [0; 16])
    }

    /// Whether only a function that the linker discarded claims `address`. The linker moves its
    /// entries to address 0, from where a large one reaches over other code and would misname it.
    pub fn is_only_in_discarded(&self, address: u64) -> bool {
        let is_in_kept = || {
            let context = self.units.context(address)?;
            let unit = self.complete(context.find_dwarf_and_unit(address))?;
            // A split unit's own line program lists files, and no code.
            let is_whole = unit.dwarf.file_type == gimli::DwarfFileType::Main;
            let lines = unit.line_program.as_ref().filter(|_| is_whole)?;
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
        address < MAX_FUNCTION_BYTES && !self.units.lists(address) && is_in_kept() == Some(false)
    }

    /// Gives `lookup` the split units that it asks for.
    fn complete<L: LookupContinuation<Buf = Bytes>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let unit = self.packaged_unit(&load).or_else(|| self.loose_unit(&load));
                    self.lacks_unit.update(|lacks| lacks || unit.is_none());
                    continuation.resume(unit.map(Into::into))
                }
            };
        }
    }

    fn packaged_unit(&self, load: &SplitDwarfLoad<Bytes>) -> Option<gimli::Dwarf<Bytes>> {
        let package = self.package.get_or_init(|| {
            let file = self.search.package()?;
            DwarfPackage::load(|id| self.budget.load(&file, id.dwo_name()), empty()).ok()
        });
        package.as_ref()?.find_cu(load.dwo_id, &load.parent).ok()?
    }

    fn loose_unit(&self, load: &SplitDwarfLoad<Bytes>) -> Option<gimli::Dwarf<Bytes>> {
        let parts = [load.comp_dir.as_ref(), Some(load.path.as_ref()?)].into_iter().flatten();
        let path: PathBuf = parts.map(|part| OsStr::from_bytes(part.bytes())).collect();
        self.search.split_units(&path).find_map(|file| {
            let mut dwarf =
                self.budget.load_needed(&file, SectionId::dwo_name)?.borrow(Bytes::clone);
            dwarf.make_dwo(&load.parent);
            // The file of another build has the same name, but not the same id.
            let (mut headers, mut matches) = (dwarf.units(), false);
            while let Some(header) = headers.next().ok()? {
                matches |= dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(load.dwo_id));
            }
            matches.then_some(dwarf)
        })
    }
}
