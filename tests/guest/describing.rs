use super::*;

#[test]
fn info_list_and_stat_say_what_the_pmu_has() {
    let Some(guest) = Guest::new(1) else { return };
    let [info, list, xml, lacking, table] = guest.run([
        "./cpuperf info --json",
        "for section in hardware pmu metric fuchsia; do ./cpuperf list --json $section; done 2>/dev/null",
        "./cpuperf list --xml",
        "./cpuperf stat --json -e instructions,r9,exc_taken,arch:exc_taken,cache-misses ./short",
        "./cpuperf stat ./long",
    ]);
    let info = &json(&info)[0];
    assert_eq!(info["cores"][0]["name"], "Cortex-A53");
    let pmu = &info["pmus"][0];
    assert_eq!((&pmu["counters"], &pmu["counters_probed"]), (&6.into(), &true.into()));
    assert!(info["access"].as_array().unwrap().iter().all(|access| access["allowed"] == true));

    let list = json(&list);
    for (name, expected) in [
        ("cycles", true),
        ("armv8_pmuv3/inst_retired/", true),
        ("ipc", true),
        ("cache-misses", false),
        ("arch:exc_taken", false),
        ("retiring", false),
    ] {
        let line = list.iter().find(|line| line["name"] == name).unwrap();
        assert_eq!(line["available"], expected, "{line}");
    }
    assert_says(&xml, r#"<counter name="ARMv8_Cortex_A53_cnt5"/>"#);

    let counted = json(&lacking).into_iter().map(|line| !line["value"].is_null());
    assert_eq!(Vec::from_iter(counted), [true, false, false, false, false]);
    assert_says(&table, "1.00 instructions per cycle");
    assert_says(&table, "1.00 GHz");
}
