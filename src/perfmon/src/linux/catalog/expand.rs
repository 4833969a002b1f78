//! From a list of events as typed to names that a controller takes.

use super::{slots, Catalog};
use crate::linux::{parse_events, EventSpec};
use perfmon_abi::extended::{Listing, MAX_PLAN_EVENTS};
use perfmon_abi::{suggest, Refusal, Status};
use perfmon_linux::names::{is_probe, is_universal, EventName};

impl Catalog {
    /// The events of `lists`, as [`parse_events`] gives them, but with vendors' names translated,
    /// patterns such as `sched:*` expanded, and Intel's `slots` leading the events that need it.
    pub fn events(&mut self, lists: &[impl AsRef<str>]) -> Result<Vec<EventSpec>, Refusal> {
        self.expand(parse_events(lists)?)
    }

    /// As [`events`](Self::events), for lists that are already parsed.
    pub fn expand(&mut self, parsed: Vec<EventSpec>) -> Result<Vec<EventSpec>, Refusal> {
        let (mut events, mut tracepoints) = (Vec::new(), Vec::new());
        for mut spec in parsed {
            if is_probe(&spec.name) {
                events.push(spec);
            } else if spec.name.contains('*') {
                if tracepoints.is_empty() {
                    let listed = self.prober.list(Listing::Tracepoints)?;
                    tracepoints.extend(listed.into_iter().map(|event| event.name));
                }
                events.extend(matching(&spec, &tracepoints)?);
            } else {
                if let Some(name) = self.translate(&spec.name)? {
                    spec.name = name.to_string();
                }
                events.push(spec);
            }
            if events.len() > MAX_PLAN_EVENTS {
                let cause = format!("the patterns match more than {MAX_PLAN_EVENTS} events");
                return Err(Refusal::new(Status::INVALID_ARGS, cause).fix("narrow them"));
            }
        }
        slots::lead(&mut events, &mut self.prober)?;
        Ok(events)
    }

    /// `None` if `text` is no vendor's name, and so is left to the controller.
    fn translate(&mut self, text: &str) -> Result<Option<EventName>, Refusal> {
        let Ok(name) = EventName::parse(text) else { return Ok(None) };
        let pmus = self.cpu.as_ref().map_or(&[][..], |cpu| &cpu.machine.pmus);
        if let Some(translated) = self.given.encode(&name, pmus) {
            return translated.map(Some);
        }
        if name.single().is_none_or(|name| is_universal(&name.head)) {
            return Ok(None);
        }
        let unknown = match self.prober.resolve(text)? {
            Err(refusal) if refusal.status == Status::NOT_FOUND => refusal,
            _ => return Ok(None),
        };
        let cpu = self.cpu()?;
        for tables in [Self::builtin, Self::found] {
            if let Some(translated) = tables(self)?.encode(&name, &cpu.machine.pmus) {
                return translated.map(Some);
            }
        }
        Err(self.advise(unknown, &name)?)
    }

    /// A controller has never heard of vendors' names, so its advice leaves them out.
    fn advise(&mut self, mut unknown: Refusal, name: &EventName) -> Result<Refusal, Refusal> {
        let Some((_, typed)) = name.single().and_then(|name| name.plain()) else {
            return Ok(unknown);
        };
        let tables = [self.given.clone(), self.builtin()?, self.found()?];
        let vendors = Vec::from_iter(tables.iter().filter_map(|tables| tables.nearest(typed)));
        if !vendors.is_empty() {
            let listed = self.prober.list(Listing::Events)?;
            let own = listed.iter().flat_map(|event| event.aliases.iter().chain([&event.name]));
            let nearest =
                suggest::nearest(typed, own.map(String::as_str).chain(vendors.iter().copied()));
            if let Some(name) = nearest.filter(|name| vendors.contains(name)) {
                unknown.fix = format!("did you mean `{name}`?");
            }
        }
        let advice = self
            .download_advice()?
            .filter(|_| typed.contains(['.', '_']) || !unknown.fix.ends_with('?'));
        for line in self
            .warnings
            .iter()
            .cloned()
            .chain(advice.map(|it| format!("only a few vendor events are built in; {it}")))
        {
            unknown.fix += &format!("\n{line}");
        }
        Ok(unknown)
    }
}

/// The tracepoints that a name such as `sched:sched_wake*` matches.
fn matching(pattern: &EventSpec, tracepoints: &[String]) -> Result<Vec<EventSpec>, Refusal> {
    let names = tracepoints.iter().filter(|name| glob_matches(&pattern.name, name));
    let specs = names.map(|name| EventSpec {
        label: pattern.label.replacen(&pattern.name, name, 1),
        name: name.clone(),
        ..pattern.clone()
    });
    Some(Vec::from_iter(specs)).filter(|specs| !specs.is_empty()).ok_or_else(|| {
        Refusal::new(Status::NOT_FOUND, format!("no tracepoint matches `{}`", pattern.name))
            .fix("see `cpuperf list tracepoint`")
    })
}

/// Whether all of `text` matches `pattern`, in which each `*` stands for anything.
pub(super) fn glob_matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let rest = text.strip_prefix(pieces.next().unwrap_or_default());
    let Some(last) = pieces.next_back() else { return rest == Some("") };
    let rest = rest.and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
