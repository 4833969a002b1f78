//! Regions of this very program.

use perfmon::linux::{Counters, Counts};
use perfmon::Status;
use rustix::mm::{madvise, mmap_anonymous, Advice, MapFlags, ProtFlags};

/// Pages that have never been touched.
#[allow(unsafe_code)]
fn fresh(pages: usize) -> &'static mut [u8] {
    let size = pages * rustix::param::page_size();
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: The mapping is new, and is never unmapped.
    unsafe {
        let start = mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE).unwrap();
        // It fails only where there are no huge pages.
        let _ = madvise(start, size, Advice::LinuxNoHugepage);
        std::slice::from_raw_parts_mut(start.cast(), size)
    }
}

fn touch(memory: &mut [u8]) {
    memory.iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
    std::hint::black_box(memory);
}

fn faults(counts: Counts<'_>) -> f64 {
    counts.value("page-faults").unwrap().into()
}

fn open(events: &str) -> Option<Counters> {
    test_support::has_perf().then(|| Counters::open(events).unwrap())
}

#[test]
fn a_thousand_new_pages_are_a_thousand_faults() {
    let Some(mut counters) = open("task-clock,page-faults") else { return };
    touch(fresh(1));
    for _ in 0..3 {
        let memory = fresh(1000);
        let region = counters.begin().unwrap();
        touch(memory);
        let faults = faults(region.end().unwrap());
        assert!((1000.0..=1002.0).contains(&faults), "{faults}");
        touch(fresh(50));
    }
}

#[test]
fn even_the_first_regions_allocate_nothing_and_touch_no_page() {
    let Some(mut counters) = open("task-clock,page-faults") else { return };
    let mut seen = [f64::NAN; 4];
    let allocations = allocation_counter::measure(|| {
        for seen in &mut seen {
            *seen = faults(counters.begin().unwrap().end().unwrap());
            let _ = counters.begin().unwrap();
        }
    });
    assert_eq!((allocations.count_total, seen), (0, [0.0; 4]));
}

#[test]
fn regions_nest_and_leave_other_threads_out() {
    let Some(mut outer) = open("page-faults") else { return };
    let mut inner = Counters::open("page-faults").unwrap();
    let whole = outer.begin().unwrap();
    touch(fresh(1000));
    let part = inner.begin().unwrap();
    touch(fresh(500));
    std::thread::spawn(|| touch(fresh(3000))).join().unwrap();
    let (part, whole) = (faults(part.end().unwrap()), faults(whole.end().unwrap()));
    assert!((500.0..600.0).contains(&part) && (1500.0..1600.0).contains(&whole), "{part} {whole}");
}

#[test]
fn what_was_not_counted_has_a_reason_and_no_value() {
    let Some(mut counters) = open("page-faults,cycles") else { return };
    let counts = counters.begin().unwrap().end().unwrap();
    assert_eq!(counts.value("faults").unwrap_err().status, Status::NOT_FOUND);
    let shown = counts.to_string();
    match counts.value("cycles") {
        Ok(cycles) => assert!(f64::from(cycles) > 0.0),
        Err(reason) => assert!(shown.contains(&format!("not counted    cycles ({reason})"))),
    }
    assert!(Counters::open("page-fautls").unwrap_err().to_string().contains("page-faults"));
}
