//! The flags of hyperfine, for `compare`.

use super::Table;

#[rustfmt::skip]
pub const COMPARE: Table = &[
    ("-N -S --shell", "There is no shell unless a command needs one. For another, write it in the command."),
    ("-i --ignore-failure", "Append `|| true` to a command that fails by design."),
    ("-m --min-runs --max-runs", "Give -r N, or leave it out: the number of runs follows their length and noise."),
    ("--export-markdown --export-json --export-csv --export-asciidoc --export-orgmode", "Give --markdown, --json or --csv, with -o FILE. --save FILE keeps every run's values."),
    ("--input", "Redirect it in the command, as in './app < input'."),
    ("--reference --sort", "The first command is the one that the others are compared with."),
    ("-u --time-unit --style", "The table chooses its units, and --json and --csv have nanoseconds."),
    ("-C --conclude", "--prepare runs between runs, and --cleanup after the last."),
];
