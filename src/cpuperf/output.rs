//! Where results and messages go. No write fails unnoticed.

use crate::failure::Failure;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use perfmon::{text, Replacement};
use perfmon_linux::launch::write_interruptibly;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 128 + 13;
/// How many notes are printed without `--all-notes`.
const NOTES_SHOWN: usize = 3;

static ALL_NOTES: AtomicBool = AtomicBool::new(false);

/// Applies `--all-notes` to every [`Output`].
pub fn show_all_notes(all: bool) {
    ALL_NOTES.store(all, Ordering::Relaxed);
}

enum Sink {
    Stdout,
    Stderr,
    File(Replacement),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Stdout => write_interruptibly(io::stdout().as_fd(), bytes),
            Self::Stderr => write_interruptibly(io::stderr().as_fd(), bytes),
            Self::File(replacement) => write_interruptibly(replacement.file().as_fd(), bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A buffered destination for results, of text or bytes.
pub struct Output {
    sink: BufWriter<Sink>,
    name: String,
    coloured: bool,
}

impl Output {
    /// Standard output.
    pub fn stdout() -> Self {
        let coloured = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self::new(Sink::Stdout, "standard output".into(), coloured)
    }

    /// Standard error.
    pub fn stderr() -> Self {
        let coloured = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
        Self::new(Sink::Stderr, "standard error".into(), coloured)
    }

    /// The file that `-o` named, which stays as it is until a [`print`](Self::print) succeeds;
    /// standard output for `-`; else `default`. A FIFO waits for its reader, so open it before a
    /// run blocks signals.
    pub fn open(path: Option<&Path>, default: fn() -> Self) -> Result<Self, Failure> {
        match path {
            None => Ok(default()),
            Some(path) if path == Path::new("-") => Ok(Self::stdout()),
            Some(path) => match Replacement::create(path) {
                Ok(file) => Ok(Self::file(file, path)),
                Err(error) => Err(cannot_write(path.display(), error)),
            },
        }
    }

    /// The successor of the file at `path`.
    pub fn file(file: Replacement, path: &Path) -> Self {
        Self::new(Sink::File(file), path.display().to_string(), false)
    }

    fn new(sink: Sink, name: String, coloured: bool) -> Self {
        Self { sink: BufWriter::new(sink), name, coloured }
    }

    /// Runs `print` and flushes. A closed pipe is a failure with no message.
    pub fn print(
        &mut self,
        print: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<(), Failure> {
        print(self).and_then(|()| self.commit()).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::silent(CLOSED_PIPE),
            _ => cannot_write(&self.name, error),
        })
    }

    fn commit(&mut self) -> io::Result<()> {
        self.flush()?;
        match self.sink.get_mut() {
            Sink::Stdout | Sink::Stderr => Ok(()),
            Sink::File(file) => file.commit(),
        }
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

    /// Writes the notes on a result, which must come largest first, as `gap::notes` gives them.
    /// Past the first few there is only a count, unless `--all-notes` was given.
    pub fn notes(&mut self, notes: &[impl AsRef<str>]) -> io::Result<()> {
        let shown = Self::notes_shown(notes.len());
        notes.iter().take(shown).try_for_each(|note| self.note(note.as_ref()))?;
        match notes.len().saturating_sub(shown) {
            0 => Ok(()),
            1 => self.note("1 more; --all-notes lists it."),
            more => self.note(format_args!("{more} more; --all-notes lists them.")),
        }
    }

    /// How many of `count` notes [`notes`](Self::notes) writes out.
    pub fn notes_shown(count: usize) -> usize {
        if ALL_NOTES.load(Ordering::Relaxed) {
            count
        } else {
            count.min(NOTES_SHOWN)
        }
    }

    /// Writes one remark, which is always shown. A result's list goes through [`Self::notes`].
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

pub fn cannot_write(name: impl Display, error: io::Error) -> Failure {
    let message = format!("cannot write to {name}: {error}");
    match error.kind() {
        io::ErrorKind::FileTooLarge => Failure::internal(format!("{message}; see `ulimit -f`")),
        io::ErrorKind::TimedOut => Failure::given_up(message),
        _ => Failure::internal(message),
    }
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
