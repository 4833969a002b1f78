//! `//sdk/lib/driver/component/rust`

use fuchsia_component::server::{ServiceFs, ServiceObjTrait};
use std::future::Future;
use zx::Status;

/// sdk/lib/driver/component/rust/src/lib.rs at 051562f92351
pub trait Driver: Sized + Send + Sync + 'static {
    const NAME: &str;

    fn start(context: DriverContext) -> impl Future<Output = Result<Self, Status>> + Send;
    fn stop(&self) -> impl Future<Output = ()> + Send;
}

/// sdk/lib/driver/component/rust/src/macros.rs at f5d9590cebe2
#[macro_export]
macro_rules! driver_register {
    ($ty:ty) => {
        #[no_mangle]
        pub static __fuchsia_driver_registration__: &str = <$ty as $crate::Driver>::NAME;
    };
}

/// sdk/lib/driver/component/rust/src/context.rs at 2b2b8bded62f
#[non_exhaustive]
pub struct DriverContext {
    pub incoming: Incoming,
}

impl DriverContext {
    pub fn take_node(&mut self) -> Result<Node, Status> {
        unimplemented!()
    }
    pub fn serve_outgoing<O: ServiceObjTrait>(
        &mut self,
        outgoing_fs: &mut ServiceFs<O>,
    ) -> Result<(), Status> {
        unimplemented!()
    }
}

/// sdk/lib/driver/component/rust/src/incoming.rs at 46a99ab8a678
pub struct Incoming(());

impl fuchsia_component::directory::AsRefDirectory for Incoming {}

/// sdk/lib/driver/component/rust/src/node.rs at 2b2b8bded62f
pub struct Node(());
