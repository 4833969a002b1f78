//! The C library's allocator.

#![allow(unsafe_code)]

/// Has large allocations go back to the system when they are freed, from now on.
///
/// glibc otherwise learns to keep them, and a long recording would stay as large as all the debug
/// information that it ever held at once, and more.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets a number that the allocator reads.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10);
    }
}
