//! What tables can have a row for, and what each such thing is called.

use super::{Filter, Inlined};
use crate::model::{with_id, Frame, Function, Id, Library, Profile, Sample, State, Thread};
use std::borrow::Cow;

/// What a table has a row for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// Each function, within its library.
    Function(Inlined),
    /// Each program or library, within its directory.
    Library,
    /// Each source line, within its function. A function with no line information has one row.
    Line,
    /// Each thread, within its process.
    Thread,
    /// Each process.
    Process,
    /// Each CPU.
    Cpu,
    /// Each name that threads have, which perf calls `comm`.
    Command,
    /// Each cgroup, without those nested in it.
    Cgroup,
    /// Each source file.
    File,
    /// Each instruction, within its function. In a file, the address is the one that it is linked at.
    Address,
    /// Each reason to be blocked, and then being preempted and running.
    Wait,
}

impl Grouping {
    /// Whether it groups frames, so that a row has a total as well as its own cost.
    pub fn is_of_code(self) -> bool {
        matches!(self, Self::Function(_) | Self::Library | Self::Line | Self::File | Self::Address)
    }

    /// The samples of the row called `name`, in a table of libraries or of whole threads.
    pub fn filter(self, profile: &Profile, name: &str) -> Filter {
        let is_it = |key: Key<'_>| key.names(profile).0 == name;
        let mut filter = Filter::default();
        if self == Self::Library {
            let libraries = profile.libraries.iter().map(|(id, _)| id);
            filter.libraries = Some(libraries.filter(|&id| is_it(Key::Library(id))).collect());
        } else {
            let threads = profile.threads.iter().map(|(id, _)| id);
            let key = |thread| self.of_sample(profile, &Sample::new(0, 0, thread, Id::new(0)));
            filter.threads = Some(threads.filter(|&id| key(id).is_some_and(is_it)).collect());
        }
        filter
    }

    /// `None` unless this groups frames.
    pub(super) fn of_frame(self, profile: &Profile, frame: &Frame) -> Option<Key<'static>> {
        Some(match self {
            Self::Function(_) => Key::Function(frame.function),
            Self::Library => Key::Library(profile.functions[frame.function].library),
            Self::Line => Key::Line(frame.file, frame.line, frame.function),
            Self::File => Key::File(frame.file),
            Self::Address => Key::Address(frame.address, frame.function),
            _ => return None,
        })
    }

    /// `None` if this groups frames.
    pub(super) fn of_sample<'a>(self, profile: &'a Profile, sample: &Sample) -> Option<Key<'a>> {
        let thread = &profile.threads[sample.thread];
        let process = thread.process_entry.map(|entry| &profile.processes[entry]);
        Some(match self {
            Self::Thread => Key::Thread(thread.tid, &thread.name, thread.pid, &thread.process),
            Self::Process => Key::Process(
                thread.pid,
                &thread.process,
                process.map_or(&[], |it| &it.command_line),
            ),
            Self::Cpu => Key::Cpu(sample.cpu),
            Self::Command => Key::Command(&thread.name),
            Self::Cgroup => Key::Cgroup(match process.map_or("", |it| &it.cgroup) {
                "" if thread.pid == 0 => &thread.process,
                "" => Thread::UNKNOWN,
                path => path,
            }),
            Self::Wait => Key::Wait(sample.state, profile.wait_reason(sample)),
            _ => return None,
        })
    }
}

/// One value of a [`Grouping`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    Function(Id<Function>),
    Library(Id<Library>),
    Line(Option<Id<String>>, u32, Id<Function>),
    File(Option<Id<String>>),
    Address(Option<u64>, Id<Function>),
    /// Its id and name, and those of its process.
    Thread(u32, &'a str, u32, &'a str),
    /// Its id, its name and its command line.
    Process(u32, &'a str, &'a [String]),
    Cpu(u32),
    Command(&'a str),
    Cgroup(&'a str),
    Wait(State, Option<&'a str>),
}

impl<'a> Key<'a> {
    /// Its name, and that of what it is within.
    pub fn names(self, profile: &'a Profile) -> (Cow<'a, str>, Cow<'a, str>) {
        const NO_LINE: &str = "[no line information]";

        let name_of = |function: Id<Function>| Cow::from(&profile.functions[function].name);
        let library_of = |id: Id<Function>| &profile.libraries[profile.functions[id].library];
        let alone = |name: Cow<'a, str>| (name, "".into());
        match self {
            Self::Function(function) => (name_of(function), library_of(function).name().into()),
            Self::Library(library) => {
                let library = &profile.libraries[library];
                (library.name().into(), library.path.rsplit_once('/').unwrap_or_default().0.into())
            }
            Self::Line(file, line, function) => {
                let place = file.map(|file| format!("{}:{line}", profile.files[file]).into());
                (place.unwrap_or(NO_LINE.into()), name_of(function))
            }
            Self::File(file) => alone(file.map_or(NO_LINE, |file| &profile.files[file]).into()),
            Self::Address(None, function) => ("[no address]".into(), name_of(function)),
            Self::Address(Some(offset), function) => {
                let address = library_of(function).link_address(offset).unwrap_or(offset);
                (format!("{address:#x}").into(), name_of(function))
            }
            Self::Thread(tid, name, pid, process) => (with_id(name, tid), with_id(process, pid)),
            Self::Process(pid, name, _) => alone(with_id(name, pid)),
            Self::Cpu(cpu) => alone(cpu.to_string().into()),
            Self::Command(name) | Self::Cgroup(name) => alone(name.into()),
            Self::Wait(State::Blocked, reason) => {
                (reason.unwrap_or(Thread::UNKNOWN).into(), State::Blocked.name().into())
            }
            Self::Wait(state, _) => alone(state.name().into()),
        }
    }
}
