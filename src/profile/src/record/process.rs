//! The measured processes: what each has mapped where, and what its threads are called.

use super::catalog::Catalog;
use super::image::{Image, Images};
use super::jit::{Doubts, JitMap};
use super::procfs;
use crate::model::{Frame, Id, Thread};
use crate::ranges::Ranges;
use crate::sink::Sink;
use crate::unwind::Rule;
use perfmon::buffer::{self, Mapping, ThreadChange};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;
use std::io::ErrorKind;
use std::rc::Rc;

#[derive(Clone)]
struct Region {
    image: Rc<Image>,
    /// Adding this to an address, with wrapping, gives its offset in the file.
    to_offset: u64,
}

#[derive(Default)]
struct Task {
    name: String,
    /// Its entry in the file, under its present name.
    id: Option<Id<Thread>>,
    sampled: bool,
    /// How many sweeps have passed since it ended. It still runs, and is sampled, for a moment.
    ended: Option<u8>,
}

#[derive(Default)]
pub(super) struct Process {
    pid: u32,
    name: String,
    /// When it began its program, in nanoseconds since 1970.
    began: i128,
    /// Shared with its parent until either maps something.
    regions: Rc<Ranges<Region>>,
    tasks: FxHashMap<u32, Task>,
    jit: Option<Box<JitMap>>,
    /// Whether records of its mappings may have been lost.
    stale: bool,
    starting: bool,
    /// Whether `/proc` kept the mappings that it already had from this user.
    pub hidden: bool,
}

impl Process {
    /// Adds the frames at `address` to `frames`, innermost first, and says how to leave the code
    /// that is there, if any is.
    pub fn resolve(
        &mut self,
        address: u64,
        catalog: &mut Catalog,
        frames: &mut Vec<Id<Frame>>,
    ) -> Option<Rule> {
        let Region { image, to_offset } = self.regions.get(address)?;
        self.starting = false;
        if image.is_generated() {
            let jit = self.jit.get_or_insert_with(|| JitMap::new(self.pid, self.began).into());
            frames.push(jit.frame(address, catalog));
            return Some(Rule::FramePointer);
        }
        let place = image.place(address.wrapping_add(*to_offset), catalog);
        frames.extend(&place.frames);
        Some(place.rule.clone())
    }

    pub fn has_mapped(&self, address: u64) -> bool {
        self.regions.get(address).is_some()
    }

    /// Whether it has begun a new program, in which no sample has fallen yet.
    pub fn is_starting(&self) -> bool {
        self.starting
    }

    /// The entry of a thread that has just been sampled.
    pub fn sampled_thread(&mut self, tid: u32, catalog: &mut Catalog) -> Id<Thread> {
        let task = self.tasks.entry(tid).or_insert_with(|| running_task(self.pid, tid));
        task.sampled = true;
        *task.id.get_or_insert_with(|| {
            catalog.writer.thread(&Thread::new(self.pid, tid, &task.name, &self.name))
        })
    }

    fn map(&mut self, mapping: &Mapping<'_>, time: i128, images: &mut Images) {
        let &Mapping { start, length, offset, .. } = mapping;
        let region =
            Region { image: images.of(mapping, time), to_offset: offset.wrapping_sub(start) };
        Rc::make_mut(&mut self.regions).insert(start..start.saturating_add(length), region);
    }

    /// Replaces what is known with what `/proc` says now.
    fn read_procfs(&mut self, images: &mut Images) {
        let (pid, now) = (self.pid, procfs::now(ClockId::Realtime));
        let tids: Vec<_> = procfs::ids(&format!("/proc/{pid}/task")).collect();
        self.tasks.values_mut().for_each(|task| task.ended = Some(0));
        for &tid in &tids {
            let task = running_task(pid, tid);
            let known = self.tasks.entry(tid).or_default();
            *known = Task {
                id: known.id.filter(|_| known.name == task.name),
                sampled: known.sampled,
                ..task
            };
        }
        if self.name.is_empty() || !tids.is_empty() {
            self.name = running_task(pid, pid).name;
        }
        self.began = procfs::began(pid).unwrap_or(self.began);
        self.regions = Rc::default();
        self.stale = false;
        // A main thread that has ended shows no mappings, though its process goes on.
        let maps = tids.iter().find_map(|tid| {
            let maps = std::fs::read(format!("/proc/{pid}/task/{tid}/maps"));
            self.hidden = maps.as_ref().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
            maps.ok().filter(|maps| !maps.is_empty())
        });
        for mapping in procfs::mappings(pid, &maps.unwrap_or_default()) {
            self.map(&mapping, now, images);
        }
    }

    fn name_late(&mut self, catalog: &mut Catalog) {
        if let Some(jit) = &mut self.jit {
            jit.name_late(catalog);
        }
    }

    fn jit_doubts(&self) -> Doubts {
        self.jit.as_ref().map(|jit| jit.doubts()).unwrap_or_default()
    }
}

/// A thread whose start was not seen.
fn running_task(pid: u32, tid: u32) -> Task {
    match procfs::thread_name(pid, tid) {
        Some(name) => Task { name, ..Task::default() },
        None if pid == 0 => Task { name: "[idle]".into(), ..Task::default() },
        None => Task { name: "[unknown]".into(), ended: Some(0), ..Task::default() },
    }
}

/// Times here are in nanoseconds since 1970, to be compared with those of files.
#[derive(Default)]
pub(super) struct Processes {
    processes: FxHashMap<u32, Process>,
    images: Images,
    /// Those of the processes that are forgotten.
    jit_doubts: Doubts,
    pub threads_ended: u64,
    pub threads_unsampled: u64,
}

impl Processes {
    /// The process `pid`, which is read from `/proc` if its start was not seen.
    pub fn get(&mut self, pid: u32) -> &mut Process {
        self.with_images(pid).0
    }

    /// Readies a command, whose first samples can come from inside `exec`, ahead of its record.
    pub fn expect(&mut self, pid: u32) {
        self.processes
            .insert(pid, Process { pid, stale: true, starting: true, ..Process::default() });
    }

    fn with_images(&mut self, pid: u32) -> (&mut Process, &mut Images) {
        let unseen = || Process { pid, stale: true, ..Process::default() };
        let process = self.processes.entry(pid).or_insert_with(unseen);
        if process.stale {
            process.read_procfs(&mut self.images);
        }
        (process, &mut self.images)
    }

    pub fn map(&mut self, mapping: &Mapping<'_>, time: i128) {
        let (process, images) = self.with_images(mapping.pid);
        process.map(mapping, time, images);
    }

    pub fn change(&mut self, thread: &buffer::Thread<'_>, time: i128, catalog: &mut Catalog) {
        let &buffer::Thread { pid, tid, change } = thread;
        match change {
            ThreadChange::Started { parent_pid, parent_tid } => {
                let parent = self.get(parent_pid);
                let name =
                    parent.tasks.get(&parent_tid).map_or(&parent.name, |it| &it.name).clone();
                if pid != parent_pid {
                    let (regions, hidden) = (parent.regions.clone(), parent.hidden);
                    let child = Process {
                        pid,
                        name: name.clone(),
                        began: time,
                        regions,
                        hidden,
                        ..Process::default()
                    };
                    self.replace(child, catalog);
                }
                self.get(pid).tasks.insert(tid, Task { name, ..Task::default() });
            }
            ThreadChange::Exec(name) => {
                let name = String::from_utf8_lossy(name).into_owned();
                let task = Task { name: name.clone(), ..Task::default() };
                let tasks = FxHashMap::from_iter([(tid, task)]);
                self.replace(
                    Process { pid, name, began: time, tasks, starting: true, ..Process::default() },
                    catalog,
                );
            }
            ThreadChange::Named(name) => {
                let process = self.get(pid);
                let task = process.tasks.entry(tid).or_default();
                (task.name, task.id) = (String::from_utf8_lossy(name).into_owned(), None);
                if tid == pid {
                    process.name.clone_from(&task.name);
                }
            }
            ThreadChange::Exited => {
                let task = self.processes.get_mut(&pid).and_then(|it| it.tasks.get_mut(&tid));
                if let Some(task) = task.filter(|task| task.ended.is_none()) {
                    task.ended = Some(0);
                    self.threads_ended += 1;
                    self.threads_unsampled += u64::from(!task.sampled);
                }
            }
            _ => {}
        }
    }

    fn replace(&mut self, process: Process, catalog: &mut Catalog) {
        if let Some(mut old) = self.processes.insert(process.pid, process) {
            old.name_late(catalog);
            self.jit_doubts = self.jit_doubts.and(old.jit_doubts());
        }
    }

    /// Records were lost, so any address may now belong to another file.
    pub fn distrust(&mut self) {
        self.processes.values_mut().for_each(|process| process.stale = true);
    }

    /// JITs may have named more code since their files were last read.
    pub fn expire_jit_maps(&mut self) {
        self.processes.values_mut().filter_map(|it| it.jit.as_mut()).for_each(|jit| jit.expire());
    }

    /// Forgets what ended before the previous sweep, so that memory follows what is running.
    pub fn sweep(&mut self, catalog: &mut Catalog) {
        self.processes.retain(|&pid, process| {
            process.name_late(catalog);
            process.tasks.retain(|&tid, task| {
                if process.stale && task.ended.is_none() {
                    task.ended = running_task(pid, tid).ended;
                }
                task.ended = task.ended.map(|sweeps| sweeps + 1);
                task.ended.is_none_or(|sweeps| sweeps < 2)
            });
            if process.tasks.is_empty() {
                self.jit_doubts = self.jit_doubts.and(process.jit_doubts());
            }
            !process.tasks.is_empty()
        });
        self.images.sweep();
    }

    /// Where names are missing or in doubt.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let doubts = self.processes.values().map(Process::jit_doubts);
        self.images.notes().chain(doubts.fold(self.jit_doubts, Doubts::and).notes())
    }
}
