//! Stacks reach their true callers, or say that they do not.

use super::*;
use test_support::{has_root, has_unprivileged_perf, skip};

#[track_caller]
fn assert_three_to_one(profile: &Profile, prefix: &str) {
    let [heavy, light] = ["heavy", "light"].map(|name| {
        let leaf = format!(";{prefix}{name};");
        assert_callers(profile, &leaf, &[&format!(";{prefix}outer{leaf}"), ";main;"]);
        count(profile, &leaf) as f64
    });
    let share = heavy / (heavy + light);
    assert!((share - 0.75).abs() <= 0.03, "{heavy} to {light}");
    assert!(profile.facts.cut_short * 100 <= profile.facts.samples, "{:?}", profile.facts);
}

#[test]
fn c_without_frame_pointers() {
    if has_unprivileged_perf() {
        assert_three_to_one(&record(&scenes(&[]), "./scenes shares 2"), "");
    }
}

#[test]
fn rust_without_frame_pointers() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        scratch.compile("shares.rs", &[]);
        let profile = record(&scratch, "./shares 2");
        assert_three_to_one(&profile, "shares::");
        let bytes = scratch.join(RECORDING).metadata().unwrap().len();
        let names: usize = profile.functions.iter().map(|(_, it)| it.name.len()).sum();
        let paths: usize = profile.files.iter().map(|(_, path)| path.len()).sum();
        assert!(bytes - (names + paths) as u64 <= 20 * profile.facts.samples, "{bytes} bytes");
    }
}

fn through_libc_and_stubs(flags: &[&str]) {
    let scratch = scenes(flags);
    let sorted = record(&scratch, "./scenes sort 0.2");
    assert_callers(&sorted, ";worker;", &[";main;sort;", ";compare;work;worker;"]);
    let called = record(&scratch, "./scenes plt 0.5");
    assert_callers(&called, ";labs@plt;", &[";main;call_libc;labs@plt;"]);
    assert_eq!(count(&called, ";_init;") + count(&called, ";_fini;"), 0);
}

#[test]
fn gnu_ld_layouts() {
    if has_unprivileged_perf() {
        through_libc_and_stubs(&[]);
        through_libc_and_stubs(&["-no-pie", "-Wl,-z,now", "-Wl,--build-id=none"]);
        if cfg!(target_arch = "x86_64") {
            through_libc_and_stubs(&["-fcf-protection", "-Wl,-z,ibtplt"]);
        }
    }
}

#[test]
fn lld_layout() {
    if Command::new("ld.lld").arg("--version").output().is_err() {
        skip("lld", "ld.lld is not installed");
    } else if has_unprivileged_perf() {
        through_libc_and_stubs(&["-fuse-ld=lld"]);
    }
}

#[test]
fn through_the_vdso() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&[]), "./scenes vdso 0.5");
        let in_vdso = profile.samples().filter(|(sample, _)| {
            let function = profile.frames[profile.stacks[sample.stack].frame].function;
            profile.libraries[profile.functions[function].library].path == "[vdso]"
        });
        let stacks: Vec<_> = in_vdso.map(|(sample, _)| stack(&profile, sample)).collect();
        let reached = stacks.iter().filter(|stack| stack.contains(";main;read_clock;")).count();
        assert!(reached >= 10 && reached * 100 >= stacks.len() * 99, "{stacks:?}");
    }
}

#[test]
fn through_a_signal_handler() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&[]), "./scenes signal 0.2");
        assert_callers(&profile, ";worker;", &[";main;interrupted;", ";[signal];handler;work;"]);
    }
}

#[test]
fn frame_pointers_stand_in_for_missing_tables() {
    if has_unprivileged_perf() {
        let no_tables = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
        let scratch = scenes(&[&no_tables[..], &["-fno-omit-frame-pointer"]].concat());
        assert_callers(&record(&scratch, "./scenes work 0.2"), ";worker;", &[";main;work;worker;"]);
    }
}

#[test]
fn a_stack_deeper_than_the_copy_is_marked_and_counted() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let cut = record(&scratch, "--stack-size 32768 ./scenes deep 0.2 50");
        assert!(count(&cut, "...;descend;descend;") >= 100);
        assert_eq!(count(&cut, "...;") as u64, cut.facts.cut_short);
        assert_caveat(&cut, "a larger --stack-size");

        let whole = record(&scratch, "--stack-size 65528 ./scenes deep 0.2 50");
        assert_callers(&whole, ";worker;", &[&format!(";main;{}work;", "descend;".repeat(51))]);
    }
}

#[test]
fn a_larger_copy_is_not_advised_where_it_cannot_help() {
    if has_unprivileged_perf() {
        let scratch = scenes(&["-fno-stack-clash-protection"]);
        for (scene, cause) in [("huge", "past the 64 KiB"), ("gap", "untouched page")] {
            if scene == "huge" || rustix::param::page_size() == 4096 {
                let profile = record(&scratch, &format!("--stack-size 32768 ./scenes {scene} 0.2"));
                assert_caveat(&profile, cause);
                assert!(!profile.facts.caveats().concat().contains("--stack-size"));
            }
        }
    }
}

#[test]
fn frame_pointers_go_on_past_the_copy() {
    if has_unprivileged_perf() {
        let profile = record(&scenes(&["-fno-omit-frame-pointer"]), "./scenes deep 0.2 100");
        let exact = count(&profile, &format!(";main;{}work;worker;", "descend;".repeat(101)));
        assert!(exact >= 100 && exact * 100 >= count(&profile, ";worker;") * 95, "{exact}");
    }
}

#[test]
fn kernel_frames_sit_on_user_frames() {
    if has_root() {
        let scratch = scenes(&[]);
        let profile = record_with(&scratch, &mut privileged(&scratch, "./scenes kernel 0.3"));
        assert_callers(&profile, ";vfs_read;", &[";main;enter_kernel;"]);
        assert!(!profile.facts.kernel_hidden);
    }
}

#[test]
fn a_function_with_no_table_and_no_frame_keeps_its_caller() {
    if has_unprivileged_perf() {
        let no_tables = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
        let flags =
            [&no_tables[..], &["-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"]].concat();
        let profile = record(&scenes(&flags), "./scenes shares 0.2");
        assert_callers(&profile, ";heavy;", &[";main;outer;heavy;"]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_frames_address_may_be_in_any_register() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        scratch.compile("registers.c", &[]);
        let profile = record(&scratch, "./registers");
        for name in "rax rbx rcx rdx rsi r8 r9 r10 r11 r12 r13 r14 r15".split(' ') {
            assert_callers(&profile, &format!(";in_{name};"), &[&format!(";main;in_{name};")]);
        }
    }
}

#[test]
fn callers_beyond_the_copy_are_inferred_only_while_they_stay_the_same() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = Scratch::new();
    scratch.compile("turns.c", &["-fno-stack-clash-protection"]);
    for turn in ["1.5", "0.001"] {
        // The first few readings can agree by chance, which 1% of a shorter run would not cover.
        let profile = record(&scratch, &format!("-F 200 ./turns 5 {turn}"));
        let wrong =
            count(&profile, ";left;huge;right_leaf;") + count(&profile, ";right;huge;left_leaf;");
        assert!(
            wrong as u64 * 100 <= profile.facts.samples,
            "{wrong} wrong with turns of {turn} s"
        );
        let mut inferred = 0;
        for (sample, _) in profile.samples() {
            let frames = profile.frames_of(sample.stack).map(|frame| profile.frames[frame]);
            let mut outer =
                frames.skip_while(|it| profile.functions[it.function].name != "huge").skip(1);
            if stack(&profile, sample).contains("_leaf;") {
                assert!(outer.all(|frame| frame.inferred));
            }
            inferred +=
                u64::from(profile.frames_of(sample.stack).any(|it| profile.frames[it].inferred));
        }
        let gap =
            profile.facts.gaps().into_iter().find(|gap| gap.kind.name() == "inferred-callers");
        assert_eq!(gap.and_then(|gap| gap.amount).unwrap_or(0), inferred);
        assert!(inferred > 0 || turn == "0.001");
    }
}

#[test]
fn the_copy_grows_for_a_program_that_needs_it_and_the_count_goes_on() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = Scratch::new();
    scratch.compile("outgrown.c", &[]);
    // The shell's child inherits the counters that take over.
    std::fs::write(scratch.join("run"), "./outgrown 3; true").unwrap();
    let profile = record(&scratch, "-F 200 -e cpu-clock sh run");
    let last = profile.samples().map(|(sample, _)| sample).skip(profile.samples().len() - 50);
    for sample in last.filter(|sample| stack(&profile, sample).contains("_leaf;")) {
        let stack = stack(&profile, sample);
        assert!(
            stack.contains(";left;large;left_leaf;") || stack.contains(";right;large;right_leaf;"),
            "{stack}"
        );
        assert!(profile.frames_of(sample.stack).all(|it| !profile.frames[it].inferred), "{stack}");
    }
    let total = profile.facts.events[0].total.unwrap() as f64 / 1e9;
    let sampled = (profile.facts.samples + profile.facts.lost) as f64 / 200.0;
    assert!(total > 2.97 && (0.9..1.01).contains(&(sampled / total)), "{sampled} of {total} s");
}
