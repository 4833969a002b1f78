//! Finds the functions that a user means.

use crate::failure::Failure;
use cpuperf_profile::analysis::{Grouping, Inlined, Selection, Weight};
use cpuperf_profile::model::Profile;
use regex_lite::Regex;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

/// How many names an error offers.
const SUGGESTIONS: usize = 8;

/// A function's name, its last path segments, any part of it, or `/a regex/`.
#[derive(Clone)]
pub struct FunctionPattern {
    text: String,
    regex: Option<Regex>,
}

impl FunctionPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("name a function".into());
        }
        let regex = text.strip_prefix('/').and_then(|text| text.strip_suffix('/'));
        let regex = regex.map(Regex::new).transpose().map_err(|it| format!("bad regex: {it}"))?;
        Ok(Self { text: text.into(), regex })
    }

    /// The whole name of the one sampled function that this matches.
    pub fn only(&self, selection: &Selection, order: Weight) -> Result<String, Failure> {
        let mut rows = selection.rows(Grouping::Function(Inlined::Apart));
        rows.sort_by_cached_key(|row| Reverse(row.total.of(order)));
        match self.matches(&distinct(rows.iter().map(|row| &*row.name)))?[..] {
            [name] => Ok(name.to_owned()),
            ref names => Err(offer(format!("several functions match `{self}`"), names)),
        }
    }

    /// The names in the stacks of `profiles` that any of `patterns` matches.
    pub(super) fn names<'a>(
        patterns: &[Self],
        profiles: &[&'a Profile],
    ) -> Result<BTreeSet<&'a str>, Failure> {
        let mut all = Vec::new();
        for profile in profiles.iter().filter(|_| !patterns.is_empty()) {
            let mut is_used = vec![false; profile.functions.len()];
            for (_, stack) in profile.stacks.iter() {
                is_used[profile.frames[stack.frame].function.index()] = true;
            }
            let used = profile.functions.iter().filter(|(id, _)| is_used[id.index()]);
            all.extend(used.map(|(_, function)| function.name.as_str()));
        }
        let mut names = BTreeSet::new();
        for pattern in patterns {
            names.extend(pattern.matches(&all)?);
        }
        Ok(names)
    }

    /// Those of `names` that match in the strictest way in which any does, so that `read` is not
    /// also `pthread_create`.
    fn matches<'a>(&self, names: &[&'a str]) -> Result<Vec<&'a str>, Failure> {
        let (end, part) = (format!("::{self}"), self.text.trim().to_lowercase());
        let tests: [&dyn Fn(&str) -> bool; 3] = [
            &|name| name == self.text,
            &|name| self.regex.as_ref().map_or(name.ends_with(&end), |it| it.is_match(name)),
            &|name| name.to_lowercase().contains(&part),
        ];
        let passing = tests.map(|test| move || names.iter().copied().filter(move |it| test(it)));
        let found = passing.iter().map(|it| Vec::from_iter(it())).find(|it| !it.is_empty());
        found.ok_or_else(|| {
            let problem = match self.regex {
                Some(_) => format!("no sampled function matches {self}"),
                None => format!("no sampled function has `{self}` in its name"),
            };
            let regex = match self.regex.is_none() && self.text.contains(['|', '^', '$', '*']) {
                true => format!(" For a regex, write /{self}/."),
                false => String::new(),
            };
            Failure::usage(format!("{problem}\n`cpuperf report --limit 0` lists them all.{regex}"))
        })
    }
}

impl fmt::Display for FunctionPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub(super) fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

pub(super) fn offer(problem: String, names: &[&str]) -> Failure {
    let mut lines = vec![format!("{problem}; choose from:")];
    lines.extend(names.iter().take(SUGGESTIONS).map(|it| perfmon::text::for_terminal(it).into()));
    if names.len() > SUGGESTIONS {
        lines.push(format!("and {} more", names.len() - SUGGESTIONS));
    }
    Failure::usage(lines.join("\n"))
}
