//! `--save` and `--baseline`.

use crate::*;

const VERSION_1: &str = include_str!("../fixtures/released/baseline-1.json");

fn against(bench: &Bench, file: &str, flags: &str) -> Ran {
    std::fs::write(bench.0.join("saved"), file).unwrap();
    bench.compare(&format!("-r 3 --json --baseline saved {flags}"), &[USUAL])
}

#[test]
fn saved_runs_stand_in_for_the_first_command() {
    let Some(bench) = Bench::new() else { return };
    bench.compare("-r 5 -e faults --save saved", &[USUAL, A_FIFTH_MORE]).expect(0);
    let gate =
        |command| bench.compare("-r 5 -e faults --baseline saved --fail-above 5", &[command]);
    let ran = gate(A_FIFTH_MORE).expect(0).says("from the baseline");
    assert!(!ran.stdout.contains("machine differs"), "{ran:#?}");
    gate("./known_work pages 3001").expect(1).says("compared with the first there");
}

#[test]
fn a_shell_that_the_baseline_had_is_no_change() {
    let Some(bench) = Bench::new() else { return };
    let small = "./known_work pages 100";
    bench.compare("-r 5 -e faults --save with", &[small, "true | true"]).expect(0);
    let ran = bench.compare("-r 5 -e faults --json --baseline with", &[small]).expect(0);
    assert_within(&ran.line("faults"), "change", -0.1..=0.1);

    bench.compare("-r 3 -e faults --save without", &[small]).expect(0);
    let ran = bench.compare("-r 3 -e faults --baseline without", &[small, "true | true"]);
    ran.expect(0).says("the baseline ran without a shell");
}

#[test]
fn the_report_never_replaces_saved_runs() {
    let Some(bench) = Bench::new() else { return };
    against(&bench, VERSION_1, "-o ./saved").expect(2).says("another name");
    assert_eq!(bench.read("saved"), VERSION_1);
    bench.compare("-r 3 --save new -o ./new", &[USUAL]).expect(2).says("another name");
}

#[test]
fn version_1_is_read_and_its_machine_is_noticed() {
    let Some(bench) = Bench::new() else { return };
    for file in [VERSION_1.into(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
        let ran = against(&bench, &file, "-e page-faults:u").expect(0).says("host was board");
        let line = ran.line("page-faults:u");
        assert_eq!(line["reference_value"], 1250.0);
        assert_within(&line, "change", 1.0..=1.1);
    }
}

#[test]
fn what_the_baseline_did_not_count_alike_is_not_judged() {
    let Some(bench) = Bench::new() else { return };
    against(&bench, VERSION_1, "--fail-above 5 -e minor-faults").expect(125).says("lacks it");
    against(&bench, VERSION_1, "--fail-above 5 -e faults:u").expect(125).says("only one side");
}

#[test]
fn a_wrong_file_is_refused_with_the_cause() {
    let Some(bench) = Bench::new() else { return };
    for (file, cause) in [
        (VERSION_1.replace("\"version\": 1", "\"version\": 2"), "newer cpuperf"),
        (VERSION_1.replace("1249", "1e300"), "value beyond"),
        (VERSION_1[..200].into(), "EOF"),
        (r#"{"format":"cpuperf-compare","version":1,"machine":{},"commands":[]}"#.into(), "no com"),
        ("[".repeat(100_000), "--save"),
        (VERSION_1.replace("\"it was scaled\"", &["\"a\""; 101].join(",")), "100 caveats"),
        (VERSION_1.replace("1249", &("0,".repeat(1_500_000) + "0")), "1500000 values"),
        (VERSION_1.replace("{ \"name", &(r#"["","",[]],"#.repeat(20_000) + "{ \"name")), "quotes"),
    ] {
        against(&bench, &file, "-w 0").expect(2).says(cause);
    }
    bench.compare("--baseline /dev/zero", &[USUAL]).expect(2).says("larger than 16 MiB");
}
