//! `//sdk/fidl/fuchsia.driver.test:fuchsia.driver.test_rust`
//!
//! Generated from sdk/fidl/fuchsia.driver.test/realm.fidl at 07931903da2d. `software_devices` is
//! newer, and follows its use in src/storage/testing/driver_test_realm/main.rs at 28016ef5e1da

use fuchsia_component_test::FidlCapability;

pub struct SoftwareDevice {
    pub device_name: String,
    pub device_id: u32,
}

#[derive(Default)]
pub struct RealmArgs {
    pub root_driver: Option<String>,
    pub dtr_offers: Option<Vec<FidlCapability>>,
    pub dtr_exposes: Option<Vec<FidlCapability>>,
    pub software_devices: Option<Vec<SoftwareDevice>>,
    pub __source_breaking: (),
}
