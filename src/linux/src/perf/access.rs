//! The points at which a privileged controller decides what its client may have.
//!
//! Every default says yes, which is right in the client's own process: there the kernel checks.

use crate::events::ResolvedEvent;
use crate::perf::sys::attr::{Attr, Site};
use perfmon_abi::buffer::Record;
use perfmon_abi::extended::{Rate, Scope};
use perfmon_abi::Refusal;
use std::collections::HashSet;

/// A counter or memory that is counted against a client until this is dropped.
pub(crate) type Charge = Option<Box<dyn Send + Sync>>;

/// One connection's permissions.
pub(crate) trait Authorizer: Send {
    /// Asked at each attempt to open a plan's counters; upstream's `Config` has [`Scope::System`].
    /// Returns the scope in this process's pid namespace.
    fn admit_scope(&mut self, scope: &Scope) -> Result<(Scope, Box<dyn Grant>), Refusal> {
        Ok((scope.clone(), Box::new(Unrestricted)))
    }
}

/// The permission to measure one scope. It lives as long as the counters do.
pub(crate) trait Grant: Send {
    /// Asked for each event, before anything is opened or read for it.
    fn admit_event(&mut self, _event: &ResolvedEvent, _rate: Rate) -> Result<(), Refusal> {
        Ok(())
    }

    /// Asked just before each counter is opened. After `ACCESS_DENIED` for an attr that includes
    /// the kernel, user mode alone may be asked for. `NOT_FOUND` means that the thread has ended.
    fn admit_attr(&mut self, _attr: &Attr, _site: Site) -> Result<Charge, Refusal> {
        Ok(None)
    }

    /// Asked once every counter is open and none is enabled. Returns the threads whose counters
    /// must be closed, because they may have been opened on someone else.
    fn confirm_threads(&mut self) -> Result<HashSet<u32>, Refusal> {
        Ok(HashSet::new())
    }

    /// The processes that the client named, by its numbers, and that were left out of the scope
    /// because they had ended.
    fn ended(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Why samples will come without their user stacks, if they will.
    fn stacks_withheld(&self) -> Option<Refusal> {
        None
    }

    /// Asked for the kernel rings' number and total size. After a refusal, less may be asked for.
    fn admit_rings(&mut self, _count: usize, _bytes: usize) -> Result<Charge, Refusal> {
        Ok(None)
    }

    /// The descriptors that vetting a thread takes, besides its counters.
    fn descriptors_a_thread(&self) -> usize {
        0
    }

    /// Whether to watch for setuid programs even when only counting, which takes rings.
    fn watches_execs(&self) -> bool {
        false
    }

    /// Whether the controller may itself read the memory of the threads that it measures.
    fn reads_memory(&self) -> bool {
        true
    }

    /// Sees each record on its way to a buffer, in time order across CPUs, and may change it.
    /// Version 0's records are made from what it leaves.
    fn censor(&mut self, _record: &mut Record<'_>) {}
}

/// The authorizer of a controller in its client's process.
pub(crate) struct Unrestricted;

impl Authorizer for Unrestricted {}
impl Grant for Unrestricted {}
