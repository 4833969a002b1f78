//! `//src/lib/fidl/rust/fidl`

/// src/lib/fidl/rust/fidl/src/error.rs at 7ae52082e430
#[derive(Debug, thiserror::Error)]
#[error("")]
#[non_exhaustive]
pub enum Error {
    #[non_exhaustive]
    ClientChannelClosed { status: zx::Status },
}

/// src/lib/fidl/rust/fidl/src/endpoints.rs at 56765e2a2602, and for the functions that no longer
/// fail, their callers in src/lib/fuchsia-component/client/src/lib.rs at 29c811164599
pub mod endpoints {
    use futures::{Stream, TryStream};

    pub trait ProtocolMarker: Sized + Send + Sync + 'static {
        type Proxy;
        type SynchronousProxy;
        type RequestStream;
    }

    pub trait DiscoverableProtocolMarker: ProtocolMarker {}

    pub trait RequestStream:
        Sized + Send + Stream + TryStream<Error = crate::Error> + Unpin
    {
        type Protocol: ProtocolMarker;
        type ControlHandle: ControlHandle;

        fn control_handle(&self) -> Self::ControlHandle {
            unimplemented!()
        }
    }

    pub trait ControlHandle {
        fn shutdown_with_epitaph(&self, status: zx::Status) {
            unimplemented!()
        }
    }

    pub trait Responder {
        type ControlHandle: ControlHandle;

        fn control_handle(&self) -> &Self::ControlHandle {
            unimplemented!()
        }
    }

    pub trait ServiceMarker: Sized + Send + Sync + 'static {
        type Proxy;
    }

    pub trait ServiceRequest: Sized + Send + Sync {}

    pub struct ServerEnd<T>(T);

    impl<T: ProtocolMarker> ServerEnd<T> {
        pub fn into_stream(self) -> T::RequestStream {
            unimplemented!()
        }
    }

    pub fn create_proxy<T: ProtocolMarker>() -> (T::Proxy, ServerEnd<T>) {
        unimplemented!()
    }
    pub fn create_sync_proxy<T: ProtocolMarker>() -> (T::SynchronousProxy, ServerEnd<T>) {
        unimplemented!()
    }
}
