//! Cgroups that a test makes for itself.

use crate::{has_root, skip};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// A group of version 2. It is removed on drop, so drop what runs in it, or is below it, first.
pub struct Cgroup {
    /// Its path in the hierarchy.
    pub path: String,
    /// Its directory.
    pub directory: PathBuf,
}

impl Cgroup {
    /// Needs `root` and `cgroups`: an empty group with a name of its own.
    pub fn new() -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let name = format!("cpuperf-test-{}-{number}", std::process::id());
        let mounts = fs::read_to_string("/proc/mounts").ok().filter(|_| has_root())?;
        let unified = mounts.lines().find(|line| line.contains(" cgroup2 "));
        let directory = (unified.filter(|_| !mounts.contains("perf_event")))
            .and_then(|line| Some(Path::new(line.split(' ').nth(1)?).join(&name)))
            .filter(|directory| fs::create_dir(directory).is_ok());
        if directory.is_none() {
            skip("cgroups", "no writable cgroup2 has perf_event");
        }
        Some(Self { path: format!("/{name}"), directory: directory? })
    }

    /// Makes a group below it.
    pub fn child(&self, name: &str) -> Self {
        let directory = self.directory.join(name);
        fs::create_dir(&directory).unwrap();
        Self { path: format!("{}/{name}", self.path), directory }
    }

    /// Its id in a scope.
    pub fn id(&self) -> u64 {
        fs::metadata(&self.directory).unwrap().ino()
    }

    /// Moves the process `pid` into it.
    pub fn add(&self, pid: u32) {
        fs::write(self.directory.join("cgroup.procs"), pid.to_string()).unwrap();
    }

    /// A line for `sh` that runs `script` in it, and waits. `script` has no single quote.
    pub fn run(&self, script: &str) -> String {
        format!("sh -c 'echo $$ >{}/cgroup.procs; {script}'", self.directory.display())
    }

    /// The CPU time that it and those below it have used, by the scheduler's own account.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(self.directory.join("cpu.stat")).unwrap();
        let usage = stat.lines().find_map(|line| line.strip_prefix("usage_usec "));
        Duration::from_micros(usage.unwrap().parse().unwrap())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A process is in its group for a moment after its parent has waited for it.
        for _ in 0..1000 {
            match fs::remove_dir(&self.directory) {
                Err(error) if error.kind() == std::io::ErrorKind::ResourceBusy => {}
                _ => return,
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
