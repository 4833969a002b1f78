use super::*;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use test_support::{has_root, skip};

/// The contention on one CPU while `count` busy processes are pinned to it.
fn contention(count: usize) -> f64 {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..1024).rfind(|&cpu| allowed.is_set(cpu)).unwrap();
    let scratch = Scratch::new();
    scratch.compile("known_work.c", &[]);
    let script = format!("{}wait", "./known_work spin 250 & ".repeat(count));
    let words = format!("stat --json -C {cpu} -e Linux_cpu_wait_contention -- taskset -c {cpu}");
    let mut stat = cpuperf(&scratch, &words);
    let (_, lines) = output(stat.args(["sh", "-c", &script]), 0);
    value(&json(&lines)[0])
}

#[test]
fn four_busy_processes_contend_for_a_cpu_and_one_does_not() {
    if !has_root() {
        return;
    }
    let four = contention(4);
    assert!(four > 90.0, "{four}");
    // Contention is the whole CPU's, so one process is alone only on a CPU that nobody else wants.
    let mut attempts = Vec::new();
    while attempts.last().is_none_or(|&last| last >= 20.0) {
        if attempts.len() == 8 {
            let load = std::fs::read_to_string("/proc/loadavg").unwrap();
            let load: f64 = load.split(' ').next().unwrap().parse().unwrap();
            assert!(load > 3.0, "{attempts:?}");
            return skip("quiet", &format!("other work keeps the CPUs busy: load {load}"));
        }
        attempts.push(contention(1));
    }
    println!("four: {four}%, one: {attempts:?}");
}

#[test]
fn bytes_sent_over_loopback_show_in_both_directions() {
    const BYTES: u64 = 64 << 20;
    let scratch = Scratch::new();
    let mut stat = cpuperf(&scratch, "stat --json -e Linux_net_rx,Linux_net_tx -- cat");
    stat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut stat = stat.spawn().unwrap();
    // Once `cat` echoes, the counters are running.
    stat.stdin.as_ref().unwrap().write_all(b"?").unwrap();
    stat.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    std::thread::spawn(move || io::copy(&mut io::repeat(7).take(BYTES), &mut sender).unwrap());
    assert_eq!(io::copy(&mut listener.accept().unwrap().0, &mut io::sink()).unwrap(), BYTES);

    let lines = json(&String::from_utf8(stat.wait_with_output().unwrap().stderr).unwrap());
    assert_eq!(lines.len(), 2);
    for line in lines {
        // Headers and the machine's other traffic come on top.
        assert!((1.0..1.9).contains(&(value(&line) / BYTES as f64)), "{line}");
        assert_eq!((&line["unit"], &line["system_wide"]), (&"bytes".into(), &true.into()));
        println!("{line}");
    }
}

#[test]
fn a_gauge_is_not_summed_over_intervals_and_a_share_is_a_percentage() {
    let events = "Linux_meminfo_memused,Linux_meminfo_memfree,Linux_power_cpu_idle";
    let words = format!("stat --json -I 50 --summary -e {events} -- sleep 0.5");
    let lines = json(&output(&mut cpuperf(&Scratch::new(), &words), 0).1);
    let [_, .., used, free, idle] = &lines[..] else { panic!("{lines:?}") };
    let memory = rustix::system::sysinfo();
    let total = memory.totalram as f64 * f64::from(memory.mem_unit);
    assert!(((value(used) + value(free)) / total - 1.0).abs() < 0.05, "{used} {free} of {total}");
    assert!((0.0..=100.0).contains(&value(idle)) && idle["unit"] == "%", "{idle}");
}
