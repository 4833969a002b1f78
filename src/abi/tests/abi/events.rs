use perfmon_abi::{Arch, Encoding, EventId, Group, Model};

fn lookup(model: Model, group: Group, name: &str) -> (u16, Encoding) {
    let event = model.event_named(group, name).unwrap();
    (event.id.0, event.encoding)
}

#[test]
fn each_model_has_all_of_its_tables() {
    let sizes = |model: Model| {
        [Group::Fixed, Group::Arch, Group::Model, Group::Misc]
            .map(|group| model.events().filter(|event| event.group() == group).count())
    };
    assert_eq!(sizes(Model::Skylake), [3, 7, 102, 22]);
    assert_eq!(sizes(Model::Goldmont), [3, 7, 3, 0]);
    assert_eq!(sizes(Model::Intel), [3, 7, 0, 0]);
    assert_eq!(sizes(Model::Arm64), [1, 32, 0, 0]);
}

#[test]
fn every_event_is_found_by_its_id_and_by_its_name() {
    for &model in Model::ALL {
        for event in model.events() {
            assert_eq!(model.event(event.id), Some(event));
            assert_eq!(model.arch().event(event.id), Some(event));
            assert_eq!(model.event_named(event.group(), &event.name.to_uppercase()), Some(event));
            assert!((10..=70).contains(&event.description.len()), "{event}");
        }
    }
    assert_eq!(Arch::Arm64.event(EventId(0x1800)), None);
}

#[test]
fn a_name_that_two_models_share_has_each_models_id() {
    let id = |model| lookup(model, Group::Model, "loads_blocked_by_store").0;
    assert_eq!([Model::Skylake, Model::Goldmont].map(id), [0x1800, 0x1901]);
}

#[test]
fn upstreams_wrong_encodings_are_the_vendors_under_the_same_ids() {
    for (name, id, selector) in [
        ("ddr_l2_hits", 0x1824, 0xc124),
        ("rfo_rqsts_l2_hits", 0x1825, 0xc224),
        ("ifetch_l2_hits", 0x1826, 0xc424),
        ("all_l2_rqsts", 0x182d, 0xff24),
        ("l2_fills", 0x18f0, 0x1ff1),
    ] {
        assert_eq!(lookup(Model::Skylake, Group::Model, name), (id, Encoding::Intel { selector }));
    }
    for (name, id, code) in [("l1d_cache", 0x0804, 0x04), ("l1d_cache_refill", 0x0805, 0x03)] {
        assert_eq!(lookup(Model::Arm64, Group::Arch, name), (id, Encoding::Arm { code }));
    }
}

#[test]
fn a_model_is_chosen_by_name_or_by_cpu() {
    let names: Vec<_> = Model::ALL.iter().map(|model| model.name()).collect();
    assert_eq!(names, ["skylake", "goldmont", "intel", "armv8"]);
    assert_eq!(Model::from_name("SkyLake"), Some(Model::Skylake));
    assert_eq!(["armv8", "ARM64"].map(Model::from_name), [Some(Model::Arm64); 2]);
    assert_eq!(Model::from_name("zen"), None);

    assert_eq!(Model::from_x86("GenuineIntel", 6, 158), Some(Model::Skylake));
    assert_eq!(Model::from_x86("GenuineIntel", 6, 85), Some(Model::Skylake));
    assert_eq!(Model::from_x86("GenuineIntel", 6, 95), Some(Model::Goldmont));
    assert_eq!(Model::from_x86("GenuineIntel", 19, 158), Some(Model::Intel));
    assert_eq!(Model::from_x86("AuthenticAMD", 6, 158), None);
}
