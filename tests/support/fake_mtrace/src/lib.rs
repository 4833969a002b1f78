//! A stand-in for `zx_mtrace_control`, with the real controller on top.
//!
//! It answers each call as Zircon does. Apart from its answers, it keeps
//! [`complaints`](FakeKernel::complaints), which cover what Zircon trusts a driver to get right. It
//! also counts: events that a test makes [`occur`](FakeKernel::occur) overflow counters and leave
//! the records that Zircon would.

mod buffers;
mod zircon;

pub use buffers::{FakeBuffers, FakeHandle};
pub use zircon::syscall::mtrace_control;
pub use zircon::vmo::Vmo;
pub use zircon::{Action, Call, Hardware, ASPACE, PC, TICKS_PER_SECOND};

use perfmon_abi::{EventId, Model, Status};
use perfmon_controller::{Buffers, Connection, Controller, Error, Machine, Mtrace};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use zircon::Kernel;

/// A connection to the real controller. It is a [`perfmon_abi::protocol::Controller`].
pub type FakeConnection = Connection<Mtrace<FakeBuffers>>;

impl Hardware {
    /// A typical machine of this model.
    pub fn of(model: Model, cpus: u32) -> Self {
        let intel = Self {
            arm64: false,
            cpus,
            version: 4,
            fixed: 3,
            fixed_width: 48,
            programmable: 4,
            programmable_width: 48,
            misc: 0,
            lbr_stack_size: 0,
        };
        match model {
            Model::Skylake => Self { misc: 16, lbr_stack_size: 32, ..intel },
            Model::Arm64 => Self {
                arm64: true,
                version: 3,
                fixed: 1,
                fixed_width: 64,
                programmable: 6,
                programmable_width: 32,
                ..intel
            },
            _ => intel,
        }
    }
}

/// One booted machine. Each is separate from all others, and a clone is the same machine.
#[derive(Clone)]
pub struct FakeKernel {
    kernel: Arc<Mutex<Kernel>>,
    resource: u32,
    machine: Machine,
    controller: Arc<OnceLock<Controller<Mtrace<FakeBuffers>>>>,
}

impl FakeKernel {
    /// A typical machine of this model.
    pub fn new(model: Model, cpus: u32) -> Self {
        Self::with(Machine::new(Some(model), cpus), Hardware::of(model, cpus))
    }

    /// A machine where the driver finds `machine` and the kernel finds `hardware`.
    pub fn with(machine: Machine, hardware: Hardware) -> Self {
        let kernel = Arc::new(Mutex::new(Kernel::new(hardware)));
        let resource = zircon::syscall::register(&kernel);
        Self { kernel, resource, machine, controller: Arc::default() }
    }

    /// A new connection to the machine's controller, which the first call starts.
    pub fn connect(&self) -> FakeConnection {
        let start = || Controller::new(self.mtrace(self.buffers()).expect("the driver starts"));
        self.controller.get_or_init(start).connect()
    }

    /// What a newly started driver would make of this kernel.
    #[allow(unsafe_code)]
    pub fn mtrace<B: Buffers>(&self, buffers: B) -> Result<Mtrace<B>, Error> {
        // SAFETY: The fake needs nothing of its caller but a valid pointer.
        unsafe { Mtrace::new(mtrace_control, self.resource, buffers, self.machine.clone()) }
    }

    /// The maker of this kernel's own VMOs.
    pub fn buffers(&self) -> FakeBuffers {
        FakeBuffers(Arc::clone(&self.kernel))
    }

    /// The handle that [`mtrace_control`] takes for this kernel.
    pub fn resource(&self) -> u32 {
        self.resource
    }

    /// Makes the kernel write to VMOs that are not its own, such as real ones on Fuchsia.
    /// `resolve` gets the handle of each `AssignBuffer`, and gives its VMO or a status.
    pub fn use_vmos(&self, resolve: impl Fn(u32) -> Result<Arc<dyn Vmo>, i32> + Send + 'static) {
        self.lock().handles.resolver = Some(Box::new(resolve));
    }

    /// Makes `event` happen `amount` times on `cpu`, or sets a misc level to `amount`. Nothing
    /// comes of it unless the event is being counted there.
    pub fn occur(&self, cpu: u32, event: EventId, amount: u64) {
        self.lock().occur(cpu, event.0, amount);
    }

    /// Adds an [`occur`](Self::occur) to what happens just after every start.
    pub fn occur_in_each_run(&self, cpu: u32, event: EventId, amount: u64) {
        self.lock().workload.push((cpu, event.0, amount));
    }

    /// Makes the kernel serve a PMU that Zircon would not, as another revision of it might.
    pub fn serve_any_pmu(&self) {
        self.lock().supported = true;
    }

    /// Lets `calls` calls through, and fails the next with `status` and no effect.
    pub fn fail_after(&self, calls: usize, status: Status) {
        self.lock().failure = Some((calls, status.0));
    }

    /// Lets `vmos` VMOs be made, and fails the next with `NO_MEMORY`.
    pub fn run_out_of_memory_after(&self, vmos: usize) {
        self.lock().handles.run_out_of_memory_after(vmos);
    }

    /// The calls since this was last asked, failed ones included.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.lock().calls)
    }

    /// The rules that callers have broken. A call failed only if Zircon checks that rule.
    pub fn complaints(&self) -> Vec<String> {
        self.lock().complaints.clone()
    }

    /// Whether the kernel is between `Init` and `Fini`.
    pub fn has_session(&self) -> bool {
        self.lock().session.is_some()
    }

    /// Whether the counters are on.
    pub fn is_running(&self) -> bool {
        self.lock().is_running()
    }

    /// The number of VMOs that a handle, a mapping or the kernel's session keeps alive.
    pub fn live_vmos(&self) -> usize {
        self.lock().handles.live()
    }

    fn lock(&self) -> MutexGuard<'_, Kernel> {
        self.kernel.lock().unwrap()
    }
}
