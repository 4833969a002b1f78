//! The names and ancestry of the threads of a run.

use perfmon_abi::buffer::{Thread, ThreadChange};
use perfmon_abi::extended::Scope;
use perfmon_linux::system::Proc;
use std::collections::BTreeMap;
use std::fs;

#[derive(Clone, Debug, Default)]
pub(super) struct Threads(BTreeMap<u32, Facts>);

#[derive(Clone, Debug, Default)]
struct Facts {
    name: String,
    /// If it began during the run: its ancestor that was there from the start.
    root_thread: Option<u32>,
    ended: bool,
}

impl Threads {
    /// The threads that `scope` has now, since records tell only of changes. Those that `/proc`
    /// hides from this user go unnamed.
    pub fn of(scope: &Scope) -> Self {
        let threads = match (scope, Proc::check()) {
            (Scope::Processes(pids), Ok(proc)) => {
                pids.iter().flat_map(|&pid| proc.threads(pid)).collect()
            }
            (Scope::Threads(tids), Ok(_)) => tids.clone(),
            (&Scope::Thread(tid), Ok(_)) => vec![tid],
            _ => return Self::default(),
        };
        let named = threads.into_iter().filter_map(|tid| {
            let line = fs::read(format!("/proc/{tid}/task/{tid}/comm")).ok()?;
            let name = String::from_utf8_lossy(line.strip_suffix(b"\n")?).into_owned();
            Some((tid, Facts { name, ..Facts::default() }))
        });
        Self(named.collect())
    }

    /// Takes the records in order of time.
    pub fn change(&mut self, thread: Thread<'_>) {
        match thread.change {
            ThreadChange::Started { parent_tid, .. } => {
                let mut facts = self.0.get(&parent_tid).cloned().unwrap_or_default();
                facts.root_thread.get_or_insert(parent_tid);
                facts.ended = false;
                self.0.insert(thread.tid, facts);
            }
            ThreadChange::Named(name) | ThreadChange::Exec(name) => {
                self.0.entry(thread.tid).or_default().name = String::from_utf8_lossy(name).into();
            }
            ThreadChange::Exited => self.0.entry(thread.tid).or_default().ended = true,
            _ => {}
        }
    }

    /// Empty if unknown.
    pub fn name(&self, thread: u32) -> &str {
        self.0.get(&thread).map_or("", |facts| &facts.name)
    }

    /// Whether a thread both began and ended during the run.
    pub fn any_came_and_went(&self) -> bool {
        self.0.values().any(|facts| facts.ended && facts.root_thread.is_some())
    }

    /// Each thread that began during the run, and its root thread.
    pub fn begun(&self) -> impl Iterator<Item = (u32, u32)> + '_ {
        self.0.iter().filter_map(|(&thread, facts)| Some((thread, facts.root_thread?)))
    }
}
