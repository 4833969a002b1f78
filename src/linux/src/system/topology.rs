//! Which core, socket and memory node each CPU belongs to.

use super::root::root;
use std::fs;
use std::path::Path;

/// Where a CPU is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuPlace {
    /// The CPU's number.
    pub cpu: u32,
    /// Its package.
    pub socket: u32,
    /// Its die in the package.
    pub die: u32,
    /// Its core's number. Cores of different clusters may share one.
    pub core: u32,
    /// The lowest CPU of its core.
    pub first_sibling: u32,
    /// Its NUMA node.
    pub node: u32,
}

/// The CPUs that are online. Linux does not say where the others are.
pub fn topology() -> Vec<CpuPlace> {
    topology_in(&root().join("sys/devices/system/cpu"))
}

fn topology_in(directory: &Path) -> Vec<CpuPlace> {
    let place = |cpu: u32| {
        let directory = directory.join(format!("cpu{cpu}"));
        let number = |name: &str| {
            let text = fs::read_to_string(directory.join("topology").join(name)).ok()?;
            // A list gives its first entry, and the -1 of a machine with no such level gives 0.
            Some(text.split(|it: char| !it.is_ascii_digit()).next()?.parse().unwrap_or(0))
        };
        Some(CpuPlace {
            cpu,
            socket: number("physical_package_id")?,
            die: number("die_id").unwrap_or(0),
            core: number("core_id")?,
            first_sibling: number("thread_siblings_list").unwrap_or(cpu),
            node: numbered(&directory, "node").first().copied().unwrap_or(0),
        })
    };
    numbered(directory, "cpu").into_iter().filter_map(place).collect()
}

/// The numbers that follow `prefix` in the names in `directory`, in order.
fn numbered(directory: &Path, prefix: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let number =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok();
    let mut numbers = Vec::from_iter(entries.filter_map(number));
    numbers.sort_unstable();
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offline_cpu_has_no_place_and_a_missing_level_is_0() {
        let tree = tempfile::tempdir().unwrap();
        for directory in ["cpu10/topology", "cpu10/node3", "cpu2", "cpufreq"] {
            fs::create_dir_all(tree.path().join(directory)).unwrap();
        }
        for (name, text) in [
            ("physical_package_id", "-1\n"),
            ("core_id", "5\n"),
            ("thread_siblings_list", "4,10\n"),
        ] {
            fs::write(tree.path().join("cpu10/topology").join(name), text).unwrap();
        }
        let place = CpuPlace { cpu: 10, socket: 0, die: 0, core: 5, first_sibling: 4, node: 3 };
        assert_eq!(topology_in(tree.path()), [place]);
    }
}
