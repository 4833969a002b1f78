//! cpu-trace as an ELF component.

use fidl_fuchsia_kernel::DebugResourceMarker;
use fidl_fuchsia_perfmon_cpu::ControllerRequestStream;
use fuchsia_component::client::connect_to_protocol;
use fuchsia_component::server::ServiceFs;
use perfmon_fuchsia::{open_kernel, Server};

#[fuchsia::main(logging_tags = ["cpu-trace"])]
async fn main() -> Result<(), anyhow::Error> {
    let server = Server::new(open_kernel(connect_to_protocol::<DebugResourceMarker>()).await);

    let mut outgoing = ServiceFs::new();
    outgoing.dir("svc").add_fidl_service(|requests: ControllerRequestStream| requests);
    outgoing.take_and_serve_directory_handle()?;
    server.serve(outgoing).await;
    Ok(())
}
