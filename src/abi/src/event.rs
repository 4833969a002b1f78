//! Event ids.

use std::fmt;

/// Names an event in a config and in records: a [`Group`] in the top 5 bits, a number in the
/// other 11. One id means different things on x64 and arm64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventId(pub u16);

impl EventId {
    /// An unused slot, or a record about no particular event.
    pub const NONE: Self = Self(0);
    /// The largest number within a group.
    pub const MAX_NUMBER: u16 = 0x7ff;

    /// The id of event `number` in `group`. Only the low 11 bits of `number` are used.
    pub const fn new(group: Group, number: u16) -> Self {
        Self(((group as u16) << 11) | (number & Self::MAX_NUMBER))
    }

    /// The id's group, unless it is a reserved one.
    pub fn group(self) -> Option<Group> {
        Group::ALL.into_iter().find(|&group| group as u16 == self.0 >> 11)
    }

    /// The event's number within its group.
    pub const fn number(self) -> u16 {
        self.0 & Self::MAX_NUMBER
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The kind of counter or table that an event belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Group {
    /// Defined by the architecture, and counted on a programmable counter.
    Arch = 1,
    /// Has a counter of its own.
    Fixed = 2,
    /// Particular to one CPU model, and counted on a programmable counter.
    Model = 3,
    /// Read from a register of the package, not of a core.
    Misc = 4,
    /// Handed out by [`resolve`](crate::extended::ExtendedController::resolve), for one connection.
    Linux = 5,
}

impl Group {
    const ALL: [Self; 5] = [Self::Arch, Self::Fixed, Self::Model, Self::Misc, Self::Linux];

    /// The group's name in specs and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Arch => "arch",
            Self::Fixed => "fixed",
            Self::Model => "model",
            Self::Misc => "misc",
            Self::Linux => "linux",
        }
    }

    /// The group called `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|group| group.name().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
