//! The tool as Fuchsia runs it. It stages only its own architecture's ids, and these are Intel's.

use fake_mtrace::FakeKernel;
use perfmon::{Capture, EventId, Model, Record};
use std::fs;
use std::path::Path;
use std::process::ExitCode;

const INSTRUCTIONS: EventId = EventId(0x1001);
const SAMPLED: &str =
    r#"{"group_name": "fixed", "event_name": "instructions_retired", "rate": 100}"#;

/// Runs two iterations of `events` in `dir`, and gives whether that succeeded, and the log.
fn run(kernel: &FakeKernel, dir: &Path, events: &str) -> (bool, String) {
    let dir = dir.display();
    let spec = format!(
        r#"{{"config_name": "t", "model_name": "skylake", "events": [{events}], "duration": 0,
            "num_iterations": 2, "buffer_size_in_mb": 1, "output_path_prefix": "{dir}/out",
            "session_result_spec_path": "{dir}/out.cpsession"}}"#
    );
    fs::write(format!("{dir}/spec"), spec).unwrap();
    let args =
        [format!("--spec-file={dir}/spec"), format!("--log-file={dir}/log"), "--quiet".into()];
    let status = perfmon::tool::cpuperf(args, || Ok(Box::new(kernel.connect())));
    assert_eq!((kernel.live_vmos(), kernel.complaints()), (0, vec![]));
    (status == ExitCode::SUCCESS, fs::read_to_string(format!("{dir}/log")).unwrap())
}

#[test]
fn a_run_saves_upstreams_files_and_the_details() {
    let (kernel, dir) = (FakeKernel::new(Model::Skylake, 2), tempfile::tempdir().unwrap());
    kernel.occur_in_each_run(1, INSTRUCTIONS, 250);
    let events = format!(r#"{SAMPLED}, {{"group_name": "linux", "event_name": "faults"}}"#);
    let (succeeded, log) = run(&kernel, dir.path(), &events);
    assert!(succeeded && log.contains("warning: linux:faults is unsupported: only Linux"), "{log}");

    let path = dir.path().join("out.cpsession");
    let keys = r#""config_name":"t","model_name":"skylake","num_iterations":2,"num_traces":2"#;
    let expected = format!(r#"{{{keys},"output_path_prefix":"{}/out"}}"#, dir.path().display());
    assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    assert_eq!(fs::metadata(dir.path().join("out.1.1.cpuperf")).unwrap().len(), 24 + 2 * 16 + 24);

    let capture = Capture::open(&path).unwrap();
    let file = capture.buffer(1, 1).unwrap();
    let last = file.reader().unwrap().last().unwrap().unwrap();
    assert_eq!(last.record, Record::Count { event: INSTRUCTIONS, count: 50 });
    let details = capture.details().unwrap().unwrap();
    let events = details.events.iter().map(|it| (it.id(), it.rate, it.unsupported.is_some()));
    assert_eq!(Vec::from_iter(events), [(Some(INSTRUCTIONS), 100, false), (None, 0, true)]);

    // Upstream's tool, run with the same prefix, would replace the buffers and leave the details.
    fs::copy(dir.path().join("out.1.0.cpuperf"), dir.path().join("out.0.0.cpuperf")).unwrap();
    assert_eq!(capture.details(), Ok(None));
}

#[test]
fn a_counter_that_can_wrap_is_reported_unless_a_timebase_reads_it() {
    let (kernel, dir) = (FakeKernel::new(Model::Skylake, 2), tempfile::tempdir().unwrap());
    let narrow = r#"{"group_name": "misc", "event_name": "memory_bytes_read"}"#;
    let wide = r#"{"group_name": "misc", "event_name": "active_gt_cycles"}"#;
    let timebase = SAMPLED.replace('}', r#", "flags": ["timebase"]}"#);
    let (succeeded, log) = run(&kernel, dir.path(), &format!("{timebase}, {narrow}"));
    assert!(succeeded && log.is_empty(), "{log}");

    let (_, log) = run(&kernel, dir.path(), &format!("{SAMPLED}, {narrow}, {wide}"));
    let warning = "misc:memory_bytes_read wraps unnoticed at 256 GiB";
    assert!(log.contains(warning) && !log.contains("active_gt"), "{log}");

    let [session, out, log] = ["out.cpsession", "text", "later"].map(|it| dir.path().join(it));
    let flags = [("session", &session), ("output-file", &out), ("log-file", &log)];
    perfmon::tool::cpuperf_print(flags.map(|(flag, path)| format!("--{flag}={}", path.display())));
    assert!(fs::read_to_string(log).unwrap().contains(warning));
}

#[test]
fn a_full_buffer_is_reported() {
    let (kernel, dir) = (FakeKernel::new(Model::Skylake, 2), tempfile::tempdir().unwrap());
    kernel.occur_in_each_run(1, INSTRUCTIONS, 100 * 70_000);
    let (succeeded, log) = run(&kernel, dir.path(), SAMPLED);
    assert!(succeeded && log.contains("iteration 1, trace 1: the buffer filled up"), "{log}");
    assert!(!log.contains("trace 0"), "{log}");
}

#[test]
fn a_buffer_that_cannot_be_saved_fails_the_run_and_keeps_the_iterations_before_it() {
    let (kernel, dir) = (FakeKernel::new(Model::Skylake, 2), tempfile::tempdir().unwrap());
    fs::create_dir(dir.path().join("out.1.1.cpuperf")).unwrap();
    let (succeeded, log) = run(&kernel, dir.path(), SAMPLED);
    assert!(!succeeded && log.contains("cannot write to") && log.contains("out.1.1"), "{log}");
    let capture = Capture::open(&dir.path().join("out.cpsession")).unwrap();
    assert_eq!(capture.result().num_iterations, 1);
}

#[test]
fn a_refused_event_is_named_with_its_line() {
    let (kernel, dir) = (FakeKernel::new(Model::Skylake, 2), tempfile::tempdir().unwrap());
    let events = r#"{"group_name": "misc", "event_name": "package_temperature", "rate": 5}"#;
    let (succeeded, log) = run(&kernel, dir.path(), events);
    assert!(!succeeded && log.contains("spec:1: misc:package_temperature: "), "{log}");
    assert!(!dir.path().join("out.cpsession").exists());
}
