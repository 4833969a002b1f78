//! Records that come from no session, on a host that is made up, into a sink that is no file.

use super::Symbolizer;
use crate::model::*;
use crate::source::{self, *};
use perfmon::buffer::{self, FileId, Mapping, ThreadChange};
use perfmon::gap::Kind;
use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::{BufRead, Cursor, Write};
use std::path::PathBuf;
use std::rc::Rc;

const PID: u32 = 7;
const KERNEL: u64 = 0xffff_8000_0000_0000;

#[derive(Default)]
struct MadeUp {
    now: Rc<Cell<u64>>,
    /// What `PID` has mapped now, if it is running.
    mappings: Option<Vec<(&'static str, u64)>>,
    command: Option<&'static str>,
    perf_map: Option<PathBuf>,
    module: RefCell<&'static str>,
}

impl Host for MadeUp {
    fn now(&self) -> u64 {
        self.now.get()
    }

    fn process(&self, _: u32, _: u64) -> Result<Option<Running>, String> {
        let running = |&(path, start): &(&str, u64)| {
            let Mapping { length, offset, file, .. } = library("", start);
            RunningMapping { start, length, offset, file, path: path.into() }
        };
        Ok(self.mappings.as_ref().map(|mappings| Running {
            at: self.now(),
            parent: Some(1),
            threads: vec![(PID, "app".into())],
            mappings: mappings.iter().map(running).collect(),
        }))
    }

    fn mappings(&self, pid: u32) -> Vec<RunningMapping> {
        self.process(pid, 0).unwrap().map(|it| it.mappings).unwrap_or_default()
    }

    fn command(&self, _: u32) -> Option<Command> {
        Some(Command {
            name: "app".into(),
            arguments: vec![self.command?.into()],
            cgroup: "/g".into(),
        })
    }

    fn mapped_file(
        &self,
        mapping: &Mapping<'_>,
        _: u64,
        _: &mut dyn Iterator<Item = u32>,
    ) -> Option<FileRef> {
        let path = PathBuf::from(str::from_utf8(mapping.path).unwrap());
        Some(FileRef { stamp: Stamp::of(&path.metadata().ok()?), paths: vec![path], root: None })
    }

    fn perf_map(&self, _: u32, _: Option<u64>) -> Option<PerfMapFinder> {
        let (path, now) = (self.perf_map.clone()?, self.now.clone());
        Some(Box::new(move || Some((File::open(&path).ok()?, now.get()))))
    }

    fn kernel_symbols(&self) -> Option<Box<dyn BufRead>> {
        let module = self.module.borrow();
        let list = format!(
            "ffff800000000000 T core\nffff800000000100 T _etext\n\
             ffff800000009000 t in_{module}\t[{module}]\nffff800000009100 t end\t[{module}]\n"
        );
        Some(Box::new(Cursor::new(list)))
    }

    fn kernel_modules(&self) -> String {
        self.module.borrow().to_string()
    }
}

/// A page of a file that does not exist, and so names its addresses `FILE+OFFSET`.
fn library(path: &'static str, start: u64) -> Mapping<'static> {
    let file = FileId::Inode { major: 1, minor: 1, inode: u64::from(!path.starts_with("//")) };
    Mapping { pid: PID, start, length: 0x1000, offset: 0, file, path: path.as_bytes() }
}

fn map(path: &'static str, start: u64) -> Record<'static> {
    Record::Mapping(library(path, start))
}

fn change(change: ThreadChange<'static>) -> Record<'static> {
    Record::Thread(buffer::Thread { pid: PID, tid: PID, change })
}

fn exec() -> Record<'static> {
    change(ThreadChange::Exec(b"app"))
}

fn at(pc: u64) -> Record<'static> {
    Record::Sample(source::Sample::new(0, PID, PID, 0, Location::Pc(pc)))
}

struct Rig {
    host: MadeUp,
    symbolizer: Symbolizer<Profile>,
}

impl Rig {
    fn new(host: MadeUp) -> Self {
        let events = vec![Event::new("clock", "ns", Attribution::Sampled)];
        let facts = Facts { events, rate: Some(Rate::Period(100)), ..Facts::default() };
        Self { symbolizer: Symbolizer::new(Profile::new(facts), 0, &host), host }
    }

    /// Adds a batch, which is read at `now`.
    fn add<'a>(&mut self, now: u64, records: impl IntoIterator<Item = (u64, Record<'a>)>) {
        let mut batch = Batch::default();
        for (time, record) in records {
            match record {
                Record::Sample(sample) => _ = batch.push_sample(time, sample, &[100]),
                record => batch.push(time, record),
            }
        }
        self.host.now.set(now);
        self.symbolizer.add(&batch, &self.host);
    }

    /// Each sample's innermost function.
    fn names(&self) -> Vec<&str> {
        let profile = self.symbolizer.sink();
        let frames = profile.samples().map(|(sample, _)| profile.stacks[sample.stack].frame);
        frames.map(|frame| &*profile.functions[profile.frames[frame].function].name).collect()
    }

    fn amount(&self, kind: Kind) -> Option<u64> {
        self.symbolizer.gaps().into_iter().find(|gap| gap.kind == kind)?.amount
    }
}

#[inline(never)]
fn landmark() -> u64 {
    std::hint::black_box(landmark as fn() -> u64 as usize as u64)
}

#[test]
fn a_file_names_its_code_wherever_it_is_mapped() {
    let address = landmark();
    let maps = procfs::process::Process::myself().unwrap().maps().unwrap();
    let text = maps.iter().find(|it| (it.address.0..it.address.1).contains(&address)).unwrap();
    let (within, length) = (address - text.address.0, text.address.1 - text.address.0);
    let ours = |start| Mapping { length, offset: text.offset, ..library("/proc/self/exe", start) };

    let mut rig = Rig::new(MadeUp::default());
    let (user, kernel) = (Record::Mapping(ours(0x1000)), Record::KernelMapping(ours(KERNEL)));
    rig.add(9, (1..).zip([exec(), user, kernel, at(0x1000 + within), at(KERNEL + within), at(8)]));
    let name = "cpuperf_profile::symbolize::tests::landmark";
    assert_eq!(rig.names(), [name, name, "0x8"]);
    assert_eq!(rig.amount(Kind::Unmapped), Some(1));

    let profile = rig.symbolizer.sink();
    let frame = profile.frames[profile.stacks[profile.samples().next().unwrap().0.stack].frame];
    assert_eq!((frame.address, frame.kind), (Some(text.offset + within), FrameKind::Native));
    let library = &profile.libraries[profile.functions[frame.function].library];
    assert!(library.link_address(text.offset + within).is_some(), "{library:?}");
}

#[test]
fn an_address_has_the_name_that_it_had_at_the_time() {
    let mut rig = Rig::new(MadeUp::default());
    rig.add(9, (1..).zip([exec(), map("/a", 0x1000), at(0x1010), map("/b", 0x1000), at(0x1010)]));
    rig.add(19, (11..).zip([exec(), map("/c", 0x5000), at(0x1010)]));
    assert_eq!(rig.names(), ["a+0x10", "b+0x10", "0x1010"]);
}

#[test]
fn what_the_host_saw_is_not_believed_of_a_time_before_it_was_mapped() {
    let mappings = Some(vec![("/old", 0x1000), ("/new", 0x2000)]);
    let mut rig = Rig::new(MadeUp { mappings, ..MadeUp::default() });
    rig.host.now.set(5);
    rig.symbolizer.add_running(PID, &rig.host);
    rig.add(9, (1..).zip([at(0x1010), at(0x2010), map("/new", 0x2000), at(0x2010)]));
    assert_eq!(rig.names(), ["old+0x10", "0x2010", "new+0x10"]);
}

#[test]
fn code_that_moved_in_with_no_record_does_not_get_the_old_names() {
    let mut rig = Rig::new(MadeUp::default());
    rig.add(9, (1..).zip([exec(), map("/kept", 0x1000), map("/unloaded", 0x2000), at(0x2010)]));
    rig.host.mappings = Some(vec![("/kept", 0x1000), ("/moved", 0x2000), ("/too", 0x3000)]);
    rig.add(19, (11..).zip([at(0x1010), at(0x2010), map("/brief", 0x3000), at(0x3010)]));
    rig.add(29, [(15, at(0x2010)), (21, at(0x2010)), (22, at(0x3010))]);
    let names =
        ["unloaded+0x10", "kept+0x10", "0x2010", "0x3010", "0x2010", "moved+0x10", "too+0x10"];
    assert_eq!((rig.names(), rig.amount(Kind::LostMappings)), (names.into(), Some(3)));
}

#[test]
fn after_lost_records_only_what_the_host_confirms_is_named() {
    let mappings = Some(vec![("/kept", 0x1000), ("/usurper", 0x2000)]);
    let mut rig = Rig::new(MadeUp::default());
    rig.add(9, (1..).zip([exec(), map("/kept", 0x1000), map("/ousted", 0x2000), at(0x2010)]));
    rig.host.mappings = mappings;
    // Word of a loss comes only after the samples that it puts in doubt.
    rig.add(19, (11..).zip([at(0x1010), at(0x2010), Record::TrackingLost]));
    rig.add(29, [(15, at(0x2010)), (21, at(0x2010))]);
    assert_eq!(rig.names(), ["ousted+0x10", "kept+0x10", "0x2010", "0x2010", "usurper+0x10"]);
    assert_eq!(rig.amount(Kind::LostMappings), Some(2));
}

#[test]
fn a_modules_addresses_are_not_named_while_modules_change() {
    let mut rig = Rig::new(MadeUp { module: "one".into(), ..MadeUp::default() });
    let both = |time| [(time, at(KERNEL + 1)), (time, at(KERNEL + 0x9001))];
    rig.add(9, both(1));
    rig.host.module.replace("two");
    rig.add(19, both(11));
    rig.add(29, both(21));
    assert_eq!(rig.names(), ["core", "in_one", "core", "0xffff800000009001", "core", "in_two"]);
    assert_eq!(rig.amount(Kind::ModulesChanged), Some(1));
}

#[test]
fn a_command_line_is_kept_unless_the_process_had_begun_another_program() {
    for (next_exec, expected) in [(8, &[][..]), (12, &["./app -x"])] {
        let mut rig = Rig::new(MadeUp { command: Some("./app -x"), ..MadeUp::default() });
        rig.add(9, (1..).zip([exec(), at(0)]));
        rig.add(19, [(next_exec, exec())]);
        let (_, process) = rig.symbolizer.sink().processes.iter().next().unwrap();
        assert_eq!(process.command_line, expected);
        assert_eq!((process.started, process.ended), (Some(1), Some(next_exec)));
    }
}

#[test]
fn only_a_thread_that_lived_less_than_a_period_is_brief() {
    for (end, brief) in [(60, (1, 50)), (459, (0, 0))] {
        let mut rig = Rig::new(MadeUp::default());
        rig.add(999, [(10, exec()), (end, change(ThreadChange::Exited))]);
        let facts = &rig.symbolizer.sink().facts;
        assert_eq!((facts.observed.brief_threads, facts.observed.brief_time), brief);
        assert_eq!((facts.threads_ended, facts.threads_unsampled), (1, 1));
    }
}

/// A process with generated code at 0x1000, and its perf map.
fn jit() -> (Rig, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut rig = Rig::new(MadeUp { perf_map: Some(file.path().into()), ..MadeUp::default() });
    rig.add(3, [(1, exec()), (2, map("//anon", 0x1000))]);
    (rig, file)
}

#[test]
fn a_reused_address_has_no_name_while_either_could_be_right() {
    let (mut rig, mut file) = jit();
    writeln!(file, "1000 10 first\n1010 10 steady").unwrap();
    rig.add(9, [(5, at(0x1001))]);
    writeln!(file, "1000 8 second").unwrap();
    rig.add(19, [(15, at(0x1001)), (16, at(0x1011))]);
    rig.add(29, [(25, at(0x1001))]);
    assert_eq!(rig.names(), ["first", "0x1001", "steady", "second"]);
    assert_eq!(rig.amount(Kind::ReusedJitCode), Some(1));
}

#[test]
fn functions_of_one_name_are_said_to_share_a_row_and_tiers_are_not() {
    let (mut rig, mut file) = jit();
    writeln!(file, "1000 10 JS:~run /m.js:1:1\n1010 10 JS:*run /m.js:1:1").unwrap();
    writeln!(file, "1020 10 JS:*run /m.js:9:1").unwrap();
    let is_said = |rig: &Rig| rig.symbolizer.gaps().iter().any(|it| it.kind == Kind::Namesakes);
    rig.add(9, [(5, at(0x1001)), (6, at(0x1011))]);
    assert!(!is_said(&rig));
    rig.add(19, [(15, at(0x1021))]);
    assert!(is_said(&rig) && rig.names() == ["run (m.js)"; 3]);
}

#[test]
fn a_map_that_is_written_at_exit_names_what_had_one_name() {
    let (mut rig, mut file) = jit();
    rig.add(9, (5..).zip([at(0x1001), at(0x1011), at(0x1021), change(ThreadChange::Exited)]));
    writeln!(file, "1000 10 only\n1010 10 one\n1010 10 other").unwrap();
    rig.symbolizer.finish(&rig.host);
    assert_eq!(rig.names(), ["only", "0x1011", "0x1021"]);
    assert_eq!([Kind::ReusedJitCode, Kind::UnnamedJitCode].map(|it| rig.amount(it)), [Some(1); 2]);
}

#[test]
fn a_large_map_is_read_over_several_batches() {
    let (mut rig, file) = jit();
    let padding = ("-".repeat(9999) + "\n").repeat(900);
    fs::write(&file, padding + "1000 10 last\n").unwrap();
    rig.add(9, [(5, at(0x1001))]);
    rig.add(19, []);
    assert_eq!(rig.names(), ["0x1001"]);
    rig.add(29, []);
    assert_eq!((rig.names(), rig.symbolizer.gaps()), (vec!["last"], vec![]));
}

#[test]
fn a_map_past_the_limit_is_refused_unread() {
    let (mut rig, mut file) = jit();
    writeln!(file, "1000 10 unread").unwrap();
    file.as_file().set_len(200 << 30).unwrap();
    rig.add(9, [(5, at(0x1001))]);
    rig.symbolizer.finish(&rig.host);
    assert_eq!((rig.names(), rig.symbolizer.gaps().len()), (vec!["0x1001"], 1));
    assert_eq!(rig.amount(Kind::PerfMapTooLarge), Some(200 << 30));
}
