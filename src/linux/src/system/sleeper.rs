//! Reads a sleeping thread's stack, without stopping or signalling it.

#![allow(unsafe_code)]

use perfmon_abi::buffer::{SleepReason, Sleeper};
use std::{fs, io};

/// Reads the thread `tid`, with as much of its stack as fits in `copy`. `None` if it is awake or gone.
///
/// Nothing stops the thread from waking meanwhile. Only its switch records can show that it did not.
pub fn read_sleeper(pid: u32, tid: u32, copy: &mut [u8]) -> Option<Sleeper<'_>> {
    let (reason, Entry { pc, sp, argument, .. }, length) = match read(pid, tid, copy) {
        Ok(found) => found?,
        // An ending thread's files turn into root's.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && has_memory(pid, tid) => {
            (SleepReason::Forbidden, Entry::default(), 0)
        }
        Err(_) => return None,
    };
    let (read_until, stack) = (super::now(), &copy[..length]);
    Some(Sleeper { pid, tid, read_until, reason, pc, sp, argument, stack })
}

/// How a thread entered the kernel.
#[derive(Debug, Default, PartialEq)]
struct Entry {
    call: Option<u32>,
    argument: u64,
    sp: u64,
    pc: u64,
}

fn read(pid: u32, tid: u32, copy: &mut [u8]) -> io::Result<Option<(SleepReason, Entry, usize)>> {
    let file = |name: &str| fs::read(format!("/proc/{pid}/task/{tid}/{name}"));
    let entry = parse_syscall(&String::from_utf8_lossy(&file("syscall")?));
    let Some(entry @ Entry { call, sp, pc, .. }) = entry else { return Ok(None) };
    let reason = match (state(&file("stat")?), call) {
        (Some(b'T' | b't'), _) => SleepReason::Stopped,
        // A kernel thread is in no call, and a 32-bit program numbers its calls differently.
        _ if pc == 0 || !is_native(sp) => SleepReason::Unknown,
        (_, Some(number)) => SleepReason::SystemCall(number),
        // Outside a system call, only a fault leads to an uninterruptible sleep.
        (Some(b'D'), None) => SleepReason::PageFault,
        _ if file("wchan").is_ok_and(|it| it.ends_with(b"fault")) => SleepReason::PageFault,
        _ => SleepReason::Unknown,
    };
    let length = if pc != 0 && is_native(sp) { read_memory(tid, sp, copy)? } else { 0 };
    Ok(Some((reason, entry, length)))
}

fn is_native(sp: u64) -> bool {
    (sp >> 32 != 0) == cfg!(target_pointer_width = "64")
}

fn has_memory(pid: u32, tid: u32) -> bool {
    fs::read(format!("/proc/{pid}/task/{tid}/statm")).is_ok_and(|sizes| !sizes.starts_with(b"0 "))
}

/// The line is `running`, or `-1 SP PC` outside a call, or the call's number and six arguments
/// before the same two.
fn parse_syscall(line: &str) -> Option<Entry> {
    let mut words = line.split_ascii_whitespace();
    let number: i64 = words.next()?.parse().ok()?;
    let mut values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (pc, sp) = (values.next_back()??, values.next_back()??);
    Some(Entry {
        call: number.try_into().ok(),
        argument: values.next().unwrap_or(Some(0))?,
        sp,
        pc,
    })
}

/// The letter that follows the thread's name, which may itself hold brackets.
fn state(stat: &[u8]) -> Option<u8> {
    stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

/// Unlike `/proc/PID/mem`, this stops at the guard page of the next thread's stack.
fn read_memory(tid: u32, address: u64, copy: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: copy.len() };
    let remote = libc::iovec { iov_base: address as usize as *mut _, iov_len: copy.len() };
    // SAFETY: `local` is exactly `copy`, which is borrowed mutably. `remote` is never used as a
    // pointer in this process.
    let length = unsafe { libc::process_vm_readv(tid as _, &local, 1, &remote, 1, 0) };
    usize::try_from(length).map_err(|_| io::Error::last_os_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_forms_of_the_line() {
        assert_eq!(parse_syscall("running\n"), None);
        let fault = Entry { call: None, argument: 0, sp: 0x7f10, pc: 0x4020 };
        assert_eq!(parse_syscall("-1 0x7f10 0x4020\n").as_ref(), Some(&fault));
        let line = "202 0x1 0x2 0x3 0x4 0x5 0x6 0x7f10 0x4020\n";
        assert_eq!(parse_syscall(line), Some(Entry { call: Some(202), argument: 1, ..fault }));
        assert_eq!(state(b"12 (a) R (b) D 1 2"), Some(b'D'));
    }
}
