//! A directory to build and run programs in.

use crate::output;
use signal_hook::consts::{SIGHUP, SIGINT};
use signal_hook::flag::register_conditional_default;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};

const NOBODY: u32 = 65534;

/// Whether the tests run as root. This skips nothing.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A directory that every user can write to. It is removed on drop.
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    /// An empty one.
    pub fn new() -> Self {
        // Under `nohup` or `&` these are ignored, and children would inherit that. A handler is not
        // inherited.
        static HANDLED: Once = Once::new();
        HANDLED.call_once(|| {
            for signal in [SIGHUP, SIGINT] {
                register_conditional_default(signal, Arc::new(AtomicBool::new(true))).unwrap();
            }
        });
        let dir = tempfile::Builder::new().prefix("cpuperf-test-").tempdir().unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        Self(dir)
    }

    /// The directory.
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// The path of `name` inside it.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    /// Builds `tests/fixtures/workloads/<source>` with `cc -O2 -pthread` or `rustc -O`, and then `flags`.
    /// The program is named after the source, without its extension.
    pub fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let source =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/workloads").join(source);
        let program = self.join(source.file_stem().unwrap());
        let (compiler, usual): (_, &[_]) = match source.extension().and_then(OsStr::to_str) {
            Some("rs") => ("rustc", &["-O", "--edition=2021"]),
            _ => ("cc", &["-O2", "-pthread"]),
        };
        output(
            Command::new(compiler).args(usual).arg(source).arg("-o").arg(&program).args(flags),
            0,
        );
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        program
    }

    /// Runs `program` in this directory, as the current user, with no service or colour chosen.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).env_remove("CPUPERF_SOCKET").env_remove("CLICOLOR_FORCE");
        command
    }

    /// As [`command`](Self::command), but root becomes nobody. `program` is a path; it is brought
    /// here first, since the build directory may be closed to other users.
    pub fn unprivileged(&self, program: impl AsRef<Path>) -> Command {
        let program = program.as_ref();
        if !is_root() {
            return self.command(program);
        }
        let copy = self.join(program.file_name().unwrap());
        if !copy.exists() {
            // Were this process to write the copy, another test's fork could hold it open for
            // writing, and running it would fail with ETXTBSY.
            output(Command::new("install").arg("-m755").arg(program).arg(&copy), 0);
        }
        let mut command = self.command(copy);
        command.uid(NOBODY).gid(NOBODY).env("HOME", self.dir());
        command
    }
}
