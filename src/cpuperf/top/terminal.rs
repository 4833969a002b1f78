//! The terminal, which is put back as it was however `top` ends.
//!
//! SIGINT, SIGTERM and SIGHUP end the run, and so drop this. Other signals that would end or stop
//! the process are caught, and raised again once the terminal is restored. A panic has a hook.

use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{
    self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen,
};
use ratatui::crossterm::{cursor, execute};
use ratatui::prelude::CrosstermBackend;
use ratatui::Frame;
use rustix::process::{getpgrp, getsid, kill_current_process_group, Signal};
use signal_hook::consts::*;
use signal_hook::low_level::emulate_default_handler;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;
use std::time::Duration;

const CAUGHT: [i32; 8] = [SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGVTALRM, SIGPROF];

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    /// The latest of [`CAUGHT`] that has come; 0 for none.
    signal: Arc<AtomicUsize>,
    /// Whether a command writes to the terminal too, so that what is on it is unknown.
    is_shared: bool,
    is_blank: bool,
}

impl Terminal {
    /// Whether there is one to draw on and read keys from.
    pub fn is_there() -> bool {
        io::stdout().is_terminal()
            && io::stdin().is_terminal()
            && std::env::var_os("TERM") != Some("dumb".into())
    }

    pub fn enter(is_shared: bool) -> io::Result<Self> {
        let signal = Arc::<AtomicUsize>::default();
        for number in CAUGHT {
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
        }
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            earlier(panic);
        }));
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        let terminal = Self { screen, signal, is_shared, is_blank: true };
        take_over()?;
        Ok(terminal)
    }

    /// The keys and changes of size that have come.
    pub fn events(&mut self) -> io::Result<Vec<Event>> {
        let mut events = Vec::new();
        if let signal @ 1.. = self.signal.swap(0, Ordering::Relaxed) {
            self.raise(signal as i32)?;
            events.push(Event::FocusGained);
        }
        // After a hang-up this fails, where reading keys would never return.
        rustix::termios::tcgetattr(io::stdin())?;
        while event::poll(Duration::ZERO)? {
            events.push(event::read()?);
        }
        Ok(events)
    }

    /// Stops the whole job, as Ctrl-Z does outside raw mode.
    pub fn suspend(&mut self) -> io::Result<()> {
        // Under `ssh -t` or `docker run -it` there is no shell that could resume it.
        if getsid(None)? == getpgrp() {
            return Ok(());
        }
        // The shell takes the terminal as soon as a script that runs this has stopped.
        restore();
        kill_current_process_group(Signal::TSTP)?;
        self.signal.store(0, Ordering::Relaxed);
        self.raise(SIGTSTP)
    }

    fn raise(&mut self, signal: i32) -> io::Result<()> {
        restore();
        emulate_default_handler(signal)?;
        self.is_blank = true;
        take_over()
    }

    /// Sends only what has changed, unless `from_blank`.
    pub fn draw(&mut self, from_blank: bool, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if std::mem::take(&mut self.is_blank) || from_blank || self.is_shared {
            execute!(self.screen.backend_mut(), Clear(ClearType::All))?;
            // The buffer that the next frame is compared with is then empty.
            self.screen.swap_buffers();
        }
        self.screen.draw(draw).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Otherwise ratatui shows it later, and prints a complaint if it cannot.
        let _ = self.screen.show_cursor();
        restore();
    }
}

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen)
}

/// A terminal that has gone away needs nothing.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    }
}
