//! `../../fidl/fuchsia.perfmon.cpu:fuchsia.perfmon.cpu_rust`
//!
//! What the tree generates from this project's own library.

use fidl::{endpoints, Error};
use std::pin::Pin;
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
}

impl endpoints::DiscoverableProtocolMarker for ControllerMarker {}

pub struct ControllerProxy(Box<()>);
pub struct ControllerSynchronousProxy(());
pub struct ControllerControlHandle(());
pub struct ControllerRequestStream(());

impl endpoints::ControlHandle for ControllerControlHandle {}

impl endpoints::RequestStream for ControllerRequestStream {
    type Protocol = ControllerMarker;
    type ControlHandle = ControllerControlHandle;
}

impl futures::Stream for ControllerRequestStream {
    type Item = Result<ControllerRequest, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        unimplemented!()
    }
}

/// A method is its request's variant, its responder with what that sends, and the proxies' call.
macro_rules! methods {
    ($($variant:ident { $($field:ident: $owned:ty)? } $responder:ident($($sent:ty)?)
        fn $call:ident($($passed:ty)?) -> $received:ty;)*) => {
        pub enum ControllerRequest {
            $($variant { $($field: $owned,)? responder: $responder },)*
        }

        $(
            #[must_use]
            pub struct $responder(());

            impl $responder {
                pub fn send(self $(, _: $sent)?) -> Result<(), Error> {
                    unimplemented!()
                }
            }

            impl endpoints::Responder for $responder {
                type ControlHandle = ControllerControlHandle;
            }

            impl ControllerProxy {
                pub async fn $call(&self $(, _: $passed)?) -> Result<$received, Error> {
                    unimplemented!()
                }
            }

            impl ControllerSynchronousProxy {
                pub fn $call(
                    &self,
                    $(_: $passed,)?
                    deadline: MonotonicInstant,
                ) -> Result<$received, Error> {
                    unimplemented!()
                }
            }
        )*
    };
}

methods! {
    GetProperties {} ControllerGetPropertiesResponder(&Properties)
        fn get_properties() -> Properties;
    Initialize { allocation: Allocation } ControllerInitializeResponder(Result<(), i32>)
        fn initialize(&Allocation) -> Result<(), i32>;
    Terminate {} ControllerTerminateResponder()
        fn terminate() -> ();
    GetAllocation {} ControllerGetAllocationResponder(Option<&Allocation>)
        fn get_allocation() -> Option<Box<Allocation>>;
    StageConfig { config: Config } ControllerStageConfigResponder(Result<(), i32>)
        fn stage_config(&Config) -> Result<(), i32>;
    GetConfig {} ControllerGetConfigResponder(Option<&Config>)
        fn get_config() -> Option<Box<Config>>;
    GetBufferHandle { descriptor: u32 } ControllerGetBufferHandleResponder(Option<Vmo>)
        fn get_buffer_handle(u32) -> Option<Vmo>;
    Start {} ControllerStartResponder(Result<(), i32>)
        fn start() -> Result<(), i32>;
    Stop {} ControllerStopResponder()
        fn stop() -> ();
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
    pub fn connect_to_controller_sync(&self) -> Result<ControllerSynchronousProxy, Error> {
        unimplemented!()
    }
}
