//! Walks of hand-made stacks. Function `n` has the addresses from `n * 0x100`, and the stack
//! begins at [`SP`].

use super::*;
use gimli::{Register, X86_64};
use std::collections::BTreeMap;
use std::rc::Rc;

const SP: u64 = 0x7000_0000;
const BOTH: [Arch; 2] = [Arch::X86_64, Arch::Arm64];

#[derive(Default)]
struct Program {
    rules: BTreeMap<u64, Rule>,
    /// By return address.
    calls: BTreeMap<u64, Call>,
    chain: Vec<u64>,
    guesses: usize,
}

impl Code for Program {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.rules.get(&(address >> 8)).cloned()
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        self.calls.get(&address).copied()
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        Some(address & !0xff)
    }

    fn guessed(&mut self) {
        self.guesses += 1;
    }
}

impl Program {
    /// Functions 1, 2 and so on.
    fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { rules: (1..).zip(rules).collect(), ..Self::default() }
    }

    fn calls<const N: usize>(self, calls: [(u64, Call); N]) -> Self {
        Self { calls: calls.into(), ..self }
    }

    /// The functions on the stack, and why there are no more.
    fn walk(&mut self, registers: Registers, words: &[u64]) -> (Vec<u64>, Stop) {
        let stack: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let snapshot = Snapshot { registers, stack: &stack, chain: self.chain.clone().into_iter() };
        let mut addresses = Vec::new();
        let stop = walk(snapshot, self, 10, &mut addresses);
        (addresses.iter().map(|address| address >> 8).collect(), stop)
    }
}

/// Inside function 1.
fn sampled(arch: Arch, fp: u64, lr: u64) -> Registers {
    Registers::new(arch, 0x110, SP, fp, lr)
}

fn table<const N: usize>(cfa: Cfa, return_address: Saved, saved: [(Register, Saved); N]) -> Rule {
    let row = Row { cfa, return_address, saved: saved.into(), promises_frame_pointer: false };
    Rule::Table(Rc::new(row))
}

/// A frame of so many bytes, with the return address in its last word.
fn sized(arch: Arch, bytes: i64) -> Rule {
    table(Cfa::Register(arch.sp(), bytes), Saved::AtOffset(-8), [])
}

/// A frame that ends with a frame record.
fn linked(arch: Arch) -> Rule {
    table(Cfa::Register(arch.fp(), 16), Saved::AtOffset(-8), [(arch.fp(), Saved::AtOffset(-16))])
}

fn whole<const N: usize>(functions: [u64; N]) -> (Vec<u64>, Stop) {
    (functions.into(), Stop::Outermost)
}

#[test]
fn tables_lead_to_the_outermost_frame() {
    for arch in BOTH {
        let mut program = Program::new([sized(arch, 16), linked(arch), Rule::Outermost]);
        let stack = [0, 0x210, 0, 0, 0, 0x310];
        assert_eq!(program.walk(sampled(arch, SP + 32, 0), &stack), whole([1, 2, 3]));
    }
}

#[test]
fn a_call_that_ends_a_function_belongs_to_that_function() {
    for arch in BOTH {
        let mut program = Program::new([sized(arch, 16), Rule::Outermost, sized(arch, 16)]);
        assert_eq!(program.walk(sampled(arch, 0, 0), &[0, 0x300]), whole([1, 2]));
    }
}

#[test]
fn an_arm64_leaf_returns_by_its_signed_link_register() {
    let arch = Arch::Arm64;
    let leaf = || table(Cfa::Register(arch.sp(), 0), Saved::InRegister(AArch64::X30), []);
    let registers = sampled(arch, 0, 0x002a_0000_0000_0210);
    assert_eq!(Program::new([leaf(), Rule::Outermost]).walk(registers, &[]), whole([1, 2]));
    assert_eq!(Program::new([leaf(), leaf()]).walk(registers, &[]), (vec![1, 2], Stop::BadRule));
}

#[test]
fn a_rule_may_name_any_register_that_a_callee_saved() {
    for (arch, register) in [(Arch::X86_64, X86_64::RBX), (Arch::Arm64, AArch64::X19)] {
        let by_register = || table(Cfa::Register(register, 8), Saved::AtOffset(-8), []);
        let saves = [(register, Saved::AtOffset(-16))];
        let callee = table(Cfa::Register(arch.sp(), 16), Saved::AtOffset(-8), saves);
        let (mut registers, stack) = (sampled(arch, 0, 0), [SP + 24, 0x210, 0, 0x310]);
        let mut program = Program::new([callee, by_register(), Rule::Outermost]);
        assert_eq!(program.walk(registers, &stack), whole([1, 2, 3]));

        let mut program = Program::new([by_register(), Rule::Outermost]);
        assert_eq!(program.walk(registers, &stack), (vec![1], Stop::UnknownRegister));
        registers.set(register, Some(SP + 8));
        assert_eq!(program.walk(registers, &stack), whole([1, 2]));
    }
}

#[test]
fn every_form_of_rule_restores_a_register() {
    let arch = Arch::X86_64;
    let expression = |bytes: &[u8]| Expression(bytes.into());
    // Each gives `rbp` the value SP + 24. The CFA is SP + 16.
    for saved in [
        Saved::AtOffset(-16),
        Saved::IsOffset(8),
        Saved::InRegister(X86_64::R9),
        // DW_OP_breg7 (rsp) 0
        Saved::AtExpression(expression(&[0x77, 0])),
        // DW_OP_plus_uconst 8, on top of the CFA
        Saved::IsExpression(expression(&[0x23, 8])),
    ] {
        // DW_OP_breg7 (rsp) 16; DW_OP_deref
        let cfa = Cfa::Expression(expression(&[0x77, 16, 0x06]));
        let callee = table(cfa, Saved::AtOffset(-8), [(arch.fp(), saved)]);
        let mut registers = sampled(arch, 0, 0);
        registers.set(X86_64::R9, Some(SP + 24));
        let mut program = Program::new([callee, linked(arch), Rule::Outermost]);
        assert_eq!(program.walk(registers, &[SP + 24, 0x210, SP + 16, 0, 0x310]), whole([1, 2, 3]));
    }
}

#[test]
fn each_stop_has_its_own_cause() {
    for arch in BOTH {
        let stop =
            |rule, fp, stack: &[u64]| Program::new([rule]).walk(sampled(arch, fp, 0), stack).1;
        assert_eq!(stop(sized(arch, 4096), 0, &[0; 8]), Stop::CopyUsedUp { needed: 4096 });
        assert_eq!(stop(sized(arch, 8), 0, &[0x9999]), Stop::Unmapped);
        assert_eq!(stop(sized(arch, 8), 0, &[0x110; 20]), Stop::TooDeep);
        assert_eq!(stop(linked(arch), SP - 4096, &[0; 8]), Stop::OtherStack);
        assert_eq!(stop(linked(arch), SP << 8, &[0; 8]), Stop::OtherStack);
        assert_eq!(stop(Rule::FramePointer, 7, &[0; 8]), Stop::NoRule);
        assert_eq!(stop(Rule::Missing, 7, &[0; 8]), Stop::NoRule);
        // DW_OP_skip -3 never ends.
        let endless = Cfa::Expression(Expression([0x2f, 0xfd, 0xff].into()));
        assert_eq!(stop(table(endless, Saved::AtOffset(-8), []), 0, &[0; 8]), Stop::BadRule);
    }
}

#[test]
fn the_kernels_chain_goes_on_past_the_copy_while_frames_keep_it() {
    for arch in BOTH {
        let (registers, stack) = (sampled(arch, SP, 0), [SP + 4096, 0x210]);
        let walk = |third| {
            let mut program = Program::new([linked(arch), linked(arch), third, Rule::Outermost]);
            program.chain = vec![0x110, 0x210, 0x310, 0x410];
            program.walk(registers, &stack)
        };
        assert_eq!(walk(linked(arch)), whole([1, 2, 3, 4]));
        assert_eq!(walk(sized(arch, 16)), (vec![1, 2, 3], Stop::CopyUsedUp { needed: 4112 }));
    }
}

#[test]
fn frame_pointers_lead_back_from_another_stack() {
    for arch in BOTH {
        let walk = |keeps_frame_pointer| {
            let switch = Rule::SwitchesStack { keeps_frame_pointer };
            let mut program = Program::new([switch, linked(arch), Rule::Outermost]);
            program.chain = vec![0x110, 0x210, 0x310];
            program.walk(sampled(arch, SP - 4096, 0), &[0; 4])
        };
        assert_eq!(walk(true), whole([1, 2, 3]));
        assert_eq!(walk(false), (vec![1], Stop::OtherStack));
    }
}

/// A handler's frame, then what Linux saves of function 3, which had this stack pointer.
fn signal_stack(arch: Arch, sp: u64, alternate_bytes: u64) -> Vec<u64> {
    let mut words = vec![0; 100];
    let (context, sp_at, pc_at) = match arch {
        Arch::X86_64 => (2, 20, 21),
        Arch::Arm64 => (18, 54, 55),
    };
    words[1] = 0x210;
    (words[context + 2], words[context + 4]) = (SP - 64, alternate_bytes);
    // The interrupted instruction is the function's first, and must not be looked up one before.
    (words[context + sp_at], words[context + pc_at]) = (sp, 0x300);
    words[99] = 0x410;
    words
}

#[test]
fn a_signal_handler_leads_to_the_interrupted_code_or_says_why_not() {
    for arch in BOTH {
        let rules = [sized(arch, 16), Rule::Signal, sized(arch, 16), Rule::Outermost];
        let mut program = Program::new(rules);
        let mut walk =
            |sp, alternate| program.walk(sampled(arch, 0, 0), &signal_stack(arch, sp, alternate));
        assert_eq!(walk(SP + 98 * 8, 0), whole([1, 2, 3, 4]));
        assert_eq!(walk(SP + 8192, 0).1, Stop::CopyUsedUp { needed: 8208 });
        for main_stack in [SP + 8192, SP << 8, SP >> 8] {
            assert_eq!(walk(main_stack, 4096), (vec![1, 2, 3], Stop::SignalStack));
        }
    }
}

#[test]
fn a_stub_leaves_the_return_address_where_the_call_put_it() {
    for arch in BOTH {
        let mut program = Program::new([Rule::Stub, Rule::Outermost]);
        let (lr, top) = if arch == Arch::Arm64 { (0x210, 0) } else { (0, 0x210) };
        assert_eq!(program.walk(sampled(arch, 0, lr), &[top]), whole([1, 2]));
    }
}

#[test]
fn a_trampoline_is_left_before_and_after_it_has_a_frame() {
    let walk = |arch, registers, stack: &[u64]| {
        Program::new([Rule::Trampoline, linked(arch), Rule::Outermost]).walk(registers, stack)
    };
    for arch in BOTH {
        // With a frame pointer of its own, and then with its caller's.
        let stack = [SP + 16, 0x210, 0, 0x310];
        assert_eq!(walk(arch, sampled(arch, SP, 0), &stack), whole([1, 2, 3]));
        assert_eq!(walk(arch, sampled(arch, SP + 16, 0x210), &stack), whole([1, 2, 3]));
    }
    let at_entry = Registers::new(Arch::X86_64, 0x100, SP + 8, SP + 16, 0);
    assert_eq!(walk(Arch::X86_64, at_entry, &[0x210, 0, 0x310]), whole([1, 2, 3]));
    assert_eq!(
        walk(Arch::Arm64, sampled(Arch::Arm64, SP + 16, 0x210), &[0, 0, 0, 0x310]),
        whole([1, 2, 3])
    );
}

/// Function 1 has no table. Function 2 calls it by `call`, and is called by function 3.
fn without_table(arch: Arch, call: Call) -> Program {
    let calls = [(0x210, call), (0x310, Call::To(0x200)), (0x320, Call::To(0x900))];
    Program::new([Rule::Missing, linked(arch), Rule::Outermost]).calls(calls)
}

#[test]
fn a_leaf_with_no_table_and_no_frame_keeps_its_caller() {
    for (call, guesses) in [(Call::To(0x100), 0), (Call::Indirect, 1)] {
        for (arch, lr, top) in [(Arch::X86_64, 0, 0x210), (Arch::Arm64, 0x210, 0)] {
            let mut program = without_table(arch, call);
            let found = program.walk(sampled(arch, SP + 16, lr), &[top, 0, 0, 0x310]);
            assert_eq!((found, program.guesses), (whole([1, 2, 3]), guesses), "{arch:?}");
        }
    }
}

#[test]
fn a_stale_return_address_does_not_hide_the_true_one() {
    for arch in BOTH {
        let mut program = without_table(arch, Call::To(0x100));
        let found = program.walk(sampled(arch, SP + 32, 0x120), &[0, 0x320, 0, 0x210, 0, 0x310]);
        assert_eq!((found, program.guesses), (whole([1, 2, 3]), 0), "{arch:?}");
    }
}

#[test]
fn a_frame_pointer_is_checked_unless_a_caller_could_lie_below_it() {
    for arch in BOTH {
        for (call, local, guesses) in
            [(Call::To(0x100), 0x320, 0), (Call::Indirect, 5, 0), (Call::Indirect, 0x320, 1)]
        {
            let mut program = without_table(arch, call);
            let stack = [0, local, SP + 32, 0x210, 0, 0x310];
            let found = program.walk(sampled(arch, SP + 16, 0x120), &stack);
            assert_eq!((found, program.guesses), (whole([1, 2, 3]), guesses), "{arch:?} {call:?}");
        }
    }
}

#[test]
fn a_frame_pointer_that_leads_to_no_call_is_not_followed() {
    for arch in BOTH {
        let found = without_table(arch, Call::Indirect).walk(sampled(arch, SP, 0), &[0, 0x333]);
        assert_eq!(found, (vec![1], Stop::NoRule));
    }
}

#[test]
fn a_c_library_with_no_tables_still_reaches_the_entry_point() {
    for arch in BOTH {
        let mut program = Program::new([sized(arch, 16), Rule::Missing, Rule::Outermost])
            .calls([(0x310, Call::ByOutermost)]);
        let found = program.walk(sampled(arch, 1, 0), &[0, 0x210, 7, 7, 0x310]);
        assert_eq!((found, program.guesses), (whole([1, 2, 3]), 0));
    }
}
