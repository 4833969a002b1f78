//! A [`Controller`] that is reached over FIDL.

use crate::convert::Convert;
use crate::mapping::Mapping;
use crate::zircon::portable;
use fidl_fuchsia_perfmon_cpu::{ControllerMarker, ControllerSynchronousProxy, ServiceMarker};
use fuchsia_component::client::{connect_to_protocol_sync, Service};
use perfmon_abi::protocol::{Allocation, Buffer, Config, Controller, Properties};
use perfmon_abi::{Refusal, Status};
use std::fmt::Display;

const NO_DEADLINE: zx::MonotonicInstant = zx::MonotonicInstant::INFINITE;
const READ_THE_LOG: &str = "`ffx log --filter cpu-trace` gives the reason";

/// A blocking connection to cpu-trace.
pub struct Client {
    proxy: ControllerSynchronousProxy,
    cpu_count: u32,
}

impl Client {
    /// Connects to the driver if this component's namespace has it, and otherwise to the ELF
    /// server. It runs an executor of its own, so call it from outside any other.
    pub fn connect() -> Result<Self, Refusal> {
        let proxy = match fuchsia_async::LocalExecutor::new().run_singlethreaded(find_driver()) {
            Some(proxy) => proxy,
            None => connect_to_protocol_sync::<ControllerMarker>().map_err(no_answer)?,
        };
        Ok(Self::new(proxy, zx::system_get_num_cpus()))
    }

    /// A client of the server behind `proxy`, whose machine has `cpu_count` CPUs.
    pub fn new(proxy: ControllerSynchronousProxy, cpu_count: u32) -> Self {
        Self { proxy, cpu_count }
    }
}

/// Lists the instances and does not wait for one, since a system with the ELF server has none.
async fn find_driver() -> Option<ControllerSynchronousProxy> {
    let instances = Service::open(ServiceMarker).ok()?.enumerate().await.ok()?;
    instances.first()?.connect_to_controller_sync().ok()
}

impl Controller for Client {
    fn cpu_count(&self) -> u32 {
        self.cpu_count
    }

    fn get_properties(&mut self) -> Result<Properties, Refusal> {
        Ok(Properties::from_wire(&self.proxy.get_properties(NO_DEADLINE).map_err(no_answer)?))
    }

    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal> {
        outcome("begin a session", self.proxy.initialize(&allocation.to_wire(), NO_DEADLINE))
    }

    fn terminate(&mut self) -> Result<(), Refusal> {
        self.proxy.terminate(NO_DEADLINE).map_err(no_answer)
    }

    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal> {
        let allocation = self.proxy.get_allocation(NO_DEADLINE).map_err(no_answer)?;
        Ok(allocation.as_deref().map(Allocation::from_wire))
    }

    fn stage_config(&mut self, config: &Config) -> Result<(), Refusal> {
        outcome("stage the events", self.proxy.stage_config(&config.to_wire(), NO_DEADLINE))
    }

    fn get_config(&mut self) -> Result<Option<Config>, Refusal> {
        let config = self.proxy.get_config(NO_DEADLINE).map_err(no_answer)?;
        Ok(config.as_deref().map(Config::from_wire))
    }

    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal> {
        let Some(vmo) = self.proxy.get_buffer_handle(cpu, NO_DEADLINE).map_err(no_answer)? else {
            return Ok(None);
        };
        let mapping = Mapping::new(&vmo).map_err(|status| {
            Refusal::new(portable(status), format!("a buffer could not be mapped ({status})"))
        })?;
        Ok(Some(Box::new(mapping)))
    }

    fn start(&mut self) -> Result<(), Refusal> {
        outcome("start the counters", self.proxy.start(NO_DEADLINE))
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        self.proxy.stop(NO_DEADLINE).map_err(no_answer)
    }
}

fn outcome(action: &str, answer: Result<Result<(), i32>, fidl::Error>) -> Result<(), Refusal> {
    answer.map_err(no_answer)?.map_err(Status).map_err(|status| {
        Refusal::new(status, format!("cpu-trace would not {action} ({status})")).fix(READ_THE_LOG)
    })
}

/// A blocking proxy does not read epitaphs, so it cannot tell these causes apart.
fn no_answer(error: impl Display) -> Refusal {
    let cause = format!("cpu-trace is not routed here, or has no counters to serve ({error})");
    Refusal::new(Status::PEER_CLOSED, cause).fix(READ_THE_LOG)
}
