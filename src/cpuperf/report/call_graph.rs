//! perf's `-g`: which of our trees its words ask for.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallGraph {
    /// `none`: a flat table.
    pub is_off: bool,
    /// `callee`, or `caller`.
    pub bottom_up: Option<bool>,
    pub percent_limit: Option<f64>,
    /// The value is optional, so in `-g app.rec` it is the input.
    pub file: Option<PathBuf>,
}

impl CallGraph {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut graph = Self::default();
        for word in text.split(',').map(|word| word.trim().to_ascii_lowercase()) {
            match (&*word, percent(&word)) {
                ("" | "graph" | "function" | "percent", _) => {}
                ("none", _) => graph.is_off = true,
                ("caller" | "callee", _) => graph.bottom_up = Some(word == "callee"),
                (_, Ok(limit)) if graph.percent_limit.is_none() => {
                    graph.percent_limit = Some(limit)
                }
                _ if Path::new(text).exists() => {
                    return Ok(Self { file: Some(text.into()), ..Self::default() })
                }
                _ => return Err(refusal(&word).into()),
            }
        }
        Ok(graph)
    }
}

fn refusal(word: &str) -> &'static str {
    match word {
        "folded" | "flat" => "`cpuperf export --format folded` lists whole stacks",
        "fractal" => {
            "shares are always of the whole; --focus FUNCTION makes one function the whole"
        }
        "period" | "count" => "samples and counts are always columns; leave this word out",
        "address" | "srcline" => "trees are of functions; try --by line or `cpuperf annotate`",
        "branch" => "--branches shows the branch records",
        _ if word.parse::<f64>().is_ok() => "give one percentage, and --limit for a number of rows",
        _ => {
            "give a file that exists, or graph, none, caller, callee and a percentage, with commas"
        }
    }
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("give a percentage, from 0 to 100")
}
