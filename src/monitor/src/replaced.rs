//! Notices when a cgroup that is measured is made anew, as systemd does at a unit's restart.

use perfmon::linux::Scope;
use perfmon_linux::system::Hierarchy;
use std::path::Path;
use std::time::Instant;

pub(crate) struct Watch {
    hierarchy: Hierarchy,
    paths: Vec<String>,
    ids: Vec<u64>,
    cpus: Vec<u32>,
    checked: Instant,
}

impl Watch {
    /// `None` unless `scope` is cgroups.
    pub fn new(scope: &Scope) -> Option<Self> {
        let Scope::Cgroups { ids, cpus } = scope else { return None };
        let hierarchy = Hierarchy::find().ok()?;
        let (paths, ids) =
            hierarchy.outermost(ids).ok()?.into_iter().map(|it| (it.path, it.id)).unzip();
        Some(Self { hierarchy, paths, ids, cpus: cpus.clone(), checked: Instant::now() })
    }

    /// If the paths now lead to other groups: their scope, and a time before which no new one existed.
    pub fn check(&mut self) -> Option<(Scope, Instant)> {
        let since = std::mem::replace(&mut self.checked, Instant::now());
        let groups = self.paths.iter().filter_map(|path| self.hierarchy.get(Path::new(path)).ok());
        let ids = Vec::from_iter(groups.map(|group| group.id));
        if ids.is_empty() || ids == self.ids {
            return None;
        }
        self.ids.clone_from(&ids);
        Some((Scope::Cgroups { ids, cpus: self.cpus.clone() }, since))
    }
}
