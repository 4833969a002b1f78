//! The options that name a capture's addresses.

use crate::failure::Failure;
use cpuperf_profile::load_map::LoadMap;
use std::path::PathBuf;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Names for a .cpsession")]
pub struct SymbolArgs {
    /// A kernel or program and the address of its first page; may be repeated. Add :ASPACE if
    /// several address spaces ran there
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = LoadedFile::parse)]
    symbols: Vec<LoadedFile>,

    /// A log with the `module` and `mmap` lines of Fuchsia's symbolizer markup; may be repeated
    #[arg(long = "symbol-log", value_name = "FILE")]
    logs: Vec<PathBuf>,

    /// Where a log's modules are, by build id; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,
}

impl SymbolArgs {
    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty() && self.logs.is_empty() && self.debug_dirs.is_empty()
    }

    /// These, and more for one of two captures.
    pub fn and(&self, symbols: &[LoadedFile], logs: &[PathBuf]) -> Self {
        let (symbols, logs) = ([&self.symbols, symbols].concat(), [&self.logs, logs].concat());
        let debug_dirs = if logs.is_empty() { Vec::new() } else { self.debug_dirs.clone() };
        Self { symbols, logs, debug_dirs }
    }

    pub fn load_map(&self) -> Result<LoadMap, Failure> {
        if self.logs.is_empty() && !self.debug_dirs.is_empty() {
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
