//! No crate has an import circle.
//!
//! Modules with the same parent, each taken with all that is inside it, must have an order in which
//! each imports only earlier ones. A module may use what its ancestors declare: it is a part of them.

mod modules;

use modules::{Crate, Segments};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// For each module, the siblings that it imports, each with one such import in words.
type Graph = BTreeMap<Segments, BTreeMap<Segments, String>>;

fn imports_among_siblings(found: &Crate) -> Graph {
    let mut graph = Graph::new();
    for (from, module) in &found.0 {
        for path in &module.paths {
            let Some(to) = found.resolve(from, path) else { continue };
            let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) else { continue };
            let siblings = graph.entry(from[..=fork].into()).or_default();
            let example = format!("{} uses {}", from.join("::"), path.join("::"));
            siblings.entry(to[..=fork].into()).or_insert(example);
        }
    }
    graph
}

/// The imports along a shortest way from `start` back to itself.
fn circle_through(graph: &Graph, start: &Segments) -> Option<Vec<String>> {
    let mut ways = vec![(start, Vec::new())];
    let mut next = 0;
    while let Some((module, way)) = ways.get(next).cloned() {
        for (imported, example) in graph.get(module).into_iter().flatten() {
            let longer = [&way[..], std::slice::from_ref(example)].concat();
            if imported == start {
                return Some(longer);
            }
            if ways.iter().all(|(seen, _)| *seen != imported) {
                ways.push((imported, longer));
            }
        }
        next += 1;
    }
    None
}

fn circles(root: &Path) -> Vec<String> {
    let graph = imports_among_siblings(&Crate::read(root));
    let describe = |mut imports: Vec<String>| {
        imports.sort();
        imports.join("; ")
    };
    let mut circles: Vec<_> =
        graph.keys().filter_map(|start| circle_through(&graph, start)).map(describe).collect();
    circles.sort();
    circles.dedup();
    circles
}

/// The root file of each library and program, the one that only GN builds included.
fn roots() -> Vec<PathBuf> {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let metadata = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    (packages.flat_map(|package| package["targets"].as_array().unwrap()))
        .filter(|target| target["kind"][0] == "lib" || target["kind"][0] == "bin")
        .map(|target| target["src_path"].as_str().unwrap().into())
        .chain(["src/fuchsia/src/lib.rs".into()])
        .collect()
}

#[test]
fn no_crate_has_an_import_circle() {
    let roots = roots();
    assert!(roots.iter().any(|root| root.ends_with("src/profile/src/lib.rs")), "{roots:?}");
    let in_crate = |root: &PathBuf| {
        Vec::from_iter(circles(root).iter().map(|it| format!("{}: {it}", root.display())))
    };
    let found: Vec<_> = roots.iter().flat_map(in_crate).collect();
    assert!(found.is_empty(), "\n{}\n", found.join("\n"));
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let directory = tempfile::tempdir().unwrap();
    let circles_with = |b: &str| {
        let root = "mod a; mod b; pub use a::inner::A as Renamed; pub struct Shared;";
        let a = "pub mod inner { use crate::b::{self, B}; pub struct A(B); }";
        for (name, text) in [("lib.rs", root), ("a.rs", a), ("b.rs", b)] {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        circles(&directory.path().join("lib.rs"))
    };
    assert_eq!(
        circles_with("use super::a::inner::A;"),
        ["a::inner uses crate::b; b uses super::a::inner::A"]
    );
    for closes in [
        "use crate::{Shared, Renamed};",
        "use crate::*; pub struct B(Box<Renamed>);",
        "fn f() { println!(\"{}\", crate::a::inner::A::NAME); }",
        "#[cfg(test)] fn g() {} mod deep { use super::super::a; }",
    ] {
        assert_eq!(circles_with(closes).len(), 1, "{closes}");
    }
    for harmless in [
        "use crate::*; pub struct B(Shared);",
        "/// [`crate::a`]\nconst B: &str = \"crate::a\";",
        "#[cfg(test)] mod tests { use crate::a; }",
    ] {
        assert_eq!(circles_with(harmless), [""; 0], "{harmless}");
    }
}
