//! `--runtime-frames`: has Python, Node and the JVM name their own code.

use cpuperf_profile::runtime::Runtime;
use perfmon::gap::{Gap, Kind};
use std::env;
use std::ffi::OsString;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum RuntimeFrames {
    /// If the command is one of them, directly or by its #! line
    #[default]
    Auto,
    /// For any command, and all that it starts
    On,
    /// Never
    Off,
}

impl RuntimeFrames {
    /// Sets the variables that `command` will inherit, and says for which runtimes. Call this before
    /// starting any thread.
    pub fn set_variables(self, command: &[OsString]) -> Vec<Runtime> {
        let Some((program, arguments)) = command.split_first() else { return Vec::new() };
        let mut runtimes = match self {
            Self::Auto => Vec::from_iter(Runtime::of_command(program)),
            Self::On => Runtime::ALL.into(),
            Self::Off => Vec::new(),
        };
        runtimes.retain(|runtime| {
            let (variable, _) = runtime.setting();
            let value = runtime.value(env::var_os(variable).as_deref(), arguments);
            value.map(|value| env::set_var(variable, value)).is_some()
        });
        runtimes
    }
}

/// Says what was set for `runtimes`, if anything was.
pub fn gap(runtimes: &[Runtime]) -> Option<Gap> {
    let settings = runtimes.iter().map(|runtime| match runtime.setting() {
        (variable, value) if value.contains(' ') => format!("{variable}='{value}'"),
        (variable, value) => format!("{variable}={value}"),
    });
    let settings = Vec::from_iter(settings).join(", ");
    (!runtimes.is_empty()).then(|| Gap::new(Kind::RuntimeChanged).subject(settings))
}
