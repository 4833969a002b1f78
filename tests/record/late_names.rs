//! `cpuperf symbolize`

use super::*;
use crate::names::has_inlined_frames;
use crate::tables::shell;
use std::fs;
use std::net::{TcpListener, TcpStream};
use test_support::has_program;
use test_support::{assert_says, has_unprivileged_perf};

/// A recording of a stripped program that is gone. Its debug file is in `kept/`.
fn stripped() -> Scratch {
    let scratch = scenes(&["-g"]);
    shell(&scratch, "mkdir kept; objcopy --only-keep-debug scenes kept/scenes.debug; strip scenes");
    let profile = record(&scratch, "./scenes shares 0.1");
    assert_caveat(&profile, "/scenes; install its debug symbols");
    fs::remove_file(scratch.join("scenes")).unwrap();
    scratch
}

fn symbolize(scratch: &Scratch, words: &[&str]) -> Command {
    let mut command = scratch.command(CPUPERF);
    command.arg("symbolize").args(words).env_remove("DEBUGINFOD_URLS");
    command.env("DEBUGINFOD_CACHE_PATH", scratch.join("cache"));
    command
}

#[track_caller]
fn assert_named(profile: &Profile) {
    assert_callers(profile, ";heavy;", &[";main;outer;heavy;"]);
    assert!(has_inlined_frames(profile));
    assert!(!profile.facts.caveats().concat().contains("no name"));
}

#[test]
fn from_a_directory_and_only_with_the_right_build_id() {
    if !has_unprivileged_perf() {
        return;
    }
    let (scratch, other) = (stripped(), scenes(&["-g", "-Dheavy=impostor"]));
    let (before, bytes) = (load(&scratch), fs::read(scratch.join(RECORDING)).unwrap());
    let output = succeed(symbolize(&scratch, &["--debug-dir"]).arg(other.dir()));
    assert_says(&stderr(&output), "Added names at 0 addresses");
    succeed(&mut symbolize(&scratch, &["--debug-dir", "kept", "-o", "named.rec"]));
    assert_eq!(fs::read(scratch.join(RECORDING)).unwrap(), bytes);

    succeed(&mut symbolize(&scratch, &[RECORDING, "--debug-dir", "kept"]));
    assert_eq!(
        fs::read(scratch.join(RECORDING)).unwrap(),
        fs::read(scratch.join("named.rec")).unwrap()
    );
    let after = load(&scratch);
    assert_named(&after);
    let rest = |profile: &Profile| {
        Vec::from_iter(profile.samples().map(|(it, weights)| (it.time, weights.to_vec())))
    };
    assert_eq!(rest(&before), rest(&after));
    test_support::output(&mut symbolize(&scratch, &["--debug-dir", "absent"]), 2);
}

#[test]
fn from_debuginfod() {
    if !has_program("debuginfod") || !has_unprivileged_perf() {
        return;
    }
    let scratch = stripped();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = scratch.command("debuginfod");
    server.args(["-d", ":memory:", "-F", "kept", "-p", &address.port().to_string()]);
    let _server = Running::new(server.env_remove("DEBUGINFOD_URLS"));
    wait_until("debuginfod has found the file", || {
        // The client remembers for ten minutes that a file was not there.
        let _ = fs::remove_dir_all(scratch.join("cache"));
        TcpStream::connect(address).is_ok() && {
            let mut command = symbolize(&scratch, &[]);
            succeed(
                command.env("DEBUGINFOD_URLS", format!("http://{address}")).env("no_proxy", "*"),
            );
            count(&load(&scratch), ";heavy;") > 0
        }
    });
    assert_named(&load(&scratch));
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn from_a_perf_map_that_came_later() {
    if has_unprivileged_perf() {
        let scratch = scenes(&["-fno-omit-frame-pointer"]);
        let output = succeed(&mut unprivileged(&scratch, "./scenes jit 0.1 never"));
        let map = std::path::Path::new(str::from_utf8(&output.stdout).unwrap().trim());
        fs::remove_file(map).unwrap();
        fs::write(
            scratch.join(map.file_name().unwrap()),
            "1 7fffffffffffff JS:*late /a/b.js:3:1\n",
        )
        .unwrap();
        succeed(&mut symbolize(&scratch, &["--debug-dir", "."]));
        let profile = load(&scratch);
        assert_callers(&profile, ";late (b.js);", &[";main;jit;late (b.js);"]);
        assert!(!profile.facts.caveats().concat().contains("perf-PID.map"));
    }
}
