//! A name comes only from the file, or the kernel, that ran.

use super::perf_file::*;
use super::*;
use test_support::{assert_says, has_root};

/// Another program with the same layout, whose names would look right.
const IMPOSTOR: &str =
    "sed s/part10/fake10/ ten_functions > other && objcopy -R .note.gnu.build-id other";

fn has_names(place: &Place, options: &str) -> bool {
    let report = place.report(options);
    assert!(function(&report, "fake10").is_none());
    let is_named = function(&report, "part10").is_some();
    let missing = gap(&report, "no-matching-file").and_then(|gap| gap["amount"].as_f64());
    assert_eq!(is_named, missing < report["samples"].as_f64().map(|all| all / 2.0), "{report}");
    is_named
}

#[test]
fn a_program_is_found_by_build_id_in_perfs_cache_or_a_debug_dir() {
    let Some(place) = Place::for_recording() else { return };
    place.text(
        "perf record -q -o perf.data -e cpu-clock ./ten_functions 0.1; cpuperf export -o alone.rec",
    );
    place.text(&format!("{IMPOSTOR}; mkdir kept; mv ten_functions kept; mv other ten_functions"));
    assert!(has_names(&place, ""), "from the cache");
    place.text("mv .debug cache");
    assert!(!has_names(&place, ""));
    assert!(has_names(&place, "--debug-dir kept"));
    assert!(has_names(&place, "--debug-dir cache"));
    place.text("mkdir only; objcopy --only-keep-debug kept/ten_functions only/ten_functions.debug");
    assert!(has_names(&place, "--debug-dir only"));
    assert!(has_names(&place, "alone.rec"));
}

#[test]
fn with_no_build_id_a_program_that_was_written_over_gives_no_names() {
    let Some(place) = Place::for_recording() else { return };
    place.text("perf record -q -e cpu-clock -o - ./ten_functions 0.1 > perf.data");
    place.text("ln ten_functions as-the-cache-does");
    assert!(has_names(&place, ""));
    place.text(&format!("{IMPOSTOR}; cat other > ten_functions"));
    assert!(!has_names(&place, ""));
    place.text("cp perf.data newer.data");
    assert!(!has_names(&place, "newer.data"));
}

#[test]
fn a_program_that_was_replaced_during_the_run_gives_no_names() {
    let Some(place) = Place::for_recording() else { return };
    place.text("sed s/part10/fake10/ ten_functions > other");
    let work = "sh -c './ten_functions 0.3; cp other new; mv new ten_functions; sleep 0.1'";
    place.text(&format!("perf record -q -o perf.data -e cpu-clock {work}"));
    assert!(!has_names(&place, ""));
}

const TEXT: u64 = 0xffff_ffff_9200_0000;
const MODULE: u64 = 0xffff_ffff_c000_0000;

#[test]
fn a_given_kallsyms_counts_only_for_a_kernel_and_modules_at_its_addresses() {
    let mut file = PerfFile::new(&[Event::new("cycles", 0)]);
    file.map_in_kernel(TEXT, 0x1000, "[kernel.kallsyms]_text");
    file.map_in_kernel(MODULE, 0x1000, "/lib/snd-pcm.ko.xz").map_in_kernel(
        MODULE + 0x1000,
        0x1000,
        "[b]",
    );
    file.other(17, 0, (0, 0), &[words(&[MODULE + 0x4000, 64]), padded("bpf_prog_a")].concat());
    for (time, pc) in (1..).zip([TEXT + 0x110, MODULE + 0x10, MODULE + 0x1010, MODULE + 0x4010]) {
        file.sample(1, time, (IN_KERNEL, pc), &[]);
    }
    let place = Place::with(&file.in_file_mode());
    let list = |text: u64| {
        let line = |(address, name): (u64, &str)| format!("{address:x} T {name}\r\n");
        let own = [(text, "_text"), (text + 0x100, "work"), (text + 0x1000, "_etext")];
        let first = [(MODULE, "play\t[snd_pcm]"), (MODULE + 0x100, "stop\t[snd_pcm]")];
        let second = [(MODULE + 0x1000, "wrong\t[c]"), (MODULE + 0x1100, "last\t[c]")];
        [&own[..], &first, &second].concat().into_iter().map(line).collect::<String>()
    };
    place.write("same", format!("\u{feff}{}", list(TEXT)));
    place.write("moved", list(TEXT - 0x80));
    let names = |options| place.lines(&format!("cpuperf script -G -F sym,dso {options}"));
    let (unnamed, bpf) = ("0xffffffffc0001010 ([b])", "bpf_prog_a ([bpf])");
    assert_eq!(
        names("--kallsyms same"),
        ["work ([kernel.kallsyms])", "play ([snd_pcm])", unnamed, bpf]
    );
    let addresses =
        ["0xffffffff92000110 ([kernel.kallsyms])", "0xffffffffc0000010 ([snd_pcm])", unnamed, bpf];
    assert_eq!(names(""), addresses);
    assert_eq!(names("--kallsyms moved"), addresses);
    assert_says(&place.text("cpuperf report --kallsyms moved"), "is of another kernel or boot");
    assert_says(&place.run("cpuperf report --kallsyms missing", 2).1, "missing: No such file");
}

#[test]
fn this_kernels_symbols_count_only_for_its_build_and_its_boot() {
    let Some(place) = Place::for_recording().filter(|_| has_root()) else { return };
    place.text("perf record -q -o perf.data -N -e cpu-clock:k dd if=/dev/urandom of=/dev/null bs=1M count=20");
    let is_named = |name: &str| {
        let report = place.report(name);
        let is_named = !report["functions"][0]["name"].as_str().unwrap().starts_with("0x");
        assert_eq!(is_named, gap(&report, "no-kernel-symbols").is_none(), "{report}");
        is_named
    };
    assert!(is_named("perf.data"));
    place.text("cp perf.data earlier.data; touch -d 2001-01-01 earlier.data");
    assert!(!is_named("earlier.data"));
    assert!(is_named("earlier.data --kallsyms /proc/kallsyms"));

    let mut bytes = std::fs::read(place.0.join("perf.data")).unwrap();
    let id =
        u32::from_str_radix(&place.text("perf buildid-list -k")[..8], 16).unwrap().to_be_bytes();
    let places = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(&id)));
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    place.write("other.data", bytes);
    assert!(!is_named("other.data"));
}
