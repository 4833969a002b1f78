//! Finds the registers that a sleeping thread does not show. Linux gives only its stack pointer
//! and program counter, and unwinding may need the frame pointer and arm64's link register too.
//!
//! A function's prologue says how far its frame pointer is above its stack pointer. That place is
//! believed only if it holds a frame record, whose return address has a call before it. Where the
//! prologue does not settle it, a record is searched for, and reported through [`Code::guessed`].

use super::memory::Memory;
use super::{Arch, Call, Cfa, Code, Registers, Rule, Saved, Step, Stop};
use gimli::AArch64;

/// How far above the least depth a frame record is searched for.
const SEARCHED_BYTES: u64 = 32 << 10;
/// Arguments on the stack and realignment move a record no further than this. So near, any call may
/// precede its return address, and not only a call of this very function.
const NEAR_BYTES: u64 = 128;

/// Sets the frame pointer if it is unknown, and leaving the code at `address` by `rule` needs it.
pub(super) fn frame_pointer(
    registers: &mut Registers,
    (address, rule): (u64, &Rule),
    memory: Memory<'_>,
    code: &mut impl Code,
) {
    let arch = registers.arch;
    let is_needed = match rule {
        Rule::Table(row) => matches!(row.cfa, Cfa::Register(name, _) if name == arch.fp()),
        rule => rule.keeps_frame_pointer(arch),
    };
    let is_wanted = registers.fp().is_none() && is_needed;
    let Some(layout) = is_wanted.then(|| code.frame_layout(address)).flatten() else { return };
    let least = registers.sp().saturating_add(layout.depth);
    let mut found = None;
    for slot in (least..least.saturating_add(SEARCHED_BYTES)).step_by(16) {
        let Ok(word) = memory.word(slot.saturating_add(8)) else { break };
        let Some(call) = code.call_before(arch.strip(word)) else { continue };
        if slot == least && !layout.is_dynamic {
            return registers.set(arch.fp(), Some(slot));
        }
        let is_near = slot - least <= NEAR_BYTES && !matches!(call, Call::To(_));
        if is_near || call == Call::To(layout.start) {
            found = Some(slot);
            break;
        }
    }
    if found.is_some() {
        code.guessed();
        registers.set(arch.fp(), found);
    }
}

/// Whether the innermost function is one of arm64 that has left its return address in the link
/// register, and that is unknown.
pub(super) fn lacks_link(registers: &Registers, rule: &Rule) -> bool {
    let is_in_link = |saved: &Saved| *saved == Saved::InRegister(AArch64::X30);
    registers.arch == Arch::Arm64
        && registers.get(AArch64::X30).is_none()
        && matches!(rule, Rule::Table(row) if is_in_link(&row.return_address))
}

/// Leaves such a function. Its caller's frame record is the lowest on the stack, and leads to the
/// caller's caller. If that called the caller directly, the call names it, and its prologue
/// confirms the record's place. Otherwise the caller is left out.
pub(super) fn leave_without_link(
    registers: &mut Registers,
    rule: &Rule,
    memory: Memory<'_>,
    code: &mut impl Code,
) -> Result<Step, Stop> {
    let arch = registers.arch;
    let frame_bytes = match rule {
        Rule::Table(row) => match row.cfa {
            Cfa::Register(AArch64::SP, bytes) => bytes,
            _ => return Err(Stop::UnknownRegister),
        },
        _ => 0,
    };
    let sp = registers.sp().saturating_add_signed(frame_bytes);
    let mut unconfirmed = None;
    for slot in (sp..sp.saturating_add(SEARCHED_BYTES)).step_by(8) {
        let (Ok(fp), Ok(link)) = (memory.word(slot), memory.word(slot.saturating_add(8))) else {
            break;
        };
        let link = arch.strip(link);
        let is_linked = fp == 0 || (slot + 16..slot + (1 << 20)).contains(&fp);
        let Some(call) = is_linked.then(|| code.call_before(link)).flatten() else { continue };
        let Call::To(caller) = call else {
            // No prologue can confirm this one, and any record further up is a caller's caller.
            unconfirmed = Some((fp, link, slot));
            break;
        };
        match code.frame_layout(caller) {
            Some(layout) if sp.saturating_add(layout.depth) == slot => {
                // The place within the caller is unknown. Its prologue's end stands for it.
                code.inferred();
                *registers = Registers::new(arch, layout.start + layout.body + 4, sp, slot, 0);
                return Ok(Step::FramePointer);
            }
            // It may be a stale record, or `caller` may have ended in a jump to the true caller.
            _ => _ = unconfirmed.get_or_insert((fp, link, slot)),
        }
        if slot - sp > 4 * NEAR_BYTES {
            break;
        }
    }
    let (fp, link, slot) = unconfirmed.ok_or(Stop::UnknownRegister)?;
    code.guessed();
    *registers = Registers::new(arch, link, slot + 16, fp, link);
    Ok(Step::FramePointer)
}
