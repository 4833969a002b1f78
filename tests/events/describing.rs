use super::*;
use test_support::{has_tracefs, has_unprivileged_perf};

fn list(words: &str) -> Vec<Value> {
    let scratch = Scratch::new();
    let mut list = cpuperf(&scratch, &format!("list --json {words}"));
    json(&output(list.args(["--event-file", VENDOR_FILE]), 0).0)
}

fn names(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["name"].as_str().unwrap()).collect()
}

#[test]
fn list_searches_names_aliases_and_descriptions() {
    assert_eq!(names(&list("LINUX_net*x")), ["Linux_net_rx", "Linux_net_tx"]);
    assert_eq!(names(&list("memused2")), ["Linux_meminfo_memused"]);
    assert_eq!(names(&list("vendor")), ["CLOCK.TICKS", "STALLS.MEMORY"]);
    let found = list("spent*waiting*memory");
    assert_eq!(found[0]["aliases"][0], "cpu/event=0xa3,umask=0x14,cmask=0x14/");
    let (out, err) = output(&mut cpuperf(&Scratch::new(), "list sofware"), 0);
    assert_eq!(out, "");
    assert_says(&err, "did you mean `software`?");
}

#[test]
fn list_marks_exactly_what_stat_then_counts() {
    let scratch = Scratch::new();
    let as_nobody = has_unprivileged_perf();
    for unprivileged in [false, as_nobody] {
        let tool =
            || if unprivileged { scratch.unprivileged(CPUPERF) } else { scratch.command(CPUPERF) };
        let mut listed = json(&output(tool().args(["list", "--json"]), 0).0);
        listed.retain(|line| ["software", "system"].contains(&line["section"].as_str().unwrap()));
        let events = names(&listed).join(",");
        let counted =
            json(&output(tool().args(["stat", "--json", "-e", &events, "sleep", "0.1"]), 0).1);
        assert_eq!(listed.len(), counted.len());
        for (listed, counted) in listed.iter().zip(counted) {
            assert_eq!(listed["available"], counted["value"].is_number(), "{listed} {counted}");
            assert!(listed["available"] == true || listed["reason"].is_string(), "{listed}");
        }
    }
}

#[test]
fn list_has_tracepoints_and_gators_xml() {
    if !has_tracefs() {
        return;
    }
    let found = list("syscalls:sys_enter_getppid");
    assert_eq!(
        (&found[0]["section"], &found[0]["available"]),
        (&"tracepoint".into(), &true.into())
    );

    let (xml, _) = output(&mut cpuperf(&Scratch::new(), "list --xml"), 0);
    let lines = Vec::from_iter(xml.lines());
    let [declaration, "<counters>", counters @ .., "</counters>"] = &lines[..] else {
        panic!("{xml}")
    };
    assert!(declaration.starts_with("<?xml version=\"1.0\""));
    for name in ["Linux_irq_irq", "Linux_cpu_wait_contention", "PERF_COUNT_SW_PAGE_FAULTS"] {
        let element = format!("  <counter name=\"{name}\"/>");
        assert_eq!(counters.iter().filter(|line| **line == element).count(), 1, "{xml}");
    }
}

#[test]
fn info_gives_a_fix_for_whatever_is_not_allowed() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = Scratch::new();
    let info = &json(&output(scratch.unprivileged(CPUPERF).args(["info", "--json"]), 0).0)[0];
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_says(info["uname"].as_str().unwrap(), release.trim());
    assert_eq!(info["unsupported"], Value::Null);
    let access = info["access"].as_array().unwrap();
    assert_eq!((&access[0]["name"], &access[0]["allowed"]), (&"user".into(), &true.into()));
    for line in access {
        assert_ne!(line["allowed"], line["fix"].is_string(), "{line}");
    }
}

#[test]
fn info_says_when_the_kernel_is_too_old() {
    let mut old = Command::new("setarch");
    old.env_remove("CPUPERF_SOCKET").args(["--uname-2.6", CPUPERF, "info"]);
    assert_says(&output(&mut old, 0).0, "is too old; use Linux 5.4 or later");
}
