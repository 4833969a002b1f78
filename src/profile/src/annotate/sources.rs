//! Finds the text of source lines on this machine, where it can be what was compiled.
//!
//! A checksum proves that, where the compiler or the recorder took one. Otherwise the file must be no
//! newer than the program, and have all the lines that the program came from.

use super::{Annotation, Line, SourceFile};
use crate::analysis::Weight;
use crate::source_text::{SourceText, Unread};
use perfmon::gap::{Gap, Kind};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

/// Generated source can be all on one line.
const MAX_LINE_BYTES: usize = 400;

/// Another place to look for source files: `DIR`, or `FROM=TO`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceDir {
    /// The start of the paths that it stands for. With none, any end of a path is tried under it.
    from: Option<PathBuf>,
    to: PathBuf,
}

impl FromStr for SourceDir {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.split_once('=').filter(|_| !Path::new(text).is_dir()) {
            Some((from, to)) => Self { from: Some(from.into()), to: to.into() },
            None => Self { from: None, to: text.into() },
        })
    }
}

impl SourceDir {
    /// The directory on this machine.
    pub fn path(&self) -> &Path {
        &self.to
    }

    /// Where `path` may be, with whether that is a guess.
    fn places(&self, path: &Path) -> Vec<(PathBuf, bool)> {
        match &self.from {
            Some(from) => {
                Vec::from_iter(path.strip_prefix(from).map(|it| (self.to.join(it), false)))
            }
            None => {
                let ends =
                    path.ancestors().skip(1).filter_map(|start| path.strip_prefix(start).ok());
                let mut places = Vec::from_iter(ends.map(|end| (self.to.join(end), true)));
                places.reverse();
                places
            }
        }
    }
}

/// Why a file is not shown. Of several places, the one that came nearest is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    Missing,
    NotSource,
    TooLarge,
    Unlike,
    Undated,
    Newer,
    Changed,
}

impl Refusal {
    fn cause(self) -> &'static str {
        match self {
            Self::Missing => "it cannot be read there; --source-dir says where else to look",
            Self::NotSource => "its name is not that of a source file",
            Self::TooLarge => "it is larger than 32 MiB",
            Self::Unlike => "the file here lacks the lines or functions that were compiled",
            Self::Undated => {
                "nothing says what text was compiled; --any-source shows the file here"
            }
            Self::Newer => "it was modified after the build; --any-source shows it anyway",
            Self::Changed => "it has changed since the build; --any-source shows it anyway",
        }
    }
}

struct Text {
    source: SourceText,
    checksum: [u8; 16],
    lines: Vec<String>,
}

/// Reads source files for annotations, each once.
#[derive(Default)]
pub struct Sources {
    dirs: Vec<SourceDir>,
    accepts_any: bool,
    texts: BTreeMap<PathBuf, Result<Rc<Text>, Unread>>,
    used: BTreeSet<PathBuf>,
}

impl Sources {
    /// Looks in `dirs`, and then where the compiler found each file.
    pub fn new(dirs: Vec<SourceDir>) -> Self {
        Self { dirs, ..Self::default() }
    }

    /// Also takes files that may not be what was compiled. A gap says so.
    pub fn accepting_any(self, accepts_any: bool) -> Self {
        Self { accepts_any, ..self }
    }

    /// The files that lines have been taken from.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.used.iter().map(PathBuf::as_path)
    }

    /// Fills in the text of the lines of `annotation`, and adds gaps for what is not shown.
    pub fn add_to(&mut self, annotation: &mut Annotation) {
        let mut gaps = BTreeMap::new();
        for lines in annotation.lines.chunk_by_mut(|a, b| a.file == b.file) {
            let file = lines[0].file.filter(|_| lines.iter().any(|it| it.line > 0));
            let Some(file) = file.map(|file| &mut annotation.files[file]) else { continue };
            let (text, refusal) = self.find(file, lines);
            let text = text.filter(|_| refusal.is_none() || self.accepts_any);
            if let Some(text) = &text {
                for line in &mut *lines {
                    let index = (line.line as usize).checked_sub(1);
                    line.text = index.and_then(|index| text.lines.get(index)).cloned();
                }
                self.used.insert(file.found.insert(text.source.path.clone()).clone());
            }
            let Some(refusal) = refusal else { continue };
            let (kind, cause) = match text {
                Some(_) => (Kind::UnprovedSource, ""),
                None => (Kind::NoSource, refusal.cause()),
            };
            let new =
                || Gap::new(kind).subject(&file.path).cause(cause).amount(0, "samples").count(0);
            let gap = gaps.entry(cause).or_insert_with(new);
            let samples: u64 = lines.iter().map(|it| it.own.of(Weight::Samples)).sum();
            (gap.amount, gap.count) =
                (gap.amount.map(|it| it + samples), gap.count.map(|it| it + 1));
        }
        let total = annotation.own.of(Weight::Samples);
        annotation.gaps.extend(gaps.into_values().map(|gap| gap.of(total)));
    }

    /// The first text that can be that of `file`; else the nearest to it, and what is wrong with that.
    fn find(&mut self, file: &SourceFile, lines: &[Line]) -> (Option<Rc<Text>>, Option<Refusal>) {
        let path = Path::new(file.path.strip_prefix("file://").unwrap_or(&file.path));
        let given = Vec::from_iter(self.dirs.iter().flat_map(|dir| dir.places(path)));
        let mut nearest = (None, Refusal::Missing);
        for (place, is_guess) in given.into_iter().chain([(path.into(), path.is_relative())]) {
            let found = match self.texts.entry(place).or_insert_with_key(|place| read(place)) {
                Ok(text) => match refusal(text, file, lines, is_guess) {
                    None => return (Some(text.clone()), None),
                    Some(refusal) => (Some(text.clone()), refusal),
                },
                Err(Unread::Missing) => continue,
                Err(Unread::NotSource) => (None, Refusal::NotSource),
                Err(Unread::TooLarge) => (None, Refusal::TooLarge),
            };
            if found.1 > nearest.1 {
                nearest = found;
            }
        }
        (nearest.0, Some(nearest.1))
    }
}

fn read(path: &Path) -> Result<Rc<Text>, Unread> {
    let source = SourceText::read(path)?;
    let text = String::from_utf8_lossy(&source.bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(|line| {
        line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_end().replace('\t', "    ")
    });
    let (lines, checksum) = (lines.collect(), source.checksum());
    Ok(Rc::new(Text { source, checksum, lines }))
}

fn refusal(text: &Text, file: &SourceFile, lines: &[Line], is_guess: bool) -> Option<Refusal> {
    // Many projects have a `main.c` or a `lib.rs`, so a guess must name one of the functions.
    let is_named = |line: &Line| {
        let name = line.function.split(['(', '{']).next().unwrap_or_default();
        let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
        let word = words.rev().find(|word| !word.is_empty()).unwrap_or_default();
        text.lines.iter().any(|line| line.contains(word))
    };
    match (file.checksum, file.built) {
        (Some(checksum), _) if checksum == text.checksum => None,
        _ if is_guess && !lines.iter().any(is_named) => Some(Refusal::Unlike),
        (Some(_), _) => Some(Refusal::Changed),
        (None, None) => Some(Refusal::Undated),
        (None, Some(built)) if text.source.modified > built.into() => Some(Refusal::Newer),
        _ => lines.iter().any(|it| it.line as usize > text.lines.len()).then_some(Refusal::Unlike),
    }
}
