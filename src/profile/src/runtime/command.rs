//! Which runtime a command starts, and how to ask it for a perf map.

use super::{is_old_python, Runtime};
use crate::regular_file::open_regular;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Linux reads no more of a `#!` line, and follows no more of them.
const MAX_LINE_BYTES: u64 = 256;
const MAX_INTERPRETERS: usize = 4;

impl Runtime {
    /// The runtime that `program` is, or that its `#!` line names. It is looked for in `PATH`.
    pub fn of_command(program: &OsStr) -> Option<Self> {
        let mut path = find(program)?;
        for _ in 0..=MAX_INTERPRETERS {
            let real = path.canonicalize().ok()?;
            match Self::of_file(&real).or(Self::of_file(&path)) {
                Some(Self::Python) if is_old_python(&real) => return None,
                Some(runtime) => return Some(runtime),
                None => path = find(&interpreter(&real)?)?,
            }
        }
        None
    }

    /// The value that its [`setting`](Self::setting)'s variable needs, given the `current` one.
    /// `None` if that, or the command's `arguments`, already say whether to write a map.
    pub fn value(self, current: Option<&OsStr>, arguments: &[OsString]) -> Option<OsString> {
        let current = current.filter(|value| !value.is_empty());
        let mut words = current.into_iter().chain(arguments.iter().map(OsString::as_os_str));
        let mut has = |part| words.any(|word| word.to_string_lossy().contains(part));
        let is_decided = match self {
            Self::Python => {
                let option =
                    |pair: &[OsString]| pair[0] == "-X" && pair[1].as_bytes().starts_with(b"perf");
                current.is_some() || has("-Xperf") || arguments.windows(2).any(option)
            }
            Self::Node => has("--perf-"),
            Self::Java => has("DumpPerfMapAtExit"),
        };
        // Of two flags the later wins, so the user's own go last.
        let parts = Vec::from_iter([self.setting().1.as_ref()].into_iter().chain(current));
        (!is_decided).then(|| parts.join(" ".as_ref()))
    }
}

fn find(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    let directories = std::env::var_os("PATH")?;
    std::env::split_paths(&directories).map(|it| it.join(program)).find(|path| path.is_file())
}

/// The program on the script's `#!` line, or the one that `env` is told there to run.
fn interpreter(script: &Path) -> Option<OsString> {
    let mut start = Vec::new();
    open_regular(script)?.take(MAX_LINE_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let program = match words.next()? {
        env if env.ends_with(b"/env") => words.find(|it| it[0] != b'-' && !it.contains(&b'='))?,
        program => program,
    };
    Some(OsStr::from_bytes(program).into())
}
