//! A CPU's buffer: a sealed memfd that we write through one early mapping, and others only read.

#![allow(unsafe_code)]

use crate::perf::sys::mmap::Mapping;
use crate::perf::sys::{address_space_limit, system_failure, with_descriptors};
use perfmon_abi::protocol::Buffer;
use perfmon_abi::{Refusal, Status};
use perfmon_controller::MapHandle;
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::{fcntl_dupfd_cloexec, Errno};
use rustix::mm::ProtFlags;
use rustix::process::{getrlimit, Resource};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// The controller's side of a buffer.
///
/// The file is made on first use: counting a command needs one buffer, however many CPUs there are.
pub(crate) struct Memfd {
    size: usize,
    file: OnceLock<(OwnedFd, Mapping)>,
    has_writer: AtomicBool,
}

impl Memfd {
    pub fn new(size: usize) -> Self {
        Self { size, file: OnceLock::new(), has_writer: AtomicBool::new(false) }
    }

    fn file(&self) -> Result<&(OwnedFd, Mapping), Refusal> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = create(self.size).map_err(|errno| system_failure("make a buffer", errno))?;
        Ok(self.file.get_or_init(|| file))
    }

    pub fn share(&self) -> Result<BufferHandle, Refusal> {
        let (fd, _) = self.file()?;
        let shared = with_descriptors(|| fcntl_dupfd_cloexec(fd, 0));
        shared.map(BufferHandle).map_err(|errno| system_failure("share a buffer", errno))
    }

    /// The right to write, which one holder has at a time.
    pub fn writer(self: &Arc<Self>) -> Result<Writer, Refusal> {
        let start = self.file()?.1.start();
        if self.has_writer.swap(true, Ordering::Acquire) {
            return Err(Refusal::new(Status::BAD_STATE, "the buffer is in use by another run"));
        }
        Ok(Writer { start, memfd: Arc::clone(self) })
    }
}

/// Refuses `count` buffers of `size` bytes if this process's limits have no room for them.
pub fn check_limits(size: usize, count: u32) -> Result<(), Refusal> {
    // Buffers up to this size serve for counting, which seldom maps more than one.
    const SMALL: usize = 1 << 20;
    // A memfd counts as a file, and sizing one past the limit raises SIGXFSZ.
    if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| limit < size as u64) {
        let cause = format!("`ulimit -f` limits a file, and so a buffer, to {limit} bytes");
        return Err(Refusal::new(Status::NO_MEMORY, cause).fix("raise that limit"));
    }
    // The controller and the client each map a buffer. The program needs the other half.
    let mapped = 2 * size as u64 * u64::from(count);
    match getrlimit(Resource::As).current {
        Some(limit) if size > SMALL && mapped > limit / 2 => Err(address_space_limit(limit)),
        _ => Ok(()),
    }
}

fn create(size: usize) -> Result<(OwnedFd, Mapping), Errno> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let fd = with_descriptors(|| fs::memfd_create("perfmon", flags))?;
    fs::ftruncate(&fd, size as u64)?;
    let mapping = Mapping::new(fd.as_fd(), size, ProtFlags::READ | ProtFlags::WRITE)?;
    // A read-only descriptor would protect nothing, as it can be reopened through /proc.
    let seals = SealFlags::FUTURE_WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
    fs::fcntl_add_seals(&fd, seals)?;
    Ok((fd, mapping))
}

/// Writes a [`Memfd`].
pub struct Writer {
    start: *mut u8,
    memfd: Arc<Memfd>,
}

// SAFETY: `start` points into the mapping that `memfd` keeps alive, which belongs to no thread.
unsafe impl Send for Writer {}

impl Writer {
    pub fn size(&self) -> usize {
        self.memfd.size
    }

    /// # Panics
    /// If `range` is not inside the buffer.
    #[inline]
    pub fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.memfd.size);
        // SAFETY: the range is mapped, the seals keep it so, and this is the only writer. Clients
        // read through mappings of their own.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.memfd.has_writer.store(false, Ordering::Release);
    }
}

/// What a client gets of a buffer.
pub(crate) struct BufferHandle(pub OwnedFd);

impl MapHandle for BufferHandle {
    fn map(self) -> Result<Box<dyn Buffer>, Refusal> {
        let failed = |errno| system_failure("map a buffer", errno);
        // Reading a mapping whose file has shrunk would kill us.
        if !fs::fcntl_get_seals(&self.0).is_ok_and(|seals| seals.contains(SealFlags::SHRINK)) {
            return Err(Refusal::new(Status::WRONG_TYPE, "the buffer is not a sealed memfd"));
        }
        let size = fs::fstat(&self.0).map_err(failed)?.st_size;
        let size = usize::try_from(size).map_err(|_| failed(Errno::NOMEM))?;
        Ok(Box::new(ReadOnly(Mapping::new(self.0.as_fd(), size, ProtFlags::READ).map_err(failed)?)))
    }
}

struct ReadOnly(Mapping);

impl Buffer for ReadOnly {
    #[inline]
    fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        (range.start <= range.end && range.end <= self.0.len()).then(|| {
            // SAFETY: the range is mapped and cannot shrink, and the protocol has the caller ask
            // only for bytes that nobody is writing.
            unsafe { std::slice::from_raw_parts(self.0.start().add(range.start), range.len()) }
        })
    }

    #[inline]
    fn copy_to(&self, offset: usize, copy: &mut [u8]) -> Option<()> {
        self.0.copy_to(offset, copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_sees_what_is_written_and_can_change_nothing() {
        let memfd = Arc::new(Memfd::new(8192));
        let BufferHandle(fd) = memfd.share().unwrap();
        let reopened = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&fd));
        let reopened = fs::open(reopened, fs::OFlags::RDWR, fs::Mode::empty()).unwrap();
        assert_eq!(rustix::io::write(&reopened, b"x"), Err(Errno::PERM));
        assert_eq!(fs::ftruncate(&reopened, 4096), Err(Errno::PERM));
        assert_eq!(fs::ftruncate(&reopened, 16384), Err(Errno::PERM));
        assert_eq!(Mapping::new(reopened.as_fd(), 8192, ProtFlags::WRITE).err(), Some(Errno::PERM));

        let buffer = BufferHandle(fd).map().unwrap();
        memfd.writer().unwrap().bytes(8189..8192).copy_from_slice(b"end");
        let mut end = [0; 3];
        assert_eq!((buffer.copy_to(8189, &mut end), &end), (Some(()), b"end"));
        assert_eq!(buffer.copy_to(8190, &mut end), None);
        assert_eq!(buffer.copy_to(usize::MAX, &mut end), None);
        #[allow(deprecated)]
        let borrowed = (buffer.bytes(8189..8192), buffer.bytes(8189..8193));
        assert_eq!(borrowed, (Some(&b"end"[..]), None));
    }

    #[test]
    fn a_copy_is_exact_at_every_alignment_and_length() {
        let memfd = Arc::new(Memfd::new(4096));
        let written = Vec::from_iter(1..=200u8);
        memfd.writer().unwrap().bytes(0..200).copy_from_slice(&written);
        let buffer = memfd.share().unwrap().map().unwrap();
        for (offset, len) in (0..40).flat_map(|offset| (0..160).map(move |len| (offset, len))) {
            let mut copy = vec![0; len];
            buffer.copy_to(offset, &mut copy).unwrap();
            assert_eq!(copy, written[offset..][..len]);
        }
    }

    #[test]
    fn a_file_that_could_shrink_is_not_mapped() {
        let unsealed = fs::memfd_create("test", MemfdFlags::ALLOW_SEALING).unwrap();
        fs::ftruncate(&unsealed, 4096).unwrap();
        assert_eq!(BufferHandle(unsealed).map().err().unwrap().status, Status::WRONG_TYPE);
    }
}
