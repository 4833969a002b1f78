//! `cpuperf monitor`, through the real program. `.ci/fleet` has Prometheus scrape it.

mod metrics;
mod profiles;
mod requests;

use cpuperf_profile::{file, model::Profile};
use rustix::process::{kill_process, Pid, Signal};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use test_support::{wait_until, Running, Scratch};

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");

struct Monitor {
    process: Running,
    address: String,
}

impl Monitor {
    /// Starts one on a free port, with `options`, which are split at spaces.
    fn start(scratch: &Scratch, options: &str) -> Self {
        Self::launch(scratch.command(CPUPERF), scratch, options)
    }

    fn launch(mut command: Command, scratch: &Scratch, options: &str) -> Self {
        command.args(["monitor", "--listen", "0"]).args(options.split_whitespace());
        let mut process = Running::new(command.stderr(File::create(scratch.join("log")).unwrap()));
        let mut address = None;
        wait_until("it listens", || {
            let log = fs::read_to_string(scratch.join("log")).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "{log}");
            let line = log.split_once("http://").and_then(|it| it.1.split_once("/metrics\n"));
            address = line.map(|it| it.0.to_owned());
            address.is_some()
        });
        Self { process, address: address.unwrap() }
    }

    /// The status and the body of the answer to `request`.
    fn ask(&self, request: &[u8]) -> (u16, Vec<u8>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(request).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let body = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4;
        (String::from_utf8_lossy(&answer[9..12]).parse().unwrap(), answer[body..].into())
    }

    fn get(&self, target: &str) -> (u16, Vec<u8>) {
        self.ask(format!("GET {target} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes())
    }

    fn scrape(&self) -> Scrape {
        let text = String::from_utf8(self.get("/metrics").1).unwrap();
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let series = lines.map(|line| line.rsplit_once(' ').unwrap());
        Scrape(series.map(|(name, value)| (name.into(), value.parse().unwrap())).collect())
    }

    /// The first scrape of which `holds` is true.
    #[track_caller]
    fn scrape_when(&self, what: &str, holds: impl Fn(&Scrape) -> bool) -> Scrape {
        let mut scrape = self.scrape();
        wait_until(what, || {
            scrape = self.scrape();
            holds(&scrape)
        });
        scrape
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.process.0)
    }

    fn stop(mut self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
        assert_eq!(self.process.0.wait().unwrap().code(), Some(143));
    }
}

/// Each series as it is written, with its value.
#[derive(Debug)]
struct Scrape(BTreeMap<String, f64>);

impl Scrape {
    /// The sum of the series that have every word of `words` in them, if there are any.
    fn find(&self, words: &str) -> Option<f64> {
        let series = self.0.iter().filter(|it| words.split(' ').all(|word| it.0.contains(word)));
        series.map(|(_, &value)| value).reduce(|a, b| a + b)
    }

    #[track_caller]
    fn sum(&self, words: &str) -> f64 {
        self.find(words).unwrap_or_else(|| panic!("no {words} in {self:#?}"))
    }
}

/// A shell that runs the lines that it is given.
struct Shell(Running);

impl Shell {
    fn new(mut command: Command) -> Self {
        let mut shell = Self(Running::new(command.stdin(Stdio::piped()).stdout(Stdio::piped())));
        shell.run(":");
        shell
    }

    fn run(&mut self, line: &str) {
        let child = &mut self.0 .0;
        writeln!(child.stdin.as_mut().unwrap(), "{{ {line}; }} >/dev/null; echo").unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }
}

/// The names in the folder `out`, in order.
fn names(scratch: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(scratch.join("out")).unwrap().map(|it| it.unwrap().file_name());
    let mut names = Vec::from_iter(entries.map(|name| name.into_string().unwrap()));
    names.sort();
    names
}

fn read(scratch: &Scratch, name: &str) -> Profile {
    file::read(File::open(scratch.join("out").join(name)).unwrap()).unwrap()
}

/// The finished recordings, oldest first.
fn recordings(scratch: &Scratch) -> Vec<Profile> {
    let names = names(scratch).into_iter().filter(|name| name.ends_with(".rec"));
    names.map(|name| read(scratch, &name)).collect()
}
