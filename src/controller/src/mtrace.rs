//! Zircon as a [`Kernel`].

#![allow(unsafe_code)]

use crate::staging::Pmu;
use crate::{Error, Kernel, Machine, Request};
use perfmon_abi::mtrace::{Action, PmuBuffer, X86PmuProperties, KIND_PERFMON};
use perfmon_abi::protocol::Properties;
use perfmon_abi::{Arch, Refusal, Status};
use zerocopy::IntoBytes;

/// The signature of `zx_mtrace_control`.
pub type MtraceControl = unsafe extern "C" fn(
    handle: u32,
    kind: u32,
    action: u32,
    options: u32,
    ptr: *mut u8,
    ptr_size: usize,
) -> i32;

/// The version that added the global and fixed control registers.
const MIN_X64_VERSION: u16 = 2;
/// PMUv3.
const MIN_ARM64_VERSION: u16 = 3;

/// A client's rights to a buffer: `ZX_RIGHTS_BASIC`, `READ`, `MAP` and `GET_PROPERTY`.
const READ_ONLY_RIGHTS: u32 = 0xc003 | 0x4 | 0x20 | 0x40;

/// Zircon's VMO calls.
pub trait Buffers {
    /// A VMO's first handle, which closes when dropped.
    type Buffer;
    /// A duplicate of it.
    type Handle;

    /// `zx_vmo_create`, with no options.
    fn create(&mut self, size: usize) -> Result<Self::Buffer, Status>;
    /// The handle's number.
    fn raw_handle(&self, buffer: &Self::Buffer) -> u32;
    /// `zx_handle_duplicate`.
    fn duplicate(&self, buffer: &Self::Buffer, rights: u32) -> Result<Self::Handle, Status>;
}

/// The [`Kernel`] behind `zx_mtrace_control`.
pub struct Mtrace<B> {
    syscall: Syscall,
    buffers: B,
    pmu: Pmu,
}

impl<B: Buffers> Mtrace<B> {
    /// Asks the kernel about its PMU. If there is none that can be used, the error is one line
    /// that says why. `resource` is a handle to the debug resource, which the caller keeps open.
    ///
    /// # Safety
    ///
    /// For as long as the result lives, it must be sound to call `control` from any thread with any
    /// numbers, and a pointer to `ptr_size` bytes that it may read and write until it returns.
    pub unsafe fn new(
        control: MtraceControl,
        resource: u32,
        buffers: B,
        machine: Machine,
    ) -> Result<Self, Error> {
        let syscall = Syscall { control, resource };
        let Some(model) = machine.model else {
            return Err(unsupported("Zircon has counters only for Intel x64 and for arm64"));
        };
        let mut reported = X86PmuProperties::default();
        let (answer, min_version) = match model.arch() {
            Arch::X64 => (reported.as_mut_bytes(), MIN_X64_VERSION),
            _ => (reported.common.as_mut_bytes(), MIN_ARM64_VERSION),
        };
        syscall.call(Action::GetProperties, 0, answer)?;
        let version = reported.common.pm_version;
        if version < min_version {
            return Err(unsupported(format!(
                "the PMU is version {version}, and at least version {min_version} is needed"
            )));
        }
        let last_branch = reported.lbr_stack_size > 0;
        let pmu = Pmu::new(model, reported.common, last_branch, machine);
        Ok(Self { syscall, buffers, pmu })
    }
}

impl<B: Buffers> Kernel for Mtrace<B> {
    type Buffer = B::Buffer;
    type Handle = B::Handle;
    type Config = Vec<u8>;

    fn cpu_count(&self) -> u32 {
        self.pmu.machine.cpu_count
    }

    fn create_buffer(&mut self, size: usize) -> Result<B::Buffer, Error> {
        self.buffers.create(size).map_err(|status| {
            let cause = format!("a buffer of {size} bytes could not be made ({status})");
            Refusal::new(status, cause).fix("ask for smaller buffers").into()
        })
    }

    fn share_buffer(&self, buffer: &B::Buffer) -> Result<B::Handle, Error> {
        self.buffers.duplicate(buffer, READ_ONLY_RIGHTS).map_err(|status| {
            Refusal::new(status, format!("a buffer could not be shared ({status})")).into()
        })
    }

    fn prepare(&mut self, request: &Request) -> Result<Vec<u8>, Error> {
        self.pmu.stage(request)
    }

    fn get_properties(&mut self) -> Result<Properties, Error> {
        Ok(self.pmu.properties)
    }

    fn init(&mut self) -> Result<(), Error> {
        self.syscall.call(Action::Init, 0, &mut [])
    }

    fn assign_buffer(&mut self, cpu: u32, buffer: &B::Buffer) -> Result<(), Error> {
        let mut argument = PmuBuffer { vmo: self.buffers.raw_handle(buffer) };
        self.syscall.call(Action::AssignBuffer, cpu, argument.as_mut_bytes())
    }

    fn stage_config(&mut self, config: &Vec<u8>) -> Result<(), Error> {
        self.syscall.call(Action::StageConfig, 0, &mut config.clone())
    }

    fn start(&mut self) -> Result<(), Error> {
        self.syscall.call(Action::Start, 0, &mut [])
    }

    fn stop(&mut self) -> Result<(), Error> {
        self.syscall.call(Action::Stop, 0, &mut [])
    }

    fn fini(&mut self) -> Result<(), Error> {
        self.syscall.call(Action::Fini, 0, &mut [])
    }
}

struct Syscall {
    control: MtraceControl,
    resource: u32,
}

impl Syscall {
    fn call(&self, action: Action, options: u32, bytes: &mut [u8]) -> Result<(), Error> {
        let size = bytes.len();
        let ptr = if size == 0 { std::ptr::null_mut() } else { bytes.as_mut_ptr() };
        // SAFETY: `ptr` covers `size` bytes that are ours alone for the call, which is all that
        // `Mtrace::new` lets `control` require.
        let status = Status(unsafe {
            (self.control)(self.resource, KIND_PERFMON, action as u32, options, ptr, size)
        });
        match status {
            Status::OK => Ok(()),
            status => Err(diagnose(action, status).into()),
        }
    }
}

fn diagnose(action: Action, status: Status) -> Refusal {
    let refusal = |cause: &str| Refusal::new(status, format!("{cause} ({status})"));
    match (action, status) {
        // The kernel gives one status for both causes.
        (Action::GetProperties, Status::NOT_SUPPORTED) => {
            refusal("debugging syscalls are off, or the kernel has no PMU that it supports")
                .fix("boot with kernel.enable-debugging-syscalls=true")
        }
        (Action::GetProperties, Status::BAD_HANDLE | Status::WRONG_TYPE | Status::OUT_OF_RANGE) => {
            refusal("the kernel did not accept the debug resource")
                .fix("route fuchsia.kernel.DebugResource to this component")
        }
        (Action::Start, Status::NO_MEMORY) => {
            refusal("the kernel could not pin the buffers").fix("ask for smaller ones")
        }
        _ => refusal(&format!("the kernel refused mtrace's {action:?} action")),
    }
}

fn unsupported(cause: impl Into<String>) -> Error {
    Refusal::new(Status::NOT_SUPPORTED, cause).into()
}
