//! `//src/devices/bind/fuchsia.platform:fuchsia.platform_rust`

/// Generated from src/devices/bind/fuchsia.platform/fuchsia.platform.bind at 0b208a362477
pub const BIND_PLATFORM_DEV_DID_CPU_TRACE: u32 = 0x1d;
