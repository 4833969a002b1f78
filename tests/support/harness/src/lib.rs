//! What the end-to-end tests share: honest skipping, and a place to build and run programs.

mod cgroup;
mod needs;
mod running;
mod scratch;
mod tmux;

pub use cgroup::Cgroup;
pub use needs::{
    has_perf, has_program, has_root, has_setuid, has_tracefs, has_unprivileged_perf, skip,
};
pub use running::{assert_says, json, output, value, wait_until, Running};
pub use scratch::{is_root, Scratch};
pub use tmux::Tmux;
