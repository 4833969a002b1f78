//! The client traits, implemented for a [`Connection`] to a controller in the same process.

use crate::{Connection, ExtendedKernel, Kernel};
use perfmon_abi::extended::{
    Description, EventInfo, ExtendedController, Flushed, ListedEvent, Listing, Plan, Staged,
};
use perfmon_abi::protocol::{Allocation, Buffer, Config, Controller, Properties};
use perfmon_abi::{EventId, Refusal};

/// A buffer handle that this process can map.
pub trait MapHandle {
    /// Maps the whole buffer, read-only.
    fn map(self) -> Result<Box<dyn Buffer>, Refusal>;
}

impl<K: Kernel<Handle: MapHandle>> Controller for Connection<K>
where
    Self: Send,
{
    fn cpu_count(&self) -> u32 {
        Connection::cpu_count(self)
    }

    fn get_properties(&mut self) -> Result<Properties, Refusal> {
        Ok(Connection::get_properties(self)?)
    }

    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal> {
        Ok(Connection::initialize(self, allocation)?)
    }

    fn terminate(&mut self) -> Result<(), Refusal> {
        Ok(Connection::terminate(self)?)
    }

    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal> {
        Ok(Connection::get_allocation(self))
    }

    fn stage_config(&mut self, config: &Config) -> Result<(), Refusal> {
        Ok(Connection::stage_config(self, config)?)
    }

    fn get_config(&mut self) -> Result<Option<Config>, Refusal> {
        Ok(Connection::get_config(self))
    }

    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal> {
        self.get_buffer_handle(cpu)?.map(MapHandle::map).transpose()
    }

    fn start(&mut self) -> Result<(), Refusal> {
        Ok(Connection::start(self)?)
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        Ok(Connection::stop(self)?)
    }
}

impl<K: ExtendedKernel<Handle: MapHandle>> ExtendedController for Connection<K>
where
    Self: Send,
{
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Refusal> {
        Ok(Connection::resolve(self, name)?)
    }

    fn stage(&mut self, plan: &Plan) -> Result<Staged, Refusal> {
        Ok(Connection::stage(self, plan)?)
    }

    fn flush(&mut self) -> Result<Flushed, Refusal> {
        Ok(Connection::flush(self)?)
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        Ok(Connection::set_paused(self, paused)?)
    }

    fn grow_stacks(&mut self) -> Result<(), Refusal> {
        Ok(Connection::grow_stacks(self)?)
    }

    fn release(&mut self, ids: &[EventId]) -> Result<(), Refusal> {
        Connection::release(self, ids);
        Ok(())
    }

    fn list(&mut self, which: Listing) -> Result<Vec<ListedEvent>, Refusal> {
        Ok(Connection::list(self, which)?)
    }

    fn describe(&mut self) -> Result<Description, Refusal> {
        Ok(Connection::describe(self)?)
    }
}
