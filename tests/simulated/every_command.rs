//! The commands that have no suite of their own here, on every machine.

use super::*;

const SPEC: &str = r#"{"config_name": "c", "duration": 1, "output_path_prefix": "out",
    "session_result_spec_path": "out.cpsession",
    "events": [{"group_name": "linux", "event_name": "cycles", "flags": ["user"]}]}"#;

#[test]
fn a_comparison_a_spec_and_a_recording_each_give_cycles() {
    for machine in Simulated::all().filter(|it| it.machine.ends_with("watchdog")) {
        let name = &machine.machine;
        std::fs::write(machine.scratch.join("a.cpspec"), SPEC).unwrap();
        assert_eq!(json(&machine.run("check --json a.cpspec").0)[0]["mode"], "tally", "{name}");
        machine.run("--spec-file=a.cpspec");
        let capture = cpuperf_profile::capture::read(&machine.scratch.join("out.cpsession"));
        assert!(capture.unwrap().facts.events[0].total > Some(0), "{name}");

        let changes = json(&machine.run("compare --json -r 3 -e cycles:u true true").0);
        assert!(line(&changes, "cycles:u")["change"].is_number(), "{name}");

        machine.run("record -e cycles:u -- WORK");
        assert!(json(&machine.run("report --json").0)[0]["samples"].as_u64() > Some(0), "{name}");
        assert!(machine.run("export --format csv").0.contains("cycles:u"), "{name}");
        assert!(machine.run("diff cpuperf.rec cpuperf.rec").0.contains("cycles:u"), "{name}");
    }
}
