//! DWARF's call frame information, in `.eh_frame` and `.debug_frame`: where functions begin, and
//! how to find their callers.

use super::layout::Layout;
use super::{Bytes, Input, LARGE_TABLE_BYTES};
use crate::unwind::{Arch, Cfa, Expression, Registers, Row, Rule, Saved};
use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, ParsedEhFrameHdr};
use gimli::{RegisterRule, UnwindContext, UnwindExpression, UnwindOffset, UnwindSection, Vendor};
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

type Entry = gimli::FrameDescriptionEntry<Bytes>;

pub(super) struct Cfi<Section> {
    section: Section,
    bases: BaseAddresses,
    /// The linker's search table, which only `.eh_frame` can have, and static programs lack.
    header: Option<ParsedEhFrameHdr<Bytes>>,
    /// Stands in for `header`: each function's address and the offset of its entry, in order.
    index: OnceCell<Vec<(u64, usize)>>,
}

impl Cfi<EhFrame<Bytes>> {
    pub fn eh_frame(file: &Layout) -> Option<Self> {
        let text = file.section(".text").map_or(0, |section| section.address);
        let mut bases = BaseAddresses::default().set_text(text);
        let header =
            file.table(".eh_frame_hdr", file.eh_frame_hdr.as_ref()).and_then(|(at, bytes)| {
                bases = bases.clone().set_eh_frame_hdr(at);
                EhFrameHdr::from(bytes).parse(&bases, file.address_size).ok()
            });
        let (address, bytes) = file.table(".eh_frame", None).or_else(|| {
            let address = header.as_ref()?.eh_frame_ptr().direct().ok()?;
            Some((address, file.at(address)?.load()?))
        })?;
        let mut section = EhFrame::from(bytes);
        section.set_address_size(file.address_size);
        section.set_vendor(vendor(file.arch));
        let header = header.filter(|header| header.table().is_some());
        Some(Self { section, bases: bases.set_eh_frame(address), header, index: OnceCell::new() })
    }
}

impl Cfi<DebugFrame<Bytes>> {
    pub fn debug_frame(file: &Layout) -> Option<Self> {
        let mut section = DebugFrame::from(file.load(file.section(".debug_frame")?)?);
        section.set_address_size(file.address_size);
        section.set_vendor(vendor(file.arch));
        Some(Self {
            section,
            bases: BaseAddresses::default(),
            header: None,
            index: OnceCell::new(),
        })
    }
}

/// A large `.eh_frame`, of which only the search table is in memory.
pub(super) struct EhFrameInFile {
    header: ParsedEhFrameHdr<Bytes>,
    bases: BaseAddresses,
    address: u64,
    entries: Input,
    address_size: u8,
    vendor: Vendor,
}

impl EhFrameInFile {
    /// `None` if the table is small, or has no search table.
    pub fn new(file: &Layout) -> Option<Self> {
        let address = file.section(".eh_frame").filter(|it| it.size() > LARGE_TABLE_BYTES)?.address;
        let (at, bytes) = file.table(".eh_frame_hdr", None)?;
        let text = file.section(".text").map_or(0, |section| section.address);
        let bases = BaseAddresses::default().set_text(text).set_eh_frame_hdr(at);
        let header = EhFrameHdr::from(bytes).parse(&bases, file.address_size).ok()?;
        header.table()?;
        let (entries, address_size) = (file.at(address)?, file.address_size);
        Some(Self { header, bases, address, entries, address_size, vendor: vendor(file.arch) })
    }

    /// As [`Cfi::function_at`]. The function's entry and its common entry are made a table of their
    /// own, placed so that the former is at its true address, which its pointers are relative to.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        let at = self.header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
        let mut own = self.entry(at)?;
        let distance = own.get_mut(4..)?.first_chunk_mut::<4>()?;
        let common = self.entry((at + 4).checked_sub(u32::from_ne_bytes(*distance).into())?)?;
        *distance = (common.len() as u32 + 4).to_ne_bytes();

        let bytes = [&common[..], &own].concat();
        let mut section = EhFrame::from(Bytes::new(bytes.into(), gimli::NativeEndian::default()));
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        let bases = self.bases.clone().set_eh_frame(at.checked_sub(common.len() as u64)?);
        let entry = section.fde_from_offset(&bases, common.len().into(), EhFrame::cie_from_offset);
        let entry = entry.ok().filter(|it| it.contains(address) && self.entries.is_unchanged())?;
        let table = Cfi { section, bases, header: None, index: OnceCell::new() };
        Some((entry.initial_address()..entry.end_address(), table.rule(&entry, address)?))
    }

    /// The entry at the link address `at`, with its length.
    fn entry(&self, at: u64) -> Option<Vec<u8>> {
        let (offset, mut length) = (at.checked_sub(self.address)?, [0; 4]);
        self.entries.read_exact_at(&mut length, offset)?;
        let length = u64::from(u32::from_ne_bytes(length)) + 4;
        Some(self.entries.part(offset, length)?.load()?.bytes().into())
    }
}

/// The `.eh_frame` that a JIT made for one function.
pub(crate) struct GeneratedCfi {
    table: Cfi<EhFrame<Bytes>>,
    entry: Entry,
}

impl GeneratedCfi {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut section = EhFrame::from(Bytes::new(bytes.into(), gimli::NativeEndian::default()));
        section.set_address_size(8);
        section.set_vendor(vendor(Some(Arch::HOST)));
        // The entry's address is relative to a place that only `perf inject` would give the table.
        let bases = BaseAddresses::default().set_eh_frame(1 << 40);
        let table = Cfi { section, bases, header: None, index: OnceCell::new() };
        let entry = table.entry_at(table.make_index().first()?.0)?;
        Some(Self { table, entry })
    }

    /// How to leave the code that is `offset` bytes into the function.
    pub fn rule(&self, offset: u64) -> Option<Rule> {
        self.table.rule(&self.entry, self.entry.initial_address().checked_add(offset)?)
    }
}

fn vendor(arch: Option<Arch>) -> Vendor {
    match arch {
        Some(Arch::Arm64) => Vendor::AArch64,
        _ => Vendor::Default,
    }
}

impl<Section: UnwindSection<Bytes>> Cfi<Section> {
    /// The addresses of the function at `address`, and how to leave it, if the table covers it.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        let entry = self.entry_at(address)?;
        Some((entry.initial_address()..entry.end_address(), self.rule(&entry, address)?))
    }

    fn entry_at(&self, address: u64) -> Option<Entry> {
        let offset = match self.header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                let pointer = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                pointer.checked_sub(self.bases.eh_frame.section?)?.try_into().ok()?
            }
            None => {
                let index = self.index.get_or_init(|| self.make_index());
                index[..index.partition_point(|&(start, _)| start <= address)].last()?.1
            }
        };
        let entry =
            self.section.fde_from_offset(&self.bases, offset.into(), Section::cie_from_offset);
        entry.ok().filter(|entry| entry.contains(address))
    }

    fn make_index(&self) -> Vec<(u64, usize)> {
        let (mut index, mut entries) = (Vec::new(), self.section.entries(&self.bases));
        // Neighbours nearly always share their common entry.
        let mut latest = None::<gimli::CommonInformationEntry<Bytes>>;
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(entry) = entry else { continue };
            let entry = entry.parse(|section, bases, offset| match &latest {
                Some(common) if common.offset() == UnwindOffset::into(offset) => Ok(common.clone()),
                _ => Ok(latest.insert(section.cie_from_offset(bases, offset)?).clone()),
            });
            // The linker moves the entries of functions that it discards to address 0.
            let entry = entry.ok().filter(|entry| entry.initial_address() != 0 && entry.len() > 0);
            index.extend(entry.map(|entry| (entry.initial_address(), entry.offset())));
        }
        index.sort_unstable();
        index
    }

    fn rule(&self, entry: &Entry, address: u64) -> Option<Rule> {
        let mut context = UnwindContext::new();
        let row = entry
            .unwind_info_for_address(&self.section, &self.bases, &mut context, address)
            .ok()?;
        let copy = |expression: &UnwindExpression<usize>| {
            Some(Expression(expression.get(&self.section).ok()?.0.bytes().into()))
        };
        let saved = |name, rule: &RegisterRule<usize>| match rule {
            RegisterRule::SameValue => Some(Saved::InRegister(name)),
            RegisterRule::Offset(offset) => Some(Saved::AtOffset(*offset)),
            RegisterRule::ValOffset(offset) => Some(Saved::IsOffset(*offset)),
            RegisterRule::Register(other) => Some(Saved::InRegister(*other)),
            RegisterRule::Expression(at) => copy(at).map(Saved::AtExpression),
            RegisterRule::ValExpression(value) => copy(value).map(Saved::IsExpression),
            _ => Some(Saved::Undefined),
        };
        let link = entry.cie().return_address_register();
        let others = row
            .registers()
            .filter(|(name, _)| *name != link && usize::from(name.0) < Registers::COUNT);
        Some(match row.register(link).unwrap_or(RegisterRule::SameValue) {
            _ if entry.is_signal_trampoline() => Rule::Signal,
            RegisterRule::Undefined => Rule::Outermost,
            return_address => Rule::Table(Rc::new(Row {
                cfa: match row.cfa() {
                    &CfaRule::RegisterAndOffset { register, offset } => {
                        Cfa::Register(register, offset)
                    }
                    CfaRule::Expression(expression) => Cfa::Expression(copy(expression)?),
                },
                return_address: saved(link, &return_address)?,
                saved: others
                    .map(|(name, rule)| Some((*name, saved(*name, rule)?)))
                    .collect::<Option<_>>()?,
                promises_frame_pointer: false,
            })),
        })
    }
}
