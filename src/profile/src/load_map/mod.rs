//! Which file was loaded at which address, as the user tells it for a capture that does not.

mod debug_dirs;
mod markup;

use crate::elf::Loadable;
use crate::unwind::Arch;
use debug_dirs::DebugDirs;
use perfmon::gap::{Gap, Kind};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

const MAX_LOG_BYTES: u64 = 1 << 30;
/// A longer line is read in pieces. Markup is on lines a thousandth of this.
const MAX_LINE_BYTES: u64 = 1 << 18;
const MAX_ELEMENTS: usize = 1_000_000;
const PAGE_BYTES: u64 = 4096;

/// Why a file or a log cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: String,
}

impl Error {
    fn new(path: &Path, problem: impl ToString) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }
}

/// Programs, libraries and kernels, and where they were in memory.
#[derive(Debug, Default)]
pub struct LoadMap {
    pub(crate) modules: Vec<Module>,
    pub(crate) regions: Vec<Region>,
    /// What was left out of the logs.
    pub(crate) gaps: Vec<Gap>,
    /// The place in `modules` of each file and build id. A program and its debug file are two
    /// modules, since their offsets differ.
    known: HashMap<(Option<PathBuf>, Vec<u8>), usize>,
}

#[derive(Debug)]
pub(crate) struct Module {
    /// What reports call it.
    pub name: String,
    pub build_id: Vec<u8>,
    /// `None` if no file with its build id was found.
    pub path: Option<PathBuf>,
    arch: Option<Arch>,
}

/// Executable code of one module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub load: Load,
    pub addresses: Range<u64>,
    /// The offset in the module's file of the first address.
    pub offset: u64,
    /// The one address space that has it, if that was given.
    pub aspace: Option<u64>,
    pub is_from_log: bool,
}

/// One module at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Load {
    pub module: usize,
    /// What was added to its link addresses, with wrapping.
    pub bias: u64,
}

impl LoadMap {
    /// Whether nothing was added.
    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
    }

    /// Adds the ELF file at `path`, whose first page was at `address`. With `None` or 0, it was
    /// where it is linked. If `aspace` is given, only that address space has it.
    pub fn add_file(
        &mut self,
        path: &Path,
        address: Option<u64>,
        aspace: Option<u64>,
    ) -> Result<(), Error> {
        path.metadata().map_err(|error| Error::new(path, error))?;
        let file = Loadable::read(path).filter(|file| !file.code.is_empty());
        let file =
            file.ok_or_else(|| Error::new(path, "it is not an ELF program, library or kernel"))?;
        let first_page = file.first_address / PAGE_BYTES * PAGE_BYTES;
        let bias = match address {
            None if first_page == 0 => {
                return Err(Error::new(
                    path,
                    "it can be loaded anywhere; add @ADDRESS to say where",
                ));
            }
            None | Some(0) => 0,
            Some(address) if address % PAGE_BYTES == 0 => address.wrapping_sub(first_page),
            Some(_) => {
                return Err(Error::new(
                    path,
                    "give the address of its first page, which ends in 000",
                ));
            }
        };
        let module = self.module(&path.to_string_lossy(), &file.build_id, Some((path, &file)));
        for segment in &file.code {
            let start = segment.address.wrapping_add(bias);
            let end = start.checked_add(segment.offsets.end - segment.offsets.start);
            let addresses = start..end.ok_or_else(|| Error::new(path, "it would end past 2^64"))?;
            let aspace = aspace.filter(|_| start >> 63 == 0);
            let (load, offset) = (Load { module, bias }, segment.offsets.start);
            self.regions.push(Region { load, addresses, offset, aspace, is_from_log: false });
        }
        Ok(())
    }

    /// Adds the modules that the `module` and `mmap` elements of Fuchsia's symbolizer markup place,
    /// in the log at `path`. Their files are looked for in `debug_dirs`, by build id.
    pub fn add_log(&mut self, path: &Path, debug_dirs: &[PathBuf]) -> Result<(), Error> {
        if let Some(dir) = debug_dirs.iter().find(|dir| !dir.is_dir()) {
            return Err(Error::new(dir, "it is not a directory"));
        }
        let log = File::open(path).and_then(read_log).map_err(|error| Error::new(path, error))?;
        self.gaps.extend(log.first_problem.map(|(line, problem)| {
            let place = format!("{}:{line}", path.display());
            Gap::new(Kind::UnreadableMarkup).count(log.unreadable).subject(place).cause(problem)
        }));
        let (debug_dirs, mut files) = (DebugDirs::new(debug_dirs), HashMap::new());
        for markup::Mmap { module, addresses, link_address } in log.mmaps {
            let markup::Module { name, build_id } = &log.modules[module];
            let found = files.entry(build_id).or_insert_with(|| debug_dirs.find(build_id));
            let found = found.as_ref().map(|(path, file)| (path.as_path(), file));
            let bias = addresses.start.wrapping_sub(link_address);
            let load = Load { module: self.module(name, build_id, found), bias };
            let mut add = |addresses, offset| {
                self.regions.push(Region {
                    load,
                    addresses,
                    offset,
                    aspace: None,
                    is_from_log: true,
                });
            };
            let Some((_, file)) = found else {
                add(addresses, link_address);
                continue;
            };
            // A mapping is whole pages, and may begin ahead of its segment.
            for segment in &file.code {
                let start = segment.address.wrapping_add(bias);
                let end = start.saturating_add(segment.offsets.end - segment.offsets.start);
                let shared = start.max(addresses.start)..end.min(addresses.end);
                if !shared.is_empty() {
                    add(shared.clone(), segment.offsets.start + (shared.start - start));
                }
            }
        }
        Ok(())
    }

    /// Refuses a file that was not built for the architecture with the number `captured`.
    pub(crate) fn check_arch(&self, captured: u16) -> Result<(), Error> {
        let known = [(perfmon::Arch::X64, Arch::X86_64), (perfmon::Arch::Arm64, Arch::Arm64)];
        let Some((_, arch)) = known.into_iter().find(|it| it.0.number() == captured) else {
            return Ok(());
        };
        let is_foreign = |module: &&Module| module.arch.is_some_and(|it| it != arch);
        match self.modules.iter().find(is_foreign).and_then(|module| module.path.as_ref()) {
            Some(path) => Err(Error::new(path, "it is for another architecture than the capture")),
            None => Ok(()),
        }
    }

    fn module(&mut self, name: &str, build_id: &[u8], file: Option<(&Path, &Loadable)>) -> usize {
        let (path, arch) = (file.map(|it| it.0.to_owned()), file.and_then(|it| it.1.arch));
        *self.known.entry((path.clone(), build_id.into())).or_insert_with(|| {
            self.modules.push(Module { name: name.into(), build_id: build_id.into(), path, arch });
            self.modules.len() - 1
        })
    }
}

fn read_log(file: impl Read) -> io::Result<markup::Log> {
    let mut input = BufReader::new(file.take(MAX_LOG_BYTES + 1));
    let (mut log, mut line, mut number) = (markup::Log::default(), Vec::new(), 1);
    while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        log.add_line(number, &String::from_utf8_lossy(&line));
        if log.modules.len() + log.mmaps.len() > MAX_ELEMENTS || input.get_ref().limit() == 0 {
            return Err(io::Error::other(
                "it has over 1 GiB or a million elements; keep less of it",
            ));
        }
        number += usize::from(line.ends_with(b"\n"));
        line.clear();
    }
    if log.mmaps.is_empty() {
        if let Some((line, problem)) = log.first_problem {
            return Err(io::Error::other(format!("on line {line}, {problem}")));
        }
        return Err(io::Error::other(
            "it has no {{{module:...}}} with an executable {{{mmap:...}}}; save the log as UTF-8, \
             before it is symbolized",
        ));
    }
    Ok(log)
}
