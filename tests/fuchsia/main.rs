//! The Fuchsia build's files agree with each other and with the code, and the code with upstream's.
//! `.ci/fuchsia` has the checks that need more than cargo.

mod fidl;
mod gn;
mod manifests;
mod rust_targets;
mod upstream_specs;
mod zircon;

use regex_lite::Regex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Paths in these tests are relative to the repository's root, where cargo runs them.
fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A path among upstream's files, which are not in this repository.
fn in_corpus(path: &str) -> Option<PathBuf> {
    let corpus = std::env::var_os("CPUPERF_CORPUS");
    if corpus.is_none() {
        test_support::skip("corpus", "CPUPERF_CORPUS is not set");
    }
    Some(Path::new(&corpus?).join(path))
}

/// The text of a FIDL, Rust or bind file, without its whole-line comments.
fn read_code(path: impl AsRef<Path>) -> String {
    let text = read(path);
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn files_under(directory: impl AsRef<Path>) -> BTreeSet<PathBuf> {
    let entries = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(path) } else { [path].into() }).collect()
}

/// The groups of each match. `^` and `$` match at every line.
fn matches<'a, const N: usize>(pattern: &str, text: &'a str) -> Vec<[&'a str; N]> {
    let regex = Regex::new(&format!("(?m){pattern}")).unwrap();
    regex.captures_iter(text).map(|captures| captures.extract().1).collect()
}

#[track_caller]
fn assert_nothing_to_do(edits: &[String]) {
    assert!(edits.is_empty(), "\n{}\nThen run `gn format` on any BUILD.gn.\n", edits.join("\n"));
}
