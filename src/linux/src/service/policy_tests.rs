use super::*;
use perfmon_abi::buffer::{Registers, Sample};
use zerocopy::little_endian::U64;

const ME: Tracer = Tracer { uid: 1000, gid: 100, capabilities: 0b01 };
const MINE: Identity =
    Identity { uids: [1000; 3], gids: [100; 3], capabilities: 0, dumpable: true };
const A_THREAD: Site = Site::thread(7);

#[test]
fn only_root_is_served_until_a_group_is_named() {
    assert_eq!(Access::default().role(0, &[5]), Some(Role::Root));
    assert_eq!(Access::default().role(1000, &[0, 5]), None);
    let access = Access { group: Some(5), system_group: Some(6) };
    assert_eq!(access.role(1000, &[4]), None);
    assert_eq!(access.role(1000, &[4, 5]), Some(Role::Own));
    assert_eq!(access.role(1000, &[5, 6]), Some(Role::System));
}

#[test]
fn every_ptrace_rule_counts() {
    let allowed = |target, relation| ME.may_trace(&target, relation).is_ok();
    assert!(allowed(MINE, Relation::Same));
    for id in 0..3 {
        let (mut setuid, mut setgid) = (MINE, MINE);
        (setuid.uids[id], setgid.gids[id]) = (0, 0);
        assert!(!allowed(setuid, Relation::Same) && !allowed(setgid, Relation::Same));
    }
    assert!(allowed(Identity { capabilities: 0b01, ..MINE }, Relation::Same));
    assert!(!allowed(Identity { capabilities: 0b11, ..MINE }, Relation::Same));
    assert!(!allowed(Identity { dumpable: false, ..MINE }, Relation::Same));
    assert!(!allowed(MINE, Relation::Unrelated));
    assert!(!allowed(MINE, Relation::Below { owner: 0 }));

    let contained = Identity { uids: [100_001; 3], capabilities: u64::MAX, ..MINE };
    assert!(allowed(contained, Relation::Below { owner: 1000 }));
    assert!(!allowed(Identity { dumpable: false, ..contained }, Relation::Below { owner: 1000 }));
}

fn user_mode() -> Attr {
    let mut attr = Attr::new(0, [0; 4]);
    attr.flags |= Flags::USER_ONLY;
    attr
}

/// The least role that may open `attr`.
fn least(attr: &Attr, event_type: EventType, site: Site) -> Option<Role> {
    [Role::Own, Role::System, Role::Root].into_iter().find(|role| {
        let verdict = role.admit(attr, event_type, site);
        assert!(verdict.as_ref().err().is_none_or(|no| no.status == Status::ACCESS_DENIED));
        verdict.is_ok()
    })
}

#[test]
fn each_family_has_its_role() {
    for (event_type, role) in [
        (EventType::Software, Some(Role::Own)),
        (EventType::Core, Some(Role::Own)),
        (EventType::Tracepoint, Some(Role::System)),
        (EventType::Package, Some(Role::System)),
        (EventType::Breakpoint, Some(Role::Own)),
        (EventType::Probe, None),
        (EventType::Other, None),
    ] {
        assert_eq!(least(&user_mode(), event_type, A_THREAD), role, "{event_type:?}");
    }
    let both_modes = Attr::new(0, [0; 4]);
    assert_eq!(least(&both_modes, EventType::Software, A_THREAD), Some(Role::Own));
    assert_eq!(least(&both_modes, EventType::Breakpoint, A_THREAD), Some(Role::Root));
    assert_eq!(least(&both_modes, EventType::Core, A_THREAD), Some(Role::System));
    assert_eq!(least(&user_mode(), EventType::Software, Site::whole_cpu(0)), Some(Role::System));
}

#[test]
fn attributes_off_the_list_are_refused() {
    let with = |change: &dyn Fn(&mut Attr)| {
        let mut attr = user_mode();
        change(&mut attr);
        least(&attr, EventType::Core, A_THREAD)
    };
    // pinned, exclusive and sigtrap.
    for bit in [2, 3, 37] {
        assert_eq!(with(&|attr| attr.flags |= Flags::from_bits_retain(1 << bit)), None);
    }
    // A data address, raw data, the interrupt's registers and a physical address.
    for bit in [3, 10, 18, 19] {
        assert_eq!(with(&|attr| attr.sample_type = SampleType::from_bits_retain(1 << bit)), None);
    }
    for flags in [Flags::PRECISE_IP, Flags::EXCLUDE_HOST, Flags::EXCLUDE_GUEST] {
        assert_eq!(with(&|attr| attr.flags |= flags), Some(Role::Own));
    }
    const BRANCH_KERNEL: u64 = 1 << 1;
    for (kinds, role) in [(BRANCH_ANY, Role::Own), (BRANCH_ANY | BRANCH_KERNEL, Role::System)] {
        let branches = |attr: &mut Attr| {
            (attr.sample_type, attr.branch_sample_type) = (SampleType::BRANCH_STACK, kinds);
        };
        assert_eq!(with(&branches), Some(role));
    }
    if cfg!(target_arch = "x86_64") {
        assert_eq!(with(&|attr| attr.config = 0x20_003c), Some(Role::System));
    }
}

#[test]
fn samples_lose_what_their_reader_may_not_see() {
    const KERNEL: u64 = 0xffff_8000_0000_1000;
    let (kernel, user) = ([U64::new(KERNEL)], [U64::new(0x1000)]);
    let skidded = Sample {
        pc: KERNEL,
        kernel_frames: kernel[..].into(),
        user_frames: user[..].into(),
        registers: Some(Registers::default()),
        stack: b"secret",
        ..Sample::default()
    };
    let seen = |role: Role, stacks| {
        let mut record = Record::Sample(skidded);
        role.censor(&mut record, stacks);
        record
    };
    let none = Words::default();
    let own = Sample { pc: 0, in_kernel: true, kernel_frames: none, ..skidded };
    let onlooker = Sample { user_frames: none, registers: None, stack: &[], ..skidded };
    assert_eq!(seen(Role::Own, true), Record::Sample(own));
    assert_eq!(seen(Role::System, false), Record::Sample(onlooker));
    assert_eq!(seen(Role::Root, true), Record::Sample(skidded));
}

#[test]
fn a_branch_from_the_kernel_reaches_only_those_who_may_see_the_kernel() {
    let seen = |role: Role, from: u64| {
        let entries = [[from, 0x1000, 0].map(U64::new)];
        let (event, branches) = (Default::default(), Branches::new(&entries));
        let mut record = Record::LastBranch { event, aspace: 1, branches };
        role.censor(&mut record, true);
        matches!(record, Record::LastBranch { branches, .. } if branches.iter().len() == 1)
    };
    assert!(seen(Role::Own, 0x2000) && !seen(Role::Own, 0xffff_8000_0000_1000));
    assert!(seen(Role::System, 0xffff_8000_0000_1000));
}
