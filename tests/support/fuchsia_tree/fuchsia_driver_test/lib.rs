//! `//sdk/lib/driver_test_realm/realm_builder/rust`
//!
//! sdk/lib/driver_test_realm/realm_builder/rust/src/lib.rs at 0286e2873b7b. The `dtr` calls are
//! newer: `exposes` follows examples/drivers/transport/zircon/rust/realm_test.rs at 56b3ae5af800,
//! and `offers` a copy of the first file that is later than the reference revision.

#![allow(async_fn_in_trait)]

use anyhow::Result;
use fidl_fuchsia_driver_test::RealmArgs;
use fuchsia_component_test::{FidlCapability, RealmBuilder, RealmInstance, Ref};

pub trait DriverTestRealmBuilder {
    async fn driver_test_realm_setup(&self) -> Result<&Self> {
        unimplemented!()
    }
    async fn driver_test_realm_add_dtr_exposes(
        &self,
        dtr_exposes: &Vec<FidlCapability>,
    ) -> Result<&Self> {
        unimplemented!()
    }
    async fn driver_test_realm_add_dtr_offers(
        &self,
        dtr_offers: &Vec<FidlCapability>,
        from: Ref,
    ) -> Result<&Self> {
        unimplemented!()
    }
}

impl DriverTestRealmBuilder for RealmBuilder {}

pub trait DriverTestRealmInstance {
    async fn driver_test_realm_start(&self, args: RealmArgs) -> Result<()> {
        unimplemented!()
    }
}

impl DriverTestRealmInstance for RealmInstance {}
