//! Gives a function the same name in two builds.

use crate::model::{Function, Library, Profile};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::iter::successors;

/// What compilers append to the copies that they make of a function, with a number after it.
const NUMBERED_MARKS: [&str; 7] =
    [".cold", ".constprop", ".isra", ".llvm", ".localalias", ".lto_priv", ".part"];
/// And without.
const BARE_MARKS: [&str; 2] = [".cold", ".localalias"];

/// The names by which the functions of each recording are matched, in the order of its functions.
pub(super) fn common_names<'a>([before, after]: [&'a Profile; 2]) -> [Vec<Cow<'a, str>>; 2] {
    let names = |profile: &'a Profile, other: &Profile| -> Vec<_> {
        let namesakes: HashMap<_, _> =
            other.libraries.iter().rev().map(|(_, it)| (it.name(), it)).collect();
        profile.functions.iter().map(|(_, function)| name(function, profile, &namesakes)).collect()
    };
    let mut earlier = names(before, after);
    if let (Some(old), Some(new)) = (own_crate(before, after), own_crate(after, before)) {
        for name in earlier.iter_mut().filter(|name| name.contains(&old)) {
            *name = rename(name, &old, &new).into();
        }
    }
    [earlier, names(after, before)]
}

/// `namesakes` are the other recording's libraries, by name.
fn name<'a>(
    function: &'a Function,
    profile: &Profile,
    namesakes: &HashMap<&str, &Library>,
) -> Cow<'a, str> {
    let library = &profile.libraries[function.library];
    let name = function.name.as_str();
    if name.strip_prefix(library.name()).is_some_and(|rest| rest.starts_with("+0x")) {
        // An offset means the same code only in the same build.
        return match namesakes.get(library.name()) {
            Some(it) if it.build_id == library.build_id && !it.build_id.is_empty() => name.into(),
            Some(_) => format!("[no name, in {}]", library.name()).into(),
            None => "[no name]".into(),
        };
    }
    if profile.facts.untimed && library.path == Library::UNKNOWN && name.starts_with("0x") {
        // Nothing says what was loaded at such an address in the other run.
        return "[no name]".into();
    }
    let name = name.split_once(" [clone ").map_or(name, |(original, _)| original);
    successors(Some(name), |name| without_mark(name)).last().unwrap_or(name).into()
}

/// `name` less the mark of a copy that ends it. Elsewhere the same letters are part of the name, as
/// in Go's `main.coldPath`.
fn without_mark(name: &str) -> Option<&str> {
    let (rest, marks) = match name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.')
    {
        Some(rest) => (rest, &NUMBERED_MARKS[..]),
        None => (name, &BARE_MARKS[..]),
    };
    marks.iter().find_map(|mark| rest.strip_suffix(mark)).filter(|rest| !rest.is_empty())
}

/// `old::`, if the program's own Rust crate is `old` and `other` has no such crate. rustc names
/// a crate after its source file, so two builds of one program may differ in this.
fn own_crate(profile: &Profile, other: &Profile) -> Option<String> {
    let mut crates = BTreeSet::new();
    for (_, function) in profile.functions.iter() {
        let Some((first, rest)) = function.name.split_once("::") else { continue };
        if rest == "main" || first == profile.libraries[function.library].name().replace('-', "_") {
            crates.insert(first);
        }
    }
    for (first, _) in other.functions.iter().filter_map(|(_, it)| it.name.split_once("::")) {
        crates.remove(first);
    }
    crates.pop_first().filter(|_| crates.is_empty()).map(|name| format!("{name}::"))
}

/// Replaces `old` wherever it begins a path.
fn rename(name: &str, old: &str, new: &str) -> String {
    let mut renamed = String::new();
    let mut done = 0;
    for (start, _) in name.match_indices(old) {
        if !name[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == ':') {
            renamed.extend([&name[done..start], new]);
            done = start + old.len();
        }
    }
    renamed + &name[done..]
}
