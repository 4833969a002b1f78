//! Finds mappings of which no record told.
//!
//! Linux reports nothing for `mremap`, which can move code to where a library had been. Nor does it
//! report what other threads map, when one thread is measured. So what the host has mapped now is
//! compared with what the records imply, for each process that a batch samples.

use super::address_space::{range_of, AddressSpace};
use crate::ranges::Ranges;
use crate::source::{original_path, Batch, Record};
use perfmon::buffer::{FileId, Mapping, ThreadChange};
use rustc_hash::FxHashMap;

/// What one batch says of a process.
#[derive(Default)]
pub(super) struct Reported<'a> {
    pub is_sampled: bool,
    /// Whether its earlier address space has ended.
    pub is_new: bool,
    mappings: Ranges<&'a Mapping<'a>>,
}

pub(super) fn by_process<'a>(batch: &'a Batch<'a>) -> FxHashMap<u32, Reported<'a>> {
    let mut processes = FxHashMap::<_, Reported<'_>>::default();
    for (_, record) in batch.records() {
        match record {
            Record::Sample(sample) => processes.entry(sample.pid).or_default().is_sampled = true,
            Record::Mapping(mapping) => {
                let mappings = &mut processes.entry(mapping.pid).or_default().mappings;
                mappings.insert(range_of(mapping), mapping);
            }
            Record::Thread(thread) if begins_program(thread) => {
                processes.insert(thread.pid, Reported { is_new: true, ..Reported::default() });
            }
            _ => {}
        }
    }
    processes
}

pub(super) fn begins_program(thread: &perfmon::buffer::Thread<'_>) -> bool {
    match thread.change {
        ThreadChange::Started { parent_pid, .. } => parent_pid != thread.pid,
        change => matches!(change, ThreadChange::Exec(_)),
    }
}

impl Reported<'_> {
    /// Whether `present` is what the batch leaves in a process that had `before`.
    pub fn explains(&self, present: &Mapping<'_>, before: &AddressSpace) -> bool {
        // `/proc` escapes a line end in a path, and a record does not.
        if present.path.contains(&b'\\') {
            return true;
        }
        let mut reported = self.mappings.overlapping(range_of(present)).peekable();
        if reported.peek().is_some() {
            return reported.all(|it| is_alike(present, it.path, it.offset.wrapping_sub(it.start)));
        }
        let mut known = before.overlapping(range_of(present)).peekable();
        self.is_new
            || known.peek().is_some()
                && known.all(|it| is_alike(present, it.image.borrow().path(), it.to_offset))
    }
}

/// Whether `present` is the mapping of `path` in which adding `to_offset` gives an offset.
fn is_alike(present: &Mapping<'_>, path: &[u8], to_offset: u64) -> bool {
    let is_file = |path: &[u8]| path.starts_with(b"/") && !path.starts_with(b"//");
    if matches!(present.file, FileId::Inode { inode: 0, .. }) {
        return !is_file(path);
    }
    let [found, path] = [present.path, path].map(original_path);
    // Under `chroot`, `/proc` has the longer path.
    is_file(path)
        && found.ends_with(path)
        && present.offset.wrapping_sub(present.start) == to_offset
}
