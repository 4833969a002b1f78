//! The log, and upstream's flags for it.

use super::{Failure, Flags};
use crate::text;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};

pub const FLAGS: &[&str] = &["quiet", "verbose", "severity=", "log-file="];

pub const USAGE: &str = "\
Logging:
  --quiet[=LEVEL]              Log only warnings and errors (1), only errors (2), or nothing (3)
  --verbose[=LEVEL]            Also log details, unless --quiet is given
  --severity=NAME              The least that is logged: DEBUG, INFO, WARNING, ERROR or FATAL
  --log-file=FILE              Append the log to FILE, in place of standard error
";

/// The names of the levels, from [`TRACE`] up.
const SEVERITIES: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARNING", "ERROR", "FATAL"];
const TRACE: i32 = -2;

pub struct Log {
    program: &'static str,
    threshold: i32,
    file: Option<File>,
    file_error: Option<io::Error>,
}

impl Log {
    pub fn new(program: &'static str) -> Self {
        Self { program, threshold: 0, file: None, file_error: None }
    }

    pub fn configure(&mut self, flags: &Flags) -> Result<(), Failure> {
        let level = |name| match flags.get(name) {
            None => Ok(None),
            Some("") => Ok(Some(1)),
            Some(text) => (text.parse::<u16>().map(|level| Some(i32::from(level))))
                .map_err(|_| format!("--{name}={text} is not a level; give a number from 0 to 3")),
        };
        let severity = flags.get("severity").map(|name| {
            let index = SEVERITIES.iter().position(|known| known.eq_ignore_ascii_case(name));
            index.map(|index| TRACE + index as i32).ok_or_else(|| {
                format!("--severity={name} is not a level; use one of {}", SEVERITIES.join(", "))
            })
        });
        let verbose = level("verbose")?.map(|level| -level);
        let threshold = level("quiet")?.or(verbose).or(severity.transpose()?).unwrap_or(0);
        if let Some(path) = flags.get("log-file").filter(|path| !path.is_empty()) {
            let file = File::options().append(true).create(true).open(path);
            self.file = Some(file.map_err(|error| Failure::cannot_write(path, error))?);
        }
        self.threshold = threshold;
        Ok(())
    }

    pub fn debug(&mut self, message: impl Display) {
        self.write(-1, "debug: ", &message);
    }

    pub fn info(&mut self, message: impl Display) {
        self.write(0, "", &message);
    }

    pub fn warning(&mut self, message: impl Display) {
        self.write(1, "warning: ", &message);
    }

    pub fn error(&mut self, message: impl Display) {
        self.write(2, "error: ", &message);
    }

    /// Whether every line reached the log file, if there is one.
    pub fn finish(mut self) -> bool {
        let Some(error) = self.file_error.take() else { return true };
        self.file = None;
        self.error(format_args!("cannot write to the log file: {error}"));
        false
    }

    fn write(&mut self, level: i32, label: &str, message: &dyn Display) {
        if level < self.threshold {
            return;
        }
        let line =
            format!("{}: {label}{}\n", self.program, text::for_terminal(&message.to_string()));
        match self.file.as_mut().map(|file| file.write_all(line.as_bytes())) {
            Some(Ok(())) => return,
            Some(Err(error)) => self.file_error = Some(error),
            None => {}
        }
        // If standard error cannot be written, there is nowhere to say so.
        let _ = io::stderr().write_all(line.as_bytes());
    }
}
