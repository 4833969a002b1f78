//! What a run measured and what it missed, in the words that every output uses.

use super::Sample;
use perfmon::text::separated;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Sampled time may be this far from CPU time before the difference needs explaining.
const COVERAGE_TOLERANCE: f64 = 0.05;

/// The facts of a run. Print [`summary`](Self::summary) and [`caveats`](Self::caveats).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Facts {
    /// What was measured: a command line, `process 12`, `CPUs 0,1` or `all CPUs`.
    pub target: String,
    /// The system that it ran on; may be empty.
    pub machine: String,
    /// When it began, in nanoseconds since 1970; 0 if unknown.
    pub started: u64,
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
    /// The events. The first is the timebase.
    pub events: Vec<Event>,
    /// How often the timebase was sampled, if known.
    pub rate: Option<Rate>,
    /// How many samples of the timebase were kept.
    pub samples: u64,
    /// How many of those have a stack that was cut short.
    pub cut_short: u64,
    /// How many samples were taken but found no room.
    pub lost: u64,
    /// How many times the kernel paused sampling because it cost too much.
    pub throttled: u64,
    /// Whether samples are missing that nothing counted, so that `lost` and `throttled` are too low.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub losses_uncounted: bool,
    /// The nanoseconds for which the target was on a CPU, if known.
    pub cpu_time: Option<u64>,
    /// The nanoseconds that the kept samples stand for, if the timebase tells.
    pub sampled_time: Option<u64>,
    /// Whether samples that fell in the kernel were dropped.
    pub kernel_hidden: bool,
    /// Whether `cpu_time` is that of whole CPUs, busy or not.
    pub idle_counted: bool,
    /// How many threads ended.
    pub threads_ended: u64,
    /// How many of those were never sampled.
    pub threads_unsampled: u64,
    /// Whether the recording goes on to the end of the run.
    pub complete: bool,
    /// Caveats that the other fields do not imply, as whole sentences.
    pub notes: Vec<String>,
}

/// Something that was counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its name, as typed.
    pub name: String,
    /// The unit after `scale` is applied: `ns` for clocks, empty for plain occurrences.
    pub unit: String,
    /// What one raw count is worth in `unit`.
    pub scale: f64,
    /// How its counts reach stacks.
    pub attribution: Attribution,
    /// Its raw count over the whole run, if known. What came after a thread's last sample is in
    /// here but in no weight.
    pub total: Option<u64>,
}

impl Event {
    /// An event with a scale of 1 and no total.
    pub fn new(name: impl Into<String>, unit: impl Into<String>, attribution: Attribution) -> Self {
        Self { name: name.into(), unit: unit.into(), scale: 1.0, attribution, total: None }
    }
}

/// How an event's counts reach stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attribution {
    /// It takes samples of its own, where it occurs.
    Sampled,
    /// Its increase since the timebase's previous sample is charged to the stack of the next.
    Follower,
    /// They do not: its weights are 0 and mean nothing, and it has only a total.
    TotalOnly,
}

/// How often the timebase was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rate {
    /// This many times a second of CPU time.
    Frequency(u64),
    /// Once in this many occurrences.
    Period(u64),
}

impl Facts {
    pub(crate) fn count(&mut self, sample: &Sample, cut_short: bool) {
        if sample.event == 0 {
            self.samples += 1;
            self.cut_short += u64::from(cut_short);
        }
    }

    /// `count`, which is `lost` or `throttled`, unless it is known to be too low.
    pub fn if_counted(&self, count: u64) -> Option<u64> {
        (!self.losses_uncounted).then_some(count)
    }

    /// Sampled time over CPU time, if both are known.
    pub fn coverage(&self) -> Option<f64> {
        Some(self.sampled_time? as f64 / self.cpu_time.filter(|&time| time > 0)? as f64)
    }

    /// The run in a few labelled lines, such as `("samples", "998 kept, 0 lost, ...")`.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("target", format!("{}, for {}", self.target, span(self.duration)))];
        let mut counters = &self.events[..];
        let is_sampled = |event: &&Event| event.attribution != Attribution::TotalOnly;
        if let Some(timebase) = self.events.first().filter(is_sampled) {
            let rate = match self.rate {
                Some(Rate::Frequency(hertz)) => format!(" at {hertz} Hz"),
                Some(Rate::Period(period)) => format!(", one sample in {period}"),
                None => String::new(),
            };
            lines.push(("timebase", format!("{}{rate}", timebase.name)));
            // A clock's total is the CPU time, which has a line of its own.
            if timebase.unit == "ns" || timebase.total.is_none() {
                counters = &counters[1..];
            }
        }
        if !counters.is_empty() {
            let totals: Vec<_> = counters.iter().map(with_total).collect();
            lines.push(("counters", totals.join(", ")));
        }
        let Self { samples, lost, throttled, cut_short, .. } = self;
        let losses = match self.losses_uncounted {
            true => "an unknown number lost".to_owned(),
            false => format!("{lost} lost, {throttled} throttled"),
        };
        lines.push(("samples", format!("{samples} kept, {losses}; {cut_short} stacks cut short")));
        if let (Some(sampled), Some(cpu), Some(coverage)) =
            (self.sampled_time, self.cpu_time, self.coverage())
        {
            let (sampled, cpu, percent) = (span(sampled), span(cpu), coverage * 100.0);
            lines
                .push(("coverage", format!("{sampled} sampled of {cpu} CPU time ({percent:.1}%)")));
        }
        lines
    }

    /// Everything that a reader must know before trusting the numbers, gravest first, as sentences.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if !self.complete && self.losses_uncounted {
            caveats.push("The recording is incomplete, and does not say by how much.".to_owned());
        } else if !self.complete {
            let end = span(self.duration);
            caveats.push(format!("The recording is incomplete: nothing after {end} is in it."));
        }
        if self.lost > 0 {
            let at_least = if self.losses_uncounted { "At least " } else { "" };
            caveats.push(format!(
                "{at_least}{} samples were lost because the recorder fell behind. A lower rate \
                 loses fewer.",
                self.lost
            ));
        }
        if self.throttled > 0 {
            caveats.push(format!(
                "The kernel paused sampling {} times because it cost too much. Use a lower rate.",
                self.throttled
            ));
        }
        caveats.extend(self.coverage_caveat());
        if self.has_many_cut_short() {
            caveats.push(format!(
                "{:.1}% of the stacks were cut short, so their outer callers' totals are too low.",
                self.cut_short as f64 * 100.0 / self.samples as f64
            ));
        }
        caveats.extend(self.follower_caveat());
        caveats.extend(self.notes.iter().cloned());
        caveats
    }

    /// A few stacks are cut short in any run, in code that is starting or has no unwind table.
    pub(crate) fn has_many_cut_short(&self) -> bool {
        self.cut_short > self.samples / 100
    }

    fn coverage_caveat(&self) -> Option<String> {
        let coverage = self.coverage().filter(|&share| share < 1.0 - COVERAGE_TOLERANCE)?;
        let mut causes = Vec::new();
        if self.lost > 0 || self.throttled > 0 || self.losses_uncounted {
            causes.push("samples were lost or throttled".to_owned());
        }
        if self.kernel_hidden {
            causes.push("time in the kernel is hidden".to_owned());
        }
        if self.idle_counted {
            causes.push("idle time is included, and an idle CPU takes few samples".to_owned());
        }
        if self.threads_unsampled > 0 {
            causes.push(format!(
                "{} of {} threads ended with no sample, as those shorter than the period do (raise \
                 the rate to see them)",
                self.threads_unsampled, self.threads_ended
            ));
        }
        if causes.is_empty() {
            causes.push(
                "each thread's last part of a period has no sample, and a timer that fires late \
                 skips samples"
                    .to_owned(),
            );
        }
        let missing = (1.0 - coverage) * 100.0;
        Some(format!("{missing:.0}% of the CPU time has no samples: {}.", causes.join("; ")))
    }

    fn follower_caveat(&self) -> Option<String> {
        let followers = self.events.iter().filter(|it| it.attribution == Attribution::Follower);
        let names: Vec<_> = followers.map(|event| event.name.as_str()).collect();
        let hidden = if self.kernel_hidden { ", more so with kernel samples hidden" } else { "" };
        (!names.is_empty()).then(|| {
            format!(
                "Counts of {} are charged to the next sample's stack, which is approximate{hidden}. \
                 Making an event the timebase (first in -e) is exact.",
                names.join(", ")
            )
        })
    }
}

fn with_total(event: &Event) -> String {
    let Event { name, unit, scale, total, .. } = event;
    match *total {
        None => name.clone(),
        Some(total) if unit == "ns" => format!("{name} {}", span((total as f64 * scale) as u64)),
        Some(total) if unit.is_empty() && *scale == 1.0 => format!("{name} {}", separated(total)),
        Some(total) if *scale == 1.0 => format!("{name} {} {unit}", separated(total)),
        Some(total) => format!("{name} {:.2} {unit}", total as f64 * scale),
    }
}

fn span(nanoseconds: u64) -> String {
    format!("{:.2?}", Duration::from_nanos(nanoseconds))
}
