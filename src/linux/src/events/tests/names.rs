use super::*;

fn with_tracefs(tree: Tree, place: &str) -> Tree {
    for (path, id) in [
        ("irq/irq_handler_exit", "101"),
        ("irq/softirq_exit", "102"),
        ("sched/sched_switch", "103"),
        ("syscalls/sys_enter_read", "104"),
        ("probe_sh/main", "105"),
    ] {
        tree.file(&format!("{place}/events/{path}/id"), id);
    }
    tree.file(&format!("{place}/uprobe_events"), "p:probe_sh/main /bin/sh:0x1000");
    tree
}

#[test]
fn tracepoints_come_from_either_place() {
    for place in ["sys/kernel/tracing", "sys/kernel/debug/tracing"] {
        let tree = with_tracefs(trees::rk3399(), place);
        tree.opens(&[
            ("sched:sched_switch", "2:0x67@*"),
            ("Linux_irq_irq", "2:0x65@*"),
            ("Linux_irq_softirq", "2:0x66@*"),
            ("Linux_sched_switch", "2:0x67@*"),
            ("ARMv8_Cortex_A72_switch", "2:0x67@4-5"),
        ]);
        assert_eq!(class(&tree.event("sched:sched_switch")), Class::InKernel);
        assert_eq!(class(&tree.event("syscalls:sys_enter_read")), Class::Software);
        assert_eq!(class(&tree.event("probe_sh:main")), Class::Software);
        for slip in ["sched:sched_swtich", "shced:sched_switch"] {
            tree.refuses(Status::NOT_FOUND, &[(slip, "`sched:sched_switch`?")]);
        }
    }
    trees::rk3399().refuses(Status::NOT_SUPPORTED, &[("sched:sched_switch", "mount -t tracefs")]);
}

#[test]
fn software_events_and_tracepoints_read_no_pmu() {
    let tree = with_tracefs(trees::skylake(), "sys/kernel/tracing");
    let mut resolver = tree.resolver();
    for name in ["task-clock", "cs/period=9/", "sched:sched_switch", "Linux_net_rx"] {
        resolver.resolve(name).unwrap();
    }
    assert!(!resolver.machine.has_read_pmus());
    resolver.resolve("cycles").unwrap();
    assert!(resolver.machine.has_read_pmus());
}

#[test]
fn slips_get_a_suggestion() {
    trees::skylake().refuses(
        Status::NOT_FOUND,
        &[
            ("page-fault", "`page-faults`?"),
            ("cylces", "`cycles`?"),
            ("task_clock", "`task-clock`?"),
            ("instr", "`instructions`?"),
            ("L1-dcache-load-mises", "`L1-dcache-load-misses`?"),
            ("Linux_net_rxx", "`Linux_net_rx`?"),
            ("zebra", "cpuperf list"),
        ],
    );
}

#[test]
fn wrong_names_cannot_keep_a_resolver_busy() {
    let tree = trees::skylake();
    tree.file("proc/diskstats", "8 0 sda 1 0 1 0 1 0 1 0 0 0 0");
    let mut resolver = tree.resolver();
    let mut fixes = || ["diskstat_sda_reads", "cpu/umsak=1/"].map(|name| resolver.resolve(name));
    let first = fixes().map(|resolved| resolved.unwrap_err().fix);
    assert_eq!(first, ["did you mean `diskstats_sda_reads`?", "did you mean `umask`?"]);
    // Were the candidates read for each name, there would now be none.
    drop(tree);
    assert_eq!(fixes().map(|resolved| resolved.unwrap_err().fix), first);

    let long = "a".repeat(1000);
    assert_eq!(crate::nearest_name(&long, [format!("{long}b")]), None);
}

#[test]
fn no_name_leads_out_of_its_directory() {
    let tree = with_tracefs(trees::skylake(), "sys/kernel/tracing");
    // Each of these would resolve if its name were joined to a path.
    tree.file("sys/kernel/tracing/id", "7").file("sys/kernel/id", "7");
    tree.file("sys/kernel/tracing/events/sched/id", "7").file("sys/bus/event_source/type", "7");
    for name in ["..:.", "..:..", "sched:.", "sched:", "../config=1/", "cpu/../type/", "cpu/../"] {
        let status = tree.refusal(name).status;
        assert!([Status::NOT_FOUND, Status::INVALID_ARGS].contains(&status), "{name}");
    }
}

#[test]
fn pmus_that_take_addresses_or_ids_are_refused() {
    for pmu in ["kprobe", "uprobe", "breakpoint", "tracepoint", "software", "ibs_op"] {
        let (by_terms, by_slot) = (format!("{pmu}/config1=4096/"), format!("{pmu}_cnt0:1"));
        let cases = [(&*by_terms, "no counters"), (&*by_slot, "no counters")];
        trees::zen().refuses(Status::NOT_SUPPORTED, &cases);
    }
}

#[test]
fn no_listed_name_is_wrong() {
    use trees::*;
    for tree in [skylake(), alder_lake(), zen(), rk3399(), neoverse(), cci_400()] {
        let mut resolver = tree.resolver();
        for listed in resolver.machine.events() {
            if let Err(refusal) = resolver.resolve(&listed.name.replace('?', "1")) {
                assert_eq!(refusal.status, Status::NOT_SUPPORTED, "{}: {refusal}", listed.name);
            }
        }
    }
}

#[test]
fn no_short_name_panics() {
    const PIECES: [&str; 9] = ["cpu", "/", ":", "=", "é", "_cnt0", "r", "l1d-", ","];
    let tree = trees::cci_400();
    let mut resolver = tree.resolver();
    for code in (0..9usize.pow(4)).step_by(3) {
        let name: String = (0..4).map(|digit| PIECES[code / 9usize.pow(digit) % 9]).collect();
        if let Err(refusal) = resolver.resolve(&name) {
            assert!(!refusal.cause.is_empty(), "{name}");
        }
    }
}
