use super::*;
use perfmon_abi::protocol::PropertyFlags;
use perfmon_abi::EventId;

#[test]
fn skylake_opens() {
    trees::skylake().opens(&[
        ("cycles", "0:0x0@*"),
        ("ref-cycles", "0:0x9@*"),
        ("LLC-store-misses", "3:0x10102@*"),
        ("l1d-read-miss", "3:0x10000@*"),
        ("r01c0", "4:0x1c0@*"),
        ("cpu/event=0x3c,umask=1/", "4:0x13c@*"),
        (" CPU / Event = 0X3C , umask = 1 /", "4:0x13c@*"),
        ("cpu/event=0xa3,umask=4,cmask=4,inv,edge=0/", "4:0x48004a3@*"),
        ("cpu/event=0xb7,umask=1,offcore_rsp=0x10003c0001/", "4:0x1b7,0x10003c0001@*"),
        ("cpu/cache-misses/", "4:0x412e@*"),
        ("cpu/cycles,any/", "4:0x20003c@*"),
        ("cpu/r1a8/", "4:0x1a8@*"),
        ("mem-loads", "4:0x1cd,0x3@*"),
        ("cpu/ldlat=128,mem-loads/", "4:0x1cd,0x80@*"),
        ("uncore_cbox/clockticks/", "13:0xff@0 14:0xff@0"),
        ("cbox/event=0x34,umask=0x8f/", "13:0x8f34@0 14:0x8f34@0"),
        ("uncore_cbox_1/clockticks/", "14:0xff@0"),
        ("energy-pkg", "11:0x2@0"),
        ("msr/tsc/", "9:0x0@*"),
        ("fixed:instructions_retired", "0:0x1@*"),
        ("fixed:unhalted_reference_cycles", "0:0x9@*"),
        ("arch:llc_misses", "4:0x412e@*"),
        ("model:load_misses_walk_active", "4:0x1001008@*"),
        ("misc:memory_bytes_read", "12:0x1@0"),
        ("Perf_Hardware_cnt2:5", "0:0x5@*"),
    ]);
}

#[test]
fn scales_units_and_classes_come_from_sysfs() {
    let tree = trees::skylake();
    for (name, scale, unit, expected) in [
        ("power/energy-pkg/", 1.0 / 2f64.powi(32), "Joules", Class::Uncore),
        ("data_reads", 64.0 / 1_048_576.0, "MiB", Class::Uncore),
        ("misc:memory_bytes_read", 64.0, "bytes", Class::Uncore),
        ("misc:memory_io_requests", 1.0, "", Class::Uncore),
        ("topdown-total-slots", 2.0, "", Class::Core),
        ("tsc", 1.0, "", Class::FreeRunning),
    ] {
        let event = tree.event(name);
        assert_eq!((event.scale, &*event.unit, class(&event)), (scale, unit, expected), "{name}");
    }
}

#[test]
fn skylake_refuses() {
    let tree = trees::skylake();
    tree.refuses(
        Status::INVALID_ARGS,
        &[
            ("cpu/event=0x100/", "at most 0xff"),
            ("cpu/event=c0/", "as in 0x3c"),
            ("cpu/event=1,event=2/", "twice"),
            ("cpu/instructions,mem-loads/", "two events"),
            ("cycles/umask=1/", "no term but `period`"),
            ("cycles/period=0/", "1 or more"),
            ("clockticks", "uncore_cbox/clockticks/ or uncore_imc/clockticks/"),
        ],
    );
    tree.refuses(
        Status::NOT_FOUND,
        &[
            ("cpu/evnet=1/", "`event`?"),
            ("cpu/mem-laods/", "`mem-loads`?"),
            ("powr/energy-pkg/", "`power`?"),
            ("energy-pkg.unit", "no event"),
            ("model:load_misses_walk_activ", "`model:load_misses_walk_active`?"),
        ],
    );
    tree.refuses(
        Status::NOT_SUPPORTED,
        &[
            ("arch:unhalted_reference_cycles", "does not implement"),
            ("model:loads_blocked_by_4k_alias", "another model"),
            ("arch:inst_retired", "arm64"),
            ("cpu_thermal_margin", "is a level"),
            ("misc:gt_temperature", "does not expose"),
            ("misc:memory_bytes_written", "no uncore_imc/data_writes/"),
        ],
    );
}

#[test]
fn table_ids_and_properties() {
    let tree = trees::skylake();
    let mut resolver = tree.resolver();
    assert_eq!(opened(&resolver.resolve_id(EventId(0x1800)).unwrap()), "4:0x203@*");
    let refusal = resolver.resolve_id(EventId(0x17ff)).unwrap_err();
    assert_eq!((refusal.status, refusal.event), (Status::INVALID_ARGS, EventId(0x17ff)));
    let properties = resolver.properties();
    assert_eq!((properties.max_num_misc_events, properties.flags), (2, PropertyFlags::all()));
}

#[test]
fn alder_lake_opens_on_each_core_type() {
    trees::alder_lake().opens(&[
        ("instructions", "0:0x400000001@0-15 0:0xa00000001@16-23"),
        ("L1-dcache-loads", "3:0x400000000@0-15 3:0xa00000000@16-23"),
        ("cpu_atom/cycles/", "0:0xa00000000@16-23"),
        ("cpu_core/event=0x3c,umask=1/", "4:0x13c@0-15"),
        ("r1c0", "4:0x1c0@0-15 10:0x1c0@16-23"),
        ("topdown-retiring", "4:0x8000@0-15 10:0xc2@16-23"),
        ("mem-loads", "4:0x1cd,0x3@0-15 10:0x5d0,0x3@16-23"),
        ("cpu_atom/event=0x34/+cpu_core/event=0xd1/", "4:0xd1@0-15 10:0x34@16-23"),
        ("slots", "4:0x400@0-15"),
        ("arch:branch_misses_retired", "4:0xc5@0-15 10:0xc5@16-23"),
        ("power/energy-pkg/", "11:0x2@0"),
    ]);
    let twice = [("cpu_atom/event=1/+cpu_atom/event=2/", "only different core PMUs")];
    trees::alder_lake().refuses(Status::INVALID_ARGS, &twice);
    let skylakes = [("model:load_misses_walk_active", "another model")];
    trees::alder_lake().refuses(Status::NOT_SUPPORTED, &skylakes);
}

#[test]
fn zen_splits_its_event_field() {
    let tree = trees::zen();
    tree.opens(&[
        ("cycles", "0:0x0@*"),
        ("cpu/event=0x120,umask=0x01/", "4:0x100000120@*"),
        ("cpu/ref-cycles/", "4:0x100000120@*"),
        ("amd_df/event=0x3fc7,umask=0x38/", "12:0x1800000f000038c7@0"),
        ("amd_l3/event=4,umask=0xff,enallcores,threadmask=3/", "13:0x30080000000ff04@0,8"),
        ("fixed:instructions_retired", "0:0x1@*"),
        ("arch:branch_misses_retired", "0:0x5@*"),
    ]);
    tree.refuses(Status::INVALID_ARGS, &[("cpu/event=0x1000/", "at most 0xfff")]);
    // Intel's encoding would count something else here, and so would `cache-misses`.
    tree.refuses(Status::NOT_SUPPORTED, &[("arch:llc_misses", "another model")]);
}
