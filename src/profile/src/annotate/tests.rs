//! Annotations of made-up recordings, whose code is of either architecture.

use super::*;
use crate::model::*;
use crate::unwind::Arch;

/// A recording of the function `f`, which has `code` at 0x1000, with a sample at each of `offsets`.
fn recording(arch: Arch, code: &[u8], offsets: &[u64]) -> Profile {
    let events = vec![Event::new("cpu-clock", "ns", Attribution::Sampled)];
    let mut profile = Profile::new(Facts { events, ..Facts::default() });
    let library = profile.libraries.push(Library::new("/app"));
    let function = profile.functions.push(Function::new("f", library));
    let thread = profile.threads.push(Thread::new(1, 1, "app", "app"));
    for offset in offsets {
        let frame = Frame { address: Some(0x1000 + offset), ..Frame::new(function) };
        let frame = profile.frames.intern(frame);
        let stack = profile.intern_stack([frame], false);
        profile.add_sample(Sample::new(0, 0, thread, stack), &[1]);
    }
    add_code(&mut profile, arch, code);
    profile
}

fn add_code(profile: &mut Profile, arch: Arch, code: &[u8]) {
    let packed = Listing::new(arch, 0x1000, code.into()).pack().unwrap();
    let (library, range) = (Id::new(0), 0x1000..0x1000 + code.len() as u64);
    profile.code.push(MachineCode { library, name: String::new(), range, packed });
}

fn annotated(profile: &Profile) -> Annotation {
    let mut bytes = Vec::new();
    crate::file::write(profile, &mut bytes).unwrap();
    let profile = crate::file::read(&bytes[..]).unwrap();
    let annotation = Annotator::new(&Selection::all(&profile)).annotate(Id::new(0));
    let sum: u64 = annotation.instructions.iter().map(|it| it.own.of(Weight::Samples)).sum();
    assert_eq!(sum, profile.facts.samples);
    annotation
}

fn loops(code: &[u8]) -> Vec<String> {
    let instructions = annotated(&recording(Arch::X86_64, code, &[0])).instructions;
    instructions.into_iter().map(|instruction| instruction.loops).collect()
}

#[test]
fn loops_nest_and_a_rare_path_that_jumps_back_is_none() {
    // inc; inc; jne to the second; jne to the first; ret
    let nested = [0xff, 0xc0, 0xff, 0xc0, 0x75, 0xfc, 0x75, 0xf8, 0xc3];
    assert_eq!(loops(&nested), ["┌", "│┌", "│└", "└", ""]);
    // je to the end; inc; ret; jmp back to the inc
    assert_eq!(loops(&[0x74, 0x03, 0xff, 0xc0, 0xc3, 0xeb, 0xfb]), [""; 4]);
    // jmp *%rax; padding; a case that jumps back; a case that returns
    assert_eq!(loops(&[0xff, 0xe0, 0x90, 0xeb, 0xfb, 0xc3]), ["─", "", "─", ""]);
}

#[test]
fn decoding_starts_again_where_a_sample_proves_an_instruction() {
    // A jump over the byte 0xb8, which reads as a `mov` that hides two `inc`; then a call.
    let code = [0xeb, 0x01, 0xb8, 0xff, 0xc0, 0xff, 0xc0, 0xff, 0xd0];
    let annotation = annotated(&recording(Arch::X86_64, &code, &[3, 8]));
    let rows = annotation.instructions.iter().map(|it| (&*it.text, it.own.of(Weight::Samples)));
    let expected =
        [(".byte  0xb8", 0), ("inc    %eax", 1), ("inc    %eax", 0), ("call   *%rax", 1)];
    assert_eq!(Vec::from_iter(rows.skip(1)), expected);
}

#[test]
fn code_that_changed_or_is_damaged_is_not_shown() {
    let mut changed = recording(Arch::X86_64, &[0x90, 0xc3], &[1, 1]);
    let mut damaged = changed.clone();
    add_code(&mut changed, Arch::X86_64, &[0x50, 0xc3]);
    damaged.code[0].range.end += 1;
    for (profile, cause) in [(changed, "changed"), (damaged, "damaged")] {
        let Annotation { instructions, gaps, .. } = annotated(&profile);
        assert_eq!(
            Vec::from_iter(instructions.iter().map(|it| (it.address, &*it.text))),
            [(0x1001, "")]
        );
        assert!(gaps[0].amount == Some(2) && gaps[0].cause.contains(cause), "{gaps:?}");
    }
}

#[test]
fn any_bytes_are_annotated_whole() {
    let mut state = 1_u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    for arch in [Arch::X86_64, Arch::Arm64] {
        let code = Vec::from_iter((0..100_001).map(|_| random()));
        let annotation = annotated(&recording(arch, &code, &[0, 7, 5_002, 100_000]));
        assert!(annotation.instructions.iter().all(|it| !it.text.is_empty()));
    }
}
