//! Gives a function the same name in two builds.

use crate::model::{Function, Profile};
use std::borrow::Cow;
use std::collections::BTreeSet;

/// What compilers append to the copies that they make of a function.
const COPY_MARKS: [&str; 8] =
    [" [clone ", ".cold", ".constprop.", ".isra.", ".llvm.", ".localalias", ".lto_priv.", ".part."];

/// The names by which the functions of each recording are matched, in the order of its functions.
pub(super) fn common_names<'a>([before, after]: [&'a Profile; 2]) -> [Vec<Cow<'a, str>>; 2] {
    let names = |profile: &'a Profile, other| -> Vec<_> {
        profile.functions.iter().map(|(_, function)| name(function, profile, other)).collect()
    };
    let mut earlier = names(before, after);
    if let (Some(old), Some(new)) = (own_crate(before, after), own_crate(after, before)) {
        for name in earlier.iter_mut().filter(|name| name.contains(&old)) {
            *name = rename(name, &old, &new).into();
        }
    }
    [earlier, names(after, before)]
}

fn name<'a>(function: &'a Function, profile: &Profile, other: &Profile) -> Cow<'a, str> {
    let library = &profile.libraries[function.library];
    let name = function.name.as_str();
    if name.strip_prefix(library.name()).is_some_and(|rest| rest.starts_with("+0x")) {
        // An offset means the same code only in the same build.
        let namesake = other.libraries.iter().find(|(_, it)| it.name() == library.name());
        return match namesake {
            Some((_, it)) if it.build_id == library.build_id && !it.build_id.is_empty() => {
                name.into()
            }
            Some(_) => format!("[no name, in {}]", library.name()).into(),
            None => "[no name]".into(),
        };
    }
    let end = COPY_MARKS.iter().filter_map(|mark| name.find(mark)).filter(|&end| end > 0).min();
    name[..end.unwrap_or(name.len())].into()
}

/// `old::`, if the program's own Rust crate is `old` and `other` has no such crate. rustc names
/// a crate after its source file, so two builds of one program may differ in this.
fn own_crate(profile: &Profile, other: &Profile) -> Option<String> {
    let mut crates = BTreeSet::new();
    for (_, function) in profile.functions.iter() {
        let Some((first, rest)) = function.name.split_once("::") else { continue };
        if rest == "main" || first == profile.libraries[function.library].name().replace('-', "_") {
            crates.insert(format!("{first}::"));
        }
    }
    crates.retain(|name| !other.functions.iter().any(|(_, other)| other.name.starts_with(name)));
    crates.pop_first().filter(|_| crates.is_empty())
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
