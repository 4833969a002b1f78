//! Chooses samples by time, CPU, thread, function and library.

use crate::model::{FrameKind, Function, Id, Library, Profile, Sample, Selected, State, Thread};
use std::ops::Range;

/// Which samples to look at. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// Only those in these nanoseconds since the recording began. Of a wait, only that part.
    pub time: Option<Range<u64>>,
    /// Only those on these CPUs.
    pub cpus: Option<Vec<u32>>,
    /// Only those of these threads.
    pub threads: Option<Vec<Id<Thread>>>,
    /// Only those that have one of these functions on their stack.
    pub focus: Option<Vec<Id<Function>>>,
    /// Only those that have none of these functions on their stack.
    pub ignore: Vec<Id<Function>>,
    /// Only those that fell in these libraries. A wait is in the one that entered the kernel.
    pub libraries: Option<Vec<Id<Library>>>,
}

impl Filter {
    /// Removes the other samples from `profile`, so that every report and export of it is of the
    /// selection. Its facts and gaps stay those of the whole run, and its summary gains a line that
    /// quotes `description`.
    pub fn apply(&self, profile: &mut Profile, description: &str) {
        let matcher = Matcher::new(self, profile);
        profile.retain_samples(|sample, weights| matcher.select(sample, weights));
        let samples = profile.samples().filter(|(sample, _)| sample.event == 0);
        let samples = samples.map(|(sample, _)| sample.count).fold(0, u64::saturating_add);
        let (time, whole_threads) = (self.time.clone(), matcher.keeps_threads_whole());
        profile.facts.selected =
            Some(Selected { filter: description.into(), samples, time, whole_threads });
    }
}

/// A [`Filter`], with its verdict on each thread and stack of one recording.
pub(super) struct Matcher {
    time: Range<u64>,
    cpus: Option<Vec<u32>>,
    threads: Vec<bool>,
    stacks: Option<Vec<bool>>,
}

impl Matcher {
    pub fn new(filter: &Filter, profile: &Profile) -> Self {
        let mut cpus = filter.cpus.clone();
        cpus.iter_mut().for_each(|cpus| cpus.sort_unstable());
        let is_by_stack =
            filter.focus.is_some() || !filter.ignore.is_empty() || filter.libraries.is_some();
        Self {
            time: filter.time.clone().unwrap_or(0..u64::MAX),
            cpus,
            threads: listed(profile.threads.len(), filter.threads.as_deref()),
            stacks: is_by_stack.then(|| passing_stacks(filter, profile)),
        }
    }

    /// Whether it goes by time and thread alone.
    pub fn keeps_threads_whole(&self) -> bool {
        self.cpus.is_none() && self.stacks.is_none()
    }

    /// Whether any of `sample` passes. If it is a wait, it is cut to the part that does.
    pub fn select(&self, sample: &mut Sample, weights: &mut [u64]) -> bool {
        let passes = self.threads[sample.thread.index()]
            && self.cpus.as_ref().is_none_or(|cpus| cpus.binary_search(&sample.cpu).is_ok())
            && self.stacks.as_ref().is_none_or(|stacks| stacks[sample.stack.index()]);
        let length = sample.wait_length(weights);
        if !passes || length == 0 {
            return passes && self.time.contains(&sample.time);
        }
        let end = sample.time.saturating_add(length).min(self.time.end);
        sample.time = sample.time.max(self.time.start);
        let inside = end.saturating_sub(sample.time);
        for weight in weights {
            *weight = (u128::from(*weight) * u128::from(inside) / u128::from(length)) as u64;
        }
        inside > 0
    }
}

/// For each entry of a table, whether it is in `ids`. With no list, all are.
fn listed<T>(entries: usize, ids: Option<&[Id<T>]>) -> Vec<bool> {
    let mut listed = vec![ids.is_none(); entries];
    for id in ids.into_iter().flatten().filter(|id| id.index() < entries) {
        listed[id.index()] = true;
    }
    listed
}

fn passing_stacks(filter: &Filter, profile: &Profile) -> Vec<bool> {
    #[derive(Clone, Copy, Default)]
    struct Verdict {
        has_focus: bool,
        has_ignored: bool,
        in_library: bool,
        /// Whether its innermost frame outside the kernel is in one of the libraries.
        entered_from_library: bool,
    }

    let focus = listed(profile.functions.len(), filter.focus.as_deref());
    let ignored = listed(profile.functions.len(), Some(&filter.ignore));
    let libraries = listed(profile.libraries.len(), filter.libraries.as_deref());
    let mut is_wait = vec![false; profile.stacks.len()];
    for (sample, _) in profile.samples().filter(|(sample, _)| sample.state != State::Running) {
        is_wait[sample.stack.index()] = true;
    }
    let mut verdicts: Vec<Verdict> = Vec::with_capacity(profile.stacks.len());
    for (id, stack) in profile.stacks.iter() {
        let caller = stack.caller.map(|caller| verdicts[caller.index()]);
        let frame = &profile.frames[stack.frame];
        let is_listed = libraries[profile.functions[frame.function].library.index()];
        let entered = caller.map_or(is_listed, |caller| caller.entered_from_library);
        let caller = caller.unwrap_or_default();
        verdicts.push(Verdict {
            has_focus: caller.has_focus || focus[frame.function.index()],
            has_ignored: caller.has_ignored || ignored[frame.function.index()],
            in_library: is_listed || (is_wait[id.index()] && entered),
            entered_from_library: if frame.kind == FrameKind::Kernel { entered } else { is_listed },
        });
    }
    verdicts.iter().map(|it| it.has_focus && !it.has_ignored && it.in_library).collect()
}
