//! The machine that a perf.data came from, as far as this one can be proved to stand in for it.

use super::clock::Date;
use super::kernel;
use super::scan::Scan;
use crate::elf;
use crate::model::build_id_to_hex;
use crate::regular_file::{modified, open_regular};
use crate::source::live::{LiveHost, Origin, Search};
use crate::source::{FileRef, Host, JitDumpFile, KernelModule, PerfMapFinder, Stamp};
use crate::unwind::Arch;
use perfmon::buffer::{FileId, Mapping};
use perfmon_linux::system::inode_generation;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{BufRead, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

const MAX_VDSO_BYTES: u64 = 1 << 20;
/// The registers that perf samples for DWARF stacks, which tell the machine if the header does not.
const ARM64_REGISTERS: u64 = (1 << 33) - 1;

/// A path and a build id.
type Wanted = (PathBuf, Vec<u8>);
/// Where a file is, and its state then.
type Found = (PathBuf, Stamp);

pub(super) struct PerfHost<'a> {
    scan: &'a Scan,
    debug_dirs: &'a [PathBuf],
    /// The list that the user gave, or that `perf record --kcore` saved.
    kallsyms: Option<&'a str>,
    pub date: Date,
    here: LiveHost,
    found: RefCell<HashMap<Wanted, Option<Found>>>,
    /// The paths of the files that were known by their inodes alone.
    pub by_inode: RefCell<BTreeSet<String>>,
    /// Why the kernel has no names, once they have been wanted.
    pub no_kernel_names: OnceCell<&'static str>,
}

impl<'a> PerfHost<'a> {
    pub fn new(
        scan: &'a Scan,
        written: i128,
        debug_dirs: &'a [PathBuf],
        kallsyms: Option<&'a str>,
    ) -> Self {
        Self {
            scan,
            debug_dirs,
            kallsyms,
            date: Date::of(scan, written),
            here: LiveHost::new(Origin::now()),
            found: RefCell::default(),
            by_inode: RefCell::default(),
            no_kernel_names: OnceCell::new(),
        }
    }

    /// Whether nothing says that it was recorded elsewhere.
    fn may_be_this_machine(&self) -> bool {
        let name = self.scan.header.hostname.as_bytes();
        name.is_empty() || name == rustix::system::uname().nodename().to_bytes()
    }

    fn may_be_this_boot(&self) -> bool {
        self.date.fits_this_boot && self.may_be_this_machine()
    }

    /// Where a build-id cache of perf's, or a directory laid out as one, has `build_id`.
    fn cached(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let id = build_id_to_hex(build_id);
        let Some((first, rest)) = id.split_at_checked(2) else { return Vec::new() };
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let cache = variable("PERF_BUILDID_DIR").or_else(|| Some(variable("HOME")?.join(".debug")));
        let caches = self.debug_dirs.iter().chain(&cache);
        caches.map(|cache| cache.join(format!(".build-id/{first}/{rest}"))).collect()
    }

    fn with_build_id(&self, path: &Path, build_id: &[u8]) -> Option<Found> {
        let cached = self.cached(build_id);
        let inside = |name| cached.iter().map(move |entry| entry.join(name));
        // Before 4.8, an entry of the cache was the file itself.
        let programs = [path.into()].into_iter().chain(inside("elf")).chain(cached.clone());
        let elsewhere = elf::places_of(&elf::Origin {
            build_id: Some(build_id),
            debug_dirs: self.debug_dirs,
            ..elf::Origin::new(path)
        });
        programs.chain(elsewhere).chain(inside("debug")).find_map(|place| {
            let file = open_regular(&place)?;
            let stamp = Stamp::of(&file.metadata().ok()?);
            (elf::build_id(file) == build_id).then_some((place, stamp))
        })
    }

    /// perf reads build ids when it ends, so a file that was replaced meanwhile has its successor's.
    fn was_replaced_meanwhile(&self, path: &Path, mapped: i128) -> bool {
        let ended = self.date.began_by + i128::from(self.scan.duration());
        let written = path.metadata().map(|file| modified(&file));
        self.may_be_this_boot() && written.is_ok_and(|time| mapped < time && time <= ended)
    }

    fn with_inode(&self, mapping: &Mapping<'_>, mapped: i128) -> Option<FileRef> {
        let search = Search { mapping, mapped: i128::MAX, now: 0 };
        let found = search.under(Path::new("/")).filter(|_| self.may_be_this_machine())?;
        let file = found.open()?;
        // A linker's output often gets the number of the inode that it has just removed.
        let generations = self.scan.generation(mapping.path).zip(inode_generation(&file));
        if generations.is_some_and(|(recorded, present)| recorded != u64::from(present)) {
            return None;
        }
        let file = file.metadata().ok()?;
        (found.stamp.changed <= mapped || was_only_linked_since(&file, mapped)).then(|| {
            self.by_inode.borrow_mut().insert(String::from_utf8_lossy(mapping.path).into_owned());
            found
        })
    }

    /// Text in the format of `/proc/kallsyms` that holds for the recording, or why there is none.
    fn proved_kallsyms(&self) -> Result<String, &'static str> {
        let (kernel, header) = (&self.scan.kernel, &self.scan.header);
        if let Some(list) = self.kallsyms {
            return match (kernel::has_addresses(list), kernel.begins_as(list)) {
                (false, _) => Err("the kallsyms that was given has no addresses; copy it as root"),
                (_, Some(false)) => Err("the kallsyms that was given is of another kernel or boot"),
                _ => Ok(kernel.without_other_modules(list, |_| true)),
            };
        }
        let build_id = kernel.build_id(header);
        let may_be_this_kernel = match build_id {
            Some(id) => self.date.fits_this_boot && id == self.here.kernel_build_id(),
            None => self.may_be_this_boot(),
        };
        let mut cause = "they are of another kernel or boot; give that boot's with --kallsyms FILE";
        if may_be_this_kernel {
            let list = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
            let is_proved = match (build_id, kernel.begins_as(&list)) {
                (Some(_), Some(true)) => true,
                (None, Some(true)) => kernel.ends_as(&list),
                _ => false,
            };
            if is_proved {
                let unmoved = self.unmoved_modules();
                return Ok(kernel.without_other_modules(&list, |name| unmoved.contains(name)));
            } else if !kernel::has_addresses(&list) {
                cause =
                    "/proc/kallsyms hides them from this user; give a copy with --kallsyms FILE";
            } else if kernel.begins_as(&list).is_none() {
                cause =
                    "perf could not see where the kernel was; give --kallsyms FILE of that boot";
            }
        }
        // perf keeps the list of the first boot in which it saw a build.
        let cached = build_id.map(|id| self.cached(id)).unwrap_or_default();
        let mut lists = cached.iter().flat_map(|entry| fs::read_to_string(entry.join("kallsyms")));
        let list = lists.find(|list| kernel.begins_as(list) == Some(true)).ok_or(cause)?;
        Ok(kernel.without_other_modules(&list, |_| false))
    }

    /// The modules that are loaded now where the recording has them, named as in kallsyms.
    fn unmoved_modules(&self) -> BTreeSet<String> {
        let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        let unmoved = modules.lines().filter_map(|line| {
            let mut fields = line.split(' ');
            let name = format!("[{}]", fields.next()?);
            let start = u64::from_str_radix(fields.nth(4)?.strip_prefix("0x")?, 16).ok()?;
            self.scan.kernel.has_module(&name, start).then_some(name)
        });
        unmoved.collect()
    }
}

/// perf's cache takes a hard link to each program, which moves its change time.
fn was_only_linked_since(file: &Metadata, time: i128) -> bool {
    let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    file.nlink() > 1
        && modified(file) <= time
        && born.is_some_and(|born| born.as_nanos() as i128 <= time)
}

impl Host for PerfHost<'_> {
    fn arch(&self) -> Arch {
        let has_arm_registers = (self.scan.header.attrs.iter())
            .any(|attr| attr.layout.sample_regs_user & ARM64_REGISTERS == ARM64_REGISTERS);
        match &*self.scan.header.arch {
            "aarch64" | "arm64" => Arch::Arm64,
            "" if has_arm_registers => Arch::Arm64,
            _ => Arch::X86_64,
        }
    }

    fn debug_dirs(&self) -> &[PathBuf] {
        self.debug_dirs
    }

    /// The names that perf gives to threads of which it has no record.
    fn thread_name(&self, _: u32, tid: u32) -> Option<String> {
        Some(if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32) })
    }

    fn mapped_file(
        &self,
        mapping: &Mapping<'_>,
        time: u64,
        _: &mut dyn Iterator<Item = u32>,
    ) -> Option<FileRef> {
        let mapped = self.date.began_by + i128::from(time);
        let FileId::BuildId(build_id) = mapping.file else {
            return self.with_inode(mapping, mapped);
        };
        let path = Path::new(OsStr::from_bytes(mapping.path));
        if self.scan.build_id(mapping.path).is_some() && self.was_replaced_meanwhile(path, mapped) {
            return None;
        }
        let mut found = self.found.borrow_mut();
        let found = found.entry((path.into(), build_id.into()));
        let (path, stamp) = found.or_insert_with(|| self.with_build_id(path, build_id)).clone()?;
        Some(FileRef { paths: vec![path], stamp, root: None })
    }

    fn vdso(&self, address: u64) -> Option<Vec<u8>> {
        let build_id = self.scan.header.build_id(b"[vdso]");
        let cached = build_id.map(|id| self.cached(id)).unwrap_or_default();
        let cached = cached.iter().find_map(|entry| {
            let mut bytes = Vec::new();
            open_regular(&entry.join("vdso"))?.take(MAX_VDSO_BYTES).read_to_end(&mut bytes).ok()?;
            Some(bytes)
        });
        // The reader checks a build id. With none, only the same kernel has the same vDSO.
        let is_this_kernel = || match self.scan.kernel.build_id(&self.scan.header) {
            Some(id) => id == self.here.kernel_build_id(),
            None => self.may_be_this_boot() && !self.scan.header.release.is_empty(),
        };
        cached
            .or_else(|| self.here.vdso(address).filter(|_| build_id.is_some() || is_this_kernel()))
    }

    fn perf_map(&self, pid: u32, started: Option<u64>) -> Option<PerfMapFinder> {
        let name = format!("perf-{pid}.map");
        let given = Vec::from_iter(self.debug_dirs.iter().map(|dir| dir.join(&name)));
        let in_tmp = self.may_be_this_boot().then(|| Path::new("/tmp").join(&name));
        let began = started.map(|time| self.date.began_by + i128::from(time));
        let booted = self.date.began_by - i128::from(self.scan.origin());
        // Anyone can write in `/tmp`, and an older file was left by an earlier process.
        let is_its_own = move |file: Metadata| {
            const DATE_ERROR: i128 = 5_000_000_000;
            [0, rustix::process::geteuid().as_raw()].contains(&file.uid())
                && modified(&file) + DATE_ERROR >= began.unwrap_or(booted)
        };
        Some(Box::new(move || {
            let in_tmp =
                || open_regular(in_tmp.as_ref()?).filter(|it| it.metadata().is_ok_and(is_its_own));
            // The map has no times, so an address that it names twice can have neither name.
            Some((given.iter().find_map(|path| open_regular(path)).or_else(in_tmp)?, u64::MAX))
        }))
    }

    fn jitdump(&self, mapping: &Mapping<'_>) -> Option<JitDumpFile> {
        // A dump's times are of this clock, which `perf record -k mono` chooses.
        if !self.scan.header.attrs[0].is_timed_by_monotonic() {
            return None;
        }
        let path = Path::new(OsStr::from_bytes(mapping.path));
        let given =
            self.debug_dirs.iter().find_map(|dir| open_regular(&dir.join(path.file_name()?)));
        let search = Search { mapping, mapped: i128::MAX, now: 0 };
        let here = || search.under(Path::new("/")).filter(|_| self.may_be_this_machine())?.open();
        let (file, path) = (given.or_else(here)?, path.to_string_lossy().into_owned());
        Some(JitDumpFile { file, path, origin: self.scan.origin() })
    }

    fn kernel_symbols(&self) -> Option<Box<dyn BufRead>> {
        let list = self.proved_kallsyms().map_err(|cause| self.no_kernel_names.set(cause));
        Some(Box::new(Cursor::new(list.ok()?)))
    }

    fn kernel_build_id(&self) -> Vec<u8> {
        self.scan.kernel.build_id(&self.scan.header).unwrap_or_default().into()
    }

    fn kernel_module(&self, address: u64) -> Option<&KernelModule> {
        self.scan.kernel.module(address)
    }
}
