//! Gives the symbolizer the saved changes as records, and answers for the machine that they are of.

use super::file::{Change, FileState, MappedFile, Maps, What, SUFFIX};
use crate::capture::scan::Scan;
use crate::model::build_id_from_hex;
use crate::regular_file::open_regular;
use crate::source::live::{LiveHost, Origin};
use crate::source::{Batch, FileRef, Host, Record, Running, Stamp};
use perfmon::buffer::{FileId, Mapping, Thread, ThreadChange};
use perfmon::gap::{Gap, Kind};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Some three million mappings.
const MAX_BYTES: u64 = 256 << 20;

/// Linux's process ids are below this.
const FIRST_CPU_PID: u32 = 1 << 22;

pub struct SavedMaps {
    maps: Maps,
    /// Each file's.
    build_ids: Vec<Vec<u8>>,
    /// The file that has this path and build id; `None` if there were several.
    by_build_id: FxHashMap<(Vec<u8>, Vec<u8>), Option<usize>>,
    /// Why a process's first mappings, or those that it inherited, are unknown.
    hidden: FxHashMap<u32, String>,
}

impl SavedMaps {
    /// `None` if the capture has no such file, or only an earlier run's. The gap says why a file
    /// cannot be used.
    pub fn open(scan: &Scan) -> Result<Option<Self>, Box<Gap>> {
        let mut path = scan.capture.prefix().as_os_str().to_owned();
        path.push(SUFFIX);
        let maps = read(path.as_ref()).map_err(|cause| {
            Gap::new(Kind::UnreadableMappings).subject(path.to_string_lossy()).cause(cause)
        })?;
        let is_this_runs =
            |maps: &Maps| scan.iterations.first().is_some_and(|it| it.stop == maps.first_stop);
        Ok(maps.filter(is_this_runs).map(Self::new))
    }

    fn new(maps: Maps) -> Self {
        let build_id = |file: &MappedFile| build_id_from_hex(&file.build_id).unwrap_or_default();
        let build_ids = Vec::from_iter(maps.files.iter().map(build_id));
        let mut by_build_id = FxHashMap::default();
        for (index, file) in maps.files.iter().enumerate() {
            let key = (file.path.as_bytes().to_vec(), build_ids[index].clone());
            by_build_id.entry(key).and_modify(|one| *one = None).or_insert(Some(index));
        }
        let mut hidden = FxHashMap::<u32, String>::default();
        for Change { pid, what, .. } in &maps.changes {
            let cause = match what {
                What::Hidden(cause) => Some(cause),
                What::Fork { parent } => hidden.get(parent),
                _ => None,
            };
            hidden.extend(cause.cloned().map(|cause| (*pid, cause)));
        }
        Self { maps, build_ids, by_build_id, hidden }
    }

    /// The process of a sample. One with no address space belongs to its CPU.
    pub fn pid(cpu: u32, aspace: Option<u64>) -> u32 {
        aspace.map_or(FIRST_CPU_PID + cpu, |pid| pid as u32)
    }

    /// Adds the changes that lead up to the end of `iteration`. `time` converts ticks.
    pub fn add_to<'a>(
        &'a self,
        batch: &mut Batch<'a>,
        scan: &Scan,
        iteration: usize,
        time: impl Fn(u64) -> u64,
    ) {
        let changes = &self.maps.changes;
        let end = |iteration: usize| {
            changes.partition_point(|it| it.ticks <= scan.iterations[iteration].stop)
        };
        let range = iteration.checked_sub(1).map_or(0, end)..end(iteration);
        for change in changes.get(range).unwrap_or_default() {
            if let Some(record) = self.record(change) {
                batch.push(time(change.ticks), record);
            }
        }
        // A run can be killed between saving its buffers and saving this file.
        if scan.iterations[iteration].stop > self.maps.until {
            batch.push(time(scan.iterations[iteration].stop), Record::TrackingLost);
        }
    }

    fn record<'a>(&'a self, &Change { pid, ref what, .. }: &'a Change) -> Option<Record<'a>> {
        let thread = |change| Record::Thread(Thread { pid, tid: pid, change });
        Some(match *what {
            What::Fork { parent } => {
                thread(ThreadChange::Started { parent_pid: parent, parent_tid: parent })
            }
            What::Exec(ref name) => thread(ThreadChange::Exec(name.as_bytes())),
            What::Name(ref name) => thread(ThreadChange::Named(name.as_bytes())),
            What::Map { start, length, offset, file: index } => {
                let file = match &self.build_ids[index][..] {
                    // `mapped_file` takes the number back out.
                    [] => FileId::Inode { major: 0, minor: 0, inode: index as u64 + 1 },
                    id => FileId::BuildId(id),
                };
                let path = self.maps.files[index].path.as_bytes();
                Record::Mapping(Mapping { pid, start, length, offset, file, path })
            }
            What::Hidden(_) => return None,
            What::Lost => Record::TrackingLost,
        })
    }

    pub fn gap(&self) -> Option<Gap> {
        self.maps.kernel.modules_changed.then(|| Gap::new(Kind::ModulesChanged))
    }
}

fn read(path: &Path) -> Result<Option<Maps>, String> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err("only the user who ran the spec may read it; chown it".into());
        }
        file => file.map_err(|error| error.to_string())?,
    };
    if file.metadata().is_ok_and(|it| it.len() > MAX_BYTES) {
        return Err("it is larger than 256 MiB".into());
    }
    let maps: Maps = serde_json::from_reader(BufReader::new(file.take(MAX_BYTES)))
        .map_err(|error| format!("it is damaged: {error}"))?;
    let lacks_file =
        |it: &Change| matches!(it.what, What::Map { file, .. } if file >= maps.files.len());
    if maps.changes.iter().any(lacks_file) || !maps.changes.is_sorted_by_key(|it| it.ticks) {
        return Err("it is damaged: a change is out of order, or names no file".into());
    }
    Ok(Some(maps))
}

impl Host for SavedMaps {
    fn process(&self, pid: u32, _: u64) -> Result<Option<Running>, String> {
        self.hidden.get(&pid).cloned().map_or(Ok(None), Err)
    }

    fn thread_name(&self, pid: u32, _: u32) -> Option<String> {
        Some(format!("cpu{}", pid.checked_sub(FIRST_CPU_PID)?))
    }

    /// A build id need not cover the names, so the size and the modification time must match too. A
    /// package keeps all three on another machine. With no build id, only the very file will do.
    fn mapped_file(
        &self,
        mapping: &Mapping<'_>,
        _: u64,
        _: &mut dyn Iterator<Item = u32>,
    ) -> Option<FileRef> {
        let index = match mapping.file {
            FileId::BuildId(id) => (*self.by_build_id.get(&(mapping.path.into(), id.into()))?)?,
            FileId::Inode { inode, .. } => inode as usize - 1,
        };
        let (saved, has_build_id) =
            (self.maps.files[index].state?, !self.build_ids[index].is_empty());
        let path = Path::new(OsStr::from_bytes(mapping.path));
        // A process in a container may still be running.
        let in_its_root =
            Path::new(&format!("/proc/{}/root", mapping.pid)).join(path.strip_prefix("/").ok()?);
        [path.into(), in_its_root].into_iter().find_map(|path| {
            let file = open_regular(&path)?.metadata().ok()?;
            let now = FileState::of(&file);
            let is_it = now == saved
                || has_build_id && FileState { changed: saved.changed, ..now } == saved;
            is_it.then(|| FileRef { paths: vec![path], stamp: Stamp::of(&file), root: None })
        })
    }

    /// The vDSO is a part of the kernel, so this machine has it if it runs the same one.
    fn vdso(&self, address: u64) -> Option<Vec<u8>> {
        let (here, build_id) = (LiveHost::new(Origin::now()), self.kernel_build_id());
        here.vdso(address).filter(|_| !build_id.is_empty() && here.kernel_build_id() == build_id)
    }

    fn kernel_symbols(&self) -> Option<Box<dyn BufRead>> {
        Some(Box::new(Cursor::new(self.maps.kernel.symbols.join("\n"))))
    }

    fn kernel_build_id(&self) -> Vec<u8> {
        build_id_from_hex(&self.maps.kernel.build_id).unwrap_or_default()
    }
}
