use super::*;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};
use test_support::{has_root, skip};

/// The contention on `cpu` while `count` busy processes are pinned to it.
fn contention(scratch: &Scratch, cpu: usize, count: usize) -> f64 {
    let script = format!("{}wait", "./known_work spin 250 & ".repeat(count));
    let words = format!("stat --json -C {cpu} -e Linux_cpu_wait_contention -- taskset -c {cpu}");
    let (_, lines) = output(cpuperf(scratch, &words).args(["sh", "-c", &script]), 0);
    value(&json(&lines)[0])
}

/// Whether `cpu` idles for nine tenths of the next 200 ms, by `/proc/stat`.
fn is_idle(cpu: usize) -> bool {
    let ticks = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let line = stat.lines().find_map(|line| line.strip_prefix(&format!("cpu{cpu} "))).unwrap();
        let ticks = Vec::from_iter(line.split(' ').take(7).map(|n| n.parse::<f64>().unwrap()));
        (ticks[3] + ticks[4], ticks.iter().sum::<f64>())
    };
    let before = ticks();
    std::thread::sleep(Duration::from_millis(200));
    let after = ticks();
    after.0 - before.0 >= 0.9 * (after.1 - before.1)
}

#[test]
fn four_busy_processes_contend_for_a_cpu_and_one_does_not() {
    if !has_root() {
        return;
    }
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = Vec::from_iter((0..1024).filter(|&cpu| allowed.is_set(cpu)));
    let scratch = Scratch::new();
    scratch.compile("known_work.c", &[]);
    let four = contention(&scratch, cpus[0], 4);
    assert!(four > 90.0, "{four}");

    // Contention is the whole CPU's, so one process is alone only while nobody else wants that CPU.
    // A high figure is a failure if the CPU was idle on both sides of it, and that keeps happening.
    let (started, mut unexplained) = (Instant::now(), Vec::new());
    for &cpu in cpus.iter().cycle().take_while(|_| started.elapsed() < Duration::from_secs(120)) {
        let was_idle = is_idle(cpu);
        let one = contention(&scratch, cpu, 1);
        if one < 20.0 {
            return println!("four: {four}%, one: {one}%");
        }
        unexplained.extend((was_idle && is_idle(cpu)).then_some(one));
        assert!(unexplained.len() < 5, "{unexplained:?}");
    }
    skip("quiet", "other work kept every CPU busy for two minutes");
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
