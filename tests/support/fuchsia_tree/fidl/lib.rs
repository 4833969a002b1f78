//! `//src/lib/fidl/rust/fidl`

/// src/lib/fidl/rust/fidl/src/error.rs at 7ae52082e430
#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
#[non_exhaustive]
pub enum Error {
    #[non_exhaustive]
    ClientChannelClosed { status: zx::Status },
    #[non_exhaustive]
    UnknownOrdinal { ordinal: u64 },
}

impl Error {
    pub fn stand_in_closed(status: zx::Status) -> Self {
        Self::ClientChannelClosed { status }
    }
}

/// src/lib/fidl/rust/fidl/src/endpoints.rs at 56765e2a2602, and for the functions that no longer
/// fail, their callers in src/lib/fuchsia-component/client/src/lib.rs at 29c811164599
pub mod endpoints {
    use futures::{Stream, TryStream};

    pub trait ProtocolMarker: Sized + Send + Sync + 'static {
        type Proxy;
        type SynchronousProxy;
        type RequestStream;

        /// A new connection's client end, in both forms, and its server end.
        fn stand_in_ends() -> (Self::Proxy, Self::SynchronousProxy, Self::RequestStream) {
            unimplemented!()
        }
    }

    pub trait DiscoverableProtocolMarker: ProtocolMarker {}

    pub trait SynchronousProxy: Sized + Send + Sync {
        fn as_channel(&self) -> &zx::Channel;
    }

    pub trait RequestStream:
        Sized + Send + Stream + TryStream<Error = crate::Error> + Unpin
    {
        type Protocol: ProtocolMarker;
        type ControlHandle: ControlHandle;

        fn control_handle(&self) -> Self::ControlHandle;
    }

    pub trait ControlHandle {
        fn shutdown_with_epitaph(&self, status: zx::Status);
    }

    pub trait Responder {
        type ControlHandle: ControlHandle;

        fn control_handle(&self) -> &Self::ControlHandle;
    }

    pub trait ServiceMarker: Sized + Send + Sync + 'static {
        type Proxy;
    }

    pub trait ServiceRequest: Sized + Send + Sync {}

    pub struct ServerEnd<T: ProtocolMarker>(T::RequestStream);

    impl<T: ProtocolMarker> ServerEnd<T> {
        pub fn into_stream(self) -> T::RequestStream {
            self.0
        }
        pub fn into_channel(self) -> zx::Channel {
            unimplemented!()
        }
    }

    pub fn create_proxy<T: ProtocolMarker>() -> (T::Proxy, ServerEnd<T>) {
        let (proxy, _, requests) = T::stand_in_ends();
        (proxy, ServerEnd(requests))
    }
    pub fn create_sync_proxy<T: ProtocolMarker>() -> (T::SynchronousProxy, ServerEnd<T>) {
        let (_, proxy, requests) = T::stand_in_ends();
        (proxy, ServerEnd(requests))
    }
}
