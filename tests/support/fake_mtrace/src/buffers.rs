//! The fake kernel's VMOs, as the controller and its clients use them.

use crate::zircon::vmo::Memory;
use crate::zircon::Kernel;
use perfmon_abi::protocol::Buffer;
use perfmon_abi::{Refusal, Status};
use perfmon_controller::{Buffers, MapHandle};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

/// Makes VMOs in a [`FakeKernel`](crate::FakeKernel).
pub struct FakeBuffers(pub(crate) Arc<Mutex<Kernel>>);

/// A handle to a VMO. Dropping it closes it.
pub struct FakeHandle {
    kernel: Arc<Mutex<Kernel>>,
    raw: u32,
}

impl FakeBuffers {
    fn own(&self, raw: Result<u32, i32>) -> Result<FakeHandle, Status> {
        Ok(FakeHandle { raw: raw.map_err(Status)?, kernel: Arc::clone(&self.0) })
    }
}

impl Buffers for FakeBuffers {
    type Buffer = FakeHandle;
    type Handle = FakeHandle;

    fn create(&mut self, size: usize) -> Result<FakeHandle, Status> {
        self.own(self.0.lock().unwrap().handles.create(size))
    }

    fn raw_handle(&self, buffer: &FakeHandle) -> u32 {
        buffer.raw
    }

    fn duplicate(&self, buffer: &FakeHandle, rights: u32) -> Result<FakeHandle, Status> {
        self.own(self.0.lock().unwrap().handles.duplicate(buffer.raw, rights))
    }
}

impl FakeHandle {
    /// Its `ZX_RIGHT_` bits.
    pub fn rights(&self) -> u32 {
        self.kernel.lock().unwrap().handles.rights(self.raw)
    }
}

impl Drop for FakeHandle {
    fn drop(&mut self) {
        self.kernel.lock().unwrap().handles.close(self.raw);
    }
}

impl MapHandle for FakeHandle {
    fn map(self) -> Result<Box<dyn Buffer>, Refusal> {
        let memory = self.kernel.lock().unwrap().handles.map(self.raw);
        let memory = memory.map_err(|status| Refusal::new(Status(status), "cannot map the VMO"))?;
        Ok(Box::new(Mapping { memory, views: OnceLock::new() }))
    }
}

/// Shows what the VMO holds at each call. Earlier views may still be borrowed, so they are kept.
struct Mapping {
    memory: Arc<Memory>,
    views: OnceLock<Box<View>>,
}

struct View {
    contents: Arc<Vec<u8>>,
    next: OnceLock<Box<View>>,
}

impl Buffer for Mapping {
    fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        let now = self.memory.contents();
        let mut link = &self.views;
        loop {
            let view = link
                .get_or_init(|| Box::new(View { contents: now.clone(), next: OnceLock::new() }));
            if Arc::ptr_eq(&view.contents, &now) {
                return view.contents.get(range);
            }
            link = &view.next;
        }
    }
}
