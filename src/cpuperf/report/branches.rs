//! The table of the hottest branches.

use crate::output::Output;
use crate::recording::Screen;
use crate::table::separated;
use anstyle::Style;
use cpuperf_profile::analysis::HotBranch;
use cpuperf_profile::model::{Frame, Id, Profile};
use perfmon::text::percent;
use serde_json::{json, Value};
use std::io;

pub fn write_table(
    profile: &Profile,
    branches: &[HotBranch],
    screen: &Screen,
    out: &mut Output,
) -> io::Result<()> {
    let all: u64 = branches.iter().map(|branch| branch.taken).sum();
    let row = |branch: &HotBranch| {
        let library = profile.functions[profile.frames[branch.from].function].library;
        [
            percent(branch.taken as f64 / all as f64),
            separated(branch.taken),
            branch.miss_rate().map_or("-".into(), percent),
            profile.libraries[library].name().into(),
            format!("{} -> {}", place(profile, branch.from), place(profile, branch.to)),
        ]
    };
    let titles = ["share", "taken", "mispredicted", "library", "from -> to"].map(String::from);
    let rows = [titles].into_iter().chain(branches.iter().take(screen.rows).map(row));
    screen.write(out, rows.map(|row| row.map(|text| (text, Style::new())).into()).collect())
}

/// A function with its line and address, since one line may hold several branches.
fn place(profile: &Profile, frame: Id<Frame>) -> String {
    let frame = &profile.frames[frame];
    let name = &profile.functions[frame.function].name;
    let file = frame.file.and_then(|file| profile.files[file].rsplit('/').next());
    let line = file.map(|file| format!(" {file}:{}", frame.line)).unwrap_or_default();
    // Code with no name has its address as its name.
    let address = frame.address.filter(|_| !name.contains("0x"));
    format!("{name}{line}{}", address.map(|it| format!(" ({it:#x})")).unwrap_or_default())
}

pub fn json(profile: &Profile, branch: &HotBranch) -> Value {
    let end = |frame: Id<Frame>| {
        let frame = &profile.frames[frame];
        let function = &profile.functions[frame.function];
        json!({
            "name": function.name,
            "library": profile.libraries[function.library].name(),
            // As text, because many readers of JSON round numbers to 53 bits.
            "address": frame.address.map(|address| format!("{address:#x}")),
            "file": frame.file.map(|file| &profile.files[file]),
            "line": Some(frame.line).filter(|&line| line > 0),
        })
    };
    json!({
        "from": end(branch.from),
        "to": end(branch.to),
        "taken": branch.taken,
        "mispredicted": (branch.judged > 0).then_some(branch.mispredicted),
    })
}
