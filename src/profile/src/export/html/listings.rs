//! The page's source and assembly: the annotations of the hottest functions, without their figures.
//!
//! Each sample names a *site*, which is a line and an instruction, so that the page can add the
//! figures up under its own filters.

use super::show_controls;
use crate::analysis::{Selection, Weight};
use crate::annotate::{Annotation, Annotator, Sources};
use crate::model::{Function, Id, Stack};
use perfmon::gap;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{json, Value};

/// These keep a page to a few megabytes.
const MAX_FUNCTIONS: usize = 1000;
const MAX_INSTRUCTIONS: usize = 100_000;
/// Functions take turns by their rank in each of the first so many counters.
const MAX_COUNTERS: usize = 8;
/// A longer function has only the instructions within `CONTEXT` of one that was sampled.
const MAX_WHOLE: usize = 300;
const CONTEXT: usize = 12;

pub(super) struct Listings {
    pub functions: Vec<Value>,
    /// Sites are numbered from 1, through the functions in order. A stack that has none is absent.
    pub site_of: FxHashMap<Id<Stack>, usize>,
    sites: usize,
    instructions: usize,
}

impl Listings {
    /// Only with `sources` is any file read.
    pub fn new(selection: &Selection, mut sources: Option<&mut Sources>) -> Self {
        let mut listings =
            Self { functions: Vec::new(), site_of: Default::default(), sites: 1, instructions: 0 };
        let annotator = Annotator::new(selection);
        for function in hottest(selection, &annotator).into_iter().take(MAX_FUNCTIONS) {
            if listings.instructions >= MAX_INSTRUCTIONS {
                break;
            }
            let mut annotation = annotator.annotate(function);
            sources.iter_mut().for_each(|sources| sources.add_to(&mut annotation));
            listings.add(function, &annotation);
        }
        listings
    }

    fn add(&mut self, function: Id<Function>, annotation: &Annotation) {
        let Annotation { files, lines, instructions, .. } = annotation;
        let kept = kept_instructions(annotation);
        let mut instruction_of = FxHashMap::default();
        for (place, &index) in kept.iter().enumerate() {
            instruction_of.extend(instructions[index].stacks.iter().map(|&stack| (stack, place)));
        }
        let mut sites = crate::model::Table::default();
        for (index, line) in lines.iter().enumerate() {
            for &stack in &line.stacks {
                let site = sites.intern((index, instruction_of.get(&stack).copied()));
                self.site_of.insert(stack, self.sites + site.index());
            }
        }

        let lines = lines.iter().map(|it| json!([it.file, it.line, it.function, it.text]));
        let listed = kept.iter().map(|&index| {
            let it = &instructions[index];
            json!([index, format!("{:x}", it.address), it.text, it.line, it.inlined, it.loops])
        });
        let mut listing = json!({
            "function": function.index(),
            "files": Vec::from_iter(files.iter().map(|file| &file.path)),
            "lines": Vec::from_iter(lines),
            "instructions": Vec::from_iter(listed),
            "length": instructions.len(),
            "firstSite": self.sites,
            "sites": Vec::from_iter(sites.iter().map(|(_, site)| site)),
            "notes": gap::notes(&annotation.gaps),
        });
        show_controls(&mut listing);
        self.functions.push(listing);
        self.sites += sites.len();
        self.instructions += kept.len();
    }
}

fn hottest(selection: &Selection, annotator: &Annotator) -> Vec<Id<Function>> {
    let counters = selection.counters().map(|(weight, _)| weight).take(MAX_COUNTERS);
    let mut ranked = Vec::new();
    for weight in counters.chain([Weight::Samples]) {
        ranked.extend(annotator.functions(weight).into_iter().take(MAX_FUNCTIONS).enumerate());
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut seen = FxHashSet::default();
    ranked.into_iter().map(|(_, function)| function).filter(|&it| seen.insert(it)).collect()
}

/// The places of the instructions that the page gets.
fn kept_instructions(Annotation { instructions, .. }: &Annotation) -> Vec<usize> {
    let is_near_a_sample = |&index: &usize| {
        let near = index.saturating_sub(CONTEXT)..instructions.len().min(index + CONTEXT + 1);
        instructions.len() <= MAX_WHOLE || instructions[near].iter().any(|it| !it.stacks.is_empty())
    };
    (0..instructions.len()).filter(is_near_a_sample).collect()
}
