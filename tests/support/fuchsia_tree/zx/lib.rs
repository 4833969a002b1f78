//! `//sdk/rust/zx`

use std::marker::PhantomData;

/// sdk/rust/zx-status/src/lib.rs at 9517f8811f3c
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(i32);

impl Status {
    pub const INTERNAL: Self = Self(-1);
    pub const NOT_SUPPORTED: Self = Self(-2);
    pub const PEER_CLOSED: Self = Self(-24);
    pub const ACCESS_DENIED: Self = Self(-30);

    pub fn from_raw(raw: i32) -> Self {
        unimplemented!()
    }
    pub fn into_raw(self) -> i32 {
        unimplemented!()
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        unimplemented!()
    }
}

bitflags::bitflags! {
    /// sdk/rust/zx/src/rights.rs at 5a4b152bb8a0
    pub struct Rights: u32 {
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
pub struct Unowned<'a, T>(PhantomData<&'a T>);

impl<T: HandleBased> Unowned<'_, T> {
    pub unsafe fn from_raw_handle(handle: u32) -> Self {
        unimplemented!()
    }
    pub fn duplicate(&self, rights: Rights) -> Result<T, Status> {
        unimplemented!()
    }
}

impl<T> std::ops::Deref for Unowned<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        unimplemented!()
    }
}

/// sdk/rust/zx/src/resource.rs at 687f9a1bf733
pub struct Resource(u32);

impl AsHandleRef for Resource {}

/// sdk/rust/zx/src/vmo.rs at 3db52ee0633a
#[derive(Debug)]
pub struct Vmo(u32);

impl AsHandleRef for Vmo {}
impl HandleBased for Vmo {}

impl Vmo {
    pub fn create(size: u64) -> Result<Vmo, Status> {
        unimplemented!()
    }
    pub fn get_size(&self) -> Result<u64, Status> {
        unimplemented!()
    }
    pub fn write(&self, data: &[u8], offset: u64) -> Result<(), Status> {
        unimplemented!()
    }
}

/// sdk/rust/zx/src/vmar.rs at 1b7cebf3e40a
pub struct Vmar(u32);

impl Vmar {
    pub fn map(
        &self,
        vmar_offset: usize,
        vmo: &Vmo,
        vmo_offset: u64,
        len: usize,
        flags: VmarFlags,
    ) -> Result<usize, Status> {
        unimplemented!()
    }
    pub unsafe fn unmap(&self, addr: usize, len: usize) -> Result<(), Status> {
        unimplemented!()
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
    extern "C" {
        pub fn zx_mtrace_control(
            handle: u32,
            kind: u32,
            action: u32,
            options: u32,
            ptr: *mut u8,
            ptr_size: usize,
        ) -> i32;
    }
}
