//! Finds systemd's units and containers by the names of their cgroups. No daemon is asked.

use super::cgroups::{Cgroup, Hierarchy};
use perfmon_abi::{Refusal, Status};

/// The kinds of unit that have a cgroup.
const UNIT_SUFFIXES: [&str; 6] = [".service", ".scope", ".slice", ".socket", ".mount", ".swap"];
const CONTAINER_ID_DIGITS: usize = 64;

impl Hierarchy {
    /// The cgroup of a unit, named as for `systemctl`. The system's comes before a user's.
    pub fn unit(&self, name: &str) -> Result<Cgroup, Refusal> {
        let has_suffix = UNIT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        let unit = format!("{name}{}", if has_suffix { "" } else { ".service" });
        let mut found = self.all();
        // systemd puts `_` before a name that could be mistaken for a controller's file.
        found.retain(|it| last_name(it) == unit || last_name(it).strip_prefix('_') == Some(&unit));
        let depth = |cgroup: &Cgroup| cgroup.path.matches('/').count();
        let least = found.iter().map(depth).min();
        found.retain(|cgroup| Some(depth(cgroup)) == least);
        let fix = match self.is_unified() {
            true => "check that it is running, with `systemctl status`",
            false => {
                "with cgroups of version 1 units have none to count by; use -p --with-children"
            }
        };
        only(found, &format!("the unit {unit}"), fix)
    }

    /// The cgroup of a container, given the start of its id, or its name under LXC or nspawn.
    pub fn container(&self, id: &str) -> Result<Cgroup, Refusal> {
        // Kubernetes shows an id as `containerd://ID`.
        let id = id.rsplit_once("://").map_or(id, |(_, id)| id);
        let digits = id.to_ascii_lowercase();
        let is_it = |cgroup: &Cgroup| {
            let name = last_name(cgroup);
            container_id(name).is_some_and(|it| !id.is_empty() && it.starts_with(&digits))
                || container_name(&cgroup.path).as_deref() == Some(id)
        };
        let mut found = Vec::<Cgroup>::new();
        for cgroup in self.all().into_iter().filter(is_it) {
            if !found.iter().any(|outer| outer.contains(&cgroup)) {
                found.push(cgroup);
            }
        }
        let fix = "give the id, not the name, of one that is running, as `docker ps` shows it";
        only(found, &format!("the container {id}"), fix)
    }
}

fn last_name(cgroup: &Cgroup) -> &str {
    cgroup.path.rsplit('/').next().unwrap_or_default()
}

/// The id in `ID`, `docker-ID.scope`, `cri-containerd-ID.scope`, `POD.slice:crio:ID` and the like.
fn container_id(name: &str) -> Option<&str> {
    let id = name.strip_suffix(".scope").unwrap_or(name).rsplit(['-', ':']).next()?;
    let is_id = id.len() == CONTAINER_ID_DIGITS && id.bytes().all(|it| it.is_ascii_hexdigit());
    // Podman and CRI-O name the group of a container's monitor after it too.
    (is_id && !name.contains("-conmon-")).then_some(id)
}

fn container_name(path: &str) -> Option<String> {
    let (parent, name) = path.rsplit_once('/')?;
    let between = |prefix, suffix| name.strip_prefix(prefix)?.strip_suffix(suffix);
    let name = (between("lxc.payload.", ""))
        .or_else(|| between("systemd-nspawn@", ".service"))
        .or_else(|| between("machine-", ".scope"))
        .or((parent == "/lxc").then_some(name))?;
    Some(name.replace("\\x2d", "-"))
}

fn only(mut found: Vec<Cgroup>, what: &str, fix_if_none: &str) -> Result<Cgroup, Refusal> {
    found.sort();
    match &found[..] {
        [] => Err(Refusal::new(Status::NOT_FOUND, format!("no cgroup is that of {what}"))
            .fix(fix_if_none)),
        [only] => Ok(only.clone()),
        [first, second, ..] => {
            let (count, first, second) = (found.len(), &first.path, &second.path);
            let cause = format!("{count} cgroups may be {what}, such as {first} and {second}");
            Err(Refusal::new(Status::INVALID_ARGS, cause).fix("give one's path to -G"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_groups(paths: &[&str], check: impl FnOnce(&Hierarchy)) {
        let mount = tempfile::tempdir().unwrap();
        paths.iter().for_each(|it| std::fs::create_dir_all(mount.path().join(&it[1..])).unwrap());
        check(&Hierarchy::at(mount.path()));
    }

    #[test]
    fn a_unit_is_the_systems_before_it_is_a_users() {
        let paths = [
            "/system.slice/dbus.service",
            "/system.slice/_cpu.service",
            "/user.slice/user-1.slice/dbus.service",
            "/user.slice/user-1.slice/app.service",
            "/user.slice/user-2.slice/app.service",
        ];
        with_groups(&paths, |hierarchy| {
            let unit = |name| hierarchy.unit(name).map(|it| it.path).map_err(|why| why.status);
            assert_eq!(unit("dbus").unwrap(), paths[0]);
            assert_eq!(unit("cpu.service").unwrap(), paths[1]);
            assert_eq!(unit("user-2.slice").unwrap(), "/user.slice/user-2.slice");
            assert_eq!(unit("app"), Err(Status::INVALID_ARGS));
            assert_eq!(unit("db"), Err(Status::NOT_FOUND));
        });
    }

    #[test]
    fn each_runtimes_containers_are_found() {
        let id = |start: &str| format!("{start:0<64}");
        let paths = [
            format!("/docker/{}", id("a1")),
            format!("/system.slice/docker-{}.scope", id("a2")),
            format!("/machine.slice/libpod-{}.scope", id("b1")),
            format!("/kubepods.slice/pod.slice/cri-containerd-{}.scope", id("c1")),
            format!("/system.slice/containerd.service/pod.slice:cri-containerd:{}", id("d1")),
            "/lxc.payload.web".into(),
            "/machine.slice/machine-my\\x2ddb.scope".into(),
            format!("/machine.slice/libpod-conmon-{}.scope", id("b1")),
        ];
        with_groups(&paths.each_ref().map(String::as_str), |hierarchy| {
            let names = ["a1", "A20", "b", "containerd://c1", &id("d1"), "web", "my-db"];
            for (name, path) in names.into_iter().zip(&paths) {
                assert_eq!(&hierarchy.container(name).unwrap().path, path);
            }
            let status = |name| hierarchy.container(name).unwrap_err().status;
            assert_eq!(
                ["a", "e", ""].map(status),
                [Status::INVALID_ARGS, Status::NOT_FOUND, Status::NOT_FOUND]
            );
        });
    }
}
