//! A file's `.eh_frame`: where its functions begin, and how to find their callers.

use super::Parsed;
use crate::record::unwind::{arch, Step};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule};
use gimli::{UnwindContext, UnwindSection};
use object::read::elf::FileHeader;
use object::{Endianness, Object, ObjectSection, ObjectSegment};
use std::rc::Rc;

pub(in crate::record) struct Cfi {
    /// It knows this file alone, at the addresses that the file itself uses. All processes can then
    /// share it, and its cached rules, wherever they load the file.
    pub unwinder: arch::Unwinder,
    frames: Option<Rc<[u8]>>,
    index: Option<Rc<[u8]>>,
    bases: BaseAddresses,
    address_size: u8,
}

impl Cfi {
    pub(super) fn read<Header: FileHeader<Endian = Endianness>>(elf: &Parsed<'_, Header>) -> Self {
        let range = |name| {
            let section = elf.section_by_name(name)?;
            Some(section.address()..section.address().checked_add(section.size())?)
        };
        let start = |name| range(name).map_or(0, |range| range.start);
        let data = |name| elf.section_by_name(name)?.data().ok().map(Rc::<[u8]>::from);
        let (frames, index) = (data(".eh_frame"), data(".eh_frame_hdr"));
        let base = elf.segments().map(|segment| segment.address()).min().unwrap_or(0);
        let sections = ExplicitModuleSectionInfo {
            base_svma: base,
            text_svma: range(".text"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: frames.clone(),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: index.clone(),
            ..ExplicitModuleSectionInfo::default()
        };
        let mut unwinder = arch::Unwinder::new();
        unwinder.add_module(Module::new(String::new(), base..u64::MAX, base, sections));
        let bases = BaseAddresses::default()
            .set_text(start(".text"))
            .set_eh_frame(start(".eh_frame"))
            .set_eh_frame_hdr(start(".eh_frame_hdr"));
        Self { unwinder, frames, index, bases, address_size: if elf.is_64() { 8 } else { 4 } }
    }

    /// Where the function at `address` begins, and how to leave it, if the table covers it.
    pub(super) fn function_at(&self, address: u64) -> Option<(u64, Step)> {
        let (bases, endian) = (&self.bases, NativeEndian::default());
        let mut frames = EhFrame::new(self.frames.as_deref()?, endian);
        frames.set_address_size(self.address_size);
        frames.set_vendor(arch::VENDOR);
        let index = self.index.as_deref().map(|index| EhFrameHdr::new(index, endian));
        let index = index.and_then(|index| index.parse(bases, self.address_size).ok());
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => table.fde_for_address(&frames, bases, address, EhFrame::cie_from_offset),
            None => frames.fde_for_address(bases, address, EhFrame::cie_from_offset),
        }
        .ok()?;

        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&frames, bases, &mut context, address).ok()?;
        let return_address = row.register(entry.cie().return_address_register());
        let saves_fp = matches!(row.register(arch::FRAME_POINTER), Some(RegisterRule::Offset(_)));
        let based_on_fp =
            matches!(row.cfa(), CfaRule::RegisterAndOffset { register: arch::FRAME_POINTER, .. });
        let step = if entry.is_signal_trampoline() {
            Step::Signal
        } else if return_address == Some(RegisterRule::Undefined) {
            Step::Outermost
        } else {
            Step::Table { keeps_frame_pointer: saves_fp && (based_on_fp || arch::CHAINS_FRAMES) }
        };
        Some((entry.initial_address(), step))
    }
}
