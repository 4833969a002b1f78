//! The table's columns, which `docs/table.md` describes. A version only ever gains columns.

use crate::model::{Attribution, Event};
use std::fmt::Write;

pub(super) const VERSION: u64 = 1;

const TEXT: &str = "optional binary @ (STRING);";
const NUMBER: &str = "optional int64 @;";
const REAL: &str = "optional double @;";
const FLAG: &str = "optional boolean @;";
/// Spark reads no timestamp in nanoseconds.
const TIME: &str = "optional int64 @ (TIMESTAMP(MICROS,true));";
const LIST: &str =
    "required group @ (LIST) { repeated group list { required binary element (STRING); } }";
const MAP: &str = "required group @ (MAP) { repeated group key_value { \
    required binary key (STRING); required binary value (STRING); } }";
/// The second half of the map before it.
const MAP_VALUES: &str = "";

macro_rules! fields {
    ($($variant:ident $name:literal $declaration:ident,)*) => {
        /// The columns that every file has. One for each counter follows them.
        #[derive(Clone, Copy)]
        pub(super) enum Field { $($variant,)* }

        pub(super) const FIELDS: &[(&str, &str)] = &[$(($name, $declaration),)*];
    };
}

fields! {
    Version "version" NUMBER,
    Kind "kind" TEXT,
    Time "time" TIME,
    Duration "duration" NUMBER,
    Host "host" TEXT,
    LabelNames "labels" MAP,
    LabelValues "" MAP_VALUES,
    Target "target" TEXT,
    Filter "filter" TEXT,
    Cgroup "cgroup" TEXT,
    Process "process" TEXT,
    Pid "pid" NUMBER,
    Thread "thread" TEXT,
    Tid "tid" NUMBER,
    Cpu "cpu" NUMBER,
    State "state" TEXT,
    Function "function" TEXT,
    Library "library" TEXT,
    BuildId "build_id" TEXT,
    Stack "stack" LIST,
    StackLibraries "stack_libraries" LIST,
    StackBuildIds "stack_build_ids" LIST,
    CutShort "cut_short" FLAG,
    Inferred "inferred" FLAG,
    Samples "samples" NUMBER,
    Event "event" TEXT,
    Unit "unit" TEXT,
    Weight "weight" NUMBER,
    GapKind "gap" TEXT,
    GapEvent "gap_event" TEXT,
    GapAmount "gap_amount" NUMBER,
    GapUnit "gap_unit" TEXT,
    GapTotal "gap_total" NUMBER,
    GapCount "gap_count" NUMBER,
    GapText "gap_text" TEXT,
}

/// Whether `event` has a column. The total of one that has no rows is in a gap.
pub(super) fn has_column(event: &Event) -> bool {
    event.attribution != Attribution::TotalOnly
}

/// The schema, in Parquet's own notation.
pub(super) fn message(events: &[Event]) -> String {
    let mut names: Vec<String> = Vec::new();
    let mut message = String::from("message cpuperf {");
    message.extend(FIELDS.iter().map(|(name, declaration)| declaration.replace('@', name)));
    for event in events.iter().filter(|event| has_column(event)) {
        let plain = event.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase();
        let mut name = format!("counter_{plain}");
        while names.contains(&name) {
            write!(name, "_{}", names.len()).expect("a string takes any text");
        }
        message += &if event.scale == 1.0 { NUMBER } else { REAL }.replace('@', &name);
        names.push(name);
    }
    message + "}"
}
