//! `cpuperf script`, against perf's own text and against a reader of it.

use super::perf_file::*;
use super::records::running;
use super::*;
use std::collections::BTreeMap;
use test_support::assert_says;

#[test]
fn the_text_is_perfs_to_the_byte() {
    let Some(place) = Place::for_recording() else { return };
    place.text("perf record -q -o perf.data -e cpu-clock:u --sample-cpu -g ./ten_functions 0.05");
    let ours = |options| place.text(&format!("cpuperf script {options}"));
    let perfs = |options| place.text(&format!("perf script -f {options}"));
    for options in ["-F comm,pid,tid,cpu,time,period,event -G", "-F tid,time --ns -G"] {
        assert_eq!(ours(options), perfs(options), "{options}");
    }
    // perf has a caller's return address, and cpuperf the last byte of its call.
    let of_the_ten = |text: String| {
        let samples = text
            .split("\n\n")
            .filter(|it| it.lines().nth(1).is_some_and(|it| it.contains(" part")));
        Vec::from_iter(samples.map(|it| Vec::from_iter(it.lines().take(2)).join("\n")))
    };
    let expected = of_the_ten(perfs("-F -symoff"));
    assert_eq!(of_the_ten(ours("")), expected);
    assert!(expected.len() > 10);
}

#[test]
fn fields_are_chosen_as_in_perf_and_names_stay_text() {
    let mut file = running(&[Event::new("cycles", 0)]);
    file.exec(1500, "#a\n\u{1b}").map(1500, CODE_ELSEWHERE, 5, "/none/b\nc");
    let place = Place::with(&file.sample(1, 2_000_003_000, (IN_USER, 0x5010), &[]).in_file_mode());
    let frame = r"10 b\nc+0x10+0x0 (/none/b\nc)";
    assert_eq!(
        place.lines("cpuperf script"),
        [r"\#a\n\u{1b} 7 [000] 2.000003: 1000 cycles:", frame]
    );
    assert_eq!(
        place.lines("cpuperf script -F -comm,-CPU,+pid -F -period -G"),
        [format!("7/7 2.000003: cycles: {frame}")]
    );
    assert!(place.lines("cpuperf script --header")[0].starts_with("# target: perf record"));
    assert_says(&place.run("cpuperf script -F comm,regs", 2).1, "no field `regs`");
}

const CODE_ELSEWHERE: [u64; 3] = [0x5000, 0x1000, 0];

/// Each stack's share, from folded text.
fn proportions(lines: &[String]) -> BTreeMap<&str, f64> {
    let stacks =
        lines.iter().filter(|it| !it.starts_with('#')).map(|it| it.rsplit_once(' ').unwrap());
    let stacks =
        Vec::from_iter(stacks.map(|(stack, count)| (stack, count.parse::<f64>().unwrap())));
    let (whole, mut shares) = (stacks.iter().map(|it| it.1).sum::<f64>(), BTreeMap::new());
    stacks
        .into_iter()
        .for_each(|(stack, count)| *shares.entry(stack).or_default() += count / whole);
    shares
}

#[test]
#[ignore = "needs inferno-collapse-perf, which .ci/collapse installs"]
fn inferno_collapses_it_to_our_folded_export() {
    let Some(place) = Place::for_recording() else { return };
    // Kernel code, code with no names, whole stacks and stacks that are cut short.
    let work = "sh -c './ten_functions 0.2; ls -lR /usr/include > /dev/null'";
    for record in [
        "cpuperf record -o in --",
        "cpuperf record -e page-faults -o in --",
        "perf record -q -o in -g",
        "perf record -q -o in --call-graph dwarf",
    ] {
        place.text(&format!("rm -f in; {record} {work}"));
        let collapsed = place.lines("cpuperf script --header in | inferno-collapse-perf");
        let folded = place.lines("cpuperf export --format folded in");
        let (theirs, ours) = (proportions(&collapsed), proportions(&folded));
        assert!(theirs.keys().eq(ours.keys()) && ours.len() > 5, "{record}: {theirs:#?} {ours:#?}");
        assert!(ours.iter().all(|(stack, share)| (theirs[stack] - share).abs() < 1e-3), "{record}");
    }
}
