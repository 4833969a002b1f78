//! `PREFIX.maps.json`: what was mapped where while a spec ran on Linux. A version-0 buffer has only
//! a process id and an address for each sample.

mod file;
mod log;
mod replay;
mod save;

pub(super) use replay::SavedMaps;
pub use save::MapsSaver;
