//! The first screen of a `--wall` recording: each thread's three shares, and where they waited.

use crate::output::Output;
use crate::recording::{amount, width, write_rest, Screen};
use crate::table::separated;
use anstyle::Style;
use cpuperf_profile::analysis::{Place, ThreadTimes, Waits};
use cpuperf_profile::model::{Frame, Id, Profile, State, Thread};
use perfmon::text::percent;
use serde_json::{json, Value};
use std::io::{self, Write};

/// The lines that the second and third tables take beyond their rows.
const HEADINGS: usize = 6;
const FEWEST_ROWS: usize = 3;
/// The most columns that a path of callers takes, however wide the screen is.
const WIDEST_PATH: usize = 120;

pub fn write(
    profile: &Profile,
    waits: &Waits,
    (screen, has_limit): (&Screen, bool),
    out: &mut Output,
) -> io::Result<()> {
    let awake = Vec::from_iter(waits.threads.iter().filter(|times| !times.is_parked));
    let [threads, places, parked] = if has_limit {
        [screen.rows; 3]
    } else {
        let room = screen.rows.saturating_sub(HEADINGS);
        let [threads, parked] = [(awake.len(), room / 3), (waits.parked.len(), room / 4)]
            .map(|(rows, most)| rows.min(most.max(FEWEST_ROWS)));
        [threads, room.saturating_sub(threads + parked).max(FEWEST_ROWS + 1), parked]
    };

    let titles = ["wall-time", "running", "preempted", "blocked", "process", "thread"];
    screen.write(out, table(titles, awake.iter().take(threads).map(|times| thread_row(times))))?;
    write_rest(awake.len().saturating_sub(threads), out)?;

    let whole: f64 = awake.iter().map(|times| times.wall_time() as f64).sum();
    let rows = waits.places.iter().take(places).map(|place| {
        let (time, count) = (place.time as f64, Some(place.count).filter(|&count| count > 0));
        let count = count.map_or("-".into(), separated);
        [amount(time, "ns"), percent(time / whole), count, state(place), who(place), String::new()]
    });
    writeln!(out)?;
    let rows = table(["time", "share", "waits", "state", "thread", "where"], rows);
    screen.write_fitted(out, rows, 3, |row, room| path(profile, &waits.places[row], room))?;
    write_rest(waits.places.len().saturating_sub(places), out)?;

    if waits.parked.is_empty() {
        return Ok(());
    }
    let rows = waits.parked.iter().take(parked).map(|place| {
        let names = Some(&place.threads[0].name)
            .filter(|it| place.threads.iter().all(|other| other.name == **it));
        let names = names.cloned().unwrap_or_else(|| format!("{}, …", place.threads[0].name));
        [separated(place.threads.len()), place.reason.unwrap_or("-").into(), names, String::new()]
    });
    let count = match waits.threads.len() - awake.len() {
        1 => "1 more thread".into(),
        count => format!("{} more threads", separated(count)),
    };
    writeln!(out, "\n{count} slept throughout; --awake leaves such threads out of other views.")?;
    let rows = table(["threads", "reason", "name", "where"], rows);
    screen.write_fitted(out, rows, 3, |row, room| path(profile, &waits.parked[row], room))?;
    write_rest(waits.parked.len().saturating_sub(parked), out)
}

fn table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<Vec<(String, Style)>> {
    let rows = [titles.map(String::from)].into_iter().chain(rows);
    rows.map(|row| row.map(|text| (text, Style::new())).into()).collect()
}

fn thread_row(times: &ThreadTimes) -> [String; 6] {
    let whole = times.wall_time() as f64;
    let [running, preempted, blocked] =
        [times.running, times.preempted, times.blocked].map(|part| percent(part as f64 / whole));
    let (process, thread) = (times.thread.process_label().into(), times.thread.label().into());
    [amount(whole, "ns"), running, preempted, blocked, process, thread]
}

fn state(place: &Place) -> String {
    place.reason.unwrap_or(place.state.name()).into()
}

fn who(place: &Place) -> String {
    match place.threads[..] {
        [thread] => thread.label().into(),
        _ => format!("{} threads", separated(place.threads.len())),
    }
}

fn name(profile: &Profile, frame: Id<Frame>) -> &str {
    &profile.functions[profile.frames[frame].function].name
}

/// The program's own frame, and then as much about it as fits in `room` columns.
fn path(profile: &Profile, place: &Place, room: usize) -> String {
    let frame = &profile.frames[place.frame];
    let file = frame.file.filter(|_| frame.line > 0 && place.state == State::Blocked);
    let file = file.and_then(|file| profile.files[file].rsplit('/').next());
    let line = file.map(|file| format!(" at {file}:{}", frame.line));
    let call = place.call.map(|call| format!(", in {}", name(profile, call)));
    let callers = place.callers.iter().map(|&caller| format!(" < {}", name(profile, caller)));

    let mut text = name(profile, place.frame).to_owned();
    let mut add = |part: &str| {
        let fits = width(&text) + width(part) <= room.min(WIDEST_PATH);
        text.extend(fits.then_some(part));
        fits
    };
    line.into_iter().chain(call).for_each(|part| _ = add(&part));
    callers.take_while(|part| add(part)).for_each(drop);
    text
}

pub fn thread_json(times: &ThreadTimes) -> Value {
    let id = |id: u32| Some(id).filter(|&id| id != Thread::MERGED);
    json!({
        "name": times.thread.name,
        "tid": id(times.thread.tid),
        "process": times.thread.process,
        "pid": id(times.thread.pid),
        "wall-time": times.wall_time(),
        "running": times.running,
        "preempted": times.preempted,
        "blocked": times.blocked,
        "parked": times.is_parked,
    })
}

pub fn place_json(profile: &Profile, place: &Place, is_parked: bool) -> Value {
    let frame = &profile.frames[place.frame];
    let tids = place.threads.iter().map(|thread| thread.tid).filter(|&tid| tid != Thread::MERGED);
    json!({
        "state": place.state.name(),
        "reason": place.reason,
        "function": name(profile, place.frame),
        "file": frame.file.map(|file| &profile.files[file]),
        "line": Some(frame.line).filter(|&line| line > 0 && place.state == State::Blocked),
        "call": place.call.map(|call| name(profile, call)),
        "callers": Vec::from_iter(place.callers.iter().map(|&caller| name(profile, caller))),
        "time": place.time,
        "count": Some(place.count).filter(|&count| count > 0),
        "threads": Vec::from_iter(tids),
        "parked": is_parked,
    })
}
