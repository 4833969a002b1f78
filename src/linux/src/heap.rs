//! The C library's allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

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

/// The system's allocator, with which running out of memory ends the program with a message and
/// the status `STATUS`, in place of SIGABRT.
pub struct ExitOnFailure<const STATUS: u8>;

impl<const STATUS: u8> ExitOnFailure<STATUS> {
    /// The caller may be able to do without the memory. Only if it cannot does Rust abort.
    #[inline]
    fn checked(memory: *mut u8) -> *mut u8 {
        if memory.is_null() {
            // SAFETY: The handler makes only calls that are safe in one.
            unsafe { libc::signal(libc::SIGABRT, Self::exit as *const () as libc::sighandler_t) };
        }
        memory
    }

    extern "C" fn exit(_: libc::c_int) {
        const MESSAGE: &str = "cpuperf: out of memory; free some, or raise `ulimit -v`\n";
        // SAFETY: The pointer and the length are those of one string.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(STATUS.into())
        }
    }
}

// SAFETY: Every call goes to `System` unchanged, and its result comes back unchanged.
unsafe impl<const STATUS: u8> GlobalAlloc for ExitOnFailure<STATUS> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::checked(System.alloc(layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        Self::checked(System.alloc_zeroed(layout))
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        Self::checked(System.realloc(memory, layout, size))
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        System.dealloc(memory, layout)
    }
}
