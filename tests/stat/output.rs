//! The three formats, and writes that fail.

use crate::{Bench, Ran};
use std::collections::HashMap;
use std::fs::File;

fn csv_rows(text: &str, separator: u8) -> Vec<HashMap<String, String>> {
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn the_table_is_aligned_and_plain() {
    let Some(bench) = Bench::own() else { return };
    let ran = bench.run("-e task-clock,page-faults ./known_work pages 5000").expect(0);
    let ran =
        ran.says("Counts for ./known_work pages 5000").says("CPUs used").says(" ms ").says(" 5,");
    let column = |event| ran.stderr.lines().find_map(|line| line.find(event)).unwrap();
    assert_eq!(column("task-clock"), column("page-faults"));
    assert!(!ran.stderr.contains('\x1b') && !ran.stderr.contains(" \n"), "{ran:#?}");
}

#[test]
fn csv_has_one_header_and_the_same_columns_in_every_mode() {
    let Some(bench) = Bench::own() else { return };
    for mode in ["", "-I 20", "-A", "--per-thread"] {
        let ran =
            bench.run(&format!("--csv {mode} -e faults:u ./known_work bursts 5000")).expect(0);
        assert_eq!(
            ran.stderr.lines().next().unwrap(),
            "event,value,unit,time,cpu,core_type,thread,name,with_descendants,running,elapsed,\
             kind,system_wide,reason,caveats,notes,runs,spread,low,high,min,max,service,cgroup,node,socket,die,core,matched"
        );
        let rows = csv_rows(&ran.stderr, b',');
        assert!(rows.iter().all(|row| row["event"] == "faults:u"));
        assert!(rows.iter().all(|row| crate::ran_throughout(row["running"].parse().unwrap())));
        crate::assert_near(
            rows.iter().map(|row| row["value"].parse::<i64>().unwrap()).sum(),
            5100,
            100,
        );
    }
    let ran = bench.run("-x ; -o - -e faults true").expect(0);
    assert_eq!(csv_rows(&ran.stdout, b';')[0]["event"], "faults");
}

#[test]
fn thread_names_stay_text() {
    let Some(bench) = Bench::own() else { return };
    let run = |format: &str| {
        let mut stat = bench.stat(&format!("{format} --per-thread -e faults ./known_work pages 1"));
        Ran::from(stat.env("WORKER_NAME", "=\x1b[2J\n\",").output().unwrap()).expect(0)
    };
    assert!(!run("").says(r#"=\u{1b}[2J\n",-1"#).stderr.contains('\x1b'));
    assert!(run("--json").json().iter().any(|line| line["name"] == "=\x1b[2J\n\",-1"));
    let rows = csv_rows(&run("--csv").stderr, b',');
    assert!(rows.iter().any(|row| row["name"] == r#"'=\u{1b}[2J\n",-1"#), "{rows:?}");
}

#[test]
fn a_failed_write_is_a_failure() {
    let Some(bench) = Bench::own() else { return };
    for format in ["", "--json", "--csv", "-I 10"] {
        bench.run(&format!("{format} -o /dev/full sleep 0.05")).expect(125).says("/dev/full");
    }
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(bench.stat("true").stderr(full).status().unwrap().code(), Some(125));

    bench.run("-o absent/counts touch ran").expect(125).says("absent/counts");
    assert!(!bench.scratch.join("ran").exists());
}

#[test]
fn a_closed_pipe_is_quiet_and_spares_the_command() {
    let Some(bench) = Bench::own() else { return };
    let (reader, writer) = std::io::pipe().unwrap();

    drop(reader);
    // Another test's fork may hold a copy for a moment.
    crate::wait_until("the pipe is closed", || std::io::Write::write(&mut &writer, b"x").is_err());
    let mut stat = bench.stat("--csv -I 10 -o - sh -c");
    let ran = Ran::from(stat.arg("sleep 0.1; touch done").stdout(writer).output().unwrap());
    assert_eq!(ran.expect(141).stderr, "");
    assert!(bench.scratch.join("done").exists());
}

#[test]
fn bad_usage_leaves_an_earlier_file_alone() {
    let bench = Bench::new(false);
    std::fs::write(bench.scratch.join("counts"), "earlier").unwrap();
    bench.run("-o counts -e no-such-event true").expect(2);
    assert_eq!(std::fs::read_to_string(bench.scratch.join("counts")).unwrap(), "earlier");
}
