//! Lays a function's samples over its code.

use super::code::Listings;
use super::{loops, sampled_frames, Annotation, Annotator, Instruction, Line, SourceFile};
use crate::analysis::{Cost, Counts, Inlined, Weight};
use crate::disassemble::{decode, Decoded, Flow, Printer};
use crate::elf::demangled;
use crate::model::{
    is_standard_source, FrameKind, Function, Id, Listing, ListingKind, Stack, MAX_DEPTH,
};
use crate::unwind::Arch;
use perfmon::gap::{Gap, Kind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// The most code that is disassembled for one function, over all of its parts.
const MAX_BYTES: usize = 4 << 20;
const TOO_LARGE: &str = "it is larger than 4 MiB";

/// A function that an instruction is in, and the line there.
#[derive(Clone, Copy)]
struct Source<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: u32,
}

/// The stacks that were sampled at each address.
type Samples = BTreeMap<u64, Vec<Id<Stack>>>;

/// Code that is contiguous in memory or, with no listing, one function's sampled addresses.
#[derive(Default)]
struct Part {
    listing: Option<Rc<Listing>>,
    samples: Samples,
}

struct Builder<'a> {
    annotator: &'a Annotator<'a>,
    name: &'a str,
    zero: Cost,
    /// A time by which the code in hand had been compiled.
    built: Option<u64>,
    files: Vec<SourceFile>,
    file_numbers: FxHashMap<String, usize>,
    lines: Vec<Line>,
    line_numbers: FxHashMap<(Option<usize>, u32), usize>,
    instructions: Vec<Instruction>,
}

/// The annotation of `function`, which has the samples of `stacks`. With [`Inlined::Apart`] it has
/// only the instructions that came from `function`, wherever they are.
pub(super) fn annotation(
    annotator: &Annotator<'_>,
    function: Id<Function>,
    stacks: &[Id<Stack>],
    inlined: Inlined,
) -> Annotation {
    let (selection, profile) = (annotator.selection, annotator.selection.profile());
    let Function { name, library } = &profile.functions[function];
    let sums = |groups: &mut dyn ExactSizeIterator<Item = &[Id<Stack>]>| {
        let count = groups.len();
        let moves =
            groups.enumerate().flat_map(|(to, it)| it.iter().map(move |it| (it.index(), to)));
        let table = Arc::new(selection.by_stack().gather(count, moves));
        (0..count).map(move |row| Cost::row(&table, row))
    };
    let own = sums(&mut [stacks].into_iter()).next().expect("one group has one sum");
    let zero = Cost::row(&Arc::new(Counts::new(1, selection.by_stack().width())), 0);
    let mut builder = Builder {
        annotator,
        name,
        zero,
        built: None,
        files: Vec::new(),
        file_numbers: FxHashMap::default(),
        lines: Vec::new(),
        line_numbers: FxHashMap::default(),
        instructions: Vec::new(),
    };

    let (found, missing) = builder.divide(stacks);
    let lacks = |(cause, stacks): (_, Vec<_>)| {
        let gap = Gap::new(Kind::NoCode).amount(annotator.sum(&stacks, Weight::Samples), "samples");
        gap.of(own.of(Weight::Samples)).cause(cause)
    };
    let mut gaps = Vec::from_iter(missing.into_iter().map(lacks));
    let has = |kind| found.values().flat_map(|part| &part.listing).any(|it| it.kind == kind);
    gaps.extend(has(ListingKind::FromMemory).then(|| Gap::new(Kind::CodeFromMemory)));
    gaps.extend(has(ListingKind::Excerpt).then(|| Gap::new(Kind::CodeExcerpts)));
    let mut parts = Vec::new();
    for ((_, called, _), part) in found {
        let start = builder.instructions.len();
        builder.add_part(called, part, inlined);
        parts.push((start..builder.instructions.len(), profile.functions[called].name.clone()));
    }
    parts.retain(|(range, _): &(Range<usize>, _)| !range.is_empty());

    let Builder { files, lines, mut instructions, .. } = builder;
    let mut lines = Vec::from_iter(lines.into_iter().enumerate());
    lines.sort_by_key(|(_, line)| (line.file.unwrap_or(usize::MAX), line.line));
    let mut places = vec![0; lines.len()];
    lines.iter().enumerate().for_each(|(place, (number, _))| places[*number] = place);
    let mut lines = Vec::from_iter(lines.into_iter().map(|(_, line)| line));
    let costs = sums(&mut lines.iter().map(|it| &it.stacks[..]));
    lines.iter_mut().zip(costs).for_each(|(line, own)| line.own = own);
    let costs = sums(&mut instructions.iter().map(|it| &it.stacks[..]));
    for (instruction, own) in instructions.iter_mut().zip(costs) {
        (instruction.own, instruction.line) = (own, places[instruction.line]);
    }
    let (name, library) = (name.clone(), profile.libraries[*library].path.clone());
    Annotation { name, library, own, files, lines, instructions, parts, gaps }
}

/// By where each begins, the function that was called, and which listing it has.
type Parts = BTreeMap<(u64, Id<Function>, Option<*const Listing>), Part>;

impl<'a> Builder<'a> {
    /// Sorts `stacks` into parts. Also gives those whose code is missing, by cause.
    fn divide(&mut self, stacks: &[Id<Stack>]) -> (Parts, BTreeMap<&'static str, Vec<Id<Stack>>>) {
        let profile = self.annotator.selection.profile();
        let (mut parts, mut missing) = (Parts::new(), BTreeMap::<_, Vec<_>>::new());
        let (mut listings, mut found, mut bytes) = (Listings::default(), FxHashMap::default(), 0);
        for &stack in stacks {
            let called = sampled_frames(profile, stack).last().expect("a stack has a frame");
            let library = profile.functions[called.function].library;
            let Some(address) = called.address else {
                missing.entry("the recording has no addresses for them").or_default().push(stack);
                self.built = self.built_without_listing(stack);
                let line = self.line_of(&self.sampled_sources(stack));
                self.lines[line].stacks.push(stack);
                continue;
            };
            let find = || match bytes {
                ..=MAX_BYTES => self.annotator.code.find(called, address, &mut listings),
                _ => Err(TOO_LARGE),
            };
            let (key, listing, address) =
                match found.entry((called.function, address)).or_insert_with(find) {
                    Ok((start, listing)) => {
                        let key = (listing.address, called.function, Some(Rc::as_ptr(listing)));
                        bytes += if parts.contains_key(&key) { 0 } else { listing.bytes.len() };
                        (key, Some(listing.clone()), listing.address + (address - *start))
                    }
                    Err(cause) => {
                        missing.entry(*cause).or_default().push(stack);
                        let address =
                            profile.libraries[library].link_address(address).unwrap_or(address);
                        ((u64::MAX, called.function, None), None, address)
                    }
                };
            let part = parts.entry(key).or_insert(Part { listing, ..Part::default() });
            part.samples.entry(address).or_default().push(stack);
        }
        (parts, missing)
    }

    /// A script was read before it ran, and a program's source before its file was written.
    fn built_without_listing(&self, stack: Id<Stack>) -> Option<u64> {
        let profile = self.annotator.selection.profile();
        let frame = &profile.frames[profile.stacks[stack].frame];
        match frame.kind {
            FrameKind::Generated => Some(profile.facts.started).filter(|&time| time > 0),
            _ => self.annotator.code.built(profile.functions[frame.function].library),
        }
    }

    fn add_part(
        &mut self,
        called: Id<Function>,
        Part { listing, samples }: Part,
        inlined: Inlined,
    ) {
        let first = samples.values().flatten().next().copied();
        let built = listing.as_ref().and_then(|listing| listing.built);
        self.built = built.or_else(|| self.built_without_listing(first?));
        let Some((listing, arch)) = listing.as_ref().and_then(|it| Some((it, it.arch()?))) else {
            for (address, stacks) in samples {
                self.add_instruction(address, String::new(), String::new(), &[], stacks);
            }
            return;
        };
        for file in &listing.files {
            let number = self.file_of(&file.path);
            self.files[number].checksum = self.files[number].checksum.or(file.checksum);
        }

        let decoded = decode_around(arch, listing, &samples);
        let target = |decoded: &Decoded| {
            let at = listing.targets.binary_search_by_key(&decoded.reference()?, |it| it.0).ok()?;
            Some(&*listing.targets[at].1)
        };
        let marks = loops::marks(&decoded, target);
        let names = Vec::from_iter(listing.names.iter().map(|name| demangled(name.as_bytes())));
        let called = &*self.annotator.selection.profile().functions[called].name;
        let (mut printer, mut runs) = (Printer::new(), listing.runs.iter());
        let (mut place, mut run_end) = (0, 0);
        for ((address, decoded), loops) in decoded.iter().zip(marks) {
            let offset = address - listing.address;
            while offset >= run_end {
                let &(length, next) = runs.next().unwrap_or(&(u32::MAX, 0));
                (place, run_end) = (next, run_end + u64::from(length));
            }
            let sources = listed_sources(listing, &names, called, place);
            let within = samples.range(*address..address + decoded.length as u64);
            let stacks = Vec::from_iter(within.flat_map(|(_, stacks)| stacks).copied());
            let is_its_own =
                called == self.name || sources.iter().any(|it| it.function == self.name);
            if inlined == Inlined::InCaller || is_its_own || !stacks.is_empty() {
                let mut text = printer.text(decoded, &listing.bytes[offset as usize..]);
                text.extend(target(decoded).map(|name| format!(" <{name}>")));
                self.add_instruction(*address, text, loops, &sources, stacks);
            }
        }
    }

    /// A sampled instruction has the lines of its stacks, which may have been found later than `sources`.
    fn add_instruction(
        &mut self,
        address: u64,
        text: String,
        loops: String,
        sources: &[Source<'_>],
        stacks: Vec<Id<Stack>>,
    ) {
        let sampled = stacks.first().map(|&stack| self.sampled_sources(stack)).unwrap_or_default();
        let sources = if sampled.iter().any(|it| it.file.is_some()) { &sampled } else { sources };
        let line = self.line_of(sources);
        self.lines[line].stacks.extend(&stacks);
        let inlined = sources.iter().rev().skip(1).map(|it| it.function.to_owned()).collect();
        let own = self.zero.clone();
        self.instructions.push(Instruction { address, text, line, inlined, loops, own, stacks });
    }

    fn sampled_sources(&self, stack: Id<Stack>) -> Vec<Source<'a>> {
        let profile = self.annotator.selection.profile();
        let sources = sampled_frames(profile, stack).map(|frame| Source {
            function: &profile.functions[frame.function].name,
            file: frame.file.map(|file| &*profile.files[file]),
            line: frame.line,
        });
        sources.collect()
    }

    /// The line for `sources`, which are innermost first: the innermost that is the user's own.
    fn line_of(&mut self, sources: &[Source<'_>]) -> usize {
        let is_own = |it: &&Source<'_>| it.file.is_some_and(|path| !is_standard_source(path));
        // An inlined function's lines are its own, even if it is a standard library's.
        let within = sources.iter().position(|it| it.function == self.name);
        let within = &sources[..within.map_or(sources.len(), |depth| depth + 1)];
        let own = within.iter().find(is_own).filter(|_| !self.annotator.has_standard_lines);
        let source = own.or(sources.first()).filter(|source| source.file.is_some());
        let Source { function, file, line } =
            source.copied().unwrap_or(Source { function: self.name, file: None, line: 0 });
        let file = file.map(|path| self.file_of(path));
        *self.line_numbers.entry((file, line)).or_insert_with(|| {
            let (function, own) = (function.into(), self.zero.clone());
            self.lines.push(Line { file, line, function, text: None, own, stacks: Vec::new() });
            self.lines.len() - 1
        })
    }

    fn file_of(&mut self, path: &str) -> usize {
        self.file_numbers.get(path).copied().unwrap_or_else(|| {
            let (path, built) = (path.to_owned(), self.built);
            self.file_numbers.insert(path.clone(), self.files.len());
            self.files.push(SourceFile { path, found: None, checksum: None, built });
            self.files.len() - 1
        })
    }
}

/// The functions at `place`, innermost first. The outermost is `called`.
fn listed_sources<'a>(
    listing: &'a Listing,
    names: &'a [String],
    called: &'a str,
    place: u32,
) -> Vec<Source<'a>> {
    let numbered = |number: u32| (number as usize).checked_sub(1);
    let at = |number| Some(&listing.places[numbered(number)?]);
    let places = std::iter::successors(at(place), |place| at(place.caller)).take(MAX_DEPTH);
    let sources = places.map(|place| Source {
        function: match numbered(place.name) {
            _ if place.caller == 0 => called,
            name => name.map_or("[unknown]", |name| &names[name]),
        },
        file: numbered(place.file).map(|file| &*listing.files[file].path),
        line: place.line,
    });
    sources.collect()
}

/// Decodes `listing` from its start. Data among x86 code can put that out of step, so it begins
/// again wherever a sample proves that an instruction begins. A caller's address is the last byte of its call.
fn decode_around(arch: Arch, listing: &Listing, samples: &Samples) -> Vec<(u64, Decoded)> {
    let (mut all, mut offset) = (Vec::new(), 0);
    while offset < listing.bytes.len() {
        let address = listing.address + offset as u64;
        let mut decoded = decode(arch, &listing.bytes[offset..], address);
        let last = address + decoded.length as u64 - 1;
        let inside = samples.range(address..=last).map(|(&it, _)| it).find(|&it| it > address);
        if let Some(next) =
            inside.filter(|&it| arch == Arch::X86_64 && (it, decoded.flow) != (last, Flow::Call))
        {
            decoded = Decoded::unknown((next - address) as usize);
        }
        offset += decoded.length;
        all.push((address, decoded));
    }
    all
}
