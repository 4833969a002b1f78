//! Reads threads' live stacks at short intervals.
//!
//! It has a thread of its own, since the recorder's can be busy with one program's tables for longer
//! than the program runs.

use super::origin::Origin;
use crate::source::{StackReading, ThreadId};
use procfs::process::{MMapPath, Process};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The milliseconds between rounds. They vary, so as not to keep step with the program.
const PAUSES: [u64; 7] = [7, 11, 5, 9, 13, 6, 10];
/// A thread that has run for fewer nanoseconds since its last reading would show nothing new.
const MIN_RUN_TIME: u64 = 2_000_000;
/// Each takes two descriptors.
const MAX_THREADS: usize = 64;
const MAX_STACK_BYTES: u64 = 2 << 20;
/// Reading pauses while the recorder has not collected this much.
const MAX_HELD_BYTES: usize = 32 << 20;
/// A read blocks for as long as the program holds the lock on its own mappings.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A reading starts this far below the deepest frame, in case a later sample is deeper still.
const MARGIN_BYTES: u64 = 32 << 10;

#[derive(Default)]
struct State {
    watched: FxHashMap<ThreadId, Watched>,
    /// When the latest round that is complete began.
    round: u64,
    is_running: bool,
    /// How many stacks have been watched.
    stacks: u64,
}

#[derive(Default)]
struct Watched {
    /// Numbers the thread's present stack. A new program, or a coroutine, has another.
    stack: u64,
    lowest: u64,
    is_unreadable: bool,
    /// Whether a round has had its turn at it.
    is_tried: bool,
    readings: Vec<StackReading>,
    bytes: usize,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    round_ended: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Its thread runs only while something is watched.
#[derive(Default)]
pub(super) struct StackWatcher(Arc<Shared>);

impl StackWatcher {
    /// Has `thread`'s stack read from `sp` up.
    pub fn watch(&self, thread: ThreadId, sp: u64, origin: Origin) {
        let state = &mut *self.0.lock();
        let readable = || state.watched.values().filter(|it| !it.is_unreadable).count();
        if !state.watched.contains_key(&thread) && readable() >= MAX_THREADS {
            return;
        }
        let watched = state.watched.entry(thread).or_default();
        // A thread that has gone to another stack starts afresh.
        if watched.stack == 0 || watched.lowest.abs_diff(sp) >= MAX_STACK_BYTES / 2 {
            state.stacks += 1;
            (watched.stack, watched.lowest, watched.is_unreadable) = (state.stacks, sp, false);
        }
        watched.lowest = watched.lowest.min(sp);
        if !state.is_running {
            let shared = self.0.clone();
            let builder = std::thread::Builder::new().name("stacks".into());
            state.is_running = builder.spawn(move || run(&shared, origin)).is_ok();
        }
    }

    pub fn unwatch(&self, thread: ThreadId) {
        self.0.lock().watched.remove(&thread);
    }

    /// The readings since the previous call, once there has been a round after `until`.
    pub fn readings(&self, thread: ThreadId, until: u64) -> Vec<StackReading> {
        let is_pending = |state: &mut State| {
            let is_due = |it: &Watched| !it.is_unreadable && (state.round < until || !it.is_tried);
            until > 0 && state.is_running && state.watched.get(&thread).is_some_and(is_due)
        };
        let waited = self.0.round_ended.wait_timeout_while(self.0.lock(), MAX_WAIT, is_pending);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        let Some(watched) = state.watched.get_mut(&thread) else { return Vec::new() };
        (watched.bytes, watched.is_unreadable) = (0, watched.is_unreadable || wait.timed_out());
        std::mem::take(&mut watched.readings)
    }
}

impl Drop for StackWatcher {
    fn drop(&mut self) {
        self.0.lock().watched.clear();
    }
}

fn run(shared: &Shared, origin: Origin) {
    let (mut readers, mut buffer) = (FxHashMap::default(), Vec::new());
    for pause in PAUSES.into_iter().cycle() {
        let (round, mut state) = (origin.elapsed(), shared.lock());
        if state.watched.is_empty() {
            state.is_running = false;
            return;
        }
        let has_room = state.watched.values().map(|it| it.bytes).sum::<usize>() < MAX_HELD_BYTES;
        let due = state.watched.iter().filter(|(_, it)| !it.is_unreadable);
        let due = Vec::from_iter(due.map(|(&thread, it)| (thread, it.stack, it.lowest)));
        drop(state);
        readers.retain(|stack, _| due.iter().any(|it| it.1 == *stack));
        for (thread, stack, lowest) in due {
            let reader = readers.entry(stack).or_insert_with(|| Reader::open(thread));
            let read = reader.as_mut().and_then(|reader| match has_room && reader.has_run() {
                true => reader.read(lowest, &mut buffer, origin).map(Some),
                false => Some(None),
            });
            if let Some(watched) = shared.lock().watched.get_mut(&thread) {
                watched.is_tried = true;
                if watched.stack == stack {
                    watched.is_unreadable = read.is_none();
                }
                if let Some((reading, new_bytes)) = read.flatten() {
                    watched.readings.push(reading);
                    watched.bytes += new_bytes;
                }
            }
        }
        shared.lock().round = round;
        shared.round_ended.notify_all();
        std::thread::sleep(Duration::from_millis(pause));
    }
}

/// Its files stay those of one program of one thread, whatever becomes of the ids.
struct Reader {
    tid: u32,
    memory: File,
    schedstat: Option<File>,
    /// The thread's nanoseconds on a CPU, at the latest reading.
    run_time: Option<u64>,
    /// The mapping that holds the stack.
    stack: Range<u64>,
    latest: StackReading,
}

impl Reader {
    fn open((pid, tid): ThreadId) -> Option<Self> {
        let open = |file| File::open(format!("/proc/{pid}/task/{tid}/{file}")).ok();
        let (memory, schedstat) = (open("mem")?, open("schedstat"));
        let (run_time, stack, latest) = Default::default();
        Some(Self { tid, memory, schedstat, run_time, stack, latest })
    }

    /// A thread whose time is unknown may have.
    fn has_run(&mut self) -> bool {
        let mut text = [0; 64];
        let length = self.schedstat.as_ref().and_then(|file| file.read_at(&mut text, 0).ok());
        let text = String::from_utf8_lossy(&text[..length.unwrap_or(0)]);
        let now = text.split(' ').next().and_then(|it| it.parse::<u64>().ok()).filter(|&it| it > 0);
        let has_run = self.run_time.zip(now).is_none_or(|(then, now)| now >= then + MIN_RUN_TIME);
        self.run_time = if has_run { now } else { self.run_time };
        has_run
    }

    /// A reading, and how many of its bytes it does not share with the previous one.
    fn read(
        &mut self,
        lowest: u64,
        buffer: &mut Vec<u8>,
        origin: Origin,
    ) -> Option<(StackReading, usize)> {
        if !self.stack.contains(&lowest) {
            let maps = Process::new(self.tid as i32).ok()?.maps().ok()?;
            let map = maps.into_iter().find(|it| (it.address.0..it.address.1).contains(&lowest))?;
            let is_plain = !matches!(map.pathname, MMapPath::Path(_));
            self.stack = is_plain.then_some(map.address.0..map.address.1)?;
        }
        let start = lowest.saturating_sub(MARGIN_BYTES).max(self.stack.start);
        let start = start - start % StackReading::PAGE_BYTES as u64;
        buffer.resize((self.stack.end - start).min(MAX_STACK_BYTES) as usize, 0);
        let length = self.memory.read_at(buffer, start).ok().filter(|&length| length > 0)?;
        let (reading, new_bytes) = self.latest.next(origin.elapsed(), start, &buffer[..length]);
        self.latest = reading.clone();
        Some((reading, new_bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After `exec`, the first address that a thread is watched at may be the old program's.
    #[test]
    fn a_stack_that_cannot_be_read_does_not_bar_the_threads_next() {
        let (watcher, origin) = (StackWatcher::default(), Origin::now());
        let thread = (std::process::id(), rustix::thread::gettid().as_raw_nonzero().get() as u32);
        let marker = 0x1234_5678_9abc_def0_u64;
        let address = std::ptr::from_ref(std::hint::black_box(&marker)) as u64;
        watcher.watch(thread, 8, origin);
        assert!(watcher.readings(thread, origin.elapsed() + 1).is_empty());
        watcher.watch(thread, address, origin);
        let readings = watcher.readings(thread, origin.elapsed() + 1);
        assert_eq!(readings[0].word(address), Some(marker));
    }
}
