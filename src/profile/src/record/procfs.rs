//! What `/proc` knows of processes that began before the recording did.

use perfmon::buffer::{FileId, Mapping};
use rustix::time::{clock_gettime, ClockId};
use std::fs;

/// Nanoseconds on `clock`.
pub(super) fn now(clock: ClockId) -> i128 {
    let time = clock_gettime(clock);
    i128::from(time.tv_sec) * 1_000_000_000 + i128::from(time.tv_nsec)
}

/// The numbered entries of a directory: processes, or a process's threads.
pub(super) fn ids(directory: &str) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The thread's name, if it still exists.
pub(super) fn thread_name(pid: u32, tid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// The fields of `/proc/PID/stat` from the third on, which is after the name.
pub(super) fn stat(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8(stat.rsplit(|&byte| byte == b')').next()?.into()).ok()
}

/// When the process began, in nanoseconds since 1970, rounded down to a clock tick.
pub(super) fn began(pid: u32) -> Option<i128> {
    let ticks: i128 = stat(pid)?.split_whitespace().nth(19)?.parse().ok()?;
    let since_boot = ticks * 1_000_000_000 / i128::from(rustix::param::clock_ticks_per_second());
    Some(now(ClockId::Realtime) - now(ClockId::Boottime) + since_boot)
}

/// The id that the process knows itself by, which differs inside a container.
pub(super) fn own_pid(pid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NStgid:"))?;
    ids.split_whitespace().last()?.parse().ok()
}

/// The executable mappings in the text of `/proc/PID/maps`.
pub(super) fn mappings(pid: u32, maps: &[u8]) -> impl Iterator<Item = Mapping<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        text().filter(|permissions| permissions.contains('x'))?;
        let offset = hex(text()?)?;
        let (major, minor) = text()?.split_once(':')?;
        let (major, minor) = (hex(major)? as u32, hex(minor)? as u32);
        let file = FileId::Inode { major, minor, inode: text()?.parse().ok()? };
        let (start, path) = (hex(start)?, fields.next().unwrap_or_default().trim_ascii_start());
        Some(Mapping { pid, start, length: hex(end)?.checked_sub(start)?, offset, file, path })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_executable_mappings_are_read_and_paths_keep_their_spaces() {
        let maps = b"1000-2000 r--p 00000000 fe:01 77     /a b\n\
                     2000-5000 r-xp 00001000 fe:01 77     /a b\xff (deleted)\n\
                     7000-8000 rwxp 00000000 00:00 0 \n";
        let file = FileId::Inode { major: 0xfe, minor: 1, inode: 77 };
        let path = b"/a b\xff (deleted)";
        let found: Vec<_> = mappings(9, maps).collect();
        assert_eq!(
            found[0],
            Mapping { pid: 9, start: 0x2000, length: 0x3000, offset: 0x1000, file, path }
        );
        assert_eq!((found.len(), found[1].start, found[1].path), (2, 0x7000, &b""[..]));
    }
}
