//! The component manifests name what GN builds and what FIDL declares.

use crate::gn::{targets, Target};
use crate::{files_under, matches, read, read_code};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn parse(path: &Path) -> Value {
    json5::from_str(&read(path)).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn manifests() -> Vec<(PathBuf, Value)> {
    let files = files_under("meta").into_iter().filter(|it| it.extension().unwrap() == "cml");
    files.map(|path| (path.clone(), parse(&path))).collect()
}

fn entries<'a>(manifest: &'a Value, section: &str) -> &'a [Value] {
    manifest[section].as_array().map_or(&[], Vec::as_slice)
}

/// Where a target's output lands in a package.
fn installed_as(target: &Target) -> Option<String> {
    let output = target.name_in("output_name");
    match target.template.as_str() {
        "rustc_binary" | "rustc_test" => Some(format!("bin/{output}")),
        "fuchsia_rust_driver" => Some(format!("driver/{output}.so")),
        "driver_bind_rules" => Some(format!("meta/bind/{}", target.get("bind_output")?)),
        _ => None,
    }
}

#[test]
fn each_program_is_an_output_of_its_component() {
    let all = targets();
    for (path, manifest) in manifests().iter().filter(|(_, it)| it["program"].is_object()) {
        let component = all.iter().find(|it| it.get("manifest").as_deref() == path.to_str());
        let component = component.unwrap_or_else(|| panic!("no target has the manifest {path:?}"));
        let deps = component.labels().filter_map(|label| component.resolve(&label, &all));
        let outputs: Vec<_> = deps.filter_map(installed_as).collect();

        let program = &manifest["program"];
        let keys =
            if program["runner"] == "driver" { &["binary", "bind"][..] } else { &["binary"] };
        for &key in keys {
            let file = &program[key];
            assert!(outputs.iter().any(|it| it == file), "{path:?}: {file} is not in {outputs:?}");
        }
    }
}

#[test]
fn each_child_is_a_package_that_is_built() {
    let all = targets();
    let packages = all.iter().filter(|it| it.template.contains("package"));
    let urls: Vec<_> = (packages.filter(|it| it.get("manifest").is_some()))
        .map(|it| format!("fuchsia-pkg://fuchsia.com/{0}#meta/{0}.cm", it.name))
        .collect();
    let manifests = manifests();
    let children: Vec<_> = manifests.iter().flat_map(|(_, it)| entries(it, "children")).collect();
    assert!(!children.is_empty());
    for url in children.iter().map(|child| &child["url"]) {
        assert!(urls.iter().any(|it| it == url), "{url} is not in {urls:?}");
    }
}

#[test]
fn each_capability_is_declared() {
    let library = read_code("fidl/fuchsia.perfmon.cpu/perfmon.fidl");
    let ours = matches(r"^(?:@discoverable\nclosed )?(protocol|service) (\w+)", &library);
    let mut declared: BTreeSet<_> =
        ours.iter().map(|[kind, name]| format!("{kind} fuchsia.perfmon.cpu.{name}")).collect();
    declared.insert("protocol fuchsia.kernel.DebugResource".into());

    let mut named = BTreeSet::new();
    for (_, manifest) in manifests() {
        for entry in
            ["capabilities", "use", "offer", "expose"].map(|it| entries(&manifest, it)).concat()
        {
            for kind in ["protocol", "service"] {
                named.extend(entry[kind].as_str().map(|name| format!("{kind} {name}")));
            }
        }
    }
    assert_eq!(named, declared);
}

#[test]
fn with_each_server_core_offers_all_that_its_children_use() {
    for server in ["trace_manager", "cpu-trace", "cpu-trace-driver"] {
        let shards =
            ["cpuperf", server].map(|it| parse(format!("meta/{it}.core_shard.cml").as_ref()));
        let section = |name| shards.iter().flat_map(move |shard| entries(shard, name));
        for child in section("children").map(|child| child["name"].as_str().unwrap()) {
            let kind = |it: &Value| ["protocol", "service", "storage"].map(|key| it[key].clone());
            let offers = section("offer").filter(|offer| offer["to"] == format!("#{child}"));
            let offered: Vec<_> = offers.map(kind).collect();
            for used in entries(&parse(format!("meta/{child}.cml").as_ref()), "use") {
                assert!(offered.contains(&kind(used)), "with {server}, {child} lacks {used}");
            }
        }
    }
}

#[test]
fn the_server_has_the_url_that_cpuperf_provider_runs() {
    let server =
        targets().into_iter().find(|it| it.get("manifest") == Some("meta/cpu-trace.cml".into()));
    let server = server.unwrap();
    let [package, component] = ["package_name", "component_name"].map(|it| server.name_in(it));
    assert_eq!(format!("{package}#meta/{component}.cm"), "cpu-trace#meta/cpu-trace.cm");
}

#[test]
fn the_client_looks_for_the_service_where_the_manifest_puts_it_and_explore_leaves_it_alone() {
    let manifest = parse("meta/cpuperf.cml".as_ref());
    let used = entries(&manifest, "use").iter().find(|it| it["service"].is_string()).unwrap();
    let path = used["path"].as_str().unwrap();
    assert!(!path.starts_with("/svc/"), "{path}");
    assert!(read_code("src/fuchsia/src/client.rs").contains(&format!("{path:?}")), "{path}");
}

#[test]
fn the_drivers_info_has_what_the_tree_requires() {
    let info: Value = serde_json::from_str(&read("meta/cpu-trace-driver-info.json")).unwrap();
    assert!((1..=80).contains(&info["short_description"].as_str().unwrap().len()));
    assert!(!entries(&info, "areas").is_empty());
}
