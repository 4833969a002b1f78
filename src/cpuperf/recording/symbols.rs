//! The options that name the addresses of a capture or a perf.data.

use crate::failure::Failure;
use cpuperf_profile::load_map::LoadMap;
use cpuperf_profile::perf_data;
use std::path::{Path, PathBuf};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Names for a perf.data or a .cpsession")]
pub struct SymbolArgs {
    /// A kernel or program and the address of its first page; may be repeated. Add :ASPACE if
    /// several address spaces ran there
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = LoadedFile::parse)]
    symbols: Vec<LoadedFile>,

    /// A log with the `module` and `mmap` lines of Fuchsia's symbolizer markup; may be repeated
    #[arg(long = "symbol-log", value_name = "FILE")]
    logs: Vec<PathBuf>,

    /// Where a perf.data's programs or a log's modules are, by build id; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,

    /// For a perf.data: a copy of /proc/kallsyms from the boot that was recorded
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    /// Whether `debug_dirs` and `kallsyms` may have another use than for this file.
    #[arg(skip)]
    is_shared: bool,

    /// Whether the machine code of a perf.data's sampled functions is wanted.
    #[arg(skip)]
    pub wants_code: bool,
}

impl SymbolArgs {
    /// For `annotate`, whose `debug_dirs` serve a recording too.
    pub fn for_code(debug_dirs: &[PathBuf], kallsyms: Option<&Path>) -> Self {
        let (debug_dirs, kallsyms) = (debug_dirs.into(), kallsyms.map(Into::into));
        Self { debug_dirs, kallsyms, is_shared: true, wants_code: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
            && self.logs.is_empty()
            && self.debug_dirs.is_empty()
            && self.kallsyms.is_none()
    }

    /// These, and more for one of two captures.
    pub fn and(&self, symbols: &[LoadedFile], logs: &[PathBuf]) -> Self {
        let (symbols, logs) = ([&self.symbols, symbols].concat(), [&self.logs, logs].concat());
        Self { symbols, logs, is_shared: true, ..self.clone() }
    }

    /// Whether a recording, which has its own names, would make these pointless.
    pub fn are_wasted_on_a_recording(&self) -> bool {
        match self.is_shared {
            true => !self.symbols.is_empty() || !self.logs.is_empty(),
            false => !self.is_empty(),
        }
    }

    pub fn for_perf(&self) -> Result<perf_data::Options, Failure> {
        if !self.symbols.is_empty() || !self.logs.is_empty() {
            return Err(Failure::usage(
                "--symbols and --symbol-log are only for a .cpsession\nA perf.data takes --debug-dir and --kallsyms.",
            ));
        }
        if let Some(missing) = self.debug_dirs.iter().find(|dir| !dir.is_dir()) {
            return Err(Failure::usage(format!("{} is not a directory", missing.display())));
        }
        let mut options = perf_data::Options::default();
        (options.debug_dirs, options.kallsyms) = (self.debug_dirs.clone(), self.kallsyms.clone());
        options.keep_code = self.wants_code;
        Ok(options)
    }

    pub fn load_map(&self) -> Result<LoadMap, Failure> {
        if self.kallsyms.is_some() && !self.is_shared {
            return Err(Failure::usage("--kallsyms is only for a perf.data\nGive --symbols."));
        }
        if self.logs.is_empty() && !self.debug_dirs.is_empty() && !self.is_shared {
            return Err(Failure::usage(
                "--debug-dir holds the modules of a log\nGive --symbol-log too.",
            ));
        }
        let mut map = LoadMap::default();
        for LoadedFile { path, address, aspace } in &self.symbols {
            map.add_file(path, *address, *aspace).map_err(Failure::usage)?;
        }
        for log in &self.logs {
            map.add_log(log, &self.debug_dirs).map_err(Failure::usage)?;
        }
        Ok(map)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoadedFile {
    path: PathBuf,
    address: Option<u64>,
    aspace: Option<u64>,
}

impl LoadedFile {
    /// `FILE`, `FILE@ADDRESS` or `FILE@ADDRESS:ASPACE`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let Some((path, place)) = text.rsplit_once('@').filter(|(_, place)| !place.contains('/'))
        else {
            if !text.contains(['/', '.']) && !std::path::Path::new(text).exists() {
                return Err(
                    "no such file; to choose functions as perf's --symbols does, give --focus",
                );
            }
            return Ok(Self { path: text.into(), address: None, aspace: None });
        };
        let number = |text: &str| {
            let digits = text.trim().to_ascii_lowercase().replace('_', "");
            let digits = digits.strip_prefix("0x").unwrap_or(&digits);
            u64::from_str_radix(digits, 16)
                .map_err(|_| "give hexadecimal, as in app@0x7f0000000000")
        };
        let (address, aspace) =
            place.split_once(':').map_or((place, None), |it| (it.0, Some(it.1)));
        Ok(Self {
            path: path.into(),
            address: Some(number(address)?),
            aspace: aspace.map(number).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_logs_and_maps_write_them() {
        let file =
            |path: &str, address, aspace| Ok(LoadedFile { path: path.into(), address, aspace });
        for text in ["a@b@0x7F000", "a@b@7f000", "a@b@ 0X7_f000 "] {
            assert_eq!(LoadedFile::parse(text), file("a@b", Some(0x7f000), None), "{text}");
        }
        assert_eq!(LoadedFile::parse("app@0x1000:0x2a"), file("app", Some(0x1000), Some(0x2a)));
        assert_eq!(LoadedFile::parse("out@2/zircon.elf"), file("out@2/zircon.elf", None, None));
        assert!(LoadedFile::parse("app@main").is_err());
    }
}
