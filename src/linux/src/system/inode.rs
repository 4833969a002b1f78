//! What tells a file from an earlier one that had its inode's number.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

/// The generation of `file`'s inode, if its file system tells.
pub fn inode_generation(file: &File) -> Option<u32> {
    let mut generation = [0_u32; 2];
    // SAFETY: the descriptor is open, and the request writes at most a `long`. File systems write
    // an `int`.
    let status =
        unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    (status == 0).then_some(generation[0])
}
