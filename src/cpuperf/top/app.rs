//! What is on the screen, and what each key does to that.

use super::page::{By, Page, Subject, View};
use crate::failure::Failure;
use crate::recording::InlineArgs;
use cpuperf_profile::annotate::Sources;
use cpuperf_profile::file;
use cpuperf_profile::history::Kept;
use cpuperf_profile::model::Profile;
use perfmon::gap::Gap;
use perfmon::Replacement;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use std::io::{self, BufWriter};
use std::path::PathBuf;

/// What an event asks of the terminal, beyond a new frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    Repaint,
    Suspend,
    Quit,
}

/// A view, and the user's place in it.
pub struct Level {
    pub view: View,
    /// The chosen row or, in text, the first line that is shown.
    pub cursor: usize,
    /// The first row that is shown.
    pub scroll: usize,
    /// Once a row has been chosen, the cursor stays with its name as the order changes.
    chosen: Option<String>,
}

pub struct App<'a> {
    pub level: Level,
    /// The levels that Escape goes back to.
    outer: Vec<Level>,
    /// The samples on the screen. There are none at first.
    kept: Option<Kept>,
    page: Page,
    pub is_paused: bool,
    pub is_typing: bool,
    pub shows_help: bool,
    /// What the latest key did, if that does not show.
    pub message: String,
    /// How many rows there was room for in the latest frame.
    pub height: usize,
    /// What the target leaves out, which the recorder hears of only at the end.
    pub target_gaps: Vec<Gap>,
    inline: &'a InlineArgs,
    sources: Sources,
}

impl Level {
    fn new(view: View) -> Self {
        Self { view, cursor: 0, scroll: 0, chosen: None }
    }
}

impl<'a> App<'a> {
    pub fn new(view: View, inline: &'a InlineArgs, sources: Sources) -> Self {
        Self {
            level: Level::new(view),
            outer: Vec::new(),
            kept: None,
            page: Page::default(),
            is_paused: false,
            is_typing: false,
            shows_help: false,
            message: String::new(),
            height: 1,
            target_gaps: Vec::new(),
            inline,
            sources,
        }
    }

    pub fn page(&self) -> &Page {
        &self.page
    }

    /// Takes newer samples, unless it is paused. Returns whether it did.
    pub fn show(&mut self, kept: Kept) -> Result<bool, Failure> {
        if self.is_paused && self.kept.is_some() {
            return Ok(false);
        }
        self.kept = Some(kept);
        self.update().map(|()| true)
    }

    fn recording(&self, kept: &Kept) -> io::Result<Profile> {
        let mut profile = kept.recording()?;
        self.target_gaps.iter().for_each(|gap| profile.facts.add_gap(gap.clone()));
        Ok(profile)
    }

    fn update(&mut self) -> Result<(), Failure> {
        let Some(kept) = &self.kept else { return Ok(()) };
        let profile = self
            .recording(kept)
            .map_err(|error| Failure::internal(format!("cannot read the samples: {error}")))?;
        let Level { view, cursor, chosen, .. } = &mut self.level;
        self.page = view.page(profile, self.inline, &mut self.sources);
        // Callers can repeat, so the nearest row of that name is meant.
        let rows =
            self.page.names.iter().enumerate().filter(|&(_, name)| Some(name) == chosen.as_ref());
        *cursor =
            rows.map(|(row, _)| row).min_by_key(|row| row.abs_diff(*cursor)).unwrap_or(*cursor);
        *cursor = self.page.names.len().max(self.page.text.len()).saturating_sub(1).min(*cursor);
        Ok(())
    }

    pub fn handle(&mut self, event: Event) -> Result<Effect, Failure> {
        let Event::Key(KeyEvent { code, modifiers, .. }) = event else { return Ok(Effect::None) };
        self.message.clear();
        if modifiers.contains(KeyModifiers::CONTROL) {
            return Ok(match code {
                KeyCode::Char('c' | '4' | '\\') => Effect::Quit,
                KeyCode::Char('z') => Effect::Suspend,
                _ => Effect::Repaint,
            });
        }
        if std::mem::take(&mut self.shows_help) {
            return Ok(Effect::None);
        }
        let (page, view) = (self.height.max(1) as isize, &mut self.level.view);
        match code {
            KeyCode::Char(typed) if self.is_typing => view.filter.push(typed),
            KeyCode::Backspace if self.is_typing => _ = view.filter.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc if self.is_typing || !view.filter.is_empty() => {
                (self.is_typing, view.filter) = (false, String::new());
            }
            KeyCode::Char('q') => return Ok(Effect::Quit),
            KeyCode::Up | KeyCode::Char('k') => return Ok(self.move_by(-1)),
            KeyCode::Down | KeyCode::Char('j') => return Ok(self.move_by(1)),
            KeyCode::PageUp => return Ok(self.move_by(-page)),
            KeyCode::PageDown => return Ok(self.move_by(page)),
            KeyCode::Home => (self.level.cursor, self.level.chosen) = (0, None),
            KeyCode::End => return Ok(self.move_by(isize::MAX)),
            KeyCode::Enter | KeyCode::Right => self.open(),
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => {
                self.outer.pop().into_iter().for_each(|outer| self.level = outer);
            }
            KeyCode::Tab => self.next_table(1),
            KeyCode::BackTab => self.next_table(By::ALL.len() - 1),
            KeyCode::Char('/') => self.is_typing = !matches!(view.subject, Subject::Annotation(_)),
            KeyCode::Char('t') => view.by_total ^= true,
            KeyCode::Char('e') => view.counter += 1,
            KeyCode::Char(' ' | 'p') => self.is_paused ^= true,
            KeyCode::Char('s') => {
                self.message = match self.save() {
                    Ok(path) => format!("Saved {}", path.display()),
                    Err(error) => format!("Cannot save in this directory: {error}"),
                }
            }
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.shows_help = true,
            _ => return Ok(Effect::None),
        }
        self.update().map(|()| Effect::None)
    }

    fn move_by(&mut self, rows: isize) -> Effect {
        let Page { names, text, .. } = &self.page;
        let last = names.len().saturating_sub(1).max(text.len().saturating_sub(self.height));
        self.level.cursor = self.level.cursor.saturating_add_signed(rows).min(last);
        self.level.chosen = names.get(self.level.cursor).cloned();
        Effect::None
    }

    fn open(&mut self) {
        let name = self.page.names.get(self.level.cursor);
        let row = name.zip(self.page.libraries.get(self.level.cursor));
        if let Some(view) = row.and_then(|(name, library)| self.level.view.opened(name, library)) {
            self.level.chosen = name.cloned();
            self.outer.push(std::mem::replace(&mut self.level, Level::new(view)));
        }
    }

    fn next_table(&mut self, step: usize) {
        let first = &self.outer.first().unwrap_or(&self.level).view;
        let now = By::ALL.iter().position(|&by| first.subject == Subject::Rows(by)).unwrap_or(0);
        let view =
            View { counter: first.counter, ..View::new(By::ALL[(now + step) % By::ALL.len()]) };
        (self.level, self.outer) = (Level::new(view), Vec::new());
    }

    /// Writes the samples on the screen to the first free name of `cpuperf-top-1.rec` and so on.
    fn save(&self) -> io::Result<PathBuf> {
        let kept = self.kept.as_ref().ok_or(io::Error::other("there are no samples yet"))?;
        let mut paths = (1..).map(|number| PathBuf::from(format!("cpuperf-top-{number}.rec")));
        let path = paths.find(|path| path.symlink_metadata().is_err()).expect("some name is free");
        let mut output = Replacement::create(&path)?;
        file::write(&self.recording(kept)?, BufWriter::new(output.file()))?;
        output.commit().map(|()| path)
    }
}
