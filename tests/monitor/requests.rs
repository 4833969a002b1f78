use crate::Monitor;
use std::io::{Read, Write};
use std::net::TcpStream;
use test_support::{has_perf, Scratch};

fn idle() -> Option<(Monitor, Scratch)> {
    let scratch = has_perf().then(Scratch::new)?;
    Some((Monitor::start(&scratch, &format!("-e task-clock -p {}", std::process::id())), scratch))
}

#[test]
fn bad_requests_get_their_status_and_pprof_is_off() {
    let Some((monitor, _scratch)) = idle() else { return };
    let long = format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(20_000));
    let many = format!("GET /metrics HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(101));
    for (request, status) in [
        (long.as_bytes(), 431),
        (many.as_bytes(), 431),
        (b"\x16\x03\x01\x02\x00", 400),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 405),
        (b"GET /debug/pprof/profile HTTP/1.1\r\n\r\n", 404),
        (b"GET /metrics?x=1 HTTP/1.0\n\n", 200),
    ] {
        assert_eq!(monitor.ask(request).0, status, "{}", String::from_utf8_lossy(request));
    }
    assert_eq!(monitor.ask(b"HEAD /metrics HTTP/1.1\r\n\r\n"), (200, Vec::new()));
}

#[test]
fn slow_clients_keep_no_scrape_out_and_are_cut_off() {
    let Some((monitor, _scratch)) = idle() else { return };
    let slow = Vec::from_iter((0..100).map(|_| {
        let mut stream = TcpStream::connect(&monitor.address).unwrap();
        let _ = stream.write_all(b"GET /met");
        stream
    }));
    assert_eq!(monitor.get("/metrics").0, 200);
    for mut stream in slow {
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
}
