//! A thread's stack, as it was at one moment.

use std::sync::Arc;

type Page = [u8; StackReading::PAGE_BYTES];

/// Most of a deep stack stays the same, so readings share their pages.
#[derive(Clone, Default)]
pub(crate) struct StackReading {
    pub time: u64,
    /// A multiple of [`PAGE_BYTES`](Self::PAGE_BYTES).
    start: u64,
    pages: Vec<Arc<Page>>,
}

impl StackReading {
    pub const PAGE_BYTES: usize = 4096;

    /// The reading that follows this one, and how many of its bytes are not shared.
    pub fn next(&self, time: u64, start: u64, bytes: &[u8]) -> (Self, usize) {
        let mut new_bytes = 0;
        let pages = bytes.as_chunks().0.iter().zip((start..).step_by(Self::PAGE_BYTES));
        let pages = Vec::from_iter(pages.map(|(page, address)| match self.page(address) {
            Some(known) if **known == *page => known.clone(),
            _ => {
                new_bytes += Self::PAGE_BYTES;
                Arc::new(*page)
            }
        }));
        (Self { time, start, pages }, new_bytes)
    }

    /// The eight bytes at `address`.
    pub fn word(&self, address: u64) -> Option<u64> {
        let rest = &self.page(address)?[address as usize % Self::PAGE_BYTES..];
        rest.first_chunk().map(|word| u64::from_le_bytes(*word))
    }

    fn page(&self, address: u64) -> Option<&Arc<Page>> {
        let position = address.checked_sub(self.start)? / Self::PAGE_BYTES as u64;
        self.pages.get(usize::try_from(position).ok()?)
    }
}
