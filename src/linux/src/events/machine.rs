//! A machine's PMUs and cores, each read when first needed.

use super::builtin::no_pmu;
use super::cores::{core_types, CoreType};
use super::pmu::{fold, Pmu};
use super::root::{text, Root};
use super::terms::invalid;
use super::{ResolvedEvent, Source};
use perfmon_abi::{Model, Refusal, Status};
use std::cell::OnceCell;
use std::path::PathBuf;

/// What `/sys` and `/proc` say about a machine's counters. It opens none.
#[derive(Debug)]
pub struct Machine {
    pub(super) root: Root,
    pmus: OnceCell<Vec<Pmu>>,
    core_types: OnceCell<Vec<CoreType>>,
    pub(super) names: OnceCell<Vec<String>>,
}

impl Machine {
    /// The machine that this program runs on.
    pub fn host() -> Self {
        Self::under(crate::system::root().into())
    }

    /// The machine whose `sys` and `proc` are in the directory `root`.
    pub(super) fn under(root: PathBuf) -> Self {
        let (pmus, core_types, names) = Default::default();
        Self { root: Root(root), pmus, core_types, names }
    }

    /// Its PMUs, those of the cores first.
    pub fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(&self.root))
    }

    /// The PMU of each core type.
    pub fn core_pmus(&self) -> Vec<&Pmu> {
        self.pmus().iter().filter(|pmu| pmu.is_core()).collect()
    }

    /// The designs of its online CPUs.
    pub fn core_types(&self) -> &[CoreType] {
        let read = || core_types(&text(self.root.join("proc/cpuinfo")).unwrap_or_default());
        self.core_types.get_or_init(read)
    }

    /// Which of Fuchsia's tables describe it.
    pub(super) fn model(&self) -> Option<Model> {
        self.core_types().first()?.model()
    }

    /// The PMU called `name`; or every instance of one, as for `uncore_cbox` or `cbox`; or,
    /// for `cpu`, those of all core types.
    pub(super) fn pmus_called(&self, name: &str) -> Vec<&Pmu> {
        let (name, uncore) = (fold(name), fold(&format!("uncore_{name}")));
        let those = |test: &dyn Fn(&Pmu) -> bool| {
            let pmus: Vec<_> = self.pmus().iter().filter(|pmu| test(pmu)).collect();
            (!pmus.is_empty()).then_some(pmus)
        };
        let is = |known: &str| [&name, &uncore].contains(&&fold(known));
        (those(&|pmu| is(pmu.name())))
            .or_else(|| those(&|pmu| is(pmu.base_name())))
            .or_else(|| those(&|pmu| name == "cpu" && pmu.is_core()))
            .unwrap_or_default()
    }

    #[cfg(test)]
    pub(super) fn has_read_pmus(&self) -> bool {
        self.pmus.get().is_some()
    }
}

/// Makes one event of what `on_each` gives for each PMU. Core types that lack it are left out,
/// which the parts then show; any other refusal stands.
pub(super) fn across(
    pmus: &[&Pmu],
    on_each: impl Fn(&Pmu) -> Result<ResolvedEvent, Refusal>,
) -> Result<ResolvedEvent, Refusal> {
    let (mut whole, mut lack) = (None::<ResolvedEvent>, None::<Refusal>);
    for pmu in pmus {
        match (on_each(pmu), &mut whole) {
            (Err(refusal), _) if pmu.is_core() && refusal.status != Status::INVALID_ARGS => {
                lack = lack.filter(|lack| lack.status != Status::NOT_FOUND).or(Some(refusal));
            }
            (Err(refusal), _) => return Err(refusal),
            (Ok(event), None) => whole = Some(event),
            (Ok(event), Some(whole)) => {
                if (whole.scale, &whole.unit, whole.kind) != (event.scale, &event.unit, event.kind)
                {
                    let cause = "this event has a different scale on each PMU that has it";
                    return Err(invalid(cause, format!("name one, as in {}/EVENT/", pmu.name())));
                }
                if let (Source::Perf { parts, .. }, Source::Perf { parts: more, .. }) =
                    (&mut whole.source, event.source)
                {
                    parts.extend(more);
                }
            }
        }
    }
    whole.ok_or_else(|| lack.unwrap_or_else(no_pmu))
}
