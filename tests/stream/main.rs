//! The library's streams, on the real kernel.

mod regions;

use perfmon::linux::{parse_events, Scope, Setup, Stream, Tally, Value};

#[test]
fn a_warm_flush_and_its_counts_allocate_nothing() {
    if !test_support::has_perf() {
        return;
    }
    let thread = rustix::thread::gettid().as_raw_pid() as u32;
    let events = parse_events(&["task-clock,faults"]).unwrap();
    let mut stream = Stream::new(perfmon_linux::embedded());
    stream.stage(&Setup::new(events, Scope::Thread(thread))).unwrap();
    stream.start().unwrap();
    let mut tally = Tally::new(&stream);
    let mut interval = || {
        tally.clear();
        tally.add(&stream.flush().unwrap()).unwrap();
        assert!(matches!(tally.total(0).value(), Ok(Value::Whole(1..))));
    };
    assert_ne!(allocation_counter::measure(&mut interval).count_total, 0);
    assert_eq!(allocation_counter::measure(|| (0..10).for_each(|_| interval())).count_total, 0);
}
