//! Writing a capture.

use super::{Failure, Log};
use crate::capture::{buffer_path, details_path};
use crate::spec::staging::ResolvedEvent;
use crate::{CapturedEvent, Details, Reader, Replacement, ResultFile, Spec};
use std::path::{Path, PathBuf};

pub struct Saver {
    prefix: PathBuf,
    result_path: PathBuf,
    result: ResultFile,
    details: Details,
}

impl Saver {
    /// `None` if the spec saves nothing. A place that cannot be written to fails now, not after
    /// the run.
    pub fn new(
        spec: &Spec,
        resolved: &[ResolvedEvent],
        cpus: u32,
        log: &mut Log,
    ) -> Result<Option<Self>, Failure> {
        if spec.output_path_prefix.is_empty() {
            if resolved.iter().any(|entry| entry.id().is_some() && entry.event.rate > 0) {
                log.warning("output_path_prefix is empty, so the samples will not be saved");
            }
            return Ok(None);
        }
        let prefix = PathBuf::from(&spec.output_path_prefix);
        let result_path = PathBuf::from(&spec.session_result_spec_path);
        let first_buffer = buffer_path(&prefix, 0, 0);
        check_writable(&first_buffer, "output_path_prefix")?;
        check_writable(&result_path, "session_result_spec_path")?;
        let directory = |path: &Path| Path::new(".").join(path).parent()?.canonicalize().ok();
        if directory(&first_buffer) != directory(&result_path) {
            let path = result_path.display();
            log.warning(format_args!("to read {path}, you will have to put it beside the buffers"));
        }
        let result = ResultFile {
            config_name: spec.config_name.clone(),
            model_name: spec.model.name().into(),
            num_iterations: 0,
            num_traces: cpus,
            output_path_prefix: spec.output_path_prefix.clone(),
        };
        let events = resolved.iter().map(captured).collect();
        let details = Details { first_ticks: None, duration: spec.duration, events };
        Ok(Some(Self { prefix, result_path, result, details }))
    }

    /// Saves the next iteration. The result file follows each one, so that a run that is
    /// interrupted leaves a capture of those that ended.
    pub fn add(&mut self, readers: &[Reader<'_>], log: &mut Log) -> Result<(), Failure> {
        let iteration = self.result.num_iterations;
        for reader in readers {
            write(&buffer_path(&self.prefix, iteration, reader.cpu()), reader.bytes(), log)?;
        }
        if iteration == 0 {
            self.details.first_ticks = readers.first().cloned().and_then(Details::first_ticks);
            let text = serde_json::to_string_pretty(&self.details).expect("its keys are text");
            write(&details_path(&self.prefix), (text + "\n").as_bytes(), log)?;
        }
        self.result.num_iterations += 1;
        write(&self.result_path, &serde_json::to_vec(&self.result).expect("its keys are text"), log)
    }
}

fn captured(entry: &ResolvedEvent) -> CapturedEvent {
    let ResolvedEvent { event, info, caveat } = entry;
    CapturedEvent {
        group_name: event.group.name().into(),
        event_name: event.name.clone(),
        id: entry.id().map(|id| id.0),
        rate: event.rate,
        flags: event.flag_names().into_iter().map(Into::into).collect(),
        unit: info.as_ref().map(|info| info.unit.clone()).unwrap_or_default(),
        scale: info.as_ref().map_or(1.0, |info| info.scale),
        unsupported: info.as_ref().err().map(ToString::to_string),
        caveat: caveat.clone(),
    }
}

/// Tries `path` for writing, and leaves it as it was.
fn check_writable(path: &Path, key: &str) -> Result<(), Failure> {
    Replacement::create(path).map(drop).map_err(|error| {
        format!("cannot write to {}: {error}; change {key}", path.display()).into()
    })
}

fn write(path: &Path, bytes: &[u8], log: &mut Log) -> Result<(), Failure> {
    log.debug(format_args!("{}: {} bytes", path.display(), bytes.len()));
    Replacement::write_whole(path, bytes)
        .map_err(|error| Failure::cannot_write(path.display(), error))
}
