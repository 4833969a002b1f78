//! `//sdk/rust/zx`

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

/// sdk/rust/zx-status/src/lib.rs at 9517f8811f3c
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(i32);

impl Status {
    pub const INTERNAL: Self = Self(-1);
    pub const NOT_SUPPORTED: Self = Self(-2);
    pub const INVALID_ARGS: Self = Self(-10);
    pub const SHOULD_WAIT: Self = Self(-22);
    pub const PEER_CLOSED: Self = Self(-24);
    pub const ACCESS_DENIED: Self = Self(-30);

    pub fn from_raw(raw: i32) -> Self {
        Self(raw)
    }
    pub fn into_raw(self) -> i32 {
        self.0
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

bitflags::bitflags! {
    /// sdk/rust/zx/src/rights.rs at 5a4b152bb8a0
    pub struct Rights: u32 {
        const WRITE = 1 << 3;
        const SAME_RIGHTS = 1 << 31;
    }

    /// sdk/rust/zx/src/vmar.rs at 1b7cebf3e40a
    pub struct VmarFlags: u32 {
        const PERM_READ = 1;
        const REQUIRE_NON_RESIZABLE = 1 << 11;
    }
}

/// sdk/rust/zx/src/handle.rs at 7f5dc3570dd5
pub trait AsHandleRef {
    fn raw_handle(&self) -> u32 {
        unimplemented!()
    }
}

/// sdk/rust/zx/src/handle.rs at 7f5dc3570dd5
pub trait HandleBased: AsHandleRef + Sized {
    fn duplicate_handle(&self, rights: Rights) -> Result<Self, Status> {
        unimplemented!()
    }
}

/// sdk/rust/zx/src/handle.rs at 7f5dc3570dd5
pub struct Unowned<'a, T>(T, PhantomData<&'a T>);

impl<T> Unowned<'_, T> {
    pub fn stand_in(object: T) -> Self {
        Self(object, PhantomData)
    }
}

impl Unowned<'_, Vmo> {
    pub unsafe fn from_raw_handle(handle: u32) -> Self {
        Self::stand_in(Vmo { index: handle as usize, writable: true })
    }
    pub fn duplicate(&self, rights: Rights) -> Result<Vmo, Status> {
        self.0.duplicate_handle(rights)
    }
}

impl<T> std::ops::Deref for Unowned<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// sdk/rust/zx/src/handle.rs at 7f5dc3570dd5
pub struct Handle(());

/// sdk/rust/zx/src/channel/mod.rs at 9517f8811f3c
#[derive(Default)]
pub struct Channel(Mutex<Option<Vec<u8>>>);

impl Channel {
    pub fn read_split(&self, bytes: &mut Vec<u8>, handles: &mut Vec<Handle>) -> Result<(), Status> {
        *bytes = self.0.lock().unwrap().take().ok_or(Status::SHOULD_WAIT)?;
        Ok(())
    }
    pub fn stand_in_deliver(&self, message: Vec<u8>) {
        *self.0.lock().unwrap() = Some(message);
    }
}

/// sdk/rust/zx/src/resource.rs at 687f9a1bf733
pub struct Resource(u32);

impl AsHandleRef for Resource {}

/// The memory of each VMO. None is ever freed, so a mapping needs no reference.
static VMOS: Mutex<Vec<Arc<[AtomicU8]>>> = Mutex::new(Vec::new());

/// sdk/rust/zx/src/vmo.rs at 3db52ee0633a
#[derive(Debug)]
pub struct Vmo {
    index: usize,
    writable: bool,
}

impl AsHandleRef for Vmo {
    fn raw_handle(&self) -> u32 {
        self.index as u32
    }
}

impl HandleBased for Vmo {
    fn duplicate_handle(&self, rights: Rights) -> Result<Self, Status> {
        let writable = self.writable && rights.intersects(Rights::WRITE | Rights::SAME_RIGHTS);
        Ok(Self { writable, ..*self })
    }
}

impl Vmo {
    pub fn create(size: u64) -> Result<Vmo, Status> {
        let mut vmos = VMOS.lock().unwrap();
        vmos.push((0..size).map(|_| AtomicU8::new(0)).collect());
        Ok(Self { index: vmos.len() - 1, writable: true })
    }
    pub fn get_size(&self) -> Result<u64, Status> {
        Ok(self.memory().len() as u64)
    }
    pub fn write(&self, data: &[u8], offset: u64) -> Result<(), Status> {
        self.writable.then_some(()).ok_or(Status::ACCESS_DENIED)?;
        for (to, &byte) in self.memory()[offset as usize..][..data.len()].iter().zip(data) {
            to.store(byte, Ordering::Relaxed);
        }
        Ok(())
    }
    fn memory(&self) -> Arc<[AtomicU8]> {
        Arc::clone(&VMOS.lock().unwrap()[self.index])
    }
}

/// sdk/rust/zx/src/vmar.rs at 1b7cebf3e40a
pub struct Vmar;

impl Vmar {
    pub fn map(
        &self,
        vmar_offset: usize,
        vmo: &Vmo,
        vmo_offset: u64,
        len: usize,
        flags: VmarFlags,
    ) -> Result<usize, Status> {
        Ok(vmo.memory()[vmo_offset as usize..][..len].as_ptr() as usize)
    }
    pub unsafe fn unmap(&self, addr: usize, len: usize) -> Result<(), Status> {
        Ok(())
    }
}

/// sdk/rust/zx/src/time.rs at 2b2b8bded62f
pub struct MonotonicInstant(i64);

impl MonotonicInstant {
    pub const INFINITE: Self = Self(i64::MAX);
}

/// sdk/rust/zx/src/system.rs at cc0deda3761c
pub fn system_get_num_cpus() -> u32 {
    unimplemented!()
}

/// Generated from zircon/vdso/mtrace.fidl at 04afe8ea9edc
pub mod sys {
    pub unsafe extern "C" fn zx_mtrace_control(
        handle: u32,
        kind: u32,
        action: u32,
        options: u32,
        ptr: *mut u8,
        ptr_size: usize,
    ) -> i32 {
        unimplemented!()
    }
}
