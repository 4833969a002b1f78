//! Keeps the recorder running among many busy threads, whose samples it would otherwise lose.

use rustix::process::{getpriority_process, setpriority_process};

const HIGHEST: i32 = -20;

/// Puts the thread's priority back when it is dropped. A command must have started before.
pub struct Priority(i32);

impl Priority {
    /// `None` if this user may not, or has asked with `nice` for a low priority.
    pub fn raise() -> Option<Self> {
        let before = getpriority_process(None).ok().filter(|&nice| nice <= 0)?;
        setpriority_process(None, HIGHEST).ok().map(|()| Self(before))
    }
}

impl Drop for Priority {
    fn drop(&mut self) {
        let _ = setpriority_process(None, self.0);
    }
}
