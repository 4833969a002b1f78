//! Which metrics there are for a CPU, and which of them a name means.

use super::bind::Candidate;
use super::Catalog;
use crate::linux::metrics::{self, qualify, Definition, TOP_DOWN};
use crate::linux::vendor::builtin::{self, Builtin};
use crate::linux::VendorEvents;
use perfmon_abi::{suggest, Refusal, Status};
use std::sync::Arc;

impl Catalog {
    /// The metrics called `name`, or of that family. A vendor's file is read only if no other is.
    pub(super) fn candidates(
        &mut self,
        name: &str,
        pmu: Option<&str>,
    ) -> Result<Vec<Candidate>, Refusal> {
        let mut names = Vec::new();
        for all in [Self::builtin_metrics, Self::file_metrics] {
            let mut all = all(self)?;
            let known = all
                .iter()
                .flat_map(|it| it.definition.families.iter().chain([&it.definition.name]));
            names.extend(known.cloned());
            all.retain(|it| {
                it.definition.answers_to(name)
                    && pmu.is_none_or(|pmu| it.definition.pmu.as_deref() == Some(pmu))
            });
            if !all.is_empty() {
                return Ok(all);
            }
        }
        // Other cores have these, so the name is right and the metric is missing.
        let others = builtin::without_formulas().filter(|it| it.answers_to(name) && pmu.is_none());
        let others = Vec::from_iter(
            others.map(|it| Candidate { definition: it.into(), source: Arc::default() }),
        );
        if !others.is_empty() {
            return Ok(others);
        }
        let mut fix = match suggest::nearest(name, &names) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "see `cpuperf list metric`".into(),
        };
        let advice = self.download_advice()?.filter(|_| name.contains('_') || !fix.ends_with('?'));
        for line in self
            .warnings
            .iter()
            .cloned()
            .chain(advice.map(|it| format!("only a few vendor metrics are built in; {it}")))
        {
            fix += &format!("\n{line}");
        }
        let name = qualify(pmu, name, "");
        Err(Refusal::new(Status::NOT_FOUND, format!("no metric is called `{name}`")).fix(fix))
    }

    /// The generic metrics, and each core type's own, which replace generic ones of the same name.
    pub(super) fn builtin_metrics(&mut self) -> Result<Vec<Candidate>, Refusal> {
        let (cpu, own) = (self.cpu()?, self.builtin()?);
        let mut any = VendorEvents::default();
        any.add_builtin(Builtin::ANY, None);
        let mut all = Vec::new();
        let generic =
            |definition| Candidate { definition: Arc::new(definition), source: Arc::default() };
        let (top_down, others): (Vec<_>, Vec<_>) =
            metrics::generic().partition(|it| it.answers_to(TOP_DOWN));
        all.extend(others.into_iter().map(generic).chain(of(&Arc::new(any))));
        all.retain(|it| own.metrics.iter().all(|own| own.name != it.definition.name));
        // Core types differ in their events and their width, so each gets shares of its own.
        for core in &cpu.core_types {
            if !own.metrics.iter().any(|it| it.pmu == core.pmu && it.answers_to(TOP_DOWN)) {
                all.extend(top_down.iter().map(|it| {
                    generic(Definition { pmu: core.pmu.clone(), ..builtin::explained(it.clone()) })
                }));
            }
        }
        all.extend(of(&own));
        Ok(all)
    }

    /// The metrics of the files that were given, and then of those that are installed.
    pub(super) fn file_metrics(&mut self) -> Result<Vec<Candidate>, Refusal> {
        let (cpu, mut all) = (self.cpu()?, Vec::<Candidate>::new());
        let mut seen = std::collections::HashSet::new();
        for mut metric in of(&self.given).into_iter().chain(of(&self.found()?)) {
            let is_here = cpu.core_types.iter().any(|core| core.pmu == metric.definition.pmu);
            let is_only_core =
                cpu.core_types.len() == 1 && metric.definition.pmu.as_deref() == Some("cpu_core");
            if is_only_core {
                Arc::make_mut(&mut metric.definition).pmu = None;
            }
            let key = (metric.definition.name.to_lowercase(), metric.definition.pmu.clone());
            if (is_here || key.1.is_none()) && seen.insert(key) {
                all.push(metric);
            }
        }
        Ok(all)
    }
}

fn of(source: &Arc<VendorEvents>) -> Vec<Candidate> {
    let metrics = source.metrics.iter().filter(|it| !it.is_step);
    metrics.map(|it| Candidate { definition: Arc::clone(it), source: Arc::clone(source) }).collect()
}
