//! `cpu-trace`, on a socket in a scratch directory, with real clients.

mod access;
mod limits;
mod protocol;
mod releases;
mod staying_up;

use perfmon::linux::{parse_events, Scope, Setup, Stream};
use perfmon_abi::extended::ExtendedController;
use perfmon_linux::service::Chooser;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use test_support::{output, wait_until, Running, Scratch};

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");
const CPU_TRACE: &str = env!("CARGO_BIN_EXE_cpu-trace");

/// Starts `command`, and waits for its first line.
fn when_ready(command: &mut Command) -> Running {
    let mut running = Running::new(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    assert_eq!(next_line(&mut running), "ready");
    running
}

fn next_line(running: &mut Running) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, running.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim().to_owned()
}

struct Service {
    process: Running,
    socket: PathBuf,
    scratch: Scratch,
}

impl Service {
    /// One that serves the user who runs the tests, as far as that user may measure.
    fn own(options: &str) -> Option<Self> {
        let group = rustix::process::getegid().as_raw();
        test_support::has_perf().then(|| Self::start(&format!("--system-group {group} {options}")))
    }

    fn start(options: &str) -> Self {
        let scratch = Scratch::new();
        let socket = scratch.join("socket");
        let mut command = scratch.command(CPU_TRACE);
        command.arg("--socket").arg(&socket).args(options.split_whitespace());
        Self::launch(command, socket, scratch)
    }

    fn launch(mut command: Command, socket: PathBuf, scratch: Scratch) -> Self {
        let log = File::create(scratch.join("log")).unwrap();
        let process = Running::new(command.stderr(log));
        let service = Self { process, socket, scratch };
        wait_until("the service starts", || service.log().contains("listening on"));
        service
    }

    fn log(&self) -> String {
        fs::read_to_string(self.scratch.join("log")).unwrap()
    }

    /// A field of the service's `/proc/PID/status`.
    fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap().split_whitespace().next().unwrap().to_owned()
    }

    fn connect(&self) -> Box<dyn ExtendedController> {
        Chooser::forcing(&self.socket).connect().unwrap()
    }

    /// A session that counts the calling thread's page faults.
    fn counting(&self) -> Stream {
        let mut stream = Stream::new(self.connect());
        stream.stage(&setup("page-faults:u", this_thread())).unwrap();
        stream.start().unwrap();
        stream
    }

    /// `cpuperf` with `words`, which are split at spaces.
    fn cpuperf(&self, words: &str) -> Command {
        let mut command = self.scratch.command(CPUPERF);
        command.arg("--socket").arg(&self.socket).args(words.split_whitespace());
        command
    }

    fn wire_client(&self, words: &str) -> Command {
        let program = self.scratch.join("wire_client");
        if !program.exists() {
            self.scratch.compile("wire_client.c", &[]);
        }
        let mut command = self.scratch.command(program);
        command.arg(&self.socket).args(words.split_whitespace());
        command
    }
}

fn setup(events: &str, scope: Scope) -> Setup {
    Setup::new(parse_events(&[events]).unwrap(), scope)
}

fn this_thread() -> Scope {
    Scope::Thread(rustix::thread::gettid().as_raw_pid() as u32)
}

/// Runs `command`, which must exit with `status`, and returns its output and then its messages.
#[track_caller]
fn run(command: &mut Command, status: i32) -> String {
    let (out, err) = output(command, status);
    out + &err
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(part), "no `{part}` in: {text}");
}
