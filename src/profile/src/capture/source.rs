//! A capture as a source: its ticks, program counters and counts become samples.

use super::maps::SavedMaps;
use super::{owners, Counter, Scan};
use crate::load_map::LoadMap;
use crate::model::{Attribution, Event, Facts, Profile, Rate};
use crate::source::{self, Batch, FileRef, Host, Location, LostStretches, Running, Sample};
use crate::symbolize::Symbolizer;
use perfmon::buffer::Mapping;
use perfmon::gap::{Gap, Kind};
use perfmon::{Arch, Entry, FileError, Record};
use std::collections::HashMap;

pub fn profile(scan: &Scan, map: &LoadMap) -> Result<Profile, FileError> {
    // What the user says of the addresses takes the place of what was saved.
    let saved = if map.is_empty() { SavedMaps::open(scan) } else { Ok(None) };
    let mut source = Source::new(scan, map, saved.as_ref().ok().and_then(Option::as_ref));
    let facts = Facts { events: source.events(), ..Facts::default() };
    let mut symbolizer = Symbolizer::new(Profile::new(facts), 0, source.host());
    let (owned, unnamed) = owners::assign(scan, map)?;
    let mut mappings = Batch::default();
    for owned in owned {
        mappings.push(
            0,
            match owners::is_kernel(owned.address) {
                true => source::Record::KernelMapping(owned.mapping(0, map)),
                false => source::Record::Mapping(
                    owned.mapping(source.host.pid(0, Some(owned.aspace)), map),
                ),
            },
        );
    }
    symbolizer.add(&mappings, &source.host);
    for iteration in 0..scan.capture.result().num_iterations {
        let batch = source.batch(iteration)?;
        symbolizer.add(&batch, source.host());
    }
    symbolizer.finish(source.host());
    let mut gaps = symbolizer.gaps();
    // The map is not the address space's own list, so what it leaves out is no surprise.
    gaps.retain(|gap| map.is_empty() || gap.kind != Kind::Unmapped);
    gaps.extend([unnamed, scan.gaps().to_vec(), source.gaps()].concat());
    gaps.extend(saved.as_ref().err().filter(|_| source.has_addresses).map(|gap| Gap::clone(gap)));
    let mut profile = symbolizer.into_sink();
    source.describe(&mut profile.facts);
    profile.facts.set_gaps(gaps);
    Ok(profile)
}

/// A capture knows no threads, so each address space stands in for a process with one. A sample
/// with no address space belongs to its CPU.
struct AddressSpaces<'a> {
    map: &'a LoadMap,
    /// By CPU, or else by address space. They count from 1.
    pids: HashMap<(u32, Option<u64>), u32>,
    names: Vec<String>,
}

impl AddressSpaces<'_> {
    fn pid(&mut self, cpu: u32, aspace: Option<u64>) -> u32 {
        *self.pids.entry((if aspace.is_some() { 0 } else { cpu }, aspace)).or_insert_with(|| {
            self.names.push(match aspace {
                Some(aspace) => format!("aspace {aspace:#x}"),
                None => format!("cpu{cpu}"),
            });
            self.names.len() as u32
        })
    }
}

impl Host for AddressSpaces<'_> {
    fn mapped_file(
        &self,
        mapping: &Mapping<'_>,
        _: u64,
        _: &mut dyn Iterator<Item = u32>,
    ) -> Option<FileRef> {
        owners::file_of(mapping, self.map)
    }

    fn process(&self, pid: u32, _: u64) -> Result<Option<Running>, String> {
        let threads = vec![(pid, self.names[pid as usize - 1].clone())];
        Ok(Some(Running { threads, ..Running::default() }))
    }
}

struct Source<'a> {
    scan: &'a Scan,
    host: AddressSpaces<'a>,
    /// If there are any, they take the place of `host`.
    saved: Option<&'a SavedMaps>,
    /// The counters that are not gauges, as the profile's events are.
    counters: Vec<&'a Counter>,
    origin: u64,
    /// The positions in the batch of the latest sample, and of the timebase's latest, since the
    /// latest time record. Branches and followers come after their samples, and before the next.
    latest: Option<usize>,
    latest_timebase: Option<usize>,
    totals: Vec<u64>,
    follows: Vec<bool>,
    has_addresses: bool,
}

impl<'a> Source<'a> {
    fn new(scan: &'a Scan, map: &'a LoadMap, saved: Option<&'a SavedMaps>) -> Self {
        let counters: Vec<_> = scan.counters.iter().filter(|counter| !counter.gauge).collect();
        let timed = scan.iterations.iter().filter(|run| run.stop > 0);
        Self {
            scan,
            host: AddressSpaces { map, pids: HashMap::new(), names: Vec::new() },
            saved,
            origin: timed.map(|run| run.start).min().unwrap_or(0),
            latest: None,
            latest_timebase: None,
            totals: vec![0; counters.len()],
            follows: vec![false; counters.len()],
            counters,
            has_addresses: false,
        }
    }

    fn host(&self) -> &dyn Host {
        self.saved.map_or(&self.host, |saved| saved)
    }

    fn pid(&mut self, cpu: u32, aspace: Option<u64>) -> u32 {
        match self.saved {
            Some(_) => SavedMaps::pid(cpu, aspace),
            None => self.host.pid(cpu, aspace),
        }
    }

    fn events(&self) -> Vec<Event> {
        Vec::from_iter(self.counters.iter().map(|counter| {
            let attribution =
                if counter.is_sampled() { Attribution::Sampled } else { Attribution::TotalOnly };
            let unknown_rate = counter.is_sampled() && counter.rate.is_none();
            let unit = if unknown_rate { "samples" } else { &counter.unit };
            Event { scale: counter.scale, ..Event::new(counter.full_name(), unit, attribution) }
        }))
    }

    fn batch(&mut self, iteration: u32) -> Result<Batch<'a>, FileError> {
        let mut batch = Batch::default();
        for cpu in 0..self.scan.capture.result().num_traces {
            (self.latest, self.latest_timebase) = (None, None);
            self.scan.visit(iteration, cpu, |entry| {
                self.add(entry, &mut batch);
                Ok::<_, FileError>(())
            })?;
        }
        if let Some(saved) = self.saved {
            saved.add_to(&mut batch, self.scan, iteration as usize, |it| self.nanoseconds(it));
        }
        batch.sort();
        Ok(batch)
    }

    fn add(&mut self, entry: Entry<'_>, batch: &mut Batch<'_>) {
        let (id, place, count) = match entry.record {
            Record::Time { .. } => return (self.latest, self.latest_timebase) = (None, None),
            Record::Tick { event } => (event, None, None),
            Record::Pc { event, aspace, pc } => (event, Some((aspace, pc)), None),
            Record::Count { event, count } => (event, None, Some(count)),
            Record::LastBranch { aspace, branches, .. } => {
                if let Some(sample) = self.latest {
                    // A tick has no address space of its own.
                    batch.set_process(sample, self.pid(entry.cpu, Some(aspace)));
                    batch.set_branches(sample, branches.iter());
                }
                return;
            }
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
            let (aspace, pc) = place.unzip();
            self.has_addresses |= pc.is_some();
            let pid = self.pid(entry.cpu, aspace);
            let location = pc.map_or(Location::Unknown, Location::Pc);
            let sample = Sample::new(entry.cpu, pid, pid, index as u16, location);
            let mut weights = vec![0; self.counters.len()];
            weights[index] = amount;
            let time = self.nanoseconds(entry.time.max(0) as u64);
            self.latest = Some(batch.push_sample(time, sample, &weights));
            if index == 0 {
                self.latest_timebase = self.latest;
            }
        } else if let Some(sample) = self.latest_timebase.filter(|_| !counter.is_sampled()) {
            batch.add_weight(sample, index, amount);
            self.follows[index] = true;
        }
    }

    fn nanoseconds(&self, ticks: u64) -> u64 {
        let per_second = self.scan.ticks_per_second.unwrap_or(1_000_000_000);
        let since = u128::from(ticks.saturating_sub(self.origin));
        (since * 1_000_000_000 / u128::from(per_second)).try_into().unwrap_or(u64::MAX)
    }

    fn describe(self, facts: &mut Facts) {
        let Self { scan, .. } = self;
        let result = scan.capture.result();
        let duration =
            self.nanoseconds(scan.iterations.iter().map(|run| run.stop).max().unwrap_or(0));
        facts.target = match result.config_name.as_str() {
            "" => "all CPUs".into(),
            name => format!("all CPUs ({name})"),
        };
        let arch = [Arch::X64, Arch::Arm64].into_iter().find(|it| it.number() == scan.arch);
        facts.machine = arch.map(Arch::name).unwrap_or_default().into();
        facts.duration = duration;
        facts.complete = scan.full_buffers == 0;
        facts.losses_uncounted = !facts.complete || (scan.undercounted && facts.samples > 0);
        facts.rate = self.counters.first().and_then(|it| Some(Rate::Period(it.rate?.into())));
        (facts.of_cpus, facts.window) = (true, true);
        for (index, event) in facts.events.iter_mut().enumerate() {
            event.total = Some(self.totals[index]);
            if self.follows[index] {
                event.attribution = Attribution::Follower;
            }
        }
    }

    /// What a capture cannot say as a recording, once all its batches have been read.
    fn gaps(&self) -> Vec<Gap> {
        let lacks = |what| Gap::new(Kind::NotInFormat).subject(what);
        let has_samples = self.counters.iter().any(|counter| counter.is_sampled());
        let what_it_holds = match self.has_addresses {
            true if self.saved.is_some() => lacks("stacks or threads"),
            true if self.host.map.is_empty() => Gap::new(Kind::NoMappings),
            true => lacks("stacks or threads; its processes are address spaces"),
            false if has_samples => lacks("addresses; the flag pc in the spec adds them"),
            false => lacks("samples, and has only totals"),
        };
        let gauges = self.scan.counters.iter().filter(|it| it.gauge);
        let gauges = gauges.map(|it| Gap::new(Kind::LevelLeftOut).event(it.full_name()));
        let saved = self.saved.and_then(SavedMaps::gap);
        let mut lost = LostStretches::default();
        for &(iteration, cpu, last) in self.scan.filled_at.iter().filter(|_| has_samples) {
            let run = self.scan.iterations[iteration as usize];
            lost.kept(cpu, self.nanoseconds(last.max(run.start)));
            lost.lost(cpu, self.nanoseconds(run.stop), 0);
        }
        let lost = lost.gaps(0).filter(|gap| gap.from < gap.to);
        [what_it_holds].into_iter().chain(gauges).chain(saved).chain(lost).collect()
    }
}
