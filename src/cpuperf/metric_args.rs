//! The option that chooses metrics.

use crate::failure::Failure;
use perfmon::linux::{Catalog, EventSpec, Selection};

#[derive(clap::Args)]
pub struct MetricArgs {
    /// Count the events of these metrics, as in `ipc:u,cache,topdown`; `cpuperf list metric` shows
    /// them [repeatable]
    #[arg(short = 'M', long = "metrics", value_name = "METRICS")]
    metrics: Vec<String>,
}

impl MetricArgs {
    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty()
    }

    /// Adds the metrics' events to `events`. The catalog's connection ends here, ahead of the run's.
    pub fn add_events(
        &self,
        events: &mut Vec<EventSpec>,
        mut catalog: Catalog,
        whole_machine: bool,
    ) -> Result<Selection, Failure> {
        Ok(catalog.metrics(&self.metrics, events, whole_machine)?)
    }
}
