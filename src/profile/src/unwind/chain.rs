//! Checks the return addresses that the kernel found by frame pointers, with no copy of the stack.
//!
//! A function that keeps no frame pointer hides its caller or, if it uses the register for something
//! else, leads the kernel astray. The address after such a function counts only if it follows a call,
//! and is a guess unless that is a call of the function.

use super::{Arch, Code, Rule};

/// Asks `code` about `pc` and each of its `callers` in turn, and says whether they reach the outermost
/// frame. Callers that the CPU itself recorded are `exact`, and need no check.
pub(crate) fn walk(
    pc: u64,
    mut callers: impl Iterator<Item = u64>,
    exact: bool,
    arch: Arch,
    code: &mut impl Code,
) -> bool {
    let mut address = pc;
    while let Some(rule) = code.rule(address) {
        let caller = callers.next().map(|caller| arch.strip(caller));
        let Some(caller) = caller.filter(|_| rule != Rule::Outermost) else {
            return rule == Rule::Outermost;
        };
        if !exact && (rule == Rule::Missing || !rule.keeps_frame_pointer(arch)) {
            let Some(call) = code.call_before(caller) else { return false };
            if !call.is_to(code.function_start(address)) {
                code.guessed();
            }
        }
        address = caller.wrapping_sub(1);
    }
    false
}
