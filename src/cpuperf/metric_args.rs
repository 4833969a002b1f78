//! The option that chooses metrics.

use crate::connect::Connector;
use crate::failure::Failure;
use perfmon::linux::metrics::{self, Metric};
use perfmon::linux::{parse_events, EventSpec};
use perfmon_abi::Refusal;
use perfmon_linux::nearest_name;

#[derive(clap::Args)]
pub struct MetricArgs {
    /// Count the events of these metrics, as in `ipc:u,cache,topdown`; `cpuperf list metric` shows
    /// them [repeatable]
    #[arg(short = 'M', long = "metrics", value_name = "METRICS")]
    metrics: Vec<String>,
}

/// A metric that was asked for.
#[derive(Clone)]
pub struct AskedMetric {
    pub metric: &'static Metric,
    /// Why this machine has no events for it.
    pub missing: Option<Refusal>,
}

impl MetricArgs {
    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty()
    }

    /// Adds the metrics' events to `events`, each metric's in a group.
    pub fn add_events(
        &self,
        events: &mut Vec<EventSpec>,
        connector: &Connector,
    ) -> Result<Vec<AskedMetric>, Failure> {
        // Metrics with the same modifiers are chosen together, so that they can share events.
        let mut lots: Vec<(String, Vec<&Metric>)> = Vec::new();
        for spec in parse_events(&self.metrics)? {
            let modifiers = &spec.label[spec.name.len()..];
            let lot = lots.iter().position(|lot| lot.0 == modifiers).unwrap_or_else(|| {
                lots.push((modifiers.into(), Vec::new()));
                lots.len() - 1
            });
            lots[lot].1.extend(select(&spec.name)?);
        }
        let mut asked: Vec<AskedMetric> = Vec::new();
        for (modifiers, metrics) in lots {
            let needs = metrics::events_for(&metrics, &mut *connector.connect()?);
            for names in &needs.groups {
                let group = events.iter().map(|event| event.group).max().unwrap_or(0) + 1;
                for mut event in parse_events(&[format!("{{{}}}{modifiers}", names.join(","))])? {
                    event.group = group;
                    events.push(event);
                }
            }
            for metric in metrics {
                if asked.iter().all(|known| known.metric != metric) {
                    let missing = needs.missing.iter().find(|missing| missing.0 == metric);
                    asked.push(AskedMetric { metric, missing: missing.map(|m| m.1.clone()) });
                }
            }
        }
        Ok(asked)
    }
}

fn select(name: &str) -> Result<Vec<&'static Metric>, Failure> {
    let metrics = Metric::select(name);
    if metrics.is_empty() {
        let names = Metric::all().iter().flat_map(|metric| [metric.name, metric.family]);
        let fix = nearest_name(name, names)
            .map_or("see `cpuperf list metric`".into(), |near| format!("did you mean `{near}`?"));
        return Err(Failure::usage(format!("no metric is called `{name}`; {fix}")));
    }
    Ok(metrics)
}
