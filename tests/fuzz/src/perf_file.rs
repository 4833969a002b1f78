//! Writes perf.data files by hand, from the layouts in Linux's `perf_event.h`.

/// Bits of an event's `sample_type`.
pub mod field {
    /// The address, thread, time, CPU, period and identifier, which every sample here has.
    pub const USUAL: u64 = 1 | 2 | 4 | 1 << 7 | 1 << 8 | 1 << 16;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_AND_STACK: u64 = 1 << 12 | 1 << 13;
}

pub const IN_KERNEL: u16 = 1;
pub const IN_USER: u16 = 2;
pub const KERNEL_PART: u64 = -128_i64 as u64;
pub const USER_PART: u64 = -512_i64 as u64;
/// The only process, unless a record names another.
pub const PID: u64 = 7;

const ATTR_BYTES: u64 = 128;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const X86_64_REGISTERS: u64 = 0xff_0fff;

/// An event. The first has the id 1, and so on.
#[derive(Clone, Copy, Default)]
pub struct Event {
    pub name: &'static str,
    /// Those beyond [`field::USUAL`].
    pub fields: u64,
    pub read_format: u64,
    pub branch_format: u64,
}

impl Event {
    pub fn new(name: &'static str, fields: u64) -> Self {
        Self { name, fields, ..Self::default() }
    }

    fn attr(self) -> Vec<u8> {
        let (fields, period) = (field::USUAL | self.fields, 1000);
        let start = [ATTR_BYTES << 32, 0, period, fields, self.read_format, SAMPLE_ID_ALL, 0, 0];
        words(&[start, [0, self.branch_format, X86_64_REGISTERS, 64, 0, 0, 0, 0]].concat())
    }
}

#[derive(Clone, Default)]
pub struct PerfFile {
    events: Vec<Event>,
    pub records: Vec<u8>,
    build_ids: Vec<u8>,
}

impl PerfFile {
    pub fn new(events: &[Event]) -> Self {
        Self { events: events.into(), ..Self::default() }
    }

    pub fn raw(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.records.extend(record(kind, misc, body));
        self
    }

    /// A record of the kernel's that is no sample, from the event `id`.
    pub fn other(
        &mut self,
        kind: u32,
        misc: u16,
        (time, id): (u64, u64),
        body: &[u8],
    ) -> &mut Self {
        self.raw(kind, misc, &[body, &words(&[PID << 32 | PID, time, 0, id])].concat())
    }

    /// A sample whose period is 1000. `rest` is its fields beyond the usual.
    pub fn sample(
        &mut self,
        id: u64,
        time: u64,
        (mode, pc): (u16, u64),
        rest: &[u64],
    ) -> &mut Self {
        self.raw(9, mode, &words(&[&[id, pc, PID << 32 | PID, time, 0, 1000], rest].concat()))
    }

    pub fn exec(&mut self, time: u64, name: &str) -> &mut Self {
        self.other(3, 1 << 13, (time, 1), &[words(&[PID << 32 | PID]), padded(name)].concat())
    }

    /// Maps the file of this inode, at `start`, `length` and `offset`.
    pub fn map(&mut self, time: u64, place: [u64; 3], inode: u64, path: &str) -> &mut Self {
        let fields = [&[PID << 32 | PID][..], &place, &[0, inode, 0, 5]].concat();
        self.other(10, IN_USER, (time, 1), &[words(&fields), padded(path)].concat())
    }

    pub fn map_in_kernel(&mut self, start: u64, length: u64, path: &str) -> &mut Self {
        let fields = words(&[u32::MAX.into(), start, length, start]);
        self.other(1, IN_KERNEL, (0, 0), &[fields, padded(path)].concat())
    }

    pub fn switch_out(&mut self, time: u64, is_preempted: bool) -> &mut Self {
        self.other(14, 1 << 13 | u16::from(is_preempted) << 14, (time, 1), &[])
    }

    pub fn switch_in(&mut self, time: u64) -> &mut Self {
        self.other(14, 0, (time, 1), &[])
    }

    pub fn build_id(&mut self, path: &str, id: [u8; 20]) -> &mut Self {
        let body = [&[0; 4][..], &id, &[0; 4], &padded(path)].concat();
        self.build_ids.extend(record(67, IN_USER, &body));
        self
    }

    /// Puts the records in one unended zstd frame, which is cut into records of `size` bytes.
    pub fn compress(&mut self, size: usize) -> &mut Self {
        let blocks = self
            .records
            .chunks(1000)
            .flat_map(|block| [&((block.len() as u32) << 3).to_le_bytes()[..3], block].concat());
        let frame = [&ZSTD_HEADER[..], &Vec::from_iter(blocks)].concat();
        self.records = frame.chunks(size).flat_map(|part| record(81, 0, part)).collect();
        self
    }

    fn features(&self) -> [(u64, Vec<u8>); 2] {
        let described = (1..).zip(&self.events).flat_map(|(id, event)| {
            let name = padded(event.name);
            [event.attr(), words(&[(name.len() as u64) << 32 | 1]), name, words(&[id])].concat()
        });
        let counts = words(&[ATTR_BYTES << 32 | self.events.len() as u64]);
        [(2, self.build_ids.clone()), (12, counts.into_iter().chain(described).collect())]
    }

    pub fn in_pipe_mode(&self) -> Vec<u8> {
        let attrs = (1..).zip(&self.events).map(|(id, it)| [it.attr(), words(&[id])].concat());
        let [(_, build_ids), (number, names)] = self.features();
        let header = [b"PERFILE2", &words(&[16])[..]].concat();
        let attrs = attrs.flat_map(|attr| record(64, 0, &attr)).collect();
        let names = record(80, 0, &[words(&[number]), names].concat());
        [header, attrs, names, build_ids, self.records.clone()].concat()
    }

    pub fn in_file_mode(&self) -> Vec<u8> {
        let (count, entry, size) =
            (self.events.len() as u64, ATTR_BYTES + 16, self.records.len() as u64);
        let (attrs_at, records_at) = (104 + 8 * count, 104 + (8 + entry) * count);
        let header =
            [104, entry, attrs_at, entry * count, records_at, size, 0, 0, 1 << 2 | 1 << 12];
        let ids = words(&Vec::from_iter(1..=count));
        let attrs =
            (0..).zip(&self.events).map(|(i, it)| [it.attr(), words(&[104 + 8 * i, 8])].concat());
        let [(_, first), (_, second)] = self.features();
        let (at, sizes) = (records_at + size + 32, [first.len() as u64, second.len() as u64]);
        let table = words(&[at, sizes[0], at + sizes[0], sizes[1]]);
        let start =
            [b"PERFILE2".to_vec(), words(&header), vec![0; 24], ids, attrs.flatten().collect()];
        [start.concat(), self.records.clone(), table, first, second].concat()
    }
}

/// That of a frame with a window of 512 KiB, as perf's are.
pub const ZSTD_HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 0x48];

fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(body.len() + 8).unwrap();
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), body].concat()
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn padded(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0; 8][text.len() % 8..]].concat()
}
