//! The paths of the cgroups that samples were taken in.

use perfmon_linux::system::Hierarchy;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::Rc;

/// Past this many, the names of groups that are gone are forgotten.
const MOST_NAMES: usize = 1 << 14;

#[derive(Default)]
pub(super) struct CgroupNames {
    hierarchy: OnceCell<Option<Hierarchy>>,
    /// By id. `None` for a group that cannot be named.
    names: FxHashMap<u64, Option<Rc<str>>>,
    /// Whether the hierarchy has been searched since the flush. It had every group by then.
    has_searched: bool,
}

impl CgroupNames {
    pub fn begin_flush(&mut self) {
        self.has_searched = false;
        if self.names.len() > MOST_NAMES {
            self.names.clear();
        }
    }

    /// Notes a new group, which may be gone by the time that it is looked for.
    pub fn add(&mut self, id: u64, path: &[u8]) {
        // The kernel's path is from the true root, which a cgroup namespace hides, so the
        // hierarchy's own name for the group comes first.
        if self.get(id).is_none() {
            self.names.insert(id, Some(String::from_utf8_lossy(path).into()));
        }
    }

    pub fn get(&mut self, id: u64) -> Option<Rc<str>> {
        if !self.names.contains_key(&id) && !std::mem::replace(&mut self.has_searched, true) {
            if let Some(hierarchy) = self.hierarchy.get_or_init(|| Hierarchy::find().ok()) {
                // The root of version 1 says less than systemd's own hierarchy, which the host reads.
                let telling = |path: &String| hierarchy.is_unified() || path != "/";
                let all = hierarchy.all().into_iter();
                self.names
                    .extend(all.map(|it| (it.id, Some(it.path).filter(telling).map(Rc::from))));
            }
        }
        self.names.entry(id).or_default().clone()
    }
}
