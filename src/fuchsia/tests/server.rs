//! Drives the server through real FIDL proxies and real VMOs, over the fake syscall.

use fake_mtrace::{FakeKernel, Hardware};
use fidl::endpoints::{create_proxy, create_sync_proxy};
use fidl_fuchsia_perfmon_cpu::{
    self as wire, ControllerMarker, ControllerProxy, ControllerRequestStream,
};
use fuchsia_async::Task;
use futures::channel::mpsc;
use futures::future::{self, abortable, AbortHandle, FutureExt};
use futures::stream;
use perfmon::{Reader, Record, Spec};
use perfmon_abi::protocol::{Allocation, Config, Controller, EventConfig, EventFlags, PAGE_SIZE};
use perfmon_abi::{EventId, Model, Status};
use perfmon_controller::Machine;
use perfmon_fuchsia::{Client, Server, Vmos};
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

const CPUS: u32 = 2;
const INSTRUCTIONS: EventId = EventId(0x1001);
const ONE_PAGE: Allocation = Allocation { num_buffers: CPUS, buffer_size_in_pages: 1 };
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
    fn new(model: Model, hardware: Hardware) -> Self {
        let kernel = FakeKernel::with(Machine::usual(model, CPUS), hardware);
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
        Self::new(Model::Skylake, Hardware::of(Model::Skylake, CPUS))
    }

    fn connect(&self) -> ControllerProxy {
        let (proxy, server_end) = create_proxy::<ControllerMarker>();
        self.clients.unbounded_send(server_end.into_stream()).unwrap();
        proxy
    }

    /// Runs `body`, which may block, with the tool's client.
    async fn with_client<T: Send + 'static>(
        &self,
        body: impl FnOnce(Client, FakeKernel) -> T + Send + 'static,
    ) -> T {
        let (proxy, server_end) = create_sync_proxy::<ControllerMarker>();
        self.clients.unbounded_send(server_end.into_stream()).unwrap();
        let kernel = self.kernel.clone();
        fuchsia_async::unblock(move || body(Client::new(proxy, CPUS), kernel)).await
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

    assert_eq!(client.get_allocation(), Ok(None));
    client.initialize(ONE_PAGE).unwrap();
    assert_eq!(client.get_allocation(), Ok(Some(ONE_PAGE)));

    let mut config = Config::default();
    assert_eq!(client.stage_config(&config).unwrap_err().status, Status::INVALID_ARGS);
    assert_eq!(client.get_config(), Ok(None));
    config.events[0] = EventConfig { event: INSTRUCTIONS, rate: 1000, flags: EventFlags::USER };
    let mut unknown_flag = config;
    unknown_flag.events[0].flags = EventFlags::from_bits_retain(0x20);
    let refusal = client.stage_config(&unknown_flag).unwrap_err();
    assert_eq!((refusal.status, refusal.event), (Status::INVALID_ARGS, INSTRUCTIONS));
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
    Fixture::skylake().with_client(run_a_session).await;
}

/// The table that the tool prints for a spec that counts for no time, and saves nothing.
async fn table_on_a_cortex_a53(spec: &Spec) -> String {
    let event = |it: &perfmon::SpecEvent| {
        let (group, name, flags) = (it.group, &it.name, it.flag_names());
        format!(r#"{{"group_name": "{group}", "event_name": "{name}", "flags": {flags:?}}}"#)
    };
    let events = Vec::from_iter(spec.events.iter().map(event)).join(",");
    let text = format!(r#"{{"events": [{events}], "duration": 0, "output_path_prefix": ""}}"#);
    let run = move |client, kernel: FakeKernel| {
        Model::Arm64.events().for_each(|event| kernel.occur_in_each_run(1, event.id, 7));
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let args = [format!("--spec-file={}", file.path().display()), "--quiet=2".into()];
        let (machine, mut table) = (Machine::usual(Model::Arm64, CPUS), Vec::new());
        let status = perfmon::tool::cpuperf_on(machine, &mut table, args, || Ok(Box::new(client)));
        assert_eq!(status, ExitCode::SUCCESS);
        String::from_utf8(table).unwrap()
    };
    Fixture::new(Model::Arm64, Hardware::of(Model::Arm64, CPUS)).with_client(run).await
}

/// Upstream's specs are not in this repository. `CPUPERF_CORPUS` adds them to the one here.
#[fuchsia::test]
async fn a_spec_with_an_event_that_the_core_lacks_prints_a_table() {
    let own = br#"{"events": [{"group_name": "arch", "event_name": "l2d_cache_allocate"},
                              {"group_name": "arch", "event_name": "l2d_cache"}]}"#;
    let mut specs = vec![Spec::parse(own, Some(Model::Arm64)).unwrap()];
    if let Some(corpus) = std::env::var_os("CPUPERF_CORPUS") {
        let files = fs::read_dir(Path::new(&corpus).join("cpspec/later")).unwrap();
        specs.extend(files.flat_map(|file| Spec::read(&file.unwrap().path(), Some(Model::Arm64))));
        assert!(specs.len() > 1);
    }
    for spec in specs {
        let table = table_on_a_cortex_a53(&spec).await;
        let row = table.lines().last().unwrap().split('|').map(str::trim);
        let lacks = |name: &str| name == "inst_spec" || name.ends_with("_allocate");
        let cells = spec.events.iter().map(|it| if lacks(&it.name) { "unsupported" } else { "7" });
        assert!(row.eq(["Trace 1:"].into_iter().chain(cells)), "{table}");
    }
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

    let refusal =
        fixture.with_client(|mut client, _| client.initialize(ONE_PAGE)).await.unwrap_err();
    assert_eq!(refusal.to_string(), "another client is using the counters; wait for it to finish");
}

#[fuchsia::test]
async fn a_queue_of_requests_does_not_hold_up_another_client() {
    let kernel = FakeKernel::new(Model::Skylake, CPUS);
    let (busy, busy_end) = create_proxy::<ControllerMarker>();
    let (other, other_end) = create_proxy::<ControllerMarker>();
    // A proxy sends at the call, so all of these are queued before the server starts.
    let queue = future::join_all((0..100).map(|_| busy.get_properties()));
    let (late, early) = (busy.initialize(&ONE_PAGE_EACH), other.initialize(&ONE_PAGE_EACH));
    let clients = stream::iter([busy_end.into_stream(), other_end.into_stream()]);
    let _serving = Task::spawn(Server::new(kernel.mtrace(Vmos::default())).serve(clients));
    let (_, late, early) = future::join3(queue, late, early).await;
    assert_eq!((early.unwrap(), late.unwrap()), (Ok(()), Err(Status::BAD_STATE.0)));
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
async fn the_tools_client_says_that_a_stop_failed() {
    let stop = |mut client: Client, kernel: FakeKernel| {
        let mut config = Config::default();
        config.events[0].event = INSTRUCTIONS;
        client.initialize(ONE_PAGE).and(client.stage_config(&config)).and(client.start()).unwrap();
        kernel.fail_after(0, Status::INTERNAL);
        client.stop().unwrap_err().cause
    };
    let cause = Fixture::skylake().with_client(stop).await;
    assert_eq!(cause, "cpu-trace failed to stop the counters (INTERNAL), and hung up");
}

#[fuchsia::test]
async fn without_a_pmu_each_client_is_told_so() {
    let fixture =
        Fixture::new(Model::Skylake, Hardware { version: 0, ..Hardware::of(Model::Skylake, CPUS) });
    for _ in 0..2 {
        assert_eq!(epitaph(fixture.connect().get_properties().await), zx::Status::NOT_SUPPORTED);
    }
    let refusal = fixture.with_client(|mut client, _| client.get_properties()).await.unwrap_err();
    assert_eq!(refusal.status, Status::NOT_SUPPORTED);
    assert_eq!(refusal.fix, "boot with kernel.enable-debugging-syscalls=true");
}
