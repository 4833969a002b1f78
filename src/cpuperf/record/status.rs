//! The line that shows a recording's progress on a terminal.
//!
//! The measured program writes to the same terminal. So the line is drawn at the right edge, and
//! the cursor is put back where the program left it.

use cpuperf_profile::model::Facts;
use perfmon::text::separated;
use perfmon_linux::launch;
use rustix::{process, termios};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

/// The time between drawings, and before the first: a short run shows only its summary.
const INTERVAL: Duration = Duration::from_millis(500);
/// The columns at the left that are always the program's.
const MARGIN: usize = 16;

pub struct StatusLine {
    /// When to draw next; `None` for never.
    next: Option<Duration>,
    /// The width of what was drawn last.
    width: usize,
}

impl StatusLine {
    pub fn new(quiet: bool) -> Self {
        let capable = io::stderr().is_terminal() && std::env::var_os("TERM") != Some("dumb".into());
        Self { next: (capable && !quiet).then_some(INTERVAL), width: 0 }
    }

    /// Shows what is kept, `elapsed` into the run. `figure` takes one number from its facts.
    pub fn show(
        &mut self,
        elapsed: Duration,
        bytes: u64,
        figure: impl Fn(fn(&Facts) -> u64) -> u64,
    ) {
        if self.next.is_none_or(|next| elapsed < next) {
            return;
        }
        self.next = Some(elapsed + INTERVAL);
        let [samples, lost, size] =
            [figure(|it| it.samples), figure(|it| it.lost), bytes.div_ceil(1000)].map(separated);
        let seconds = elapsed.as_secs();
        self.draw(&format!(" recording {seconds} s: {samples} samples, {lost} lost, {size} kB"));
    }

    fn draw(&mut self, text: &str) {
        let terminal = io::stderr();
        let in_background = termios::tcgetpgrp(&terminal).is_ok_and(|it| it != process::getpgrp());
        let size = termios::tcgetwinsize(&terminal).ok().filter(|size| size.ws_col > 0);
        let columns = size.map_or(80, |size| usize::from(size.ws_col));
        let width = self.width.max(text.len());
        if in_background || width + MARGIN > columns {
            return;
        }
        self.width = width;
        let line = format!("\x1b7\x1b[{}G\x1b[2m{text:>width$}\x1b8", columns - width);
        // A terminal that has gone away is no reason to stop recording.
        let _ = launch::write_interruptibly(terminal.as_fd(), line.as_bytes());
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.width > 0 {
            self.draw("");
        }
    }
}
