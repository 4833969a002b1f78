//! The tables that Go's runtime keeps for its own tracebacks (`.gopclntab`), since Go 1.18.
//!
//! They survive stripping, and give each function's name, lines, inlined calls and frame size.
//! External linkers merge their section into others, so they are found as the runtime finds them:
//! through its `moduledata`. The layouts are those of Go's `runtime/symtab.go`.

use super::layout::Layout;
use super::{le, Bytes, Source};
use crate::unwind::{Arch, Cfa, Row, Rule, Saved};
use gimli::AArch64;
use std::ops::Range;
use std::rc::Rc;

/// The words of `moduledata` that say where `pcHeader` begins, where the last table begins and how
/// long it is, and where the code begins.
const MODULE_HEADER: usize = 0;
const MODULE_FUNCTIONS: usize = 13;
const MODULE_TEXT: usize = 22;
/// The word that points to the functions' data moves between releases that share a magic number.
const MODULE_FUNCTION_DATA: Range<usize> = 38..48;
const HEADER_BYTES: u64 = 72;

/// Offsets in a function's entry, `_func`.
const NAME: usize = 4;
const FRAME_SIZES: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const TABLE_COUNT: usize = 28;
const UNIT: usize = 32;

/// A function's flags: it has no caller, or it writes the stack pointer.
const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
/// Which of a function's tables, and which of its data, describe inlined calls.
const INLINE_TABLE: usize = 2;
const INLINE_DATA: usize = 3;
/// The compiler stays far below this; a damaged tree could loop.
const MAX_INLINE_DEPTH: usize = 100;

/// What changed in Go 1.20.
#[derive(Clone, Copy)]
struct Version {
    entry_bytes: usize,
    /// The size of an `inlinedCall`, and the offsets in it of its name and its call site.
    call_bytes: usize,
    call_name: usize,
    call_site: usize,
}

impl Version {
    fn of(magic: u32) -> Option<Self> {
        match magic {
            0xffff_fff0 => {
                Some(Self { entry_bytes: 40, call_bytes: 20, call_name: 12, call_site: 16 })
            }
            0xffff_fff1 => {
                Some(Self { entry_bytes: 44, call_bytes: 16, call_name: 4, call_site: 8 })
            }
            _ => None,
        }
    }
}

pub(super) struct Go {
    arch: Arch,
    version: Version,
    text: u64,
    /// Addresses advance in multiples of this.
    quantum: u64,
    count: usize,
    names: Bytes,
    units: Bytes,
    files: Bytes,
    tables: Bytes,
    /// The index of functions, and then their entries.
    functions: Bytes,
    /// Holds the trees of inlined calls.
    data: Option<Bytes>,
}

struct Function<'a> {
    range: Range<u64>,
    entry: &'a [u8],
}

impl Go {
    /// `relocated` gives the pointers that the loader will write, by their addresses.
    pub fn read(file: &Layout, relocated: impl FnOnce() -> Vec<(u64, u64)>) -> Option<Self> {
        let section = file.section(".go.module").or_else(|| file.section(".noptrdata"))?;
        let bytes = file.load(section)?;
        let mut words: Vec<_> =
            bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
        for (address, pointer) in relocated() {
            let index = usize::try_from(address.wrapping_sub(section.address) / 8).ok();
            if let Some(word) = index.and_then(|index| words.get_mut(index)) {
                *word = pointer;
            }
        }
        // The names follow the header, and their slice's length and capacity are equal.
        let looks_right = |module: &&[u64]| {
            let distance = module[1].wrapping_sub(module[MODULE_HEADER]);
            (HEADER_BYTES..2 * HEADER_BYTES).contains(&distance) && module[2] == module[3]
        };
        let modules = words.windows(MODULE_FUNCTION_DATA.end).filter(looks_right);
        modules.take(16).find_map(|module| Self::from_module(file, module))
    }

    fn from_module(file: &Layout, module: &[u64]) -> Option<Self> {
        let start = module[MODULE_HEADER];
        let input = file.at(start)?;
        let version = Version::of(le::u32(&input.part(0, 4)?.load()?, 0)?)?;
        let end = module[MODULE_FUNCTIONS].checked_add(module[MODULE_FUNCTIONS + 1])?;
        let all = input.part(0, end.checked_sub(start)?)?.load()?;
        let word = |index: usize| usize::try_from(le::u64(&all, 8 * index)?).ok();
        let table =
            |index| word(index).filter(|&at| at <= all.len()).map(|at| all.range_from(at..));
        let mut go = Self {
            arch: file.arch?,
            version,
            text: module[MODULE_TEXT],
            quantum: (*all.get(6)?).into(),
            count: word(1).filter(|&count| count < all.len() / 8)?,
            names: table(4)?,
            units: table(5)?,
            files: table(6)?,
            tables: table(7)?,
            functions: table(8)?,
            data: None,
        };
        go.data = module[MODULE_FUNCTION_DATA].iter().find_map(|&address| {
            let data = file.at(address).filter(|data| go.has_inlined_calls_in(data))?;
            data.part(0, start.wrapping_sub(address)).unwrap_or(data).load()
        });
        Some(go)
    }

    /// Whether `data` has a plausible inlined call wherever the first functions say that it should.
    fn has_inlined_calls_in(&self, data: &super::Input) -> bool {
        let Version { call_bytes, call_name, call_site, .. } = self.version;
        let is_plausible = |function: &Function<'_>, tree: usize| {
            let call = data.part(tree as u64, call_bytes as u64)?.load()?;
            let before_name = self.names.get(le::index(&call, call_name)?.checked_sub(1)?)?;
            let site = function.range.start.wrapping_add(le::u32(&call, call_site)?.into());
            Some(*before_name == 0 && function.range.contains(&site))
        };
        let functions = (0..self.count).filter_map(|index| self.function(index));
        let trees = functions.filter_map(|it| Some((self.inline_tree(&it)?, it)));
        trees.take(16).all(|(tree, function)| is_plausible(&function, tree) == Some(true))
    }

    fn start_of(&self, index: usize) -> Option<u64> {
        self.text.checked_add(le::u32(&self.functions, 8 * index)?.into())
    }

    fn function(&self, index: usize) -> Option<Function<'_>> {
        let entry = self.functions.get(le::index(&self.functions, 8 * index + 4)?..)?;
        let range = self.start_of(index)?..self.start_of(index + 1)?;
        (entry.len() >= self.version.entry_bytes).then_some(Function { range, entry })
    }

    /// C code that is linked in may have an entry too, but no tables.
    fn find(&self, address: u64) -> Option<Function<'_>> {
        let index = self.functions.as_chunks::<8>().0.get(..self.count)?;
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let after = index.partition_point(|pair| le::u32(pair, 0) <= Some(offset));
        let function = self.function(after.checked_sub(1)?)?;
        self.value(&function, FRAME_SIZES, address)?;
        function.range.contains(&address).then_some(function)
    }

    /// The value at `address` of the table whose offset is at `field` of the function's entry. A
    /// table is a run of pairs: how the value changes, and for how many instructions it then holds.
    fn value(&self, function: &Function<'_>, field: usize, address: u64) -> Option<usize> {
        let offset = le::index(function.entry, field).filter(|&offset| offset != 0)?;
        let mut table = gimli::EndianSlice::new(self.tables.get(offset..)?, gimli::LittleEndian);
        let mut next = || gimli::Reader::read_uleb128(&mut table).ok();
        let (mut value, mut end) = (-1_i64, function.range.start);
        loop {
            let change = next().filter(|&change| change != 0 || end == function.range.start)?;
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.checked_add(next()?.checked_mul(self.quantum)?)?;
            if address < end {
                return i32::try_from(value).ok()?.try_into().ok();
            }
        }
    }

    /// The offset in [`data`](Self::data) of the function's inlined calls, if it has any.
    fn inline_tree(&self, &Function { entry, .. }: &Function<'_>) -> Option<usize> {
        let fixed = self.version.entry_bytes;
        let tables =
            le::index(entry, TABLE_COUNT).filter(|it| (INLINE_TABLE + 1..256).contains(it))?;
        let tree = le::u32(entry, fixed + 4 * (tables + INLINE_DATA))?;
        (usize::from(entry[fixed - 1]) > INLINE_DATA && tree != u32::MAX).then_some(tree as usize)
    }

    fn name(&self, offset: Option<usize>) -> Option<String> {
        text(&self.names, offset?)
    }

    /// The addresses of the function at `address`, and how to leave it, if it is Go's.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        let function = self.find(address)?;
        let size = self.value(&function, FRAME_SIZES, address)? as i64;
        let (sp, fp) = (self.arch.sp(), self.arch.fp());
        let row = |cfa, return_address, saved_fp: Option<i64>| {
            let saved = saved_fp.map(|offset| (fp, Saved::AtOffset(offset))).into_iter().collect();
            let cfa = Cfa::Register(sp, cfa);
            Rule::Table(Rc::new(Row {
                cfa,
                return_address,
                saved,
                promises_frame_pointer: size > 0,
            }))
        };
        let flags = function.entry[self.version.entry_bytes - 3];
        let rule = match (self.arch, size) {
            _ if flags & TOP_FRAME != 0 => Rule::Outermost,
            _ if flags & WRITES_SP != 0 => match self.name(le::index(function.entry, NAME)) {
                // It leaves the goroutine for the scheduler, and never returns.
                Some(name) if name == "runtime.mcall" => Rule::Outermost,
                _ => Rule::SwitchesStack { keeps_frame_pointer: size > 0 },
            },
            (Arch::X86_64, _) => row(size + 8, Saved::AtOffset(-8), (size > 0).then_some(-16)),
            (Arch::Arm64, 0) => row(0, Saved::InRegister(AArch64::X30), None),
            (Arch::Arm64, _) => row(size, Saved::AtOffset(-size), Some(-size - 8)),
        };
        Some((function.range, rule))
    }

    /// The function that was really called at `address`, if it is Go's.
    pub fn name_at(&self, address: u64) -> Option<String> {
        self.name(le::index(self.find(address)?.entry, NAME))
    }

    /// The functions at `address`, innermost first, if it is Go's.
    pub fn sources(&self, mut address: u64) -> Option<Vec<Source>> {
        let function = self.find(address)?;
        let Version { entry_bytes, call_bytes, call_name, call_site } = self.version;
        let source = |name, address| {
            let file = self.value(&function, FILES, address).and_then(|file| {
                let index = le::index(function.entry, UNIT)?.checked_add(file)?;
                text(&self.files, le::index(&self.units, index.checked_mul(4)?)?)
            });
            let line = self.value(&function, LINES, address).unwrap_or(0) as u32;
            Source { name: self.name(name), file, line }
        };
        let inlined_call = |address| {
            let tree = self.data.as_ref()?.get(self.inline_tree(&function)?..)?;
            let index = self.value(&function, entry_bytes + 4 * INLINE_TABLE, address)?;
            let call = tree.get(index.checked_mul(call_bytes)?..)?;
            Some((le::index(call, call_name), le::u32(call, call_site)?))
        };
        let mut sources = Vec::new();
        while let Some((name, site)) =
            inlined_call(address).filter(|_| sources.len() < MAX_INLINE_DEPTH)
        {
            sources.push(source(name, address));
            address = function.range.start.wrapping_add(site.into());
        }
        sources.push(source(le::index(function.entry, NAME), address));
        Some(sources)
    }
}

fn text(strings: &[u8], offset: usize) -> Option<String> {
    let text = std::ffi::CStr::from_bytes_until_nul(strings.get(offset..)?).ok()?;
    (!text.is_empty()).then(|| text.to_string_lossy().into_owned())
}
