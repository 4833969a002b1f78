//! Cores, sockets and nodes, as sets of CPUs.

use perfmon_linux::system::{topology, CpuPlace};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy)]
pub enum Level {
    Core,
    Socket,
    Node,
}

/// A core, a socket or a node. It has the numbers that name it, and no others.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuGroup {
    pub node: Option<u32>,
    pub socket: Option<u32>,
    pub die: Option<u32>,
    pub core: Option<u32>,
    pub cpus: Vec<u32>,
}

impl fmt::Display for CpuGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Most sockets have one die.
        let die = self.die.filter(|&die| die > 0);
        let numbers =
            [("node", self.node), ("socket", self.socket), ("die", die), ("core", self.core)];
        let words =
            numbers.iter().filter_map(|(name, number)| Some(format!("{name} {}", (*number)?)));
        f.write_str(&Vec::from_iter(words).join(" "))
    }
}

/// The machine's groups at `level`, in order.
pub fn cpu_groups(level: Level) -> Vec<CpuGroup> {
    let mut groups: BTreeMap<(CpuGroup, u32), Vec<u32>> = BTreeMap::new();
    for CpuPlace { cpu, socket, die, core, first_sibling, node } in topology() {
        let ([node, socket, die, core], none) =
            ([node, socket, die, core].map(Some), CpuGroup::default());
        let key = match level {
            Level::Core => (CpuGroup { socket, die, core, ..none }, first_sibling),
            Level::Socket => (CpuGroup { socket, ..none }, 0),
            Level::Node => (CpuGroup { node, ..none }, 0),
        };
        groups.entry(key).or_default().push(cpu);
    }
    groups.into_iter().map(|((group, _), cpus)| CpuGroup { cpus, ..group }).collect()
}
