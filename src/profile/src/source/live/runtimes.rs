//! Asks a running JVM for its perf map, and removes the maps that a recording caused.

use super::{LiveHost, Origin};
use crate::regular_file::modified;
use perfmon::gap::{Gap, Kind};
use procfs::process::Process;
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A JVM that is stopped never answers.
const JCMD_PATIENCE: Duration = Duration::from_secs(20);

/// Where the perf map of the process `pid` would be: as it sees it if it still runs, and as we do.
pub(super) fn map_paths(pid: u32, process: Option<&Process>) -> Vec<PathBuf> {
    // In a container a process knows itself by another id.
    let own_pid = process.and_then(|it| it.status().ok()?.nstgid?.last().copied());
    let inside = own_pid.map(|own_pid| format!("/proc/{pid}/root/tmp/perf-{own_pid}.map"));
    inside.into_iter().chain([format!("/tmp/perf-{pid}.map")]).map(PathBuf::from).collect()
}

/// The perf maps that a recording caused. Dropping this removes them.
#[must_use = "the maps are removed at once"]
pub struct CausedMaps {
    origin: Origin,
    /// The processes whose runtimes were asked for a map before they began.
    pub(crate) pids: BTreeSet<u32>,
    /// The maps that running JVMs were asked for.
    pub(crate) paths: Vec<PathBuf>,
}

impl CausedMaps {
    pub(super) fn since(origin: Origin) -> Self {
        Self { origin, pids: BTreeSet::new(), paths: Vec::new() }
    }
}

impl Drop for CausedMaps {
    fn drop(&mut self) {
        let host = LazyCell::new(|| LiveHost::new(self.origin));
        let by_pid = self.pids.iter().flat_map(|&pid| map_paths(pid, host.directory(pid).as_ref()));
        // An older file was left by an earlier process with the same id.
        let is_ours =
            |file: Metadata| file.is_file() && modified(&file) >= self.origin.on_wall_clock();
        for path in by_pid.chain(self.paths.iter().cloned()) {
            if path.symlink_metadata().is_ok_and(is_ours) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

/// Has the JVM `process` write its map, by the `jcmd` beside its program or else that in `PATH`.
pub(super) fn ask_jvm(process: &Process) -> Result<(), Box<Gap>> {
    let pid = process.pid().to_string();
    let failed = |why: String| {
        let cause = format!("Java's methods have no names, as `jcmd {pid} Compiler.perfmap` {why}");
        Box::new(Gap::new(Kind::Caveat).cause(cause))
    };
    let status = process.status().map_err(|_| failed("came after the JVM's end".into()))?;
    let beside =
        process.exe().map(|java| java.with_file_name("jcmd")).ok().filter(|it| it.is_file());
    let mut jcmd = Command::new(beside.unwrap_or("jcmd".into()));
    // A JVM answers only its own user, and that user's program must not run with our rights.
    if status.euid != rustix::process::geteuid().as_raw() {
        jcmd.uid(status.euid)
            .gid(status.egid)
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    }
    jcmd.args([&pid, "Compiler.perfmap"]).env_remove("JAVA_TOOL_OPTIONS").current_dir("/");
    let jcmd = jcmd.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut jcmd =
        jcmd.map_err(|error| failed(format!("cannot be run: {error}; install a JDK")))?;
    let deadline = Instant::now() + JCMD_PATIENCE;
    while Instant::now() < deadline {
        match jcmd.try_wait() {
            Ok(None) => std::thread::sleep(Duration::from_millis(10)),
            Ok(Some(status)) if status.success() => return Ok(()),
            _ => return Err(failed("failed; it needs Java 17 or later".into())),
        }
    }
    let _ = jcmd.kill().and_then(|()| jcmd.wait());
    Err(failed(format!("had no answer in {JCMD_PATIENCE:?}")))
}
