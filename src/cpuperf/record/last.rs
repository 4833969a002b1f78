//! `--last`: keeps the end of a run in memory, and writes it when asked to and at the end.

use super::destination::Destination;
use crate::failure::Failure;
use crate::output::{self, Output};
use cpuperf_profile::file;
use cpuperf_profile::history::{History, Kept};
use cpuperf_profile::model::Facts;
use cpuperf_profile::record::{RecordError, Recorder};
use perfmon::text;
use perfmon_linux::launch::UserSignal;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::Duration;

pub struct Last {
    pub history: History,
    signal: UserSignal,
    is_wanted: bool,
    file: File,
    /// The thread that is writing a snapshot, so that the buffers do not fill up meanwhile.
    writer: Option<JoinHandle<bool>>,
}

#[derive(Clone)]
struct File {
    path: PathBuf,
    /// Whether it holds a snapshot of this run, which the next write must not destroy.
    has_snapshot: bool,
    quiet: bool,
}

impl Last {
    /// Call this before starting any thread.
    pub fn new(length: Duration, path: &Path, quiet: bool) -> Result<Self, Failure> {
        if path.exists() && !path.is_file() {
            let path = path.display();
            return Err(Failure::usage(format!(
                "--last may write {path} more than once; give -o a file"
            )));
        }
        let signal = UserSignal::catch()
            .map_err(|error| Failure::internal(format!("cannot listen for SIGUSR2: {error}")))?;
        let file = File { path: path.into(), has_snapshot: false, quiet };
        Ok(Self { history: History::new(length), signal, is_wanted: false, file, writer: None })
    }

    /// Takes the place of [`Recorder::flush`]. A request that comes during a write waits for it.
    pub fn flush(&mut self, recorder: &mut Recorder, is_asked: bool) -> Result<(), RecordError> {
        self.is_wanted |= self.signal.take() | is_asked;
        if !self.is_wanted || self.writer.as_ref().is_some_and(|writer| !writer.is_finished()) {
            return self.history.flush(recorder);
        }
        self.join_writer();
        self.is_wanted = false;
        let (kept, file) = (self.history.snapshot(recorder)?, self.file.clone());
        let write = move || file.write_snapshot(&kept).map_err(output::report).is_ok();
        self.writer = Some(std::thread::Builder::new().spawn(write)?);
        Ok(())
    }

    fn join_writer(&mut self) {
        let writer = self.writer.take();
        self.file.has_snapshot |= writer.is_some_and(|writer| writer.join().unwrap_or(false));
    }

    pub fn finish(
        mut self,
        recorder: Recorder,
        used: Option<(Duration, Duration)>,
    ) -> Result<(Facts, Destination), Failure> {
        self.join_writer();
        let kept = self.history.finish(recorder, used);
        self.file.write(
            &kept.map_err(|error| Failure::internal(format!("cannot go on recording: {error}")))?,
        )
    }

    /// Writes the whole segments, after a failure that ended the recording.
    pub fn salvage(mut self, failure: Failure) -> Failure {
        self.join_writer();
        let kept = self.history.kept();
        match kept.bytes() > 0 && self.file.write(kept).is_ok() {
            true => failure.and("What was kept until then has been written."),
            false => failure,
        }
    }
}

impl File {
    fn write_snapshot(&self, kept: &Kept) -> Result<(), Failure> {
        let (facts, destination) = self.write(kept)?;
        let seconds = facts.duration as f64 / 1e9;
        self.say(&format!("Wrote the last {seconds:.1} s to {destination}"));
        Ok(())
    }

    fn write(&self, kept: &Kept) -> Result<(Facts, Destination), Failure> {
        let mut destination = Destination::open(&self.path)?;
        let mut write = || {
            let profile = kept.recording()?;
            file::write(&profile, &mut destination)?;
            let earlier = self.has_snapshot.then(|| self.keep_snapshot()).transpose()?.flatten();
            destination.begin()?;
            Ok((profile.facts, earlier))
        };
        let (facts, earlier) =
            write().map_err(|error| output::cannot_write(self.path.display(), error))?;
        if let Some(earlier) = earlier {
            self.say(&format!("The previous snapshot is now {}", earlier.display()));
        }
        Ok((facts, destination))
    }

    /// Copies the snapshot to the first free name of `cpuperf.1.rec`, `cpuperf.2.rec` and so on,
    /// unless the user has taken it away.
    fn keep_snapshot(&self) -> io::Result<Option<PathBuf>> {
        let Ok(mut snapshot) = std::fs::File::open(&self.path) else { return Ok(None) };
        let extension = self.path.extension().map(|it| it.to_string_lossy());
        let extension = extension.map_or(String::new(), |it| format!(".{it}"));
        let mut number = 0;
        loop {
            number += 1;
            let path = self.path.with_extension(format!("{number}{extension}"));
            match std::fs::File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                copy => {
                    let mut copy = copy?;
                    copy.set_permissions(snapshot.metadata()?.permissions())?;
                    return io::copy(&mut snapshot, &mut copy).map(|_| Some(path));
                }
            }
        }
    }

    /// A terminal that has gone away is no reason to stop recording.
    fn say(&self, message: &str) {
        if !self.quiet {
            let _ = Output::stderr().print(|out| writeln!(out, "{}", text::for_terminal(message)));
        }
    }
}
