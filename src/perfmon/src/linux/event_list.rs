//! perf's syntax for lists of events: `a,b:u,{c,d}:k,pmu/x=1,y=2/`.

use perfmon_abi::extended::{
    GuestFilter, Modes, Rate, MAX_NAME_BYTES, MAX_PLAN_EVENTS, MAX_PRECISION,
};
use perfmon_abi::{Refusal, Status};
use perfmon_linux::names::{is_probe, FILTER_SEPARATOR};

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
    /// How precise a core event's samples must be, from 0 to 3 for `:ppp`. `None`, as for `:P`,
    /// takes the highest that opens.
    pub precision: Option<u8>,
    /// Whether it counts in guests (`:G`), in the host (`:H`) or in both.
    pub guests: GuestFilter,
    /// Whether each sample is followed by a [`Record::LastBranch`](crate::Record::LastBranch).
    pub branches: bool,
    /// For a tracepoint: which hits count, in the kernel's syntax, as in `fd == 1 && count > 512`.
    pub filter: Option<String>,
}

impl EventSpec {
    /// The event called `name`, counted by itself in every mode that is allowed.
    pub fn named(name: &str) -> Self {
        Self { label: name.into(), name: name.into(), ..Self::default() }
    }

    /// What a controller is asked to resolve.
    pub(super) fn full_name(&self) -> String {
        let filter = self.filter.as_ref().map(|filter| format!("{FILTER_SEPARATOR}{filter}"));
        self.name.clone() + filter.as_deref().unwrap_or_default()
    }

    /// The letters after its name, as it was parsed.
    pub(super) fn modifiers(&self) -> &str {
        self.label.strip_prefix(&self.name).unwrap_or_default().trim_matches([':', ' '])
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
            // A member's own modifiers stand.
            for event in &mut self.events[first..] {
                let added: String =
                    letters.chars().filter(|&letter| is_unset(event, letter)).collect();
                if !added.is_empty() {
                    let separator = if event.label == event.name { ":" } else { "" };
                    event.label = format!("{}{separator}{added}", event.label);
                    apply_modifiers(event, &added)?;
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
        let (name, letters) = match label.rfind([':', '/']) {
            _ if is_probe(label) => split_probe_modes(label),
            Some(at) if is_modifiers(label[at + 1..].trim()) => (
                label[..=at].strip_suffix(':').unwrap_or(&label[..=at]).trim_end(),
                label[at + 1..].trim(),
            ),
            _ => (label, ""),
        };
        if name.is_empty() {
            return Err(wrong("an event's name is empty", "list events as in task-clock,faults"));
        }
        let mut event = EventSpec { label: label.into(), group, ..EventSpec::named(name) };
        apply_modifiers(&mut event, letters)?;
        self.events.push(event);
        Ok(rest)
    }
}

/// Splits at the first comma or brace that is not between a PMU's slashes, or in the brackets of
/// a function's name.
fn split_item(text: &str) -> Result<(&str, &str), Refusal> {
    let (is_probe, mut in_terms, mut depth) = (is_probe(text.trim_start()), false, 0u32);
    let end = text.find(|c| {
        match c {
            '(' | '<' | '[' | '{' if is_probe => depth += 1,
            ')' | '>' | ']' | '}' if depth > 0 => depth -= 1,
            '/' if !is_probe => in_terms ^= true,
            _ => return !in_terms && depth == 0 && matches!(c, ',' | '{' | '}'),
        }
        false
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

/// A probe takes only the modes, since other letters spell names, as in `call:./server:keep`.
fn split_probe_modes(label: &str) -> (&str, &str) {
    let split = label.rsplit_once(':').filter(|(name, letters)| {
        ["u", "k", "uk", "ku"].contains(letters) && name.contains(':') && !name.ends_with(':')
    });
    split.unwrap_or((label, ""))
}

fn is_modifiers(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| MODIFIER_LETTERS.contains(c))
}

/// Whether `event` has no modifier of `letter`'s kind.
fn is_unset(event: &EventSpec, letter: char) -> bool {
    match letter {
        'u' | 'k' | 'U' | 'K' => event.modes == Modes::Allowed,
        'p' | 'P' => event.precision.is_none(),
        'G' | 'H' => event.guests == GuestFilter::Any,
        _ => true,
    }
}

fn apply_modifiers(event: &mut EventSpec, letters: &str) -> Result<(), Refusal> {
    if let Some(other) = letters.chars().find(|c| !"ukUKpPGH".contains(*c)) {
        let cause = format!("the modifier :{other} is not supported");
        let fix = match other {
            'S' => "leave it out: `record -e A,B` reads B at each sample of A",
            _ => "use :u, :k, :p to :ppp, :P, :G or :H",
        };
        return Err(wrong(cause, fix));
    }
    event.modes = match (letters.contains(['u', 'U']), letters.contains(['k', 'K'])) {
        (true, true) => Modes::Both,
        (true, false) => Modes::User,
        (false, true) => Modes::Kernel,
        (false, false) => event.modes,
    };
    event.guests = match (letters.contains('G'), letters.contains('H')) {
        (true, false) => GuestFilter::Guest,
        (false, true) => GuestFilter::Host,
        _ => event.guests,
    };
    match letters.matches('p').count() {
        level if level > MAX_PRECISION.into() => {
            return Err(wrong("the highest precision is :ppp", "use :P for the best that there is"))
        }
        level @ 1.. if !letters.contains('P') => event.precision = Some(level as u8),
        _ => {}
    }
    Ok(())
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
    fn a_groups_modifiers_fill_in_what_a_member_leaves_open() {
        let events = parse_events(&["a:upp,b:P,{c:p,d:kH,e}:uG"]).unwrap();
        let seen = events.iter().map(|e| (&*e.label, e.modes, e.precision, e.guests));
        assert_eq!(
            Vec::from_iter(seen),
            [
                ("a:upp", Modes::User, Some(2), GuestFilter::Any),
                ("b:P", Modes::Allowed, None, GuestFilter::Any),
                ("c:puG", Modes::User, Some(1), GuestFilter::Guest),
                ("d:kH", Modes::Kernel, None, GuestFilter::Host),
                ("e:uG", Modes::User, None, GuestFilter::Guest),
            ]
        );
    }

    #[test]
    fn a_probes_name_is_kept_whole() {
        let list =
            "call:./a:keep,{call:f<a, b>(int, char*),call:m::{{closure}}},mem:0x10/8:w:u,call:u";
        let events = parse_events(&[list]).unwrap();
        assert_eq!(
            Vec::from_iter(events.iter().map(|e| (&*e.name, e.modes, e.group))),
            [
                ("call:./a:keep", Modes::Allowed, 0),
                ("call:f<a, b>(int, char*)", Modes::Allowed, 1),
                ("call:m::{{closure}}", Modes::Allowed, 1),
                ("mem:0x10/8:w", Modes::User, 0),
                ("call:u", Modes::Allowed, 0),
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
            ("cycles:uD", ":D is not supported"),
            ("cycles:pppp", "highest precision"),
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
