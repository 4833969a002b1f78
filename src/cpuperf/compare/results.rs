//! Every run's values, which is also what `--save` writes and `--baseline` reads.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const WALL_TIME: &str = "wall-time";
pub const PEAK_MEMORY: &str = "peak-memory";

pub const MOST_BYTES: usize = 16 << 20;
/// They are counted by their commas, before any is read.
const MOST_VALUES: usize = 1_500_000;
/// Of quotes and opening brackets. A short string or list takes far more room in memory than in
/// the file, so the file's size is no bound. This has room for 10,000 measures.
const MOST_MARKS: usize = 250_000;
/// Of one measure, with room for later versions to write more.
const MOST_CAVEATS: usize = 100;
const FORMAT: &str = "cpuperf-compare";
/// Adding a field does not change this.
const VERSION: u32 = 1;
/// Above any count, and far below where a square overflows.
const LARGEST_VALUE: f64 = 1e30;

#[derive(Serialize, Deserialize)]
pub struct Results {
    #[serde(flatten, skip_deserializing)]
    header: Header,
    /// What the machine is, under names for people.
    pub machine: BTreeMap<String, String>,
    /// Whether the commands ran under `sh -c`.
    #[serde(default)]
    pub shell: bool,
    /// There is at least one.
    pub commands: Vec<Runs>,
}

#[derive(Default, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

/// The runs of one command.
#[derive(Serialize, Deserialize)]
pub struct Runs {
    pub command: String,
    pub measures: Vec<Measure>,
}

/// An event, a metric, wall time or peak memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measure {
    pub name: String,
    pub unit: String,
    /// One for each run, unless there is a `reason`.
    pub values: Vec<f64>,
    /// Why a run gave no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether the kernel's part is left out.
    #[serde(default)]
    pub user_only: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

impl Results {
    pub fn new(machine: BTreeMap<String, String>, shell: bool, commands: Vec<Runs>) -> Self {
        let header = Header { format: FORMAT.into(), version: VERSION };
        Self { header, machine, shell, commands }
    }

    /// Reads a saved file. An error gives the cause and the fix.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        const FIX: &str = "give a file that `cpuperf compare --save` wrote";
        check_size(bytes).map_err(|cause| format!("{cause}; {FIX}"))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let malformed = |error| format!("{error}; {FIX}");
        let header: Header = serde_json::from_slice(bytes).map_err(malformed)?;
        match (&*header.format, header.version) {
            (FORMAT, VERSION) => {}
            (FORMAT, other) => return Err(format!("it has version {other}; use a newer cpuperf")),
            _ => return Err(format!("its format is not {FORMAT}; {FIX}")),
        }
        let results = Self { header, ..serde_json::from_slice(bytes).map_err(malformed)? };
        let measures = results.commands.iter().flat_map(|runs| &runs.measures);
        if measures.clone().any(|it| it.caveats.len() > MOST_CAVEATS) {
            return Err(format!("a measure has more than {MOST_CAVEATS} caveats; {FIX}"));
        }
        if measures.flat_map(|it| &it.values).any(|value| value.abs() > LARGEST_VALUE) {
            return Err(format!("it has a value beyond {LARGEST_VALUE:e}; {FIX}"));
        }
        if results.commands.is_empty() {
            return Err(format!("it has no commands; {FIX}"));
        }
        Ok(results)
    }

    /// What `command` is compared with: its own earlier runs, or else the first command's.
    pub fn reference_for(&self, command: &str) -> &Runs {
        self.commands.iter().find(|runs| runs.command == command).unwrap_or(&self.commands[0])
    }
}

/// Whether a file is small enough to read.
pub fn check_size(bytes: &[u8]) -> Result<(), String> {
    if bytes.len() > MOST_BYTES {
        return Err(format!("it is larger than {} MiB", MOST_BYTES >> 20));
    }
    let more_than = |most, of: &[u8]| bytes.iter().filter(|it| of.contains(it)).nth(most).is_some();
    if more_than(MOST_MARKS, b"\"[{") {
        return Err(format!("it has more than {MOST_MARKS} quotes and opening brackets"));
    }
    if more_than(MOST_VALUES, b",") {
        return Err(format!("it has more than {MOST_VALUES} values"));
    }
    Ok(())
}

impl Runs {
    pub fn measure(&self, name: &str) -> Option<&Measure> {
        self.measures.iter().find(|measure| measure.name == name)
    }

    /// How many there were.
    pub fn count(&self) -> usize {
        self.measure(WALL_TIME).map_or(0, |measure| measure.values.len())
    }
}

impl Measure {
    pub fn new(name: &str, unit: &str) -> Self {
        Self { name: name.into(), unit: unit.into(), ..Self::default() }
    }

    /// Adds a run.
    pub fn add(&mut self, value: Result<f64, String>, caveats: impl IntoIterator<Item = String>) {
        /// A caveat may hold figures, and so differ in every run.
        const CAVEATS_KEPT: usize = 4;
        match value {
            Ok(value) => self.values.push(value),
            Err(reason) => self.reason = Some(reason),
        }
        for caveat in caveats {
            if self.caveats.len() < CAVEATS_KEPT && !self.caveats.contains(&caveat) {
                self.caveats.push(caveat);
            }
        }
    }
}
