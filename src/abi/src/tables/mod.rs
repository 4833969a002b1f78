//! The event tables, a row to an event.

pub mod arm64;
pub mod goldmont;
pub mod intel;
pub mod skylake;
pub mod skylake_misc;

mod row;

pub use row::{Encoding, Event};

use crate::{EventId, Group};

type Text = &'static str;

/// Counts both threads of the core.
const ANY_THREAD: u32 = 1 << 21;

/// Counts the cycles in which the event occurs at least `threshold` times.
const fn cmask(threshold: u8) -> u32 {
    (threshold as u32) << 24
}

const fn row(group: Group, number: u16, encoding: Encoding, name: Text, about: Text) -> Event {
    Event { id: EventId::new(group, number), name, description: about, encoding }
}

const fn selector(code: u8, umask: u8, modifiers: u32) -> Encoding {
    Encoding::Intel { selector: code as u32 | ((umask as u32) << 8) | modifiers }
}

const fn fixed(number: u16, register: u8, name: Text, about: Text) -> Event {
    row(Group::Fixed, number, Encoding::Fixed { register }, name, about)
}

const fn intel_arch(number: u16, code: u8, umask: u8, name: Text, about: Text) -> Event {
    row(Group::Arch, number, selector(code, umask, 0), name, about)
}

const fn intel_model(
    number: u16,
    code: u8,
    umask: u8,
    more: u32,
    name: Text,
    about: Text,
) -> Event {
    row(Group::Model, number, selector(code, umask, more), name, about)
}

const fn arm_arch(number: u16, code: u16, name: Text, about: Text) -> Event {
    row(Group::Arch, number, Encoding::Arm { code }, name, about)
}

const fn misc_count(number: u16, name: Text, about: Text) -> Event {
    row(Group::Misc, number, Encoding::Misc { gauge: false }, name, about)
}

const fn misc_value(number: u16, name: Text, about: Text) -> Event {
    row(Group::Misc, number, Encoding::Misc { gauge: true }, name, about)
}
