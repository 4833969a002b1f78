//! `record --wall`: how true its times are, and what it costs.

use crate::lab::{amount, median, program, ratio, row, users, Lab, MS};
use cpuperf_profile::model::{Profile, State};
use std::fs::{self, File};

pub fn wall(lab: &Lab) {
    lab.compile("waits.c");
    lab.compile("waits_in_rust.rs");
    fs::write("waits.py", include_str!("../../tests/fixtures/workloads/waits.py")).unwrap();
    fs::copy(program("cpuperf"), "tool").unwrap();
    for (user, tool) in users() {
        let recorder = Recorder { lab, user, tool };
        recorder.functions();
        recorder.pinned();
        recorder.alternating();
        recorder.overhead();
    }
}

struct Recorder<'a> {
    lab: &'a Lab,
    user: &'a str,
    tool: &'a str,
}

impl Recorder<'_> {
    /// Records, and gives the name and the seconds of each thing that the program timed.
    fn run(&self, words: &str) -> Vec<(String, f64)> {
        let _ = fs::remove_file("wall.rec");
        self.lab.run(&format!("{} record -q -e cpu-clock -o wall.rec {words}", self.tool));
        let timed = |line: &str| {
            let words = Vec::from_iter(line.split(' '));
            let [begin, end] = [1, 2].map(|at| words[at].parse::<u64>().unwrap());
            (words[0].to_owned(), (end - begin) as f64 / 1e9)
        };
        self.lab.text("stdout").lines().map(timed).collect()
    }

    fn functions(&self) {
        for (language, command) in
            [("C", "./waits three"), ("Rust", "./waits_in_rust"), ("Python", "python3 waits.py")]
        {
            let timed = self.run(&format!("--wall {command}"));
            let profile = load();
            for (name, clock) in timed {
                let found = seconds(&profile, |_, _, function| function.contains(&name));
                let measure = format!("{language}'s `{name}` as {}, beside its clock", self.user);
                if found == 0.0 && language == "Python" {
                    println!("| {measure}: not measured, as it needs Python 3.12 | | | | |");
                    continue;
                }
                let error = 100.0 * (found / clock - 1.0).abs();
                row(&measure, [found, clock].map(|it| amount(it, MS)), error, "% off", Some(3.0));
            }
        }
    }

    fn pinned(&self) {
        let timed = self.run("--wall ./waits pinned 3000");
        let (profile, mut life_error, mut share_error) = (load(), 0f64, 0f64);
        for (name, clock) in timed {
            let own: u32 = name.parse().unwrap();
            let life = seconds(&profile, |tid, _, _| tid == own);
            let preempted =
                seconds(&profile, |tid, state, _| (tid, state) == (own, State::Preempted));
            life_error = life_error.max(100.0 * (life / clock - 1.0).abs());
            share_error = share_error.max((100.0 * preempted / life - 75.0).abs());
        }
        let none = || [String::new(), String::new()];
        let measure = format!("Four threads on one CPU as {}: states beside the life", self.user);
        row(&measure, none(), life_error, "% off", Some(1.0));
        row("The same, the preempted share beside 75%", none(), share_error, " points", Some(2.0));
    }

    fn alternating(&self) {
        self.run("--wall ./waits alternate 500");
        let profile = load();
        let blocked = seconds(&profile, |_, state, _| state == State::Blocked);
        let stackless = seconds(&profile, |_, state, function| {
            state == State::Blocked && function.starts_with("[no stack")
        });
        let measure = format!("Waits of 0.1 to 10 ms as {}: time with no stack", self.user);
        let amounts = [stackless, blocked].map(|it| amount(it, MS));
        row(&measure, amounts, 100.0 * stackless / blocked, "%", None);
    }

    fn overhead(&self) {
        // As many steps of work as make a round last a millisecond, with its sleep.
        let round = |steps: u32| self.run(&format!("./waits steady 200 {steps}"))[0].1 / 200.0;
        let (idle, busy) = (round(0), round(1_000_000));
        let steps = (1e6 * (1e-3 - idle) / (busy - idle)) as u32;
        for (name, command, most) in [
            ("1,000 switches a second", format!("./waits steady 1000 {steps}"), Some(1.03)),
            ("A pipe ping-pong", "./waits ping-pong 100000".into(), None),
        ] {
            let time = |flag| self.run(&format!("{flag} {command}"))[0].1;
            let times = Vec::from_iter((0..11).map(|_| [time("--wall"), time("")]));
            let [wall, plain] = [0, 1].map(|way| median(times.iter().map(|pair| pair[way])));
            let measure = format!("{name} under `--wall` as {}, beside plain `record`", self.user);
            ratio(&measure, wall, plain, MS, most);
        }
    }
}

fn load() -> Profile {
    cpuperf_profile::file::read(File::open("wall.rec").unwrap()).unwrap()
}

/// The wall time of the samples whose thread, state and some function are `wanted`.
fn seconds(profile: &Profile, wanted: impl Fn(u32, State, &str) -> bool) -> f64 {
    let event = profile.facts.wall_events().unwrap().wall_time;
    let samples = profile.samples().filter(|(sample, _)| {
        let mut functions = profile.frames_of(sample.stack).map(|it| profile.frames[it].function);
        let tid = profile.threads[sample.thread].tid;
        functions.any(|function| wanted(tid, sample.state, &profile.functions[function].name))
    });
    samples.map(|(_, weights)| weights[event] as f64 / 1e9).sum()
}
