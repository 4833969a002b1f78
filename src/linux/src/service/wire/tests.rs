use super::*;
use perfmon_abi::extended::{
    Caveat, CaveatKind, EventInfo, Kind, Modes, Origin, Plan, PlannedEvent, Rate, Scope, Split,
    Staged, MAX_PLAN_EVENTS, MAX_SCOPE_ENTRIES,
};
use perfmon_abi::protocol::{Allocation, Config, EventFlags};
use perfmon_abi::{EventId, Refusal, Status};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A message, from its 64-bit words.
fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

const TXID_1: u64 = 0x0100_0002_0000_0001;
const INLINE: u64 = 1 << 48;
const THERE: u64 = u64::MAX;

fn event(id: u16, rate: Rate) -> PlannedEvent {
    let mut event = PlannedEvent::default();
    (event.id, event.rate) = (EventId(id), rate);
    event
}

fn plan(events: Vec<PlannedEvent>, scope: Scope) -> Plan {
    let mut plan = Plan::default();
    (plan.events, plan.scope) = (events, scope);
    plan
}

/// One event at 999 Hz in command 77, laid out by the rules of the format.
#[rustfmt::skip]
const STAGE: [u64; 18] = [
    TXID_1, 0x765e_c2b3_7b76_0f20,
    2, THERE, 80, 16,                   // the plan: two fields
    1, THERE,                           // its events: one
    3, THERE, INLINE | 0x2801, 0, 24,   // that event: an id, no modes, a rate
    2, 8, 999,                          // the rate: a frequency
    2, INLINE | 77,                     // the scope: a command
];

#[test]
fn a_plan_has_the_documented_bytes() {
    let call = Call::Stage(plan(vec![event(0x2801, Rate::Frequency(999))], Scope::Command(77)));
    assert_eq!(call.encode(1).1, words(&STAGE));
    assert_eq!(Request::decode(&words(&STAGE)).unwrap().call, call);
}

#[test]
fn results_have_upstreams_bytes() {
    let (header, request) = Call::Start.encode(1);
    let start = 0x3c16_6469_384c_06f8;
    assert_eq!(request, words(&[TXID_1, start]));
    assert_eq!(header.with(&Ok::<(), Status>(())), words(&[TXID_1, start, 1, INLINE]));
    let refused = header.with(&Err::<(), _>(Status::BAD_STATE));
    assert_eq!(refused, words(&[TXID_1, start, 2, INLINE | 0xffff_ffec]));
    let epitaph = Header::EPITAPH.with(&Status::NOT_SUPPORTED);
    assert_eq!(epitaph, words(&[TXID_1 - 1, THERE, 0xffff_fffe]));
}

#[test]
fn each_fault_in_a_plan_is_named() {
    for (word, value, fault) in [
        (0, TXID_1 - 1, "transaction id"),
        (0, 1, "magic"),
        (2, 65, "over its bound"),
        (3, 0, "absent"),
        (4, 72, "wrong size"),
        (4, 80 | 1 << 32, "handles"),
        (4, INLINE, "inline flag"),
        (6, 1 << 60, "over its bound"),
        (6, 500, "too short"),
        (10, INLINE | 0x1_2801, "padding"),
        (10, 2 << 48, "flags"),
        (13, 0, "union is empty"),
        (17, 0, "union is empty"),
    ] {
        let mut message = STAGE;
        message[word] = value;
        let error = Request::decode(&words(&message)).unwrap_err().to_string();
        assert!(error.contains(fault), "word {word} = {value:#x}: {error}");
    }
    let whole = words(&STAGE);
    assert!((0..whole.len()).all(|size| Request::decode(&whole[..size]).is_err()));
    assert!(Request::decode(&[whole, vec![0; 8]].concat()).is_err());
}

#[test]
fn what_a_later_client_adds_is_noticed() {
    assert!(Request::decode(&words(&STAGE)).unwrap().understood);
    for (word, value) in [(11, INLINE | 4), (13, 3), (16, 99)] {
        let mut message = STAGE;
        message[word] = value;
        assert!(!Request::decode(&words(&message)).unwrap().understood, "word {word}");
    }
    let later_field = [&[TXID_1, STAGE[1], 32, THERE][..], &[0; 31], &[8, 42]].concat();
    assert!(!Request::decode(&words(&later_field)).unwrap().understood);
}

#[test]
fn what_a_later_server_adds_is_skipped_unless_it_changes_a_meaning() {
    let (header, request) = Call::Resolve(String::new()).encode(1);
    let info = |kind: u64| {
        let fields = [INLINE | 0x2801, INLINE | kind, 0, 0, 0, 0, 0, 0, 8, 42];
        let message = [&request[..16], &words(&[1, 96, 9, THERE]), &words(&fields)].concat();
        Answer::<Result<EventInfo, Status>>::decode(&message, header).unwrap()
    };
    assert_eq!(info(0), Answer::Body(Ok(EventInfo::new(EventId(0x2801)))));
    assert_eq!(info(3), Answer::TooNew);
}

fn largest_plan() -> Plan {
    let mut full = event(0x2801, Rate::Period(u64::MAX));
    (full.modes, full.group, full.timebase) = (Modes::Both, 7, true);
    let mut plan = plan(vec![full; MAX_PLAN_EVENTS], Scope::Processes(vec![9; MAX_SCOPE_ENTRIES]));
    (plan.split, plan.stack_bytes, plan.stacks_may_grow) = (Split::Thread, 64, true);
    (plan.no_inherit, plan.ring_bytes) = (true, 1 << 20);
    plan
}

fn calls() -> Vec<Call> {
    let mut config = Config::default();
    config.events[31].flags = EventFlags::all();
    vec![
        Call::Initialize(Allocation { num_buffers: 2, buffer_size_in_pages: 3 }),
        Call::StageConfig(Box::new(config)),
        Call::GetBufferHandle(5),
        Call::SetPaused(true),
        Call::GrowStacks,
        Call::Stage(plan(vec![], Scope::Threads(vec![3, 4]))),
        Call::Stage(plan(vec![], Scope::Cgroups { ids: vec![1 << 40], cpus: vec![1] })),
        Call::Resolve("cpu/event=0x3c,name=é/".into()),
        Call::Stage(plan(vec![event(1, Rate::Count), event(2, Rate::Period(1))], Scope::System)),
        Call::Stage(plan(vec![], Scope::Cpus(vec![0, 2, 5]))),
        Call::Stage(plan(vec![], Scope::Thread(1))),
        Call::Flush,
    ]
}

#[test]
fn every_field_survives_the_trip() {
    for call in calls().into_iter().chain([Call::Stage(largest_plan())]) {
        let (header, bytes) = call.encode(9);
        assert!(bytes.len() <= MAX_MESSAGE_BYTES);
        assert_eq!(Request::decode(&bytes), Ok(Request { header, call, understood: true }));
    }
    let (header, _) = Call::Flush.encode(1);
    let mut info = EventInfo::new(EventId(3));
    info.origin = Origin::Tracepoint;
    (info.kind, info.unit, info.scale) = (Kind::Gauge, "°C".into(), 0.001);
    (info.system_wide, info.period, info.parts) = (true, 4, vec!["big".into(), "little".into()]);
    assert_eq!(Answer::decode(&header.with(&info), header), Ok(Answer::Body(info)));

    let why = Refusal::new(Status::ACCESS_DENIED, "cause").fix("fix").event(EventId(3));
    let mut staged = Staged::default();
    staged.refused.push(why.clone());
    staged.shrunk.push(why.clone());
    let mut applied = perfmon_abi::extended::Applied::default();
    (applied.rate, applied.precision) = (Rate::Period(3), Some(0));
    applied.parts_left_out.push("cpu_atom".into());
    staged.applied.push(applied);
    staged.caveats.push(Caveat { kind: CaveatKind::ThreadsMissed, why });
    assert_eq!(Answer::decode(&header.with(&staged), header), Ok(Answer::Body(staged)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_request_is_refused_or_means_something(
        call in proptest::sample::select(calls()),
        damage in proptest::collection::vec(any::<(proptest::sample::Index, u8)>(), 1..4),
    ) {
        let (_, mut bytes) = call.encode(1);
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(request) = Request::decode(&bytes) {
            let again = Request::decode(&request.call.encode(1).1).unwrap();
            prop_assert_eq!(again.call, request.call);
        }
    }
}
