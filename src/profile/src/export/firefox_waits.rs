//! A `--wall` recording in the Firefox Profiler's terms.
//!
//! Its call tree weighs samples, and its graph is as high as a thread's CPU use. So a wait is a row
//! of samples that weigh milliseconds and use no CPU, and also a marker that has its stack.

use super::json::{milliseconds, object};
use crate::model::{Facts, Profile, Sample, State, WallEvents};
use perfmon::text::for_terminal;
use serde_json::{json, Value};
use std::io::{self, Write};

const MARKER: &str = "wait";
/// A long wait is cut into pieces of this share of the run, so that a range of time gets its part.
const PIECES_IN_RUN: u64 = 250;
const SHORTEST_PIECE: u64 = 1_000_000;

pub(super) fn marker_schema() -> Value {
    json!({
        "name": MARKER,
        "display": ["marker-chart", "marker-table", "timeline-overview"],
        "fields": [
            {"key": "reason", "label": "Reason", "format": "string"},
            {"key": "count", "label": "Waits", "format": "integer"},
        ],
    })
}

/// `stack` is the wait's place in the format's table of stacks.
pub(super) fn marker_data(profile: &Profile, wait: &Sample, stack: usize) -> Value {
    let reason = profile.wait_reason(wait).unwrap_or(wait.state.name());
    json!({
        "type": MARKER,
        "reason": for_terminal(reason),
        "count": wait.count,
        "cause": {"time": milliseconds(wait.time), "stack": stack},
    })
}

/// One of the format's samples, which stands for the `length` nanoseconds before `time`.
struct Piece<'a> {
    time: u64,
    length: u64,
    sample: &'a Sample,
}

/// Writes the table of one thread's `samples`.
pub(super) fn write_samples(
    out: &mut impl Write,
    facts: &Facts,
    wall: WallEvents,
    samples: &[(&Sample, &[u64])],
    stack: impl Fn(&Sample) -> usize,
) -> io::Result<()> {
    let step = (facts.duration / PIECES_IN_RUN).max(SHORTEST_PIECE);
    let (mut pieces, mut elapsed) = (Vec::new(), 0u64);
    for &(sample, weights) in samples {
        let length = weights[wall.wall_time];
        elapsed = elapsed.saturating_add(length);
        if facts.untimed || sample.state == State::Running {
            pieces.push(Piece {
                time: if facts.untimed { elapsed } else { sample.time },
                length,
                sample,
            });
            continue;
        }
        let count = length.div_ceil(step).min(PIECES_IN_RUN);
        let end = |piece: u64| (u128::from(length) * u128::from(piece) / u128::from(count)) as u64;
        pieces.extend((1..=count).map(|piece| Piece {
            time: sample.time.saturating_add(end(piece)),
            length: end(piece) - end(piece - 1),
            sample,
        }));
    }
    pieces.sort_by_key(|piece| piece.time);

    let mut last = 0;
    let steps =
        pieces.iter().map(|it| milliseconds(it.time - std::mem::replace(&mut last, it.time)));
    let microseconds =
        |it: &Piece| if it.sample.state == State::Running { it.length / 1000 } else { 0 };
    object(out, |table| {
        table.value("length", pieces.len())?;
        table.values("stack", pieces.iter().map(|piece| stack(piece.sample)))?;
        table.values("timeDeltas", steps)?;
        table.values("threadCPUDelta", pieces.iter().map(microseconds))?;
        table.value("weightType", "tracing-ms")?;
        table.values("weight", pieces.iter().map(|piece| milliseconds(piece.length)))
    })
}
