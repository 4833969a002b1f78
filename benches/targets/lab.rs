//! Running commands, and printing what they cost.

use perfmon_linux::launch::{End, Held, Run};
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use test_support::Scratch;

/// A scratch directory, which is the working directory and holds the workloads.
pub struct Lab(Scratch);

/// One run of a command.
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: f64,
}

impl Lab {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        let with_pointers = scratch.compile("mixed_work.rs", &["-Cforce-frame-pointers=yes"]);
        std::fs::rename(with_pointers, scratch.join("mixed_work_fp")).unwrap();
        scratch.compile("mixed_work.rs", &[]);
        let script = include_str!("../../tests/fixtures/workloads/mixed_work.py");
        std::fs::write(scratch.join("mixed_work.py"), script).unwrap();
        std::env::set_current_dir(scratch.dir()).unwrap();
        Self(scratch)
    }

    /// Builds one more of the workloads.
    pub fn compile(&self, source: &str) {
        self.0.compile(source, &[]);
    }

    /// Runs `line`, whose words have no spaces, from `exec` to its end.
    pub fn run(&self, line: &str) -> Cost {
        let word = |word| match word {
            "cpuperf" => program("cpuperf").into_os_string(),
            word => word.into(),
        };
        let words: Vec<_> = line.split_whitespace().map(word).collect();
        let [out, errors] =
            ["stdout", "stderr"].map(|name| File::create(self.0.join(name)).unwrap());
        let command = Held::spawn(&words, [None, Some(out.as_fd()), Some(errors.as_fd())]).unwrap();
        let mut run = Run::new(Some(command), None).unwrap();
        run.release().unwrap_or_else(|error| panic!("{error}"));
        run.wait(None).unwrap();
        let ending = run.finish().unwrap();
        assert!(
            ending.cause == End::Exited && ending.status == 0,
            "{line}: {}",
            self.text("stderr")
        );
        let usage = ending.usage.unwrap();
        Cost {
            seconds: ending.elapsed.as_secs_f64(),
            cpu_seconds: (usage.user + usage.system).as_secs_f64(),
            peak_bytes: usage.peak_memory as f64,
        }
    }

    /// A file's text. The latest command wrote `stdout` and `stderr`.
    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.join(name)).unwrap()
    }

    /// How many samples a recording holds, and how many it lost.
    pub fn samples(&self, recording: &str) -> (f64, f64) {
        self.run(&format!("cpuperf report --json {recording}"));
        let report: serde_json::Value = serde_json::from_str(&self.text("stdout")).unwrap();
        assert_eq!(report["complete"], true);
        (report["samples"].as_f64().unwrap(), report["lost"].as_f64().unwrap())
    }

    /// The costs of each of `lines`, run in turn `runs` times after a warm-up.
    pub fn in_turns<const N: usize>(&self, runs: usize, lines: [&str; N]) -> [Vec<Cost>; N] {
        let mut costs = [const { Vec::new() }; N];
        lines.iter().for_each(|line| _ = self.run(line));
        for _ in 0..runs {
            costs.iter_mut().zip(lines).for_each(|(costs, line)| costs.push(self.run(line)));
        }
        costs
    }

    /// The medians of the same.
    pub fn race<const N: usize>(&self, runs: usize, lines: [&str; N]) -> [Cost; N] {
        self.in_turns(runs, lines).map(|costs| {
            let of = |figure: fn(&Cost) -> f64| median(costs.iter().map(figure));
            Cost {
                seconds: of(|cost| cost.seconds),
                cpu_seconds: of(|cost| cost.cpu_seconds),
                peak_bytes: of(|cost| cost.peak_bytes),
            }
        })
    }
}

/// The users to measure as, each with the words that run `./tool`, a copy of cpuperf, as them.
pub fn users() -> &'static [(&'static str, &'static str)] {
    const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups ./tool";
    match test_support::is_root() {
        true => &[("nobody", AS_NOBODY), ("root", "./tool")],
        false => &[("this user", "./tool")],
    }
}

/// One of our programs: from the directory that `CPUPERF_PROGRAMS` names, or else Cargo's own build.
pub fn program(name: &str) -> PathBuf {
    match std::env::var_os("CPUPERF_PROGRAMS") {
        Some(directory) => Path::new(env!("CARGO_MANIFEST_DIR")).join(directory).join(name),
        None => Path::new(env!("CARGO_BIN_EXE_cpuperf")).with_file_name(name),
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A unit's name, and how many of it make a second or a byte.
pub type Unit = (&'static str, f64);
pub const MS: Unit = ("ms", 1e3);
pub const NS: Unit = ("ns", 1e9);
pub const MB: Unit = ("MB", 1e-6);

/// Prints a row whose result is `ours` over `yardstick`.
pub fn ratio(measure: &str, ours: f64, yardstick: f64, unit: Unit, most: Option<f64>) {
    row(measure, [amount(ours, unit), amount(yardstick, unit)], ours / yardstick, "×", most);
}

pub fn amount(value: f64, (name, scale): Unit) -> String {
    let value = value * scale;
    format!("{value:.*} {name}", if value < 100.0 { 2 } else { 0 })
}

pub fn row(
    measure: &str,
    [ours, yardstick]: [String; 2],
    result: f64,
    unit: &str,
    most: Option<f64>,
) {
    let target = match most {
        Some(most) if result <= most => format!("at most {most}{unit}: met"),
        Some(most) => format!("at most {most}{unit}: **missed**"),
        None => String::new(),
    };
    let digits = if unit == "×" && result < 1.2 { 3 } else { 2 };
    println!("| {measure} | {ours} | {yardstick} | {result:.digits$}{unit} | {target} |");
}
