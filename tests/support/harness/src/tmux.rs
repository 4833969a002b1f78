//! A terminal to drive a program in.

use crate::{output, skip, Scratch};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

/// A tmux server of its own, with one window of 100 by 30. It ends when this is dropped.
pub struct Tmux(PathBuf);

impl Tmux {
    /// Need `tmux`: runs `script` with `sh` in the directory of `scratch`.
    pub fn run(scratch: &Scratch, script: &str) -> Option<Self> {
        if Command::new("tmux").arg("-V").output().is_err() {
            skip("tmux", "it is not installed");
            return None;
        }
        let tmux = Self(scratch.join("tmux.socket"));
        let directory = scratch.dir().to_str().unwrap();
        tmux.ask(&["new-session", "-d", "-x100", "-y30", "-c", directory, "sh", "-c", script]);
        Some(tmux)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f/dev/null", "-S"]).arg(&self.0).env_remove("CPUPERF_SOCKET");
        command
    }

    /// The output of a tmux command.
    pub fn ask(&self, words: &[&str]) -> String {
        output(self.command().args(words), 0).0
    }

    /// Presses keys, which have tmux's names and are split at spaces.
    pub fn press(&self, keys: &str) {
        self.ask(&Vec::from_iter(["send-keys"].into_iter().chain(keys.split(' '))));
    }

    /// The text on the screen.
    pub fn screen(&self) -> String {
        self.ask(&["capture-pane", "-p"])
    }

    /// Waits until the screen is as `holds` wants it, and gives its text.
    #[track_caller]
    pub fn wait_for(&self, holds: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(start.elapsed() < Duration::from_secs(120), "waited in vain on:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// The first row below the heading that ends in `title`.
    pub fn first_row<'a>(screen: &'a str, title: &str) -> &'a str {
        let is_heading =
            |line: &str| line.contains(" samples ") && line.trim_end().ends_with(title);
        screen.lines().skip_while(|line| !is_heading(line)).nth(1).unwrap_or_default().trim_end()
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
