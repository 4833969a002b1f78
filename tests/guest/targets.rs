use super::*;

#[test]
fn cgroups_and_pauses_divide_a_pmus_counts() {
    let Some(guest) = Guest::new(2) else { return };
    let online = "/sys/devices/system/cpu/cpu1/online";
    let in_group = |name| format!("sh -c 'echo 0 >/cg/{name}/cgroup.procs; exec taskset 2 ./long'");
    let (a, b) = (in_group("a"), in_group("b"));
    let away = format!("echo 0 >{online}; sleep 1; echo 1 >{online}; sleep 1");
    let send = |command| format!("echo {command} >ctl; head -c5 ack >/dev/null");
    let stat = "./cpuperf stat --json -e instructions:u";
    let [_, one, each, paused, report] = guest.run([
        // Linux gives new groups no perf_event until some controller has been turned on.
        "mkdir /cg; mount -t cgroup2 none /cg; echo +pids >/cg/cgroup.subtree_control
         mkdir /cg/a /cg/b; mkfifo ctl ack",
        &format!(r#"{stat} -G a -- sh -ec "{a}; {b}""#),
        &format!(r#"{stat} -a --per-cgroup -- sh -ec "{a}; {b}; {away}; {a}""#),
        &format!(
            "{stat} -D -1 --control fifo:ctl,ack -- sh -ec './long; {}; ./long; {}; ./long'",
            send("enable"),
            send("disable")
        ),
        &format!(
            r#"./cpuperf record -q -e instructions:u -c 1000000 -G a,b -- sh -ec "{a}; {b}; {a}"
               ./cpuperf report --by cgroup"#
        ),
    ]);
    // With several CPUs, QEMU lets a few of one's instructions into another's count.
    assert_within(value(&json(&one)[0]), LONG, 0.05);
    let of = |path: &str| value(json(&each).iter().find(|line| line["cgroup"] == path).unwrap());
    assert_within(of("/a"), 2.0 * LONG, 0.05);
    assert_within(of("/b"), LONG, 0.05);
    assert_within(value(&json(&paused)[0]), LONG, 0.05);
    let row = report.lines().find(|line| line.ends_with(" /a")).unwrap();
    assert_within(row.split('%').next().unwrap().trim().parse().unwrap(), 66.7, 0.05);
}
