//! Works out what version 2 states and version 1 only implies.

use crate::model::{Facts, FrameKind, Id, Library, Modes, Profile};

pub fn upgrade(profile: &mut Profile) {
    for frame in (0..profile.frames.len()).map(Id::new) {
        let library = profile.functions[profile.frames[frame].function].library;
        profile.frames.get_mut(frame).kind = match profile.libraries[library].path.as_str() {
            Library::KERNEL => FrameKind::Kernel,
            Library::JIT => FrameKind::Generated,
            Library::UNKNOWN => FrameKind::Unknown,
            _ => FrameKind::Native,
        };
    }
    upgrade_facts(&mut profile.facts);
}

fn upgrade_facts(facts: &mut Facts) {
    let is_list = |ids: &str| ids.chars().all(|it| it.is_ascii_digit() || ",- ".contains(it));
    let lists = |nouns: [&str; 2]| {
        facts
            .target
            .split_once(' ')
            .is_some_and(|(noun, ids)| nouns.contains(&noun) && is_list(ids))
    };
    facts.of_cpus = facts.target == "all CPUs" || lists(["CPU", "CPUs"]);
    facts.window = facts.of_cpus || lists(["process", "processes"]);

    let kernel_forbidden = (facts.kernel_hidden && typed_modes(&facts.events[0].name).is_none())
        || facts.notes.iter().any(|note| note.contains("from measuring the kernel"));
    let default = if kernel_forbidden { Modes::User } else { Modes::Both };
    for (index, event) in facts.events.iter_mut().enumerate() {
        event.modes = Some(match index {
            // A clock runs on in the kernel, though it may take no samples there.
            1.. if event.unit == "ns" => Modes::Both,
            _ => typed_modes(&event.name).unwrap_or(default),
        });
    }
}

/// The modes that the end of an event's label asks for.
fn typed_modes(label: &str) -> Option<Modes> {
    match label.rsplit_once([':', '/'])?.1 {
        "u" => Some(Modes::User),
        "k" => Some(Modes::Kernel),
        "uk" | "ku" => Some(Modes::Both),
        _ => None,
    }
}
