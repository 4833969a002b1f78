//! An event's name, taken apart. Everything that looks inside a name starts from this type.

use super::terms::{invalid, Term, Value};
use perfmon_abi::Refusal;
use std::fmt;

/// A name without modifiers: one [`NamePart`], or one for each core type, joined by `+`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventName(pub Vec<NamePart>);

/// `EVENT`, `EVENT/TERMS/` or `PMU/TERMS/`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamePart {
    /// The event or the PMU.
    pub head: String,
    /// The terms, apart from `period`.
    pub terms: Vec<Term>,
    /// The sample period that the terms ask for.
    pub period: Option<u64>,
}

impl EventName {
    /// Checks only the syntax.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let parts = if text.contains("/+") { text.split('+').collect() } else { vec![text] };
        parts.into_iter().map(NamePart::parse).collect::<Result<_, _>>().map(Self)
    }

    /// Its part, unless it has several.
    pub fn single(&self) -> Option<&NamePart> {
        self.0.first().filter(|_| self.0.len() == 1)
    }
}

impl NamePart {
    fn parse(text: &str) -> Result<Self, Refusal> {
        let Some((head, rest)) = text.trim().split_once('/') else {
            return Ok(Self { head: text.trim().into(), ..Self::default() });
        };
        let terms =
            rest.strip_suffix('/').filter(|terms| !terms.contains('/')).ok_or_else(|| {
                invalid(
                    format!("`{text}` does not end at its second /"),
                    "write pmu/term=1,term=2/",
                )
            })?;
        let mut terms = Term::list(terms)?;
        let period = match terms.iter().position(|term| term.key == "period") {
            None => None,
            Some(place) => match terms.remove(place).value {
                Value::Number(period @ 1..) => Some(period),
                _ => return Err(invalid("a period is 1 or more", "write period=100000")),
            },
        };
        Ok(Self { head: head.trim().into(), terms, period })
    }

    /// The PMU and the event, if it is `EVENT` or `PMU/EVENT/`, with no field set.
    pub fn plain(&self) -> Option<(Option<&str>, &str)> {
        match &self.terms[..] {
            [] => Some((None, &self.head)),
            [Term { key, value: Value::Absent }] => Some((Some(&self.head), key)),
            _ => None,
        }
    }
}

impl fmt::Display for EventName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(NamePart::to_string)).join("+"))
    }
}

impl fmt::Display for NamePart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.terms.iter().map(|Term { key, value }| match value {
            Value::Absent => key.clone(),
            Value::Required => format!("{key}=?"),
            Value::Number(number) => format!("{key}={number:#x}"),
        });
        let period = self.period.map(|period| format!("period={period}"));
        match Vec::from_iter(terms.chain(period)).join(",") {
            terms if terms.is_empty() => f.write_str(&self.head),
            terms => write!(f, "{}/{terms}/", self.head),
        }
    }
}
