//! A file's `.eh_frame`: where its functions begin, and how to find their callers.

use super::Parsed;
use crate::record::unwind::{arch, Bytes, Formula, Rule, Step};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, ParsedEhFrameHdr};
use gimli::{RegisterRule, UnwindContext, UnwindExpression, UnwindSection};
use object::read::elf::FileHeader;
use object::{Endianness, Object, ObjectSection};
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
        frames.set_vendor(arch::VENDOR);
        let index = EhFrameHdr::from(bytes(".eh_frame_hdr")).parse(&bases, address_size).ok();
        Self { frames, index, bases }
    }

    /// Where the function at `address` begins, and how to leave it, if the table covers it.
    pub fn function_at(&self, address: u64) -> Option<(u64, Step)> {
        let Self { frames, index, bases } = self;
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => table.fde_for_address(frames, bases, address, EhFrame::cie_from_offset),
            None => frames.fde_for_address(bases, address, EhFrame::cie_from_offset),
        }
        .ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(frames, bases, &mut context, address).ok()?;

        let formula = |expression: &UnwindExpression<usize>| {
            Some(Formula::Expression(expression.get(frames).ok()?, entry.cie().encoding()))
        };
        let saved = |rule| match rule {
            Some(RegisterRule::Offset(offset)) => Some(Formula::Frame(offset)),
            Some(RegisterRule::Expression(expression)) => formula(&expression),
            _ => None,
        };
        let step = match row.register(entry.cie().return_address_register()) {
            _ if entry.is_signal_trampoline() => Step::Signal,
            Some(RegisterRule::Undefined) => Step::Outermost,
            return_address => Step::Table(Rc::new(Rule {
                frame: match row.cfa() {
                    &CfaRule::RegisterAndOffset { register, offset } => {
                        Formula::Register(register, offset)
                    }
                    CfaRule::Expression(expression) => formula(expression)?,
                },
                return_address: saved(return_address),
                frame_pointer: saved(row.register(arch::FP)),
            })),
        };
        Some((entry.initial_address(), step))
    }
}
