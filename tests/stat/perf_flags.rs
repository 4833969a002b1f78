//! perf's flags, as its users type them.

use crate::{assert_near, value, Bench};

const ONE_CHILD: &str = "./known_work pages 3000; true";

#[test]
fn each_flag_in_perfs_help_works_or_is_answered() {
    let Some(bench) = Bench::own().filter(|_| test_support::has_program("perf")) else {
        return;
    };
    let flag = regex_lite::Regex::new(r"(?m)^ +(?:(-\w),? +)?(--[\w-]+)?").unwrap();
    let printed = |program, words: &[&str]| {
        let output = bench.command(program).args(words).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for command in ["stat", "record", "report"] {
        let help = printed("perf", &[command, "-h"]);
        let flags = flag.captures_iter(&help).flat_map(|it| [it.get(1), it.get(2)]).flatten();
        let flags = Vec::from_iter(flags.map(|it| it.as_str()));
        assert!(flags.len() > 50, "{help}");
        let is_unknown = |flag: &&str| {
            let message = printed(crate::CPUPERF, &[command, flag, "--help"]);
            message.contains(&format!("unexpected argument '{flag}'"))
        };
        let unknown = Vec::from_iter(flags.into_iter().filter(is_unknown));
        // Later versions of perf have more flags, which few people type.
        let most = if printed("perf", &["version"]).contains(" 6.1.") { 0 } else { 30 };
        assert!(unknown.len() <= most, "{command}: {unknown:?}");
    }
}

#[test]
fn no_inherit_leaves_out_a_child_and_says_so() {
    for bench in Bench::each_user() {
        let faults = |flags| {
            let ran = bench.run_script(&format!("--json -e faults {flags}"), ONE_CHILD).expect(0);
            (value(&ran.json()[0]), ran.stderr.contains("-i leaves out"))
        };
        let ((with, is_said), (without, is_said_without)) = (faults(""), faults("-i"));
        assert_near(with - without, 3100, 100);
        assert_eq!((is_said, is_said_without), (false, true));
    }
}

#[test]
fn all_user_and_all_kernel_divide_a_count() {
    let Some(bench) = test_support::has_root().then(Bench::own).flatten() else { return };
    let faults = |flag| value(&bench.json(&format!("-e faults {flag} ./known_work pages 3000"))[0]);
    assert_near(faults("--all-user"), 3050, 50);
    assert_near(faults("--all-kernel"), 25, 25);
}

#[test]
fn pre_and_post_run_around_each_repeat_and_are_not_counted() {
    let Some(bench) = Bench::own() else { return };
    let hook = |letter| format!("./known_work pages 3000 >/dev/null; printf {letter} >>log");
    let mut stat = bench.stat("--json -r 2 -e faults");
    stat.args(["--pre", &hook('a'), "--post", &hook('c'), "sh", "-c", "printf b >>log"]);
    let ran = crate::Ran::from(stat.output().unwrap()).expect(0);
    assert!(ran.json()[0]["value"].as_f64().unwrap() < 500.0, "{ran:?}");
    assert_eq!(std::fs::read_to_string(bench.scratch.join("log")).unwrap(), "abcabc");
    bench.run("--pre false true").expect(1).says("--pre `false` ended");
}

#[test]
fn the_times_are_those_of_the_clock_and_of_wait() {
    let Some(bench) = Bench::own() else { return };
    let lines = bench.json("-e duration_time,user_time,system_time,task-clock sleep 0.2");
    let of = |event| lines.iter().find(|line| line["event"] == event).unwrap();
    let elapsed = of("duration_time")["elapsed"].as_f64().unwrap();
    assert!(elapsed >= 0.2 && of("duration_time")["unit"] == "ns");
    assert_near(value(of("duration_time")), (elapsed * 1e9) as i64, 1000);
    assert!((1..100_000_000).contains(&(value(of("user_time")) + value(of("system_time")))));
}

#[test]
fn timeout_ends_the_command() {
    let Some(bench) = Bench::own() else { return };
    let ran = bench.run("--json --timeout 100 -e task-clock sleep 60").expect(143);
    assert!((0.1..30.0).contains(&ran.json()[0]["elapsed"].as_f64().unwrap()), "{ran:?}");
}
