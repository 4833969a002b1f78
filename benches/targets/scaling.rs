//! How cost grows with the job. Each yardstick is the usual job, which is a tenth of the size.

use crate::lab::{ratio, Cost, Lab, MB, MS};

const FORMATS: [&str; 6] = ["html", "folded", "pprof", "firefox", "fxt", "csv"];

pub fn scaling(lab: &Lab) {
    let usual = costs(lab, 5, 8);
    for (growth, seconds, threads) in [("length", 50, 8), ("threads", 5, 80)] {
        for ((name, larger), (_, usual)) in costs(lab, seconds, threads).iter().zip(&usual) {
            let measure = format!("{name} at ten times the {growth}, CPU time");
            ratio(&measure, larger.cpu_seconds, usual.cpu_seconds, MS, Some(10.0));
            ratio("The same, peak memory", larger.peak_bytes, usual.peak_bytes, MB, Some(10.0));
        }
    }
}

fn costs(lab: &Lab, seconds: u32, threads: u32) -> [(&'static str, Cost); 3] {
    // The recorder attaches, so that its cost does not include the program's.
    let work = ["seconds".into(), (seconds + 1).to_string(), threads.to_string()];
    let mut command = std::process::Command::new("./mixed_work");
    let mut work = command.args(work).stdout(std::process::Stdio::null()).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    let record = lab.run(&format!("cpuperf record -q --duration {seconds} -p {}", work.id()));
    work.wait().unwrap();
    let (kept, lost) = lab.samples("cpuperf.rec");
    println!(
        "| {threads} busy threads for {seconds} s: {kept} samples kept, {lost} lost | | | | |"
    );

    let [report] = lab.race(5, ["cpuperf report"]);
    let exports = FORMATS.map(|format| format!("cpuperf export --format {format}"));
    let exports = lab.race(3, exports.each_ref().map(String::as_str));
    let export = Cost {
        seconds: exports.iter().map(|cost| cost.seconds).sum(),
        cpu_seconds: exports.iter().map(|cost| cost.cpu_seconds).sum(),
        peak_bytes: exports.iter().map(|cost| cost.peak_bytes).fold(0.0, f64::max),
    };
    [("`record`", record), ("`report`", report), ("`export` to every format", export)]
}
