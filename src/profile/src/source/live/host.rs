//! This machine, as `/proc` shows it.

use super::mapped_file::{Search, CLOCK_LAG};
use super::origin::{nanoseconds, Origin};
use super::stack_watcher::StackWatcher;
use super::{maps, runtimes};
use crate::regular_file::{modified, open_regular};
use crate::source::{
    Command, FileRef, Host, JitDumpFile, PerfMapFinder, Running, RunningMapping, StackReading,
    ThreadId,
};
use object::elf::{FileHeader64, ELF_NOTE_GNU, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use object::NativeEndian;
use perfmon::buffer::{Mapping, Sleeper};
use perfmon::Refusal;
use perfmon_linux::system::{self, Proc};
use procfs::process::{Process, Stat};
use rustix::time::ClockId;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

/// Some command lines run to megabytes.
const MAX_COMMAND_BYTES: u64 = 4096;
/// The kernel gives the first pid namespace this fixed number.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

pub(crate) struct LiveHost {
    origin: Origin,
    /// Without this proof no process is looked up, since its number would mean another.
    proc: Result<Proc, Refusal>,
    stacks: StackWatcher,
}

impl LiveHost {
    pub fn new(origin: Origin) -> Self {
        Self { origin, proc: Proc::check(), stacks: StackWatcher::default() }
    }

    pub fn processes(&self) -> Vec<u32> {
        self.proc.as_ref().map(|proc| proc.processes()).unwrap_or_default()
    }

    /// The process of the thread `tid`.
    pub(super) fn process_of(&self, tid: u32) -> Option<u32> {
        Some(self.directory(tid)?.status().ok()?.tgid as u32)
    }

    pub(super) fn directory(&self, pid: u32) -> Option<Process> {
        self.proc.as_ref().ok().and_then(|_| Process::new(pid as i32).ok())
    }

    /// In nanoseconds since 1970, rounded down to a clock tick.
    fn began(stat: &Stat) -> i128 {
        let since_boot =
            i128::from(stat.starttime) * 1_000_000_000 / i128::from(procfs::ticks_per_second());
        nanoseconds(ClockId::Realtime) - nanoseconds(ClockId::Boottime) + since_boot
    }
}

impl Host for LiveHost {
    fn now(&self) -> u64 {
        self.origin.elapsed()
    }

    fn process(&self, pid: u32, time: u64) -> Result<Option<Running>, String> {
        if pid == 0 {
            return match is_first_pid_namespace() {
                true => Ok(None),
                false => Err("they are outside this pid namespace; record from the host".into()),
            };
        }
        let proc = self.proc.as_ref().map_err(Refusal::to_string)?;
        let Some(stat) = self.directory(pid).and_then(|it| it.stat().ok()) else { return Ok(None) };
        if Self::began(&stat) > self.origin.on_wall_clock() + i128::from(time) + CLOCK_LAG {
            return Ok(None);
        }
        let tids = proc.threads(pid);
        let mut mappings = Vec::new();
        // A main thread that has ended shows no mappings, though its process goes on.
        for tid in &tids {
            match fs::read(format!("/proc/{pid}/task/{tid}/maps")) {
                Ok(text) if !text.is_empty() => mappings = maps::parse_with_originals(&text),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(
                        "this user may not read the mappings of other users' processes that \
                                were already running; record as root, or start them afterwards"
                            .into(),
                    )
                }
                _ => continue,
            }
            break;
        }
        let named = |&tid: &u32| Some((tid, self.thread_name(pid, tid)?));
        let threads = tids.iter().filter_map(named).collect();
        let parent = Some(stat.ppid as u32).filter(|&parent| parent != 0);
        Ok(Some(Running { at: self.now(), parent, threads, mappings }))
    }

    fn mappings(&self, pid: u32) -> Vec<RunningMapping> {
        let text = self.proc.as_ref().ok().and_then(|_| fs::read(format!("/proc/{pid}/maps")).ok());
        // Every process has this page, and no record tells of it.
        maps::parse(&text.unwrap_or_default()).filter(|it| it.path != b"[vsyscall]").collect()
    }

    fn thread_name(&self, pid: u32, tid: u32) -> Option<String> {
        // Linux gives the id 0 to all that our namespace cannot see.
        if pid == 0 {
            return Some(
                if is_first_pid_namespace() { "[idle]" } else { "[idle or outside]" }.into(),
            );
        }
        self.proc.as_ref().ok()?;
        let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
    }

    fn command(&self, pid: u32) -> Option<Command> {
        let (process, mut bytes) = (self.directory(pid)?, Vec::new());
        process
            .open_relative("cmdline")
            .ok()?
            .take(MAX_COMMAND_BYTES)
            .read_to_end(&mut bytes)
            .ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let arguments =
            text.trim_end_matches('\0').split_terminator('\0').map(String::from).collect();
        // The unified hierarchy has the number 0. Without it, systemd's is the one that users know.
        let mut groups = process.cgroups().map(|groups| groups.0).unwrap_or_default();
        groups.retain(|group| group.hierarchy == 0 || group.controllers == ["name=systemd"]);
        let cgroup = groups.into_iter().min_by_key(|group| group.hierarchy);
        let cgroup = cgroup.map(|group| group.pathname).unwrap_or_default();
        Some(Command { name: self.thread_name(pid, pid)?, arguments, cgroup })
    }

    fn mapped_file(
        &self,
        mapping: &Mapping<'_>,
        time: u64,
        ancestors: &mut dyn Iterator<Item = u32>,
    ) -> Option<FileRef> {
        let mapped = self.origin.on_wall_clock() + i128::from(time);
        let search = Search { mapping, mapped, now: nanoseconds(ClockId::Realtime) };
        match self.proc {
            Ok(_) => search.in_proc(ancestors),
            Err(_) => search.under(Path::new("/")),
        }
    }

    /// A copy of our own, which is every process's of our width. A 32-bit one has it below 4 GiB.
    fn vdso(&self, address: u64) -> Option<Vec<u8>> {
        let maps = fs::read("/proc/self/maps").ok()?;
        let ours = maps::parse(&maps).find(|mapping| mapping.path == b"[vdso]")?;
        let mut bytes = vec![0; ours.length as usize];
        File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, ours.start).ok()?;
        ((address >> 32 == 0) == (ours.start >> 32 == 0)).then_some(bytes)
    }

    fn perf_map(&self, pid: u32, started: Option<u64>) -> Option<PerfMapFinder> {
        let (origin, process) = (self.origin, self.directory(pid));
        let status = process.as_ref().and_then(|process| process.status().ok());
        let paths = runtimes::map_paths(pid, process.as_ref());
        // Anyone can write in `/tmp`, and an older file was left by an earlier process.
        let owners = [0, rustix::process::geteuid().as_raw(), status.map_or(0, |it| it.euid)];
        let began = match started {
            Some(time) => origin.on_wall_clock() + i128::from(time),
            None => Self::began(&process?.stat().ok()?),
        };
        Some(Box::new(move || {
            paths.iter().filter_map(|path| open_regular(path)).find_map(|file| {
                let metadata = file.metadata().ok()?;
                let written = modified(&metadata) + CLOCK_LAG;
                let time = (written - origin.on_wall_clock()).clamp(0, origin.elapsed().into());
                (owners.contains(&metadata.uid()) && written >= began)
                    .then_some((file, time as u64))
            })
        }))
    }

    fn jitdump(&self, mapping: &Mapping<'_>) -> Option<JitDumpFile> {
        let file = Search { mapping, mapped: 0, now: 0 }.growing()?;
        let path = String::from_utf8_lossy(mapping.path).into_owned();
        Some(JitDumpFile { file, path, origin: self.origin.plus(0) })
    }

    fn memory(&self, pid: u32, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let memory = self.directory(pid).and_then(|process| process.mem().ok());
        let read = memory.and_then(|memory| memory.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    fn watch_stack(&self, thread: ThreadId, sp: u64) {
        if self.proc.is_ok() {
            self.stacks.watch(thread, sp, self.origin);
        }
    }

    fn unwatch_stack(&self, thread: ThreadId) {
        self.stacks.unwatch(thread);
    }

    fn stack_readings(&self, thread: ThreadId, until: u64) -> Vec<StackReading> {
        self.stacks.readings(thread, until)
    }

    fn sleeper<'a>(&self, pid: u32, tid: u32, copy: &'a mut [u8]) -> Option<Sleeper<'a>> {
        self.proc.as_ref().ok()?;
        system::read_sleeper(pid, tid, copy).map(|sleeper| self.origin.of_sleeper(sleeper))
    }

    fn boot_id(&self) -> Option<String> {
        Some(procfs::sys::kernel::random::boot_id().ok()?.trim().into())
    }

    fn kernel_symbols(&self) -> Option<Box<dyn BufRead>> {
        Some(match File::open("/proc/kallsyms") {
            Ok(file) => Box::new(BufReader::new(file)),
            Err(_) => Box::new(std::io::empty()),
        })
    }

    fn kernel_build_id(&self) -> Vec<u8> {
        let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
        let notes = NoteIterator::<FileHeader64<_>>::new(NativeEndian, 4, &notes).into_iter();
        let mut notes = notes.flatten().map_while(Result::ok);
        let id = notes
            .find(|it| (it.name(), it.n_type(NativeEndian)) == (ELF_NOTE_GNU, NT_GNU_BUILD_ID));
        id.map(|note| note.desc().to_vec()).unwrap_or_default()
    }

    fn kernel_modules(&self) -> String {
        let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        // The name, size and address. The fields between them change as a module is used.
        let fields = modules.lines().flat_map(|line| line.split(' ').enumerate());
        fields.filter(|(index, _)| matches!(index, 0 | 1 | 5)).map(|(_, field)| field).collect()
    }
}

fn is_first_pid_namespace() -> bool {
    fs::read_link("/proc/self/ns/pid").ok().is_none_or(|it| it == Path::new(FIRST_PID_NAMESPACE))
}
