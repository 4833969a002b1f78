//! GN reads no `Cargo.toml`, and refuses a file that it was not told of and a dependency that is
//! not used. So each Rust target's lists are worked out here, from its code and from Cargo.

use crate::gn::{normalize, targets, Target};
use crate::{assert_nothing_to_do, files_under, matches, read, read_code};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

const TREE: &str = "tests/support/fuchsia_tree";

/// What the compiler reads for one crate, on Fuchsia.
#[derive(Default)]
struct Crate {
    sources: BTreeSet<String>,
    inputs: BTreeSet<String>,
    code: String,
}

impl Crate {
    fn of(target: &Target) -> Self {
        let root = PathBuf::from(target.get("source_root").unwrap_or("src/lib.rs".into()));
        let mut found = Self::default();
        found.add_module(&target.directory, &root, root.parent().unwrap());
        found
    }

    /// `file` and the directory of its `children` are relative to `base`.
    fn add_module(&mut self, base: &Path, file: &Path, children: &Path) {
        let code = read_code(base.join(file));
        self.sources.insert(file.display().to_string());
        for [input] in matches(r#"include_(?:str|bytes)!\(\s*"(.*?)""#, &code) {
            let input = normalize(&base.join(file).with_file_name(input));
            let up = "../".repeat(base.iter().count());
            let relative = input.strip_prefix(base).map(|it| it.display().to_string());
            self.inputs.insert(relative.unwrap_or(format!("{up}{}", input.display())));
        }
        for [attributes, name] in matches(r"^((?:#\[.*\n)*)(?:pub\S* )?mod (\w+);", &code) {
            if attributes.contains(r#"target_os = "linux""#) && !attributes.contains("not(") {
                continue;
            }
            let directory = children.join(name);
            let flat = directory.with_extension("rs");
            let file = if base.join(&flat).exists() { flat } else { directory.join("mod.rs") };
            self.add_module(base, &file, &directory);
        }
        self.code += &code;
    }

    fn uses(&self, name: &str) -> bool {
        let continues_a_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
        let mut paths = self.code.match_indices(name);
        paths.any(|(at, _)| {
            self.code[at + name.len()..].starts_with("::")
                && !self.code[..at].ends_with(continues_a_path)
        })
    }
}

fn is_rust(target: &Target) -> bool {
    target.template.starts_with("rustc_") || target.template == "fuchsia_rust_driver"
}

/// Every crate that `target` could depend on, with its label.
fn available(target: &Target, all: &[Target]) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for [name] in matches(r#"^([\w-]+) = .*"=\d"#, &read(format!("{TREE}/workspace.toml"))) {
        labels.insert(name.replace('-', "_"), format!("//third_party/rust_crates:{name}"));
    }
    for file in files_under(TREE).iter().filter(|file| file.ends_with("lib.rs")) {
        let name = file.parent().unwrap().file_name().unwrap().to_str().unwrap();
        labels.insert(name.into(), matches::<1>(r"\A//! `(.*)`", &read(file))[0][0].into());
    }
    for library in all.iter().filter(|it| it.template == "rustc_library") {
        labels.insert(library.name_in("name"), target.label_of(library));
    }
    labels
}

/// The dependencies of this `kind` that Cargo gives the package in `directory` on every system.
fn cargo_dependencies(packages: &Value, directory: &Path, kind: Value) -> Option<Vec<String>> {
    let manifest = directory.join("Cargo.toml");
    let is_it = |it: &&Value| Path::new(it["manifest_path"].as_str().unwrap()).ends_with(&manifest);
    let package = packages.as_array().unwrap().iter().find(is_it)?;
    let all = package["dependencies"].as_array().unwrap().iter();
    let wanted = all.filter(|it| it["kind"] == kind && it["target"].is_null());
    Some(wanted.map(|it| it["name"].as_str().unwrap().replace('-', "_")).collect())
}

#[test]
fn sources_are_the_files_that_are_compiled() {
    let mut edits = Vec::new();
    for target in targets().iter().filter(|target| is_rust(target)) {
        let found = Crate::of(target);
        edits.extend(target.edits("sources", &found.sources));
        edits.extend(target.edits("inputs", &found.inputs));
        if target.template == "rustc_library" {
            match (found.code.contains("#[test]"), target.has_unit_tests()) {
                (true, false) => edits.push(format!("{target}: add with_unit_tests = true")),
                (false, true) => edits.push(format!("{target}: remove with_unit_tests")),
                _ => {}
            }
        }
        for [variable] in matches(r#"env!\("(CARGO\w*)"#, &found.code) {
            edits.push(format!("{target}: GN does not set {variable}; do without it"));
        }
    }
    assert_nothing_to_do(&edits);
}

#[test]
fn deps_are_the_crates_that_are_used() {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let metadata = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    let packages = &serde_json::from_slice::<Value>(&metadata.stdout).unwrap()["packages"];

    let all = targets();
    let mut edits = Vec::new();
    for target in all.iter().filter(|target| is_rust(target)) {
        let (found, labels) = (Crate::of(target), available(target, &all));
        let cargo = |kind| cargo_dependencies(packages, &target.directory, kind);
        let manifest = target.directory.join("Cargo.toml").display().to_string();

        let (deps, test_deps) = match (cargo(Value::Null), cargo("dev".into())) {
            (Some(deps), Some(dev)) if target.template == "rustc_library" => {
                let linux = r#"[target.'cfg(target_os = "linux")'.*]"#;
                for name in deps.iter().filter(|name| !found.uses(name)) {
                    edits.push(format!("{manifest}: remove {name}, or move it to {linux}"));
                }
                for name in deps.iter().chain(&dev).filter(|name| !labels.contains_key(*name)) {
                    edits.push(format!(
                        "{manifest}: move {name} to {linux} or, if Fuchsia vendors it, pin that \
                         version in {TREE}/workspace.toml"
                    ));
                }
                (deps, dev)
            }
            _ => (labels.keys().cloned().collect(), Vec::new()),
        };
        for (variable, names) in [("deps", deps), ("test_deps", test_deps)] {
            let used = names.iter().filter(|name| found.uses(name));
            let wanted = used.filter_map(|name| labels.get(name).cloned()).collect();
            edits.extend(target.edits(variable, &wanted));
        }
    }
    assert_nothing_to_do(&edits);
}

#[test]
fn each_file_of_the_glue_is_built_and_type_checked() {
    let all = targets();
    let glue = || all.iter().filter(|target| target.directory == Path::new("src/fuchsia"));
    let built: BTreeSet<_> = glue().flat_map(|target| target.list("sources")).collect();
    let mut edits = Vec::new();
    for file in files_under("src/fuchsia").iter().filter(|file| !file.ends_with("BUILD.gn")) {
        if !built.iter().any(|source| file.ends_with(source)) {
            edits.push(format!("src/fuchsia/BUILD.gn: add {file:?} to a target's sources"));
        }
    }
    let workspace = read(format!("{TREE}/workspace.toml"));
    for root in glue().filter_map(|target| target.get("source_root")) {
        if !workspace.contains(&format!("path = \"src/fuchsia/{root}\"")) {
            edits.push(format!("{TREE}/workspace.toml: add a target for src/fuchsia/{root}"));
        }
    }
    assert_nothing_to_do(&edits);
}
