//! An entry for a fuzzer into each parser. `tools/fuzz` runs them under libFuzzer, and `cargo test`
//! replays their seeds. What a run finds is kept as a seed, in `seeds/TARGET/`.

mod code_files;
mod perf_data;
mod perf_file;
mod pprof;

use cpuperf_profile::analysis::{Inlined, Weight};
use cpuperf_profile::{export, file, fxt};
use perfmon::buffer::Header;
use perfmon::linux::{parse_events, VendorEvents};
use perfmon::{Merged, Model, Reader, Record, Spec};
use perfmon_linux::{fuzzing, Machine};
use std::path::Path;
use std::{fs, io};

/// Panics if the product does, or if a result breaks a rule that must hold for any input.
pub type Target = fn(&[u8]);

/// Every target, by name.
pub const TARGETS: [(&str, Target); 15] = [
    ("buffer", buffer),
    ("pprof", pprof::read),
    ("perf_data", perf_data::read),
    ("recording_1", |entries| recording(1, entries)),
    ("recording_2", |entries| recording(2, entries)),
    ("perf_map", perf_map),
    ("elf", code_files::elf),
    ("dwarf", code_files::dwarf),
    ("jitdump", |bytes| _ = cpuperf_profile::fuzzing::jitdump(bytes)),
    ("wire", fuzzing::wire),
    ("ring", fuzzing::ring),
    ("event_list", event_list),
    ("sysfs", sysfs),
    ("spec", spec),
    ("event_file", event_file),
];

const SYSFS_SEED: &[u8] = include_bytes!("../seeds/sysfs/hybrid");

/// The inputs that `target` starts from.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    // Not `include_bytes!`, since `cargo package` builds this crate without its neighbours.
    let read = |path| fs::read(here.join(path)).unwrap();
    let mut seeds = match target {
        "buffer" => vec![read("../fixtures/released/capture/known.0.0.cpuperf")],
        "pprof" => pprof::seeds(&read("../fixtures/released/recording-1.rec")),
        "recording_1" => vec![payloads(&read("../fixtures/released/recording-1.rec"))],
        "recording_2" => vec![payloads(&read("../fixtures/released/recording-2.rec"))],
        "perf_data" => perf_data::seeds(),
        "perf_map" => {
            vec![b"10 20 f\n0x18 0X4 LazyCompile:*g a.js:1\r\n\xff80 8 py::h:/a b.py\n".into()]
        }
        "elf" => code_files::elf_seeds(),
        "dwarf" => vec![code_files::dwarf_seed()],
        "wire" => fuzzing::wire_seeds(),
        // A sample with every field, all of them zero.
        "ring" => vec![[&[0xff, 0xff, 0x1b, 9, 0, 0, 0, 2, 0, 128, 0][..], &[0; 120]].concat()],
        "spec" => {
            vec![read("../../examples/specs/intel-cache-misses.cpspec")]
        }
        "event_file" => vec![read("../fixtures/vendor-events.json")],
        _ => Vec::new(),
    };
    let kept = fs::read_dir(here.join("seeds").join(target));
    seeds.extend(kept.into_iter().flatten().map(|file| fs::read(file.unwrap().path()).unwrap()));
    seeds
}

/// Whatever is read must be written, and read back, as the same record.
fn buffer(bytes: &[u8]) {
    let Ok(reader) = Reader::new(0, bytes) else { return };
    let mut room = vec![0; bytes.len() + Header::SIZE];
    let mut count = 0;
    for record in reader.clone().flatten().map(|entry| entry.record) {
        let size = record.encode(&mut room).unwrap();
        if !matches!(record, Record::Unknown { .. }) {
            assert_eq!(Record::decode(&room[..size], reader.version()), Ok((record, size)));
        }
        count += 1;
    }
    let merged = Merged::new([reader.clone(), reader]).flatten().count();
    assert!((count..=2 * count).contains(&merged));
}

/// The input is one block's entries, since a fuzzer would never get past a checksum.
fn recording(version: u8, entries: &[u8]) {
    let _ = file::read(entries);
    let header =
        [&file::MAGIC[..], &[version, 0, 0, 0], &(entries.len() as u32).to_le_bytes()].concat();
    let checksum = crc32fast::hash(&[&header, entries].concat()).to_le_bytes();
    let Ok(profile) = file::read(&[&header, &checksum[..], entries].concat()[..]) else { return };

    // Whatever is accepted must be safe to use.
    let mut again = Vec::new();
    file::write(&profile, &mut again).unwrap();
    assert!(file::read(&again[..]).unwrap().samples().eq(profile.samples()));
    export::html(&profile, io::sink()).unwrap();
    export::folded(&profile, Weight::Samples, io::sink()).unwrap();
    export::pprof(&profile, io::sink()).unwrap();
    export::firefox(&profile, io::sink()).unwrap();
    export::csv(&profile, Inlined::default(), io::sink()).unwrap();
    fxt::write_profile(&profile, io::sink()).unwrap();
}

/// The byte 0xff marks each moment at which the map is read.
fn perf_map(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let last_names = |versions: &[&[u8]]| {
        let mut names = cpuperf_profile::fuzzing::perf_map(file.path(), versions);
        names.split_off(names.len() - 256)
    };
    let parts = Vec::from_iter(bytes.splitn(4, |&byte| byte == 0xff));
    last_names(&parts);
    // A file that is read as it grows ends with the names of one that is read whole.
    let growing = Vec::from_iter((0..=parts.len()).map(|count| parts[..count].concat()));
    let growing = Vec::from_iter(growing.iter().map(Vec::as_slice));
    assert_eq!(last_names(&growing), last_names(&[b"", growing[parts.len()]]));
}

/// The entries of all of a recording's blocks.
fn payloads(recording: &[u8]) -> Vec<u8> {
    let (mut rest, mut entries) = (&recording[file::MAGIC.len() + 4..], Vec::new());
    while let Some(length) = rest.first_chunk() {
        let (payload, later) = rest[8..].split_at(u32::from_le_bytes(*length) as usize);
        entries.extend(payload);
        rest = later;
    }
    entries
}

fn event_list(bytes: &[u8]) {
    let Ok(events) = parse_events(&[String::from_utf8_lossy(bytes)]) else { return };
    assert!(events.iter().all(|event| !event.name.is_empty()));
    on_a_hybrid_machine(|machine| {
        events.iter().take(4).for_each(|event| _ = machine.knows(&event.name))
    });
}

fn spec(bytes: &[u8]) {
    if let Ok(spec) = Spec::parse(bytes, Some(Model::Skylake)) {
        let _ = spec.check();
    }
}

fn event_file(bytes: &[u8]) {
    let mut events = VendorEvents::default();
    if events.add(bytes).is_ok() {
        on_a_hybrid_machine(|machine| {
            events.iter().for_each(|(name, _)| _ = events.translate(name, machine))
        });
    }
}

fn sysfs(bytes: &[u8]) {
    fuzzing::discover(&fuzzing::machine(tree(bytes).path()));
}

fn on_a_hybrid_machine(run: impl FnOnce(&Machine)) {
    thread_local! {
        static HYBRID: (tempfile::TempDir, Machine) = {
            let tree = tree(SYSFS_SEED);
            let machine = fuzzing::machine(tree.path());
            (tree, machine)
        };
    }
    HYBRID.with(|(_, machine)| run(machine));
}

/// Each line is a path, a space and that file's content, with `|` for a line end. A path is under
/// `/sys/bus/event_source/devices`, unless it begins with `sys` or `proc`.
fn tree(lines: &[u8]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in
        String::from_utf8_lossy(lines).lines().filter_map(|line| line.split_once(' '))
    {
        let names: Vec<_> =
            path.split('/').filter(|name| !name.trim_matches('.').is_empty()).collect();
        let mut file = match names.first() {
            Some(&("sys" | "proc")) => root.path().to_owned(),
            _ => root.path().join("sys/bus/event_source/devices"),
        };
        file.extend(names);
        // A name that cannot be a file is only a poor input.
        let _ = fs::create_dir_all(file.parent().unwrap())
            .and_then(|()| fs::write(file, content.replace('|', "\n")));
    }
    root
}
