use super::*;

#[test]
fn a_cpu_that_goes_and_returns_resumes_under_its_own_number() {
    let Some(guest) = Guest::new(3) else { return };
    let online = "/sys/devices/system/cpu/cpu1/online";
    let stat = "./cpuperf stat --json -a -A -e instructions:u -- sh -ec";
    let work = "sleep 1; taskset 2 ./long";
    let [returned, late, absent] = guest.run([
        &format!("{stat} 'taskset 2 ./long; echo 0 >{online}; sleep 1; echo 1 >{online}; {work}'"),
        &format!("echo 0 >{online}; {stat} 'echo 1 >{online}; {work}'"),
        &format!("echo 0 >{online}; {stat} 'taskset 4 ./long'"),
    ]);
    let on = |text: &str, cpu: u32| json(text).into_iter().find(|line| line["cpu"] == cpu).unwrap();
    // With several CPUs, QEMU lets a few of one's instructions into another's count.
    assert_within(value(&on(&returned, 1)), 2.0 * LONG, 0.05);
    assert_says(&on(&returned, 1)["caveats"].to_string(), "offline");
    assert_within(value(&on(&late, 1)), LONG, 0.05);
    assert_within(value(&on(&absent, 2)), LONG, 0.05);
    assert_eq!(Vec::from_iter(json(&absent).iter().map(|line| line["cpu"].clone())), [0, 2]);
}

#[test]
fn the_monitor_goes_on_counting_and_sampling_a_cpu_that_returns() {
    let Some(guest) = Guest::new(2) else { return };
    let online = "/sys/devices/system/cpu/cpu1/online";
    let monitor = "./cpuperf monitor -a --listen 9479 --profiles out --every 600 -e instructions:u";
    let away = format!("sleep 1; echo 0 >{online}; sleep 1; echo 1 >{online}; sleep 1");
    let scrape = "wget -qO- http://127.0.0.1:9479/metrics";
    let [metrics, report] = guest.run([
        &format!("ip link set lo up; {monitor} -- sh -ec '{away}; taskset 2 ./long; {scrape}'"),
        "./cpuperf report --all-notes --by process --cpu 1 out",
    ]);
    let of = |series: &str| -> f64 {
        let value = metrics.lines().find_map(|line| line.strip_prefix(series));
        value.unwrap_or_else(|| panic!("no {series}")).trim().parse().unwrap()
    };
    assert!(of(r#"cpuperf_events_total{event="instructions:u",cpu="1"}"#) > 0.95 * LONG);
    let offline = r#"{source="counters",kind="cpu-offline",event="instructions:u"}"#;
    assert!(of(&format!("cpuperf_gap_seconds_total{offline}")) > 0.9);
    assert_says(&report, "CPU 1 went offline");
    assert_says(&report, " long (");
}
