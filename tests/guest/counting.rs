use super::*;
use std::fs;

#[test]
fn a_loop_of_known_length_counts_exactly_under_every_name() {
    let Some(guest) = Guest::new(1) else { return };
    let file =
        r#"[{"EventName": "DONE.ANY", "EventCode": "0x08"}, {"ArchStdEvent": "INST_RETIRED"}]"#;
    fs::write(guest.files.join("events.json"), file).unwrap();
    let stat = "./cpuperf stat --json --event-file events.json";
    let names = "{instructions,r8,inst_retired,armv8_pmuv3/event=8/,arch:inst_retired}:u";
    let gators = "{ARM_Cortex-A53_cnt0:0x8,ARMv8_Cortex_A53_cnt5/event=8/,done.any}:u";
    let [short, long, gator, unprivileged] = guest.run([
        &format!("{stat} -e '{names}' ./short"),
        &format!("{stat} -e '{names}' ./long"),
        &format!("{stat} -e '{gators}' ./short"),
        "sysctl -qw kernel.perf_event_paranoid=2; mkdir /etc; echo user:x:9:9::/:/bin/sh >/etc/passwd
         su user -c './cpuperf stat --json -e instructions ./short'",
    ]);
    let values = |text| Vec::from_iter(json(text).iter().map(value));
    assert_eq!(values(&short), [SHORT; 5]);
    assert_eq!(values(&long), [LONG; 5]);
    assert_eq!(values(&gator), [SHORT; 3]);
    assert_eq!(values(&unprivileged), [SHORT]);
    assert_says(&unprivileged, "perf_event_paranoid is 2");
}

#[test]
fn counts_agree_with_perf() {
    let Some(guest) = Guest::new(1) else { return };
    let events = "-e cycles,instructions,cycles:u,instructions:u ./long";
    let [ours, perfs] = Guest { has_perf: true, ..guest }
        .run([&format!("./cpuperf stat --json {events}"), &format!("perf stat -x, {events}")]);
    let (ours, perfs) = (json(&ours), Vec::from_iter(perfs.lines()));
    assert_eq!((ours.len(), perfs.len()), (4, 4));
    for (ours, perfs) in ours.iter().zip(perfs) {
        assert_within(value(ours), perfs.split(',').next().unwrap().parse().unwrap(), 0.001);
    }
}

#[test]
fn twelve_events_share_six_counters_and_scale() {
    let Some(guest) = Guest::new(1) else { return };
    let twelve = ["instructions:u"; 12].join(",");
    let group = ["instructions"; 7].join(",");
    let [lines, table, metric, too_big] = guest.run([
        &format!("./cpuperf stat --json -e {twelve} ./long"),
        &format!("./cpuperf stat -e {twelve} ./long"),
        &format!("./cpuperf stat --json -e {twelve} -M ipc ./long"),
        &format!("./cpuperf stat -e '{{{group}}}' ./short || echo status $?"),
    ]);
    assert_eq!(json(&lines).len(), 12);
    for line in json(&lines) {
        assert_within(value(&line), LONG, 0.01);
        assert_within(line["running"].as_f64().unwrap(), 0.5, 0.2);
    }
    assert_eq!(table.matches("scaled from").count(), 12, "{table}");

    let lines = json(&metric);
    let [.., instructions, cycles, ipc] = &lines[..] else { panic!("{metric}") };
    assert_eq!((&ipc["event"], &instructions["running"]), (&"ipc".into(), &cycles["running"]));
    assert!(ipc["running"].as_f64().unwrap() < 0.9, "{ipc}");
    assert_within(value(ipc), 1.0, 0.001);

    assert_says(&too_big, "can never be on the PMU all at once");
    assert_says(&too_big, "status 125");
}

#[test]
fn sampling_on_cycles_gives_one_sample_a_period() {
    let Some(guest) = Guest::new(1) else { return };
    let report = "-q -o /tmp/loop ./long; ./cpuperf report --json /tmp/loop";
    let [by_option, by_name] = guest.run([
        &format!("./cpuperf record -e cycles:u -c 1000000 {report}"),
        &format!("./cpuperf record -e ARMv8_Cortex_A53_ccnt/period=2000000/u {report}"),
    ]);
    for (text, expected) in [(by_option, 200.0), (by_name, 100.0)] {
        let report = &json(&text)[0];
        assert!((report["samples"].as_f64().unwrap() - expected).abs() <= 1.0, "{report}");
        assert_eq!(report["lost"], 0);
    }
}

#[test]
fn upstreams_spec_counts_what_the_pmu_has_and_names_the_rest() {
    let Some(guest) = Guest::new(1) else { return };
    let Some(corpus) = std::env::var_os("CPUPERF_CORPUS") else {
        return skip("corpus", "CPUPERF_CORPUS is not set");
    };
    let spec = Path::new(&corpus).join("cpspec/later/arm64-instructions.cpspec");
    fs::copy(spec, guest.files.join("spec")).unwrap();
    let [text] = guest.run(["./cpuperf --spec-file=spec"]);
    assert_says(&text, "does not implement inst_spec");
    let rows: Vec<Vec<_>> = (text.lines().filter(|line| line.starts_with("Trace 0:")))
        .map(|line| line.split('|').skip(1).map(str::trim).collect())
        .collect();
    assert_eq!(rows.len(), 10, "{text}");
    for row in rows {
        assert!(row[0].replace(',', "").parse::<u64>().unwrap() > 0, "{row:?}");
        assert_eq!(row[1..], ["unsupported"; 3]);
    }
}
