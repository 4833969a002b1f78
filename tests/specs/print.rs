use crate::{known, patch, PRINT};
use std::fs;
use test_support::output;

const SESSION: &str = "--session=known.cpsession";
const EXPECTED: &str = include_str!("../fixtures/released/capture/known.txt");

#[test]
fn every_kind_of_record_prints_as_upstream_prints_it() {
    let dir = known();
    assert_eq!(output(dir.command(PRINT).arg(SESSION), 0), (EXPECTED.into(), String::new()));
    let to_file = [SESSION, "--output-format=raw", "--output-file=out"];
    assert_eq!(output(dir.command(PRINT).args(to_file), 0).0, "");
    assert_eq!(fs::read_to_string(dir.join("out")).unwrap(), EXPECTED);
}

#[test]
fn damage_is_located_and_the_rest_is_printed() {
    let dir = known();
    patch(dir.join("known.0.0.cpuperf"), 0x38, &[9]);
    let (out, err) = output(dir.command(PRINT).arg(SESSION), 1);
    assert!(err.contains("known.0.0.cpuperf") && err.contains("offset 0x38"), "{err}");
    let (damage, next) = (EXPECTED.find("0038").unwrap(), EXPECTED.find("\nTrace 1").unwrap());
    assert_eq!(out, [&EXPECTED[..damage], &EXPECTED[next..]].concat());
}

#[test]
fn a_buffer_that_claims_too_much_or_is_missing_fails() {
    let dir = known();
    patch(dir.join("known.0.1.cpuperf"), 16, &[0xff; 8]);
    fs::remove_file(dir.join("known.0.2.cpuperf")).unwrap();
    let (_, err) = output(dir.command(PRINT).arg(SESSION), 1);
    assert!(err.contains("promises 18446744073709551615 bytes"), "{err}");
    assert!(err.contains("known.0.2.cpuperf: cannot read it"), "{err}");
}

#[test]
fn what_a_header_admits_is_a_warning_that_follows_the_logging_flags() {
    let dir = known();
    patch(dir.join("known.0.1.cpuperf"), 4, &[3]);
    let log = |flags: &[&str]| output(dir.command(PRINT).arg(SESSION).args(flags), 0).1;
    let warnings = log(&["--quiet"]);
    assert!(warnings.contains("trace 1: the buffer filled up"), "{warnings}");
    assert!(warnings.contains("trace 1: the counters were off"), "{warnings}");
    for silent in [&["--quiet=2", "--verbose"][..], &["--severity=ERROR"], &["--log-file=log"]] {
        assert_eq!(log(silent), "");
    }
    assert_eq!(fs::read_to_string(dir.join("log")).unwrap(), warnings);
    output(dir.command(PRINT).args([SESSION, "--log-file=/dev/full"]), 1);
}

#[test]
fn bad_usage_and_a_failed_write_end_with_status_1() {
    let dir = known();
    for (args, message) in [
        (&[][..], "give --session=FILE"),
        (&["known.cpsession"], "try --session=FILE"),
        (&["--sesion=known.cpsession"], "try --session"),
        (&[SESSION, "--output-format=csv"], "the only one is raw"),
        (&[SESSION, "--quiet=x"], "is not a level"),
        (&[SESSION, "--output-file=/dev/full"], "cannot write to /dev/full"),
        (&["--session=known.events.json"], "known.events.json:2: "),
    ] {
        let (_, err) = output(dir.command(PRINT).args(args), 1);
        assert!(err.contains(message), "{args:?}: {err}");
    }
}
