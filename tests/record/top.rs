//! `cpuperf top`, driven in tmux, and with no terminal.

use super::*;
use rustix::process::{kill_process, Pid, Signal};
use std::fs;
use std::os::unix::process::CommandExt;
use test_support::{assert_says, has_perf, has_unprivileged_perf, output, Tmux};

fn phases(scratch: &Scratch) -> Running {
    Running::new(&mut scratch.command(scratch.compile("phases.c", &["-g"])))
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A script that runs `top` with `words`, and then says how that left the terminal.
fn script(words: &str) -> String {
    format!(
        "ulimit -c 0; before=$(stty -g); sh -c 'echo $$ >pid; exec {CPUPERF} top -e cpu-clock:u {words}'
        echo status $?; [ $(stty -g) = $before ] && echo modes restored; exec cat"
    )
}

#[track_caller]
fn wait_for_row(tmux: &Tmux, title: &str, part: &str) -> String {
    tmux.wait_for(|screen| Tmux::first_row(screen, title).contains(part))
}

#[track_caller]
fn assert_restored(tmux: &Tmux, status: i32) -> String {
    let screen = tmux.wait_for(|screen| screen.contains("modes restored"));
    assert_says(&screen, &format!("status {status}\n"));
    assert_eq!(tmux.ask(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    screen
}

#[test]
fn it_follows_the_hot_function_and_obeys_its_keys() {
    if !has_perf() {
        return;
    }
    let scratch = Scratch::new();
    let program = phases(&scratch);
    let Some(tmux) = Tmux::run(&scratch, &script(&format!("-p {}", program.0.id()))) else {
        return;
    };
    let screen = wait_for_row(&tmux, "function", " first");
    for fact in ["0 lost", "coverage", "cpu-clock:u"] {
        assert_says(&screen, fact);
    }

    // What is saved is what a paused screen shows, though the program has moved on.
    tmux.press("Space");
    let paused = tmux.wait_for(|screen| screen.contains("PAUSED"));
    signal(program.0.id(), Signal::USR1);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(tmux.screen(), paused);
    tmux.press("s");
    tmux.wait_for(|screen| screen.contains("Saved cpuperf-top-1.rec"));
    fs::rename(scratch.join("cpuperf-top-1.rec"), scratch.join(RECORDING)).unwrap();
    let saved = load(&scratch);
    assert_says(&paused, &format!(" {} kept", saved.facts.samples));
    assert!(count(&saved, ";outer;first;") > 0 && count(&saved, ";second;") == 0);

    tmux.press("Space");
    wait_for_row(&tmux, "function", " second");
    tmux.press("Enter");
    assert_says(&wait_for_row(&tmux, "called by", " second"), "  outer");
    tmux.press("Enter");
    tmux.wait_for(|screen| screen.contains("while (is_second)") && screen.contains('┌'));
    tmux.press("Left Left / O u t Enter");
    let screen = wait_for_row(&tmux, "function", " outer");
    assert!(!screen.contains(" second"), "{screen}");

    tmux.press("Tab");
    wait_for_row(&tmux, "process", r"\u{1b}[2Jodd");
    tmux.press("Enter");
    assert_says(&wait_for_row(&tmux, "function", " second"), "selected");
    tmux.ask(&["resize-window", "-x50", "-y12"]);
    let is_small =
        |screen: &str| screen.lines().last().is_some_and(|it| it.contains("Enter callers"));
    tmux.wait_for(|screen| {
        is_small(screen) && screen.contains("coverage") && screen.contains(" second")
    });
    tmux.ask(&["resize-window", "-x2", "-y2"]);
    tmux.press("Down ? x");
    tmux.ask(&["resize-window", "-x100", "-y30"]);
    tmux.press("q");
    assert_restored(&tmux, 0);
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    if !has_perf() {
        return;
    }
    let sleeper = Running::new(Command::new("sleep").arg("1000"));
    for (end, status) in [(Some(Signal::TERM), 143), (Some(Signal::QUIT), 131), (None, 0)] {
        let scratch = Scratch::new();
        let Some(tmux) = Tmux::run(&scratch, &script(&format!("-p {}", sleeper.0.id()))) else {
            return;
        };
        tmux.wait_for(|screen| screen.contains("q quit"));
        let pid = fs::read_to_string(scratch.join("pid")).unwrap().trim().parse().unwrap();
        end.map_or_else(|| tmux.press("C-c"), |end| signal(pid, end));
        assert_restored(&tmux, status);
    }
    let scratch = Scratch::new();
    let Some(tmux) = Tmux::run(&scratch, &script("false")) else { return };
    assert_says(&assert_restored(&tmux, 1), "The command failed");
}

#[test]
fn ctrl_z_suspends_the_whole_job_and_only_where_a_shell_can_resume_it() {
    if !has_perf() {
        return;
    }
    let sleeper = Running::new(Command::new("sleep").arg("1000"));
    let (scratch, script) = (Scratch::new(), script(&format!("-p {}", sleeper.0.id())));
    fs::write(scratch.join("script"), &script).unwrap();
    let Some(tmux) = Tmux::run(&scratch, "set -m; sh script; echo suspended; read x; fg") else {
        return;
    };
    tmux.wait_for(|screen| screen.contains("q quit"));
    tmux.press("C-z");
    tmux.wait_for(|screen| screen.contains("suspended"));
    let pid = fs::read_to_string(scratch.join("pid")).unwrap();
    let stat = || fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap();
    wait_until("it stops", || stat().contains(") T "));
    tmux.press("Enter");
    tmux.wait_for(|screen| screen.contains("q quit"));
    tmux.press("q");
    assert_restored(&tmux, 0);

    let scratch = Scratch::new();
    let Some(tmux) = Tmux::run(&scratch, &script) else { return };
    tmux.wait_for(|screen| screen.contains("q quit"));
    tmux.press("C-z Space");
    tmux.wait_for(|screen| screen.contains("PAUSED"));
}

#[test]
fn with_no_terminal_and_no_target_it_prints_what_this_user_runs() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = Scratch::new();
    // Other tests' processes are nobody's too, and come and go.
    let as_its_own_user = |mut command: Command| {
        if test_support::is_root() {
            command.uid(61_000);
        }
        command
    };
    let _program =
        Running::new(&mut as_its_own_user(scratch.unprivileged(scratch.compile("phases.c", &[]))));
    let words = ["top", "-e", "cpu-clock", "--window", "1", "--limit", "0"];
    let (table, _) = output(as_its_own_user(scratch.unprivileged(CPUPERF)).args(words), 0);
    assert!(table.lines().any(|line| line.ends_with(" first")), "{table}");
    assert!(table.contains("coverage") && !table.contains('\x1b'), "{table}");
}
