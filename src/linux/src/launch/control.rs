//! perf's `--control`: commands on one pipe, and an acknowledgement of each on another.

use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

/// perf sends the string's final NUL too, and programs read all five bytes.
const ACK: &[u8] = b"ack\n\0";
/// All that a pipe holds. A short write is never split, so a read of all ends where a command does.
const PIPE_BYTES: usize = 64 << 10;

/// A command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Count from now on.
    Enable,
    /// Pause.
    Disable,
    /// Only acknowledge.
    Ping,
    /// End the run.
    Stop,
    /// Write what has been kept.
    Snapshot,
    /// Anything else, as it was written.
    Unknown(String),
}

/// The two pipes.
pub struct Control {
    commands: File,
    acks: Option<File>,
}

impl Control {
    /// Opens both for reading and writing, as perf does. So nothing waits for the other end, which
    /// may come and go.
    pub fn open(commands: &Path, acks: Option<&Path>) -> Result<Self, String> {
        let open = |path: &Path| {
            let mut options = File::options();
            options.read(true).write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
            match path.metadata().map(|it| it.file_type().is_fifo()) {
                Ok(true) => options.open(path),
                Ok(false) => Err(io::Error::other("it is not a FIFO")),
                Err(error) => Err(error),
            }
            .map_err(|error| format!("cannot open {}: {error}", path.display()))
        };
        let (commands, acks) = (open(commands)?, acks.map(open).transpose()?);
        Ok(Self { commands, acks })
    }

    /// The commands that have come. Each is to be [acknowledged](Self::acknowledge) once done.
    pub fn read(&mut self) -> Vec<Request> {
        let mut bytes = [0; PIPE_BYTES];
        let length = self.commands.read(&mut bytes).unwrap_or(0);
        parse(&String::from_utf8_lossy(&bytes[..length]))
    }

    /// Tells the sender that its command has taken effect.
    pub fn acknowledge(&mut self) {
        // The pipe is full only if nobody reads it.
        let _ = self.acks.as_mut().map(|acks| acks.write(ACK));
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }
}

/// A command ends at a line end or a NUL, or where the writer stopped.
fn parse(text: &str) -> Vec<Request> {
    let words = [
        ("enable", Request::Enable),
        ("disable", Request::Disable),
        ("ping", Request::Ping),
        ("stop", Request::Stop),
        ("snapshot", Request::Snapshot),
    ];
    let mut requests = Vec::new();
    for line in text.split(['\n', '\0']).map(str::trim) {
        // A writer that ends no command, and waits for no answer, can get several into one read.
        let (first, mut rest) = (requests.len(), line);
        while !rest.is_empty() {
            let Some((word, request)) = words.iter().find(|(word, _)| rest.starts_with(word))
            else {
                requests.truncate(first);
                requests.push(Request::Unknown(line.chars().take(64).collect()));
                break;
            };
            requests.push(request.clone());
            rest = &rest[word.len()..];
        }
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::Request::*;

    #[test]
    fn commands_end_in_any_of_the_ways_that_programs_end_them() {
        assert_eq!(
            super::parse("enable\n\0disable\0ping\r\nenable cycles\nenabledisable"),
            [Enable, Disable, Ping, Unknown("enable cycles".into()), Enable, Disable]
        );
    }
}
