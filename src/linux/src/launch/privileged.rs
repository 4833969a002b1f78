//! Programs that Linux will not let anyone follow.
//!
//! When `exec` changes a process's credentials, or loads a file that it may not read, the kernel
//! removes its counters. They then read as the few microseconds before that, with no error.

use perfmon_abi::{Refusal, Status};
use rustix::fs::{self, Access, Mode, StatVfsMountFlags};
use rustix::process::{getegid, geteuid};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Why counters on a command would not outlive its `exec` of `program`, if they would not.
pub fn obstacle(program: &OsStr) -> Option<Refusal> {
    let path = find_program(program)?;
    let what = privilege(&path)?;
    let cause = format!("{} {what}, so Linux removes its counters", path.display());
    let fix =
        "run cpuperf with the rights that the program would get, or measure whole CPUs with -a";
    Some(Refusal::new(Status::ACCESS_DENIED, cause).fix(fix))
}

/// The file that `execvp` will choose.
pub fn find_program(program: &OsStr) -> Option<PathBuf> {
    let runs = |path: &PathBuf| fs::access(path, Access::EXEC_OK).is_ok() && path.is_file();
    if program.as_bytes().contains(&b'/') {
        return Some(program.into()).filter(runs);
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(program)).find(runs)
}

fn privilege(path: &Path) -> Option<&'static str> {
    let mut file = match File::open(path) {
        Ok(file) => file,
        Err(error) => {
            return (error.kind() == ErrorKind::PermissionDenied).then_some("is unreadable")
        }
    };
    let stat = fs::fstat(&file).ok()?;
    let mode = Mode::from_raw_mode(stat.st_mode);
    let what = if mode.contains(Mode::SUID) && stat.st_uid != geteuid().as_raw() {
        "is setuid"
    } else if mode.contains(Mode::SGID | Mode::XGRP) && stat.st_gid != getegid().as_raw() {
        "is setgid"
    } else if !geteuid().is_root()
        && fs::fgetxattr(&file, "security.capability", &mut [0; 32]).is_ok()
    {
        "has file capabilities"
    } else {
        return None;
    };
    let mut start = [0; 2];
    let is_script = file.read_exact(&mut start).is_ok() && start == *b"#!";
    let is_ignored = is_script
        || fs::fstatvfs(&file).ok()?.f_flag.contains(StatVfsMountFlags::NOSUID)
        || rustix::thread::no_new_privs().ok()?;
    (!is_ignored).then_some(what)
}
