//! `../../fidl/fuchsia.perfmon.cpu:fuchsia.perfmon.cpu_rust`
//!
//! What the tree generates from this project's own library. Here requests and answers travel as
//! values, and are never encoded.

use fidl::{endpoints, Error};
use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt};
use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use zx::{MonotonicInstant, Vmo};

pub const API_VERSION: u16 = 0;
pub const MAX_NUM_EVENTS: u16 = 32;

// tools/fidl/fidlgen_rust/codegen/bits.tmpl at 0df41e712b7a
bitflags::bitflags! {
    #[derive(Clone, Copy, Debug)]
    pub struct EventConfigFlags: u32 {
        const COLLECT_OS = 0x1;
        const COLLECT_USER = 0x2;
        const COLLECT_PC = 0x4;
        const IS_TIMEBASE = 0x8;
        const COLLECT_LAST_BRANCH = 0x10;
    }

    #[derive(Clone, Copy, Debug)]
    pub struct PropertyFlags: u64 {
        const HAS_LAST_BRANCH = 0x1;
    }
}

// tools/fidl/fidlgen_rust/codegen/struct.tmpl at 06039cdc4efd
#[derive(Clone, Copy, Debug)]
pub struct EventConfig {
    pub event: u16,
    pub rate: u32,
    pub flags: EventConfigFlags,
}

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub events: [EventConfig; 32],
}

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub num_buffers: u32,
    pub buffer_size_in_pages: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Properties {
    pub api_version: u16,
    pub pm_version: u16,
    pub max_num_events: u16,
    pub max_num_fixed_events: u16,
    pub max_fixed_counter_width: u16,
    pub max_num_programmable_events: u16,
    pub max_programmable_counter_width: u16,
    pub max_num_misc_events: u16,
    pub max_misc_counter_width: u16,
    pub flags: PropertyFlags,
}

// tools/fidl/fidlgen_rust/codegen/protocol.tmpl at 02faf248a8b5
pub struct ControllerMarker;

impl endpoints::ProtocolMarker for ControllerMarker {
    type Proxy = ControllerProxy;
    type SynchronousProxy = ControllerSynchronousProxy;
    type RequestStream = ControllerRequestStream;

    fn stand_in_ends() -> (ControllerProxy, ControllerSynchronousProxy, ControllerRequestStream) {
        let ((sender, receiver), closing) = (mpsc::unbounded(), Arc::<Closing>::default());
        let proxy = || ControllerProxy(sender.clone(), Arc::clone(&closing));
        let requests = ControllerRequestStream(receiver, Arc::clone(&closing));
        (proxy(), ControllerSynchronousProxy(proxy()), requests)
    }
}

impl endpoints::DiscoverableProtocolMarker for ControllerMarker {}

/// A connection's epitaph, as a status and as the message that is left in the client's channel.
#[derive(Default)]
struct Closing {
    epitaph: OnceLock<zx::Status>,
    channel: zx::Channel,
}

pub struct ControllerProxy(mpsc::UnboundedSender<ControllerRequest>, Arc<Closing>);
pub struct ControllerSynchronousProxy(ControllerProxy);
pub struct ControllerControlHandle(Arc<Closing>);
pub struct ControllerRequestStream(mpsc::UnboundedReceiver<ControllerRequest>, Arc<Closing>);

impl endpoints::SynchronousProxy for ControllerSynchronousProxy {
    fn as_channel(&self) -> &zx::Channel {
        &self.0 .1.channel
    }
}

impl endpoints::ControlHandle for ControllerControlHandle {
    fn shutdown_with_epitaph(&self, status: zx::Status) {
        if self.0.epitaph.set(status).is_ok() {
            let header = [[0, 0, 0, 0, 2, 0, 0, 1], [0xff; 8]].concat();
            let body = [status.into_raw().to_le_bytes(), [0; 4]].concat();
            self.0.channel.stand_in_deliver([header, body].concat());
        }
    }
}

impl endpoints::RequestStream for ControllerRequestStream {
    type Protocol = ControllerMarker;
    type ControlHandle = ControllerControlHandle;

    fn control_handle(&self) -> ControllerControlHandle {
        ControllerControlHandle(Arc::clone(&self.1))
    }
}

impl futures::Stream for ControllerRequestStream {
    type Item = Result<ControllerRequest, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match self.1.epitaph.get() {
            Some(_) => Poll::Ready(None),
            None => self.0.poll_next_unpin(cx).map(|request| request.map(Ok)),
        }
    }
}

/// A method is its request's variant, its responder with what that sends, the proxies' call, and
/// how what is sent becomes what is received.
macro_rules! methods {
    ($($variant:ident { $($field:ident: $owned:ty)? } $responder:ident($($answer:ident: $sent:ty)?)
        fn $call:ident($($passed:ty)?) -> $received:ty = $convert:expr;)*) => {
        pub enum ControllerRequest {
            $($variant { $($field: $owned,)? responder: $responder },)*
        }

        $(
            #[must_use]
            pub struct $responder(oneshot::Sender<$received>, ControllerControlHandle);

            impl $responder {
                pub fn send(self $(, $answer: $sent)?) -> Result<(), Error> {
                    let _ = self.0.send($convert);
                    Ok(())
                }
            }

            impl endpoints::Responder for $responder {
                type ControlHandle = ControllerControlHandle;

                fn control_handle(&self) -> &ControllerControlHandle {
                    &self.1
                }
            }

            impl ControllerProxy {
                pub fn $call(
                    &self,
                    $($field: $passed,)?
                ) -> futures::future::BoxFuture<'static, Result<$received, Error>> {
                    let ((reply, answer), closing) = (oneshot::channel(), Arc::clone(&self.1));
                    let responder = $responder(reply, ControllerControlHandle(Arc::clone(&closing)));
                    $(let $field = *Borrow::<$owned>::borrow(&$field);)?
                    let _ = self.0.unbounded_send(ControllerRequest::$variant { $($field,)? responder });
                    let epitaph = move || *closing.epitaph.get().unwrap_or(&zx::Status::PEER_CLOSED);
                    answer.map(move |it| it.map_err(|_| Error::stand_in_closed(epitaph()))).boxed()
                }
            }

            /// As the tree's, it does not read the epitaph.
            impl ControllerSynchronousProxy {
                pub fn $call(
                    &self,
                    $($field: $passed,)?
                    deadline: MonotonicInstant,
                ) -> Result<$received, Error> {
                    futures::executor::block_on(self.0.$call($($field)?))
                        .map_err(|_| Error::stand_in_closed(zx::Status::PEER_CLOSED))
                }
            }
        )*
    };
}

methods! {
    GetProperties {} ControllerGetPropertiesResponder(it: &Properties)
        fn get_properties() -> Properties = *it;
    Initialize { allocation: Allocation } ControllerInitializeResponder(it: Result<(), i32>)
        fn initialize(&Allocation) -> Result<(), i32> = it;
    Terminate {} ControllerTerminateResponder()
        fn terminate() -> () = ();
    GetAllocation {} ControllerGetAllocationResponder(it: Option<&Allocation>)
        fn get_allocation() -> Option<Box<Allocation>> = it.copied().map(Box::new);
    StageConfig { config: Config } ControllerStageConfigResponder(it: Result<(), i32>)
        fn stage_config(&Config) -> Result<(), i32> = it;
    GetConfig {} ControllerGetConfigResponder(it: Option<&Config>)
        fn get_config() -> Option<Box<Config>> = it.copied().map(Box::new);
    GetBufferHandle { descriptor: u32 } ControllerGetBufferHandleResponder(it: Option<Vmo>)
        fn get_buffer_handle(u32) -> Option<Vmo> = it;
    Start {} ControllerStartResponder(it: Result<(), i32>)
        fn start() -> Result<(), i32> = it;
    Stop {} ControllerStopResponder()
        fn stop() -> () = ();
}

// tools/fidl/fidlgen_rust/codegen/service.tmpl at 2b2b8bded62f
pub struct ServiceMarker;

impl endpoints::ServiceMarker for ServiceMarker {
    type Proxy = ServiceProxy;
}

pub enum ServiceRequest {
    Controller(ControllerRequestStream),
}

impl endpoints::ServiceRequest for ServiceRequest {}

pub struct ServiceProxy(());

impl ServiceProxy {
    pub fn connect_to_controller(&self) -> Result<ControllerProxy, Error> {
        unimplemented!()
    }
}
