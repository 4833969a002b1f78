//! One check's result, and how far off a right counter may be.

use serde::Serialize;
use std::fmt::Display;

/// How far a figure may be from the known answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tolerance {
    /// As a fraction of the answer.
    pub fraction: f64,
    /// Who says so.
    pub source: &'static str,
}

pub(super) const EXACT: Tolerance = Tolerance {
    fraction: 0.01,
    source:
        "PAPI's validation tests of retired branches; Weaver, Terpstra and Moore (ISPASS 2013) \
             trace x86's overcount to interrupts",
};
pub(super) const MISPREDICTIONS: Tolerance =
    Tolerance { fraction: 0.5, source: "PAPI's validation test papi_br_msp" };
pub(super) const APPROXIMATE: Tolerance =
    Tolerance { fraction: 0.2, source: "TOLERANCE in PAPI's test library" };
pub(super) const MULTIPLEXED: Tolerance =
    Tolerance { fraction: 0.2, source: "MPX_TOLERANCE in PAPI's test library" };
pub(super) const NO_SKID: Tolerance =
    Tolerance { fraction: 0.0, source: "perf_event_open(2): precise_ip 3 must have no skid" };
pub(super) const SHARES: Tolerance = Tolerance {
    fraction: 0.02,
    source: "Intel's PERF_METRICS gives each of four shares in 255ths",
};

/// What a check found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The figure is within its tolerance.
    Right,
    /// It is not.
    Wrong,
    /// There is a figure, and no answer that it should equal.
    Measured,
    /// There is no figure.
    NotCountable,
}

/// A figure beside its known answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// An event's name, or what else was checked.
    pub name: &'static str,
    /// The core type, on a machine with several.
    pub pmu: Option<String>,
    /// What was found.
    pub verdict: Verdict,
    /// The known answer.
    pub expected: Option<f64>,
    /// The figure.
    pub measured: Option<f64>,
    /// How far off it is, as a fraction of the answer.
    pub error: Option<f64>,
    /// How far off it may be.
    pub tolerance: Tolerance,
    /// Why there is no figure, or what the figure means. It may be empty.
    pub remark: String,
}

impl Check {
    pub(super) fn new(name: &'static str, tolerance: Tolerance) -> Self {
        let (pmu, expected, measured, error, remark) = Default::default();
        Self {
            name,
            pmu,
            verdict: Verdict::NotCountable,
            expected,
            measured,
            error,
            tolerance,
            remark,
        }
    }

    pub(super) fn not_countable(self, why: impl Display) -> Self {
        Self { remark: why.to_string(), ..self }
    }

    pub(super) fn compare(self, measured: f64, expected: f64) -> Self {
        let is_right = (measured - expected).abs() <= self.tolerance.fraction * expected;
        Self {
            verdict: if is_right { Verdict::Right } else { Verdict::Wrong },
            expected: Some(expected),
            measured: Some(measured),
            error: (expected != 0.0).then(|| measured / expected - 1.0),
            ..self
        }
    }
}
