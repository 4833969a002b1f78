//! The rules of the spec format.

use super::event::FLAGS;
use super::{Spec, SpecEvent};
use crate::events::{find_group, lookup};
use crate::json::{quoted, Field, Node, Object};
use crate::{default_model, find_event, find_model, Config, FileError};
use perfmon_abi::extended::MAX_NAME_BYTES;
use perfmon_abi::protocol::{EventFlags, MAX_BUFFER_PAGES, PAGE_SIZE};
use perfmon_abi::suggest;
use perfmon_abi::{EventId, Group, Model};

const SPEC_KEYS: &[&str] = &[
    "config_name",
    "model_name",
    "events",
    "buffer_size_in_mb",
    "duration",
    "num_iterations",
    "output_path_prefix",
    "session_result_spec_path",
];
const EVENT_KEYS: &[&str] = &["group_name", "event_name", "rate", "flags"];

const MAX_BUFFER_MB: u32 = MAX_BUFFER_PAGES / ((1 << 20) / PAGE_SIZE as u32);

pub fn spec(node: &Node, model: Option<Model>) -> Result<Spec, FileError> {
    let file = Field { name: "the spec", node };
    let keys = file.object(SPEC_KEYS)?;
    let text = |key, default: &str| Ok::<_, FileError>(keys.text(key)?.unwrap_or(default).into());
    let mut spec = Spec {
        config_name: text("config_name", "")?,
        model: default_model(),
        events: Vec::new(),
        buffer_size_in_mb: keys.whole("buffer_size_in_mb", 1..=MAX_BUFFER_MB)?.unwrap_or(16),
        duration: keys.whole("duration", 0..=u32::MAX)?.unwrap_or(10),
        num_iterations: keys.whole("num_iterations", 1..=u32::MAX)?.unwrap_or(1),
        output_path_prefix: text("output_path_prefix", "/tmp/cpuperf")?,
        session_result_spec_path: text("session_result_spec_path", "/tmp/cpuperf.cpsession")?,
        notes: Vec::new(),
        path: None,
    };
    let named_model = match keys.get("model_name") {
        Some(field) => find_model(field.text()?).map_err(|why| field.error(why))?,
        None => None,
    };

    let mut events = events(file, &keys, &mut spec.notes)?;
    spec.model = model.or(named_model).unwrap_or_else(|| infer_model(&events, &mut spec.notes));
    for event in events.iter_mut().filter(|event| event.group != Group::Linux) {
        let known = find_event(spec.model, event.group, &event.name)
            .map_err(|why| FileError::at(event.line, why))?;
        (event.name, event.id) = (known.name.into(), Some(known.id));
    }
    spec.events = distinct(events)?;
    Ok(spec)
}

/// The events as written, but with the timebase in the later spelling.
fn events(
    file: Field<'_>,
    keys: &Object<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<SpecEvent>, FileError> {
    let list = keys.get("events");
    let entries = list.map(|list| list.list("an event")).transpose()?.unwrap_or_default();
    if entries.is_empty() {
        let example = r#"{"group_name": "fixed", "event_name": "instructions_retired"}"#;
        return Err(list.unwrap_or(file).error(format!(
            "the spec has no events; list one or more, as in \"events\": [{example}]"
        )));
    }
    let mut events: Vec<SpecEvent> = Vec::new();
    for entry in entries {
        let (mut event, follows_first) = event(entry)?;
        if follows_first {
            // In 2018's format the flag marks the followers, and the first event is the timebase.
            if !events.is_empty() && std::mem::take(&mut event.rate) != 0 {
                notes.push(format!("{event} has the flag timebase0, so its rate is ignored"));
            }
            events.first_mut().unwrap_or(&mut event).flags |= EventFlags::TIMEBASE;
        }
        events.push(event);
    }
    Ok(events)
}

/// The event, and whether it has the flag `timebase0`.
fn event(entry: Field<'_>) -> Result<(SpecEvent, bool), FileError> {
    let keys = entry.object(EVENT_KEYS)?;
    let required =
        |key| keys.get(key).ok_or_else(|| entry.error(format!("this event has no {key}; add one")));
    let (group, name) = (required("group_name")?, required("event_name")?);
    let mut event = SpecEvent {
        group: find_group(group.text()?).map_err(|why| group.error(why))?,
        name: name.text()?.trim().into(),
        id: None,
        rate: keys.whole("rate", 0..=u32::MAX)?.unwrap_or(0),
        flags: EventFlags::empty(),
        line: name.node.line,
        unsupported: None,
    };
    if event.name.len() > MAX_NAME_BYTES {
        return Err(name.error(format!("event_name is over the limit of {MAX_NAME_BYTES} bytes")));
    }
    let mut follows_first = false;
    for flag in keys.get("flags").map(|list| list.list("a flag")).transpose()?.unwrap_or_default() {
        let text = flag.text()?.trim();
        match FLAGS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some(&(_, bit)) => event.flags |= bit,
            None if text.eq_ignore_ascii_case("timebase0") => follows_first = true,
            None => {
                let fix = suggest::choices(text, &FLAGS.map(|(name, _)| name));
                return Err(flag.error(format!("{} is not a flag; {fix}", quoted(text))));
            }
        }
    }
    #[cfg(target_os = "linux")]
    if event.group == Group::Linux {
        event.apply_modifiers().map_err(|why| event.error(why))?;
    }
    Ok((event, follows_first))
}

/// Upstream's own specs name no model, whichever they are for. So if the default one lacks some of
/// the events and another model has them all, the other model is used.
fn infer_model(events: &[SpecEvent], notes: &mut Vec<String>) -> Model {
    let default = default_model();
    let has_all = |&model: &Model| {
        (events.iter().filter(|event| event.group != Group::Linux))
            .all(|event| lookup(model, event.group, &event.name).is_some())
    };
    let model = [default].iter().chain(Model::ALL).copied().find(has_all).unwrap_or(default);
    if model != default {
        notes.push(format!("the events are those of {model}, not of the default model, {default}"));
    }
    model
}

/// Applies the rules that hold on every machine. An exact repeat is dropped, as upstream drops it.
fn distinct(written: Vec<SpecEvent>) -> Result<Vec<SpecEvent>, FileError> {
    let mut events: Vec<SpecEvent> = Vec::new();
    let mut config = Config::new();
    for event in written {
        match events.iter().find(|it| (it.group, &it.name) == (event.group, &event.name)) {
            Some(first) if (first.rate, first.flags) == (event.rate, event.flags) => continue,
            Some(first) => {
                let line = first.line;
                return Err(event.error(format!(
                    "it is listed twice, with another rate or flags on line {line}; keep one"
                )));
            }
            None => {}
        }
        let placeholder = EventId::new(Group::Linux, events.len() as u16);
        (config.add(event.id.unwrap_or(placeholder), event.rate, event.flags))
            .map_err(|why| event.error(why))?;
        events.push(event);
    }
    Ok(events)
}
