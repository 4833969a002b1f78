//! A name is the right one, or an address.

use super::*;
use std::fs;
use test_support::has_unprivileged_perf;

/// Builds `./scenes` under another `name`, with its worker called `worker`.
pub fn build(scratch: &Scratch, name: &str, worker: &str, flags: &[&str]) {
    let built = scenes(&[&[&*format!("-DWORKER={worker}")], flags].concat());
    succeed(scratch.command("install").arg("-m777").arg(built.join("scenes")).arg(name));
}

/// Whether a sample is in `churn`, inlined into `heavy` at the right line of the source.
pub fn has_inlined_frames(profile: &Profile) -> bool {
    let mut source = (1..).zip(include_str!("../fixtures/workloads/scenes.c").lines());
    let (line, _) = source.find(|(_, text)| text.contains("void heavy(")).unwrap();
    profile.samples().any(|(sample, _)| {
        let frames: Vec<_> = profile.frames_of(sample.stack).map(|it| profile.frames[it]).collect();
        let name = |depth: usize| &*profile.functions[frames[depth].function].name;
        frames.len() > 2
            && (name(0), frames[0].inlined) == ("churn", true)
            && (name(1), frames[1].inlined, frames[1].line) == ("heavy", false, line)
            && frames[1].file.is_some_and(|file| profile.files[file].ends_with("/scenes.c"))
    })
}

#[test]
fn inlined_frames_have_files_and_lines() {
    if has_unprivileged_perf() {
        for flags in [&["-g"][..], &["-gdwarf-4", "-gz"]] {
            assert!(has_inlined_frames(&record(&scenes(flags), "./scenes shares 0.1")));
        }
    }
}

#[test]
fn a_separate_debug_file_counts_only_if_it_matches() {
    if !has_unprivileged_perf() {
        return;
    }
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = scenes(&["-g", build_id]);
        let objcopy = |words: &str| succeed(scratch.command("objcopy").args(words.split(' ')));
        objcopy("--only-keep-debug scenes scenes.debug");
        objcopy("--strip-all --add-gnu-debuglink=scenes.debug scenes");
        assert!(has_inlined_frames(&record(&scratch, "./scenes shares 0.1")));

        build(&scratch, "other", "impostor", &["-g", build_id]);
        objcopy("--only-keep-debug other scenes.debug");
        let profile = record(&scratch, "./scenes work 0.1");
        assert_eq!(count(&profile, "impostor"), 0);
        assert_callers(&profile, ";scenes+0x", &[]);
        // The unwind table still says where each function begins.
        let leaves = stacks(&profile);
        assert!(count(&profile, &leaves[leaves.len() / 2]) > leaves.len() / 2);
    }
}

#[test]
fn cpp_is_demangled() {
    if Command::new("c++").arg("--version").output().is_err() {
        test_support::skip("cxx", "no C++ compiler is installed");
    } else if has_unprivileged_perf() {
        let scratch = Scratch::new();
        scratch.compile("mangled.cc", &["-fno-ipa-sra"]);
        assert_callers(
            &record(&scratch, "./mangled"),
            ";space::Box<long>::spin(long);",
            &[";main;"],
        );
    }
}

#[test]
fn across_fork_exec_and_threads() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let mut command = unprivileged(&scratch, "sh -c");
        let output = succeed(command.arg("./scenes family 0.2 'a;\x1b[b'; true"));
        assert!(!output.stderr.contains(&0x1b));
        let profile = load(&scratch);
        assert_callers(&profile, ";worker;", &[";work;worker;"]);
        for (name, process) in [("child", "child"), ("a;\x1b[b", "scenes")] {
            let threads = profile.samples().map(|(sample, _)| &profile.threads[sample.thread]);
            let samples = threads.filter(|it| it.name == name && it.process == process).count();
            assert!(samples >= 100, "{samples} in {name:?}: {:?}", profile.threads);
        }
    }
}

#[test]
fn libraries_that_take_turns_at_one_address() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        build(&scratch, "one.so", "first", &["-shared", "-fPIC"]);
        build(&scratch, "two.so", "later", &["-shared", "-fPIC"]);
        let profile = record(&scratch, "./scenes dlopen 0.2 ./one.so,./two.so");
        assert_callers(&profile, ";first;", &[";main;load;enter;first;"]);
        assert_callers(&profile, ";later;", &[";main;load;enter;later;"]);
        let stacks = stacks(&profile);
        let last_of_first = stacks.iter().rposition(|stack| stack.contains(";first;")).unwrap();
        // Samples of different CPUs are only roughly in order.
        assert!(stacks[..last_of_first].iter().filter(|it| it.contains(";later;")).count() < 5);
    }
}

#[test]
fn a_program_that_is_deleted_or_replaced_as_it_runs() {
    if !has_unprivileged_perf() {
        return;
    }
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        for change in ["rm d/app", "mv d/other d/app"] {
            let scratch = Scratch::new();
            succeed(scratch.command("mkdir").args(["-m777", "d"]));
            build(&scratch, "d/app", "genuine", &[build_id]);
            build(&scratch, "d/other", "impostor", &[build_id]);
            let profile =
                record_with(&scratch, unprivileged(&scratch, "d/app after 1").arg(change));
            assert_callers(&profile, ";genuine;", &[";main;after;work;genuine;"]);
            assert_eq!(count(&profile, "impostor"), 0);
        }
    }
}

#[test]
fn a_program_that_is_overwritten_before_it_is_read() {
    if !has_unprivileged_perf() {
        return;
    }
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        build(&scratch, "app", "genuine", &[build_id]);
        build(&scratch, "other", "impostor", &[build_id]);
        // The shell's parent is the recorder, which sees nothing until both builds have run.
        let script = "kill -STOP $PPID; ./app work 0.03; dd if=other of=app conv=notrunc; \
                      ./app shares 0.03; kill -CONT $PPID";
        let profile =
            record_with(&scratch, unprivileged(&scratch, "--stack-size 4096 sh -c").arg(script));
        assert_eq!(count(&profile, "impostor"), 0);
        assert!(count(&profile, ";app+0x") >= 10 && count(&profile, ";outer;heavy;") >= 10);
        assert_caveat(&profile, "/app: gone, changed");
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn generated_code() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = scenes(&["-fno-omit-frame-pointer"]);
    for (when, name) in [("early", "generated loop;"), ("late", "generated loop;"), ("never", "0x")]
    {
        let output = succeed(unprivileged(&scratch, "./scenes jit 0.4").arg(when));
        fs::remove_file(str::from_utf8(&output.stdout).unwrap().trim()).unwrap();
        let profile = load(&scratch);
        assert_callers(&profile, &format!(";{name}"), &[&format!(";main;jit;{name}")]);
        assert!(count(&profile, &format!(";{name}")) as u64 * 10 >= profile.facts.samples * 9);
        let caveats = profile.facts.caveats().concat();
        assert_eq!(caveats.contains("perf-PID.map"), when == "never", "{caveats}");
    }

    let output = succeed(&mut unprivileged(&scratch, "./scenes jit 1.5 rewritten"));
    fs::remove_file(str::from_utf8(&output.stdout).unwrap().trim()).unwrap();
    let profile = load(&scratch);
    assert_callers(&profile, ";the loop's successor;", &[";main;jit;"]);
    assert_caveat(&profile, "several functions at one address");
}

#[test]
fn a_function_that_the_linker_discarded_lends_no_names() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        let object = scratch.compile("discarded.c", &["-c", "-g", "-ffunction-sections"]);
        for debug in ["-g", "-g0"] {
            let flags = [debug, object.to_str().unwrap(), "-Wl,--gc-sections,-u,kept"];
            let profile = record(&scenes(&flags), "./scenes shares 0.1");
            assert_callers(&profile, ";heavy;", &[";main;outer;heavy;"]);
            assert!(profile.functions.iter().all(|(_, it)| it.name != "ghost"), "{debug}");
            assert_eq!(has_inlined_frames(&profile), debug == "-g");
        }
    }
}

#[test]
fn inside_exec_the_old_programs_address_gets_no_name_from_the_new() {
    if test_support::has_root() {
        let scratch = Scratch::new();
        build(&scratch, "old", "worker", &["-static"]);
        build(&scratch, "new", "worker", &["-static"]);
        let words = "-e cpu-clock -F 5000 --stack-size 8192 ./old launch 0 ./new";
        let profile = record_with(&scratch, &mut privileged(&scratch, words));
        let samples = profile.samples().filter(|(it, _)| profile.threads[it.thread].name == "new");
        let stacks = samples.map(|(sample, _)| stack(&profile, sample));
        let in_exec: Vec<_> = stacks.filter(|it| it.contains(";load_elf_binary;")).collect();
        // The new program never calls execve, but has it where the old one does.
        let is_misnamed =
            |stack: &String| stack.contains(";execve;") || stack.contains(";__execve;");
        assert!(!in_exec.iter().any(is_misnamed), "{in_exec:#?}");
        assert!(in_exec.iter().any(|stack| stack.starts_with(';')), "{in_exec:#?}");
    }
}

#[test]
fn a_program_that_starts_on_a_cpu_that_is_not_recorded() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let mut cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let Some((recorded, other)) = cpus.next().zip(cpus.next()) else {
        return test_support::skip("two-cpus", "a task cannot move");
    };
    if test_support::has_root() {
        let scratch = Scratch::new();
        build(&scratch, "app", "moved_here", &[]);
        let words =
            format!("-C {recorded} -F 199 --stack-size 4096 taskset -c {other} ./app after 0.5");
        let mut command = privileged(&scratch, &words);
        command.arg(format!("taskset -pc {recorded} $PPID"));
        let profile = record_with(&scratch, &mut command);
        assert_callers(&profile, ";moved_here;", &[";main;after;work;moved_here;"]);
        assert!(profile.samples().all(|(sample, _)| sample.cpu as usize == recorded));
    }
}

#[test]
fn a_process_that_was_already_running() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let running =
            Running::new(scratch.unprivileged(scratch.join("scenes")).args(["work", "200"]));
        let profile = record(&scratch, &format!("-p {} --duration 1", running.0.id()));
        assert_callers(&profile, ";worker;", &[";main;work;worker;"]);
        assert!(profile
            .threads
            .iter()
            .all(|(_, it)| it.pid == running.0.id() && it.name == "scenes"));
    }
}

#[test]
fn the_whole_system() {
    if test_support::has_root() {
        let scratch = Scratch::new();
        build(&scratch, "old", "was_running", &[]);
        build(&scratch, "new", "came_later", &[]);
        let _running = Running::new(scratch.command(scratch.join("old")).args(["work", "200"]));
        let mut command = privileged(&scratch, "-a -F 199 --stack-size 4096 ./new work 0.5");
        let profile = record_with(&scratch, &mut command);
        assert_callers(&profile, ";was_running;", &[";main;work;was_running;"]);
        assert_callers(&profile, ";came_later;", &[";main;work;came_later;"]);
        assert!(profile.facts.window, "the command only set how long");
    }
}
