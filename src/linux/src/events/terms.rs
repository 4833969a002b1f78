//! The terms between an event's slashes, and the bit fields that they fill.

use perfmon_abi::{Refusal, Status};

/// The words of `perf_event_attr` that choose an event.
pub(super) const WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// `key` or `key=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// In lower case.
    pub key: String,
    /// What follows the key.
    pub value: Value,
}

/// What follows a term's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The key alone: an event's name, or a field set to 1.
    Absent,
    /// `?`, which sysfs leaves to the user.
    Required,
    /// `=N`.
    Number(u64),
}

impl Term {
    /// `key` alone.
    pub fn named(key: &str) -> Self {
        Self { key: key.into(), value: Value::Absent }
    }

    /// `key=number`.
    pub fn number(key: &str, number: u64) -> Self {
        Self { key: key.into(), value: Value::Number(number) }
    }

    /// Reads a list such as `event=0x3c, edge`. Keys come out in lower case.
    pub fn list(text: &str) -> Result<Vec<Self>, Refusal> {
        let mut terms: Vec<Self> = Vec::new();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (key, value) = match item.split_once('=').map(|(k, v)| (k.trim(), v.trim())) {
                None => (item, Value::Absent),
                Some((key, "?")) => (key, Value::Required),
                Some((key, _)) if key.eq_ignore_ascii_case("name") => {
                    return Err(invalid("an event cannot be renamed", "drop its `name=`"))
                }
                Some((key, value)) => (key, Value::Number(number(value)?)),
            };
            let key = key.to_ascii_lowercase();
            if terms.iter().any(|term| term.key == key) {
                return Err(invalid(format!("`{key}` is given twice"), "keep one"));
            }
            terms.push(Self { key, value });
        }
        Ok(terms)
    }
}

/// Decimal, or hexadecimal after `0x`.
pub(super) fn number(text: &str) -> Result<u64, Refusal> {
    let parsed = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    };
    parsed.map_err(|_| {
        invalid(format!("`{text}` is not a 64-bit number"), "write it as in 60, or as in 0x3c")
    })
}

/// The config in a name such as `r1c0` or `r0x1c0`.
pub(super) fn raw(name: &str) -> Option<u64> {
    let hex = name.strip_prefix(['r', 'R'])?;
    u64::from_str_radix(hex.strip_prefix("0x").unwrap_or(hex), 16).ok()
}

pub(super) fn invalid(cause: impl Into<String>, fix: impl Into<String>) -> Refusal {
    Refusal::new(Status::INVALID_ARGS, cause).fix(fix)
}

/// Where a term's value goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Field {
    /// An index into [`WORDS`].
    pub word: usize,
    pub mask: u64,
}

impl Field {
    /// Reads a `format/` file, such as `config:0-7,32-35`.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high) = (low.parse::<u32>().ok()?, high.parse::<u32>().ok()?);
            mask |= u64::MAX.checked_shl(low)? & u64::MAX >> 63u32.checked_sub(high)?;
        }
        Some(Self { word: WORDS.iter().position(|known| *known == word)?, mask })
    }

    pub fn largest(self) -> u64 {
        u64::MAX.checked_shr(self.mask.count_zeros()).unwrap_or(0)
    }

    /// Spreads `value` over the field's bits, lowest first. `None` if it does not fit.
    pub fn place(self, value: u64) -> Option<u64> {
        let bits = (0..64).filter(|bit| self.mask >> bit & 1 == 1);
        let placed = bits.enumerate().map(|(from, to)| (value >> from & 1) << to).sum();
        (value <= self.largest()).then_some(placed)
    }
}
