//! The decoders' entry for a fuzzer.

use super::{Answer, Call, Page, Request, Wire};
use perfmon_abi::extended::{
    Caveat, CaveatKind, Description, EventInfo, Flushed, Plan, PlannedEvent, Rate, Scope, Staged,
};
use perfmon_abi::protocol::{Config, Properties};
use perfmon_abi::{EventId, Refusal, Status};

/// Decodes `bytes` as a request and as each answer. A request must survive being encoded again.
pub fn wire(bytes: &[u8]) {
    fn answer<T: Wire>(bytes: &[u8]) {
        let _ = Answer::<T>::decode(bytes, Call::Flush.encode(1).0);
    }
    if let Ok(Request { call, .. }) = Request::decode(bytes) {
        assert_eq!(Request::decode(&call.encode(1).1).map(|again| again.call), Ok(call));
    }
    answer::<Properties>(bytes);
    answer::<Result<EventInfo, Status>>(bytes);
    answer::<Result<Staged, Status>>(bytes);
    answer::<Result<Flushed, Status>>(bytes);
    answer::<Result<Page, Status>>(bytes);
    answer::<Result<Description, Status>>(bytes);
}

/// Well-formed messages to start from.
pub fn wire_seeds() -> Vec<Vec<u8>> {
    let (mut plan, mut event) = (Plan::default(), PlannedEvent::default());
    (event.id, event.rate, event.group) = (EventId(0x2800), Rate::Frequency(999), 1);
    (plan.events, plan.scope) = (vec![event; 2], Scope::Cpus(vec![0, 3]));
    let calls = [
        Call::Stage(plan),
        Call::Resolve("cycles".into()),
        Call::StageConfig(Box::<Config>::default()),
        Call::GetBufferHandle(1),
        Call::Start,
        Call::Release(vec![event.id]),
        Call::SetPaused(true),
        Call::GrowStacks,
    ];

    let (mut staged, mut info) = (Staged::default(), EventInfo::new(event.id));
    let why = Refusal::new(Status::ACCESS_DENIED, "cause").fix("fix");
    staged.refused.push(why.clone());
    staged.caveats.push(Caveat { kind: CaveatKind::KernelLeftOut, why });
    (info.unit, info.parts) = ("ns".into(), vec!["cpu_core".into()]);
    let header = Call::Flush.encode(1).0;
    let answers = [header.with(&Ok::<_, Status>(staged)), header.with(&Ok::<_, Status>(info))];
    calls.iter().map(|call| call.encode(1).1).chain(answers).collect()
}
