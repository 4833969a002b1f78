//! Drives the server through real FIDL proxies and real VMOs, over the fake syscall.

use fake_mtrace::{FakeKernel, Hardware};
use fidl::endpoints::{create_proxy, create_sync_proxy};
use fidl_fuchsia_perfmon_cpu::{
    self as wire, ControllerMarker, ControllerProxy, ControllerRequestStream,
};
use fuchsia_async::Task;
use futures::channel::mpsc;
use futures::future::{abortable, AbortHandle, FutureExt};
use perfmon::{Reader, Record};
use perfmon_abi::protocol::{Allocation, Config, Controller, EventConfig, EventFlags, PAGE_SIZE};
use perfmon_abi::{EventId, Model, Status};
use perfmon_controller::Machine;
use perfmon_fuchsia::{Client, Server, Vmos};
use std::sync::Arc;

const CPUS: u32 = 2;
const INSTRUCTIONS: EventId = EventId(0x1001);
const ONE_PAGE_EACH: wire::Allocation =
    wire::Allocation { num_buffers: CPUS, buffer_size_in_pages: 1 };

struct RealVmo(zx::Vmo);

impl fake_mtrace::Vmo for RealVmo {
    fn size(&self) -> usize {
        self.0.get_size().unwrap() as usize
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        self.0.write(bytes, offset as u64).unwrap();
    }
}

struct Fixture {
    kernel: FakeKernel,
    clients: mpsc::UnboundedSender<ControllerRequestStream>,
    abort: AbortHandle,
    serving: Task<()>,
}

impl Fixture {
    fn new(hardware: Hardware) -> Self {
        let kernel = FakeKernel::with(Machine::new(Some(Model::Skylake), CPUS), hardware);
        kernel.use_vmos(|raw| {
            // SAFETY: The controller keeps the handle open during the call that passes it.
            let vmo = unsafe { zx::Unowned::<'_, zx::Vmo>::from_raw_handle(raw) };
            Ok(Arc::new(RealVmo(vmo.duplicate(zx::Rights::SAME_RIGHTS).unwrap())))
        });
        let (clients, incoming) = mpsc::unbounded();
        let server = Server::new(kernel.mtrace(Vmos::default()));
        let (serving, abort) = abortable(server.serve(incoming));
        Self { kernel, clients, abort, serving: Task::spawn(serving.map(drop)) }
    }

    fn skylake() -> Self {
        Self::new(Hardware::of(Model::Skylake, CPUS))
    }

    fn connect(&self) -> ControllerProxy {
        let (proxy, server_end) = create_proxy::<ControllerMarker>();
        self.clients.unbounded_send(server_end.into_stream()).unwrap();
        proxy
    }

    /// A client whose counters run.
    async fn start(&self) -> ControllerProxy {
        let unused =
            wire::EventConfig { event: 0, rate: 0, flags: wire::EventConfigFlags::empty() };
        let mut config = wire::Config { events: [unused; wire::MAX_NUM_EVENTS as usize] };
        config.events[0].event = INSTRUCTIONS.0;

        let proxy = self.connect();
        assert_eq!(proxy.initialize(&ONE_PAGE_EACH).await.unwrap(), Ok(()));
        assert_eq!(proxy.stage_config(&config).await.unwrap(), Ok(()));
        assert_eq!(proxy.start().await.unwrap(), Ok(()));
        assert!(self.kernel.is_running());
        proxy
    }
}

fn epitaph<T: std::fmt::Debug>(answer: Result<T, fidl::Error>) -> zx::Status {
    match answer {
        Err(fidl::Error::ClientChannelClosed { status, .. }) => status,
        other => panic!("the connection should have closed, but gave {other:?}"),
    }
}

fn run_a_session(mut client: Client, kernel: FakeKernel) {
    let in_process = kernel.connect().get_properties().unwrap();
    assert_eq!(client.get_properties(), Ok(in_process));

    let allocation = Allocation { num_buffers: CPUS, buffer_size_in_pages: 1 };
    assert_eq!(client.get_allocation(), Ok(None));
    client.initialize(allocation).unwrap();
    assert_eq!(client.get_allocation(), Ok(Some(allocation)));

    let mut config = Config::default();
    assert_eq!(client.stage_config(&config).unwrap_err().status, Status::INVALID_ARGS);
    assert_eq!(client.get_config(), Ok(None));
    config.events[0] = EventConfig { event: INSTRUCTIONS, rate: 1000, flags: EventFlags::USER };
    client.stage_config(&config).unwrap();
    assert_eq!(client.get_config(), Ok(Some(config)));

    client.start().unwrap();
    kernel.occur(1, INSTRUCTIONS, 2345);
    client.stop().unwrap();

    let buffer = client.get_buffer(1).unwrap().unwrap();
    let mut page = [0; PAGE_SIZE];
    buffer.copy_to(0, &mut page).unwrap();
    let entries = Reader::new(1, &page).unwrap();
    let records = entries.map(|entry| entry.unwrap().record);
    let counted: Vec<_> = records.filter(|record| !matches!(record, Record::Time { .. })).collect();
    let tick = Record::Tick { event: INSTRUCTIONS };
    assert_eq!(counted, [tick, tick, Record::Count { event: INSTRUCTIONS, count: 345 }]);
    assert_eq!(buffer.copy_to(1, &mut [0; PAGE_SIZE]), None);
    assert!(client.get_buffer(CPUS).unwrap().is_none());

    client.terminate().unwrap();
    assert_eq!(client.get_allocation(), Ok(None));
    assert_eq!(kernel.complaints(), [""; 0]);
}

#[fuchsia::test]
async fn the_tools_client_runs_a_session() {
    let fixture = Fixture::skylake();
    let (proxy, server_end) = create_sync_proxy::<ControllerMarker>();
    fixture.clients.unbounded_send(server_end.into_stream()).unwrap();
    let kernel = fixture.kernel.clone();
    fuchsia_async::unblock(move || run_a_session(Client::new(proxy, CPUS), kernel)).await;
}

#[fuchsia::test]
async fn a_client_cannot_write_a_buffer() {
    let fixture = Fixture::skylake();
    let proxy = fixture.start().await;
    let vmo = proxy.get_buffer_handle(0).await.unwrap().unwrap();
    assert_eq!(vmo.write(&[1], 0), Err(zx::Status::ACCESS_DENIED));
}

#[fuchsia::test]
async fn a_second_client_cannot_take_or_stop_the_counters() {
    let fixture = Fixture::skylake();
    let _first = fixture.start().await;
    let second = fixture.connect();
    assert_eq!(second.initialize(&ONE_PAGE_EACH).await.unwrap(), Err(Status::BAD_STATE.0));
    second.stop().await.unwrap();
    assert!(fixture.kernel.is_running());
}

#[fuchsia::test]
async fn a_session_ends_with_its_connection() {
    let fixture = Fixture::skylake();
    drop(fixture.start().await);
    drop(fixture.clients);
    fixture.serving.await;
    assert!(!fixture.kernel.has_session());
}

#[fuchsia::test]
async fn stopping_the_server_stops_the_counters() {
    let fixture = Fixture::skylake();
    let proxy = fixture.start().await;
    fixture.abort.abort();
    fixture.serving.await;
    assert!(!fixture.kernel.has_session());
    assert_eq!(epitaph(proxy.stop().await), zx::Status::PEER_CLOSED);
}

#[fuchsia::test]
async fn a_failed_stop_is_not_answered_as_a_success() {
    let fixture = Fixture::skylake();
    let proxy = fixture.start().await;
    fixture.kernel.fail_after(0, Status::INTERNAL);
    assert_eq!(epitaph(proxy.stop().await), zx::Status::INTERNAL);
}

#[fuchsia::test]
async fn without_a_pmu_each_client_is_told_so() {
    let fixture = Fixture::new(Hardware { version: 0, ..Hardware::of(Model::Skylake, CPUS) });
    for _ in 0..2 {
        assert_eq!(epitaph(fixture.connect().get_properties().await), zx::Status::NOT_SUPPORTED);
    }
}
