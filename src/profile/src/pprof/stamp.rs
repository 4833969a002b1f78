//! The comment in which our own export keeps the run's facts, so that its gaps survive a round
//! trip. pprof keeps comments, and does not show those that begin with `#`.

use crate::model::{Facts, Observed};
use perfmon::gap::Gap;
use serde::{Deserialize, Serialize};
use std::fmt::Write;

const PREFIX: &str = "#cpuperf ";

#[derive(Serialize, Deserialize)]
struct Stamp {
    facts: Facts,
    // What `Facts` leaves out of its own JSON.
    observed: Observed,
    gaps: Vec<Gap>,
    estimated: Vec<u64>,
    charged: Vec<u64>,
}

/// The comment for `facts`. It is ASCII, so that no name in it can act on a terminal.
pub(super) fn comment(facts: &Facts) -> String {
    let stamp = Stamp {
        facts: facts.clone(),
        observed: facts.observed,
        gaps: facts.stored.clone(),
        estimated: facts.events.iter().map(|event| event.estimated).collect(),
        charged: facts.charged.clone(),
    };
    let mut comment = PREFIX.to_owned();
    for unit in serde_json::to_string(&stamp).expect("facts are plain data").encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => comment.push(byte.into()),
            _ => _ = write!(comment, "\\u{unit:04x}"),
        }
    }
    comment
}

/// The facts in `comment`, if it is a stamp.
pub(super) fn facts(comment: &str) -> Option<Facts> {
    let Stamp { mut facts, observed, gaps, estimated, charged } =
        serde_json::from_str(comment.strip_prefix(PREFIX)?).ok()?;
    (facts.observed, facts.stored, facts.charged) = (observed, gaps, charged);
    facts.events.iter_mut().zip(estimated).for_each(|(event, part)| event.estimated = part);
    Some(facts)
}
