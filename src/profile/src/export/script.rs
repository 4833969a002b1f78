//! Every sample as the text of `perf script`, which many tools and scripts read.

use super::remarks;
use crate::analysis::{amount, Weight, CUT_SHORT};
use crate::model::{Frame, FrameKind, Library, Profile, Sample};
use perfmon::text::for_terminal;
use std::io::{self, Write};
use std::iter::once;

/// A part of a sample's text. They are printed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScriptField {
    /// The thread's name.
    Comm,
    /// The process's id.
    Pid,
    /// The thread's id.
    Tid,
    /// The CPU.
    Cpu,
    /// The time in seconds.
    Time,
    /// How much of the event the sample stands for.
    Period,
    /// The event's name.
    Event,
    /// Each frame's address: in a file, its offset there.
    Ip,
    /// Each frame's function.
    Sym,
    /// Each frame's library.
    Dso,
    /// Each frame's source file and line.
    Srcline,
}

/// What [`script`] prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScriptOptions {
    /// The parts of each sample.
    pub fields: Vec<ScriptField>,
    /// Only the samples that have some of this, with that as their period. Otherwise every sample,
    /// under the event that took it.
    pub weight: Option<Weight>,
    /// Whether to begin with the summary and the caveats, as comments.
    pub header: bool,
    /// Whether times have nine decimals, and not six.
    pub nanoseconds: bool,
    /// Whether each sample is one line, with no callers.
    pub hide_callers: bool,
    /// The most frames of a stack.
    pub max_stack: usize,
}

impl ScriptOptions {
    /// perf's defaults. A time or a CPU that `profile` does not know is left out.
    pub fn new(profile: &Profile) -> Self {
        use ScriptField::*;
        let mut fields = vec![Comm, Tid, Period, Event, Ip, Sym, Dso];
        fields.extend(profile.facts.knows_cpus().then_some(Cpu));
        fields.extend((!profile.facts.untimed).then_some(Time));
        Self {
            fields,
            weight: None,
            header: false,
            nanoseconds: false,
            hide_callers: false,
            max_stack: usize::MAX,
        }
    }

    fn has(&self, field: ScriptField) -> bool {
        self.fields.contains(&field)
    }
}

/// Writes the samples in order of time: a line for each, then a line for each frame, innermost first.
pub fn script(profile: &Profile, options: &ScriptOptions, mut out: impl Write) -> io::Result<()> {
    if options.header {
        remarks(profile).iter().try_for_each(|remark| writeln!(out, "# {remark}"))?;
    }
    let mut samples = Vec::from_iter(profile.samples());
    samples.sort_by_key(|(sample, _)| sample.time);
    let mut text = Text { profile, options, frames: vec![None; profile.frames.len()] };
    for (sample, weights) in samples {
        let weight = options.weight.unwrap_or(Weight::Event(sample.event.into()));
        let period = amount(sample, weights, weight);
        if period > 0 || options.weight.is_none() {
            text.write_heading(sample, weight, period, &mut out)?;
            text.write_stack(sample, &mut out)?;
        }
    }
    Ok(())
}

struct Text<'a> {
    profile: &'a Profile,
    options: &'a ScriptOptions,
    /// Those that have been needed.
    frames: Vec<Option<String>>,
}

impl Text<'_> {
    fn write_heading(
        &self,
        sample: &Sample,
        weight: Weight,
        period: u64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Self { profile, options, .. } = self;
        let thread = &profile.threads[sample.thread];
        if options.has(ScriptField::Comm) {
            let width = if options.hide_callers { 16 } else { 0 };
            write!(out, "{:>width$} ", command(&thread.name))?;
        }
        // perf has -1 for a thread that has been reaped.
        let (pid, tid) = (thread.pid as i32, thread.tid as i32);
        match (options.has(ScriptField::Pid), options.has(ScriptField::Tid)) {
            (true, true) => write!(out, "{pid:5}/{tid:<5} ")?,
            (true, false) => write!(out, "{pid:5} ")?,
            (false, true) => write!(out, "{tid:5} ")?,
            (false, false) => {}
        }
        if options.has(ScriptField::Cpu) {
            write!(out, "[{:03}] ", sample.cpu)?;
        }
        if options.has(ScriptField::Time) {
            let time = profile.facts.clock_origin.saturating_add(sample.time);
            let (seconds, rest) = (time / 1_000_000_000, time % 1_000_000_000);
            match options.nanoseconds {
                true => write!(out, "{seconds:5}.{rest:09}: ")?,
                false => write!(out, "{seconds:5}.{:06}: ", rest / 1000)?,
            }
        }
        if options.has(ScriptField::Period) {
            write!(out, "{period:10} ")?;
        }
        if options.has(ScriptField::Event) {
            let event = if let Weight::Event(event) = weight { event } else { 0 };
            // Readers end the name at a space.
            write!(out, "{}: ", for_terminal(&profile.facts.events[event].name).replace(' ', "_"))?;
        }
        Ok(())
    }

    fn write_stack(&mut self, sample: &Sample, out: &mut impl Write) -> io::Result<()> {
        use ScriptField::*;
        let Self { profile, options, .. } = *self;
        if ![Ip, Sym, Dso, Srcline].iter().any(|&field| options.has(field)) {
            return writeln!(out);
        }
        let (pid, mut frames) =
            (profile.threads[sample.thread].pid, profile.frames_of(sample.stack));
        if options.hide_callers {
            let called = frames.map(|id| &profile.frames[id]).find(|frame| !frame.inlined);
            return writeln!(out, " {}", called.map(|it| self.frame(it, pid)).unwrap_or_default());
        }
        writeln!(out)?;
        for id in frames.by_ref().take(options.max_stack) {
            let frame = &profile.frames[id];
            // The text of generated code names its process.
            if self.frames[id.index()].is_none() || frame.kind == FrameKind::Generated {
                self.frames[id.index()] = Some(self.frame(frame, pid));
            }
            writeln!(out, "\t{}", self.frames[id.index()].as_deref().unwrap_or_default())?;
        }
        if profile.stacks[sample.stack].cut_short && frames.next().is_none() {
            writeln!(out, "\t{}", self.columns(0, CUT_SHORT, Library::UNKNOWN))?;
        }
        writeln!(out)
    }

    fn frame(&self, frame: &Frame, pid: u32) -> String {
        let function = &self.profile.functions[frame.function];
        let library = &self.profile.libraries[function.library];
        let address = frame.address.unwrap_or(0);
        // Readers take a last `+0x...` for an offset in the function, and remove it.
        let start = function.name.rsplit_once("+0x").map(|(_, hex)| u64::from_str_radix(hex, 16));
        let name = match start {
            Some(Ok(start)) => {
                let offset = library.link_address(address).unwrap_or(address).saturating_sub(start);
                format!("{}+{offset:#x}", function.name)
            }
            _ => function.name.clone(),
        };
        // They know each sort of code by perf's name for its file.
        let file = match frame.kind {
            _ if frame.inlined => "inlined".into(),
            FrameKind::Generated => format!("/tmp/perf-{pid}.map"),
            _ if library.is_kernel() => "[kernel.kallsyms]".into(),
            _ => library.path.clone(),
        };
        let source = self.options.has(ScriptField::Srcline).then(|| {
            let path = frame.file.map_or("??", |file| &self.profile.files[file]);
            format!("\n  {}:{}", for_terminal(path), frame.line)
        });
        once(self.columns(address, &name, &file)).chain(source).collect()
    }

    fn columns(&self, address: u64, name: &str, file: &str) -> String {
        let columns = [
            (ScriptField::Ip, format!("{address:16x}")),
            (ScriptField::Sym, for_terminal(name).into()),
            (ScriptField::Dso, format!("({})", for_terminal(file))),
        ];
        let shown = columns.into_iter().filter(|(field, _)| self.options.has(*field));
        Vec::from_iter(shown.map(|(_, text)| text)).join(" ")
    }
}

/// A sample's line must not look like a comment, or like a frame.
fn command(name: &str) -> String {
    match for_terminal(name).trim() {
        "" => "[no name]".into(),
        name if name.starts_with('#') => format!("\\{name}"),
        name => name.into(),
    }
}
