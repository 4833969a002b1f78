//! `//src/lib/fuchsia-component`

/// src/lib/fuchsia-component/directory/src/lib.rs at 638ac85ce150
pub mod directory {
    pub trait AsRefDirectory {}
}

/// src/lib/fuchsia-component/client/src/lib.rs at 29c811164599
pub mod client {
    use crate::directory::AsRefDirectory;
    use anyhow::Error;
    use fidl::endpoints::{DiscoverableProtocolMarker, ServiceMarker};

    pub fn connect_to_protocol<P: DiscoverableProtocolMarker>() -> Result<P::Proxy, Error> {
        unimplemented!()
    }
    pub fn connect_channel_to_protocol_at_path(
        server_end: zx::Channel,
        protocol_path: &str,
    ) -> Result<(), Error> {
        unimplemented!()
    }
    pub fn connect_to_protocol_at_dir_svc<P: DiscoverableProtocolMarker>(
        directory: &impl AsRefDirectory,
    ) -> Result<P::Proxy, Error> {
        unimplemented!()
    }

    pub struct Service<S>(S);

    impl<S: ServiceMarker> Service<S> {
        pub fn open_from_dir(svc_dir: impl AsRefDirectory, marker: S) -> Result<Self, Error> {
            unimplemented!()
        }
        pub async fn watch_for_any(self) -> Result<S::Proxy, Error> {
            unimplemented!()
        }
    }
}

/// src/lib/fuchsia-component/server/src/lib.rs at 7d95ac6e3d92, with the bounds that
/// src/lib/fuchsia-component/src/server/service.rs at 09e617ac7ce1 puts on a `ServiceObj`
pub mod server {
    use fidl::endpoints::{DiscoverableProtocolMarker, RequestStream, ServiceRequest};
    use std::pin::Pin;
    use std::task::{Context, Poll};

    pub trait ServiceObjTrait {
        type Output;
    }

    pub struct ServiceObj<'a, Output>(Box<dyn FnMut() -> Output + Send + 'a>);

    impl<Output> ServiceObjTrait for ServiceObj<'_, Output> {
        type Output = Output;
    }

    #[must_use]
    pub struct ServiceFs<T: ServiceObjTrait>(T);

    impl<'a, Output: 'a> ServiceFs<ServiceObj<'a, Output>> {
        pub fn new() -> Self {
            unimplemented!()
        }
    }

    impl<T: ServiceObjTrait> ServiceFs<T> {
        pub fn dir(&mut self, path: impl Into<String>) -> ServiceFsDir<'_, T> {
            unimplemented!()
        }
        pub fn take_and_serve_directory_handle(&mut self) -> Result<&mut Self, anyhow::Error> {
            unimplemented!()
        }
    }

    impl<T: ServiceObjTrait> futures::Stream for ServiceFs<T> {
        type Item = T::Output;

        fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T::Output>> {
            unimplemented!()
        }
    }

    pub struct ServiceFsDir<'a, T: ServiceObjTrait>(&'a mut ServiceFs<T>);

    impl<T: ServiceObjTrait> ServiceFsDir<'_, T> {
        pub fn add_fidl_service<F, RS>(&mut self, service: F) -> &mut Self
        where
            F: FnMut(RS) -> T::Output + Send,
            RS: RequestStream<Protocol: DiscoverableProtocolMarker>,
        {
            unimplemented!()
        }

        pub fn add_fidl_service_instance<F, SR>(
            &mut self,
            instance: impl Into<String>,
            service: F,
        ) -> &mut Self
        where
            F: Fn(SR) -> T::Output + Clone + Send,
            SR: ServiceRequest,
        {
            unimplemented!()
        }
    }
}
