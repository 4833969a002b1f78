//! The names of the system calls in which threads sleep.

macro_rules! calls {
    ($($call:ident)*) => { &[$((libc::$call as u32, stringify!($call))),*] };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[rustfmt::skip]
const COMMON: &[(u32, &str)] = calls![
    SYS_futex SYS_futex_waitv SYS_nanosleep SYS_clock_nanosleep SYS_restart_syscall SYS_sched_yield
    SYS_read SYS_readv SYS_pread64 SYS_preadv SYS_preadv2 SYS_write SYS_writev SYS_pwrite64
    SYS_pwritev SYS_pwritev2 SYS_splice SYS_tee SYS_vmsplice SYS_copy_file_range SYS_readahead
    SYS_fsync SYS_fdatasync SYS_sync SYS_syncfs SYS_sync_file_range SYS_msync SYS_fallocate
    SYS_openat SYS_openat2 SYS_close SYS_close_range SYS_lseek SYS_ioctl SYS_fcntl SYS_flock
    SYS_fstat SYS_newfstatat SYS_statx SYS_statfs SYS_fstatfs SYS_faccessat SYS_faccessat2
    SYS_getdents64 SYS_readlinkat SYS_mkdirat SYS_unlinkat SYS_renameat2 SYS_linkat SYS_symlinkat
    SYS_truncate SYS_ftruncate SYS_fchmod SYS_fchmodat SYS_fchown SYS_fchownat SYS_utimensat
    SYS_getxattr SYS_lgetxattr SYS_fgetxattr SYS_setxattr SYS_fsetxattr SYS_chdir SYS_dup3
    SYS_mount SYS_umount2 SYS_ppoll SYS_pselect6 SYS_epoll_pwait SYS_epoll_pwait2 SYS_epoll_ctl
    SYS_io_getevents SYS_io_submit SYS_io_destroy SYS_io_uring_enter SYS_io_uring_register
    SYS_socket SYS_bind SYS_accept SYS_accept4 SYS_connect SYS_shutdown SYS_setsockopt
    SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_sendmmsg
    SYS_clone SYS_clone3 SYS_execve SYS_execveat SYS_exit SYS_exit_group SYS_wait4 SYS_waitid
    SYS_unshare SYS_setns SYS_ptrace SYS_sched_setaffinity SYS_rt_sigsuspend SYS_rt_sigtimedwait
    SYS_semop SYS_semtimedop SYS_msgrcv SYS_msgsnd SYS_mq_timedreceive SYS_mq_timedsend
    SYS_mmap SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_brk SYS_mlock SYS_mlockall
    SYS_membarrier SYS_getrandom SYS_syslog SYS_bpf SYS_perf_event_open SYS_finit_module
];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const COMMON: &[(u32, &str)] = calls![SYS_read SYS_write SYS_openat SYS_fsync SYS_epoll_pwait];

/// Those that newer architectures left out, or that the C library names on x86-64 alone.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OWN: &[(u32, &str)] = calls![
    SYS_poll SYS_select SYS_epoll_wait SYS_pause SYS_fork SYS_vfork SYS_open SYS_creat SYS_stat
    SYS_lstat SYS_access SYS_readlink SYS_mkdir SYS_rmdir SYS_unlink SYS_rename SYS_renameat
    SYS_link SYS_symlink SYS_chmod SYS_chown SYS_dup2 SYS_sendfile SYS_fadvise64
];
#[cfg(target_arch = "aarch64")]
const OWN: &[(u32, &str)] = &[(38, "renameat"), (71, "sendfile"), (223, "fadvise64")];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OWN: &[(u32, &str)] = &[];

/// The name of the system call `number` on this architecture, if it is one that often sleeps.
pub fn system_call_name(number: u32) -> Option<&'static str> {
    let (_, name) = COMMON.iter().chain(OWN).find(|(known, _)| *known == number)?;
    Some(name.trim_start_matches("SYS_"))
}
