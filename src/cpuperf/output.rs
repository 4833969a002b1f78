//! Where results and messages go. No write fails unnoticed.

use crate::failure::Failure;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use perfmon::text;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 128 + 13;

/// A buffered destination for results, of text or bytes.
pub struct Output {
    sink: BufWriter<Box<dyn Write>>,
    name: String,
    coloured: bool,
}

impl Output {
    /// Standard output.
    pub fn stdout() -> Self {
        let coloured = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self::new(io::stdout(), "standard output".into(), coloured)
    }

    /// Standard error.
    pub fn stderr() -> Self {
        let coloured = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
        Self::new(io::stderr(), "standard error".into(), coloured)
    }

    /// The file that `-o` named, which is emptied now; standard output for `-`; else `default`.
    pub fn open(path: Option<&Path>, default: fn() -> Self) -> Result<Self, Failure> {
        match path {
            None => Ok(default()),
            Some(path) if path == Path::new("-") => Ok(Self::stdout()),
            Some(path) => {
                let name = path.display().to_string();
                let file = File::create(path).map_err(|error| cannot_write(&name, error))?;
                Ok(Self::new(file, name, false))
            }
        }
    }

    fn new(sink: impl Write + 'static, name: String, coloured: bool) -> Self {
        Self { sink: BufWriter::new(Box::new(sink)), name, coloured }
    }

    /// Runs `print` and flushes. A closed pipe is a failure with no message.
    pub fn print(
        &mut self,
        print: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<(), Failure> {
        print(self).and_then(|()| self.flush()).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::silent(CLOSED_PIPE),
            _ => cannot_write(&self.name, error),
        })
    }

    /// `style` on a terminal, and no style elsewhere. Use it as `"{style}text{style:#}"`.
    pub fn style(&self, style: Style) -> Style {
        if self.coloured {
            style
        } else {
            Style::new()
        }
    }

    /// Writes `label: message`, with any control characters in the message made visible.
    fn labelled(&mut self, label: &str, colour: AnsiColor, message: &str) -> io::Result<()> {
        let style = self.style(colour.on_default().bold());
        write!(self, "{style}{label}:{style:#}")?;
        for (number, line) in message.lines().enumerate() {
            let indent = if number == 0 { " " } else { "  " };
            writeln!(self, "{indent}{}", text::for_terminal(line))?;
        }
        Ok(())
    }

    /// Writes a remark on the results, such as what they leave out.
    pub fn note(&mut self, message: impl Display) -> io::Result<()> {
        self.labelled("note", AnsiColor::Yellow, &message.to_string())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// Whether two names are of one file, which need not exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let same = |a: &Path, b: &Path| identity(a).is_some_and(|a| Some(a) == identity(b));
    let same_directory = || same(&a.with_file_name("."), &b.with_file_name("."));
    same(a, b) || (a.file_name() == b.file_name() && same_directory())
}

fn cannot_write(name: &str, error: io::Error) -> Failure {
    Failure::internal(format!("cannot write to {name}: {error}"))
}

/// Prints a failure's message. If that fails too, the exit status is all that is left.
pub fn error(message: String) {
    let _ = Output::stderr().print(|out| out.labelled("cpuperf", AnsiColor::Red, &message));
}

/// Prints the message of `failure`, and gives its exit status.
pub fn report(failure: Failure) -> u8 {
    let (status, message) = failure.into_parts();
    if let Some(message) = message {
        error(message);
    }
    status
}
