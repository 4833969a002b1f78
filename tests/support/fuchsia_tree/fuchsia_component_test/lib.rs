//! `//src/lib/fuchsia-component-test`
//!
//! src/lib/fuchsia-component-test/src/lib.rs at 01527cdf2df9

use fidl::endpoints::{DiscoverableProtocolMarker, ServiceMarker};
use fuchsia_component::directory::AsRefDirectory;
use std::io::Error;

pub struct Ref(());

impl Ref {
    pub fn parent() -> Ref {
        unimplemented!()
    }
}

pub struct Capability;

impl Capability {
    pub fn protocol<P: DiscoverableProtocolMarker>() -> impl Into<FidlCapability> {
        FidlCapability(())
    }
    pub fn service<S: ServiceMarker>() -> impl Into<FidlCapability> {
        FidlCapability(())
    }
}

/// Stands for `fidl_fuchsia_component_test::Capability`, which the tests never name.
pub struct FidlCapability(());

pub struct RealmBuilder(());

impl RealmBuilder {
    pub async fn new() -> Result<Self, Error> {
        unimplemented!()
    }
    pub async fn build(self) -> Result<RealmInstance, Error> {
        unimplemented!()
    }
}

#[non_exhaustive]
pub struct RealmInstance {
    pub root: ScopedInstance,
}

pub struct ScopedInstance(());

impl ScopedInstance {
    pub fn get_exposed_dir(&self) -> &DirectoryProxy {
        unimplemented!()
    }
}

/// Stands for `fidl_fuchsia_io::DirectoryProxy`, which the tests never name.
pub struct DirectoryProxy(());

impl AsRefDirectory for &DirectoryProxy {}
