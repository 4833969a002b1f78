//! The files in which a name is looked for, and where a process has them.

use crate::elf::{Origin, SymbolFile};
use crate::regular_file::open_regular;
use crate::source::live::maps;
use crate::source::{original_path, RunningMapping};
use perfmon::buffer::FileId;
use perfmon::{Refusal, Status};
use perfmon_linux::launch::find_program;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// As much of a `#!` line as Linux reads.
const SHEBANG_BYTES: u64 = 256;

/// A file that may have the name, before it is read.
#[derive(Clone)]
pub(super) struct Candidate {
    /// As its process knows it.
    pub path: PathBuf,
    /// The process that has it mapped, and that mapping.
    mapped: Option<(u32, RunningMapping)>,
}

/// An open ELF file.
pub(super) struct Module {
    pub path: PathBuf,
    pub file: File,
    pub symbols: SymbolFile,
}

impl Candidate {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), mapped: None }
    }

    /// Whether `name` is its path or its file name, or is as `libssl` and `ssl` are to `libssl.so.3`.
    pub fn answers_to(&self, name: &str) -> bool {
        let own = self.path.file_name().unwrap_or_default().to_string_lossy();
        let begins = |own: &str| {
            own.strip_prefix(name).is_some_and(|rest| {
                let is_version = |it: &str| it.starts_with(|c: char| c.is_ascii_digit());
                rest.is_empty()
                    || rest.starts_with('.')
                    || rest.strip_prefix('-').is_some_and(is_version)
            })
        };
        self.path == Path::new(name) || begins(&own) || own.strip_prefix("lib").is_some_and(begins)
    }

    pub fn open(&self) -> Result<Module, Refusal> {
        let path = &self.path;
        let root = self.mapped.as_ref().map(|(pid, _)| PathBuf::from(format!("/proc/{pid}/root")));
        let file = match (&self.mapped, &root) {
            (Some((pid, mapping)), Some(root)) => {
                let (start, end) = (mapping.start, mapping.start + mapping.length);
                let places = [
                    root.join(path.strip_prefix("/").unwrap_or(path)),
                    format!("/proc/{pid}/map_files/{start:x}-{end:x}").into(),
                    format!("/proc/{pid}/exe").into(),
                ];
                let mut files = places.iter().filter_map(|place| open_regular(place));
                files.find(|file| is_of(mapping, file, path))
            }
            _ => open_regular(path),
        };
        let unusable = |cause: &str| {
            Refusal::new(Status::NOT_FOUND, format!("{} {cause}", path.display()))
                .fix("give the path of a program or a shared library")
        };
        let file = file.ok_or_else(|| unusable("is no file that can be read"))?;
        // Debug files lie beside the file itself, and a process maps it by that path.
        let real = path.canonicalize().ok().filter(|_| root.is_none());
        let path = real.unwrap_or_else(|| path.clone());
        let origin = Origin { root: root.as_deref(), ..Origin::new(&path) };
        let symbols = file.try_clone().ok().and_then(|file| SymbolFile::read(file, &origin));
        Ok(Module { symbols: symbols.ok_or_else(|| unusable("is not an ELF file"))?, path, file })
    }
}

impl Module {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// What is added to its link addresses in a process with these `mappings`, if that has it.
    pub fn bias(&self, mappings: &[RunningMapping]) -> Option<u64> {
        let mut own = mappings.iter().filter(|mapping| is_of(mapping, &self.file, &self.path));
        own.find_map(|mapping| {
            self.symbols.code().iter().find_map(|segment| {
                let into = segment.offsets.start.checked_sub(mapping.offset)?;
                (into < mapping.length)
                    .then(|| (mapping.start + into).wrapping_sub(segment.address))
            })
        })
    }
}

/// Overlayfs and btrfs give a mapping another device than they give `stat`, so the name will do.
fn is_of(mapping: &RunningMapping, file: &File, path: &Path) -> bool {
    let (FileId::Inode { major, minor, inode }, Ok(file)) = (mapping.file, file.metadata()) else {
        return false;
    };
    file.ino() == inode
        && (file.dev() == rustix::fs::makedev(major, minor)
            || path_of(mapping).file_name() == path.file_name())
}

fn path_of(mapping: &RunningMapping) -> &Path {
    Path::new(OsStr::from_bytes(original_path(&mapping.path)))
}

/// The executable mappings of a process or a thread.
pub(super) fn mappings(pid: u32) -> std::io::Result<Vec<RunningMapping>> {
    Ok(maps::parse(&fs::read(format!("/proc/{pid}/maps"))?).collect())
}

/// The files that a running process has loaded: its program first, and its loader last.
pub(super) fn of_process(pid: u32) -> std::io::Result<Vec<Candidate>> {
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    // Linux maps each library below the one before.
    let mut files = mappings(pid)?;
    files.reverse();
    files.retain(|mapping| mapping.path.starts_with(b"/"));
    files.dedup_by_key(|mapping| mapping.path.clone());
    files.sort_by_key(|mapping| {
        let name = path_of(mapping).file_name().unwrap_or_default();
        (mapping.path[..] != *program.as_os_str().as_bytes(), name.as_bytes().starts_with(b"ld-"))
    });
    let candidate = |it| Candidate { path: path_of(&it).into(), mapped: Some((pid, it)) };
    Ok(files.into_iter().map(candidate).collect())
}

/// The program that a command's first word leads to, then the libraries that it starts with, in
/// the order in which its loader searches them.
pub(super) fn of_command(word: &OsStr) -> Vec<Candidate> {
    let Some(program) = find_program(word).map(|it| interpreter_of(&it).unwrap_or(it)) else {
        return Vec::new();
    };
    // `$ORIGIN` is where the file really is.
    let program = Candidate::at(program.canonicalize().unwrap_or(program));
    let loader = program.open().ok().and_then(|module| module.symbols.interpreter());
    let Some(loader) = loader.map(|path| PathBuf::from(OsStr::from_bytes(&path))) else {
        return vec![program];
    };
    let libraries = listed(Command::new(&loader).arg("--list").arg(&program.path));
    [program].into_iter().chain(libraries).chain([Candidate::at(loader)]).collect()
}

/// The libraries that are installed.
pub(super) fn installed() -> Vec<Candidate> {
    listed(Command::new("/sbin/ldconfig").arg("-p"))
}

/// The paths in the lines `NAME => PATH [(ADDRESS)]` that `command` prints.
fn listed(command: &mut Command) -> Vec<Candidate> {
    let output = command.output().map(|output| output.stdout).unwrap_or_default();
    let output = String::from_utf8_lossy(&output);
    let paths = output.lines().filter_map(|line| line.split_once(" => ")?.1.split(" (0x").next());
    paths.map(Candidate::at).collect()
}

/// The program that runs `script`, if that is one.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    open_regular(script)?.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let is_env = |word: &[u8]| word.ends_with(b"/env") || word[0] == b'-' || word.contains(&b'=');
    find_program(OsStr::from_bytes(words.find(|word| !is_env(word))?))
}
