//! Serves `fuchsia.perfmon.cpu.Controller`.

use crate::convert::Convert;
use fidl::endpoints::{ControlHandle, RequestStream, Responder};
use fidl_fuchsia_perfmon_cpu::{ControllerRequest, ControllerRequestStream};
use futures::{future, Stream, StreamExt};
use perfmon_abi::protocol::{Allocation, Config};
use perfmon_controller::{Connection, Controller, Error, Kernel};
use std::task::Poll;

/// The server that both the driver and the ELF component run.
pub struct Server<K> {
    controller: Result<Controller<K>, zx::Status>,
}

impl<K: Kernel<Handle = zx::Vmo>> Server<K> {
    /// Without a kernel, the server logs why and closes each connection with that status as its
    /// epitaph. It stays up, since each client would otherwise restart it and repeat the line.
    pub fn new(kernel: Result<K, Error>) -> Self {
        let controller = kernel.map(Controller::new).map_err(|error| {
            tracing::warn!("there are no counters to serve: {error}");
            zx::Status::from_raw(error.status().0)
        });
        Self { controller }
    }

    /// Serves all of `clients` at once. Dropping the future stops the counters.
    pub async fn serve(self, clients: impl Stream<Item = ControllerRequestStream>) {
        clients.for_each_concurrent(None, |requests| self.serve_client(requests)).await;
    }

    async fn serve_client(&self, mut requests: ControllerRequestStream) {
        let mut connection = match &self.controller {
            Ok(controller) => controller.connect(),
            Err(status) => return requests.control_handle().shutdown_with_epitaph(*status),
        };
        while let Some(request) = requests.next().await {
            if let Err(error) = request.and_then(|request| answer(&mut connection, request)) {
                tracing::warn!("dropped a client: {error}");
                let status = match error {
                    fidl::Error::UnknownOrdinal { .. } => zx::Status::NOT_SUPPORTED,
                    // The request did not decode, as when a flag is unknown; or nobody is listening.
                    _ => zx::Status::INVALID_ARGS,
                };
                return requests.control_handle().shutdown_with_epitaph(status);
            }
            yield_now().await;
        }
    }
}

/// Gives the other clients a turn. A stream that has requests queued is always ready, so waiting on
/// it gives them none.
async fn yield_now() {
    let mut yielded = false;
    future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn answer<K: Kernel<Handle = zx::Vmo>>(
    connection: &mut Connection<K>,
    request: ControllerRequest,
) -> Result<(), fidl::Error> {
    match request {
        ControllerRequest::GetProperties { responder } => {
            send_or_close(responder, connection.get_properties(), |to, it| to.send(&it.to_wire()))
        }
        ControllerRequest::Initialize { allocation, responder } => {
            responder.send(connection.initialize(Allocation::from_wire(&allocation)).map_err(log))
        }
        ControllerRequest::Terminate { responder } => {
            send_or_close(responder, connection.terminate(), |to, ()| to.send())
        }
        ControllerRequest::GetAllocation { responder } => {
            responder.send(connection.get_allocation().map(|it| it.to_wire()).as_ref())
        }
        ControllerRequest::StageConfig { config, responder } => {
            responder.send(connection.stage_config(&Config::from_wire(&config)).map_err(log))
        }
        ControllerRequest::GetConfig { responder } => {
            responder.send(connection.get_config().map(|it| it.to_wire()).as_ref())
        }
        ControllerRequest::GetBufferHandle { descriptor, responder } => {
            send_or_close(responder, connection.get_buffer_handle(descriptor), |to, it| to.send(it))
        }
        ControllerRequest::Start { responder } => responder.send(connection.start().map_err(log)),
        ControllerRequest::Stop { responder } => {
            send_or_close(responder, connection.stop(), |to, ()| to.send())
        }
    }
}

/// For a method that has no error, where any answer would claim success.
fn send_or_close<R: Responder, T>(
    responder: R,
    result: Result<T, Error>,
    send: impl FnOnce(R, T) -> Result<(), fidl::Error>,
) -> Result<(), fidl::Error> {
    match result {
        Ok(value) => send(responder, value),
        Err(error) => {
            // Once the responder is dropped, the channel can no longer get an epitaph.
            responder.control_handle().shutdown_with_epitaph(zx::Status::from_raw(log(error)));
            Ok(())
        }
    }
}

/// The protocol carries only the status, so the reason goes to the log.
fn log(error: Error) -> i32 {
    match &error {
        Error::Rejected { event, .. } => tracing::warn!("refused event {event}: {error}"),
        _ => tracing::warn!("refused a call: {error}"),
    }
    error.status().0
}
