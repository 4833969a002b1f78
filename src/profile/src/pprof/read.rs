//! A pprof profile as a recording.

use super::code::Code;
use super::decode::Decoded;
use super::events::Layout;
use super::{proto, stamp, ReadError};
use crate::model::{Facts, Id, Profile, Sample, State, Thread};
use perfmon::gap::{Gap, Kind};
use std::collections::HashMap;
use std::io::Read;

/// The address of the two false frames in which `ffx profiler` names a thread and its process.
const FFX_FALSE_FRAME: u64 = 0xdead_beef;
/// Later comments are not looked at.
const MAX_COMMENTS: usize = 1000;

/// Reads a profile, gzipped or not. What it cannot say, such as times and losses, is unknown:
/// see [`Facts::untimed`] and [`Facts::losses_uncounted`].
pub fn read(input: impl Read) -> Result<Profile, ReadError> {
    let decoded = Decoded::read(input)?;
    let comments = decoded.tables.comment.iter().take(MAX_COMMENTS);
    let comments: Vec<_> = comments.map(|&it| decoded.text(it)).collect::<Result<_, _>>()?;
    let is_ours = comments.iter().any(|comment| comment.starts_with("timebase: "));

    let mut stamps = comments.iter().filter_map(|comment| stamp::facts(comment));
    if let (Some(facts), None) = (stamps.next(), stamps.next()) {
        if let Some(profile) = read_stamped(&decoded, facts)? {
            return Ok(profile);
        }
    }
    let layout = Layout::new(&decoded)?;
    let mut facts = bare_facts(&decoded, &layout)?;
    for caveat in comments.iter().filter_map(|it| it.strip_prefix("caveat: ")).filter(|_| is_ours) {
        facts.notes.push(caveat.into());
    }
    add_samples(&decoded, &layout, facts, is_ours)
}

/// Our own export, unless its samples are no longer those of `stamped`, as after `pprof -focus`.
fn read_stamped(decoded: &Decoded, stamped: Facts) -> Result<Option<Profile>, ReadError> {
    let mut layout = Layout::new(decoded)?;
    if !layout.adopt(decoded, &stamped.events) {
        return Ok(None);
    }
    let mut facts =
        Facts { samples: 0, cut_short: 0, charged: Vec::new(), untimed: true, ..stamped.clone() };
    if !stamped.untimed {
        facts.add_gap(Gap::new(Kind::NotInFormat).subject("when each sample was taken"));
    }
    let profile = add_samples(decoded, &layout, facts, true)?;
    let is_whole =
        (profile.facts.samples, &profile.facts.charged) == (stamped.samples, &stamped.charged);
    Ok(is_whole.then_some(profile))
}

fn bare_facts(decoded: &Decoded, layout: &Layout) -> Result<Facts, ReadError> {
    let tables = &decoded.tables;
    // By pprof's convention, the first mapping is the program.
    let program = tables.mapping.first().map(|it| decoded.text(it.filename)).transpose()?;
    let mut facts = Facts {
        target: program.filter(|it| !it.is_empty()).map_or("a pprof profile".into(), Into::into),
        started: tables.time_nanos.try_into().unwrap_or(0),
        duration: tables.duration_nanos.try_into().unwrap_or(0),
        events: layout.events.clone(),
        rate: layout.rate,
        complete: true,
        untimed: true,
        losses_uncounted: true,
        ..Facts::default()
    };
    let unknown = "times, CPUs, lost samples or stacks that were cut short";
    facts.add_gap(Gap::new(Kind::NotInFormat).subject(unknown));
    if !layout.has_counts() {
        facts.add_gap(Gap::new(Kind::SamplesUncounted));
    }
    Ok(facts)
}

fn add_samples(
    decoded: &Decoded,
    layout: &Layout,
    facts: Facts,
    marks_inlined: bool,
) -> Result<Profile, ReadError> {
    let wall = facts.wall_events();
    let mut profile = Profile::new(facts);
    let mut code = Code::new(decoded, marks_inlined, &mut profile)?;
    let mut threads: HashMap<ThreadKey, Id<Thread>> = HashMap::new();
    let (mut weights, mut sums) = (Vec::new(), vec![0u64; layout.events.len() + 1]);
    for sample in decoded.samples() {
        let mut sample = sample?;
        let count = layout.weigh(&sample.value, &mut weights)?;
        for (sum, &amount) in sums.iter_mut().zip(weights.iter().chain([&count])) {
            *sum = sum.checked_add(amount).ok_or(ReadError::Malformed("sums past 2^64"))?;
        }
        if count == 0 && weights.iter().all(|&weight| weight == 0) {
            continue;
        }
        let key = ThreadKey::take_from(&mut sample, decoded, &code)?;
        let thread = match threads.get(&key) {
            Some(&thread) => thread,
            None => {
                let thread = profile.threads.intern(key.thread(&mut code)?);
                *threads.entry(key).or_insert(thread)
            }
        };
        let stack = code.stack(&sample.location_id, &mut profile)?;
        let mut sample = Sample { count, ..Sample::new(0, 0, thread, stack) };
        if let Some(wall) = wall.filter(|_| count == 0) {
            let function = profile.frames[profile.stacks[stack].frame].function;
            sample.state =
                State::of_frame_name(&profile.functions[function].name).unwrap_or_default();
            sample.event = wall.wall_time as u16;
        }
        profile.add_sample(sample, &weights);
    }
    Ok(profile)
}

/// What a sample says of its thread. Text is a place in the string table, where 0 is empty.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct ThreadKey {
    thread: Named,
    process: Named,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Named {
    name: i64,
    /// The name of a false frame, such as `thread: NAME (tid: 7)` or `tid: 7`.
    false_frame: i64,
    id: i64,
    id_as_text: i64,
}

impl ThreadKey {
    /// Reads `sample`'s labels, and takes the false frames off its stack.
    fn take_from(
        sample: &mut proto::Sample,
        decoded: &Decoded,
        code: &Code,
    ) -> Result<Self, ReadError> {
        let mut key = Self::default();
        for label in &sample.label {
            let is = |name| decoded.is(label.key, name);
            if is("thread") {
                key.thread.name = label.str;
            } else if is("process") {
                key.process.name = label.str;
            } else if is("tid") {
                (key.thread.id, key.thread.id_as_text) = (label.num, label.str);
            } else if is("pid") {
                (key.process.id, key.process.id_as_text) = (label.num, label.str);
            }
        }
        if let [.., thread, process] = sample.location_id[..] {
            let (thread, process) = (code.location(thread)?, code.location(process)?);
            if [thread.0.address, process.0.address] == [FFX_FALSE_FRAME; 2] {
                key.thread.false_frame = thread.1.unwrap_or(0);
                key.process.false_frame = process.1.unwrap_or(0);
                sample.location_id.truncate(sample.location_id.len() - 2);
            }
        }
        Ok(key)
    }

    fn thread(self, code: &mut Code) -> Result<Thread, ReadError> {
        let (name, tid) = self.thread.resolve("thread: ", " (tid: ", code)?;
        let (process, pid) = self.process.resolve("process: ", " (pid: ", code)?;
        Ok(Thread::new(pid, tid, name, process))
    }
}

impl Named {
    /// The name and the id. In a false frame, the name is between `start` and `end`.
    fn resolve(self, start: &str, end: &str, code: &mut Code) -> Result<(String, u32), ReadError> {
        let (mut name, frame) = (code.text(self.name)?, code.text(self.false_frame)?);
        let in_frame = frame.strip_prefix(start).and_then(|rest| rest.rsplit_once(end));
        let id = code.text(self.id_as_text)?.parse().unwrap_or(self.id as u64);
        if name.is_empty() {
            name = in_frame.map_or(Thread::UNKNOWN, |(name, _)| name).into();
        }
        // Fuchsia's ids have 64 bits. One that does not fit stays whole in the name.
        if id > u32::MAX.into() {
            name = format!("{name} #{id}");
        }
        Ok((name, id as u32))
    }
}
