//! `//sdk/fidl/fuchsia.kernel:fuchsia.kernel_rust`
//!
//! Generated from sdk/fidl/fuchsia.kernel/debug-resource.fidl at 4eae0501e94a

pub struct DebugResourceMarker;

impl fidl::endpoints::ProtocolMarker for DebugResourceMarker {
    type Proxy = DebugResourceProxy;
    type SynchronousProxy = ();
    type RequestStream = ();
}

impl fidl::endpoints::DiscoverableProtocolMarker for DebugResourceMarker {}

pub struct DebugResourceProxy(());

impl DebugResourceProxy {
    pub async fn get(&self) -> Result<zx::Resource, fidl::Error> {
        unimplemented!()
    }
}
