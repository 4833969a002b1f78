//! The hierarchy of cgroups that counters can follow.

use perfmon_abi::{Refusal, Status};
use procfs::process::MountInfo;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

/// The version 1 hierarchy that has `perf_event`, if there is one; otherwise version 2.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    mount_point: PathBuf,
    /// The group that is at the mount point. In a container it may not be `/`.
    root: String,
    is_unified: bool,
}

/// A cgroup that existed when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cgroup {
    /// As `/proc/PID/cgroup` gives it.
    pub path: String,
    /// Its directory's inode number. A group that is made again with the same path has another.
    pub id: u64,
    directory: PathBuf,
}

/// A cgroup whose directory is open, as `perf_event_open` needs it.
#[derive(Debug)]
pub struct OpenCgroup {
    /// The cgroup.
    pub cgroup: Cgroup,
    directory: File,
}

/// The CPU time of a cgroup and those below it since it was made, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct CgroupTime {
    /// In user mode.
    pub user: u64,
    /// In the kernel.
    pub system: u64,
}

impl Cgroup {
    /// Whether it is the root of the whole hierarchy, and not only of a namespace. That group has
    /// the idle threads too, so to measure it is to measure whole CPUs.
    pub fn is_root(&self) -> bool {
        self.id == 1
    }

    /// Whether `other` is this group or one below it.
    pub fn contains(&self, other: &Self) -> bool {
        other.directory.starts_with(&self.directory)
    }
}

impl OpenCgroup {
    pub(crate) fn raw_fd(&self) -> RawFd {
        self.directory.as_raw_fd()
    }
}

impl Hierarchy {
    /// Finds where it is mounted.
    pub fn find() -> Result<Self, Refusal> {
        let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
        Self::among(&String::from_utf8_lossy(&mounts)).ok_or_else(|| {
            Refusal::new(Status::NOT_SUPPORTED, "no cgroup hierarchy with perf_event is mounted")
                .fix("run `mount -t cgroup2 none /sys/fs/cgroup`")
        })
    }

    fn among(mountinfo: &str) -> Option<Self> {
        let mounts = mountinfo.lines().filter_map(|line| MountInfo::from_line(line).ok());
        let rank = |mount: &MountInfo| match &*mount.fs_type {
            "cgroup" if mount.super_options.contains_key("perf_event") => Some(0),
            "cgroup2" => Some(1),
            _ => None,
        };
        let ranked = mounts.filter_map(|mount| Some(((rank(&mount)?, mount.root.len()), mount)));
        let (_, MountInfo { mount_point, root, fs_type, .. }) =
            ranked.min_by_key(|(rank, _)| *rank)?;
        Some(Self { mount_point, root, is_unified: fs_type == "cgroup2" })
    }

    /// A hierarchy that is only a tree of directories.
    #[cfg(test)]
    pub(super) fn at(mount_point: &Path) -> Self {
        Self { mount_point: mount_point.into(), root: "/".into(), is_unified: true }
    }

    /// Whether it is version 2. In version 1, systemd leaves every unit in this hierarchy's root.
    pub fn is_unified(&self) -> bool {
        self.is_unified
    }

    /// The group at `path`, which is from the root of the hierarchy or is the group's directory.
    pub fn get(&self, path: &Path) -> Result<Cgroup, Refusal> {
        let rooted = Path::new("/").join(path);
        let relative = (rooted.strip_prefix(&self.mount_point))
            .or_else(|_| rooted.strip_prefix(&self.root))
            .ok()
            .filter(|it| it.components().all(|part| matches!(part, Component::Normal(_))));
        let found = relative.and_then(|relative| {
            let directory = PathBuf::from_iter(self.mount_point.join(relative).components());
            let id = fs::metadata(&directory).ok().filter(fs::Metadata::is_dir)?.ino();
            Some(self.cgroup(directory, id))
        });
        found.ok_or_else(|| {
            let cause = format!(
                "there is no cgroup {} in {}",
                rooted.display(),
                self.mount_point.display()
            );
            Refusal::new(Status::NOT_FOUND, cause).fix("give a path as /proc/PID/cgroup shows it")
        })
    }

    /// The outermost group.
    pub fn root(&self) -> Result<Cgroup, Refusal> {
        self.get(&self.mount_point)
    }

    fn cgroup(&self, directory: PathBuf, id: u64) -> Cgroup {
        let relative = directory.strip_prefix(&self.mount_point).unwrap_or(&directory);
        let path = PathBuf::from_iter(Path::new(&self.root).join(relative).components());
        Cgroup { path: path.to_string_lossy().into_owned(), id, directory }
    }

    /// `roots` and all the groups below them, level by level.
    pub fn walk(&self, roots: Vec<Cgroup>) -> Vec<Cgroup> {
        let (mut found, mut next) = (roots, 0);
        found.retain(|root| self.exists(root));
        while let Some(parent) = found.get(next) {
            next += 1;
            // A directory has two links and one for each below it. A group's has dozens of files,
            // and most have nothing else.
            if fs::metadata(&parent.directory).is_ok_and(|directory| directory.nlink() == 2) {
                continue;
            }
            let entries = fs::read_dir(&parent.directory).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            found.extend(below.map(|entry| self.cgroup(entry.path(), entry.ino())));
        }
        found
    }

    /// Every group.
    pub fn all(&self) -> Vec<Cgroup> {
        self.walk(Vec::from_iter(self.root()))
    }

    /// False once `cgroup` is removed, even if another has its path.
    pub fn exists(&self, cgroup: &Cgroup) -> bool {
        fs::metadata(&cgroup.directory).is_ok_and(|directory| directory.ino() == cgroup.id)
    }

    pub(crate) fn open(&self, cgroup: &Cgroup) -> io::Result<OpenCgroup> {
        let directory = File::open(&cgroup.directory)?;
        match directory.metadata()?.ino() == cgroup.id {
            true => Ok(OpenCgroup { cgroup: cgroup.clone(), directory }),
            false => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// The groups with these ids, but for any that is below another of them, which counts it too.
    pub fn outermost(&self, ids: &[u64]) -> Result<Vec<Cgroup>, Refusal> {
        let (mut wanted, mut found) = (HashSet::<&u64>::from_iter(ids), Vec::<Cgroup>::new());
        for cgroup in self.all() {
            if wanted.remove(&cgroup.id) && !found.iter().any(|outer| outer.contains(&cgroup)) {
                found.push(cgroup);
            }
        }
        match wanted.into_iter().min() {
            Some(id) => {
                let cause = format!("no cgroup in {} has the id {id}", self.mount_point.display());
                Err(Refusal::new(Status::NOT_FOUND, cause).fix("check that it still exists"))
            }
            None => Ok(found),
        }
    }

    pub(crate) fn open_outermost(&self, ids: &[u64]) -> Result<Vec<OpenCgroup>, Refusal> {
        let open = |cgroup: Cgroup| {
            self.open(&cgroup).map_err(|error| {
                let status = match error.kind() {
                    io::ErrorKind::NotFound => Status::NOT_FOUND,
                    io::ErrorKind::PermissionDenied => Status::ACCESS_DENIED,
                    _ => Status::NO_RESOURCES,
                };
                Refusal::new(status, format!("cannot open the cgroup {}: {error}", cgroup.path))
            })
        };
        self.outermost(ids)?.into_iter().map(open).collect()
    }

    /// The processes that are in `roots`, or below them, and in this pid namespace.
    pub fn processes(&self, roots: Vec<Cgroup>) -> Vec<u32> {
        let of = |cgroup: Cgroup| {
            let list = fs::read_to_string(cgroup.directory.join("cgroup.procs"));
            Vec::from_iter(list.unwrap_or_default().lines().filter_map(|pid| pid.parse().ok()))
        };
        let mut pids = Vec::from_iter(self.walk(roots).into_iter().flat_map(of));
        pids.retain(|&pid| pid != 0);
        pids.sort_unstable();
        pids.dedup();
        pids
    }

    /// From `cpu.stat`, which only version 2 has for every group.
    pub fn cpu_time(&self, cgroup: &Cgroup) -> Option<CgroupTime> {
        let text = fs::read_to_string(cgroup.directory.join("cpu.stat")).ok()?;
        let nanoseconds = |name| {
            let field = text.lines().find_map(|line| line.strip_prefix(name))?;
            field.parse::<u64>().ok()?.checked_mul(1000)
        };
        Some(CgroupTime { user: nanoseconds("user_usec ")?, system: nanoseconds("system_usec ")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_used_only_if_it_has_perf_event() {
        let unified = "30 24 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
        let cpu = "31 24 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n";
        let perf =
            "32 24 0:28 /docker/1 /sys/fs/cgroup/perf_event rw - cgroup cgroup rw,perf_event\n";
        let found = |mounts: &[&str]| {
            let Hierarchy { mount_point, root, .. } = Hierarchy::among(&mounts.concat())?;
            Some(format!("{} {root}", mount_point.display()))
        };
        assert_eq!(found(&[cpu]), None);
        assert_eq!(found(&[cpu, unified]).unwrap(), "/sys/fs/cgroup/unified /");
        assert_eq!(found(&[unified, perf]).unwrap(), "/sys/fs/cgroup/perf_event /docker/1");
    }

    #[test]
    fn a_path_may_be_spelled_in_any_way_that_stays_inside() {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("a/b")).unwrap();
        let hierarchy = Hierarchy::at(mount.path());
        let get = |path: &str| hierarchy.get(path.as_ref());
        for path in ["a/b", "/a/b", "/a//b/", "./a/b", &format!("{}/a/b", mount.path().display())] {
            assert_eq!(get(path).unwrap().path, "/a/b");
        }
        assert!(get("a/../..").is_err() && get("b").is_err());
        assert_eq!(Vec::from_iter(hierarchy.all().iter().map(|it| &*it.path)), ["/", "/a", "/a/b"]);
        let [inner, outer] = ["a/b", "a"].map(|path| get(path).unwrap());
        assert_eq!(hierarchy.outermost(&[inner.id, outer.id, outer.id]).unwrap(), [outer]);
    }
}
