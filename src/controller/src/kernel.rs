//! The interface between the state machine and an operating system.

use crate::{Error, Request};
use perfmon_abi::extended::{Description, EventInfo, Flushed, ListedEvent, Listing, Plan, Staged};
use perfmon_abi::protocol::Properties;
use perfmon_abi::{EventId, Refusal, Status};

/// What the controller needs of a system: buffers, staging, and mtrace's seven actions.
///
/// A run is `init`, `assign_buffer` for each CPU, `stage_config`, `start`; and later `stop`,
/// `fini`. If a step after `init` fails, `fini` comes next.
pub trait Kernel {
    /// A buffer that the kernel may write.
    type Buffer;
    /// What a client gets of a buffer: the right to read it, and no more.
    type Handle;
    /// A request in the form that this kernel takes.
    type Config;

    /// The number of buffers in a session: one more than the highest possible CPU number.
    fn cpu_count(&self) -> u32;
    /// Makes a buffer of `size` zero bytes.
    fn create_buffer(&mut self, size: usize) -> Result<Self::Buffer, Error>;
    /// Makes a read-only handle to `buffer`.
    fn share_buffer(&self, buffer: &Self::Buffer) -> Result<Self::Handle, Error>;
    /// Applies this machine's staging rules. No counter starts.
    fn prepare(&mut self, request: &Request) -> Result<Self::Config, Error>;

    /// What the PMU offers.
    fn get_properties(&mut self) -> Result<Properties, Error>;
    /// Opens the kernel's session. `BAD_STATE` means that it has one already.
    fn init(&mut self) -> Result<(), Error>;
    /// Tells the kernel where `cpu`'s records go.
    fn assign_buffer(&mut self, cpu: u32, buffer: &Self::Buffer) -> Result<(), Error>;
    /// Tells the kernel what to count.
    fn stage_config(&mut self, config: &Self::Config) -> Result<(), Error>;
    /// Rewinds the buffers and starts the counters.
    fn start(&mut self) -> Result<(), Error>;
    /// Stops the counters and writes their last records.
    fn stop(&mut self) -> Result<(), Error>;
    /// Closes the kernel's session, forgetting its buffers and config.
    fn fini(&mut self) -> Result<(), Error>;
}

/// A kernel that can also serve [`perfmon_abi::extended::ExtendedController`], which describes
/// these calls.
pub trait ExtendedKernel: Kernel {
    /// Gives `name` a new id.
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Error>;
    /// As [`Kernel::prepare`], for a plan that has passed the checks common to all kernels.
    fn prepare_plan(&mut self, plan: &Plan) -> Result<(Self::Config, Staged), Error>;
    /// Makes the records since the last flush readable. A client flushes once more after `fini`,
    /// to get the last records of the run.
    fn flush(&mut self) -> Result<Flushed, Error>;

    /// Lets `resolve` give these ids out again.
    #[doc(hidden)]
    fn release(&mut self, _ids: &[EventId]) {}
    /// Pauses or resumes the counters of a running session.
    #[doc(hidden)]
    fn set_paused(&mut self, _paused: bool) -> Result<(), Error> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this kernel cannot pause").into())
    }
    /// Has a running session's samples copy as much of the stack as can be.
    #[doc(hidden)]
    fn grow_stacks(&mut self) -> Result<(), Error> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this kernel cannot copy more of a stack").into())
    }
    /// The names that `resolve` takes.
    #[doc(hidden)]
    fn list(&mut self, _which: Listing) -> Result<Vec<ListedEvent>, Error> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this kernel cannot list its events").into())
    }
    /// The machine's cores and PMUs.
    #[doc(hidden)]
    fn describe(&mut self) -> Result<Description, Error> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this kernel cannot describe its machine").into())
    }
}
