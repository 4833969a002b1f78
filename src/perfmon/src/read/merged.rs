//! Several CPUs' records, in order of time.

use super::{Entry, ReadError, Reader};
use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::iter::FusedIterator;

/// Iterates over several buffers' records by time.
///
/// Each buffer's records keep their order, even where its clock steps back, and of equal times the
/// earlier reader's come first. A damaged buffer yields its error, and the others go on.
#[derive(Clone, Debug)]
pub struct Merged<'a> {
    readers: Vec<Reader<'a>>,
    /// The next time and the index of each reader that has not ended.
    queue: BinaryHeap<Reverse<(i64, usize)>>,
}

impl<'a> Merged<'a> {
    /// Merges what `readers` have not yet read.
    pub fn new(readers: impl IntoIterator<Item = Reader<'a>>) -> Self {
        let readers = Vec::from_iter(readers);
        let queue = readers.iter().map(Reader::next_time).zip(0..).map(Reverse).collect();
        Self { readers, queue }
    }
}

impl<'a> Iterator for Merged<'a> {
    type Item = Result<Entry<'a>, ReadError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut first = self.queue.peek_mut()?;
            let Reverse((time, index)) = *first;
            let reader = &mut self.readers[index];
            let Some(item) = reader.next() else {
                PeekMut::pop(first);
                continue;
            };
            // Writing to `first` re-sorts the heap, so skip that if the time is unchanged, as is usual.
            let next_time = reader.next_time();
            if next_time != time {
                *first = Reverse((next_time, index));
            }
            return Some(item);
        }
    }
}

impl FusedIterator for Merged<'_> {}
