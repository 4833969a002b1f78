//! One function's cost, by source line and by instruction.
//!
//! Every sample of the function goes to one line, and to one instruction if the recording has
//! addresses. So both add up to the function's self cost, whether or not its code is to be had.

mod build;
mod code;
mod loops;
mod skid;
mod sources;
#[cfg(test)]
mod tests;

pub use skid::skid;
pub use sources::{SourceDir, Sources};

use crate::analysis::{Cost, Inlined, Selection, Weight};
use crate::model::{Frame, Function, Id, Profile, Stack};
use code::CodeFinder;
use perfmon::gap::{Gap, Kind};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

/// A function, line by line and instruction by instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Annotation {
    /// The function's name.
    pub name: String,
    /// The path of its library.
    pub library: String,
    /// What fell in it.
    pub own: Cost,
    /// The source files of its lines.
    pub files: Vec<SourceFile>,
    /// Its lines, by file and then by number.
    pub lines: Vec<Line>,
    /// Its instructions, in order of address. Where the code is missing there are only the sampled
    /// ones, and a recording with no addresses has none.
    pub instructions: Vec<Instruction>,
    /// The runs of `instructions` that are contiguous in memory, each with the function that was called.
    pub parts: Vec<(Range<usize>, String)>,
    /// What it lacks, beyond what the recording missed.
    pub gaps: Vec<Gap>,
}

/// A file that code was compiled from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// As the compiler saw it.
    pub path: String,
    /// Where [`Sources`] read it, if it did.
    pub found: Option<PathBuf>,
    checksum: Option<[u8; 16]>,
    /// A time by which it had been compiled, in nanoseconds since 1970.
    built: Option<u64>,
}

/// A source line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Line {
    /// Its place in [`Annotation::files`]. One line with none has all code of unknown origin.
    pub file: Option<usize>,
    /// Its number; 0 if unknown.
    pub line: u32,
    /// The function that it is a line of, which may be an inlined one.
    pub function: String,
    /// What it says, once [`Sources::add_to`] has found that.
    pub text: Option<String>,
    /// What fell in it.
    pub own: Cost,
    /// The stacks whose samples those are.
    pub stacks: Vec<Id<Stack>>,
}

/// A machine instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// Its link address, as objdump gives it. Generated code and the kernel's have the one it ran at.
    pub address: u64,
    /// Its disassembly, with the name of its target. Empty if the code is missing.
    pub text: String,
    /// Its place in [`Annotation::lines`].
    pub line: usize,
    /// The inlined functions that it came from, outermost first.
    pub inlined: Vec<String>,
    /// A character for each loop that it is in, outermost first: `┌` where a run of the loop's
    /// instructions begins, `└` where one ends, `─` for a run of one, and otherwise `│`.
    pub loops: String,
    /// What fell in it.
    pub own: Cost,
    /// The stacks whose samples those are.
    pub stacks: Vec<Id<Stack>>,
}

impl Annotation {
    /// The share of the function's `weight` that `cost` has, unless there is none.
    pub fn share(&self, cost: &Cost, weight: Weight) -> Option<f64> {
        let whole = Some(self.own.of(weight)).filter(|&whole| whole > 0)?;
        Some(cost.of(weight) as f64 / whole as f64)
    }

    /// The runs of instructions around the heavier ones, heaviest first, each with its weight.
    pub fn hot_runs(&self, weight: Weight) -> Vec<(Range<usize>, u64)> {
        /// How many instructions are shown on each side, among which a sample's cause usually is.
        const CONTEXT: usize = 5;
        /// An instruction counts as heavy with one part in so many of the heaviest one's weight.
        const PARTS: u64 = 20;

        let of = |index: usize| self.instructions[index].own.of(weight);
        let least = ((0..self.instructions.len()).map(of).max().unwrap_or(0) / PARTS).max(1);
        let mut runs = Vec::<Range<usize>>::new();
        for (part, _) in &self.parts {
            for index in part.clone().filter(|&index| of(index) >= least) {
                let start = index.saturating_sub(CONTEXT).max(part.start);
                let end = (index + CONTEXT + 1).min(part.end);
                match runs.last_mut().filter(|run| run.end >= start && run.start >= part.start) {
                    Some(run) => run.end = end,
                    None => runs.push(start..end),
                }
            }
        }
        let weighed = runs.into_iter().map(|run| (run.clone(), run.map(of).sum()));
        let mut weighed = Vec::from_iter(weighed);
        weighed.sort_by_key(|&(_, sum)| Reverse(sum));
        weighed
    }
}

/// Annotates the functions of a [`Selection`].
pub struct Annotator<'a> {
    selection: &'a Selection<'a>,
    /// The sampled stacks, by the innermost function that was really called.
    by_function: BTreeMap<Id<Function>, Vec<Id<Stack>>>,
    code: CodeFinder<'a>,
    has_standard_lines: bool,
}

impl<'a> Annotator<'a> {
    /// One that uses only what the recording holds.
    pub fn new(selection: &'a Selection<'a>) -> Self {
        let (profile, mut by_function) = (selection.profile(), BTreeMap::<_, Vec<_>>::new());
        for (stack, _) in profile.stacks.iter().filter(|it| selection.by_stack().has(it.0.index()))
        {
            let called = sampled_frames(profile, stack).last().expect("a stack has a frame");
            by_function.entry(called.function).or_default().push(stack);
        }
        Self { selection, by_function, code: CodeFinder::new(profile), has_standard_lines: false }
    }

    /// Takes code and lines that the recording lacks from this machine's files, where their build
    /// ids are right. Debug files are also looked for in `debug_dirs`.
    pub fn with_local_files(mut self, debug_dirs: &'a [PathBuf]) -> Self {
        self.code.debug_dirs = Some(debug_dirs);
        self
    }

    /// Gives a standard library's inlined code its own lines, and not the line that used it.
    pub fn with_standard_lines(self, has_standard_lines: bool) -> Self {
        Self { has_standard_lines, ..self }
    }

    /// The functions that have some self `weight`, heaviest first.
    pub fn functions(&self, weight: Weight) -> Vec<Id<Function>> {
        let sums = self.by_function.iter().map(|(&id, stacks)| (id, self.sum(stacks, weight)));
        let mut sums = Vec::from_iter(sums.filter(|&(_, sum)| sum > 0));
        sums.sort_by_key(|&(_, sum)| Reverse(sum));
        sums.into_iter().map(|(id, _)| id).collect()
    }

    /// The calls of `function`, with all that was inlined into it.
    pub fn annotate(&self, function: Id<Function>) -> Annotation {
        build::annotation(self, function, self.called(function), Inlined::InCaller)
    }

    /// The function called `name`; of several in different libraries, that with the most `weight`.
    /// With [`Inlined::Apart`], or if no sample is in a call of it, its inlined copies are included.
    pub fn annotate_named(
        &self,
        name: &str,
        weight: Weight,
        inlined: Inlined,
    ) -> Option<Annotation> {
        let profile = self.selection.profile();
        let named = |name: String| profile.functions.iter().filter(move |(_, it)| it.name == name);
        let with_copies = |function| {
            let has_it =
                |&it: &Id<Stack>| sampled_frames(profile, it).any(|it| it.function == function);
            Vec::from_iter(self.by_function.values().flatten().copied().filter(has_it))
        };
        let mut found = Vec::from_iter(named(name.into()).map(|(id, _)| (id, with_copies(id))));
        let is_called = |id| inlined == Inlined::InCaller && !self.called(id).is_empty();
        found.sort_by_cached_key(|(id, stacks)| {
            let stacks = if is_called(*id) { self.called(*id) } else { stacks };
            Reverse((is_called(*id), self.sum(stacks, weight)))
        });
        let ((function, stacks), others) = found.split_first()?;
        let mut annotation = match is_called(*function) {
            true => self.annotate(*function),
            false => build::annotation(self, *function, stacks, Inlined::Apart),
        };

        let samples = |stacks: &[Id<Stack>]| self.sum(stacks, Weight::Samples);
        let own = annotation.own.of(Weight::Samples);
        let mut elsewhere = |amount: u64, place: String| {
            let gap = Gap::new(Kind::CodeElsewhere).amount(amount, "samples").of(own + amount);
            annotation.gaps.extend((amount > 0).then(|| gap.cause(place)));
        };
        elsewhere(samples(stacks) - own, "its inlined copies; --inline includes those".into());
        for (other, stacks) in others {
            let library = profile.libraries[profile.functions[*other].library].name();
            elsewhere(samples(stacks), format!("its namesake in {library}; --library chooses"));
        }
        for (cold, part) in
            named(format!("{name}.cold")).chain(named(format!("{name} [clone .cold]")))
        {
            elsewhere(samples(self.called(cold)), format!("its rarely used part, `{}`", part.name));
        }
        Some(annotation)
    }

    fn called(&self, function: Id<Function>) -> &[Id<Stack>] {
        self.by_function.get(&function).map_or(&[], Vec::as_slice)
    }

    fn sum(&self, stacks: &[Id<Stack>], weight: Weight) -> u64 {
        let of = |stack: &Id<Stack>| self.selection.by_stack().row(stack.index())[weight.column()];
        stacks.iter().map(of).fold(0, u64::saturating_add)
    }
}

/// The frames at the sampled instruction of `stack`, from the innermost to the one that was called.
fn sampled_frames(profile: &Profile, stack: Id<Stack>) -> impl Iterator<Item = &Frame> {
    let mut is_inlined = true;
    let frames = profile.frames_of(stack).map(|frame| &profile.frames[frame]);
    frames.take_while(move |frame| std::mem::replace(&mut is_inlined, frame.inlined))
}
