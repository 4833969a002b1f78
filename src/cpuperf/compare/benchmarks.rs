//! From commands, names, hooks and parameters, as hyperfine takes them, to what is run.

use crate::failure::Failure;
use std::collections::{BTreeMap, BTreeSet};

/// Ten runs of each is then as many as `-r` allows for one.
const MOST_BENCHMARKS: usize = 1000;
/// The most decimals in a bound or a step of `-P`.
const MOST_DECIMALS: usize = 9;

#[derive(clap::Args)]
pub struct BenchmarkArgs {
    /// Run this before a command's first run, unmeasured
    #[arg(short, long, value_name = "CMD")]
    setup: Option<String>,

    /// Run this before every run, unmeasured: give one for all commands, or one for each
    #[arg(short, long, value_name = "CMD")]
    prepare: Vec<String>,

    /// Run this after a command's last run, unmeasured, even if a run failed
    #[arg(short, long, value_name = "CMD")]
    cleanup: Option<String>,

    /// Call a command NAME in the results and in baselines; the first -n is for the first command
    #[arg(short = 'n', long = "command-name", visible_alias = "name", value_name = "NAME")]
    names: Vec<String>,

    /// Run each command with {VAR} replaced by each of VALUES, as in `-L level 1,6,9` [repeatable]
    #[arg(short = 'L', long = "parameter-list", num_args = 2, value_names = ["VAR", "VALUES"])]
    #[arg(allow_hyphen_values = true)]
    lists: Vec<String>,

    /// Likewise, with each number from MIN to MAX
    #[arg(short = 'P', long = "parameter-scan", num_args = 3, value_names = ["VAR", "MIN", "MAX"])]
    #[arg(allow_negative_numbers = true)]
    scans: Vec<String>,

    /// The step of -P [default: 1]
    #[arg(short = 'D', long = "parameter-step-size", value_name = "DELTA", requires = "scans")]
    step: Option<String>,

    /// The commands, each in quotes; the others are compared with the first
    #[arg(value_name = "CMD", required = true)]
    commands: Vec<String>,
}

/// One command, with its parameters filled in.
pub struct Benchmark {
    /// What results call it.
    pub name: String,
    pub text: String,
    pub parameters: BTreeMap<String, String>,
    pub setup: Option<String>,
    pub prepare: Option<String>,
    pub cleanup: Option<String>,
}

impl BenchmarkArgs {
    /// Each command for the first values of the parameters, then each for the next, and so on.
    pub fn expand(&self) -> Result<Vec<Benchmark>, Failure> {
        let combinations = self.combinations()?;
        let (typed, all) = (self.commands.len(), self.commands.len() * combinations.len());
        if ![0, 1, typed, all].contains(&self.prepare.len()) {
            let given = self.prepare.len();
            return Err(Failure::usage(format!(
                "--prepare is given {given} times for {all} commands; give it once, or once for each"
            )));
        }
        if self.names.len() > all {
            return Err(Failure::usage("there are more names than commands; give one -n for each"));
        }
        let pairs =
            combinations.iter().flat_map(|values| self.commands.iter().map(move |it| (it, values)));
        let benchmarks = pairs.enumerate().map(|(index, (command, parameters))| {
            let fill = |text: &String| filled(text, parameters);
            // What is given for the commands as typed holds for every value of the parameters.
            let own = |list: &[String]| {
                list.get(if list.len() > typed { index } else { index % typed }).cloned()
            };
            let name = own(&self.names).unwrap_or(command.clone());
            let is_unsaid = |(variable, _): &(&String, &String)| {
                self.names.len() < all && !name.contains(&format!("{{{variable}}}"))
            };
            let unsaid =
                parameters.iter().filter(is_unsaid).map(|(it, value)| format!("{it} = {value}"));
            let unsaid = Some(Vec::from_iter(unsaid).join(", ")).filter(|it| !it.is_empty());
            Benchmark {
                name: fill(&name) + &unsaid.map(|it| format!(" ({it})")).unwrap_or_default(),
                text: fill(command),
                parameters: parameters.clone(),
                setup: self.setup.as_ref().map(fill),
                prepare: own(&self.prepare).or(self.prepare.first().cloned()).as_ref().map(fill),
                cleanup: self.cleanup.as_ref().map(fill),
            }
        });
        let benchmarks = Vec::from_iter(benchmarks);
        // A baseline's commands are found by name.
        let mut texts = BTreeMap::new();
        match benchmarks.iter().find(|it| *texts.entry(&it.name).or_insert(&it.text) != &it.text) {
            Some(Benchmark { name, .. }) => Err(Failure::usage(format!(
                "two commands are called `{name}`; give each its own -n"
            ))),
            None => Ok(benchmarks),
        }
    }

    fn combinations(&self) -> Result<Vec<BTreeMap<String, String>>, Failure> {
        let lists = self.lists.as_chunks().0.iter().map(|[name, values]| Ok((name, split(values))));
        let step = self.step.as_deref();
        let scans = self
            .scans
            .as_chunks()
            .0
            .iter()
            .map(|[name, min, max]| Ok((name, scan(min, max, step)?)));
        let (mut combinations, mut names) = (vec![BTreeMap::new()], BTreeSet::new());
        for parameter in lists.chain(scans) {
            let (name, values): (&String, Vec<String>) =
                parameter.map_err(|cause: String| Failure::usage(cause))?;
            let mut texts = [&self.commands, &self.prepare]
                .into_iter()
                .flatten()
                .chain(&self.setup)
                .chain(&self.cleanup);
            if !texts.any(|text| text.contains(&format!("{{{name}}}"))) {
                return Err(Failure::usage(format!(
                    "no command has {{{name}}} in it; write that where the value goes"
                )));
            }
            if !names.insert(name) {
                return Err(Failure::usage(format!("the parameter {name} is given twice")));
            }
            if values.len() * combinations.len() * self.commands.len() > MOST_BENCHMARKS {
                return Err(Failure::usage(too_many()));
            }
            let with_each = values.iter().flat_map(|value| {
                combinations.iter().cloned().map(move |mut earlier: BTreeMap<_, _>| {
                    earlier.insert(name.clone(), value.clone());
                    earlier
                })
            });
            combinations = with_each.collect();
        }
        Ok(combinations)
    }
}

fn too_many() -> String {
    format!("the parameters make more than {MOST_BENCHMARKS} commands; give fewer values")
}

/// `text` with each `{VAR}` replaced. A value is not searched for further ones.
fn filled(text: &str, parameters: &BTreeMap<String, String>) -> String {
    let mut pieces = text.split('{');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| {
        let known =
            piece.split_once('}').and_then(|(name, rest)| Some((parameters.get(name)?, rest)));
        known.map_or_else(
            || format!("{done}{{{piece}"),
            |(value, rest)| format!("{done}{value}{rest}"),
        )
    })
}

/// Splits at commas, other than `\,`.
fn split(list: &str) -> Vec<String> {
    let (mut values, mut value, mut characters) =
        (Vec::new(), String::new(), list.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '\\' => value.push(characters.next_if(|it| ",\\".contains(*it)).unwrap_or('\\')),
            ',' => values.push(std::mem::take(&mut value)),
            _ => value.push(character),
        }
    }
    values.push(value);
    values
}

/// The numbers from `min` to `max`, worked out in whole units of the last decimal.
fn scan(min: &str, max: &str, step: Option<&str>) -> Result<Vec<String>, String> {
    let texts = [min, max, step.unwrap_or("1")].map(str::trim);
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, it)| it.len());
    let places = texts.map(decimals).into_iter().max().unwrap_or(0);
    let units = |text: &str| {
        let digits = text.replacen('.', "", 1) + &"0".repeat(places - decimals(text));
        let units =
            digits.parse::<i64>().ok().filter(|_| places <= MOST_DECIMALS && !text.is_empty());
        units.map(i128::from).ok_or(format!("`{text}` is not a number such as 8 or 0.25"))
    };
    let (min, max, delta) = (units(texts[0])?, units(texts[1])?, units(texts[2])?);
    match () {
        _ if places > 0 && step.is_none() => {
            return Err("-P with decimals needs a step, from -D".into())
        }
        _ if delta <= 0 || max < min => {
            return Err("-P goes up from MIN to MAX, by a positive step".into())
        }
        _ if (max - min) / delta >= MOST_BENCHMARKS as i128 => return Err(too_many()),
        _ => {}
    }
    let one = 10i128.pow(places as u32);
    let number = |units: i128| {
        let (sign, size) = (if units < 0 { "-" } else { "" }, units.abs());
        match places {
            0 => units.to_string(),
            _ => format!("{sign}{}.{:0places$}", size / one, size % one),
        }
    };
    Ok((0..=(max - min) / delta).map(|count| number(min + count * delta)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_is_exact_in_decimals() {
        assert_eq!(scan("-0.1", "0.3", Some("0.1")).unwrap(), ["-0.1", "0.0", "0.1", "0.2", "0.3"]);
        assert_eq!(scan("1", "8", Some("3")).unwrap(), ["1", "4", "7"]);
        for (min, max, cause) in
            [("2", "1", "goes up"), ("1", "x", "not a number"), ("0", "1000", "more than")]
        {
            assert!(scan(min, max, None).unwrap_err().contains(cause), "{min} {max}");
        }
    }

    #[test]
    fn values_are_put_in_once_and_other_braces_stay() {
        let values = [("a".into(), "{b}".into()), ("b".into(), "2".into())].into();
        assert_eq!(filled("{a} ${HOME} {{b}} {", &values), "{b} ${HOME} {2} {");
        assert_eq!(split(r"a\,b,,c\d"), ["a,b", "", r"c\d"]);
    }
}
