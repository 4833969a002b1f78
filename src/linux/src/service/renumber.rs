//! Puts the ids in records into a client's pid namespace.

use super::peer::PidView;
use super::task::Task;
use perfmon_abi::buffer::{Loss, LossKind, Record, Thread, ThreadChange};
use std::collections::HashMap;

/// Linux's ids are below this. A task that is outside the client's namespace, or that ended before
/// it could be looked up, gets our id plus this: distinct, and never another task's.
const NO_SUCH_ID: u32 = 1 << 22;
/// The most ids that are remembered.
const MAX_KNOWN: usize = 1 << 17;

/// From our ids to the client's.
#[derive(Default)]
pub struct Renumbering(HashMap<u32, u32>);

impl Renumbering {
    pub fn remember(&mut self, ours: u32, theirs: u32) {
        self.0.insert(ours, theirs);
    }

    pub fn apply(&mut self, view: &PidView, record: &mut Record<'_>) {
        if let Record::Thread(Thread { tid, change: ThreadChange::Started { .. }, .. }) = record {
            // A new thread may reuse the id of one that ended.
            self.0.remove(tid);
        }
        let mut theirs = |id| self.theirs(view, id);
        match record {
            Record::Sample(sample) => {
                (sample.pid, sample.tid) = (theirs(sample.pid), theirs(sample.tid));
            }
            Record::Switch(switch) => {
                (switch.pid, switch.tid) = (theirs(switch.pid), theirs(switch.tid));
            }
            Record::Mapping(mapping) => mapping.pid = theirs(mapping.pid),
            Record::Thread(thread) => {
                (thread.pid, thread.tid) = (theirs(thread.pid), theirs(thread.tid));
                if let ThreadChange::Started { parent_pid, parent_tid } = &mut thread.change {
                    (*parent_pid, *parent_tid) = (theirs(*parent_pid), theirs(*parent_tid));
                }
            }
            Record::Reading(reading) => {
                reading.family = theirs(reading.family);
                reading.exited_thread = theirs(reading.exited_thread);
            }
            Record::Pc { aspace: id, .. }
            | Record::LastBranch { aspace: id, .. }
            | Record::Loss(Loss { kind: LossKind::Detached, amount: id, .. }) => {
                *id = theirs(*id as u32).into();
            }
            _ => {}
        }
    }

    fn theirs(&mut self, view: &PidView, ours: u32) -> u32 {
        if !(1..NO_SUCH_ID).contains(&ours) {
            return ours;
        }
        if self.0.len() >= MAX_KNOWN {
            self.0.clear();
        }
        *self.0.entry(ours).or_insert_with(|| {
            Task::pin(ours).ok().and_then(|task| view.id_of(&task)).unwrap_or(ours + NO_SUCH_ID)
        })
    }
}
