//! Command lines that still differ once they are shortened.

use crate::recording::width;
use cpuperf_profile::analysis::Group;
use std::collections::HashMap;

pub struct CommandLines<'a> {
    /// For each program, the arguments that all its different command lines have.
    shared: HashMap<&'a str, Vec<&'a String>>,
}

impl<'a> CommandLines<'a> {
    pub fn new(groups: &[Group<'a>]) -> Self {
        let mut programs: HashMap<&str, Vec<&[String]>> = HashMap::new();
        for line in groups.iter().map(|group| group.command_line).filter(|it| !it.is_empty()) {
            programs.entry(&line[0]).or_default().push(line);
        }
        programs.retain(|_, lines| lines.iter().any(|line| *line != lines[0]));
        let shared = |lines: Vec<&'a [String]>| {
            Vec::from_iter(lines[0].iter().filter(|word| lines.iter().all(|it| it.contains(word))))
        };
        Self { shared: programs.into_iter().map(|(name, lines)| (name, shared(lines))).collect() }
    }

    /// The whole of `line` if that fits in `room` columns, and otherwise what sets it apart.
    pub fn text(&self, line: &[String], room: usize) -> String {
        let whole = line.join(" ");
        let shared = line.first().and_then(|program| self.shared.get(&**program));
        let Some(shared) = shared.filter(|_| width(&whole) > room) else { return whole };
        let mut words =
            Vec::from_iter(line.iter().map(|it| if shared.contains(&it) { "…" } else { it }));
        words.dedup_by(|a, b| *a == "…" && a == b);
        words.join(" ")
    }
}
