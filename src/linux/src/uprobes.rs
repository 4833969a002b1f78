//! Uprobes that exist in tracefs for as long as this process does.
//!
//! The `uprobe` PMU needs no entry in tracefs, but cannot follow a program. Each new thread's copy
//! of the event reads the file's path again, at the address that it had in our memory, so that
//! `fork` and `pthread_create` fail with `EFAULT`.

use crate::events::{Machine, TYPE_TRACEPOINT};
use crate::perf::sys::attr::{Attr, Site};
use crate::perf::sys::mmap::Mapping;
use crate::perf::sys::{self, CounterFd};
use rustix::mm::ProtFlags;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};

/// A group's name is also the last argument of its [`REMOVER`].
const GROUP_PREFIX: &str = crate::system::HELPER_PREFIX;

/// Removes the group `$2` from the tracefs at `$1` once its input ends, which SIGKILL brings about
/// too. A probe cannot go until the kernel has closed its counters, so this keeps trying.
const REMOVER: &str = r#"exec 3<&0; trap '' HUP INT QUIT TERM; (
    read -r _ <&3; tries=0
    while [ -d "$1/events/$2" ] && [ $((tries += 1)) -le 1000 ]; do
        for probe in "$1/events/$2"/*/; do
            probe=${probe%/}; echo "-:$2/${probe##*/}" >>"$1/uprobe_events" || sleep 0.01
        done
    done ) &"#;

/// A group of uprobes, which are removed on drop, or when this process is killed.
pub struct Uprobes {
    tracefs: PathBuf,
    group: String,
    count: usize,
    /// Closing it sets [`REMOVER`] off.
    _remover: Option<ChildStdin>,
}

impl Uprobes {
    /// An empty group, if this process may make one. Call this before launching a command, or the
    /// process that removes the group would be taken for one of the command's.
    pub fn new() -> io::Result<Self> {
        let tracefs = Machine::host().tracefs().map_err(io::Error::other)?;
        File::options().append(true).open(tracefs.join("uprobe_events"))?;
        // A pid alone is not unique among containers.
        let group = format!("{GROUP_PREFIX}{}_{:x}", std::process::id(), crate::system::now());
        let mut shell = Command::new("/bin/sh")
            .args(["-c".as_ref(), REMOVER.as_ref(), "sh".as_ref(), tracefs.as_os_str()])
            .arg(&group)
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let _remover = shell.stdin.take();
        // With SIGCHLD ignored this fails, though only once the shell has ended.
        let _ = shell.wait();
        let uprobes = Self { tracefs, group, count: 0, _remover };
        uprobes.remove_abandoned();
        Ok(uprobes)
    }

    /// Makes one tracepoint that fires at each of `offsets` in `file`, and gives its name.
    pub fn add(&mut self, file: &File, offsets: &[u64]) -> io::Result<String> {
        let (group, name) = (&self.group, format!("call{}", self.count));
        self.count += 1;
        for offset in offsets {
            // The descriptor is the very file that was read, whatever its path holds or has become.
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            self.command(&format!("p:{group}/{name} {path}:{offset:#x}"))?;
        }
        let id = fs::read_to_string(self.tracefs.join(format!("events/{group}/{name}/id")))?;
        try_in_this_process(file, id.trim().parse().map_err(io::Error::other)?)?;
        Ok(format!("{group}:{name}"))
    }

    fn command(&self, line: &str) -> io::Result<()> {
        let mut list = File::options().append(true).open(self.tracefs.join("uprobe_events"))?;
        list.write_all(format!("{line}\n").as_bytes())
    }

    /// Removes the probes of runs that were killed along with their removers, as by killing a whole
    /// cgroup. The kernel keeps any that is in use, and a minute is ample to come into use.
    fn remove_abandoned(&self) {
        const MINUTE: u64 = 60_000_000_000;
        let list = fs::read_to_string(self.tracefs.join("uprobe_events")).unwrap_or_default();
        for probe in list.lines().filter_map(|line| line.split([':', ' ']).nth(1)) {
            let group = probe.strip_prefix(GROUP_PREFIX).and_then(|it| it.split_once('/'));
            let Some((pid, made)) = group.and_then(|(group, _)| group.split_once('_')) else {
                continue;
            };
            let is_old = |made: u64| crate::system::now().abs_diff(made) > MINUTE;
            if u64::from_str_radix(made, 16).is_ok_and(is_old)
                && !fs::exists(format!("/proc/{pid}")).unwrap_or(true)
            {
                let _ = self.command(&format!("-:{probe}"));
            }
        }
    }
}

impl Drop for Uprobes {
    fn drop(&mut self) {
        for number in 0..self.count {
            let _ = self.command(&format!("-:{}/call{number}", self.group));
        }
    }
}

/// The kernel cannot probe every instruction. It says so only if the file is mapped when a counter
/// is opened; in a process that maps it later, the count would silently stay 0.
fn try_in_this_process(file: &File, tracepoint: u64) -> io::Result<CounterFd> {
    let _mapped = Mapping::new(file.as_fd(), file.metadata()?.len() as usize, ProtFlags::READ)?;
    let attr = Attr::dummy().beside(TYPE_TRACEPOINT, [tracepoint, 0, 0, 0]);
    Ok(sys::open(&attr, Site::CALLER, None)?)
}
