//! Resolves and stages a spec's events, to find those that this machine can count.

use crate::{Config, FileError, Session, Spec, SpecEvent};
use perfmon_abi::extended::EventInfo;
use perfmon_abi::protocol::Controller;
use perfmon_abi::{Arch, EventId, Refusal, Status};

/// The architecture that this program runs on, if it has tables.
pub const HOST_ARCH: Option<Arch> = if cfg!(target_arch = "x86_64") {
    Some(Arch::X64)
} else if cfg!(target_arch = "aarch64") {
    Some(Arch::Arm64)
} else {
    None
};

/// Gives an event of the group `linux` its id.
pub type Resolve<C> = fn(&SpecEvent, &mut C) -> Result<EventInfo, Refusal>;

/// A spec's event, with its id or the reason that it cannot be counted.
pub struct ResolvedEvent {
    pub event: SpecEvent,
    pub info: Result<EventInfo, Refusal>,
    /// What its counts may miss, though no record says so.
    pub caveat: Option<String>,
}

impl ResolvedEvent {
    pub fn id(&self) -> Option<EventId> {
        self.info.as_ref().ok().map(|info| info.id)
    }

    /// What to call the event if it is not counted.
    pub fn refusal_label(&self) -> Option<&'static str> {
        let denied = self.info.as_ref().err()?.status == Status::ACCESS_DENIED;
        Some(if denied { "not allowed" } else { "unsupported" })
    }
}

/// Each event of `spec`, with its id or the reason that it has none on a machine of `arch`.
pub fn resolve<C: ?Sized>(
    spec: &Spec,
    arch: Option<Arch>,
    controller: &mut C,
    resolve: Resolve<C>,
) -> Result<Vec<ResolvedEvent>, FileError> {
    let entry = |event: &SpecEvent| {
        let mut event = event.clone();
        let info = match event.id {
            Some(id) if arch == Some(spec.model.arch()) => Ok(EventInfo::new(id)),
            // The spec is for another architecture. Here the same id would count a different event.
            Some(_) => Err(Refusal::new(
                Status::NOT_SUPPORTED,
                format!("only {} CPUs have the events of {}", spec.model.arch().name(), spec.model),
            )),
            None => resolve(&event, controller),
        };
        match &info {
            Err(why) if matches!(why.status, Status::NOT_FOUND | Status::INVALID_ARGS) => {
                return Err(spec.error_at(&event, why));
            }
            Ok(info) if info.period != 0 && info.period != u64::from(event.rate) => {
                event.rate = (u32::try_from(info.period).ok().filter(|_| event.rate == 0))
                    .ok_or_else(|| {
                        spec.error_at(&event, "the name's period is not its rate; keep one")
                    })?;
            }
            _ => {}
        }
        Ok(ResolvedEvent { event, info, caveat: None })
    };
    spec.events.iter().map(entry).collect()
}

/// Stages the events, and retries without each one that the machine lacks. Returns the config that
/// was accepted, which may be empty. The inner error is a refusal that names no event.
pub fn stage_supported<C: Controller + ?Sized>(
    spec: &Spec,
    resolved: &mut [ResolvedEvent],
    controller: &mut C,
) -> Result<Result<Config, Refusal>, FileError> {
    loop {
        let mut config = Config::new();
        for entry @ ResolvedEvent { event, .. } in &*resolved {
            if let Some(id) = entry.id() {
                config.add(id, event.rate, event.flags).map_err(|why| spec.error_at(event, why))?;
            }
        }
        if config.events().is_empty() {
            return Ok(Ok(config));
        }
        let Err(why) = Session::create(&mut *controller, 1, &config).map(drop) else {
            return Ok(Ok(config));
        };
        let lacking = matches!(why.status, Status::NOT_SUPPORTED | Status::ACCESS_DENIED);
        match resolved.iter_mut().find(|entry| entry.id() == Some(why.event)) {
            Some(entry) if lacking => entry.info = Err(why),
            Some(entry) => return Err(spec.error_at(&entry.event, why)),
            None => return Ok(Err(why)),
        }
    }
}

/// Why events are not counted: one line for each distinct reason.
pub fn reasons(resolved: &[ResolvedEvent]) -> impl Iterator<Item = String> {
    let mut reasons: Vec<(String, Vec<String>)> = Vec::new();
    for entry @ ResolvedEvent { event, info, .. } in resolved {
        let (Some(refusal_label), Err(why)) = (entry.refusal_label(), info) else { continue };
        let why = format!("{refusal_label}: {why}");
        match reasons.iter_mut().find(|(known, _)| *known == why) {
            Some((_, names)) => names.push(event.to_string()),
            None => reasons.push((why, vec![event.to_string()])),
        }
    }
    reasons.into_iter().map(|(why, names)| {
        let verb = if names.len() == 1 { "is" } else { "are" };
        format!("{} {verb} {why}", names.join(", "))
    })
}
