//! `.sframe`, the compact unwind table of GNU binutils, in versions 1 and 2.

use super::layout::Layout;
use super::{le, Bytes};
use crate::unwind::{Arch, Cfa, Row, Rule, Saved};
use gimli::AArch64;
use std::ops::Range;
use std::rc::Rc;

const MAGIC: [u8; 2] = 0xdee2_u16.to_le_bytes();
const HEADER_BYTES: usize = 28;
/// In the header's flags: a function's address is relative to its entry, and not to the section.
const RELATIVE_TO_ENTRY: u8 = 0x4;
/// In a function's flags: its rows repeat, as a PLT's do.
const REPEATS: u8 = 0x10;

pub(super) struct Sframe {
    arch: Arch,
    bytes: Bytes,
    /// Where the return address always is, from the CFA; 0 if each row says.
    return_address: i8,
    /// Where the rows begin.
    rows: usize,
    /// Each function's address and the offset of its entry, in order.
    index: Vec<(u64, usize)>,
}

impl Sframe {
    pub fn read(file: &Layout) -> Option<Self> {
        let (address, bytes) = file.table(".sframe", file.sframe.as_ref())?;
        let &[version, flags, _, _, return_address, extra] =
            bytes.strip_prefix(&MAGIC)?.first_chunk()?;
        let entry_bytes = match version {
            1 => 17,
            2 => 20,
            _ => return None,
        };
        let body = HEADER_BYTES + usize::from(extra);
        let first = body.checked_add(le::index(&bytes, 20)?)?;
        let entries = (first..bytes.len()).step_by(entry_bytes).take(le::index(&bytes, 8)?);
        let index = entries.filter_map(|entry| {
            let base = if flags & RELATIVE_TO_ENTRY == 0 { 0 } else { entry as u64 };
            let distance = le::u32(&bytes, entry)? as i32;
            Some((address.wrapping_add(base).wrapping_add_signed(distance.into()), entry))
        });
        let mut index: Vec<_> = index.collect();
        index.sort_unstable();
        let rows = body.checked_add(le::index(&bytes, 24)?)?;
        Some(Self { arch: file.arch?, bytes, return_address: return_address as i8, rows, index })
    }

    /// The addresses of the function at `address`, and how to leave it, if the table covers it.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        let Self { arch, bytes, index, .. } = self;
        let &(start, entry) = index[..index.partition_point(|it| it.0 <= address)].last()?;
        let range = start..start.checked_add(le::u32(bytes, entry + 4)?.into())?;
        let flags = *bytes.get(entry + 16)?;
        if !range.contains(&address) || flags & REPEATS != 0 {
            return None;
        }
        let mut rest = bytes.get(self.rows.checked_add(le::index(bytes, entry + 8)?)?..)?;
        let mut found = None;
        for _ in 0..le::u32(bytes, entry + 12)? {
            let (from, _) = number(&mut rest, flags & 0xf)?;
            if u64::from(from) > address - start {
                break;
            }
            let info = *rest.split_off_first()?;
            let offsets = (0..info >> 1 & 0xf).map(|_| Some(number(&mut rest, info >> 5 & 3)?.1));
            found = Some((info, offsets.collect::<Option<Vec<_>>>()?));
        }
        let (info, offsets) = found?;
        let mut offsets = offsets.into_iter();
        let Some(cfa) = offsets.next() else { return Some((range, Rule::Outermost)) };
        let return_address = match self.return_address {
            0 => offsets.next().map_or(Saved::InRegister(AArch64::X30), Saved::AtOffset),
            fixed => Saved::AtOffset(fixed.into()),
        };
        let row = Row {
            cfa: Cfa::Register(if info & 1 == 1 { arch.sp() } else { arch.fp() }, cfa),
            return_address,
            saved: offsets.take(1).map(|at| (arch.fp(), Saved::AtOffset(at))).collect(),
            promises_frame_pointer: false,
        };
        Some((range, Rule::Table(Rc::new(row))))
    }
}

/// Takes a number of 1, 2 or 4 bytes, and gives its unsigned and signed readings.
fn number(rest: &mut &[u8], log_bytes: u8) -> Option<(u32, i64)> {
    Some(match *rest.split_off(..*[1, 2, 4].get(usize::from(log_bytes))?)? {
        [a] => (a.into(), (a as i8).into()),
        [a, b] => (u16::from_le_bytes([a, b]).into(), i16::from_le_bytes([a, b]).into()),
        [a, b, c, d] => (u32::from_le_bytes([a, b, c, d]), i32::from_le_bytes([a, b, c, d]).into()),
        _ => return None,
    })
}
