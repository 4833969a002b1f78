//! A capture's ticks, program counters and counts, as samples.

use super::{Counter, Survey};
use crate::model::*;
use perfmon::{Arch, Entry, FileError, Record};
use std::collections::HashMap;

pub fn profile(survey: &Survey) -> Result<Profile, FileError> {
    let mut importer = Importer::new(survey);
    for iteration in 0..survey.capture.result().num_iterations {
        for cpu in 0..survey.capture.result().num_traces {
            survey.visit(iteration, cpu, |entry| {
                importer.add(entry);
                Ok::<_, FileError>(())
            })?;
            importer.end_moment();
        }
    }
    Ok(importer.finish())
}

struct Importer<'a> {
    survey: &'a Survey,
    profile: Profile,
    /// The counters that are not gauges, as the profile's events are.
    counters: Vec<&'a Counter>,
    origin: u64,
    /// The timebase's sample at the latest time record, and its weights so far.
    pending: Option<Sample>,
    weights: Vec<u64>,
    totals: Vec<u64>,
    threads: HashMap<(u32, Option<u64>), Id<Thread>>,
    stacks: HashMap<Option<u64>, Id<Stack>>,
}

impl<'a> Importer<'a> {
    fn new(survey: &'a Survey) -> Self {
        let counters: Vec<_> = survey.counters.iter().filter(|counter| !counter.gauge).collect();
        let events = counters.iter().map(|counter| {
            let attribution =
                if counter.is_sampled() { Attribution::Sampled } else { Attribution::TotalOnly };
            let unknown_rate = counter.is_sampled() && counter.rate.is_none();
            let unit = if unknown_rate { "samples" } else { &counter.unit };
            Event { scale: counter.scale, ..Event::new(counter.full_name(), unit, attribution) }
        });
        let timed = survey.runs.iter().filter(|run| run.stop > 0);
        Self {
            survey,
            profile: Profile::new(Facts { events: events.collect(), ..Facts::default() }),
            origin: timed.map(|run| run.start).min().unwrap_or(0),
            pending: None,
            weights: vec![0; counters.len()],
            totals: vec![0; counters.len()],
            counters,
            threads: HashMap::new(),
            stacks: HashMap::new(),
        }
    }

    fn add(&mut self, entry: Entry<'_>) {
        let (id, place, count) = match entry.record {
            Record::Time { .. } => return self.end_moment(),
            Record::Tick { event } => (event, None, None),
            Record::Pc { event, aspace, pc } => (event, Some((aspace, pc)), None),
            Record::Count { event, count } => (event, None, Some(count)),
            _ => return,
        };
        let Some(index) = self.counters.iter().position(|counter| counter.id == id) else { return };
        let counter = self.counters[index];
        let amount = match count {
            // What is left over after the last sample is not a number of samples.
            Some(_) if counter.is_sampled() && counter.rate.is_none() => return,
            Some(count) => count,
            None => counter.rate.unwrap_or(1).into(),
        };
        self.totals[index] = self.totals[index].saturating_add(amount);

        if count.is_none() {
            let sample = Sample { event: index as u16, ..self.sample(&entry, place) };
            if index == 0 {
                self.end_moment();
                (self.pending, self.weights[0]) = (Some(sample), amount);
            } else {
                let mut weights = vec![0; self.counters.len()];
                weights[index] = amount;
                self.profile.add_sample(sample, &weights);
            }
        } else if self.pending.is_some() && !counter.is_sampled() {
            self.weights[index] = self.weights[index].saturating_add(amount);
            self.profile.facts.events[index].attribution = Attribution::Follower;
        }
    }

    /// Followers are written after the timebase's sample, and before the next time record.
    fn end_moment(&mut self) {
        if let Some(sample) = self.pending.take() {
            self.profile.add_sample(sample, &self.weights);
            self.weights.fill(0);
        }
    }

    fn sample(&mut self, entry: &Entry<'_>, place: Option<(u64, u64)>) -> Sample {
        let (aspace, pc) = place.unzip();
        let profile = &mut self.profile;
        // A capture knows no threads, so each address space stands in for a process with one.
        let key = (if aspace.is_some() { 0 } else { entry.cpu }, aspace);
        let number = self.threads.len() as u32 + 1;
        let thread = *self.threads.entry(key).or_insert_with(|| {
            let name = match aspace {
                Some(aspace) => format!("aspace {aspace:#x}"),
                None => format!("cpu{}", entry.cpu),
            };
            profile.threads.push(Thread::new(number, number, &name, &name))
        });
        let stack = *self.stacks.entry(pc).or_insert_with(|| {
            let in_kernel = pc.is_some_and(|pc| pc >> 63 == 1);
            let path = if in_kernel { Library::KERNEL } else { Library::UNKNOWN };
            let library = profile.libraries.intern(Library::new(path));
            let name = pc.map_or("[no pc]".into(), |pc| format!("{pc:#x}"));
            let function = profile.functions.push(Function::new(name, library));
            let frame = profile.frames.push(Frame::new(function));
            profile.stacks.push(Stack { caller: None, frame, cut_short: false })
        });
        Sample::new(self.nanoseconds(entry.time.max(0) as u64), entry.cpu, thread, stack)
    }

    fn nanoseconds(&self, ticks: u64) -> u64 {
        let per_second = self.survey.ticks_per_second.unwrap_or(1_000_000_000);
        let since = u128::from(ticks.saturating_sub(self.origin));
        (since * 1_000_000_000 / u128::from(per_second)).try_into().unwrap_or(u64::MAX)
    }

    fn finish(mut self) -> Profile {
        let Self { survey, .. } = self;
        let result = survey.capture.result();
        let duration = self.nanoseconds(survey.runs.iter().map(|run| run.stop).max().unwrap_or(0));
        let facts = &mut self.profile.facts;
        facts.target = match result.config_name.as_str() {
            "" => "all CPUs".into(),
            name => format!("all CPUs ({name})"),
        };
        let arch = [Arch::X64, Arch::Arm64].into_iter().find(|it| it.number() == survey.arch);
        facts.machine = arch.map(Arch::name).unwrap_or_default().into();
        facts.duration = duration;
        facts.complete = survey.full_buffers == 0;
        facts.losses_uncounted = !facts.complete || (survey.undercounted && facts.samples > 0);
        facts.rate = self.counters.first().and_then(|it| Some(Rate::Period(it.rate?.into())));
        for (event, total) in facts.events.iter_mut().zip(self.totals) {
            event.total = Some(total);
        }

        facts.notes = survey.notes().to_vec();
        facts.notes.push(match self.stacks.keys().flatten().next() {
            Some(_) => "A capture has no symbols, stacks or threads: functions are addresses, and \
                        processes are address spaces, numbered as they appear."
                .into(),
            None if self.stacks.is_empty() => "The capture has only totals, and no samples.".into(),
            None => "The samples have no addresses. The flag pc in the spec records them.".into(),
        });
        let gauges: Vec<_> =
            survey.counters.iter().filter(|it| it.gauge).map(Counter::full_name).collect();
        if !gauges.is_empty() {
            let gauges = gauges.join(", ");
            facts.notes.push(format!("Levels do not add up, so only FXT shows {gauges}."));
        }
        self.profile
    }
}
