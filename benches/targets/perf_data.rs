//! Reporting a large DWARF-mode perf.data, beside perf.

use crate::lab::{amount, ratio, row, Lab, MB, MS};

pub fn perf_data(lab: &Lab) {
    // At 8.4 kB a sample, this is a little over 500 MB.
    lab.run(
        "perf record -q -e cpu-clock -F 4000 -m 32M --call-graph dwarf ./mixed_work seconds 17 1",
    );
    let size = std::fs::metadata("perf.data").unwrap().len() as f64;
    let (samples, _) = lab.samples("perf.data");
    assert!(size >= 500e6, "perf wrote only {size} bytes, in {samples} samples");
    // Looking up inlined functions, which cpuperf does too, is most of perf's time by default.
    let [ours, perfs, without_inlines] = lab.race(
        1,
        ["cpuperf report perf.data", "perf report --stdio", "perf report --stdio --no-inline"],
    );
    let measure = format!("`report` on a DWARF-mode perf.data of {}", amount(size, MB));
    ratio(&measure, ours.seconds, perfs.seconds, MS, Some(0.2));
    ratio("The same, beside `--no-inline`", ours.seconds, without_inlines.seconds, MS, None);
    let peaks = [ours.peak_bytes, perfs.peak_bytes].map(|bytes| amount(bytes, MB));
    row("The same, peak memory", peaks, ours.peak_bytes / 1e6, " MB", Some(300.0));
    std::fs::remove_file("perf.data").unwrap();
}
