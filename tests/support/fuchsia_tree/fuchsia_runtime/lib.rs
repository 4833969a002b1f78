//! `//src/lib/fuchsia-runtime`

/// src/lib/fuchsia-runtime/src/lib.rs at 08648e84bdfa
pub fn vmar_root_self() -> zx::Unowned<'static, zx::Vmar> {
    zx::Unowned::stand_in(zx::Vmar)
}
