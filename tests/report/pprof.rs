//! pprof as a source. The profiles here are encoded by hand, from `profile.proto`; `readers.py`
//! has one from Go itself.

use crate::{named, table, Place};
use cpuperf_profile::pprof::{read, ReadError};
use serde_json::{json, Value};

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

/// Fields that are numbers, each with its tag.
fn numbers(fields: &[(u64, u64)]) -> Vec<u8> {
    fields.iter().flat_map(|&(tag, value)| [varint(tag << 3), varint(value)].concat()).collect()
}

fn message(tag: u64, body: &[u8]) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(body.len() as u64), body].concat()
}

#[derive(Default)]
struct Builder {
    bytes: Vec<u8>,
    strings: Vec<String>,
    ids: u64,
}

impl Builder {
    fn new(types: &[(&str, &str)]) -> Self {
        let mut builder = Self { strings: vec![String::new()], ..Self::default() };
        types.iter().for_each(|&(name, unit)| builder.value_type(1, name, unit));
        builder
    }

    fn text(&mut self, text: &str) -> u64 {
        self.strings.push(text.into());
        self.strings.len() as u64 - 1
    }

    fn value_type(&mut self, tag: u64, name: &str, unit: &str) {
        let body = numbers(&[(1, self.text(name)), (2, self.text(unit))]);
        self.bytes.extend(message(tag, &body));
    }

    /// A location with new functions called `names`, innermost first.
    fn location(&mut self, address: u64, names: &[&str]) -> u64 {
        let mut lines = Vec::new();
        for name in names {
            self.ids += 1;
            let function = numbers(&[(1, self.ids), (2, self.text(name))]);
            self.bytes.extend(message(5, &function));
            lines.extend(message(4, &numbers(&[(1, self.ids)])));
        }
        self.ids += 1;
        self.bytes.extend(message(4, &[numbers(&[(1, self.ids), (3, address)]), lines].concat()));
        self.ids
    }

    fn sample(&mut self, locations: &[u64], values: &[u64], labels: &[(&str, u64)]) {
        let packed = |all: &[u64]| Vec::from_iter(all.iter().flat_map(|&it| varint(it)));
        let mut body = [message(1, &packed(locations)), message(2, &packed(values))].concat();
        for &(key, id) in labels {
            let label = [(1, self.text(key)), (2, self.text(&id.to_string())), (3, id)];
            body.extend(message(3, &numbers(&label)));
        }
        self.bytes.extend(message(2, &body));
    }

    fn finish(self) -> Vec<u8> {
        let strings = self.strings.iter().flat_map(|text| message(6, text.as_bytes()));
        self.bytes.iter().copied().chain(strings).collect()
    }
}

/// As `ffx profiler` writes: `hot` samples in `hot`, on two lines, and 10 that have no name.
fn fuchsia(hot: u64) -> Vec<u8> {
    let mut profile = Builder::new(&[("samples", "count")]);
    let process = profile.location(0xdead_beef, &["process: app.cm (pid: 70)"]);
    let named = profile.location(0xdead_beef, &["thread: worker (1) (tid: 71)"]);
    let nameless = profile.location(0xdead_beef, &["tid: 72"]);
    let main = profile.location(0x1000, &["main"]);
    let lines = [0x2000, 0x2004].map(|address| profile.location(address, &["hot"]));
    let unresolved = profile.location(0x3000 + hot, &[]);
    for index in 0..hot as usize {
        profile.sample(
            &[lines[index % 2], main, named, process],
            &[1],
            &[("pid", 70), ("tid", 71)],
        );
    }
    for _ in 0..30 {
        profile.sample(&[unresolved, nameless, process], &[1], &[("pid", 70), ("tid", 72)]);
    }
    profile.finish()
}

fn place(files: &[(&str, Vec<u8>)]) -> Place {
    let place = Place::hostile();
    files.iter().for_each(|(name, bytes)| std::fs::write(place.0.join(name), bytes).unwrap());
    place
}

#[test]
fn fuchsias_false_frames_become_threads_and_its_functions_merge() {
    let place = place(&[("profile.pb", fuchsia(90))]);
    let expected = [
        "self total samples library function",
        "75.0% 75.0% 90 [unknown] hot",
        "25.0% 25.0% 30 [unknown] 0x305a",
        "0.0% 75.0% 0 [unknown] main",
    ];
    assert_eq!(table(&place.text("report profile.pb")), expected);
    let threads = ["75.0% 90 app.cm (70) worker (1) (71)", "25.0% 30 app.cm (70) [unknown] (72)"];
    assert_eq!(table(&place.text("report --by thread profile.pb"))[1..], threads);
}

#[test]
fn what_the_file_cannot_say_is_unknown() {
    let place = place(&[("profile.pb", fuchsia(90))]);
    let report = place.json("report --json profile.pb");
    for key in ["duration", "lost", "throttled", "cut_short", "coverage"] {
        assert_eq!(report[key], Value::Null, "{key}");
    }
    assert_eq!(report["gaps"][0]["kind"], "not-in-format");
    for args in ["report --time 0..1", "report -C 0", "report --by cpu", "export -f fxt"] {
        let refusal = place.refusal(&format!("{args} profile.pb"));
        assert!(refusal.contains("does not say") || refusal.contains("no times"), "{refusal}");
    }
    assert!(place.refusal("diff --per-second profile.pb profile.pb").contains("how long"));
    for format in ["html", "folded", "pprof", "firefox", "csv"] {
        assert!(!place.bytes(&format!("export -f {format} profile.pb")).is_empty());
    }
}

#[test]
fn a_diff_finds_the_change_and_not_an_address_that_moved() {
    let diff = place(&[("a", fuchsia(90)), ("b", fuchsia(300))]).json("diff --json a b");
    let changed = diff["functions"].as_array().unwrap().iter();
    let changed = changed.filter(|it| it["self"]["samples"]["significant"] == true);
    assert_eq!(Vec::from_iter(changed.map(|it| &it["name"])), ["hot"]);
}

/// As Go writes: merged samples, at 100 Hz, and `add` inlined into `work`.
fn go(samples: u64) -> Vec<u8> {
    let mut profile = Builder::new(&[("samples", "count"), ("cpu", "nanoseconds")]);
    profile.value_type(11, "cpu", "nanoseconds");
    profile.bytes.extend(numbers(&[(12, 10_000_000), (10, 5_000_000_000)]));
    let work = profile.location(0x1000, &["add", "work"]);
    profile.sample(&[work], &[samples, samples * 10_000_000], &[]);
    profile.finish()
}

#[test]
fn a_merged_sample_counts_as_many_and_inlined_code_is_as_in_pprof() {
    let place = place(&[("a", go(400)), ("b", go(600))]);
    let text = place.text("report a");
    assert!(text.contains("cpu at 100 Hz") && text.contains("for 5.00s"), "{text}");
    assert_eq!(table(&text)[1], "100.0% 100.0% 400 4.00 s [unknown] add");
    let change = json!({"before": 4e9, "after": 6e9, "significant": true});
    assert_eq!(named(&place.json("diff --json a b")["functions"], "add")["self"]["time"], change);
}

#[test]
fn a_profile_with_no_sample_counts_says_so() {
    let mut heap = Builder::new(&[("alloc_objects", "count"), ("alloc_space", "bytes")]);
    let grow = heap.location(1, &["grow"]);
    heap.sample(&[grow], &[7, 4096], &[]);
    let text = place(&[("heap", heap.finish())]).text("report heap");
    assert!(text.contains("does not say how many samples"), "{text}");
    assert_eq!(table(&text)[1], "100.0% 100.0% 1 4,096 bytes 7 [unknown] grow");
}

#[test]
fn our_export_reads_back_to_the_same_tables_and_gaps() {
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/recording-1.rec");
    let place = place(&[("real.rec", std::fs::read(released).unwrap())]);
    for name in ["cpuperf.rec", "real.rec"] {
        place.text(&format!("export -o once.pb.gz {name}"));
        place.text("export -o twice.pb.gz once.pb.gz");
        for view in ["--by function", "--inline", "--by thread", "--by line", "--tree"] {
            let [first, once, twice] = [name, "once.pb.gz", "twice.pb.gz"].map(|file| {
                let text = place.text(&format!("report --all-notes --limit 0 {view} {file}"));
                let heading = text.split_once("\n\n").unwrap().0.lines().map(String::from);
                let heading = heading.filter(|line| !line.contains("does not record when"));
                // Rows of equal cost are in no particular order.
                let mut lines: Vec<_> = heading.chain(table(&text)).collect();
                lines.sort();
                lines
            });
            assert_eq!((&once, &twice), (&first, &first), "{name} {view}");
        }
    }
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let with = |locations: &[u64], values: &[u64]| {
        let mut profile = Builder::new(&[("samples", "count")]);
        profile.location(1, &["main"]);
        profile.sample(locations, values, &[]);
        profile.finish()
    };
    let zipped = Place::hostile().bytes("export -f pprof");
    for (bytes, cause) in [
        (with(&[2], &[-5i64 as u64]), "negative values"),
        (with(&[9], &[1]), "does not define"),
        (with(&[2], &[1, 1]), "one value for each type"),
        (with(&[2; 2_000_000], &[1]), "more than 1 MiB in one"),
        (Builder::new(&[("a", "b"); 513]).finish(), "more than 512 sample types"),
        (fuchsia(90)[..1001].to_vec(), "cut short or damaged"),
        (zipped[..zipped.len() - 9].to_vec(), "cut short or damaged"),
        (b"\n\nsome notes".to_vec(), "not a recording, a perf.data, a .cpsession or a pprof"),
    ] {
        let refusal = place(&[("bad", bytes)]).refusal("report bad");
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
}

#[test]
fn an_endless_file_is_refused_at_the_limit() {
    struct Endless(std::io::Cursor<Vec<u8>>);
    impl std::io::Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
            self.0.read(buffer)
        }
    }
    let unknown_field = message(99, &[0; 500_000]);
    let error = read(Endless(std::io::Cursor::new(unknown_field))).unwrap_err();
    assert!(matches!(error, ReadError::TooLarge("256 MiB, unzipped")), "{error}");
}

#[test]
fn a_stack_that_is_too_deep_keeps_its_inner_end() {
    let mut profile = Builder::new(&[("samples", "count")]);
    let [leaf, down] = ["leaf", "down"].map(|name| profile.location(1, &[name]));
    profile.sample(&[&[leaf][..], &[down; 5000]].concat(), &[1], &[]);
    let report = place(&[("deep", profile.finish())]).json("report --json deep");
    assert_eq!([&report["cut_short"], &named(&report["functions"], "leaf")["self"]], [1, 1]);
}
