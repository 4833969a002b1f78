//! The `.cpsession` file, exactly as upstream writes it. Its reader refuses any other key.

use crate::json::{self, Field};
use crate::FileError;
use serde::Serialize;

const KEYS: &[&str] =
    &["config_name", "model_name", "num_iterations", "num_traces", "output_path_prefix"];

/// More CPUs than any kernel supports.
const MAX_TRACES: u32 = 1 << 16;

/// The contents of a `.cpsession` file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ResultFile {
    /// The spec's label; may be empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub config_name: String,
    /// The model whose tables hold the events. It is empty in a capture from 2018.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model_name: String,
    /// How many times the counters ran.
    pub num_iterations: u32,
    /// How many CPUs there were.
    pub num_traces: u32,
    /// How the buffer files' paths began, on the machine that wrote them.
    pub output_path_prefix: String,
}

impl ResultFile {
    /// Reads a `.cpsession` file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, FileError> {
        let node = json::parse(bytes)?;
        let file = Field { name: "a .cpsession", node: &node };
        let keys = file.object(KEYS)?;
        let missing = |key| file.error(format!("{key} is missing; give a run's .cpsession file"));
        let count = |key, most| keys.whole(key, 1..=most)?.ok_or_else(|| missing(key));
        let prefix = "output_path_prefix";
        Ok(Self {
            config_name: keys.text("config_name")?.unwrap_or_default().into(),
            model_name: keys.text("model_name")?.unwrap_or_default().into(),
            num_iterations: count("num_iterations", u32::MAX)?,
            num_traces: count("num_traces", MAX_TRACES)?,
            output_path_prefix: keys.text(prefix)?.ok_or_else(|| missing(prefix))?.into(),
        })
    }
}
