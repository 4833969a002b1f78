//! The tool as Fuchsia runs it, on a Skylake.

use fake_mtrace::{FakeKernel, Hardware};
use perfmon::{Capture, Config, EventFlags, EventId, Model, Reader, Record, Session};
use perfmon_controller::Machine;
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
    let machine = Machine::usual(Model::Skylake, 2);
    let connect = || Ok(Box::new(kernel.connect()) as _);
    let status = perfmon::tool::cpuperf_on(machine, &mut std::io::sink(), args, connect);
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

#[test]
fn a_false_tick_after_a_full_buffer_is_left_out_and_reported_by_each_reader() {
    let (kernel, dir) = (FakeKernel::new(Model::Skylake, 2), tempfile::tempdir().unwrap());
    let [references, misses] = [EventId(0x803), EventId(0x804)];
    // The second programmable counter overflows when there is no room left.
    let mut filling = Config::new();
    [references, misses].iter().for_each(|&id| filling.add(id, 1, EventFlags::OS).unwrap());
    let mut session = Session::create(Box::new(kernel.connect()), 1, &filling).unwrap();
    session.start().unwrap();
    kernel.occur(1, misses, 1000);
    drop(session);

    kernel.occur_in_each_run(1, references, 250);
    let events = r#"{"group_name": "arch", "event_name": "llc_references", "rate": 100},
                    {"group_name": "arch", "event_name": "llc_misses"}"#;
    let (succeeded, log) = run(&kernel, dir.path(), events);
    let warning = "iteration 0, trace 1: arch:llc_misses: 1 tick(s) that the config cannot have";
    assert!(succeeded && log.contains(warning) && log.lines().count() == 1, "{log}");

    let [session, out, log] = ["out.cpsession", "text", "later"].map(|it| dir.path().join(it));
    let file = Capture::open(&session).unwrap().buffer(0, 1).unwrap();
    let ticks = |reader: Reader<'_>| -> Vec<_> {
        let event = |it| if let Record::Tick { event } = it { Some(event) } else { None };
        reader.filter_map(|entry| event(entry.unwrap().record)).collect()
    };
    let reader = file.reader().unwrap();
    assert_eq!(ticks(Reader::new(1, reader.bytes()).unwrap()), [references, misses, references]);
    assert_eq!((reader.false_ticks(), ticks(reader)), (vec![misses], vec![references; 2]));

    let flags = [("session", &session), ("output-file", &out), ("log-file", &log)];
    perfmon::tool::cpuperf_print(flags.map(|(flag, path)| format!("--{flag}={}", path.display())));
    assert!(fs::read_to_string(log).unwrap().contains(warning));
    assert!(!fs::read_to_string(out).unwrap().contains("Tick: Event 0x804"));
}

#[test]
fn an_event_that_the_machine_has_no_counter_for_is_unsupported_and_the_rest_are_counted() {
    let hardware = Hardware { misc: 0, ..Hardware::of(Model::Skylake, 2) };
    let kernel = FakeKernel::with(Machine::new(Some(Model::Skylake), 2), hardware);
    let misc = r#"{"group_name": "misc", "event_name": "package_temperature"}"#;
    let dir = tempfile::tempdir().unwrap();
    let (succeeded, log) = run(&kernel, dir.path(), &format!("{SAMPLED}, {misc}"));
    assert!(
        succeeded && log.contains("misc:package_temperature is unsupported: this CPU"),
        "{log}"
    );
}
