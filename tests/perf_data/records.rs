//! Made-up files, whose answers are known, with records that this machine cannot produce.

use super::perf_file::*;
use super::*;

pub const CODE: [u64; 3] = [0x1000, 0x1000, 0];

pub fn running(events: &[Event]) -> PerfFile {
    let mut file = PerfFile::new(events);
    file.exec(1000, "app").map(1000, CODE, 5, "/none/app");
    file
}

fn script(file: &PerfFile, options: &str) -> Vec<String> {
    Place::with(&file.in_file_mode()).lines(&format!("cpuperf script {options}"))
}

#[test]
fn a_mapping_that_comes_megabytes_after_its_samples_still_precedes_them() {
    let mut file = running(&[Event::new("cycles", 0)]);
    (2000..32_000).for_each(|time| _ = file.sample(1, time, (IN_USER, 0x1010), &[]));
    file.map(12_000, CODE, 6, "/none/plugin");
    let (plain, compressed) = (file.in_file_mode(), file.compress(60_000).in_pipe_mode());
    for bytes in [plain, compressed] {
        let report = Place::with(&bytes).report("");
        let own = |name| function(&report, name).unwrap()["self"].as_u64().unwrap();
        assert_eq!((own("app+0x10"), own("plugin+0x10")), (10_001, 19_999));
    }
}

#[test]
fn the_core_types_of_one_event_are_one_profile() {
    let names = ["cpu_atom/cycles/P", "cpu_core/cycles/P", "cpu_core/instructions/P"];
    let mut file = running(&names.map(|name| Event::new(name, 0)));
    (1..=3).for_each(|id| _ = file.sample(id, 2000, (IN_USER, 0x1010), &[]));
    let report = Place::with(&file.in_pipe_mode()).report("");
    let names = Vec::from_iter(report["events"].as_array().unwrap().iter().map(|it| &it["name"]));
    assert_eq!(
        (names, &report["samples"]),
        (vec![&"cycles:P".into(), &"cpu_core/instructions/P".into()], &2.into())
    );
}

#[test]
fn a_groups_counts_are_weighed_by_their_increase() {
    const GROUP_WITH_TIME_IDS_AND_LOSSES: u64 = 0b11101;
    let leader =
        Event { read_format: GROUP_WITH_TIME_IDS_AND_LOSSES, ..Event::new("cycles", field::READ) };
    let mut file = running(&[leader, Event::new("instructions", 0)]);
    file.sample(1, 2000, (IN_USER, 0x1010), &[2, 99, 500, 1, 0, 70, 2, 0]);
    file.sample(1, 3000, (IN_USER, 0x1020), &[2, 99, 800, 1, 0, 75, 2, 0]);
    assert_eq!(script(&file, "-G -F period,sym"), ["500 app+0x10+0x0", "300 app+0x20+0x0"]);
    assert_eq!(script(&file, "-F period -e instructions"), ["70", "5"]);
}

#[test]
fn a_loss_that_perf_reports_twice_counts_once() {
    let mut file = running(&[Event::new("cycles", 0), Event::new("instructions", 0)]);
    (1..=2).for_each(|id| _ = file.sample(id, 2000, (IN_USER, 0x1010), &[]));
    file.other(2, 0, (3000, 1), &words(&[1, 12]));
    let report = Place::with(&file.in_file_mode()).report("");
    assert!(report["lost"] == 12 && gap(&report, "mappings-in-doubt").is_some(), "{report}");

    file.other(13, 0, (0, 1), &words(&[5])).other(13, 0, (0, 2), &words(&[7]));
    // Samples that a filter dropped are not lost.
    file.other(13, 1 << 15, (0, 1), &words(&[100]));
    let report = Place::with(&file.in_file_mode()).report("");
    let losses =
        report["gaps"].as_array().unwrap().iter().filter(|it| it["kind"] == "lost-samples");
    let mut losses = Vec::from_iter(losses.map(|it| (it["event"].as_str(), it["count"].as_u64())));
    losses.sort();
    assert_eq!(losses, [(Some("cycles"), Some(5)), (Some("instructions"), Some(7))]);
}

#[test]
fn a_deferred_chain_joins_its_sample() {
    const DEFERRED_PART: u64 = -640_i64 as u64;
    let mut file = running(&[Event::new("cycles", field::CALLCHAIN)]);
    file.sample(1, 2000, (IN_KERNEL, 0xc000), &[4, KERNEL_PART, 0xc000, DEFERRED_PART, 42]);
    file.other(22, 0, (3000, 1), &words(&[42, 2, 0x1010, 0x1021]));
    assert_eq!(script(&file, "-F sym"), ["0xc000", "app+0x10+0x0", "app+0x20+0x0", "[cut short]"]);
}

#[test]
fn a_call_stack_of_branches_gives_callers() {
    const CALL_STACK_WITH_INDEX: u64 = 1 << 11 | 1 << 17;
    let event = Event::new("cycles", field::CALLCHAIN | field::BRANCH_STACK);
    let mut file = running(&[Event { branch_format: CALL_STACK_WITH_INDEX, ..event }]);
    file.sample(1, 2000, (IN_USER, 0x1010), &[0, 2, 9, 0x1020, 0x1000, 0, 0x1030, 0x1018, 0]);
    assert_eq!(script(&file, "-F ip"), ["10", "20", "30", "0"]);
}

#[test]
fn a_file_with_no_cpus_does_not_pretend_that_all_was_on_the_first() {
    let Some(place) = Place::for_recording() else { return };
    place.text("perf record -q -o perf.data -e cpu-clock ./ten_functions 0.02");
    for line in ["report --by cpu", "report -C 0", "script -F +cpu"] {
        assert!(place.run(&format!("cpuperf {line}"), 2).1.contains("on which CPU"), "{line}");
    }
}

#[test]
fn a_recording_comes_before_a_perf_data_in_the_same_folder() {
    let mut file = running(&[Event::new("cycles", 0)]);
    let place = Place::with(&file.sample(1, 2000, (IN_USER, 0x1010), &[]).in_file_mode());
    place.text("cpuperf export --format rec > one; mv one cpuperf.rec");
    place.write("perf.data", file.sample(1, 3000, (IN_USER, 0x1010), &[]).in_file_mode());
    let samples = ["", "-i perf.data", "-i - < perf.data", "- < cpuperf.rec", "<(cat perf.data)"];
    assert_eq!(samples.map(|input| place.report(input)["samples"].clone()), [1, 2, 2, 1, 2]);
    assert!(place.run("cpuperf export -o b.rec --time 0,1", 2).1.contains("the whole run"));
}

#[test]
fn switches_divide_a_life_into_running_blocked_preempted_and_unknown() {
    const MS: u64 = 1_000_000;
    let at = |milliseconds: u64| 1000 + milliseconds * MS;
    let mut file =
        running(&[Event::new("cycles", 0), Event::new("sched:sched_switch", field::CALLCHAIN)]);
    file.sample(1, at(1), (IN_USER, 0x1010), &[]);
    file.sample(2, at(2), (IN_USER, 0x1020), &[2, USER_PART, 0x1020]);
    file.switch_out(at(2), false).switch_in(at(32)).switch_out(at(33), true).switch_in(at(40));
    file.switch_out(at(41), false).other(2, 0, (at(50), 1), &words(&[1, 2])).switch_in(at(52));
    file.other(4, 0, (at(53), 1), &words(&[PID << 32 | PID, PID << 32 | PID, at(53)]));
    file.switch_out(at(54), false).map(at(99), CODE, 5, "/none/app");
    let place = Place::with(&file.in_file_mode());
    let report = place.report("");
    let totals =
        report["events"].as_array().unwrap()[2..].iter().map(|it| it["total"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(totals), [53 * MS, 30 * MS, 7 * MS]);
    let amount = |kind| gap(&report, kind).unwrap()["amount"].as_u64().unwrap();
    assert_eq!((amount("lost-switches"), amount("unrecorded-waits")), (11 * MS, 7 * MS));
    let folded = place.lines("cpuperf export --format folded -e blocked");
    assert_eq!(folded.last().unwrap(), "app;[cut short];app+0x20;[blocked] 30000000");
}
