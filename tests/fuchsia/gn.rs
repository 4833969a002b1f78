//! Reads the build files. They have no conditions or variables, and `gn format` fixes their layout.

use crate::{assert_nothing_to_do, files_under, matches, read};
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

pub struct Target {
    pub directory: PathBuf,
    pub template: String,
    pub name: String,
    body: String,
}

pub fn targets() -> Vec<Target> {
    let below = ["fidl", "src", "tests"].into_iter().flat_map(files_under);
    let files = below.filter(|path| path.ends_with("BUILD.gn")).chain(["BUILD.gn".into()]);
    let mut targets = Vec::new();
    for file in files {
        for [template, name, body] in matches(r#"^(\w+)\("(.+)"\) \{\n((?s).*?)^\}"#, &read(&file))
        {
            let directory = file.parent().unwrap().into();
            let [template, name, body] = [template, name, body].map(String::from);
            targets.push(Target { directory, template, name, body });
        }
    }
    targets
}

/// `path` without its `..` parts.
pub fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut result, part| {
        match part {
            Component::ParentDir => assert!(result.pop(), "{path:?} leaves the repository"),
            part => result.push(part),
        }
        result
    })
}

impl Target {
    /// The strings in a variable, whether it is a list, one string or absent.
    pub fn list(&self, variable: &str) -> BTreeSet<String> {
        let values = matches(&format!(r#"^  {variable} =\s+(\[[^\]]*\]|".*")"#), &self.body);
        let strings = values.into_iter().flat_map(|[value]| matches(r#""(.*?)""#, value));
        strings.map(|[string]| string.into()).collect()
    }

    pub fn get(&self, variable: &str) -> Option<String> {
        self.list(variable).pop_first()
    }

    /// The name in `variable`, which defaults to the target's.
    pub fn name_in(&self, variable: &str) -> String {
        self.get(variable).unwrap_or_else(|| self.name.clone())
    }

    /// The labels of everything that it depends on.
    pub fn labels(&self) -> impl Iterator<Item = String> + '_ {
        let variables =
            ["deps", "public_deps", "test_deps", "driver_components", "test_components"];
        variables.into_iter().flat_map(|variable| self.list(variable))
    }

    /// What a label in this target's file refers to, if that is in this repository.
    pub fn resolve<'a>(&self, label: &str, all: &'a [Target]) -> Option<&'a Target> {
        if label.starts_with("//") {
            return None;
        }
        let implied = || (label, label.rsplit('/').next().unwrap());
        let (path, name) = label.split_once(':').unwrap_or_else(implied);
        let directory = normalize(&self.directory.join(path));
        all.iter().find(|target| target.directory == directory && target.defines(name))
    }

    /// How this target's file refers to `other`.
    pub fn label_of(&self, other: &Target) -> String {
        if self.directory == other.directory {
            return format!(":{}", other.name);
        }
        let shared = self.directory.ancestors().find(|path| other.directory.starts_with(path));
        let up = self.directory.strip_prefix(shared.unwrap()).unwrap().iter().count();
        let down = other.directory.strip_prefix(shared.unwrap()).unwrap();
        let path = format!("{}{}", "../".repeat(up), down.display());
        if other.directory.ends_with(&other.name) {
            path
        } else {
            format!("{path}:{}", other.name)
        }
    }

    pub fn has_unit_tests(&self) -> bool {
        self.body.contains("  with_unit_tests = true\n")
    }

    fn defines(&self, name: &str) -> bool {
        match name.strip_prefix(&self.name) {
            Some("") => true,
            Some("_rust") => self.template == "fidl",
            Some("_test") => self.has_unit_tests(),
            _ => false,
        }
    }

    /// The edits that would make `variable` hold just `wanted`.
    pub fn edits(&self, variable: &str, wanted: &BTreeSet<String>) -> Vec<String> {
        let found = self.list(variable);
        let add = wanted.difference(&found).map(|it| format!("{self}: add {it:?} to {variable}"));
        let remove = found.difference(wanted);
        add.chain(remove.map(|it| format!("{self}: remove {it:?} from {variable}"))).collect()
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let file = self.directory.join("BUILD.gn");
        write!(f, "{}, {}({:?})", file.display(), self.template, self.name)
    }
}

#[test]
fn each_label_and_file_exists() {
    let all = targets();
    let mut edits = Vec::new();
    for target in &all {
        for label in target.labels().filter(|label| !label.starts_with("//")) {
            if target.resolve(&label, &all).is_none() {
                edits.push(format!("{target}: {label:?} names no target; remove or correct it"));
            }
        }
        for file in
            ["sources", "manifest", "info", "rules"].map(|it| target.list(it)).iter().flatten()
        {
            if !target.directory.join(file).is_file() {
                edits.push(format!("{target}: {file:?} names no file; remove or correct it"));
            }
        }
    }
    assert_nothing_to_do(&edits);
}

#[test]
fn each_test_is_in_a_package_of_the_tests_group() {
    let all = targets();
    let mut pending = Vec::from_iter(all.iter().find(|target| target.name == "tests"));
    let mut run = BTreeSet::new();
    while let Some(target) = pending.pop() {
        for label in target.labels() {
            let Some(found) = target.resolve(&label, &all) else { continue };
            if found.template == "rustc_test" || label.ends_with("_test") {
                run.insert(found.to_string());
            } else {
                pending.push(found);
            }
        }
    }
    let tests = all.iter().filter(|it| it.template == "rustc_test" || it.has_unit_tests());
    let edits: Vec<_> = (tests.filter(|test| !run.contains(&test.to_string())))
        .map(|test| format!("BUILD.gn: add a fuchsia_unittest_component for {test}"))
        .collect();
    assert_nothing_to_do(&edits);
}

/// `fuchsia_test_package` asks GN for its components' outputs, which only works backwards.
#[test]
fn a_test_component_comes_before_its_package() {
    let all = targets();
    for (index, package) in all.iter().enumerate() {
        for label in package.list("test_components") {
            let earlier = package.resolve(&label, &all[..index]);
            assert!(earlier.is_some(), "{package}: define {label:?} above it");
        }
    }
}

/// A tree refuses to build a product with a target under `//third_party` that has no licence.
#[test]
fn each_build_file_names_the_licence() {
    let all = targets();
    for target in &all {
        let file = target.directory.join("BUILD.gn");
        let text = read(&file);
        let labels = matches(r#"^applicable_licenses = \[ "(.*)" \]"#, &text);
        let licence = labels.first().and_then(|[label]| target.resolve(label, &all));
        let files = licence.map(|it| it.list("license_files"));
        assert_eq!(files, Some(["LICENSE".into()].into()), "{file:?}: set applicable_licenses");
    }
    let readme = read("README.fuchsia");
    let fields = matches(r"^(Name|License File): (.*)", &readme);
    assert_eq!(fields, [["Name", "cpuperf"], ["License File", "LICENSE"]]);
    assert!(Path::new("LICENSE").is_file());
}
