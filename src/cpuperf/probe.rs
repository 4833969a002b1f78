//! Whether something can be measured, learnt by staging it. Nothing is started.

use crate::connect::Connector;
use crate::failure::Failure;
use perfmon::linux::{CaveatKind, Event, EventSpec, Scope, Setup, Stream};
use perfmon_abi::{Refusal, Status};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Few enough for a service's limit on descriptors, even if each opens on many PMUs.
const EVENTS_AT_ONCE: usize = 32;

/// Whether this user can count an event.
#[derive(Clone, Default)]
pub struct Verdict {
    pub unit: String,
    pub system_wide: bool,
    pub refusal: Option<Refusal>,
    /// Why only user mode is counted.
    pub user_only: Option<Refusal>,
}

impl Verdict {
    pub fn refused(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}

/// The calling thread, which any user who may measure anything may measure.
pub fn own_thread() -> Scope {
    Scope::Thread(rustix::thread::gettid().as_raw_nonzero().get() as u32)
}

/// What became of each event, or of the whole setup. A lost connection is a failure.
pub fn stage(
    connector: &Connector,
    setup: &Setup,
) -> Result<Result<Vec<Arc<Event>>, Refusal>, Failure> {
    let mut stream = Stream::new(connector.connect()?);
    match stream.stage(setup) {
        Err(refusal) if refusal.status == Status::PEER_CLOSED => Err(refusal.into()),
        staged => Ok(staged.map(|()| stream.events().to_vec())),
    }
}

/// The verdict on each name, counted by itself in this thread.
pub fn verdicts<'a>(
    connector: &Connector,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<BTreeMap<String, Verdict>, Failure> {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    let mut verdicts = BTreeMap::new();
    for names in names.chunks(EVENTS_AT_ONCE) {
        // Resolved apart, because a wrong name would end a whole staging.
        let mut controller = connector.connect()?;
        let mut specs = Vec::new();
        for &name in names {
            let verdict = controller.resolve(name).map_or_else(Verdict::refused, |info| {
                specs.push(EventSpec::named(name));
                Verdict { unit: info.unit, system_wide: info.system_wide, ..Verdict::default() }
            });
            verdicts.insert(name.to_owned(), verdict);
        }
        drop(controller);
        let setup = Setup::new(specs, own_thread());
        let staged = stage(connector, &setup)?;
        for (index, spec) in setup.events.iter().enumerate() {
            let verdict = verdicts.entry(spec.name.clone()).or_default();
            match staged.as_ref().map(|events| &events[index]) {
                Err(refusal) => verdict.refusal = Some(refusal.clone()),
                Ok(event) => {
                    let left_out =
                        event.caveats.iter().find(|c| c.kind == CaveatKind::KernelLeftOut);
                    verdict.refusal = event.info.clone().err();
                    verdict.user_only = left_out.map(|caveat| caveat.why.clone());
                }
            }
        }
    }
    Ok(verdicts)
}
