//! A file's `.eh_frame`: where its functions begin, and how to find their callers.

use super::{Bytes, Parsed};
use crate::unwind::{Cfa, Expression, Registers, Row, Rule, Saved};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, ParsedEhFrameHdr};
use gimli::{RegisterRule, UnwindContext, UnwindExpression, UnwindSection};
use object::read::elf::FileHeader;
use object::{Endianness, Object, ObjectSection};
use std::ops::Range;
use std::rc::Rc;

pub(super) struct Cfi {
    frames: EhFrame<Bytes>,
    /// Static programs may have none, and are then searched from the start.
    index: Option<ParsedEhFrameHdr<Bytes>>,
    bases: BaseAddresses,
}

impl Cfi {
    pub fn read<Header: FileHeader<Endian = Endianness>>(elf: &Parsed<'_, Header>) -> Self {
        let start = |name| elf.section_by_name(name).map_or(0, |section| section.address());
        let bytes = |name| {
            let data = elf.section_by_name(name).and_then(|section| section.data().ok());
            Bytes::new(data.unwrap_or_default().into(), NativeEndian::default())
        };
        let bases = BaseAddresses::default()
            .set_text(start(".text"))
            .set_eh_frame(start(".eh_frame"))
            .set_eh_frame_hdr(start(".eh_frame_hdr"));
        let address_size = if elf.is_64() { 8 } else { 4 };
        let mut frames = EhFrame::from(bytes(".eh_frame"));
        frames.set_address_size(address_size);
        if elf.architecture() == object::Architecture::Aarch64 {
            frames.set_vendor(gimli::Vendor::AArch64);
        }
        let index = EhFrameHdr::from(bytes(".eh_frame_hdr")).parse(&bases, address_size).ok();
        Self { frames, index, bases }
    }

    /// The addresses of the function at `address`, and how to leave it, if the table covers it.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        let Self { frames, index, bases } = self;
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => table.fde_for_address(frames, bases, address, EhFrame::cie_from_offset),
            None => frames.fde_for_address(bases, address, EhFrame::cie_from_offset),
        }
        .ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(frames, bases, &mut context, address).ok()?;

        let copy = |expression: &UnwindExpression<usize>| {
            Some(Expression(expression.get(frames).ok()?.0.bytes().into()))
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
        let rule = match row.register(link).unwrap_or(RegisterRule::SameValue) {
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
            })),
        };
        Some((entry.initial_address()..entry.end_address(), rule))
    }
}
