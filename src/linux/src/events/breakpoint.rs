//! Hardware breakpoints: `mem:ADDR[/LEN][:rwx]`.

use super::builtin::TYPE_BREAKPOINT;
use super::terms::{invalid, number};
use super::{Class, Part, ResolvedEvent};
use perfmon_abi::{Refusal, Status};
use std::fmt;

/// What a breakpoint's name begins with.
pub const MEMORY_PREFIX: &str = "mem:";
/// What the name of a function's calls begins with. A client turns it into a breakpoint or a uprobe.
pub const CALL_PREFIX: &str = "call:";

const IS_X86: bool = cfg!(any(target_arch = "x86_64", target_arch = "x86"));
/// The only length that the kernel takes for an instruction.
const INSTRUCTION_BYTES: u64 = if IS_X86 { size_of::<usize>() as u64 } else { 4 };
/// As in perf.
const DEFAULT_BYTES: u64 = 4;

/// What sets a breakpoint off, with its value as `bp_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A load.
    Read = 1,
    /// A store.
    Write = 2,
    /// Either.
    ReadWrite = 3,
    /// Running the instruction there.
    Execute = 4,
}

/// A breakpoint's name, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breakpoint<'a> {
    /// An address or, for a client to look up, a symbol.
    pub place: &'a str,
    /// How many bytes are watched, if the name says.
    pub length: Option<u64>,
    /// What is counted.
    pub trigger: Trigger,
}

impl<'a> Breakpoint<'a> {
    /// `text` is what follows [`MEMORY_PREFIX`].
    pub fn parse(text: &'a str) -> Result<Self, Refusal> {
        let is_access = |it: &str| !it.is_empty() && it.chars().all(|c| "rwxRWX".contains(c));
        let (rest, letters) = match text.rsplit_once(':') {
            Some((rest, last)) if is_access(last.trim()) && !rest.ends_with(':') => {
                (rest, last.to_ascii_lowercase())
            }
            _ => (text, "rw".into()),
        };
        let trigger = match ['r', 'w', 'x'].map(|letter| letters.contains(letter)) {
            [false, false, true] => Trigger::Execute,
            [_, _, true] => {
                let cause = "one breakpoint cannot watch both data and execution";
                return Err(invalid(cause, "write :x alone, or :w or :rw"));
            }
            [true, true, _] => Trigger::ReadWrite,
            [true, ..] => Trigger::Read,
            _ => Trigger::Write,
        };
        let (place, length) = match rest.rsplit_once('/').map(|(it, len)| (it, number(len.trim())))
        {
            Some((place, Ok(length @ (1 | 2 | 4 | 8)))) => (place, Some(length)),
            Some((_, Ok(length))) => {
                let cause = format!("a breakpoint cannot watch {length} bytes");
                return Err(invalid(cause, "give a length of 1, 2, 4 or 8"));
            }
            _ => (rest, None),
        };
        Ok(Self { place: place.trim(), length, trigger })
    }

    /// Whether its place is a symbol, which no controller looks up.
    pub fn is_symbolic(&self) -> bool {
        !self.place.starts_with(|c: char| c.is_ascii_digit()) || self.place.contains('/')
    }

    pub(super) fn event(self) -> Result<ResolvedEvent, Refusal> {
        if self.is_symbolic() {
            return Err(needs_lookup(self.place));
        }
        let address = number(self.place)?;
        let length = match self.trigger {
            Trigger::Execute => INSTRUCTION_BYTES,
            _ => self.length.unwrap_or(DEFAULT_BYTES.min(alignment(address))),
        };
        if self.trigger != Trigger::Execute && address % length != 0 {
            let cause = format!("{address:#x} is not a multiple of the length, {length}");
            return Err(invalid(cause, format!("give a length of {}", alignment(address))));
        }
        if IS_X86 && self.trigger == Trigger::Read {
            return Err(Refusal::new(Status::NOT_SUPPORTED, "x86 cannot watch reads alone")
                .fix("count :rw and :w, and subtract"));
        }
        let mut part = Part::anywhere("breakpoint", TYPE_BREAKPOINT, 0);
        part.config = [self.trigger as u64, address, length, 0];
        Ok(ResolvedEvent::perf(Class::Software, vec![part]))
    }
}

impl fmt::Display for Breakpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.length.map(|length| format!("/{length}")).unwrap_or_default();
        let access = match self.trigger {
            Trigger::Read => "r",
            Trigger::Write => "w",
            Trigger::ReadWrite => "rw",
            Trigger::Execute => "x",
        };
        write!(f, "{MEMORY_PREFIX}{}{length}:{access}", self.place)
    }
}

/// The most bytes that one breakpoint can watch at `address`.
pub fn alignment(address: u64) -> u64 {
    1 << address.trailing_zeros().min(3)
}

/// What follows `prefix` in `name`, in any letter case.
pub fn after_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then(|| rest.trim())
}

/// Whether `name` is a `call:` or a `mem:`, in which `/`, `*` and `:` have meanings of their own.
pub fn is_probe(name: &str) -> bool {
    [CALL_PREFIX, MEMORY_PREFIX].iter().any(|prefix| after_prefix(name, prefix).is_some())
}

pub(super) fn needs_lookup(symbol: &str) -> Refusal {
    invalid(
        format!("`{symbol}` is no address, and a controller looks up no symbol"),
        "use `cpuperf stat`, `record`, `top` or `compare`, or write mem:0x401136:x",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn place_length_and_access_are_told_apart() {
        for (text, place, length, trigger) in [
            ("0x1000", "0x1000", None, Trigger::ReadWrite),
            ("0x1000/8:w", "0x1000", Some(8), Trigger::Write),
            (" total / 2 : WR", "total", Some(2), Trigger::ReadWrite),
            ("./lib/2/a.so:total:r", "./lib/2/a.so:total", None, Trigger::Read),
            ("point::x", "point::x", None, Trigger::ReadWrite),
            ("x:x", "x", None, Trigger::Execute),
        ] {
            assert_eq!(Breakpoint::parse(text), Ok(Breakpoint { place, length, trigger }));
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("0x1000/3", "3 bytes"),
            ("0x1000:rwx", "both data and execution"),
            ("0x1002/4", "not a multiple"),
            ("0x1000:q", "not a 64-bit number"),
            ("/etc/passwd:root", "looks up no symbol"),
        ] {
            let refusal = Breakpoint::parse(text).and_then(Breakpoint::event).unwrap_err();
            assert!(refusal.cause.contains(cause), "{text}: {refusal}");
        }
    }
}
