//! perf's syntax for lists of events: `a,b:u,{c,d}:k,pmu/x=1,y=2/`.

use perfmon_abi::extended::{Modes, Rate, MAX_NAME_BYTES, MAX_PLAN_EVENTS};
use perfmon_abi::{Refusal, Status};

/// The letters of perf's modifiers. A suffix made of others is part of the name, as in
/// `sched:sched_switch`.
const MODIFIER_LETTERS: &str = "ukUKhIGHpPSDWeb";

/// An event as someone asked for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventSpec {
    /// What to call it in results: the name as typed, with its modifiers.
    pub label: String,
    /// The name alone.
    pub name: String,
    /// Where it counts.
    pub modes: Modes,
    /// Events with the same number other than 0 are on the PMU together or not at all. One that
    /// is refused by itself leaves the group.
    pub group: u16,
    /// How often it is sampled.
    pub rate: Rate,
    /// Whether the events that are only counted are read at its samples.
    pub timebase: bool,
}

impl EventSpec {
    /// The event called `name`, counted by itself in every mode that is allowed.
    pub fn named(name: &str) -> Self {
        Self { label: name.into(), name: name.into(), ..Self::default() }
    }
}

/// The events of `lists`, in order. Groups are numbered from 1, and do not nest.
pub fn parse_events(lists: &[impl AsRef<str>]) -> Result<Vec<EventSpec>, Refusal> {
    let mut parser = Parser::default();
    for list in lists {
        parser.list(list.as_ref())?;
    }
    Ok(parser.events)
}

#[derive(Default)]
struct Parser {
    events: Vec<EventSpec>,
    groups: u16,
}

impl Parser {
    fn list(&mut self, mut rest: &str) -> Result<(), Refusal> {
        loop {
            rest = match rest.trim_start().strip_prefix('{') {
                Some(members) => self.group(members)?,
                None => self.event(rest, 0)?,
            };
            rest = match rest.chars().next() {
                None => return Ok(()),
                Some(',') => &rest[1..],
                Some('}') => return Err(wrong("a } closes no group", "write groups as {a,b}")),
                Some(_) => return Err(wrong("a { follows an event", "put a comma before it")),
            };
        }
    }

    /// Takes the members, the `}` and its modifiers from the start of `rest`.
    fn group<'a>(&mut self, mut rest: &'a str) -> Result<&'a str, Refusal> {
        self.groups += 1;
        let first = self.events.len();
        loop {
            if rest.trim_start().starts_with('{') {
                return Err(wrong("groups of events do not nest", "write one group, as {a,b,c}"));
            }
            let after = self.event(rest, self.groups)?;
            rest = after.get(1..).unwrap_or_default();
            match after.chars().next() {
                Some(',') => {}
                Some('}') => break,
                _ => return Err(wrong("a group of events is not closed", "end it with }")),
            }
        }
        let (suffix, rest) = split_item(rest)?;
        if !suffix.is_empty() {
            let letters = suffix.strip_prefix(':').map(str::trim).filter(|text| is_modifiers(text));
            let letters = letters.ok_or_else(|| {
                wrong(format!("`{suffix}` follows a group"), "put a comma, :u or :k after the }")
            })?;
            let modes = modes(letters)?;
            // A member's own modifiers stand.
            for event in &mut self.events[first..] {
                if event.modes == Modes::Allowed {
                    event.modes = modes;
                    event.label = format!("{}:{letters}", event.label);
                }
            }
        }
        Ok(rest)
    }

    /// Takes one event from the start of `rest`.
    fn event<'a>(&mut self, rest: &'a str, group: u16) -> Result<&'a str, Refusal> {
        if self.events.len() == MAX_PLAN_EVENTS {
            let cause = format!("there are more than {MAX_PLAN_EVENTS} events");
            return Err(wrong(cause, "count them in several runs"));
        }
        let (label, rest) = split_item(rest)?;
        let (name, modes) = match label.rfind([':', '/']) {
            Some(at) if is_modifiers(label[at + 1..].trim()) => (
                label[..=at].strip_suffix(':').unwrap_or(&label[..=at]).trim_end(),
                modes(label[at + 1..].trim())?,
            ),
            _ => (label, Modes::Allowed),
        };
        if name.is_empty() {
            return Err(wrong("an event's name is empty", "list events as in task-clock,faults"));
        }
        self.events.push(EventSpec { label: label.into(), modes, group, ..EventSpec::named(name) });
        Ok(rest)
    }
}

/// Splits at the first comma or brace that is not between a PMU's slashes.
fn split_item(text: &str) -> Result<(&str, &str), Refusal> {
    let mut in_terms = false;
    let end = text.find(|c| {
        in_terms ^= c == '/';
        !in_terms && matches!(c, ',' | '{' | '}')
    });
    let (item, rest) = text.split_at(end.unwrap_or(text.len()));
    let item = item.trim();
    if item.len() > MAX_NAME_BYTES {
        let cause = format!("an event's name is longer than {MAX_NAME_BYTES} bytes");
        return Err(wrong(cause, "separate events with commas"));
    }
    if in_terms {
        return Err(wrong(format!("`{item}` lacks its closing /"), "write pmu/term=1,term=2/"));
    }
    Ok((item, rest))
}

fn is_modifiers(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| MODIFIER_LETTERS.contains(c))
}

fn modes(letters: &str) -> Result<Modes, Refusal> {
    if let Some(other) = letters.chars().find(|c| !"ukUK".contains(*c)) {
        return Err(wrong(format!("the modifier :{other} is not supported"), "use :u, :k or :uk"));
    }
    Ok(match (letters.contains(['u', 'U']), letters.contains(['k', 'K'])) {
        (true, true) => Modes::Both,
        (true, false) => Modes::User,
        (false, _) => Modes::Kernel,
    })
}

fn wrong(cause: impl Into<String>, fix: &str) -> Refusal {
    Refusal::new(Status::INVALID_ARGS, cause).fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_modifiers_and_groups_are_told_apart() {
        let lists = [" a , sched:sched_switch:k,{p/x=1,y=2/u, b }:K", "{p/z/:uk},fixed:cycles"];
        let events = parse_events(&lists).unwrap();
        let seen: Vec<_> = events.iter().map(|e| (&*e.label, &*e.name, e.modes, e.group)).collect();
        assert_eq!(
            seen,
            [
                ("a", "a", Modes::Allowed, 0),
                ("sched:sched_switch:k", "sched:sched_switch", Modes::Kernel, 0),
                ("p/x=1,y=2/u", "p/x=1,y=2/", Modes::User, 1),
                ("b:K", "b", Modes::Kernel, 1),
                ("p/z/:uk", "p/z/", Modes::Both, 2),
                ("fixed:cycles", "fixed:cycles", Modes::Allowed, 0),
            ]
        );
    }

    #[test]
    fn each_mistake_is_named() {
        for (list, cause) in [
            ("", "empty"),
            ("a,,b", "empty"),
            ("{}", "empty"),
            (":u", "empty"),
            ("{a,b", "not closed"),
            ("a}", "closes no group"),
            ("a{b}", "follows an event"),
            ("{a}b", "follows a group"),
            ("{a,{b}}", "do not nest"),
            ("p/x=1,b", "closing /"),
            ("cycles:upp", ":p is not supported"),
            (&"{".repeat(1 << 20), "do not nest"),
            (&"a".repeat(MAX_NAME_BYTES + 1), "longer than"),
            (&"{a},".repeat(1 << 17), "more than 512"),
        ] {
            let refusal = parse_events(&[list]).unwrap_err();
            assert!(refusal.cause.contains(cause), "{list:.20}: {refusal}");
        }
    }

    #[test]
    fn every_short_list_is_refused_or_reads_back_the_same() {
        const PIECES: [&str; 8] = ["é", "u", ",", "{", "}", "/", ":", " "];
        for code in 0..8usize.pow(6) {
            let list: String = (0..6).map(|digit| PIECES[code >> (3 * digit) & 7]).collect();
            for event in parse_events(&[&list]).unwrap_or_default() {
                let again = parse_events(&[&event.label]).unwrap();
                assert_eq!((again.len(), again[0].modes), (1, event.modes), "{list}");
            }
        }
    }
}
