//! What hyperfine's users type, and `--explain`.

use crate::*;
use serde_json::json;

#[test]
fn hooks_run_in_their_places_and_are_not_measured() {
    let Some(bench) = Bench::new() else { return };
    let hook = |letter| format!("{USUAL}; printf {letter} >>log");
    let hooks = ["--setup", &hook('s'), "--prepare", &hook('p'), "--cleanup", &hook('c')];
    let ran = bench.compare("-r 2 -e faults --json", &[&hooks[..], &["printf x >>log"]].concat());
    assert_within(&ran.expect(0).line("faults"), "value", 1.0..=500.0);
    assert_eq!(bench.read("log"), "spxpxpxc");
}

#[test]
fn a_hook_that_fails_is_named_and_cleanup_still_runs() {
    let Some(bench) = Bench::new() else { return };
    let words = ["--prepare", "exit 3", "--cleanup", "printf c >>log", "true"];
    bench.compare("-r 2", &words).expect(3).says("--prepare `exit 3` ended");
    assert_eq!(bench.read("log"), "c");
}

#[test]
fn each_value_of_a_parameter_is_a_command_with_its_own_name() {
    let Some(bench) = Bench::new() else { return };
    for parameter in ["-L n 1000,2000,3000", "-P n 1000 3000 -D 1000"] {
        let flags = format!("-r 3 -e faults --json -n with-{{n}} {parameter}");
        let ran = bench.compare(&flags, &["./known_work pages {n}"]).expect(0);
        let mut lines = test_support::json(&ran.stdout);
        lines.retain(|line| line["event"] == "faults");
        assert_eq!(lines.len(), 2, "{ran:#?}");
        for (line, pages) in lines.iter().zip([2000.0, 3000.0]) {
            assert_eq!(line["command"], format!("with-{pages}"));
            assert_eq!(line["parameters"], json!({"n": pages.to_string()}));
            assert_eq!(line["reference"], "with-1000");
            assert_within(line, "value", pages..=pages + 200.0);
        }
    }
    bench.compare("-n a -n a", &["true", "false"]).expect(2).says("two commands are called `a`");
    bench.compare("--output null", &["true"]).expect(2).says("--show-output");
    bench.compare("-L m 1,2", &["true {n}"]).expect(2).says("no command has {m}");
}

#[test]
fn markdown_has_a_row_for_each_measure_and_keeps_a_pipe_in_its_cell() {
    let Some(bench) = Bench::new() else { return };
    let commands = [USUAL, &format!("{A_FIFTH_MORE} | cat")];
    let ran = bench.compare("-r 5 -e faults --markdown", &commands).expect(0);
    let rows = Vec::from_iter(ran.stdout.lines().take_while(|line| line.starts_with('|')));
    assert_eq!(rows.len(), 2 + 2 * 3, "{ran:#?}");
    assert!(rows.iter().all(|row| row.replace("\\|", "").matches('|').count() == 9), "{ran:#?}");
    assert!(rows[7].contains("faults") && rows[7].contains("**+"), "{ran:#?}");
}

#[test]
fn explain_names_the_function_behind_a_count() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-r 5 -e faults --explain --json", &[USUAL, A_FIFTH_MORE]).expect(0);
    let first = &ran.line("faults")["functions"][0];
    assert!(first["library"] == "known_work" && first["event"] == "faults", "{ran:#?}");
    let grew = first["after"].as_f64().unwrap() - first["before"].as_f64().unwrap();
    assert!((400.0..600.0).contains(&grew), "{ran:#?}");
}

#[test]
fn explain_names_the_wait_behind_a_longer_run() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-r 5 -w 0 --explain", &["sleep 0.1", "sleep 0.6"]).expect(0);
    ran.says("[blocked: clock_nanosleep]");
}
