//! Proof that a thread id has meant one thread, with no more privilege, for a span of time.
//!
//! Counters are opened by id. Checking the thread before and after proves nothing about the moment
//! between: the id may have been another's, or a setuid program may have run, left a child with the
//! counter, and dropped its privileges. But the kernel detaches a thread's counters when it ends
//! or starts such a program, and a counter can join only a group that is still on its thread.

use super::attr::{Attr, Site};
use super::counter_fd::{open, CounterFd};

/// A dummy counter on a thread.
pub(crate) struct ThreadIdentity {
    site: Site,
    /// `None` if it could not be opened. Then it never holds.
    leader: Option<CounterFd>,
}

impl ThreadIdentity {
    pub fn new(tid: u32) -> Self {
        let site = Site::thread(tid);
        Self { site, leader: open(&Attr::dummy(), site, None).ok() }
    }

    /// Whether the id is still that thread's, and it has started no privileged program since.
    pub fn holds(&self) -> bool {
        let joins = |leader: &CounterFd| open(&Attr::dummy(), self.site, Some(leader));
        self.leader.as_ref().is_some_and(|leader| joins(leader).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::{self, Permissions};
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::fs::{chown, PermissionsExt};
    use std::process::{Command, Stdio};

    #[test]
    fn it_outlasts_an_ordinary_program_but_not_a_setuid_one_or_the_end() {
        if !test_support::has_root() {
            return;
        }
        let scratch = test_support::Scratch::new();
        let setuid = scratch.join("env");
        assert!(scratch.command("cp").args(["/usr/bin/env", "."]).status().unwrap().success());
        chown(&setuid, Some(65533), None).unwrap();
        fs::set_permissions(&setuid, Permissions::from_mode(0o4755)).unwrap();

        for (through, holds) in [("/usr/bin/env".as_ref(), true), (setuid.as_path(), false)] {
            // The second shell gives up the first program's user, so it looks as the first did.
            let script = r#"echo; read line; exec "$0" sh -c 'echo; read line'"#;
            let mut shell = Command::new("sh");
            shell.args(["-c", script]).arg(through).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut shell = shell.spawn().unwrap();
            let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
            lines.next().unwrap().unwrap();
            let identity = ThreadIdentity::new(shell.id());
            assert!(identity.holds());

            writeln!(shell.stdin.as_ref().unwrap()).unwrap();
            lines.next().unwrap().unwrap();
            assert_eq!(identity.holds(), holds);
            let later = ThreadIdentity::new(shell.id());
            assert!(later.holds());
            shell.wait().unwrap();
            assert!(!later.holds());
        }
    }
}
