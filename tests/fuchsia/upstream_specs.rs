//! What upstream's users run on arm64: the tool, the controller, and a fake Cortex-A53.

use crate::{files_under, in_corpus, read};
use fake_mtrace::{FakeKernel, Hardware};
use perfmon::{Config, EventFlags, Group, Model, Record, Session, Spec};
use perfmon_controller::Machine;
use std::process::ExitCode;
use test_support::{json, output, Scratch};

const LACKING: [&str; 4] =
    ["inst_spec", "ttbr_write_retired", "l1d_cache_allocate", "l2d_cache_allocate"];

/// The events of upstream's trace categories `cpu:arch:l1_data`, `l2_data`, `instructions` and
/// `misc_memory`. The last of each is one that the core lacks.
const CATEGORIES: [[&str; 4]; 4] = [
    ["l1d_cache", "l1d_cache_refill", "l1d_tlb_refill", "l1d_cache_allocate"],
    ["l2d_cache", "l2d_cache_refill", "l2d_cache_wb", "l2d_cache_allocate"],
    ["ld_retired", "st_retired", "inst_retired", "inst_spec"],
    ["unaligned_ldst_retired", "mem_access", "memory_error", "ttbr_write_retired"],
];

/// On CPU 1 each event that the core has occurs as many times as its id.
fn cortex_a53() -> (Machine, FakeKernel) {
    let machine = Machine::usual(Model::Arm64, 2);
    let kernel = FakeKernel::with(machine.clone(), Hardware::of(Model::Arm64, 2));
    for event in Model::Arm64.events().filter(|event| !LACKING.contains(&event.name)) {
        kernel.occur_in_each_run(1, event.id, event.id.0.into());
    }
    (machine, kernel)
}

/// Runs a spec once, for no time, and holds its table and `cpuperf check` to `LACKING`.
fn run_and_check(text: &str) {
    let (scratch, (machine, kernel)) = (Scratch::new(), cortex_a53());
    let mut spec: serde_json::Value = json5::from_str(text).unwrap();
    (spec["duration"], spec["num_iterations"]) = (0.into(), 1.into());
    spec["output_path_prefix"] = scratch.join("out").to_str().into();
    spec["session_result_spec_path"] = scratch.join("out.cpsession").to_str().into();
    std::fs::write(scratch.join("spec"), spec.to_string()).unwrap();

    let args = [("spec-file", "spec"), ("log-file", "log")]
        .map(|(flag, file)| format!("--{flag}={}", scratch.join(file).display()));
    let mut table = Vec::new();
    let connect = || Ok(Box::new(kernel.connect()) as _);
    let status = perfmon::tool::cpuperf_on(machine, &mut table, args, connect);
    let log = read(scratch.join("log"));
    assert_eq!((status, kernel.complaints()), (ExitCode::SUCCESS, vec![]), "{log}");

    let table = String::from_utf8(table).unwrap().replace([' ', ','], "");
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split('|').skip(1).collect()).collect();
    let mut check = scratch.command(env!("CARGO_BIN_EXE_cpuperf"));
    let (checked, notes) = output(check.args(["check", "--json", "--model=armv8", "spec"]), 0);
    let events = Spec::parse(text.as_bytes(), Some(Model::Arm64)).unwrap().events;
    assert_eq!((rows.len(), rows[0].len()), (3, events.len()), "{table}");
    for (index, event) in events.iter().enumerate() {
        let (lacks, id) = (LACKING.contains(&&*event.name), event.id.unwrap().0.to_string());
        let cells = if lacks { ["unsupported"; 2] } else { ["0", &id] };
        assert_eq!((rows[0][index], [rows[1][index], rows[2][index]]), (&*event.name, cells));
        assert_eq!(
            json(&checked)[0]["events"][index]["unsupported"].is_string(),
            lacks,
            "{checked}"
        );
        let note = format!("{event} is unsupported: the Cortex-A53");
        assert_eq!([log.contains(&note), notes.contains(&note)], [lacks; 2], "{log}{notes}");
    }
}

#[test]
fn every_arm64_spec_of_upstreams_runs_and_prints_a_table() {
    let Some(specs) = in_corpus("cpspec") else { return };
    let is_arm64 = |path: &_| Spec::read(path, None).is_ok_and(|it| it.model == Model::Arm64);
    let specs: Vec<_> = files_under(specs).into_iter().filter(|path| is_arm64(path)).collect();
    assert!(specs.iter().any(|path| path.ends_with("arm64-instructions.cpspec")), "{specs:?}");
    specs.iter().for_each(|path| run_and_check(&read(path)));
}

#[test]
fn the_tool_calls_each_lacking_event_unsupported_and_counts_the_rest() {
    for names in CATEGORIES {
        let event = |name| format!(r#"{{"group_name": "arch", "event_name": "{name}"}}"#);
        run_and_check(&format!(r#"{{"events": [{}]}}"#, names.map(event).join(",")));
    }
}

#[test]
fn a_client_that_sends_a_lacking_event_gets_the_others_and_no_false_zero() {
    for names in CATEGORIES {
        let ids = names.map(|name| Model::Arm64.event_named(Group::Arch, name).unwrap().id);
        let mut config = Config::new();
        ids.iter().for_each(|&id| config.add(id, 0, EventFlags::OS | EventFlags::USER).unwrap());
        let mut session = Session::create(Box::new(cortex_a53().1.connect()), 1, &config).unwrap();
        session.start().and(session.stop()).unwrap();
        let records = session.read().unwrap().remove(1).skip(1).map(|it| it.unwrap().record);
        let counts = ids.map(|event| Record::Count { event, count: event.0.into() });
        assert_eq!(Vec::from_iter(records), counts[..3]);
    }
}
