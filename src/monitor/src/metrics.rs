//! Series, and Prometheus's text format for them.

use perfmon::text::for_terminal;
use std::collections::BTreeMap;
use std::fmt;

/// A metric's name and help. One whose name ends in `_total` is a counter, and any other a gauge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Family(pub &'static str, pub &'static str);

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub(crate) struct Metrics(BTreeMap<Family, BTreeMap<Labels, f64>>);

impl Metrics {
    /// Adds to a counter, which begins at 0. Nothing else changes one, so none goes backwards.
    pub fn add(&mut self, family: Family, labels: &[(&'static str, &str)], amount: f64) {
        *self.series(family, labels) += amount.max(0.0);
    }

    pub fn set(&mut self, family: Family, labels: &[(&'static str, &str)], value: f64) {
        *self.series(family, labels) = value;
    }

    /// Removes the series of `family` that have these labels, and any others.
    pub fn remove(&mut self, family: Family, labels: &[(&'static str, &str)]) {
        let wanted = owned(labels);
        if let Some(series) = self.0.get_mut(&family) {
            series.retain(|labels, _| !wanted.iter().all(|label| labels.contains(label)));
        }
    }

    /// Removes every series whose label `name` has one of `values`.
    pub fn remove_each(&mut self, name: &str, values: &[String]) {
        let values =
            std::collections::HashSet::<_>::from_iter(values.iter().map(|it| for_terminal(it)));
        for series in self.0.values_mut().filter(|_| !values.is_empty()) {
            series.retain(|labels, _| {
                !labels.iter().any(|it| it.0 == name && values.contains(&*it.1))
            });
        }
    }

    fn series(&mut self, family: Family, labels: &[(&'static str, &str)]) -> &mut f64 {
        self.0.entry(family).or_default().entry(owned(labels)).or_default()
    }
}

/// To Prometheus, an empty label is no label.
fn owned(labels: &[(&'static str, &str)]) -> Labels {
    let given = labels.iter().filter(|(_, value)| !value.is_empty());
    given.map(|&(name, value)| (name, for_terminal(value).into())).collect()
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (Family(name, help), series) in self.0.iter().filter(|it| !it.1.is_empty()) {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, value) in series {
                f.write_str(name)?;
                for (index, (label, text)) in labels.iter().enumerate() {
                    let text = text.replace('\\', r"\\").replace('"', r#"\""#);
                    write!(f, "{}{label}=\"{text}\"", if index == 0 { '{' } else { ',' })?;
                }
                writeln!(f, "{} {value}", if labels.is_empty() { "" } else { "}" })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_inside_its_quotes_and_a_counter_never_falls() {
        let (mut metrics, family) = (Metrics::default(), Family("a_total", "Help."));
        for amount in [1.5, -1.0, f64::NAN, 2.0] {
            metrics.add(family, &[("cgroup", "/\"} 9\n\\"), ("cpu", "")], amount);
        }
        let expected = r#"a_total{cgroup="/\"} 9\\n\\"} 3.5"#;
        assert_eq!(
            metrics.to_string(),
            format!("# HELP a_total Help.\n# TYPE a_total counter\n{expected}\n")
        );
    }
}
