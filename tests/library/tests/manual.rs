//! Each section of `docs/library.md`.

use perfmon::linux::launch::{Held, Run};
use perfmon::linux::metrics::Extent;
use perfmon::linux::{Catalog, Chooser, Counters, Listing, Scope, Setup, Stream, Tally};
use perfmon::{Capture, Config, EventFlags, Merged, Record, Session, Spec};
use std::error::Error;
use std::path::Path;
use test_support::{has_perf, has_root, has_tracefs, Scratch};

type Outcome = Result<(), Box<dyn Error>>;

#[test]
fn a_region_counts_the_tracepoints_of_a_pattern() -> Outcome {
    if !has_tracefs() {
        return Ok(());
    }
    let mut counters = Counters::open("syscalls:*_getppid")?;
    let region = counters.begin()?;
    (0..25).for_each(|_| assert_ne!(std::os::unix::process::parent_id(), u32::MAX));
    let counts = region.end()?;
    assert_eq!(f64::from(counts.value("syscalls:sys_exit_getppid")?), 25.0);
    Ok(())
}

#[test]
fn a_stream_follows_a_command_and_gives_a_metric() -> Outcome {
    if !has_root() {
        return Ok(());
    }
    let chooser = Chooser::from_env();
    let mut catalog = Catalog::new(&chooser);
    let mut events = catalog.events(&["minor-faults"])?;
    let selection = catalog.metrics(&["fault-rate"], &mut events, false)?;

    let program = Scratch::new();
    let words = [program.compile("known_work.c", &[]).into(), "pages".into(), "1000".into()];
    let command = Held::spawn(&words, [None; 3])?;
    let mut stream = Stream::new(chooser.connect()?);
    stream.stage(&Setup::new(events.clone(), Scope::Command(command.pid())))?;
    stream.start()?;
    let mut run = Run::new(Some(command), None)?;
    run.release()?;
    run.wait(None)?;
    stream.stop()?;
    let mut tally = Tally::new(&stream);
    tally.add(&stream.flush()?)?;
    let seconds = run.finish()?.elapsed.as_secs_f64();

    let counts = Vec::from_iter(tally.totals());
    let value = |place: usize| counts[place].value().map(f64::from).map_err(|why| why.to_string());
    assert!((1000.0..1500.0).contains(&value(0)?));
    let labels = Vec::from_iter(events.iter().map(|event| (&*event.label, event.group)));
    let rate = selection.computations(&labels)[0].compute(
        value,
        |place| Extent::of(&counts[place], false),
        seconds,
    )?;
    assert_eq!(rate, 1e9 * value(1)? / value(2)?);
    Ok(())
}

#[test]
fn a_catalog_says_what_can_be_counted() -> Outcome {
    if !has_perf() {
        return Ok(());
    }
    let mut catalog = Catalog::new(&Chooser::from_env());
    let mut entries = catalog.list(Listing::Events)?;
    entries.retain(|entry| entry.listed.name == "task-clock");
    catalog.judge(&mut entries)?;
    assert_eq!((&*entries[0].verdict.unit, &entries[0].verdict.refusal), ("ns", &None));
    assert!(catalog.describe()?.pmus.iter().any(|pmu| pmu.name == "software"));
    assert_eq!(catalog.access()?[0].refusal, None);
    Ok(())
}

#[test]
fn a_session_counts_on_every_cpu() -> Outcome {
    if !has_root() {
        return Ok(());
    }
    let mut controller = Chooser::from_env().connect()?;
    let mut config = Config::new();
    config.add(controller.resolve("cpu-clock")?.id, 0, EventFlags::empty())?;
    let mut session = Session::create(controller, 1, &config)?;
    session.start()?;
    session.stop()?;
    let counts = Merged::new(session.read()?).flatten();
    assert!(counts.filter(|it| matches!(it.record, Record::Count { count: 1.., .. })).count() > 0);
    Ok(())
}

#[test]
fn specs_and_saved_sessions_open() -> Outcome {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    Spec::read(
        &repository.join("examples/specs/intel-cache-misses.cpspec"),
        Some(perfmon::Model::Skylake),
    )?
    .check()?;
    let capture =
        Capture::open(&repository.join("tests/fixtures/released/capture/known.cpsession"))?;
    assert!(capture.buffer(0, 0)?.reader()?.count() > 0);
    Ok(())
}
