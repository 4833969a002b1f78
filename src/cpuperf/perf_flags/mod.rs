//! Answers a flag of perf's or hyperfine's that cpuperf lacks, with our equivalent or the reason.

mod hyperfine;
mod measuring;
mod reading;

use crate::failure::Failure;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use std::ffi::OsString;

/// For each flag its spellings, with spaces between them, and the advice.
type Table = &'static [(&'static str, &'static str)];

/// Each command of ours, the one that its users come from, and the flags of that.
const COMMANDS: [(&str, &str, &[Table]); 7] = [
    ("stat", "perf stat", &[measuring::STAT, measuring::ALL]),
    ("record", "perf record", &[measuring::RECORD, measuring::RECORD_AND_TOP, measuring::ALL]),
    ("top", "perf top", &[measuring::TOP, measuring::RECORD_AND_TOP, measuring::ALL]),
    ("report", "perf report", &[reading::REPORT, reading::REPORT_AND_DIFF]),
    ("diff", "perf diff", &[reading::DIFF, reading::REPORT_AND_DIFF]),
    ("script", "perf script", &[reading::SCRIPT]),
    ("compare", "hyperfine", &[hyperfine::COMPARE]),
];

/// A better message than clap's, if `error` is about such a flag in `arguments`.
pub fn explain(error: &clap::Error, arguments: &[OsString]) -> Option<Failure> {
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(typed))) =
        (error.kind(), error.get(ContextKind::InvalidArg))
    else {
        return None;
    };
    let flag = typed.split('=').next()?;
    let (_, theirs, tables) =
        arguments.iter().find_map(|word| COMMANDS.iter().find(|(command, ..)| word == command))?;
    let mut rows = tables.iter().flat_map(|table| table.iter());
    let (_, advice) = rows.find(|(spellings, _)| spellings.split(' ').any(|it| it == flag))?;
    Some(Failure::usage(format!("{flag} is a flag of `{theirs}` that cpuperf lacks\n{advice}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[test]
    fn every_listed_flag_gets_its_advice_and_none_is_one_of_ours() {
        for (command, _, tables) in COMMANDS {
            for (spellings, advice) in tables.iter().flat_map(|table| table.iter()) {
                for flag in spellings.split(' ') {
                    let arguments = ["cpuperf", command, flag].map(OsString::from);
                    let error = crate::Cli::try_parse_from(&arguments).err();
                    let failure = error.and_then(|error| explain(&error, &arguments));
                    let message = failure.and_then(|failure| failure.into_parts().1);
                    assert!(message.is_some_and(|it| it.ends_with(advice)), "{command} {flag}");
                }
            }
        }
    }
}
