//! A [`Controller`] that is reached over FIDL.

use crate::convert::Convert;
use crate::mapping::Mapping;
use crate::zircon::portable;
use fidl::endpoints::{create_sync_proxy, SynchronousProxy};
use fidl_fuchsia_perfmon_cpu::{ControllerMarker, ControllerSynchronousProxy};
use fuchsia_component::client::connect_channel_to_protocol_at_path;
use perfmon_abi::protocol::{Allocation, Buffer, Config, Controller, Properties};
use perfmon_abi::{Refusal, Status};
use perfmon_controller::remote::{self, Call, History};

const NO_DEADLINE: zx::MonotonicInstant = zx::MonotonicInstant::INFINITE;

/// Where the driver's service may be. The tool's manifest keeps it out of `/svc`, whose entries
/// `ffx component explore` turns into protocols. A shell has it in `/svc`.
const SERVICE_PATHS: [&str; 2] =
    ["/drivers/fuchsia.perfmon.cpu.Service", "/svc/fuchsia.perfmon.cpu.Service"];
const PROTOCOL_PATH: &str = "/svc/fuchsia.perfmon.cpu.Controller";

/// A blocking connection to cpu-trace.
pub struct Client {
    proxy: ControllerSynchronousProxy,
    cpu_count: u32,
    history: History,
}

impl Client {
    /// Connects to the driver if this component's namespace has it, and otherwise to the ELF
    /// server.
    pub fn connect() -> Result<Self, Refusal> {
        let path = find_driver().unwrap_or_else(|| PROTOCOL_PATH.into());
        let (proxy, server_end) = create_sync_proxy::<ControllerMarker>();
        connect_channel_to_protocol_at_path(server_end.into_channel(), &path).map_err(|error| {
            Refusal::new(Status::PEER_CLOSED, format!("cpu-trace is not routed here ({error:#})"))
        })?;
        Ok(Self::new(proxy, zx::system_get_num_cpus()))
    }

    /// A client of the server behind `proxy`, whose machine has `cpu_count` CPUs.
    pub fn new(proxy: ControllerSynchronousProxy, cpu_count: u32) -> Self {
        Self { proxy, cpu_count, history: History::default() }
    }

    /// The outcome of a method that is declared with an error.
    fn outcome<T>(
        &mut self,
        call: Call,
        answer: Result<Result<T, i32>, fidl::Error>,
    ) -> Result<T, Refusal> {
        match answer {
            Ok(answer) => self.history.answered(call, answer),
            Err(fidl::Error::ClientChannelClosed { .. }) => {
                // A blocking proxy leaves the epitaph in the channel. With none, `unread` stays empty.
                let mut unread = Vec::new();
                let _ = self.proxy.as_channel().read_split(&mut unread, &mut Vec::new());
                Err(self.history.closed(call, &unread))
            }
            Err(error) => {
                Err(Refusal::new(Status::INTERNAL, format!("the call {call:?} failed: {error}")))
            }
        }
    }

    /// The outcome of a method that is declared with no error.
    fn value<T>(&mut self, call: Call, answer: Result<T, fidl::Error>) -> Result<T, Refusal> {
        self.outcome(call, answer.map(Ok))
    }
}

/// Lists the instances and does not wait for one, since a system with the ELF server has none.
fn find_driver() -> Option<String> {
    let mut instances = SERVICE_PATHS.iter().flat_map(std::fs::read_dir).flatten().flatten();
    Some(format!("{}/controller", instances.next()?.path().display()))
}

impl Controller for Client {
    fn cpu_count(&self) -> u32 {
        self.cpu_count
    }

    fn get_properties(&mut self) -> Result<Properties, Refusal> {
        let properties = self.value(Call::GetProperties, self.proxy.get_properties(NO_DEADLINE))?;
        Ok(Properties::from_wire(&properties))
    }

    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal> {
        self.outcome(Call::Initialize, self.proxy.initialize(&allocation.to_wire(), NO_DEADLINE))
    }

    fn terminate(&mut self) -> Result<(), Refusal> {
        self.value(Call::Terminate, self.proxy.terminate(NO_DEADLINE))
    }

    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal> {
        let allocation = self.value(Call::GetAllocation, self.proxy.get_allocation(NO_DEADLINE))?;
        Ok(allocation.as_deref().map(Allocation::from_wire))
    }

    fn stage_config(&mut self, config: &Config) -> Result<(), Refusal> {
        remote::stage_config(config, |config| {
            self.outcome(Call::StageConfig, self.proxy.stage_config(&config.to_wire(), NO_DEADLINE))
        })
    }

    fn get_config(&mut self) -> Result<Option<Config>, Refusal> {
        let config = self.value(Call::GetConfig, self.proxy.get_config(NO_DEADLINE))?;
        Ok(config.as_deref().map(Config::from_wire))
    }

    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal> {
        let answer = self.proxy.get_buffer_handle(cpu, NO_DEADLINE);
        let Some(vmo) = self.value(Call::GetBufferHandle, answer)? else { return Ok(None) };
        let mapping = Mapping::new(&vmo).map_err(|status| {
            Refusal::new(portable(status), format!("a buffer could not be mapped ({status})"))
        })?;
        Ok(Some(Box::new(mapping)))
    }

    fn start(&mut self) -> Result<(), Refusal> {
        self.outcome(Call::Start, self.proxy.start(NO_DEADLINE))
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        self.value(Call::Stop, self.proxy.stop(NO_DEADLINE))
    }
}
