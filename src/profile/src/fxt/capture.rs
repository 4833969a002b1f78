//! A capture's tracks, as upstream's trace provider made them.

use super::writer::{Number, Track, Writer};
use super::Intervals;
use crate::capture::{Counter, Iteration, Scan};
use perfmon::buffer::Branches;
use perfmon::{Entry, Group, Record};
use std::io::{self, Write};

/// Writes the capture as FXT, in small pieces: `out` should be buffered.
pub fn write_capture(scan: &Scan, out: impl Write) -> io::Result<()> {
    let ticks_per_second = scan.ticks_per_second.unwrap_or(1_000_000_000);
    let mut writer = Writer::new(out, ticks_per_second)?;
    let start = scan.iterations.first().map_or(0, |run| run.start);
    scan.notes().iter().try_for_each(|note| writer.note(start, note))?;

    // An event goes by its name alone, unless two groups have that name.
    let names = Vec::from_iter(scan.counters.iter().map(|counter| {
        match scan.counters.iter().filter(|other| other.name == counter.name).count() {
            1 => counter.name.clone(),
            _ => counter.full_name(),
        }
    }));
    for (iteration, &run) in (0..).zip(&scan.iterations) {
        for cpu in 0..scan.capture.result().num_traces {
            let mut series =
                Vec::from_iter(scan.counters.iter().zip(&names).map(|(counter, name)| {
                    let mut track = Track::on_cpu(name, cpu);
                    track.thread = track.thread.filter(|_| counter.group != Group::Misc.name());
                    let ticks_per_second = ticks_per_second as f64;
                    Series { counter, track, run, ticks_per_second, seen: Seen::Nothing }
                }));
            scan.visit(iteration, cpu, |entry| {
                let (event, reading) = match entry.record {
                    Record::Tick { event } => (event, Reading::Sample(None)),
                    Record::Pc { event, aspace, pc } => {
                        (event, Reading::Sample(Some((aspace, pc))))
                    }
                    Record::Count { event, count } => (event, Reading::Count(count)),
                    Record::Value { event, value } => (event, Reading::Value(value)),
                    Record::LastBranch { aspace, branches, .. } => {
                        return writer.last_branches(cpu, &blob(&entry, aspace, branches));
                    }
                    _ => return Ok(()),
                };
                scan.position(event).map_or(Ok(()), |index| {
                    series[index].add(&mut writer, entry.time.max(0) as u64, reading)
                })
            })?;
            series.iter().try_for_each(|series| series.finish(&mut writer))?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Reading {
    /// With its address space and program counter, if it has them.
    Sample(Option<(u64, u64)>),
    Count(u64),
    Value(u64),
}

/// One event's records in one buffer.
struct Series<'a> {
    counter: &'a Counter,
    track: Track<'a>,
    run: Iteration,
    ticks_per_second: f64,
    seen: Seen,
}

enum Seen {
    Nothing,
    /// It is held back, because a record that stays alone is a tally.
    One(u64, Reading),
    Several(Intervals),
}

impl Series<'_> {
    fn add(&mut self, out: &mut Writer<impl Write>, time: u64, reading: Reading) -> io::Result<()> {
        let mut intervals = match self.seen {
            Seen::Nothing => {
                self.seen = Seen::One(time, reading);
                return Ok(());
            }
            Seen::One(first_time, first) => {
                let mut intervals = Intervals::default();
                self.write(out, &mut intervals, first_time, first)?;
                intervals
            }
            Seen::Several(intervals) => intervals,
        };
        self.write(out, &mut intervals, time, reading)?;
        self.seen = Seen::Several(intervals);
        Ok(())
    }

    /// Writes `reading` at the start of the interval that it ends. The first interval has no rate,
    /// since the moment at which the counters started is not known well enough.
    fn write(
        &self,
        out: &mut Writer<impl Write>,
        intervals: &mut Intervals,
        time: u64,
        reading: Reading,
    ) -> io::Result<()> {
        let Counter { rate, scale, .. } = *self.counter;
        let start = intervals.start.unwrap_or(self.run.start);
        let (key, amount) = match (reading, rate) {
            (Reading::Sample(_), Some(rate)) => ("rate", f64::from(rate) * scale),
            (Reading::Sample(_), None) => ("samples/s", 1.0),
            // More than a sample's worth is left over if samples were skipped, at unknown times.
            (Reading::Count(count), Some(rate)) if count > rate.into() => return Ok(()),
            (Reading::Count(count), _) => ("rate", count as f64 * scale),
            (Reading::Value(value), _) => {
                intervals.start = Some(time);
                return out.counter(self.track, start, &[("value", Number::scaled(value, scale))]);
            }
        };
        let per_second = |(_, per_tick)| (key, Number::Real(per_tick * self.ticks_per_second));
        let per_second = intervals.add(time, amount).map(per_second);
        match (per_second, reading) {
            (_, Reading::Sample(Some((aspace, pc)))) => {
                let place = [("aspace", Number::Whole(aspace)), ("pc", Number::Whole(pc))];
                out.counter(self.track, start, &Vec::from_iter(per_second.into_iter().chain(place)))
            }
            (Some(per_second), _) => out.counter(self.track, start, &[per_second]),
            (None, _) => Ok(()),
        }
    }

    fn finish(&self, out: &mut Writer<impl Write>) -> io::Result<()> {
        let Seen::One(time, reading) = self.seen else { return Ok(()) };
        let scaled = |raw| Number::scaled(raw, self.counter.scale);
        match reading {
            Reading::Count(count) => {
                out.counter(self.track, self.run.start, &[("count", scaled(0))])?;
                out.counter(self.track, time, &[("count", scaled(count))])
            }
            Reading::Value(value) => out.counter(self.track, time, &[("value", scaled(value))]),
            Reading::Sample(_) => self.write(out, &mut Intervals::default(), time, reading),
        }
    }
}

/// The payload of a last-branch blob. Its readers expect the misprediction in bit 16.
fn blob(entry: &Entry<'_>, aspace: u64, branches: Branches<'_>) -> Vec<u64> {
    let first = u64::from(entry.cpu as u16) | (branches.iter().len() as u64) << 16;
    let branches = branches.iter().flat_map(|branch| {
        [branch.from, branch.to, u64::from(branch.cycles) | u64::from(branch.mispredicted) << 16]
    });
    [first, entry.time as u64, aspace].into_iter().chain(branches).collect()
}
