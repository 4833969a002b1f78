//! What `/proc` and the clocks say about the running system. For this project's crates only.

mod cgroup_names;
mod cgroups;
mod clock;
mod cpu_times;
mod inode;
mod process_query;
mod processes;
mod root;
mod sleeper;
mod system_calls;
mod topology;

pub use cgroups::{Cgroup, CgroupTime, Hierarchy, OpenCgroup};
pub(crate) use clock::thread_time;
pub use clock::{check_clock, now};
pub(crate) use cpu_times::parse_cpu_times;
pub use cpu_times::{cpu_times, CpuTimes};
pub use inode::inode_generation;
pub(crate) use process_query::HELPER_PREFIX;
pub use process_query::{ProcessQuery, QueriedProcess};
pub use processes::Proc;
pub use root::root;
pub(crate) use root::set_root;
pub use sleeper::read_sleeper;
pub use system_calls::system_call_name;
pub use topology::{topology, CpuPlace};
