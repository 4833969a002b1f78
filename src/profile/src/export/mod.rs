//! Writes a recording in the formats that other tools read, and as a page of its own.
//!
//! Each carries the run's summary and caveats. In each, control characters in names are written
//! as escapes such as `\u{1b}`, because the tool that reads it may print them.

mod csv;
mod firefox;
mod firefox_code;
mod firefox_waits;
mod folded;
mod html;
mod json;
mod parquet;
mod script;

pub use self::csv::csv;
pub use self::parquet::{parquet, ParquetTable};
pub use firefox::firefox;
pub use folded::folded;
pub use html::{html, html_diff, html_with_source};
pub use script::{script, ScriptField, ScriptOptions};

use crate::analysis::caveats;
use crate::model::Profile;
use perfmon::text::for_terminal;
use std::io::{self, Write};

/// Writes a gzipped pprof profile, with a sample type for the samples and one for each counter.
/// Samples are labelled with their `thread`, `process`, `tid`, `pid` and `cpu`.
pub fn pprof(profile: &Profile, out: impl Write) -> io::Result<()> {
    crate::pprof::write(profile, &remarks(profile), out)
}

/// The summary and the caveats, as lines such as `samples: 998 kept, ...` and `caveat: ...`.
pub(crate) fn remarks(profile: &Profile) -> Vec<String> {
    let machine = Some(("machine", profile.facts.machine.clone())).filter(|it| !it.1.is_empty());
    let caveats = caveats(profile).into_iter().map(|caveat| ("caveat", caveat));
    let lines = profile.facts.summary().into_iter().chain(machine).chain(caveats);
    lines.map(|(label, text)| format!("{label}: {}", for_terminal(&text))).collect()
}
