//! Removes the perf maps that a recording caused.

use super::host::LiveHost;
use super::origin::Origin;
use super::runtimes::map_paths;
use crate::regular_file::modified;
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::PathBuf;

/// The perf maps that a recording caused. Dropping this removes them.
#[must_use = "the maps are removed at once"]
pub struct CausedMaps {
    origin: Origin,
    /// The processes whose runtimes were asked for a map before they began.
    pub(crate) pids: BTreeSet<u32>,
    /// The maps that running JVMs were asked for.
    pub(crate) paths: Vec<PathBuf>,
}

impl CausedMaps {
    pub(super) fn since(origin: Origin) -> Self {
        Self { origin, pids: BTreeSet::new(), paths: Vec::new() }
    }
}

impl Drop for CausedMaps {
    fn drop(&mut self) {
        let host = LazyCell::new(|| LiveHost::new(self.origin));
        let by_pid = self.pids.iter().flat_map(|&pid| map_paths(pid, host.directory(pid).as_ref()));
        // An older file was left by an earlier process with the same id.
        let is_ours =
            |file: Metadata| file.is_file() && modified(&file) >= self.origin.on_wall_clock();
        for path in by_pid.chain(self.paths.iter().cloned()) {
            if path.symlink_metadata().is_ok_and(is_ours) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
