//! The targets for ELF files and their DWARF, and the small libraries that they start from.

use cpuperf_profile::fuzzing;
use std::fs;
use std::ops::Range;
use std::process::Command;
use std::sync::LazyLock;

/// A library whose DWARF the `dwarf` target replaces, and where that lies.
static WITH_DWARF: LazyLock<(Vec<u8>, Range<usize>)> = LazyLock::new(|| {
    let library = library("cc $SMALL -g -fno-asynchronous-unwind-tables -fno-unwind-tables");
    let range = fuzzing::dwarf_range(&library).unwrap();
    (library, range)
});

pub fn elf(bytes: &[u8]) {
    fuzzing::elf(bytes);
}

/// The input is the DWARF sections alone, so that no mutation is spent on the rest.
pub fn dwarf(sections: &[u8]) {
    let (mut library, range) = WITH_DWARF.clone();
    library[range].iter_mut().zip(sections).for_each(|(byte, new)| *byte = *new);
    fuzzing::elf(&library);
}

pub fn elf_seeds() -> Vec<Vec<u8>> {
    let mini = "cc $SMALL; objcopy --only-keep-debug seed mini; xz -0 mini; strip seed; \
                objcopy --add-section .gnu_debugdata=mini.xz seed";
    // Each must give this name, or it would not reach the table that it is for.
    let seeds = [
        ("cc $SMALL -g", "inlined"),
        ("cc $SMALL -gdwarf-4 -gz", "inlined"),
        ("cc $SMALL -g; objcopy --compress-debug-sections=zstd seed", "inlined"),
        ("cc $SMALL -g -gsplit-dwarf -Wl,--no-eh-frame-hdr", "hidden"),
        ("cc $SMALL -Wa,--gsframe; objcopy -R .eh_frame -R .eh_frame_hdr seed", "hidden"),
        ("cc $SMALL -DGO", "main.inlined"),
        (mini, "hidden"),
    ];
    let checked = seeds.map(|(script, name)| {
        let library = library(script);
        assert!(fuzzing::elf(&library).iter().any(|it| it == name), "{script}");
        library
    });
    checked.into()
}

pub fn dwarf_seed() -> Vec<u8> {
    let (library, range) = &*WITH_DWARF;
    library[range.clone()].into()
}

/// Runs `script`, in which `cc $SMALL` builds `seed`.
fn library(script: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("seed.c"), include_str!("seed.c")).unwrap();
    let small = "seed.c -o seed -O2 -shared -fPIC -nostdlib -fno-toplevel-reorder \
                 -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16";
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("SMALL", small).current_dir(&directory);
    assert!(shell.status().unwrap().success(), "{script}");
    fs::read(directory.path().join("seed")).unwrap()
}
