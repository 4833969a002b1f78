//! What records leave out, and only the machine that they came from can tell.

use super::stack_reading::StackReading;
use crate::regular_file::{modified, open_regular};
use crate::unwind::Arch;
use perfmon::buffer::{FileId, Mapping, Sleeper};
use std::fs::{File, Metadata};
use std::io::BufRead;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The machine that records came from. Each answer is proved to be about the thing that was asked
/// for, or is not given. By default nothing is known.
pub(crate) trait Host {
    /// The time by which all that was answered so far had happened.
    fn now(&self) -> u64 {
        u64::MAX
    }

    fn arch(&self) -> Arch {
        Arch::HOST
    }

    /// More places to look for debug files.
    fn debug_dirs(&self) -> &[PathBuf] {
        &[]
    }

    /// The process that had this id at `time`, as it is now. An error is why it cannot be seen.
    fn process(&self, _pid: u32, _time: u64) -> Result<Option<Running>, String> {
        Ok(None)
    }

    /// The executable mappings that the process has now. Empty if they are not known.
    fn mappings(&self, _pid: u32) -> Vec<RunningMapping> {
        Vec::new()
    }

    /// The thread's name, if it still exists.
    fn thread_name(&self, _pid: u32, _tid: u32) -> Option<String> {
        None
    }

    fn command(&self, _pid: u32) -> Option<Command> {
        None
    }

    /// The file that was mapped at `time`. If its process is gone, one of its `ancestors` may still
    /// have the same root. A build id in `mapping` is left for the reader to check.
    fn mapped_file(
        &self,
        _mapping: &Mapping<'_>,
        _time: u64,
        _ancestors: &mut dyn Iterator<Item = u32>,
    ) -> Option<FileRef> {
        None
    }

    /// The vDSO of a process that has it at `address`.
    fn vdso(&self, _address: u64) -> Option<Vec<u8>> {
        None
    }

    /// For a process that began its program at `started`, if that was seen.
    fn perf_map(&self, _pid: u32, _started: Option<u64>) -> Option<PerfMapFinder> {
        None
    }

    /// The jitdump that `mapping` is of. A JIT maps its dump so that profilers hear of it.
    fn jitdump(&self, _mapping: &Mapping<'_>) -> Option<JitDumpFile> {
        None
    }

    /// What the process has in memory now, from `address` on: `length` bytes, or as many as can be read.
    fn memory(&self, _pid: u32, _address: u64, _length: usize) -> Vec<u8> {
        Vec::new()
    }

    /// Has the thread's stack read every few milliseconds from now on, from `sp` up.
    fn watch_stack(&self, _thread: ThreadId, _sp: u64) {}

    fn unwatch_stack(&self, _thread: ThreadId) {}

    /// The readings of a watched stack since the previous call. Waits for those up to `until`.
    fn stack_readings(&self, _thread: ThreadId, _until: u64) -> Vec<StackReading> {
        Vec::new()
    }

    /// The thread's stack, in `copy`, if the thread is asleep now.
    fn sleeper<'a>(&self, _pid: u32, _tid: u32, _copy: &'a mut [u8]) -> Option<Sleeper<'a>> {
        None
    }

    /// The present boot's id, if [`kernel_symbols`](Self::kernel_symbols) are the running kernel's.
    fn boot_id(&self) -> Option<String> {
        None
    }

    /// Text in the format of `/proc/kallsyms`.
    fn kernel_symbols(&self) -> Option<Box<dyn BufRead>> {
        None
    }

    /// Empty if unknown.
    fn kernel_build_id(&self) -> Vec<u8> {
        Vec::new()
    }

    /// What holds `address`, if the source tells that apart from the kernel itself.
    fn kernel_module(&self, _address: u64) -> Option<&KernelModule> {
        None
    }

    /// Text that changes whenever a kernel module comes, goes or moves.
    fn kernel_modules(&self) -> String {
        String::new()
    }
}

/// The ids of a process, and of one of its threads.
pub(crate) type ThreadId = (u32, u32);

/// Opens a process's perf map as it is now, and gives a time by which all of it had been written.
pub(crate) type PerfMapFinder = Box<dyn Fn() -> Option<(File, u64)>>;

/// A module, or code that the kernel generated.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct KernelModule {
    /// In brackets, as kallsyms has it.
    pub name: String,
    pub build_id: Vec<u8>,
    /// If it is all one function, as a BPF program is.
    pub function: Option<String>,
}

pub(crate) struct JitDumpFile {
    pub file: File,
    pub path: String,
    /// When the recording began, by the `CLOCK_MONOTONIC` that the dump's records have.
    pub origin: u64,
}

/// A process whose start was not seen.
#[derive(Default)]
pub(crate) struct Running {
    /// The time by which all of this was true.
    pub at: u64,
    pub parent: Option<u32>,
    /// Their ids and names.
    pub threads: Vec<(u32, String)>,
    /// The executable ones. One may replace an earlier one.
    pub mappings: Vec<RunningMapping>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RunningMapping {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub file: FileId<'static>,
    pub path: Vec<u8>,
}

impl RunningMapping {
    pub fn of(&self, pid: u32) -> Mapping<'_> {
        let &Self { start, length, offset, file, ref path } = self;
        Mapping { pid, start, length, offset, file, path }
    }
}

/// What a process is running now.
pub(crate) struct Command {
    /// That of its main thread.
    pub name: String,
    pub arguments: Vec<String>,
    pub cgroup: String,
}

/// A file, in the state in which it was found.
pub(crate) struct FileRef {
    /// Where it was found, and where else it may be once that path is gone.
    pub paths: Vec<PathBuf>,
    pub stamp: Stamp,
    /// The root directory of the process that mapped it, for as long as that runs.
    pub root: Option<PathBuf>,
}

impl FileRef {
    /// Opens it, unless it has changed since.
    pub fn open(&self) -> Option<File> {
        let is_it = |file: &File| file.metadata().is_ok_and(|now| Stamp::of(&now) == self.stamp);
        self.paths.iter().filter_map(|path| open_regular(path)).find(is_it)
    }
}

/// What tells one state of one file from any other. An inode's number alone is soon used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    /// In nanoseconds since 1970. A program can set this.
    pub modified: i128,
    /// Likewise, but no program can set it. Renaming, linking or deleting the file moves it too.
    pub changed: i128,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let changed = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
        let (device, inode, size) = (file.dev(), file.ino(), file.len());
        Self { device, inode, size, modified: modified(file), changed }
    }

    /// Whether a file that was held open since this stamp has the same contents. If it was only
    /// renamed, that cannot be told from a `cp -p` over it, unless a build id will be checked.
    pub fn holds_for(self, file: &File, has_build_id: bool) -> bool {
        file.metadata().is_ok_and(|file| {
            let now = Self::of(&file);
            now == self
                || Self { changed: self.changed, ..now } == self
                    && (has_build_id || file.nlink() == 0)
        })
    }
}
