//! `cpuperf annotate`, on real recordings, beside perf and objdump.

use super::*;
use cpuperf_profile::analysis::Selection;
use cpuperf_profile::annotate::Annotator;
use cpuperf_profile::model::{Attribution, Event, Frame, Function, Library, Thread};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, SystemTime};
use test_support::{assert_says, has_program, has_root, has_unprivileged_perf, output, skip};

const DIVISION: &str = "return a / b;";

/// A directory with `divide.c`, and `./divide` built from that by `compiler` and its flags.
fn built(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    fs::write(scratch.join("divide.c"), include_str!("../fixtures/workloads/divide.c")).unwrap();
    shell(&scratch, &format!("{compiler} -O2 divide.c -o divide"));
    scratch
}

fn shell(scratch: &Scratch, script: &str) -> String {
    output(scratch.command("sh").args(["-ec", script]), 0).0
}

fn cpuperf(scratch: &Scratch, words: &str) -> String {
    output(scratch.command(CPUPERF).args(words.split_whitespace()), 0).0
}

fn list<'a>(json: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    json[key].as_array().unwrap().iter()
}

fn own(json: &Value) -> u64 {
    json["self"].as_u64().unwrap()
}

/// The JSON of an annotation, whose lines and instructions must add up to its own count.
fn annotate(scratch: &Scratch, words: &str) -> Value {
    let json =
        serde_json::from_str(&cpuperf(scratch, &format!("annotate --json {words}"))).unwrap();
    let sums = ["lines", "instructions"].map(|key| list(&json, key).map(own).sum::<u64>());
    assert!(own(&json) > 0 && sums == [own(&json); 2], "{json}");
    json
}

/// The text of the first gap of `kind`; empty if there is none.
fn gap<'a>(json: &'a Value, kind: &str) -> &'a str {
    list(json, "gaps").find(|it| it["kind"] == kind).map_or("", |it| it["text"].as_str().unwrap())
}

fn texts<'a>(json: &'a Value, key: &str) -> Vec<&'a str> {
    list(json, key).filter_map(|it| it["text"].as_str()).map(str::trim).collect()
}

#[test]
fn shares_agree_with_perf_and_outlast_the_program() {
    if !has_unprivileged_perf() || !has_program("perf") {
        return;
    }
    // Both sample one run, since a neighbour on the same core moves the shares.
    let scratch = built("cc -g");
    let ours = format!("{CPUPERF} record -q -e cpu-clock:u -F 7001 --stack-size 64 ./divide 1200");
    shell(
        &scratch,
        &format!("perf record -o perf.data -q -N -B --no-bpf-event -e cpu-clock:u -F 6007 {ours}"),
    );
    let theirs = shell(&scratch, "perf annotate -i perf.data --stdio --no-source -s divide");
    let theirs = BTreeMap::from_iter(theirs.lines().filter_map(|line| {
        let mut fields = line.split(':').map(str::trim);
        let percent: f64 = fields.next()?.parse().ok()?;
        Some((u64::from_str_radix(fields.next()?, 16).ok()?, percent))
    }));
    fs::remove_file(scratch.join("divide")).unwrap();

    let json = annotate(&scratch, "");
    let report = serde_json::from_str(&cpuperf(&scratch, "report --json")).unwrap();
    let row = list(&report, "functions").find(|row| row["name"] == "divide").unwrap();
    assert_eq!((&json["name"], own(&json)), (&row["name"], own(row)));
    let share =
        |it: &Value| (it["address"].as_u64().unwrap(), own(it) as f64 * 100.0 / own(&json) as f64);
    let ours = BTreeMap::from_iter(list(&json, "instructions").map(share));
    let hottest =
        |all: &BTreeMap<u64, f64>| all.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|it| *it.0);
    assert_eq!(hottest(&ours), hottest(&theirs), "{ours:x?}\n{theirs:x?}");
    assert!(ours.keys().eq(theirs.keys()), "{ours:x?}\n{theirs:x?}");
    let worst = ours.iter().map(|(at, share)| (share - theirs[at]).abs()).fold(0.0, f64::max);
    println!("{} samples; shares differ from perf's by at most {worst:.2} points", own(&json));
    assert!(worst <= 3.0, "{ours:x?}\n{theirs:x?}");
}

#[test]
fn lines_inlining_targets_and_loops_are_shown() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = built("cc -g");
    record(&scratch, "-e cpu-clock,page-faults ./divide 150");
    fs::remove_file(scratch.join("divide")).unwrap();
    let json = annotate(&scratch, "divide");
    let with = |part: &str| {
        let found =
            list(&json, "instructions").filter(|it| it["text"].as_str().unwrap().contains(part));
        found.last().unwrap_or_else(|| panic!("no {part} in {json}"))
    };
    let division = with("div ");
    assert_eq!((&division["line"], &division["loop_depth"]), (&7.into(), &1.into()));
    assert_eq!(division["inlined"], serde_json::json!(["quotient"]));
    assert_eq!(with("<clock@plt>")["loop_depth"], 0);
    let text = cpuperf(&scratch, "annotate cpuperf.rec");
    for piece in ["divide.c:7  return a / b;", "[quotient]", "┌", "└", "on the one after it"] {
        assert_says(&text, piece);
    }
    let (_, error) = output(scratch.command(CPUPERF).args(["annotate", "_start"]), 2);
    assert_says(&error, "no sample fell in _start itself");
}

#[test]
fn a_function_that_is_only_inlined_has_its_own_instructions() {
    if !has_unprivileged_perf() {
        return;
    }
    // Unoptimised, the instruction after the division is the inlined function's too.
    let scratch = built("cc -g");
    shell(&scratch, "cc -g divide.c -o divide");
    record(&scratch, "./divide 200");
    let json = annotate(&scratch, "quotient");
    assert!(list(&json, "instructions").all(|it| it["inlined"][0] == "quotient"), "{json}");
    assert!(texts(&json, "lines").contains(&DIVISION));
    let report = serde_json::from_str(&cpuperf(&scratch, "report --json --inline")).unwrap();
    let row = list(&report, "functions").find(|row| row["name"] == "quotient").unwrap();
    assert_eq!(own(&json), own(row));
}

#[test]
fn source_is_shown_only_where_it_can_be_what_was_compiled() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = built("cc -g");
    record(&scratch, "./divide 100");
    let refusal = |words: &str| {
        let json = annotate(&scratch, words);
        assert_eq!(texts(&json, "lines").contains(&DIVISION), gap(&json, "no-source").is_empty());
        gap(&json, "no-source").to_owned()
    };
    // A later copy has the checksum that the recorder took.
    shell(&scratch, "mkdir copy; cp divide.c copy; rm divide.c");
    assert_says(&refusal(""), "--source-dir");
    assert_eq!(refusal("--source-dir copy"), "");
    assert_eq!(refusal(&format!("--source-dir {}=copy", scratch.dir().display())), "");

    // An edit shows, even if its date is put back.
    shell(&scratch, "sed 1d copy/divide.c >divide.c; touch -d 2001-01-01 divide.c");
    assert_says(&refusal(""), "changed since the build");
    assert_says(gap(&annotate(&scratch, "--any-source"), "unproved-source"), "may not be");

    let edited = File::options().write(true).open(scratch.join("divide.c")).unwrap();
    edited.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    record(&scratch, "./divide 100");
    assert_says(&refusal(""), "modified after the build");
}

#[test]
fn a_file_that_is_not_source_is_never_read() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = built("cc -g");
    shell(&scratch, "echo private >secret; touch -d 2001-01-01 secret; ln -s secret link.c");
    for name in ["/etc/passwd", "link.c"] {
        let code = "int main() { for (volatile int i = 0; i < 3e7; i++); }";
        fs::write(scratch.join("named.c"), format!("#line 1 \"{name}\"\n{code}")).unwrap();
        shell(&scratch, "cc -g named.c -o named");
        record(&scratch, "./named");
        let json = annotate(&scratch, "main --any-source");
        assert_says(gap(&json, "no-source"), "not that of a source file");
        assert_eq!(texts(&json, "lines"), [""; 0]);
    }
}

#[test]
fn without_kept_code_only_the_same_build_is_disassembled() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = built("cc -g -Wl,--build-id");
    record(&scratch, "--no-code ./divide 100");
    let json = annotate(&scratch, "");
    assert!(
        texts(&json, "instructions").contains(&"ret") && texts(&json, "lines").contains(&DIVISION)
    );
    shell(&scratch, "cc -g -Wl,--build-id divide.c -o divide");
    let json = annotate(&scratch, "");
    assert_says(gap(&json, "no-code"), "no file here has its build id");
    assert!(texts(&json, "instructions").iter().all(|text| text.is_empty()));
}

#[test]
fn a_large_function_with_few_samples_has_the_code_around_them() {
    if !has_unprivileged_perf() {
        return;
    }
    // Each call takes one fault, in the middle of 12 KiB of instructions of three bytes.
    let code = r#"char pages[64 << 22];
        #define MOVES __asm__ volatile(".rept 2000\nMOVE\n.endr")
        __attribute__((noipa)) void large(int page) { MOVES; pages[page << 22] = 1; MOVES; }
        int main(int count, char **words) { while (count--) large(count + 1); }"#;
    let step = if cfg!(target_arch = "x86_64") { "mov %rax,%rax" } else { "mov x0,x0" };
    let scratch = Scratch::new();
    fs::write(scratch.join("large.c"), code.replace("MOVE\\", &format!("{step}\\"))).unwrap();
    for (arguments, is_whole) in [("1", false), ("1 2 3 4 5 6 7 8", true)] {
        shell(&scratch, "cc -O2 -Wl,--build-id large.c -o large");
        record(&scratch, &format!("-e page-faults ./large {arguments}"));
        let all = annotate(&scratch, "large");
        fs::remove_file(scratch.join("large")).unwrap();
        let kept = annotate(&scratch, "large");
        let [all, instructions] =
            [&all, &kept].map(|json| Vec::from_iter(list(json, "instructions")));
        assert!(all.len() > 4000 && instructions.iter().all(|it| all.contains(it)));
        assert!(if is_whole {
            instructions == all
        } else {
            (20..200).contains(&instructions.len())
        });
        assert_eq!(gap(&kept, "code-excerpts").is_empty(), is_whole);
    }
}

#[test]
fn a_recording_of_format_1_has_lines_alone() {
    let scratch = Scratch::new();
    fs::write(scratch.join(RECORDING), include_bytes!("../fixtures/released/recording-1.rec"))
        .unwrap();
    let json: Value = serde_json::from_str(&cpuperf(&scratch, "annotate --json")).unwrap();
    assert_eq!(list(&json, "lines").map(own).sum::<u64>(), own(&json));
    assert_eq!(list(&json, "instructions").count(), 0);
    assert_says(gap(&json, "no-code"), "no addresses");
}

#[test]
fn stripped_generated_and_kernel_code() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = built("cc -s");
    record(&scratch, "./divide 100");
    fs::remove_file(scratch.join("divide")).unwrap();
    let json = annotate(&scratch, "");
    assert_says(json["name"].as_str().unwrap(), "divide+0x");
    assert!(texts(&json, "instructions").iter().any(|text| text.contains("div ")), "{json}");

    scratch.compile("generated.c", &[]);
    for (words, name) in [("jitdump", "replace"), ("buffered", "replace"), ("mapped", "counted")] {
        record(&scratch, &format!("./generated {words}"));
        let json = annotate(&scratch, name);
        assert_eq!(texts(&json, "instructions").last(), Some(&"ret"), "{json}");
        assert_eq!(json["instructions"][0]["loop_depth"], 1);
        assert_eq!(gap(&json, "code-from-memory").is_empty(), words != "mapped");
    }

    if has_root() {
        record_with(
            &scratch,
            &mut privileged(&scratch, "dd if=/dev/urandom of=/dev/null bs=1M count=30"),
        );
        assert_says(gap(&annotate(&scratch, "--library kernel"), "no-code"), "kernel");
    }
}

/// Annotates every function of `library` that has an unwind entry, and compares the addresses of
/// the instructions with those that `tools`objdump gives.
fn assert_boundaries(library: &str, tools: &str) {
    let scratch = Scratch::new();
    let hex = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
    let listing =
        shell(&scratch, &format!("{tools}objdump -dzw --no-show-raw-insn -j .text {library}"));
    let theirs = BTreeSet::from_iter(listing.lines().filter_map(|it| hex(it.split_once(":\t")?.0)));
    let entries =
        shell(&scratch, &format!("readelf --debug-dump=frames,no-follow-links {library}"));
    let starts = entries.lines().filter_map(|it| hex(it.split_once(" pc=")?.1.split_once("..")?.0));
    let notes = shell(&scratch, &format!("readelf -n {library}"));
    let id = notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap();

    let mut profile = Profile::default();
    profile.facts.events.push(Event::new("cpu-clock", "ns", Attribution::Sampled));
    let mut file = Library::new(library);
    file.build_id =
        (0..id.len()).step_by(2).map(|at| hex(&id[at..at + 2]).unwrap() as u8).collect();
    let function = profile.functions.push(Function::new("all", profile.libraries.push(file)));
    let thread = profile.threads.push(Thread::default());
    // In these libraries, code's offsets are its addresses.
    for start in starts.filter(|start| theirs.contains(start)) {
        let mut frame = Frame::new(function);
        frame.address = Some(start);
        let frame = profile.frames.push(frame);
        let stack = profile.intern_stack([frame], false);
        profile.add_sample(Sample::new(0, 0, thread, stack), &[1]);
    }
    let selection = Selection::all(&profile);
    let annotation = Annotator::new(&selection).with_local_files(&[]).annotate(function);
    for (part, _) in annotation.parts {
        let ours = Vec::from_iter(annotation.instructions[part].iter().map(|it| it.address));
        let theirs = theirs.range(ours[0]..=ours[ours.len() - 1]);
        assert!(theirs.eq(&ours), "{library}: the function at {:#x}", ours[0]);
    }
    let (count, all) = (annotation.instructions.len(), theirs.len());
    let unknown = annotation.instructions.iter().filter(|it| it.text.starts_with(".byte")).count();
    println!("{library}: {count} of {all} instructions compared; {unknown} are shown as bytes");
    assert!(count > all * 9 / 10 && unknown < count / 500);
}

#[test]
fn x86_64_instructions_begin_where_objdump_says() {
    let library = "/usr/lib/x86_64-linux-gnu/libc.so.6";
    match fs::exists(library).unwrap() {
        true => assert_boundaries(library, "x86_64-linux-gnu-"),
        false => skip("x86-libc", "there is no C library for x86-64"),
    }
}

#[test]
fn arm64_instructions_begin_where_objdump_says() {
    let places = ["/usr/aarch64-linux-gnu/lib/libc.so.6", "/usr/lib/aarch64-linux-gnu/libc.so.6"];
    match places.into_iter().find(|path| fs::exists(path).unwrap()) {
        Some(library) if has_program("aarch64-linux-gnu-objdump") => {
            assert_boundaries(library, "aarch64-linux-gnu-")
        }
        _ => skip("arm64-libc", "libc6-arm64-cross and binutils-aarch64-linux-gnu are needed"),
    }
}
