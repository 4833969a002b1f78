//! The built-in tables and the formula language, held to the vendors' own files.
//!
//! `CPUPERF_CORPUS` has Intel's and Arm's. AMD's are in Linux's source, which the step
//! `.ci/vendor` fetches before it runs the ignored tests.

use super::operand::{constant, Operand};
use crate::linux::metrics::{Definition, Formula, Names};
use crate::linux::vendor::builtin::{hybrid_pmus, Builtin};
use crate::linux::vendor::cpuid::CpuId;
use crate::linux::vendor::search;
use crate::linux::VendorEvents;
use perfmon_abi::extended::{CoreDescription, Description, PmuDescription};
use perfmon_abi::Refusal;
use perfmon_linux::names::{EventName, NamePart, Term, Value};
use serde_json::json;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use test_support::{output, skip, Scratch};

const SKYLAKE: &str = "GenuineIntel-6-5E-3";
const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F-8";
const ALDER_LAKE: &str = "GenuineIntel-6-97-2";
/// N1, N2 r0p0, N2 r0p3, N3, V1, V2 and V3.
const NEOVERSE: [&str; 7] = [
    "0x414fd0c1",
    "0x410fd490",
    "0x410fd493",
    "0x410fd8e0",
    "0x411fd401",
    "0x410fd4f0",
    "0x410fd840",
];
const SECONDS: f64 = 1.7;
const SEEDS: u64 = 40;

/// One core type's built-in table, and its vendor's files.
struct Core {
    name: String,
    pmu: Option<&'static str>,
    machine: Description,
    ours: VendorEvents,
    theirs: VendorEvents,
}

fn cores(directory: &Path, id: &str) -> Vec<Core> {
    let id = CpuId::parse(id).unwrap();
    let mut pmus = Vec::from_iter(hybrid_pmus(&id).iter().copied().map(Some));
    pmus.resize(pmus.len().max(1), None);
    let mut machine = Description::default();
    for name in &pmus {
        let mut pmu = PmuDescription::default();
        (pmu.name, pmu.role) = (name.unwrap_or("cpu").into(), "core".into());
        machine.pmus.push(pmu);
    }
    let mut core = CoreDescription::default();
    core.cpus = (0..16).collect();
    (machine.cores, machine.packages, machine.tsc_khz) = (vec![core], 2, 2_100_000);
    let load = |pmu| {
        let (mut ours, mut theirs) = (VendorEvents::default(), VendorEvents::default());
        ours.add_builtin(Builtin::find(&id, pmu).unwrap(), pmu);
        for source in search::find(&[directory.into()], &id) {
            theirs.load_for(&source, source.pmu).unwrap();
        }
        assert!(theirs.iter().count() > 100, "{id} has no files in {}", directory.display());
        Core {
            name: format!("{id} {}", pmu.unwrap_or("")),
            pmu,
            machine: machine.clone(),
            ours,
            theirs,
        }
    };
    pmus.into_iter().map(load).collect()
}

fn corpus(ids: &[&str]) -> Vec<Core> {
    let Some(corpus) = std::env::var_os("CPUPERF_CORPUS") else {
        skip("corpus", "CPUPERF_CORPUS is not set");
        return Vec::new();
    };
    ids.iter().flat_map(|id| cores(&PathBuf::from(&corpus).join("vendor"), id)).collect()
}

fn linux(ids: &[&str]) -> Vec<Core> {
    let source = std::env::var_os("CPUPERF_LINUX_SOURCE").expect("run this through .ci/vendor");
    ids.iter().flat_map(|id| cores(&PathBuf::from(&source), id)).collect()
}

impl Core {
    /// The PMU and the terms other than 0, in order. `None` if `events` lacks the event.
    fn encoding(&self, events: &VendorEvents, mut name: NamePart) -> Option<String> {
        let bare = EventName(vec![name.clone()]);
        if let Some(pmu) = self.pmu.filter(|pmu| *pmu != name.head) {
            name.terms.insert(0, Term::named(&name.head));
            name.head = pmu.into();
        }
        let encode = |name| events.encode(name, &self.machine.pmus)?.ok();
        let mut name = encode(&EventName(vec![name]))
            .or_else(|| encode(&bare).filter(|it| !it.0[0].head.starts_with("cpu")))?;
        name.0[0].terms.retain(|term| term.value != Value::Number(0));
        name.0[0].terms.sort_by(|a, b| a.key.cmp(&b.key));
        Some(name.to_string())
    }

    /// Returns the built-in events that the files lack.
    fn check_encodings(&self) -> Vec<&str> {
        let lacks = |name: &&str| {
            let encoding = |events| {
                self.encoding(events, NamePart { head: name.to_string(), ..NamePart::default() })
            };
            let theirs = encoding(&self.theirs);
            assert!(
                theirs.is_none() || theirs == encoding(&self.ours),
                "{}: {name} is {theirs:?}",
                self.name
            );
            theirs.is_none()
        };
        self.ours.iter().map(|event| event.0).filter(lacks).collect()
    }

    fn counts<'a>(
        &'a self,
        events: &'a VendorEvents,
        metric: &'a Definition,
        seed: u64,
    ) -> Counts<'a> {
        let mut machine = self.machine.clone();
        machine.smt = seed % 2 == 1;
        Counts { core: self, events, metric, machine, seed }
    }

    fn value(&self, events: &VendorEvents, name: &str, seed: u64) -> Option<f64> {
        let mut metrics = events.metrics.iter().filter(|it| it.pmu.as_deref() == self.pmu);
        self.counts(events, metrics.find(|it| it.name == name)?, seed).evaluate().ok()?
    }

    /// Holds each of our metrics to the vendor's, which `theirs` names: one, or a parent and its
    /// share. Returns those of ours that the vendor does not have.
    fn check_formulas(&self, theirs: &[(&str, &[&str], f64)]) -> Vec<&str> {
        let is_unchecked = |ours: &&str| {
            let same_name = |it: &&std::sync::Arc<Definition>| {
                let name = it.name.to_lowercase().replace('_', "-");
                it.pmu.as_deref() == self.pmu && name.trim_start_matches("tma-") == *ours
            };
            let named = self.theirs.metrics.iter().find(same_name).map(|it| [&*it.name]);
            let named = named.iter().map(|name| (&name[..], 1.0));
            let mut choices =
                theirs.iter().filter(|row| row.0 == *ours).map(|row| (row.1, row.2)).chain(named);
            let Some((names, factor)) = choices
                .find(|it| it.0.iter().all(|name| self.value(&self.theirs, name, 0).is_some()))
            else {
                return true;
            };
            for seed in 0..SEEDS {
                let product: f64 = names
                    .iter()
                    .map(|name| self.value(&self.theirs, name, seed).unwrap())
                    .product();
                assert_close(
                    self.value(&self.ours, ours, seed),
                    Some(product * factor),
                    &format!("{}: {ours}", self.name),
                );
            }
            false
        };
        self.ours
            .metrics
            .iter()
            .filter(|it| !it.is_step)
            .map(|it| &*it.name)
            .filter(is_unchecked)
            .collect()
    }
}

#[track_caller]
fn assert_close(ours: Option<f64>, theirs: Option<f64>, what: &str) {
    let close =
        ours.zip(theirs).map_or(ours == theirs, |(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0));
    assert!(close, "{what} is {ours:?}, and should be {theirs:?}");
}

/// Gives each event a random count, by its encoding, as if the whole machine were counted.
struct Counts<'a> {
    core: &'a Core,
    events: &'a VendorEvents,
    metric: &'a Definition,
    machine: Description,
    seed: u64,
}

impl Counts<'_> {
    fn evaluate(&mut self) -> Result<Option<f64>, Refusal> {
        let formula =
            Formula::parse(&self.metric.formulas[0], self.metric.syntax)?.bind(self, 0)?;
        Ok(formula.evaluate(&|_| None, Some(SECONDS)).map(|value| value * self.metric.scale))
    }
}

impl Names for Counts<'_> {
    fn value(&mut self, name: &str, depth: usize) -> Result<Formula, Refusal> {
        let alias = self.metric.aliases.iter().find(|alias| alias.0 == name);
        let name = alias.map_or(name, |alias| &alias.1);
        if name == "CHAS_PER_SOCKET" {
            return Ok(Formula::Number(56.0));
        }
        if let Some(value) = constant(name, &self.machine, true) {
            return value;
        }
        let mut others = self.events.metrics.iter().filter(|it| it.pmu == self.metric.pmu);
        if let Some(other) = others.find(|it| it.name == name) {
            return Formula::parse(&other.formulas[0], other.syntax)?.bind(self, depth);
        }
        let Operand { name, modes, .. } = Operand::parse(name)?;
        let mut hasher = DefaultHasher::new();
        let event = self.core.encoding(self.events, name.clone()).unwrap_or(name.to_string());
        (event, modes as u8, self.seed).hash(&mut hasher);
        Ok(Formula::Number((1 + hasher.finish() % 1_000_000_000) as f64))
    }

    fn ask(&mut self, function: &str, _: &str) -> Result<f64, Refusal> {
        assert_eq!(function, "has_event");
        Ok(1.0)
    }
}

#[test]
fn every_builtin_encoding_is_the_vendors() {
    for core in corpus(&[&[SKYLAKE, SAPPHIRE_RAPIDS, ALDER_LAKE][..], &NEOVERSE].concat()) {
        assert_eq!(core.check_encodings(), [""; 0], "{}", core.name);
    }
}

#[test]
fn every_builtin_formula_is_intels() {
    let theirs: &[(&str, &[&str], f64)] = &[
        ("l1d-mpki", &["Info_Memory_L1MPKI"], 1.0),
        ("l2-mpki", &["Info_Memory_L2MPKI"], 1.0),
        ("llc-mpki", &["Info_Memory_L3MPKI"], 1.0),
        ("dtlb-mpki", &["Info_Memory_TLB_Load_STLB_MPKI"], 1.0),
        ("gflops", &["Info_System_GFLOPs"], 1.0),
    ];
    // Intel's files have no metrics for Alder Lake's E-cores. Linux's do.
    for core in corpus(&[SKYLAKE, SAPPHIRE_RAPIDS, ALDER_LAKE])
        .iter()
        .filter(|it| it.pmu != Some("cpu_atom"))
    {
        assert_eq!(core.check_formulas(theirs), ["l2-miss-rate"], "{}", core.name);
    }
}

#[test]
fn every_builtin_formula_is_arms() {
    let theirs: &[(&str, &[&str], f64)] = &[
        ("fetch-latency", &["frontend_bound", "frontend_mem_bound"], 0.01),
        ("fetch-bandwidth", &["frontend_bound", "frontend_core_bound"], 0.01),
        ("memory-bound", &["backend_bound", "backend_mem_bound"], 0.01),
        ("core-bound", &["backend_bound", "backend_core_bound"], 0.01),
        ("l1d-mpki", &["l1d_cache_mpki"], 1.0),
        ("l1i-mpki", &["l1i_cache_mpki"], 1.0),
        ("l2-mpki", &["l2_cache_mpki"], 1.0),
        ("l2-miss-rate", &["l2_cache_miss_ratio"], 100.0),
        ("llc-mpki", &["ll_cache_read_mpki"], 1.0),
        ("scalar-fp-share", &["scalar_fp_percentage"], 1.0),
        ("simd-share", &["simd_percentage"], 1.0),
        ("flops-per-cycle", &["fp_ops_per_cycle"], 1.0),
    ];
    for core in corpus(&NEOVERSE) {
        assert_eq!(core.check_formulas(theirs), ["issuing-cycles"], "{}", core.name);
    }
}

/// Intel's and Arm's formulas are also Python's.
#[test]
fn vendors_formulas_have_the_values_that_python_gives_them() {
    const SCRIPT: &str = "import json\nfor text, names in json.load(open('cases')):\n \
        try: print(float(eval(text, names)))\n except ZeroDivisionError: print('none')";
    let (mut cases, mut ours, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for core in corpus(&[SAPPHIRE_RAPIDS, SKYLAKE, ALDER_LAKE, NEOVERSE[6]]) {
        let metrics = core.theirs.metrics.iter().filter(|it| it.pmu.as_deref() == core.pmu);
        assert!(core.name.trim() != SAPPHIRE_RAPIDS || metrics.clone().count() == 308);
        for (metric, seed) in metrics.flat_map(|metric| [(metric, 0), (metric, 1)]) {
            let mut counts = core.counts(&core.theirs, metric, seed);
            let Ok(value) = counts.evaluate() else {
                refused.push(metric.name.clone());
                continue;
            };
            let words = metric.formulas[0].split(|c: char| !c.is_alphanumeric() && c != '_');
            let words = words.filter(|it| {
                it.starts_with(char::is_alphabetic) && !["if", "else", "min", "max"].contains(it)
            });
            let value_of = |word: &str| {
                Some((
                    word.to_owned(),
                    json!(counts.value(word, 0).ok()?.evaluate(&|_| None, Some(SECONDS))?),
                ))
            };
            let names = serde_json::Map::from_iter(
                std::collections::BTreeSet::from_iter(words).into_iter().filter_map(value_of),
            );
            cases.push(json!([metric.formulas[0], names]));
            ours.push((format!("{}: {}", core.name, metric.name), value));
        }
    }
    if cases.is_empty() {
        return;
    }
    // With SMT it needs a sum over each core's threads.
    assert_eq!(refused, ["Info_Thread_Slots_Utilization"; 2]);
    let scratch = Scratch::new();
    std::fs::write(scratch.join("cases"), json!(cases).to_string()).unwrap();
    let (theirs, _) = output(scratch.command("python3").args(["-c", SCRIPT]), 0);
    assert_eq!(theirs.lines().count(), ours.len());
    for ((name, ours), theirs) in ours.iter().zip(theirs.lines()) {
        assert_close(*ours, theirs.parse().ok(), name);
    }
}

#[test]
#[ignore = "needs Linux's source"]
fn linux_agrees_on_amd() {
    let theirs: &[(&str, &[&str], f64)] = &[
        ("fetch-latency", &["frontend_bound_latency"], 1.0),
        ("fetch-latency", &["frontend_bound_by_latency"], 1.0),
        ("fetch-bandwidth", &["frontend_bound_bandwidth"], 1.0),
        ("fetch-bandwidth", &["frontend_bound_by_bandwidth"], 1.0),
        ("branch-mispredicts", &["bad_speculation_mispredicts"], 1.0),
        ("branch-mispredicts", &["bad_speculation_from_mispredicts"], 1.0),
        ("machine-clears", &["bad_speculation_pipeline_restarts"], 1.0),
        ("machine-clears", &["bad_speculation_from_pipeline_restarts"], 1.0),
        ("memory-bound", &["backend_bound_memory"], 1.0),
        ("memory-bound", &["backend_bound_by_memory"], 1.0),
        ("core-bound", &["backend_bound_cpu"], 1.0),
        ("core-bound", &["backend_bound_by_cpu"], 1.0),
        ("light-operations", &["retiring_fastpath"], 1.0),
        ("light-operations", &["retiring_from_fastpath"], 1.0),
        ("heavy-operations", &["retiring_microcode"], 1.0),
        ("heavy-operations", &["retiring_from_microcode"], 1.0),
        ("read-bandwidth", &["umc_mem_read_bandwidth"], 1e-3),
        ("write-bandwidth", &["umc_mem_write_bandwidth"], 1e-3),
    ];
    for core in linux(&[
        "AuthenticAMD-23-31-0",
        "AuthenticAMD-25-1-1",
        "AuthenticAMD-25-11-1",
        "AuthenticAMD-26-2-1",
    ]) {
        assert_eq!(core.check_encodings(), [""; 0], "{}", core.name);
        let is_ratio =
            |name: &&str| name.ends_with("-mpki") || name.ends_with("-rate") || *name == "gflops";
        let unchecked = core.check_formulas(theirs);
        assert!(unchecked.iter().all(is_ratio), "{}: {unchecked:?}", core.name);
    }
}

#[test]
#[ignore = "needs Linux's source"]
fn linux_agrees_on_intels_other_cores() {
    let theirs: &[(&str, &[&str], f64)] = &[
        ("fetch-latency", &["tma_ifetch_latency"], 1.0),
        ("fetch-bandwidth", &["tma_ifetch_bandwidth"], 1.0),
    ];
    let models = ["2A", "3C", "4F", "55-7", "6A", "8C", "97", "AA", "AD", "AF", "BE", "CF"];
    let ids = models.map(|model| format!("GenuineIntel-6-{model}"));
    for core in linux(&ids.each_ref().map(String::as_str)) {
        // Linux's files may be older than some names.
        let lacking = core.check_encodings();
        assert!(lacking.len() < 10, "{}: {lacking:?}", core.name);
        if core.pmu == Some("cpu_atom") {
            let unchecked = core.check_formulas(theirs);
            assert!(
                unchecked.iter().all(|it| !it.contains("bound")),
                "{}: {unchecked:?}",
                core.name
            );
        }
    }
}
