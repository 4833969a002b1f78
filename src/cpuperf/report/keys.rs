//! The keys of `--by`.

use cpuperf_profile::analysis::{Grouping, Inlined};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    #[value(aliases = ["symbol", "sym"])]
    Function,
    #[value(alias = "tid")]
    Thread,
    #[value(alias = "pid")]
    Process,
    #[value(alias = "comm")]
    Command,
    Cgroup,
    Cpu,
    #[value(alias = "dso")]
    Library,
    #[value(alias = "srcfile")]
    File,
    #[value(alias = "srcline")]
    Line,
    #[value(aliases = ["addr", "symoff"])]
    Address,
    Wait,
    /// perf's name for the share, which is always a column and sets the order.
    #[value(hide = true)]
    Overhead,
}

impl By {
    /// The columns for the keys that were typed.
    pub fn columns(typed: &[Self]) -> Vec<Self> {
        let mut columns = Vec::new();
        for &key in typed {
            // An address means nothing without its library.
            let implied: &[Self] = match key {
                Self::Address => &[Self::Library, Self::Function, key],
                Self::Overhead => &[],
                _ => &[key],
            };
            for key in implied {
                columns.extend((!columns.contains(key)).then_some(*key));
            }
        }
        columns.extend(columns.is_empty().then_some(Self::Function));
        columns
    }

    pub fn grouping(self, inlined: Inlined) -> Grouping {
        match self {
            Self::Function | Self::Overhead => Grouping::Function(inlined),
            Self::Thread => Grouping::Thread,
            Self::Process => Grouping::Process,
            Self::Command => Grouping::Command,
            Self::Cgroup => Grouping::Cgroup,
            Self::Cpu => Grouping::Cpu,
            Self::Library => Grouping::Library,
            Self::File => Grouping::File,
            Self::Line => Grouping::Line,
            Self::Address => Grouping::Address,
            Self::Wait => Grouping::Wait,
        }
    }

    /// Its name in JSON.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self).expect("no key is skipped");
        value.get_name().into()
    }

    /// The heading of its column.
    pub fn title(self) -> String {
        if self == Self::Cpu {
            "CPU".into()
        } else {
            self.name()
        }
    }

    /// The heading of what its rows are within.
    pub fn within(self) -> &'static str {
        match self {
            Self::Function => "library",
            Self::Thread => "process",
            Self::Library => "directory",
            Self::Line => "function",
            Self::Wait => "state",
            _ => "",
        }
    }
}
