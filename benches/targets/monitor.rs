//! What `cpuperf monitor` costs on a machine whose every CPU is busy, and whose processes come and go.

use crate::lab::{amount, median, program, row, Lab, MB};
use procfs::process::Process;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use test_support::Running;

const ADDRESS: &str = "127.0.0.1:19479";
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
/// Long programs, and dozens of short ones, one of which is a new file each time.
const LOAD: &str = "while :; do ./mixed_work; python3 mixed_work.py; \
    for i in $(seq 20); do cp /bin/ls ls$$; ./ls$$ -lR /etc | sort; rm ls$$; done; done";

/// It runs for `CPUPERF_MONITOR_MINUTES`, or 3.
pub fn monitor(lab: &Lab) {
    if !test_support::has_root() {
        return;
    }
    let minutes = std::env::var("CPUPERF_MONITOR_MINUTES").map_or(3, |it| it.parse().unwrap());
    let cpus = std::thread::available_parallelism().unwrap().get();
    let start =
        |command: &mut Command| Running::new(command.stdout(Stdio::null()).stderr(Stdio::null()));
    let _load = Vec::from_iter((0..cpus).map(|_| start(Command::new("sh").args(["-c", LOAD]))));
    let options = ["monitor", "--listen", ADDRESS, "--profiles", "profiles"];
    let (monitor, began) = (start(Command::new(program("cpuperf")).args(options)), Instant::now());
    let process = Process::new(monitor.id() as i32).unwrap();

    let mut resident = Vec::new();
    while began.elapsed() < Duration::from_secs(60 * minutes) {
        std::thread::sleep(SCRAPE_INTERVAL);
        let mut stream = TcpStream::connect(ADDRESS).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
        resident.push(process.status().unwrap().vmrss.unwrap() as f64 * 1024.0);
    }
    let stat = process.stat().unwrap();
    let used = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
    let all = began.elapsed().as_secs_f64() * cpus as f64;
    let times = [used, all].map(|seconds| amount(seconds, ("s", 1.0)));
    row("`monitor`: its CPU time, of all CPUs'", times, 100.0 * used / all, "%", Some(0.5));
    let peak = process.status().unwrap().vmhwm.unwrap() as f64 * 1024.0;
    row("`monitor`: peak memory", Default::default(), peak / 1e6, " MB", Some(100.0));
    let third = resident.len() / 3;
    let [late, early] = [2, 1].map(|at| median(resident[at * third..][..third].iter().copied()));
    let sizes = [late, early].map(|bytes| amount(bytes, MB));
    row(
        "`monitor`: memory in its last third, and its second",
        sizes,
        late / early,
        "×",
        Some(1.05),
    );
    kill(monitor);
    let (samples, lost) = lab.samples("profiles");
    let counts = [lost, samples].map(|count| count.to_string());
    row("`monitor`: samples lost, and kept", counts, 100.0 * lost / samples, "%", None);
}

/// Kills the monitor in the middle of a period, and finds how far its files reach.
fn kill(monitor: Running) {
    std::thread::sleep(Duration::from_millis(7_200));
    let killed = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    drop(monitor);
    let (mut reached, mut bytes, mut samples) = (0, 0, 0);
    for entry in fs::read_dir("profiles").unwrap() {
        let path = entry.unwrap().path();
        let is_finished = match path.extension().and_then(|it| it.to_str()) {
            Some("rec") => true,
            Some("open") => false,
            _ => continue,
        };
        let contents = fs::read(&path).unwrap();
        let facts = cpuperf_profile::file::read(&contents[..]).unwrap().facts;
        assert_eq!(facts.complete, is_finished, "{}", path.display());
        reached = reached.max(facts.started + facts.duration);
        (bytes, samples) = (bytes + contents.len(), samples + facts.samples);
    }
    let lost = killed - reached as f64 / 1e9;
    row("`monitor`: time lost to SIGKILL", Default::default(), lost, " s", Some(1.0));
    let each = bytes as f64 / samples as f64;
    row("`monitor`: its files, for each sample", Default::default(), each, " bytes", None);
}
