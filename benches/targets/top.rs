//! `top` in a terminal, with one CPU kept busy while other processes come and go.

use crate::lab::{amount, program, ratio, row, Lab, MB, MS};
use procfs::process::Process;
use rustix::process::{kill_process, Pid, Signal};
use std::process::Command;
use std::time::{Duration, Instant};
use test_support::{Running, Scratch, Tmux};

/// `CPUPERF_TOP_SECONDS` makes it longer.
const SECONDS: u64 = 60;

pub fn top(_: &Lab) {
    let seconds = std::env::var("CPUPERF_TOP_SECONDS").map_or(SECONDS, |it| it.parse().unwrap());
    let scratch = Scratch::new();
    let busy = Running::new(&mut Command::new(scratch.compile("phases.c", &[])));
    let churn = "while :; do ls -l /usr/bin >/dev/null; sleep 0.1; done";
    let _churn = Running::new(Command::new("sh").args(["-c", churn]));
    let script = format!("exec {} top", program("cpuperf").display());
    let tmux = Tmux::run(&scratch, &script).expect("this needs tmux");
    let top =
        Process::new(tmux.ask(&["display", "-p", "#{pane_pid}"]).trim().parse().unwrap()).unwrap();

    // Idle CPUs and other programs may head the table, so this compares the program's two rows.
    let shows = |name: &str, other: &str| {
        let place =
            |screen: &str, name| screen.lines().position(|it| it.trim_end().ends_with(name));
        tmux.wait_for(|it| {
            place(it, name).is_some_and(|at| place(it, other).is_none_or(|it| at < it))
        });
    };
    let (mut names, mut slowest) = ([" first", " second"], 0.0_f64);
    shows(names[0], names[1]);
    for round in 0..5 {
        std::thread::sleep(Duration::from_millis(3000 + 100 * round));
        names.reverse();
        let start = Instant::now();
        kill_process(Pid::from_raw(busy.id() as i32).unwrap(), Signal::USR1).unwrap();
        shows(names[0], names[1]);
        slowest = slowest.max(start.elapsed().as_secs_f64());
    }
    let measure = "`top` shows a change of hot function, slowest of 5";
    row(measure, [amount(slowest, MS), String::new()], slowest, " s", Some(2.0));

    let look = |wait| {
        std::thread::sleep(Duration::from_secs(wait));
        let stat = top.stat().unwrap();
        let cpu = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
        (cpu, (stat.rss * procfs::page_size()) as f64)
    };
    let [(before, _), (_, halfway), (after, last)] = [0, seconds / 2, seconds / 2].map(look);
    let (used, whole) = (after - before, seconds as f64);
    let measure = format!("Its CPU time in {seconds} s, beside one busy CPU's");
    row(&measure, [amount(used, MS), amount(whole, MS)], used / whole * 100.0, "%", Some(3.0));
    ratio("Its memory at the end, beside halfway", last, halfway, MB, Some(1.1));
}
