//! The measured processes, as records begin, change and end them.
//!
//! The host answers for now, while records lag behind. So an answer holds for an earlier time only
//! if no record in between undoes it, and each batch is looked through for those first.

use super::address_space::AddressSpace;
use super::code::{Generated, Images, SharedImage};
use super::context::Context;
use super::process::{Process, Thread};
use super::unreported::{self, begins_program};
use crate::model::{self, Exit, Id};
use crate::runtime::Runtime;
use crate::sink::Sink;
use crate::source::{Batch, Command, Host, Record, RunningMapping};
use perfmon::buffer::{self, Mapping, ThreadChange};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How far up the tree of processes a living ancestor is looked for. Reused ids can make a circle.
const MAX_ANCESTORS: usize = 16;

/// Reading a process's mappings waits this many times as long as it last took.
const COMPARISON_PAUSE: u64 = 100;
/// It also waits this many nanoseconds, except early in a run.
const MIN_COMPARISON_PAUSE: u64 = 80_000_000;

/// A command line that the host gave, which the next batch may show to be another program's.
struct Unconfirmed {
    entry: Id<model::Process>,
    command: Command,
    read_at: u64,
}

#[derive(Default)]
pub(super) struct Processes {
    processes: FxHashMap<u32, Process>,
    pub images: Images,
    /// The measured command's id, and its latest entry.
    command: Option<(u32, Option<Id<model::Process>>)>,
    /// The processes that the host described before the first batch, and when.
    described_early: FxHashMap<u32, u64>,
    /// The latest time at which records may have been lost.
    lost_until: Option<u64>,
    /// Those that got their entries in this batch.
    new_entries: Vec<(u32, Id<model::Process>)>,
    /// The command lines of this batch's new processes, and when each was read. That is before the
    /// batch is symbolized, which can take longer than they live.
    new_commands: FxHashMap<u32, (Command, u64)>,
    unconfirmed: FxHashMap<u32, Unconfirmed>,
    /// Mappings that no record told of, each with its process and when the host had it.
    unreported: Vec<(u32, RunningMapping, u64)>,
    /// The code of ended processes whose maps are not yet read to their ends.
    retired: Vec<Generated>,
    /// The processes that began during the recording and had a runtime.
    pub runtimes: FxHashMap<u32, Runtime>,
    /// The timebase's, in nanoseconds; 0 unless it is a clock.
    period: u64,
}

impl Processes {
    pub fn new(period: u64) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn expect_command(&mut self, pid: u32) {
        let (complete_at, parent) = (Some(0), Some(std::process::id()));
        let command = Process { pid, parent, complete_at, is_starting: true, ..Process::default() };
        self.processes.insert(pid, command);
        self.command = Some((pid, None));
    }

    pub fn command_ended(&mut self, exit: Exit, sink: &mut dyn Sink) {
        if let Some((_, Some(entry))) = self.command {
            sink.end_process(entry, None, Some(exit));
        }
    }

    pub fn add_running(&mut self, pid: u32, host: &dyn Host) {
        let (space, at) = self.ask_host(pid, host.now(), host);
        self.get(pid).space = space;
        self.described_early.insert(pid, at);
    }

    /// Takes back what the host said, where `batch` shows that it became true only later.
    pub fn look_ahead(&mut self, batch: &Batch<'_>, cx: &mut Context<'_>) {
        for (time, record) in batch.records() {
            let (pid, mapping) = match record {
                Record::Mapping(mapping) => (mapping.pid, Some(mapping)),
                Record::Thread(thread) if begins_program(thread) => (thread.pid, None),
                Record::TrackingLost => {
                    self.lost_until = Some(time);
                    self.unconfirmed.clear();
                    continue;
                }
                _ => continue,
            };
            if self.described_early.get(&pid).is_some_and(|&at| time <= at) {
                let space = &mut self.get(pid).space;
                match mapping {
                    Some(mapping) => space.unmap(mapping),
                    None => *space = AddressSpace::default(),
                }
            }
            if mapping.is_none() && self.unconfirmed.get(&pid).is_some_and(|it| time <= it.read_at)
            {
                self.unconfirmed.remove(&pid);
            }
        }
        self.described_early = FxHashMap::default();
        self.confirm_commands(cx);
        self.find_unreported(batch, cx);
    }

    fn find_unreported(&mut self, batch: &Batch<'_>, cx: &Context<'_>) {
        for (pid, reported) in unreported::by_process(batch) {
            let began = cx.host.now();
            let process =
                self.processes.entry(pid).or_insert_with(|| Process { pid, ..Process::default() });
            if reported.is_sampled && (reported.is_new || process.entry.is_none()) {
                // Inside `exec`, a process has no arguments yet.
                let command = cx.host.command(pid).filter(|it| !it.arguments.is_empty());
                self.new_commands.extend(command.map(|it| (pid, (it, cx.host.now()))));
            }
            if !reported.is_sampled
                || began < process.next_comparison
                || process.space.is_in_doubt()
            {
                continue;
            }
            let (present, at) = (cx.host.mappings(pid), cx.host.now());
            let pause = ((at - began) * COMPARISON_PAUSE).max(MIN_COMPARISON_PAUSE.min(at / 2));
            process.next_comparison = at.saturating_add(pause);
            for mapping in present {
                if !reported.explains(&mapping.of(pid), &process.space) {
                    // A program may put a copy of its code in the same place, to get huge pages.
                    let is_copy = process.still_has_its_code(mapping.start, cx);
                    self.unreported.push((pid, mapping, if is_copy { 0 } else { at }));
                }
            }
        }
    }

    fn confirm_commands(&mut self, cx: &mut Context<'_>) {
        let mut confirmed = Vec::from_iter(self.unconfirmed.drain());
        confirmed.sort_by_key(|(_, it)| it.entry);
        for (pid, Unconfirmed { entry, command, .. }) in confirmed {
            match self.processes.get_mut(&pid).filter(|it| it.entry == Some(entry)) {
                Some(process) => {
                    process.command = Some(command);
                    process.describe(&mut cx.interner.sink);
                }
                None => {
                    cx.interner.sink.describe_process(entry, &command.arguments, &command.cgroup)
                }
            }
        }
    }

    fn get(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process { pid, ..Process::default() })
    }

    /// Whether every mapping since `complete_at` has been reported.
    fn is_followed(&self, complete_at: Option<u64>) -> bool {
        complete_at > self.lost_until
    }

    /// Notes the cgroup that `pid` is about to be sampled in.
    pub fn set_cgroup(&mut self, pid: u32, cgroup: &Rc<str>, cx: &mut Context<'_>) {
        self.get(pid).set_cgroup(cgroup, &mut cx.interner.sink);
    }

    /// The process `pid`, which has just been sampled.
    pub fn sampled(&mut self, pid: u32, cx: &mut Context<'_>) -> &mut Process {
        if !self.is_followed(self.processes.get(&pid).and_then(|it| it.complete_at)) {
            let (later, at) = self.ask_host(pid, cx.time, cx.host);
            // With nothing known and nothing lost there is no doubt to report: it has ended.
            if self.lost_until.is_some() || !later.is_empty() {
                self.get(pid).space.doubt_until(at, later);
            }
        }
        let process = self.processes.get_mut(&pid).expect("the host was asked about it");
        for (_, mapping, until) in self.unreported.iter().filter(|it| it.0 == pid) {
            process.space.doubt_addresses(&mapping.of(pid), *until);
        }
        process.space.advance(cx.time);
        if process.entry.is_none() {
            self.new_entries.push((pid, process.entry(&mut cx.interner.sink)));
        }
        process
    }

    /// Takes the host's word for the threads of the process that was `pid` at `time`. Returns its
    /// address space, and when it was so.
    fn ask_host(&mut self, pid: u32, time: u64, host: &dyn Host) -> (AddressSpace, u64) {
        let (running, hidden) = match host.process(pid, time) {
            Ok(running) => (running, None),
            Err(cause) => (None, Some(cause.into())),
        };
        let at = running.as_ref().map_or_else(|| host.now(), |running| running.at);
        let mut space = AddressSpace::default();
        for mapping in running.iter().flat_map(|it| &it.mappings).map(|it| it.of(pid)) {
            self.get(pid).notice(&mapping, host);
            space.map(&mapping, self.images.of(&mapping, at, host, &mut std::iter::empty()));
        }
        // An answer must outdate the loss that prompted it, even on a host with no clock.
        let complete_at = Some(at).max(self.lost_until.map(|time| time + 1));
        let process = self.get(pid);
        (process.complete_at, process.hidden) = (complete_at, hidden);
        process.threads.values_mut().for_each(|thread| thread.ended = thread.ended.or(Some(0)));
        if let Some(running) = running {
            process.parent = process.parent.or(running.parent);
            for (tid, name) in running.threads {
                if tid == pid {
                    process.name.clone_from(&name);
                }
                let thread = process.threads.entry(tid).or_default();
                thread.rename(name);
                thread.ended = None;
            }
        }
        (space, at)
    }

    pub fn image(&mut self, mapping: &Mapping<'_>, cx: &Context<'_>) -> SharedImage {
        let parent = |pid: &u32| self.processes.get(pid)?.parent;
        let ancestors = std::iter::successors(parent(&mapping.pid), parent);
        self.images.of(mapping, cx.time, cx.host, &mut ancestors.take(MAX_ANCESTORS))
    }

    pub fn map(&mut self, mapping: &Mapping<'_>, cx: &mut Context<'_>) {
        let image = self.image(mapping, cx);
        let process = self.get(mapping.pid);
        process.space.advance(cx.time);
        process.space.map(mapping, image);
        process.notice(mapping, cx.host);
        process.compare_early(mapping.start, cx);
        let runtime = process.runtime().filter(|_| process.started.is_some());
        self.runtimes.extend(runtime.map(|runtime| (mapping.pid, runtime)));
    }

    /// The processes that have a JVM, and have been sampled.
    pub fn sampled_jvms(&self) -> Vec<u32> {
        let sampled = self.processes.values().filter(|process| process.entry.is_some());
        sampled.filter(|it| it.runtime() == Some(Runtime::Java)).map(|it| it.pid).collect()
    }

    pub fn change(&mut self, thread: &buffer::Thread<'_>, cx: &mut Context<'_>) {
        let (&buffer::Thread { pid, tid, change }, now) = (thread, Some(cx.time));
        match change {
            ThreadChange::Started { parent_pid, parent_tid } => {
                let parent = self.get(parent_pid);
                parent.space.advance(cx.time);
                let name =
                    parent.threads.get(&parent_tid).map_or(&parent.name, |it| &it.name).clone();
                if pid != parent_pid {
                    let (space, hidden) = (parent.space.clone(), parent.hidden.clone());
                    let complete_at = parent.complete_at.filter(|_| !space.is_in_doubt());
                    let child = Process {
                        pid,
                        parent: Some(parent_pid).filter(|&parent| parent != 0),
                        name: name.clone(),
                        started: now,
                        space,
                        complete_at,
                        hidden,
                        generated: parent.generated.forked((parent_pid, parent.started), cx.time),
                        ..Process::default()
                    };
                    self.runtimes.extend(child.runtime().map(|runtime| (pid, runtime)));
                    self.replace(child, cx);
                }
                self.get(pid)
                    .threads
                    .insert(tid, Thread { name, started: now, ..Thread::default() });
            }
            ThreadChange::Exec(name) => self.exec(pid, tid, &String::from_utf8_lossy(name), cx),
            ThreadChange::Named(name) => {
                let (process, name) = (self.get(pid), String::from_utf8_lossy(name).into_owned());
                if tid == pid {
                    process.name.clone_from(&name);
                }
                process.threads.entry(tid).or_default().rename(name);
            }
            ThreadChange::Exited => {
                let Some(process) = self.processes.get_mut(&pid) else { return };
                process.last_exit = now;
                let Some(thread) = process.threads.get_mut(&tid) else { return };
                if thread.ended.replace(0).is_none() {
                    let facts = cx.interner.sink.facts();
                    facts.threads_ended += 1;
                    facts.threads_unsampled += u64::from(!thread.sampled);
                    let lifetime = thread.started.map(|started| cx.time.saturating_sub(started));
                    if let Some(time) = lifetime.filter(|&it| it < self.period && !thread.sampled) {
                        facts.observed.brief_threads += 1;
                        facts.observed.brief_time += time;
                    }
                }
            }
            _ => {}
        }
    }

    fn exec(&mut self, pid: u32, tid: u32, name: &str, cx: &mut Context<'_>) {
        let (old, now) = (self.get(pid), Some(cx.time));
        old.last_exit = now;
        // A command's thread is measured only from here on.
        let mut thread =
            old.threads.remove(&tid).unwrap_or(Thread { started: now, ..Thread::default() });
        (thread.name, thread.entry, thread.ended) = (name.into(), None, None);
        let mut new = Process {
            pid,
            parent: old.parent,
            name: name.into(),
            started: now,
            threads: FxHashMap::from_iter([(tid, thread)]),
            complete_at: now,
            is_starting: true,
            ..Process::default()
        };
        // The command has an entry even if it is never sampled, to hold its exit status.
        if let Some((_, entry)) = self.command.as_mut().filter(|(command, _)| *command == pid) {
            self.new_entries.push((pid, *entry.insert(new.entry(&mut cx.interner.sink))));
        }
        self.replace(new, cx);
    }

    fn replace(&mut self, process: Process, cx: &mut Context<'_>) {
        if let Some(old) = self.processes.insert(process.pid, process) {
            retire(old, &mut self.retired, cx);
        }
    }

    pub fn end_batch(&mut self, cx: &mut Context<'_>) {
        for (pid, mapping, _) in std::mem::take(&mut self.unreported) {
            let mapping = mapping.of(pid);
            let image = self.images.of(&mapping, cx.host.now(), cx.host, &mut std::iter::empty());
            let process = self.get(pid);
            process.space.map(&mapping, image);
            process.compare_early(mapping.start, cx);
        }
        for (pid, entry) in self.new_entries.drain(..) {
            let process = self.processes.get(&pid).filter(|it| it.entry == Some(entry));
            let read = || Some((cx.host.command(pid)?, cx.host.now()));
            let command = process.and_then(|process| {
                self.new_commands.remove(&pid).or_else(read).filter(|it| it.0.name == process.name)
            });
            if let Some((mut command, read_at)) = command {
                if let Some(sampled_in) = process.and_then(|it| it.cgroup.as_deref()) {
                    command.cgroup = sampled_in.into();
                }
                self.unconfirmed.insert(pid, Unconfirmed { entry, command, read_at });
            }
        }
        self.new_commands.clear();
        self.finish_retired(cx);
        let maps = self.processes.values_mut().map(|process| &mut process.generated);
        maps.filter(|map| map.is_behind()).for_each(|map| _ = map.name_late(cx));
    }

    pub fn sweep(&mut self, cx: &mut Context<'_>) {
        let lost_until = self.lost_until;
        let ended = self.processes.extract_if(|&pid, process| {
            // The record of a thread's end may be among those that were lost.
            let may_be_gone = lost_until.is_some() && process.complete_at <= lost_until;
            process.threads.retain(|&tid, thread| {
                if may_be_gone && cx.host.thread_name(pid, tid).is_none() {
                    thread.ended.get_or_insert(0);
                }
                thread.ended = thread.ended.map(|sweeps| sweeps + 1);
                thread.ended.is_none_or(|sweeps| sweeps < 2)
            });
            // One whose mappings are hidden has no list of threads either, until they are sampled.
            let is_hidden = || process.hidden.is_some() && cx.host.thread_name(pid, pid).is_some();
            process.threads.is_empty() && !is_hidden()
        });
        for (_, process) in Vec::from_iter(ended) {
            retire(process, &mut self.retired, cx);
        }
        let maps = self.processes.values_mut().map(|process| &mut process.generated);
        maps.for_each(|map| _ = map.name_late(cx));
        self.images.sweep();
    }

    /// As [`finish`](Self::finish), but the processes go on.
    pub fn end_segment(&mut self, cx: &mut Context<'_>) {
        self.confirm_commands(cx);
        for process in self.processes.values_mut() {
            let has_ended = process.threads.values().all(|thread| thread.ended.is_some());
            if let (Some(entry), Some(time), true) = (process.entry, process.last_exit, has_ended) {
                cx.interner.sink.end_process(entry, Some(time), None);
            }
            process.generated.name_late(cx);
            process.generated.finish(cx);
        }
        self.finish_retired(cx);
    }

    pub fn begin_segment(&mut self, sink: &mut dyn Sink) {
        self.processes.values_mut().for_each(Process::begin_segment);
        self.retired.clear();
        if let Some((pid, entry @ Some(_))) = &mut self.command {
            *entry = self.processes.get_mut(pid).map(|command| command.entry(sink));
            self.new_entries.extend(entry.map(|entry| (*pid, entry)));
        }
    }

    pub fn finish(&mut self, cx: &mut Context<'_>) {
        self.confirm_commands(cx);
        let mut processes = Vec::from_iter(self.processes.drain().map(|(_, process)| process));
        processes.sort_by_key(|process| process.entry);
        for mut process in processes {
            process.last_exit.take_if(|_| process.threads.values().any(|it| it.ended.is_none()));
            retire(process, &mut self.retired, cx);
        }
        self.finish_retired(cx);
    }

    fn finish_retired(&mut self, cx: &mut Context<'_>) {
        let read = Vec::from_iter(self.retired.extract_if(.., |code| code.name_late(cx)));
        read.iter().for_each(|code| code.finish(cx));
    }
}

/// Some runtimes write their perf map only as they exit, so that is kept for one more look.
fn retire(process: Process, retired: &mut Vec<Generated>, cx: &mut Context<'_>) {
    if let Some((entry, time)) = process.entry.zip(process.last_exit) {
        cx.interner.sink.end_process(entry, Some(time), None);
    }
    retired.push(process.generated);
}
