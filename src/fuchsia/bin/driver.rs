//! cpu-trace as a driver.

use fdf_component::{driver_register, Driver, DriverContext, Node};
use fidl_fuchsia_kernel::DebugResourceMarker;
use fidl_fuchsia_perfmon_cpu::ServiceRequest;
use fuchsia_async::Task;
use fuchsia_component::client::connect_to_protocol_at_dir_svc;
use fuchsia_component::server::ServiceFs;
use futures::future::{abortable, AbortHandle, FutureExt, Shared};
use perfmon_fuchsia::{open_kernel, Server};

struct CpuTrace {
    /// The driver stays bound for as long as it holds its node.
    _node: Node,
    abort: AbortHandle,
    serving: Shared<Task<()>>,
}

driver_register!(CpuTrace);

impl Driver for CpuTrace {
    const NAME: &str = "cpu-trace";

    async fn start(mut context: DriverContext) -> Result<Self, zx::Status> {
        let node = context.take_node()?;
        let debug = connect_to_protocol_at_dir_svc::<DebugResourceMarker>(&context.incoming);
        let server = Server::new(open_kernel(debug).await);

        let mut outgoing = ServiceFs::new();
        outgoing
            .dir("svc")
            .add_fidl_service_instance("default", |ServiceRequest::Controller(requests)| requests);
        context.serve_outgoing(&mut outgoing)?;

        let (serving, abort) = abortable(server.serve(outgoing));
        Ok(Self { _node: node, abort, serving: Task::spawn(serving.map(drop)).shared() })
    }

    /// The kernel's session would outlive the driver, so this waits until every connection has
    /// been dropped, and has stopped its counters.
    async fn stop(&self) {
        self.abort.abort();
        self.serving.clone().await;
    }
}
