//! From `[PATH:]NAME` to a file and the symbols in it.

use super::files::{self, Candidate, Module};
use super::name::{split_path, Likeness, Name};
use crate::elf::{demangled, Definition, SymbolKind};
use perfmon::gap::{Gap, Kind};
use perfmon::{Refusal, Status};
use perfmon_abi::suggest;
use perfmon_linux::launch::find_program;
use std::collections::BTreeSet;
use std::path::Path;

/// How many of a name's symbols a message lists.
const MOST_LISTED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Function,
    Variable,
}

impl Wanted {
    fn takes(self, kind: SymbolKind) -> bool {
        (self == Self::Function) == matches!(kind, SymbolKind::Function | SymbolKind::Ifunc)
    }

    fn word(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Variable => "variable",
        }
    }
}

/// What a name stands for.
pub(super) struct Found {
    pub module: Module,
    /// At least one, each at another address.
    pub definitions: Vec<Definition>,
    /// Whether the user named the file.
    pub has_path: bool,
    /// What counting its calls will miss.
    pub gaps: Vec<Gap>,
}

/// Looks in the file that `text` names, or else in `own`, the target's: its program comes first.
pub(super) fn find(text: &str, wanted: Wanted, own: &[Candidate]) -> Result<Found, Refusal> {
    let (path, typed) = split_path(text);
    if typed.is_empty() {
        return Err(Refusal::new(Status::INVALID_ARGS, format!("it names no {}", wanted.word()))
            .fix("write call:[PATH:]FUNCTION, or mem:[PATH:]VARIABLE[/LEN][:rw]"));
    }
    let mut modules = match path {
        Some(path) => vec![named_file(path, own)?.open()?],
        None => own.iter().filter_map(|candidate| candidate.open().ok()).collect(),
    };
    let name = Name::new(typed);
    let all = modules.iter().map(|module| best_in(module, &name, wanted)).enumerate();
    let mut all = Vec::from_iter(all.filter_map(|(place, it)| Some((place, it?))));
    // As for the loader, what a library keeps to itself does not hide what a later one exports.
    all.sort_by_key(|(place, it)| {
        (it.0 == Likeness::Tail, *place > 0 && !it.1[0].is_exported, *place)
    });
    let mut all = all.into_iter();
    let Some((place, (likeness, definitions))) = all.next() else {
        return Err(missing(&modules, &name, wanted, path.is_some()));
    };
    // Of two that are both exported, the loader uses only the first.
    let is_hidden = |other: &[Definition]| other[0].is_exported && definitions[0].is_exported;
    let namesake = all.find(|(_, it)| it.0 == likeness && !is_hidden(&it.1)).map(|(other, _)| {
        let [own, other] = [place, other].map(|it| modules[it].name());
        let cause = format!("this is the one in {own}; for that in {other}, write {other}:{typed}");
        Gap::new(Kind::ProbePlace).cause(cause)
    });
    let mut found = Found {
        module: modules.swap_remove(place),
        definitions,
        has_path: path.is_some(),
        gaps: Vec::new(),
    };
    match wanted {
        Wanted::Function => found.gaps = found.call_gaps(&name),
        Wanted::Variable => found.prefer_copy_in(own.first()),
    }
    found.gaps.extend(namesake);
    Ok(found)
}

fn named_file(path: &str, own: &[Candidate]) -> Result<Candidate, Refusal> {
    let among = |files: &[Candidate]| files.iter().find(|it| it.answers_to(path)).cloned();
    let here = (path.contains('/') || Path::new(path).is_file()).then(|| Candidate::at(path));
    (among(own).or(here).or_else(|| find_program(path.as_ref()).map(Candidate::at)))
        .or_else(|| among(&files::installed()))
        .ok_or_else(|| {
            Refusal::new(Status::NOT_FOUND, format!("no program or library is called `{path}`"))
                .fix("give its path")
        })
}

/// The symbols of `module` that are most like `name`.
fn best_in(module: &Module, name: &Name, wanted: Wanted) -> Option<(Likeness, Vec<Definition>)> {
    if let (Some(hex), Wanted::Function) = (name.typed.strip_prefix("0x"), wanted) {
        // A probe inside an instruction would corrupt the program, so only a symbol's start will do.
        let address = u64::from_str_radix(hex, 16).ok()?;
        let mut all = module.symbols.definitions("").into_iter();
        let found = all.find(|it| it.address == address && wanted.takes(it.kind))?;
        return Some((Likeness::Whole, vec![found]));
    }
    let mut all = module.symbols.definitions(&name.in_every_symbol());
    all.retain(|it| wanted.takes(it.kind));
    let rank = |it: &Definition| {
        let likeness = name.likeness(&it.symbol)?;
        // A compiler's copy of a function takes some of its calls, so both count.
        let is_copy = likeness == Likeness::Path && it.symbol.contains('.');
        Some((it.is_obsolete, if is_copy { Likeness::Whole } else { likeness }))
    };
    let ranked = Vec::from_iter(all.into_iter().filter_map(|it| Some((rank(&it)?, it))));
    let best = ranked.iter().map(|(rank, _)| *rank).min()?;
    let mut all = Vec::from_iter(ranked.into_iter().filter(|it| it.0 == best).map(|it| it.1));
    let mut seen = BTreeSet::new();
    all.retain(|it| seen.insert(it.address));
    // A deleting destructor has the name of the one that it calls.
    if all.iter().any(|it| !it.symbol.ends_with("D0Ev")) {
        all.retain(|it| !it.symbol.ends_with("D0Ev"));
    }
    Some((best.1, all))
}

fn missing(modules: &[Module], name: &Name, wanted: Wanted, has_path: bool) -> Refusal {
    let (typed, thing) = (name.typed, wanted.word());
    let refusal = |cause: String, fix: String| Refusal::new(Status::NOT_FOUND, cause).fix(fix);
    let Some(first) = modules.first() else {
        let cause = format!("there is no one program in which to look for `{typed}`");
        return refusal(cause, format!("name the file, as in /usr/bin/app:{typed}"));
    };
    let file = first.path.display();
    let part = name.in_every_symbol();
    let is_it = |symbol: &str| symbol.contains(&part) && name.likeness(symbol).is_some();
    if wanted == Wanted::Function && first.symbols.inlined_copies(&[], is_it) > Some(0) {
        let cause = format!("`{typed}` was inlined wherever {file} uses it, so it is never called");
        return refusal(cause, "mark it noinline, and build again".into());
    }
    let symbols = modules.iter().flat_map(|module| module.symbols.definitions(""));
    let names =
        symbols.filter(|it| wanted.takes(it.kind)).map(|it| demangled(it.symbol.as_bytes()));
    let fix = match suggest::nearest(typed, names) {
        _ if !first.symbols.has_symbol_table() => {
            "it is stripped, so install its debug symbols, or name the file that has it".into()
        }
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if has_path => format!("see `nm -C {file}`"),
        None => format!("if it is in a file that is loaded later, write PATH:{typed}"),
    };
    let others = if modules.len() > 1 { " or its libraries" } else { "" };
    refusal(format!("there is no {thing} `{typed}` in {file}{others}"), fix)
}

impl Found {
    /// Its symbols, by names that tell them apart.
    pub fn listed(&self) -> String {
        let names =
            Vec::from_iter(self.definitions.iter().map(|it| demangled(it.symbol.as_bytes())));
        let listed = names.iter().zip(&self.definitions).take(MOST_LISTED).map(|(name, it)| {
            match names.iter().filter(|other| *other == name).count() {
                1 => format!("`{name}`"),
                _ => format!("`{name}` at {:#x}", it.address),
            }
        });
        let more = (names.len() > MOST_LISTED).then(|| "...".into());
        Vec::from_iter(listed.chain(more)).join(", ")
    }

    /// Says so if some of `pids` lack the file. They may have a function of this name in another.
    pub fn absent_from(&self, pids: &[u32]) -> Option<Gap> {
        let all = pids.iter().filter_map(|&pid| files::mappings(pid).ok());
        let absent = all.filter(|it| !it.is_empty() && self.module.bias(it).is_none()).count();
        let path = self.module.path.display();
        (absent > 0).then(|| {
            Gap::new(Kind::ProbePlace).cause(format!(
                "only the one in {path} is counted, which {absent} of the target's processes had \
                 not loaded"
            ))
        })
    }

    fn call_gaps(&self, name: &Name) -> Vec<Gap> {
        let (symbols, place) =
            (&self.module.symbols, |cause| Gap::new(Kind::ProbePlace).cause(cause));
        let own = Vec::from_iter(self.definitions.iter().map(|it| demangled(it.symbol.as_bytes())));
        let (part, is_address) = (name.in_every_symbol(), name.typed.starts_with("0x"));
        let is_it = |symbol: &str| match is_address {
            true => own.contains(&demangled(symbol.as_bytes())),
            false if !symbol.contains(&part) => false,
            false => name.likeness(symbol).is_some_and(|likeness| {
                likeness < Likeness::Tail || own.contains(&demangled(symbol.as_bytes()))
            }),
        };
        let addresses = Vec::from_iter(self.definitions.iter().map(|it| it.address));
        let inlined = match symbols.inlined_copies(&addresses, is_it) {
            Some(0) => None,
            Some(copies) => Some(Gap::new(Kind::InlinedCalls).count(copies)),
            None => Some(Gap::new(Kind::InliningUnknown).subject(self.module.name())),
        };
        let several = (own.len() > 1)
            .then(|| place(format!("this adds up {} functions: {}", own.len(), self.listed())));
        let go = symbols.is_go().then(|| {
            place("Go enters a function again after growing its stack or preempting it, so the count may be high".into())
        });
        // A library's own names for a function begin with `_`, and a compiler's have a suffix.
        let others = symbols.definitions("").into_iter().filter(|it| {
            addresses.contains(&it.address) && Wanted::Function.takes(it.kind) && !it.is_obsolete
        });
        let mut others = others.map(|it| demangled(it.symbol.as_bytes()));
        let shared =
            others.find(|it| !own.contains(it) && !it.starts_with('_') && !it.contains('.'));
        let shared = shared.map(|other| {
            place(format!("`{other}` has the same code, so its calls are counted too"))
        });
        [shared, inlined, several, go].into_iter().flatten().collect()
    }

    /// A program that uses a library's variable has a copy of it, which the library then uses too.
    fn prefer_copy_in(&mut self, program: Option<&Candidate>) {
        let [Definition { symbol, is_exported: true, .. }] = &self.definitions[..] else { return };
        let Some(program) = program.and_then(|it| it.open().ok()) else { return };
        let mut copies = program.symbols.definitions(symbol);
        copies.retain(|it| it.is_exported && it.symbol == *symbol);
        if !copies.is_empty() {
            (self.module, self.definitions) = (program, copies);
        }
    }
}
