//! Binds the driver in a driver test realm, over the real kernel. What it must then answer
//! depends on the machine, so the test asks the kernel too.

use bind_fuchsia_platform::BIND_PLATFORM_DEV_DID_CPU_TRACE;
use fidl_fuchsia_driver_test::{RealmArgs, SoftwareDevice};
use fidl_fuchsia_kernel::DebugResourceMarker;
use fidl_fuchsia_perfmon_cpu::{Allocation, ServiceMarker};
use fuchsia_component::client::{connect_to_protocol, Service};
use fuchsia_component_test::{Capability, RealmBuilder, RealmInstance, Ref};
use fuchsia_driver_test::{DriverTestRealmBuilder, DriverTestRealmInstance};
use perfmon_abi::Status;
use perfmon_controller::Kernel;
use perfmon_fuchsia::open_kernel;

/// A realm whose platform bus publishes the node that the bind rule asks for.
async fn start_realm() -> Result<RealmInstance, anyhow::Error> {
    let exposes = vec![Capability::service::<ServiceMarker>().into()];
    let offers = vec![Capability::protocol::<DebugResourceMarker>().into()];
    let builder = RealmBuilder::new().await?;
    builder.driver_test_realm_setup().await?;
    builder.driver_test_realm_add_dtr_exposes(&exposes).await?;
    builder.driver_test_realm_add_dtr_offers(&offers, Ref::parent()).await?;
    let realm = builder.build().await?;

    let parent = SoftwareDevice {
        device_name: "cpu-trace".into(),
        device_id: BIND_PLATFORM_DEV_DID_CPU_TRACE,
    };
    let args = RealmArgs {
        root_driver: Some("fuchsia-boot:///platform-bus#meta/platform-bus.cm".into()),
        software_devices: Some(vec![parent]),
        dtr_exposes: Some(exposes),
        dtr_offers: Some(offers),
        ..Default::default()
    };
    realm.driver_test_realm_start(args).await?;
    Ok(realm)
}

#[fuchsia::test]
async fn the_driver_binds_and_answers_as_the_kernel_does() -> Result<(), anyhow::Error> {
    let realm = start_realm().await?;
    let service = Service::open_from_dir(realm.root.get_exposed_dir(), ServiceMarker)?;
    let controller = service.watch_for_any().await?.connect_to_controller()?;
    let answer = controller.get_properties().await;

    match open_kernel(connect_to_protocol::<DebugResourceMarker>()).await {
        Ok(mut kernel) => {
            assert_eq!(answer?.pm_version, kernel.get_properties()?.pm_version);
            let num_buffers = kernel.cpu_count();
            let allocation = Allocation { num_buffers, buffer_size_in_pages: 1 };
            assert_eq!(controller.initialize(&allocation).await?, Ok(()));
            let vmo = controller.get_buffer_handle(num_buffers - 1).await?.expect("a buffer");
            assert_eq!(vmo.write(&[1], 0), Err(zx::Status::ACCESS_DENIED));
        }
        Err(error) => {
            // Any other status means that the resource did not arrive.
            assert_eq!(error.status(), Status::NOT_SUPPORTED, "{error}");
            let Err(fidl::Error::ClientChannelClosed { status, .. }) = answer else {
                panic!("the kernel has no counters, yet the driver answered {answer:?}");
            };
            assert_eq!(status, zx::Status::NOT_SUPPORTED);
        }
    }
    Ok(())
}
