//! Session specs: the `.cpspec` files that say what to count, and for how long.

mod event;
mod parse;
pub(crate) mod staging;

pub use event::SpecEvent;

use crate::{json, Config, FileError, Mode};
use perfmon_abi::{EventId, Model, Refusal};
use std::path::{Path, PathBuf};

/// A spec that obeys every rule of the format, in the later spelling and with its defaults filled
/// in. The fields are named after its keys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// A label for the results.
    pub config_name: String,
    /// The model whose tables hold the events.
    pub model: Model,
    /// The events, in the file's order.
    pub events: Vec<SpecEvent>,
    /// MiB for each CPU.
    pub buffer_size_in_mb: u32,
    /// Seconds for each iteration.
    pub duration: u32,
    /// How many times to count.
    pub num_iterations: u32,
    /// How the buffer files' paths begin. If it is empty, nothing is saved.
    pub output_path_prefix: String,
    /// The path of the `.cpsession` file.
    pub session_result_spec_path: String,
    /// Where the file means something other than it may seem to, as clauses.
    pub notes: Vec<String>,
    /// The file that errors name.
    path: Option<PathBuf>,
}

impl Spec {
    /// Reads the spec at `path`. A `model` takes the place of the one that it names.
    pub fn read(path: &Path, model: Option<Model>) -> Result<Self, FileError> {
        let spec = json::read(path).and_then(|bytes| Self::parse(&bytes, model));
        Ok(Self { path: Some(path.into()), ..spec.map_err(|error| error.in_file(path))? })
    }

    /// As [`read`](Self::read), from a file's bytes.
    pub fn parse(bytes: &[u8], model: Option<Model>) -> Result<Self, FileError> {
        parse::spec(&json::parse(bytes)?, model)
    }

    /// Whether any event takes samples.
    pub fn mode(&self) -> Mode {
        Mode::of(self.events.iter().map(|event| event.rate))
    }

    /// Stages the events from the tables as the driver would on a usual CPU of the spec's model.
    /// It needs no such CPU, and no controller.
    pub fn check(&self) -> Result<(), FileError> {
        self.check_on(self.model)
    }

    /// Stages the events of the group `linux` on `controller`, since no table has them, and gives
    /// them their ids. One that this machine or this user cannot count is a note, not an error.
    #[cfg(target_os = "linux")]
    pub fn check_linux(
        &mut self,
        controller: &mut dyn perfmon_abi::extended::ExtendedController,
    ) -> Result<(), FileError> {
        let is_linux = |event: &SpecEvent| event.group == crate::Group::Linux;
        let mut resolved =
            staging::resolve(self, staging::HOST_ARCH, controller, |event, to| event.resolve(to))?;
        for (event, entry) in self.events.iter_mut().zip(&resolved).filter(|it| is_linux(it.0)) {
            (event.id, event.rate) = (entry.id(), entry.event.rate);
        }
        resolved.retain(|entry| is_linux(&entry.event));
        if let Err(why) = staging::stage_supported(self, &mut resolved, controller)? {
            self.notes.push(format!("the events of the group linux were not staged: {why}"));
        }
        self.note_unsupported(&resolved);
        Ok(())
    }

    /// Marks the events from the tables that a usual CPU of the spec's model lacks, and adds a note
    /// on them. A run counts the others.
    pub fn mark_unsupported(&mut self) {
        let lacking = self.events.iter().filter_map(|event| {
            let info = Err(perfmon_controller::usually_lacks(self.model, event.id?)?);
            Some(staging::ResolvedEvent { event: event.clone(), info, caveat: None })
        });
        self.note_unsupported(&Vec::from_iter(lacking));
    }

    fn note_unsupported(&mut self, resolved: &[staging::ResolvedEvent]) {
        for event in &mut self.events {
            if let Some(entry) = resolved.iter().find(|entry| entry.event.same_as(event)) {
                event.unsupported = entry.info.as_ref().err().map(ToString::to_string);
            }
        }
        self.notes.extend(staging::reasons(resolved));
    }

    pub(crate) fn check_on(&self, model: Model) -> Result<(), FileError> {
        let mut config = Config::new();
        for event in &self.events {
            if let Some(id) = event.id {
                config.add(id, event.rate, event.flags).map_err(|why| self.error_at(event, why))?;
            }
        }
        if config.events().is_empty() {
            return Ok(());
        }
        perfmon_controller::check_config(model, &config.slots()).map_err(|error| {
            let why = Refusal::from(error);
            match self.event(why.event) {
                Some(event) => self.error_at(event, why),
                None => FileError { path: self.path.clone(), ..FileError::new(why) },
            }
        })
    }

    /// An error about `event`, at its line of this file.
    fn error_at(&self, event: &SpecEvent, why: impl std::fmt::Display) -> FileError {
        FileError { path: self.path.clone(), ..event.error(why) }
    }

    fn event(&self, id: EventId) -> Option<&SpecEvent> {
        self.events.iter().find(|event| event.id == Some(id))
    }
}
