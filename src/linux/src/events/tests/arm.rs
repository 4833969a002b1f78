use super::*;
use crate::events::arm_cores::CORES;

#[test]
fn rk3399_opens_each_cluster_on_its_own_cpus() {
    trees::rk3399().opens(&[
        ("cycles", "8:0x11@0-3 9:0x11@4-5"),
        ("instructions", "8:0x8@0-3 9:0x8@4-5"),
        ("L1-dcache-load-misses", "8:0x3@0-3 9:0x3@4-5"),
        ("L1-dcache-stores", "3:0x800000100@0-3 3:0x900000100@4-5"),
        ("INST_RETIRED", "8:0x8@0-3 9:0x8@4-5"),
        ("inst_spec", "9:0x1b@4-5"),
        ("r6", "8:0x6@0-3"),
        ("rc0", "8:0xc0@0-3 9:0xc0@4-5"),
        ("armv8_cortex_a72/cycles,long/", "9:0x11,0x1@4-5"),
        ("armv8_cortex_a53/event=0xc0,threshold=2/", "8:0xc0,0x40@0-3"),
        ("arch:l1d_cache_refill", "8:0x3@0-3 9:0x3@4-5"),
        ("fixed:cycle_counter", "8:0x11@0-3 9:0x11@4-5"),
        ("ARM_Cortex-A53_ccnt", "8:0x11@0-3"),
        ("ARMv8_Cortex_A53_cnt5:0x8", "8:0x8@0-3"),
        ("armv8_cortex_a72_cnt0:27", "9:0x1b@4-5"),
        ("ARMv8_Cortex_A72_cnt1/event=0x10/", "9:0x10@4-5"),
    ]);
}

#[test]
fn what_a_core_does_not_advertise_is_unsupported() {
    trees::rk3399().refuses(
        Status::NOT_SUPPORTED,
        &[
            ("exc_taken", "does not implement exc_taken"),
            ("arch:exc_taken", "does not implement exc_taken"),
            ("r9", "does not implement exc_taken"),
            ("armv8_cortex_a53/inst_spec/", "armv8_cortex_a53 does not implement inst_spec"),
            ("armv8_cortex_a53/event=0x1b/", "does not implement inst_spec"),
            ("ARMv8_Cortex_A53_cnt0:0x4005", "does not implement stall_backend_mem"),
            ("r400b", "does not implement l3d_cache_lmiss_rd"),
            ("ARMv8_Cortex_A57_ccnt", "has no Cortex-A57"),
            ("CCI_400_ccnt", "has no CCI_400"),
            ("fixed:instructions_retired", "x64"),
        ],
    );
}

#[test]
fn a_slot_needs_a_number_and_must_exist() {
    let tree = trees::rk3399();
    let cases = [("ARMv8_Cortex_A53_cnt0", "empty slot"), ("ARMv8_Cortex_A53_cnt6:8", "has 6")];
    tree.refuses(Status::INVALID_ARGS, &cases);
    tree.refuses(Status::NOT_FOUND, &[("ARMv8_Cortx_A53_ccnt", "`ARMv8_Cortex_A53_ccnt`?")]);
}

#[test]
fn any_name_takes_a_period() {
    let tree = trees::rk3399();
    for name in [
        "ARM_Cortex-A53_ccnt/period=5000/",
        "ARMv8_Cortex_A53_cnt0:8/period=5000/",
        "ARMv8_Cortex_A53_cnt0/event=8,period=5000/",
        "armv8_cortex_a53/inst_retired,period=0x1388/",
        "page-faults/period=5000/",
    ] {
        assert_eq!(tree.event(name).period, Some(5000), "{name}");
    }
    assert_eq!(tree.event("ARM_Cortex-A53_ccnt").period, None);
}

#[test]
fn a_neoverse_server_is_known_by_its_cores_ids() {
    let tree = trees::neoverse();
    tree.opens(&[
        ("cycles", "0:0x0@*"),
        ("r8", "8:0x8@*"),
        ("stall_slot", "8:0x3f@*"),
        ("cpu/event=0x11/", "8:0x11@*"),
        ("slots", "8:0x11@*"),
        ("ARMv8_Neoverse_V1_cnt0:0x8", "8:0x8@*"),
        ("armv8_pmuv3_0_ccnt", "0:0x0@*"),
        ("hnf_cache_miss", "10:0x10005@0 11:0x10005@80"),
        ("arm_cmn_1/type=7,wp_val=1,wp_mask=2,filter=3/", "11:0x7,0x1,0x2,0x300@80"),
        ("arm_cmn_1_cnt7:0x10005", "11:0x10005@80"),
    ]);
    assert_eq!(tree.event("slots").scale, 8.0);
    let properties = tree.resolver().properties();
    assert_eq!((properties.pm_version, properties.max_num_programmable_events), (3, 6));
}

#[test]
fn a_cci_400_board() {
    let tree = trees::cci_400();
    tree.opens(&[
        ("cycles", "6:0x11@0-1 7:0x11@2-4"),
        ("ARMv7_Cortex_A7_ccnt", "7:0xff@2-4"),
        ("ARMv7_Cortex_A15_cnt5:0x68", "6:0x68@0-1"),
        ("CCI_400_r1/cycles/", "8:0xff@2"),
        ("CCI_400-r1_ccnt", "8:0xff@2"),
        ("CCI_400-r1_cnt3:0x6c", "8:0x6c@2"),
        ("CCI_400_r1/si_wrq_hs_any,source=3/", "8:0x6c@2"),
        ("si_wrq_hs_any/source=3/", "8:0x6c@2"),
    ]);
    assert_eq!(class(&tree.event("CCI_400-r1_ccnt")), Class::Uncore);
    tree.refuses(
        Status::INVALID_ARGS,
        &[
            ("si_wrq_hs_any", "add source=N, from 0 to 0x7"),
            ("CCI_400_r1_cnt4:1", "has 4 counters"),
            ("ARMv7_Cortex_A7_cnt4:1", "has 4 counters"),
        ],
    );
}

#[test]
fn with_no_pmu_in_sysfs_each_core_gets_raw_events_by_its_id() {
    let tree = trees::arm("0-5", &[("0-3", 0x41, 0xd03), ("4-5", 0x41, 0xd07)]);
    tree.opens(&[
        ("ARM_Cortex-A53_cnt0:0x8", "4:0x8@0-3"),
        ("ARM_Cortex-A57_ccnt", "4:0x11@4-5"),
        ("inst_retired", "4:0x8@*"),
    ]);
    assert!(!tree.resolver().has_core_pmu());
}

#[test]
fn one_generic_pmu_is_narrowed_to_the_cores_that_were_named() {
    let tree = trees::arm("0-5", &[("0-3", 0x41, 0xd03), ("4-5", 0x41, 0xd07)]);
    tree.pmu("armv8_pmuv3", 8, &["cpus 0-5"]);
    tree.opens(&[("ARM_Cortex-A57_cnt0:0x70", "8:0x70@4-5")]);
}

#[test]
fn cores_are_named_by_implementer_and_part() {
    let tree = trees::arm("0-3", &[("0,2", 0x41, 0xd03), ("1", 0x46, 0xd03), ("3", 0x51, 0x06f)]);
    let machine = tree.resolver().machine;
    let types = machine.core_types().iter();
    let named: Vec<_> =
        types.map(|t| format!("{} {}", format_cpu_list(t.cpus()), t.name())).collect();
    let unknown = "1 Unknown (implementer 0x46, part 0xd03)";
    assert_eq!(named, ["0,2 Cortex-A53", unknown, "3 Krait S4 Pro"]);
}

#[test]
fn old_and_new_spellings_name_the_same_core() {
    for (spelling, expected) in [
        ("ARM_ARM11MPCore", &["ARM11MPCore"][..]),
        ("ARM_ARM11", &["ARM1136", "ARM1156", "ARM1176"]),
        ("armv6_1176", &["ARM1176"]),
        ("ARMv7 Cortex-A9", &["Cortex-A9"]),
        ("ScorpionMP", &["ScorpionMP"]),
        ("armv7_scorpion", &["Scorpion"]),
        ("Krait", &["KraitSIM", "Krait", "Krait S4 Pro"]),
        ("armv9_cortex_a510", &["Cortex-A510"]),
        ("armv8_neoverse_v2", &["Neoverse-V2"]),
    ] {
        let cores = CORES.iter().filter(|core| core.is_called(spelling));
        assert_eq!(cores.map(|core| core.name).collect::<Vec<_>>(), expected);
    }
}
