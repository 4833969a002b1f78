//! Every place where a file can keep its unwind rules and its names.

use super::*;
use crate::names::has_inlined_frames;
use std::fs;
use test_support::{has_program, has_unprivileged_perf};

const NO_EH_FRAME: [&str; 2] = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];

pub fn shell(scratch: &Scratch, script: &str) {
    succeed(scratch.command("sh").args(["-ec", script]));
}

/// `sort` has a realigned frame, which only its table describes.
#[track_caller]
fn assert_unwinds(scratch: &Scratch) {
    let profile = record(scratch, "./scenes sort 0.1");
    assert_callers(&profile, ";worker;", &[";main;sort;", ";compare;work;worker;"]);
}

#[test]
fn debug_frame_in_the_file_or_in_its_debug_file() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[&NO_EH_FRAME[..], &["-g"]].concat());
        assert_unwinds(&scratch);
        shell(
            &scratch,
            "objcopy --only-keep-debug --compress-debug-sections=zstd scenes scenes.debug
             objcopy --strip-all --add-gnu-debuglink=scenes.debug scenes",
        );
        assert_unwinds(&scratch);
    }
}

#[test]
fn eh_frame_with_no_search_table() {
    if has_unprivileged_perf() {
        assert_unwinds(&scenes(&["-Wl,--no-eh-frame-hdr"]));
    }
}

#[test]
fn eh_frame_by_program_headers_alone() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let mut program = fs::read(scratch.join("scenes")).unwrap();
        // `e_shoff`, and then `e_shnum` and `e_shstrndx`.
        program[0x28..0x30].fill(0);
        program[0x3c..0x40].fill(0);
        fs::write(scratch.join("bare"), program).unwrap();
        shell(&scratch, "install -m755 bare scenes");
        let profile = record(&scratch, "./scenes sort 0.1");
        let through_qsort = count(&profile, "qsort");
        assert_callers(&profile, "qsort", &[";__libc_start_main;"]);
        assert!(through_qsort as u64 * 10 >= profile.facts.samples * 9);
    }
}

#[test]
fn sframe_alone() {
    if has_unprivileged_perf() {
        let scratch = scenes(&["-Wa,--gsframe"]);
        shell(&scratch, "objcopy -R .eh_frame -R .eh_frame_hdr scenes");
        let profile = record(&scratch, "./scenes deep 0.1 3");
        assert_callers(&profile, ";worker;", &[&format!(";main;{}work;", "descend;".repeat(4))]);
    }
}

#[test]
fn minidebuginfo_adds_to_the_exported_names() {
    if has_program("xz") && has_unprivileged_perf() {
        let scratch = scenes(&["-Wl,--export-dynamic-symbol=work"]);
        shell(
            &scratch,
            "objcopy --only-keep-debug scenes mini; objcopy -N work mini; xz mini
             strip scenes; objcopy --add-section .gnu_debugdata=mini.xz scenes",
        );
        assert_callers(&record(&scratch, "./scenes work 0.1"), ";worker;", &[";main;work;worker;"]);
    }
}

#[test]
fn split_dwarf_loose_or_packaged_and_only_of_this_build() {
    if !has_unprivileged_perf() {
        return;
    }
    let is_inlined = |scratch| has_inlined_frames(&record(scratch, "./scenes shares 0.1"));
    let (loose, packaged) =
        (scenes(&["-g", "-gsplit-dwarf"]), scenes(&["-gdwarf-4", "-gsplit-dwarf"]));
    assert!(is_inlined(&loose));
    shell(&packaged, "dwp -o scenes.dwp *.dwo; rm *.dwo");
    assert!(is_inlined(&packaged));

    let other = scenes(&["-g", "-gsplit-dwarf", "-Dchurn=impostor"]);
    shell(&loose, &format!("cp {}/*.dwo .", other.dir().display()));
    let profile = record(&loose, "./scenes shares 0.1");
    assert!(profile.functions.iter().all(|(_, function)| function.name != "impostor"));
    assert_caveat(&profile, "debug information");
}

#[test]
fn debuginfods_cache_is_used() {
    if has_unprivileged_perf() {
        let scratch = scenes(&["-g", "-Wl,--build-id=0x0123456789abcdef"]);
        shell(
            &scratch,
            "d=cache/0123456789abcdef; mkdir -p $d; objcopy --only-keep-debug scenes $d/debuginfo
             strip scenes",
        );
        let mut command = unprivileged(&scratch, "./scenes shares 0.1");
        command.env("DEBUGINFOD_CACHE_PATH", scratch.join("cache"));
        assert!(has_inlined_frames(&record_with(&scratch, &mut command)));
    }
}

#[test]
fn a_function_has_the_name_that_programs_call_it_by() {
    if test_support::has_root() {
        for flags in [&[][..], &["-static"]] {
            let scratch = scenes(flags);
            let profile = record_with(&scratch, &mut privileged(&scratch, "./scenes kernel 0.1"));
            assert_callers(&profile, ";vfs_read;", &[";enter_kernel;read;"]);
        }
    }
}

/// A directory with the Go program `./shares` in it.
pub fn go_shares(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/workloads/shares.go");
    succeed(scratch.command("go").args(["build", "-o", "shares"]).args(flags).arg(source));
    scratch
}

#[test]
fn stripped_go_has_names_lines_and_inlined_calls() {
    if !has_program("go") || !has_unprivileged_perf() {
        return;
    }
    let mut source = (1..).zip(include_str!("../fixtures/workloads/shares.go").lines());
    let mut line_of = |part| source.find(|(_, text)| text.contains(part)).unwrap().0;
    let lines = [line_of("func step("), line_of("= step(")];
    for flags in [&["-ldflags=-s -w"][..], &["-ldflags=-s -w -linkmode=external", "-buildmode=pie"]]
    {
        let profile = record(&go_shares(flags), "./shares 0.2");
        assert_callers(
            &profile,
            ";main.heavy;",
            &[";runtime.main;main.main;main.outer;main.heavy;"],
        );
        let in_step = profile.samples().filter(|(sample, _)| {
            let frames = profile.frames_of(sample.stack).map(|frame| profile.frames[frame]);
            let places =
                frames.map(|it| (&*profile.functions[it.function].name, it.line, it.inlined));
            places.take(2).eq([("main.step", lines[0], true), ("main.heavy", lines[1], false)])
        });
        assert!(in_step.count() >= 10, "{flags:?}");
        assert!(profile.files.iter().any(|(_, path)| path.ends_with("/workloads/shares.go")));
    }
}

#[test]
fn dwarf_is_held_once() {
    if !has_unprivileged_perf() {
        return;
    }
    let peak_with = |mebibytes: u64| {
        let scratch = scenes(&["-g", "-static"]);
        let pad =
            format!("truncate -s +{mebibytes}M s; objcopy --update-section .debug_str=s scenes");
        shell(&scratch, &format!("objcopy --dump-section .debug_str=s scenes; {pad}"));
        let mut command = unprivileged(&scratch, "-F 200 --stack-size 2048 ./scenes shares 200");
        let recorder = Running::new(&mut command);
        wait_until("it is read", || try_load(&scratch).is_some_and(|it| has_inlined_frames(&it)));
        let pid = rustix::process::Pid::from_child(&recorder.0);
        let status = procfs::process::Process::new(pid.as_raw_pid()).unwrap().status().unwrap();
        // The recorder passes this on to the command.
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        wait_until("it has ended", || load(&scratch).facts.complete);
        status.vmhwm.unwrap() >> 10
    };
    let growth = peak_with(40) - peak_with(0);
    assert!((30..60).contains(&growth), "{growth} MiB");
}
