//! FXT records: 64-bit little-endian words, of which the first gives the type and the length.

use perfmon::text;
use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;

const MAGIC: u64 = 0x0016_5478_4604_0010;
const CATEGORY: &str = "cpu:perf";
const PROCESS_KOID: u64 = 1;

// Record types.
const METADATA: u64 = 0;
const INITIALIZATION: u64 = 1;
const STRING: u64 = 2;
const THREAD: u64 = 3;
const EVENT: u64 = 4;
const BLOB: u64 = 5;
const KERNEL_OBJECT: u64 = 7;
const SCHEDULER: u64 = 8;

/// Of 32,767 indices, this leaves enough for any one record.
const MAX_STRINGS: usize = 32_000;
const MAX_STRING_BYTES: usize = 4096;
const MAX_THREAD_INDEX: u64 = 255;

/// Where a counter is shown.
#[derive(Clone, Copy)]
pub struct Track<'a> {
    pub name: &'a str,
    /// The CPU whose thread has it; `None` for the machine as a whole.
    pub thread: Option<u32>,
    /// Perfetto tells tracks of one name apart by this alone.
    pub id: u64,
}

impl<'a> Track<'a> {
    pub fn on_cpu(name: &'a str, cpu: u32) -> Self {
        Self { name, thread: Some(cpu), id: u64::from(cpu) + 1 }
    }
}

/// A thread that was measured, as opposed to a CPU's made-up one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId {
    pub pid: u64,
    pub tid: u64,
}

/// The state in which a thread leaves a CPU, with Zircon's number for it.
#[derive(Clone, Copy)]
pub enum ThreadState {
    Ready = 1,
    Blocked = 3,
    Dead = 5,
}

/// The value of an argument.
#[derive(Clone, Copy)]
pub enum Number {
    Whole(u64),
    Real(f64),
}

impl Number {
    /// `raw` counts, each worth `scale`.
    pub fn scaled(raw: u64, scale: f64) -> Self {
        if scale == 1.0 {
            Self::Whole(raw)
        } else {
            Self::Real(raw as f64 * scale)
        }
    }
}

pub struct Writer<W> {
    out: W,
    strings: HashMap<String, u64>,
    threads: HashSet<u64>,
    /// Kept only for its allocation.
    body: Vec<u64>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, ticks_per_second: u64) -> io::Result<Self> {
        out.write_all(&MAGIC.to_le_bytes())?;
        let mut writer =
            Self { out, strings: HashMap::new(), threads: HashSet::new(), body: Vec::new() };
        let (provider, id) = ("cpuperf", 1 << 20);
        let provider_info = 1 << 16 | id | (provider.len() as u64) << 52;
        writer.record(METADATA | provider_info, &words(provider.as_bytes()))?;
        writer.record(METADATA | 2 << 16 | id, &[])?;
        writer.record(INITIALIZATION, &[ticks_per_second])?;
        writer.process_object(PROCESS_KOID, "cpu")?;
        Ok(writer)
    }

    /// One point of `track` for each of `values`.
    pub fn counter(
        &mut self,
        track: Track<'_>,
        time: u64,
        values: &[(&str, Number)],
    ) -> io::Result<()> {
        self.event(track.name, track.thread, time, values, Some(track.id))
    }

    /// A mark that says `note`.
    pub fn note(&mut self, time: u64, note: &str) -> io::Result<()> {
        self.event(note, None, time, &[], None)
    }

    /// Names a thread and its process.
    pub fn name_thread(&mut self, id: ThreadId, process: &str, thread: &str) -> io::Result<()> {
        self.make_room_for_strings();
        self.process_object(id.pid, process)?;
        self.thread_object(id, thread)
    }

    /// A slice on a thread's track, with `texts` as its arguments.
    pub fn slice(
        &mut self,
        id: ThreadId,
        name: &str,
        during: Range<u64>,
        texts: &[(&str, &str)],
    ) -> io::Result<()> {
        const COMPLETE_DURATION: u64 = 4;

        self.make_room_for_strings();
        let mut body = vec![during.start, id.pid, id.tid];
        for (key, text) in texts {
            body.push(6 | 1 << 4 | self.string(key)? << 16 | self.string(text)? << 32);
        }
        body.push(during.end);
        let names = self.string(CATEGORY)? << 32 | self.string(name)? << 48;
        self.record(EVENT | COMPLETE_DURATION << 16 | (texts.len() as u64) << 20 | names, &body)
    }

    /// A switch from the thread `tid` to the idle thread or, with no state, the other way.
    pub fn switch(
        &mut self,
        time: u64,
        cpu: u32,
        tid: u64,
        leaves_for: Option<ThreadState>,
    ) -> io::Result<()> {
        const CONTEXT_SWITCH: u64 = 1;
        const IDLE_WEIGHT: u64 = i32::MIN as u32 as u64;

        self.make_room_for_strings();
        let (from, to, idle) = match leaves_for {
            Some(_) => (tid, 0, "incoming_weight"),
            None => (0, tid, "outgoing_weight"),
        };
        let idle = 1 | 1 << 4 | self.string(idle)? << 16 | IDLE_WEIGHT << 32;
        let state = leaves_for.unwrap_or(ThreadState::Ready) as u64;
        let fields = 1 << 16 | u64::from(cpu as u16) << 20 | state << 36 | CONTEXT_SWITCH << 60;
        self.record(SCHEDULER | fields, &[time, from, to, idle])
    }

    /// A blob of upstream's last-branch type.
    pub fn last_branches(&mut self, cpu: u32, payload: &[u64]) -> io::Result<()> {
        self.make_room_for_strings();
        let name = self.string(&format!("cpu{cpu}"))?;
        self.record(BLOB | name << 16 | (size_of_val(payload) as u64) << 32 | 2 << 48, payload)
    }

    /// A counter event if there is a `counter_id`, and otherwise an instant.
    fn event(
        &mut self,
        name: &str,
        cpu: Option<u32>,
        time: u64,
        values: &[(&str, Number)],
        counter_id: Option<u64>,
    ) -> io::Result<()> {
        self.make_room_for_strings();
        let mut body = std::mem::take(&mut self.body);
        body.clear();
        body.push(time);
        let koid = cpu.map_or(0, |cpu| u64::from(cpu) + 1);
        let thread = self.thread(koid)?;
        if thread == 0 {
            body.extend([PROCESS_KOID, koid]);
        }
        for &(key, value) in values {
            let (kind, word) = match value {
                Number::Whole(value) => (4, value),
                Number::Real(value) => (5, value.to_bits()),
            };
            body.extend([kind | 2 << 4 | self.string(key)? << 16, word]);
        }
        body.extend(counter_id);
        let kind = u64::from(counter_id.is_some());
        let names = self.string(CATEGORY)? << 32 | self.string(name)? << 48;
        self.record(
            EVENT | kind << 16 | (values.len() as u64) << 20 | thread << 24 | names,
            &body,
        )?;
        self.body = body;
        Ok(())
    }

    /// The thread's index, or 0 if it must be written out in each event.
    fn thread(&mut self, koid: u64) -> io::Result<u64> {
        let index = if koid < MAX_THREAD_INDEX { koid + 1 } else { 0 };
        if self.threads.insert(koid) {
            if index != 0 {
                self.record(THREAD | index << 16, &[PROCESS_KOID, koid])?;
            }
            let name = koid.checked_sub(1).map_or("system".into(), |cpu| format!("cpu{cpu}"));
            self.thread_object(ThreadId { pid: PROCESS_KOID, tid: koid }, &name)?;
        }
        Ok(index)
    }

    fn process_object(&mut self, koid: u64, name: &str) -> io::Result<()> {
        let name = self.string(name)?;
        self.record(KERNEL_OBJECT | 1 << 16 | name << 24, &[koid])
    }

    fn thread_object(&mut self, id: ThreadId, name: &str) -> io::Result<()> {
        let name = self.string(name)?;
        let process = 8 | 2 << 4 | self.string("process")? << 16;
        self.record(KERNEL_OBJECT | 2 << 16 | name << 24 | 1 << 40, &[id.tid, process, id.pid])
    }

    /// An index may be given a new string at any time, but not while a record is being built.
    fn make_room_for_strings(&mut self) {
        if self.strings.len() > MAX_STRINGS {
            self.strings.clear();
        }
    }

    fn string(&mut self, string: &str) -> io::Result<u64> {
        if let Some(&index) = self.strings.get(string) {
            return Ok(index);
        }
        let index = self.strings.len() as u64 + 1;
        let shown = text::for_terminal(string);
        let shown = &shown[..shown.floor_char_boundary(MAX_STRING_BYTES)];
        self.record(STRING | index << 16 | (shown.len() as u64) << 32, &words(shown.as_bytes()))?;
        self.strings.insert(string.into(), index);
        Ok(index)
    }

    fn record(&mut self, header: u64, body: &[u64]) -> io::Result<()> {
        let header = header | (body.len() as u64 + 1) << 4;
        [header].iter().chain(body).try_for_each(|word| self.out.write_all(&word.to_le_bytes()))
    }
}

/// `bytes`, padded with zeros.
fn words(bytes: &[u8]) -> Vec<u64> {
    let word = |chunk: &[u8]| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(8).map(word).collect()
}
