//! `cpuperf stat -r`.

use crate::*;

#[test]
fn the_centre_sets_an_outlier_aside_and_the_spread_shows_it() {
    let Some(bench) = Bench::new() else { return };
    let once = "if [ -e seen ]; then n=1000; else n=6000; fi; : >seen; ./known_work pages $n >out";
    let ran = bench.cpuperf("stat -r 5 -e page-faults --json -o - sh -c", &[once]).expect(0);
    let line = ran.line("page-faults");
    assert_eq!(line["runs"], 5);
    ["value", "low", "high", "min"].iter().for_each(|it| assert_within(&line, it, 1000.0..=1400.0));
    assert_within(&line, "max", 6000.0..=6400.0);
    assert_within(&line, "spread", 2200.0..=2270.0);
}

#[test]
fn a_failing_command_is_still_repeated_and_gives_its_status() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.cpuperf("stat -r 3 sh -c", &["printf a >>log; exit 4"]).expect(4);
    ran.says("the centre of 3 runs").says("±").says("3 of 3 runs failed");
    assert_eq!(bench.read("log"), "aaa");
    bench.cpuperf("stat -r 3 -a", &[]).expect(2).says("--duration");
}
