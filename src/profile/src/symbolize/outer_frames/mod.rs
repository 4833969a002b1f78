//! Infers the callers that lie beyond a sample's copy of the stack: from the thread's neighbouring
//! samples as far as they reach, and then from readings of its live stack.
//!
//! Neither is of the sample's own moment. So callers are taken only if what was seen before and after
//! it agrees, and only where such agreement has proved right.

mod copies;
mod deep;
mod history;
mod links;
mod live;
#[cfg(test)]
mod tests;
mod walk;

pub(super) use deep::Cut;

use super::registers::registers;
use super::unreported::begins_program;
use crate::source::{Batch, Host, Location, Record, Sample, ThreadId};
use crate::unwind::{Arch, Code, Snapshot};
use copies::Copies;
use deep::{Deep, Short};
use rustc_hash::FxHashMap;
use walk::Places;

const MILLISECOND: u64 = 1_000_000;
/// For how many more of its samples a thread's stack is read, after one last needed that.
const WATCHED_SAMPLES: u64 = 1000;
/// How long a thread is remembered after its last sample.
const REMEMBERED_FOR: u64 = 5000 * MILLISECOND;
/// The longest that a sample waits for later readings.
const MAX_DELAY: u64 = 250 * MILLISECOND;
/// A thread with fewer samples in a batch is not read on the mere chance that it is deep.
const BUSY_SAMPLES: usize = 3;

#[derive(Default)]
struct Thread {
    samples: u64,
    sampled_at: u64,
    /// The lowest address at which a copy has ended that held all that was needed.
    enough: Option<u64>,
    is_watched: bool,
    /// The number of the latest sample that needed its live stack.
    needed_by: Option<u64>,
    /// The latest batch that `deep` has learnt from.
    batch: u64,
    deep: Option<Box<Deep>>,
    function_starts: FxHashMap<u64, u64>,
}

#[derive(Default)]
pub(super) struct OuterFrames {
    /// Nothing is inferred unless this is set.
    pub is_enabled: bool,
    /// Whether live stacks may be read.
    pub reads_stacks: bool,
    pub copies: Copies,
    threads: FxHashMap<ThreadId, Thread>,
    batch: u64,
}

impl OuterFrames {
    /// Whether stacks are being read. A new thread is then soon noticed if batches are frequent.
    pub fn is_active(&self) -> bool {
        self.threads.values().any(|thread| thread.is_watched)
    }

    /// Has the stacks read that may turn out too deep. Unwinding them can first take long enough,
    /// in reading a large program's tables, for the callers to be gone.
    pub fn begin_batch(&mut self, batch: &Batch<'_>, host: &dyn Host) {
        self.batch += 1;
        if !(self.is_enabled && self.reads_stacks) {
            return;
        }
        let mut suspects = FxHashMap::<ThreadId, (usize, u64)>::default();
        for (_, record) in batch.records() {
            match (record, snapshot(record)) {
                (Record::Thread(thread), _) if begins_program(thread) => {
                    // The old program's stack is gone.
                    suspects.remove(&(thread.pid, thread.tid));
                    host.unwatch_stack((thread.pid, thread.tid));
                }
                (_, Some((id, snapshot))) => {
                    let enough = self.threads.get(&id).and_then(|thread| thread.enough);
                    if enough.is_none_or(|enough| snapshot.end() < enough) {
                        let (samples, lowest) = suspects.entry(id).or_insert((0, u64::MAX));
                        (*samples, *lowest) = (*samples + 1, snapshot.registers.sp().min(*lowest));
                    }
                }
                _ => {}
            }
        }
        for (id, (_, lowest)) in suspects.into_iter().filter(|(_, it)| it.0 >= BUSY_SAMPLES) {
            self.threads.entry(id).or_default().is_watched = true;
            host.watch_stack(id, lowest);
        }
    }

    /// Takes note of a sample whose copy, up to the address `end`, was enough.
    pub fn was_enough(&mut self, id: ThreadId, time: u64, end: u64) {
        if self.is_enabled {
            let thread = self.threads.entry(id).or_default();
            (thread.samples, thread.sampled_at) = (thread.samples + 1, time);
            thread.enough = Some(thread.enough.map_or(end, |enough| enough.min(end)));
        }
    }

    /// The callers of one of `batch`'s samples that lie beyond `cut`, if they can be inferred.
    pub fn callers(
        &mut self,
        id: ThreadId,
        cut: &Cut<'_>,
        batch: &Batch<'_>,
        code: &mut impl Code,
        host: &dyn Host,
    ) -> Option<Vec<u64>> {
        let thread = self.is_enabled.then(|| self.threads.entry(id).or_default())?;
        (thread.samples, thread.sampled_at) = (thread.samples + 1, cut.time);
        let deep = thread.deep.get_or_insert_default();
        let places = &mut Places { code, function_starts: &mut thread.function_starts };
        if std::mem::replace(&mut thread.batch, self.batch) != self.batch {
            for (time, record) in batch.records() {
                if let Some((_, snapshot)) = snapshot(record).filter(|it| it.0 == id) {
                    deep.add_sample(time, &snapshot, places);
                }
            }
        }
        let frame = match deep.callers(cut, false, places) {
            Err(Short::Unknown(frame)) if self.reads_stacks => *frame,
            callers => return callers.ok(),
        };
        (thread.needed_by, thread.is_watched) = (Some(thread.samples), true);
        host.watch_stack(id, frame.sp());
        let place = places.frame(frame.sp(), frame.pc()).place;
        // How long to wait depends on when the first reading was made.
        for _ in 0..2 {
            let until = deep.live.needed_until(place, cut.time).min(cut.time + MAX_DELAY);
            deep.live.add(host.stack_readings(id, until));
        }
        let is_trusted = deep.live.search(frame, (cut.time, thread.samples), places);
        is_trusted.then(|| deep.callers(cut, true, places).ok())?
    }

    /// Forgets a thread that has begun another program.
    pub fn forget(&mut self, id: ThreadId) {
        if let Some(thread) = self.threads.get_mut(&id) {
            *thread = Thread { is_watched: thread.is_watched, ..Thread::default() };
        }
    }

    /// Stops reading the stacks that no longer need it. No sample older than `time` will follow.
    pub fn end_batch(&mut self, time: u64, host: &dyn Host) {
        self.threads.retain(|&id, thread| {
            let is_recent = thread.sampled_at + REMEMBERED_FOR > time;
            let is_needed = is_recent
                && thread.needed_by.is_some_and(|it| it + WATCHED_SAMPLES > thread.samples);
            if !is_needed && std::mem::take(&mut thread.is_watched) {
                host.unwatch_stack(id);
            }
            if let Some(deep) = &mut thread.deep {
                deep.live.add(host.stack_readings(id, 0));
                deep.prune(time);
            }
            is_recent
        });
    }
}

/// A sample's thread and its copy of the stack, without the kernel's chain.
fn snapshot<'a>(record: &'a Record<'_>) -> Option<(ThreadId, Snapshot<'a, ()>)> {
    let Record::Sample(sample @ Sample { location: Location::Stack(copied), .. }) = record else {
        return None;
    };
    let registers = registers(copied, sample.registers, Arch::HOST)?;
    Some(((sample.pid, sample.tid), Snapshot { registers, stack: copied.stack, chain: () }))
}
