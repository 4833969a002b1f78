//! CPU models, and the events that each one has.

use crate::tables::{arm64, goldmont, intel, skylake, skylake_misc, Event};
use crate::{buffer, EventId, Group};
use std::fmt;

/// An architecture that has event tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X64,
    /// 64-bit Arm.
    Arm64,
}

impl Arch {
    /// Its name in session files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X64 => "x64",
            Self::Arm64 => "arm64",
        }
    }

    /// Its number in a buffer's header.
    pub const fn number(self) -> u16 {
        match self {
            Self::X64 => buffer::arch::X64,
            Self::Arm64 => buffer::arch::ARM64,
        }
    }

    /// The event with this id on any model of the architecture, for reading a buffer whose model
    /// is not known. No two models give one id different meanings.
    pub fn event(self, id: EventId) -> Option<&'static Event> {
        Model::ALL.iter().filter(|model| model.arch() == self).find_map(|model| model.event(id))
    }
}

/// CPUs that have the same events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Model {
    /// Intel's Skylake, and the Kaby, Coffee, Comet and Cascade Lakes that share its core.
    Skylake,
    /// Intel's Goldmont.
    Goldmont,
    /// Any other Intel CPU: only the fixed and architectural events.
    Intel,
    /// Any Arm core with PMUv3.
    Arm64,
}

impl Model {
    /// Every model.
    pub const ALL: &'static [Self] = &[Self::Skylake, Self::Goldmont, Self::Intel, Self::Arm64];

    /// Its name on the command line, and in spec and session files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Skylake => "skylake",
            Self::Goldmont => "goldmont",
            Self::Intel => "intel",
            Self::Arm64 => "armv8",
        }
    }

    /// The model called `name`, in any letter case. `arm64` means `armv8`.
    pub fn from_name(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case(Arch::Arm64.name()) {
            return Some(Self::Arm64);
        }
        Self::ALL.iter().copied().find(|model| model.name().eq_ignore_ascii_case(name))
    }

    /// The model of an x86 CPU, from the numbers that `/proc/cpuinfo` shows. Only `GenuineIntel`
    /// has one: the same encodings count other things on other vendors' CPUs.
    pub fn from_x86(vendor: &str, family: u32, model: u32) -> Option<Self> {
        (vendor == "GenuineIntel").then_some(match (family, model) {
            (6, 0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => Self::Skylake,
            (6, 0x5c | 0x5f) => Self::Goldmont,
            _ => Self::Intel,
        })
    }

    /// Its architecture.
    pub const fn arch(self) -> Arch {
        match self {
            Self::Skylake | Self::Goldmont | Self::Intel => Arch::X64,
            Self::Arm64 => Arch::Arm64,
        }
    }

    /// Its events: fixed, then arch, model and misc.
    pub fn events(self) -> impl Iterator<Item = &'static Event> + Clone {
        let tables: &[&[Event]] = match self {
            Self::Skylake => &[intel::EVENTS, skylake::EVENTS, skylake_misc::EVENTS],
            Self::Goldmont => &[intel::EVENTS, goldmont::EVENTS],
            Self::Intel => &[intel::EVENTS],
            Self::Arm64 => &[arm64::EVENTS],
        };
        tables.iter().copied().flatten()
    }

    /// Its event with this id.
    pub fn event(self, id: EventId) -> Option<&'static Event> {
        self.events().find(|event| event.id == id)
    }

    /// Its event called `name`, in any letter case, in `group`.
    pub fn event_named(self, group: Group, name: &str) -> Option<&'static Event> {
        self.events().find(|event| event.group() == group && event.name.eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
