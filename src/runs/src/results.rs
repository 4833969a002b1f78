//! Every run's values, which is also what `--save` writes and `--baseline` reads.

use perfmon::gap::Gap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The name of the measure of elapsed time.
pub const WALL_TIME: &str = "wall-time";
/// The name of the measure of the largest resident size.
pub const PEAK_MEMORY: &str = "peak-memory";

/// How far the memory that a child inherits may vary, with its search of `PATH` and the kernel's
/// batched accounts.
const FLOOR_MARGIN: u64 = 512 << 10;
/// The values in a file, counted by their commas before any is parsed.
const MOST_VALUES: usize = 1_500_000;
/// The quotes and opening brackets in a file, enough for 10,000 measures. A short string or list
/// takes far more room in memory than in the file, so the file's size is no bound.
const MOST_MARKS: usize = 250_000;
/// The caveats of one measure, with room for later versions to write more.
const MOST_CAVEATS: usize = 100;
const FORMAT: &str = "cpuperf-compare";
/// Adding a field does not change this.
const VERSION: u32 = 1;
/// Above any count, and far below where a square overflows.
const LARGEST_VALUE: f64 = 1e30;

/// What the commands of a comparison run under. Each can run all that those before it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shell {
    /// They are run directly.
    None,
    /// `sh -c`.
    Sh,
    /// `bash -c`.
    Bash,
}

impl Shell {
    /// The shell's program.
    pub fn program(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Sh => Some("sh"),
            Self::Bash => Some("bash"),
        }
    }
}

/// The runs of all the commands of one comparison.
#[derive(Serialize, Deserialize)]
pub struct Results {
    #[serde(flatten, skip_deserializing)]
    header: Header,
    /// What the machine is, under names for people.
    pub machine: BTreeMap<String, String>,
    /// Whether the commands ran under a shell.
    #[serde(default)]
    shell: bool,
    /// Whether that was bash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    bash: bool,
    /// There is at least one.
    pub commands: Vec<CommandResults>,
}

#[derive(Default, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

/// The runs of one command.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandResults {
    /// The command's name or, if it was given none, its text.
    pub command: String,
    /// Its text, if that is not its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_line: Option<String>,
    /// The value of each parameter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// What was measured.
    pub measures: Vec<Measure>,
    /// The processes that outlived a run, for the first run that left any. Warm-up runs count,
    /// since a daemon that one starts may do the work of the later runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_running: Option<Gap>,
}

/// An event, a metric, wall time or peak memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measure {
    /// Its name, as typed.
    pub name: String,
    /// Empty for occurrences.
    pub unit: String,
    /// One for each run, unless there is a `reason`.
    pub values: Vec<f64>,
    /// Why a run gave no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether the kernel's part is left out.
    #[serde(default)]
    pub user_only: bool,
    /// What the values miss.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

impl Results {
    /// The size of the largest file that can be saved or read.
    pub const MOST_BYTES: usize = 16 << 20;

    /// The results of `commands`, which must not be empty.
    pub fn new(
        machine: BTreeMap<String, String>,
        shell: Shell,
        commands: Vec<CommandResults>,
    ) -> Self {
        let header = Header { format: FORMAT.into(), version: VERSION };
        Self { header, machine, shell: shell != Shell::None, bash: shell == Shell::Bash, commands }
    }

    /// What the commands ran under.
    pub fn shell(&self) -> Shell {
        match (self.shell, self.bash) {
            (false, _) => Shell::None,
            (true, false) => Shell::Sh,
            (true, true) => Shell::Bash,
        }
    }

    /// The file to save, unless it would be too large for [`parse`](Self::parse).
    pub fn to_json(&self) -> Result<Vec<u8>, String> {
        let mut json = serde_json::to_vec(self).map_err(|error| error.to_string())?;
        json.push(b'\n');
        check_size(&json).map_err(|cause| format!("{cause}; use fewer runs or events"))?;
        Ok(json)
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
    pub fn reference_for(&self, command: &str) -> &CommandResults {
        self.commands.iter().find(|runs| runs.command == command).unwrap_or(&self.commands[0])
    }
}

/// Whether a file is small enough to read.
fn check_size(bytes: &[u8]) -> Result<(), String> {
    if bytes.len() > Results::MOST_BYTES {
        return Err(format!("it is larger than {} MiB", Results::MOST_BYTES >> 20));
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

impl CommandResults {
    /// Those of a command that has not run.
    pub fn new(command: &str) -> Self {
        let (command_line, parameters, measures, left_running) = Default::default();
        Self { command: command.into(), command_line, parameters, measures, left_running }
    }

    /// Discards the peak memory if any run's is near `inherited`. Linux's figure starts from what
    /// the launcher's fork held, so such a value may say nothing of the command.
    pub fn check_peak_memory(&mut self, inherited: u64) {
        let floor = (inherited + FLOOR_MARGIN) as f64;
        for memory in self.measures.iter_mut().filter(|measure| measure.name == PEAK_MEMORY) {
            if memory.values.iter().any(|&peak| peak <= floor) {
                memory.values.clear();
                memory.reason = Some(format!(
                    "a run was under {:.1} MiB, where Linux's figure may be that of cpuperf's fork",
                    floor / f64::from(1 << 20)
                ));
            }
        }
    }

    /// The first measure of this name.
    pub fn measure(&self, name: &str) -> Option<&Measure> {
        self.measures.iter().find(|measure| measure.name == name)
    }

    /// How many runs there were.
    pub fn count(&self) -> usize {
        self.measure(WALL_TIME).map_or(0, |measure| measure.values.len())
    }
}

impl Measure {
    /// One with no runs.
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
