//! Lays a page out on the screen.

use super::app::App;
use super::page::Subject;
use crate::annotate::Spans;
use crate::recording::{shorten, width};
use anstyle::{AnsiColor, Effects};
use perfmon::text::for_terminal;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table, Wrap};
use ratatui::Frame;

/// How many notes stay in view. The help has them all.
const NOTES: usize = 2;
const WIDEST_WITHIN: usize = 24;

const KEYS: [(&str, &str); 11] = [
    ("Up, Down", "Choose a row, as do j, k, Page Up, Page Down, Home and End"),
    ("Enter", "Open a row's functions; a function's callers; then its source and instructions"),
    ("Esc", "Go back, or clear the filter"),
    ("Tab", "Functions, processes, cgroups, threads or libraries"),
    ("/", "Show only the rows that have some text"),
    ("t", "Order by total, or by self; in an annotation, show all of a long function"),
    ("e", "Order by the next counter"),
    ("Space", "Pause the screen, or go on"),
    ("s", "Save these seconds as a recording"),
    ("Ctrl-L", "Redraw"),
    ("q", "Quit"),
];

pub fn draw(frame: &mut Frame, app: &mut App) {
    let page = app.page();
    let label = |label: &str, width: usize| Span::from(format!("{label:width$}")).bold();
    let note = |text: &str| {
        Line::from(vec!["note: ".yellow().bold(), for_terminal(text).into_owned().into()])
    };
    let facts = page.heading.iter().map(|(name, text)| {
        Line::from(vec![label(name, 10), for_terminal(text).into_owned().into()])
    });
    let mut heading = Vec::from_iter(facts);
    // On a small screen, losses and coverage are the last to go.
    let room = usize::from(frame.area().height) / 2;
    for index in (0..heading.len()).rev() {
        if heading.len() > room && !["samples", "coverage"].contains(&page.heading[index].0) {
            heading.remove(index);
        }
    }
    let notes = page.notes.len().min(NOTES).min(room.saturating_sub(heading.len()));
    heading.extend(page.notes[..notes].iter().map(|text| note(text)));

    let heights =
        [Constraint::Length(heading.len() as u16 + 1), Constraint::Fill(1), Constraint::Length(1)];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new(heading), top);
    frame.render_widget(status(app, page.notes.len() - notes), bottom);
    if app.shows_help {
        let keys =
            KEYS.iter().map(|&(key, action)| Line::from(vec![label(key, 10), action.into()]));
        let lines = keys.chain([Line::default()]).chain(page.notes.iter().map(|text| note(text)));
        frame.render_widget(ratatui::widgets::Clear, frame.area());
        frame.render_widget(
            Paragraph::new(Vec::from_iter(lines)).wrap(Wrap { trim: false }),
            frame.area(),
        );
    } else if page.heading.is_empty() {
        frame.render_widget(Line::from("Sampling…"), body);
    } else if page.table.is_empty() {
        let rows = page.text.iter().skip(app.level.cursor).take(body.height.into());
        let lines = rows.map(|row| {
            Line::from_iter(row.iter().map(|(text, it)| Span::styled(text.clone(), style(*it))))
        });
        frame.render_widget(Paragraph::new(Vec::from_iter(lines)), body);
        app.height = body.height.into();
    } else {
        draw_table(frame, body, app);
    }
}

fn draw_table(frame: &mut Frame, area: Rect, app: &mut App) {
    app.height = usize::from(area.height).saturating_sub(1).max(1);
    let (cursor, height) = (app.level.cursor, app.height);
    app.level.scroll = app.level.scroll.clamp((cursor + 1).saturating_sub(height), cursor);
    let (titles, rows) = app.page().table.split_first().expect("a table has headings");
    let rows = &rows[app.level.scroll.min(rows.len())..];
    let rows = &rows[..rows.len().min(height)];

    let (within, name) = (titles.len() - 2, titles.len() - 1);
    let widest = |column: usize| {
        rows.iter().chain([titles]).map(|row| width(&row[column].0)).max().unwrap_or(0)
    };
    let mut widths = Vec::from_iter((0..name).map(widest));
    // Counters give way to the name, from the right.
    let taken =
        |widths: &[usize]| widths.iter().filter(|&&it| it > 0).map(|it| it + 2).sum::<usize>();
    let room = usize::from(area.width);
    widths[within] = widths[within].min(WIDEST_WITHIN).min(room / 6);
    for column in (1..within).rev() {
        if taken(&widths) + WIDEST_WITHIN > room {
            widths[column] = 0;
        }
    }
    widths.push(room.saturating_sub(taken(&widths)).max(1));

    let row = |cells: &Spans| {
        let shown = cells.iter().zip(&widths).enumerate().filter(|(_, (_, &width))| width > 0);
        Row::new(shown.map(|(column, ((text, cell), &width))| {
            let line = Line::styled(shorten(text, width), style(*cell));
            match column {
                _ if column == within => line.dim(),
                _ if column == name => line,
                _ => line.right_aligned(),
            }
        }))
    };
    let chosen = cursor - app.level.scroll;
    let rows = rows.iter().enumerate().map(|(index, cells)| match index == chosen {
        true => row(cells).reversed(),
        false => row(cells),
    });
    let constraints = widths.iter().filter(|&&it| it > 0).map(|&it| Constraint::Length(it as u16));
    frame.render_widget(
        Table::new(rows, constraints).column_spacing(2).header(row(titles).bold()),
        area,
    );
}

/// The last line: the state, and then the keys that matter most in it.
fn status(app: &App, more_notes: usize) -> Line<'static> {
    let filter = for_terminal(&app.level.view.filter);
    let mut spans = Vec::new();
    spans.extend(app.is_paused.then(|| " PAUSED ".reversed().bold()));
    if app.is_typing || !filter.is_empty() {
        spans.push(format!(" /{filter}{} ", if app.is_typing { "_" } else { "" }).bold());
    }
    let open = match app.level.view.subject {
        Subject::Rows(super::By::Function) => "Enter callers  Tab table  / filter",
        Subject::Rows(_) => "Enter functions  Tab table  / filter",
        Subject::Callers(_) => "Enter annotate  Esc back  / filter",
        Subject::Annotation(_) => "t whole function  Esc back",
    };
    let help =
        if more_notes > 0 { format!("help, {more_notes} more notes") } else { "help".into() };
    spans.push(match &*app.message {
        "" if app.is_typing => " Enter keeps the filter, Esc clears it".dim(),
        "" => format!(" {open}  Space pause  s save  q quit  ? {help}").dim(),
        message => format!(" {}", for_terminal(message)).bold(),
    });
    Line::from(spans)
}

fn style(style: anstyle::Style) -> Style {
    let colour = match style.get_fg_color() {
        Some(anstyle::Color::Ansi(AnsiColor::Red)) => Color::Red,
        Some(anstyle::Color::Ansi(AnsiColor::Yellow)) => Color::Yellow,
        Some(anstyle::Color::Ansi(AnsiColor::Cyan)) => Color::Cyan,
        _ => Color::Reset,
    };
    match style.get_effects() {
        effects if effects.contains(Effects::BOLD) => Style::new().fg(colour).bold(),
        effects if effects.contains(Effects::DIMMED) => Style::new().fg(colour).dim(),
        _ => Style::new().fg(colour),
    }
}
