//! What a probe's hit costs, and whether a burst of hits is recorded whole. Run it as root.

use crate::lab::{amount, program, row, Lab, Unit};
use std::path::Path;

const US: Unit = ("µs", 1e6);
/// The calls of `leaf` in `probed callers`, and in `probed many`.
const CALLS: f64 = 4000.0;
const MANY_CALLS: f64 = 200_000.0;

pub fn probes(lab: &Lab) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/workloads/probed.c");
    std::fs::copy(source, "probed.c").unwrap();
    std::fs::copy(program("cpuperf"), "tool").unwrap();
    lab.run("cc -O2 -DLIBRARY -shared -fPIC probed.c -o libprobed.so");
    lab.run("cc -O2 -pthread probed.c -o probed -L. -lprobed -ldl -Wl,-rpath,$ORIGIN");
    let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";

    for (means, user) in [("uprobe", ""), ("breakpoint", nobody)] {
        let stat = |function| format!("{user} ./tool stat -e call:{function} ./probed many");
        let [hit, missed] = lab.race(3, [&stat("leaf"), &stat("writer")]);
        let each = (hit.cpu_seconds - missed.cpu_seconds) / MANY_CALLS;
        let cells = [amount(each, US), String::new()];
        row(&format!("A hit of a {means}, CPU time"), cells, each * US.1, " µs", Some(15.0));
    }
    for function in ["leaf", "library_leaf"] {
        let lost_in_a_run = |_| {
            lab.run(&format!(
                "{nobody} ./tool record -o {function}.rec -e call:{function} ./probed callers"
            ));
            CALLS - lab.samples(&format!("{function}.rec")).0
        };
        let lost: f64 = (0..10).map(lost_in_a_run).sum();
        let measure = format!("Calls of `{function}` with no sample, as nobody, in 10 runs");
        row(&measure, [lost.to_string(), String::new()], lost, "", Some(0.0));
    }
}
