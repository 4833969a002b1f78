//! How the cost of reading a recording grows with its size, on made-up recordings.

#[allow(dead_code)]
#[path = "../../tests/report/large.rs"]
mod large;

use crate::lab::{ratio, Lab, MB, MS};
use std::fs::File;
use std::io::{BufWriter, Write};

const COMMANDS: [&str; 8] = [
    "report",
    "diff cpuperf.rec cpuperf.rec",
    "export --format html",
    "export --format folded",
    "export --format pprof",
    "export --format firefox",
    "export --format fxt",
    "export --format csv",
];

/// Each yardstick is the same command on 50,000 samples.
pub fn growth(lab: &Lab) {
    let lines = COMMANDS.map(|command| format!("cpuperf {command}"));
    let [small, large] = [50_000, 500_000].map(|samples| {
        let mut out = BufWriter::new(File::create("cpuperf.rec").unwrap());
        cpuperf_profile::file::write(&large::varied(samples), &mut out).unwrap();
        out.flush().unwrap();
        lab.race(3, lines.each_ref().map(String::as_str))
    });
    for ((command, small), large) in COMMANDS.iter().zip(small).zip(large) {
        let measure = format!("`{command}` on 500,000 varied stacks, CPU time");
        ratio(&measure, large.cpu_seconds, small.cpu_seconds, MS, Some(10.0));
        ratio("The same, peak memory", large.peak_bytes, small.peak_bytes, MB, Some(10.0));
    }
}
