//! Upstream's style of command line: only `--name` and `--name=value`.

use super::Failure;
use crate::json::quoted;
use perfmon_abi::suggest;
use std::ffi::OsString;

/// The flags that were given. Of a repeated one, the last counts.
pub struct Flags(Vec<(&'static str, String)>);

impl Flags {
    /// A name in `known` ends with `=` if it needs a value, which may then be the next argument.
    pub fn parse(
        args: impl Iterator<Item = OsString>,
        known: &[&'static str],
    ) -> Result<Self, Failure> {
        let mut args =
            args.map(|arg| arg.into_string().map_err(|arg| format!("{arg:?} is not UTF-8")));
        let names: Vec<_> = known.iter().map(|name| name.trim_end_matches('=')).collect();
        let mut flags = Vec::new();
        while let Some(arg) = args.next().transpose()? {
            let Some(flag) = arg.strip_prefix("--") else {
                return Err(
                    format!("{} is not a flag; try --{}FILE", quoted(&arg), known[0]).into()
                );
            };
            let (typed, value) = flag.split_once('=').map_or((flag, None), |(k, v)| (k, Some(v)));
            let Some(index) = names.iter().position(|&name| name == typed) else {
                let meant = suggest::nearest(typed, names.iter().copied()).unwrap_or("help");
                return Err(format!("--{typed} is not a flag; try --{meant}").into());
            };
            let value = match value {
                Some(value) => value.to_owned(),
                None if known[index].ends_with('=') => {
                    args.next().ok_or_else(|| format!("--{typed} needs a value, after ="))??
                }
                None => String::new(),
            };
            flags.push((names[index], value));
        }
        Ok(Self(flags))
    }

    /// The flag's value, which is empty if it was given without one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}
