//! Upstream's workflow, end to end: specs, captures, `cpuperf_print`, and FXT.
//!
//! `data/known.*` is a capture that was packed field by field, with round numbers. Its clock counts
//! microseconds, and it ran from 1 s to 2 s.

mod convert;
mod mappings;
mod print;
mod run;
mod symbols;

use std::fs;
use std::path::{Path, PathBuf};
use test_support::Scratch;

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");
const PRINT: &str = env!("CARGO_BIN_EXE_cpuperf_print");

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A directory with a copy of the known capture.
fn known() -> Scratch {
    let scratch = Scratch::new();
    for file in
        fs::read_dir(in_repository("tests/fixtures/released/capture")).unwrap().map(Result::unwrap)
    {
        fs::copy(file.path(), scratch.join(file.file_name())).unwrap();
    }
    scratch
}

fn patch(path: PathBuf, offset: usize, bytes: &[u8]) {
    let mut content = fs::read(&path).unwrap();
    content[offset..offset + bytes.len()].copy_from_slice(bytes);
    fs::write(path, content).unwrap();
}
