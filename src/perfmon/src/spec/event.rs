//! One event of a spec.

use crate::FileError;
use perfmon_abi::protocol::EventFlags;
use perfmon_abi::{EventId, Group};
use std::fmt;

/// The flags by their names in specs, in the order in which they are shown.
pub(super) const FLAGS: [(&str, EventFlags); 5] = [
    ("os", EventFlags::OS),
    ("user", EventFlags::USER),
    ("pc", EventFlags::PC),
    ("last_branch", EventFlags::LAST_BRANCH),
    ("timebase", EventFlags::TIMEBASE),
];

/// An event that a [`Spec`](super::Spec) asks for. It displays as `group:name`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpecEvent {
    /// Its group.
    pub group: Group,
    /// Its name: as the table spells it or, in the group `linux`, as written.
    pub name: String,
    /// Its id in the model's tables. An event of the group `linux` gets one from a controller.
    pub id: Option<EventId>,
    /// Occurrences for each sample; 0 only counts.
    pub rate: u32,
    /// What to collect. A `:u` or `:k` in the name is here too.
    pub flags: EventFlags,
    /// The line of its name in the file.
    pub line: u32,
    /// Why a run would not count it, once [`Spec::mark_unsupported`](super::Spec::mark_unsupported)
    /// or a check on Linux has found that.
    pub unsupported: Option<String>,
}

impl SpecEvent {
    /// The names of its flags.
    pub fn flag_names(&self) -> Vec<&'static str> {
        FLAGS.iter().filter(|(_, flag)| self.flags.contains(*flag)).map(|&(name, _)| name).collect()
    }

    /// Whether both are one entry of a spec, though only one may have been given its id.
    pub(super) fn same_as(&self, other: &Self) -> bool {
        Self { id: other.id, ..self.clone() } == *other
    }

    /// An error about this event, at its line.
    pub(crate) fn error(&self, why: impl fmt::Display) -> FileError {
        FileError::at(self.line, format!("{self}: {why}"))
    }
}

impl fmt::Display for SpecEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.group, self.name)
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use super::*;
    use crate::linux::{parse_events, EventSpec};
    use perfmon_abi::extended::{EventInfo, ExtendedController, Modes};
    use perfmon_abi::{Refusal, Status};

    impl SpecEvent {
        /// Asks `controller` for the id of an event of the group `linux`.
        pub(crate) fn resolve(
            &self,
            controller: &mut dyn ExtendedController,
        ) -> Result<EventInfo, Refusal> {
            controller.resolve(&self.as_in_event_list()?.name)
        }

        /// Turns a `:u` or `:k` in the name into flags.
        pub(in crate::spec) fn apply_modifiers(&mut self) -> Result<(), Refusal> {
            let both = EventFlags::OS | EventFlags::USER;
            let modes = match self.as_in_event_list()?.modes {
                Modes::User => EventFlags::USER,
                Modes::Kernel => EventFlags::OS,
                Modes::Both => both,
                _ => return Ok(()),
            };
            if self.flags.intersects(both) && self.flags & both != modes {
                let cause = "the name's modifier and the flags os and user disagree";
                return Err(Refusal::new(Status::INVALID_ARGS, cause).fix("keep one or the other"));
            }
            self.flags |= modes;
            Ok(())
        }

        fn as_in_event_list(&self) -> Result<EventSpec, Refusal> {
            let [event] = parse_events(&[&self.name])?.try_into().map_err(|_| {
                Refusal::new(Status::INVALID_ARGS, "this names several events")
                    .fix("give each one an entry of its own")
            })?;
            Ok(event)
        }
    }
}
