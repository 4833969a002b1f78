//! What a name in a vendor's formula stands for, if it is no other metric.

use super::slots::SHARES;
use crate::linux::metrics::{unusable, Formula};
use crate::linux::Modes;
use perfmon_abi::extended::Description;
use perfmon_abi::Refusal;
use perfmon_linux::names::{NamePart, Term};

/// An event, as a formula names it.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Operand {
    pub name: NamePart,
    pub modes: Modes,
    /// Whether only one instance of its uncore PMU is meant.
    pub one_unit: bool,
}

impl Operand {
    /// Reads Intel's `EVENT:c1:SUP`, or perf's `EVENT:k` and `pmu@EVENT,cmask=1@k`.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let mut it = Self::default();
        let suffixes = match Vec::from_iter(text.split('@'))[..] {
            [pmu, terms, suffixes] => {
                (it.name.head, it.name.terms) = (pmu.into(), Term::list(terms)?);
                suffixes
            }
            _ => {
                let (event, suffixes) = text.split_once(':').unwrap_or((text, ""));
                it.name = linux_name(event);
                suffixes
            }
        };
        suffixes
            .split(':')
            .filter(|it| !it.is_empty())
            .try_for_each(|suffix| it.apply(suffix, text))?;
        Ok(it)
    }

    fn apply(&mut self, suffix: &str, whole: &str) -> Result<(), Refusal> {
        let needs = |what: &str| unusable(format!("it needs {whole}, {what}"));
        match &*suffix.to_ascii_lowercase() {
            "sup" | "k" => self.modes = Modes::Kernel,
            "user" | "u" => self.modes = Modes::User,
            "one_unit" => self.one_unit = true,
            "perf_metrics" => {}
            "percore" => {
                return Err(needs("a sum over each core's threads, which cpuperf does not make"))
            }
            "retire_latency" | "r" => return Err(needs("a latency that only sampling gives")),
            other => {
                const TERMS: [(&str, &str); 6] = [
                    ("ocr_msr_val=", "offcore_rsp"),
                    ("eq", "eq"),
                    ("c", "cmask"),
                    ("e", "edge"),
                    ("i", "inv"),
                    ("u", "umask"),
                ];
                let term = TERMS.iter().find_map(|(prefix, key)| {
                    Term::list(&format!("{key}={}", other.strip_prefix(prefix)?)).ok()?.pop()
                });
                self.name.terms.push(term.ok_or_else(|| needs("whose suffix is unknown"))?);
            }
        }
        Ok(())
    }
}

/// Intel's files name a few events that are in no event file.
fn linux_name(event: &str) -> NamePart {
    let lower = event.to_ascii_lowercase();
    let share = lower
        .strip_prefix("perf_metrics.")
        .and_then(|it| SHARES.iter().find(|share| share.1 == it));
    let (head, term) = match (&*lower, share) {
        (_, Some(share)) => (share.0, None),
        ("topdown.slots", _) => ("slots", None),
        ("tsc", _) => ("msr", Some("tsc")),
        // Vendors write in capitals, and perf's own names keep theirs.
        _ if event.contains('-') => (event, None),
        _ => (&*lower, None),
    };
    NamePart { head: head.into(), terms: Vec::from_iter(term.map(Term::named)), period: None }
}

/// The value of `name`, if it is a constant. `whole_cores` says whether each count is the sum over
/// both threads of every core that it covers.
pub(super) fn constant(
    name: &str,
    machine: &Description,
    whole_cores: bool,
) -> Option<Result<Formula, Refusal>> {
    let cpus = machine.cores.iter().map(|core| core.cpus.len()).sum::<usize>() as f64;
    let threads = if machine.smt { 2.0 } else { 1.0 };
    let packages = f64::from(machine.packages);
    let unknown = || unusable(format!("it needs {name}, which is not known for this machine"));
    let known = |number: f64| Some(number).filter(|it| it.is_normal()).ok_or_else(unknown);
    let seconds_times =
        |factor| Formula::Chain(Formula::Seconds.into(), vec![("*", Formula::Number(factor))]);
    let tsc = known(f64::from(machine.tsc_khz) * 1e3).map_err(|_| {
        unusable("it needs the rate of the time-stamp counter, which is not known here")
    });
    let number = match name.trim_start_matches('#').to_ascii_lowercase().as_str() {
        "duration_time" | "durationtimeinseconds" => return Some(Ok(Formula::Seconds)),
        "durationtimeinmilliseconds" => return Some(Ok(seconds_times(1e3))),
        "tsc_ticks" => return Some(tsc.map(seconds_times)),
        "system_tsc_freq" => tsc,
        "smt_on" | "hyperthreading_on" => Ok(machine.smt.into()),
        "has_pmem" => Ok(machine.persistent_memory.into()),
        "core_wide" => Ok(whole_cores.into()),
        "threads_per_core" => Ok(threads),
        "num_packages" | "socket_count" => known(packages),
        // Only some of such a machine's cores have two threads.
        "num_cores" | "cores_per_socket" if machine.smt && machine.cores.len() > 1 => {
            Err(unknown())
        }
        "num_cores" => known(cpus / threads),
        "cores_per_socket" => known(cpus / threads / packages),
        "num_cpus" | "num_cpus_online" | "system.sockets[0].cpus.count * system.socket_count" => {
            known(cpus)
        }
        "chas_per_socket" => known(instances("cha", machine).count() as f64),
        "slots" if name.starts_with('#') => {
            known(machine.pmus.first().map_or(0, |pmu| pmu.slots).into())
        }
        _ if name.starts_with('#') => Err(unknown()),
        _ if name.starts_with(|c: char| c.is_ascii_digit()) => {
            name.parse().ok().map_or_else(|| Err(unknown()), known)
        }
        _ => return None,
    };
    Some(number.map(Formula::Number))
}

/// The names of the PMUs that `pmu` stands for: `uncore_cha_0` and the rest, for `cha`.
pub(super) fn instances<'a>(
    pmu: &'a str,
    machine: &'a Description,
) -> impl Iterator<Item = &'a str> {
    let stem = |name: &'a str| name.strip_prefix("uncore_").unwrap_or(name);
    machine.pmus.iter().map(|it| &*it.name).filter(move |name| {
        let number = stem(name).strip_prefix(stem(pmu)).map(|rest| rest.trim_start_matches('_'));
        number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
    })
}
