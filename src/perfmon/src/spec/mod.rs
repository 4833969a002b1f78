//! Session specs: the `.cpspec` files that say what to count, and for how long.

mod event;
mod parse;

pub use event::SpecEvent;

use crate::{json, Config, FileError, Mode};
use perfmon_abi::{EventId, Model, Refusal};
use std::path::Path;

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
}

impl Spec {
    /// Reads the spec at `path`. A `model` takes the place of the one that it names.
    pub fn read(path: &Path, model: Option<Model>) -> Result<Self, FileError> {
        json::read(path).and_then(|bytes| Self::parse(&bytes, model)).map_err(|e| e.in_file(path))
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

    pub(crate) fn check_on(&self, model: Model) -> Result<(), FileError> {
        let mut config = Config::new();
        for event in &self.events {
            if let Some(id) = event.id {
                config.add(id, event.rate, event.flags).map_err(|why| event.error(why))?;
            }
        }
        if config.events().is_empty() {
            return Ok(());
        }
        perfmon_controller::check_config(model, &config.slots()).map_err(|error| {
            let why = Refusal::from(error);
            match self.event(why.event) {
                Some(event) => event.error(why),
                None => FileError::new(why),
            }
        })
    }

    fn event(&self, id: EventId) -> Option<&SpecEvent> {
        self.events.iter().find(|event| event.id == Some(id))
    }
}
