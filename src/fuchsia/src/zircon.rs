//! The real `zx_mtrace_control`, and real VMOs.

#![allow(unsafe_code)]

use fidl_fuchsia_kernel::DebugResourceProxy;
use perfmon_abi::{Refusal, Status};
use perfmon_controller::{Buffers, Error, Machine, Mtrace};
use std::fmt::Display;
use zx::{AsHandleRef, HandleBased};

/// Gets the debug resource and asks the kernel about its PMU. `debug` is the outcome of
/// connecting to `fuchsia.kernel.DebugResource`.
pub async fn open_kernel(
    debug: Result<DebugResourceProxy, impl Display>,
) -> Result<Mtrace<Vmos>, Error> {
    let debug = debug.map_err(no_resource)?;
    let resource = debug.get().await.map_err(no_resource)?;
    let handle = resource.raw_handle();
    let vmos = Vmos { _debug_resource: Some(resource) };
    let machine = Machine::host(zx::system_get_num_cpus());
    // SAFETY: The kernel checks every argument, and touches only the `ptr_size` bytes at `ptr`.
    unsafe { Mtrace::new(zx::sys::zx_mtrace_control, handle, vmos, machine) }
}

fn no_resource(error: impl Display) -> Refusal {
    Refusal::new(Status::ACCESS_DENIED, format!("there is no debug resource ({error})"))
        .fix("offer fuchsia.kernel.DebugResource to this component, and allow it in the policy")
}

/// Buffers that are VMOs.
#[derive(Default)]
pub struct Vmos {
    /// `Mtrace` holds only this handle's raw value. It owns the `Vmos`, which keeps the handle open.
    _debug_resource: Option<zx::Resource>,
}

impl Buffers for Vmos {
    type Buffer = zx::Vmo;
    type Handle = zx::Vmo;

    fn create(&mut self, size: usize) -> Result<zx::Vmo, Status> {
        zx::Vmo::create(size as u64).map_err(portable)
    }

    fn raw_handle(&self, buffer: &zx::Vmo) -> u32 {
        buffer.raw_handle()
    }

    fn duplicate(&self, buffer: &zx::Vmo, rights: u32) -> Result<zx::Vmo, Status> {
        buffer.duplicate_handle(zx::Rights::from_bits_retain(rights)).map_err(portable)
    }
}

pub(crate) fn portable(status: zx::Status) -> Status {
    Status(status.into_raw())
}
