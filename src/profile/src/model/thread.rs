//! Who was sampled.

use super::Id;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// A process while it runs one program. Each `exec` begins another entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// The id of the process that started it, if known.
    pub parent: Option<u32>,
    /// Its arguments, cut to 4 KiB in all. Empty if it ended before they could be read.
    pub command_line: Vec<String>,
    /// Its path in the cgroup hierarchy; empty if unknown.
    pub cgroup: String,
    /// When it began this program, in nanoseconds since the recording began, if that was seen.
    pub started: Option<u64>,
    /// When its last thread ended or it began another program, if that was seen.
    pub ended: Option<u64>,
    /// How it ended. Linux tells only a process's parent, so only the command has this.
    pub exit: Option<Exit>,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// It exited with this status.
    Status(i32),
    /// This signal killed it.
    Signal(i32),
}

/// A thread under one name. One that is renamed, or starts another program, gets a second entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Thread {
    /// Its process; 0 for an idle CPU.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
    /// Its name.
    pub name: String,
    /// The name of its process.
    pub process: String,
    /// What else is known of its process.
    pub process_entry: Option<Id<Process>>,
}

impl Thread {
    /// The name of a thread or process that a file says nothing of. Its id is then 0.
    pub const UNKNOWN: &'static str = "[unknown]";
    /// The id of a thread or process that stands for all of its name in several recordings.
    pub const MERGED: u32 = u32::MAX;

    /// The thread `tid`, called `name`, of the process `pid`, called `process`.
    pub fn new(pid: u32, tid: u32, name: impl Into<String>, process: impl Into<String>) -> Self {
        Self { pid, tid, name: name.into(), process: process.into(), process_entry: None }
    }

    /// Its name and, if it has one, its id: `worker (12)`.
    pub fn label(&self) -> Cow<'_, str> {
        with_id(&self.name, self.tid)
    }

    /// The same of its process.
    pub fn process_label(&self) -> Cow<'_, str> {
        with_id(&self.process, self.pid)
    }
}

pub(crate) fn with_id(name: &str, id: u32) -> Cow<'_, str> {
    match (name, id) {
        (Thread::UNKNOWN, 0) | (_, Thread::MERGED) => name.into(),
        _ => format!("{name} ({id})").into(),
    }
}
