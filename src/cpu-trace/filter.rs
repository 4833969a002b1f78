//! The system calls that the service may make once it is listening.
//!
//! It cannot run a program, start a process, make a socket, open a file for writing, map executable
//! memory, or trace or signal another process. That limits what a compromised service could do
//! with `CAP_SYS_ADMIN` and `CAP_SYS_PTRACE`.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"))]
pub use seccomp::install;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")))]
pub fn install(_may_unlink: bool) -> Result<(), std::convert::Infallible> {
    tracing::warn!("on this architecture, only the systemd unit filters system calls");
    Ok(())
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"))]
mod seccomp {
    use libc::*;
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };
    use std::collections::BTreeMap;

    #[rustfmt::skip]
    const ALLOWED: &[c_long] = &[
        // Counters and buffers.
        SYS_perf_event_open, SYS_memfd_create, SYS_ftruncate, SYS_inotify_add_watch,
        // Clients.
        SYS_accept4, SYS_getsockopt, SYS_setsockopt, SYS_recvmsg, SYS_recvfrom, SYS_sendmsg,
        SYS_sendto, SYS_shutdown,
        // /proc, /sys and the log.
        SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_getdents64,
        SYS_fstat, SYS_newfstatat, SYS_statx, SYS_readlinkat, SYS_faccessat,
        // Waiting.
        SYS_ppoll, SYS_eventfd2, SYS_futex, SYS_clock_gettime, SYS_clock_nanosleep, SYS_sched_yield,
        SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_restart_syscall,
        // The C library and Rust's.
        SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_getrandom, SYS_rseq, SYS_set_robust_list,
        SYS_sched_getaffinity, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_getpriority,
        SYS_sigaltstack, SYS_getpid, SYS_gettid, SYS_geteuid, SYS_uname, SYS_exit, SYS_exit_group,
    ];

    const WRITES: c_int = O_ACCMODE | O_CREAT | O_TRUNC;
    /// The second byte of the `ioctl` requests for counters, and of those for namespaces.
    const IOCTL_TYPES: [c_int; 2] = [0x2400, 0xb700];

    /// Not `F_SETOWN` or `F_SETSIG`, with which a descriptor can signal any process of root's.
    const FCNTL_COMMANDS: [c_int; 3] = [F_DUPFD_CLOEXEC, F_ADD_SEALS, F_GETFD];

    /// Allows a call if the bits `mask` of its argument number `index` are `value`.
    fn when(index: u8, mask: c_int, value: c_int) -> seccompiler::Result<SeccompRule> {
        let test = SeccompCmpOp::MaskedEq(u64::from(mask as u32));
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64)?;
        Ok(SeccompRule::new(vec![condition])?)
    }

    /// `may_unlink` is for the socket's file.
    pub fn install(may_unlink: bool) -> seccompiler::Result<()> {
        let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
        let us = std::process::id() as c_int;
        let commands = FCNTL_COMMANDS.iter().map(|&command| when(1, !0, command));
        rules.extend([
            (SYS_fcntl, commands.collect::<Result<_, _>>()?),
            (SYS_openat, vec![when(2, WRITES, O_RDONLY)?]),
            (SYS_mmap, vec![when(2, PROT_EXEC, 0)?]),
            (SYS_mprotect, vec![when(2, PROT_EXEC, 0)?]),
            (SYS_clone, vec![when(0, CLONE_THREAD, CLONE_THREAD)?]),
            (SYS_ioctl, vec![when(1, 0xff00, IOCTL_TYPES[0])?, when(1, 0xff00, IOCTL_TYPES[1])?]),
            (SYS_prctl, vec![when(0, !0, PR_SET_NAME)?]),
            // The reader of the rings asks for a short time slice for itself.
            (SYS_sched_setattr, vec![when(0, !0, 0)?]),
            (SYS_prlimit64, vec![when(0, !0, 0)?]),
            (SYS_tgkill, vec![when(0, !0, us)?]),
        ]);
        if may_unlink {
            rules.insert(SYS_unlinkat, Vec::new());
        }
        #[cfg(target_arch = "x86_64")]
        {
            rules.insert(SYS_open, vec![when(1, WRITES, O_RDONLY)?]);
            let older = [SYS_poll, SYS_stat, SYS_lstat, SYS_readlink, SYS_access];
            let unlink = may_unlink.then_some(SYS_unlink);
            rules.extend(older.into_iter().chain(unlink).map(|call| (call, Vec::new())));
        }
        // With this error the C library falls back from `clone3`, whose flags no filter can see.
        let otherwise = SeccompAction::Errno(ENOSYS as u32);
        let arch = std::env::consts::ARCH.try_into()?;
        let filter = SeccompFilter::new(rules, otherwise, SeccompAction::Allow, arch)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
    }

    #[test]
    fn a_filtered_thread_can_read_and_little_else() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("file");
        std::fs::write(&path, "text").unwrap();
        let filtered = std::thread::spawn(move || {
            install(false).unwrap();
            assert_eq!(std::thread::spawn(|| 7).join().unwrap(), 7);
            assert_eq!(std::fs::read(&path).unwrap(), b"text");
            let is_filtered = |error: std::io::Error| error.raw_os_error() == Some(ENOSYS);
            assert!(std::fs::write(&path, "other").is_err_and(is_filtered));
            assert!(std::fs::remove_file(&path).is_err_and(is_filtered));
            assert!(std::os::unix::net::UnixDatagram::unbound().is_err_and(is_filtered));
            let flags = rustix::fs::fcntl_getfl(std::fs::File::open(&path).unwrap());
            assert!(flags.map_err(Into::into).is_err_and(is_filtered));
            assert!(std::process::Command::new("true").status().is_err_and(is_filtered));
        });
        filtered.join().unwrap();
    }
}
