//! Finds a process's perf map, and asks a running JVM to write one.

use perfmon::gap::{Gap, Kind};
use procfs::process::Process;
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
