//! Adds to a recording the names that were not to be had while it was made.
//!
//! A frame keeps its offset in its file, and a library its build id and segments. That is all that
//! a debug file needs, so the program itself may be gone.

use crate::elf::{Elf, Origin, Source};
use crate::model::{Frame, FrameKind, Function, Id, Library, Profile, MAX_DEPTH};
use crate::regular_file::{modified, open_regular};
use crate::runtime::Symbol;
use crate::symbolize::{no_symbols, unambiguous_names};
use perfmon::gap::Kind;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What [`add`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// How many addresses got a function's name.
    pub names: u64,
    /// How many got a file and line.
    pub lines: u64,
}

/// Whether `profile` holds all that its file did, so that writing it loses nothing.
pub fn can_rewrite(profile: &Profile) -> bool {
    !profile.facts.stored.iter().any(|gap| matches!(gap.kind, Kind::Damaged | Kind::UnknownEntries))
}

/// The libraries that have a build id, and frames with no name or no line.
pub fn wanted(profile: &Profile) -> Vec<&Library> {
    let libraries = incomplete_frames(profile).into_keys().map(|id| &profile.libraries[id]);
    libraries.filter(|library| !library.build_id.is_empty()).collect()
}

/// Looks in `debug_dirs`, and wherever `record` does, for files with the libraries' build ids, and
/// for perf maps. A name that the recording has is never changed.
pub fn add(profile: &mut Profile, debug_dirs: &[PathBuf]) -> Added {
    let (mut added, mut inlined) = (Added::default(), BTreeMap::new());
    for (id, frames) in incomplete_frames(profile) {
        let library = profile.libraries[id].clone();
        let (path, build_id) = (Path::new(&library.path), Some(&library.build_id[..]));
        let origin = Origin { build_id, debug_dirs, ..Origin::new(path) };
        let Some(elf) = Elf::find(&origin) else { continue };
        for frame in frames {
            let address =
                profile.frames[frame].address.and_then(|offset| match library.segments[..] {
                    [] => elf.address_of(offset),
                    _ => library.link_address(offset),
                });
            let Some(function) = address.map(|address| elf.function_at(address)) else { continue };
            inlined.insert(frame, complete(profile, frame, function.sources, &mut added));
        }
    }
    inlined.retain(|_, frames| !frames.is_empty());
    // A stack that would grow past the limit keeps to the functions that were called.
    let too_deep = too_deep(profile, &inlined);
    profile.replace_frames(|stack, frame| {
        let inlined = inlined.get(&frame).filter(|_| !too_deep[stack.index()]);
        [frame].into_iter().chain(inlined.into_iter().flatten().copied())
    });
    let native_names = added.names;
    name_generated(profile, debug_dirs, &mut added);
    restate_gaps(profile, added.names > native_names);
    added
}

/// By library: the frames of called functions that have an offset, and no source file.
fn incomplete_frames(profile: &Profile) -> BTreeMap<Id<Library>, Vec<Id<Frame>>> {
    let mut frames = BTreeMap::<_, Vec<_>>::new();
    for (id, frame) in profile.frames.iter() {
        let is_bare = frame.file.is_none() && !frame.inlined && frame.address.is_some();
        if is_bare && frame.kind == FrameKind::Native {
            frames.entry(profile.functions[frame.function].library).or_default().push(id);
        }
    }
    frames
}

fn is_nameless(profile: &Profile, frame: &Frame) -> bool {
    let Function { name, library } = &profile.functions[frame.function];
    let offset =
        name.strip_prefix(profile.libraries[*library].name()).and_then(|it| it.strip_prefix('+'));
    offset.unwrap_or(name).starts_with("0x")
}

/// Gives `id` the outermost of `sources`, and returns frames for the rest, outermost first.
fn complete(
    profile: &mut Profile,
    id: Id<Frame>,
    sources: Vec<Source>,
    added: &mut Added,
) -> Vec<Id<Frame>> {
    let (old, mut frames) = (profile.frames[id], Vec::new());
    let library = profile.functions[old.function].library;
    for (depth, Source { name, file, line }) in sources.into_iter().rev().enumerate() {
        let name = name.filter(|_| depth > 0 || is_nameless(profile, &old));
        added.names += u64::from(depth == 0 && name.is_some());
        added.lines += u64::from(depth == 0 && file.is_some());
        let function =
            name.map_or(old.function, |it| profile.functions.intern(Function::new(it, library)));
        let file = file.map(|file| profile.files.intern(file));
        frames.push(Frame { function, file, line, inlined: depth > 0, ..old });
    }
    *profile.frames.get_mut(id) = frames[0];
    frames[1..].iter().map(|&frame| profile.frames.push(frame)).collect()
}

/// For each stack, whether some stack through it would pass the limit with its `inlined` frames.
fn too_deep(profile: &Profile, inlined: &BTreeMap<Id<Frame>, Vec<Id<Frame>>>) -> Vec<bool> {
    let mut depths = Vec::new();
    for (_, stack) in profile.stacks.iter() {
        let above = stack.caller.map_or(0, |caller| depths[caller.index()]);
        depths.push(above + 1 + inlined.get(&stack.frame).map_or(0, Vec::len));
    }
    let mut too_deep = Vec::from_iter(depths.iter().map(|&depth| depth > MAX_DEPTH));
    for (id, stack) in profile.stacks.iter().rev() {
        if let Some(caller) = stack.caller {
            too_deep[caller.index()] |= too_deep[id.index()];
        }
    }
    too_deep
}

fn name_generated(profile: &mut Profile, debug_dirs: &[PathBuf], added: &mut Added) {
    // A frame of generated code that has no name belongs to one process.
    let (mut by_process, mut seen) =
        (BTreeMap::<_, BTreeSet<_>>::new(), vec![false; profile.stacks.len()]);
    for (sample, _) in profile.samples() {
        let stacks = std::iter::successors(Some(sample.stack), |&it| profile.stacks[it].caller);
        for stack in stacks.take_while(|it| !std::mem::replace(&mut seen[it.index()], true)) {
            let id = profile.stacks[stack].frame;
            if profile.frames[id].kind == FrameKind::Generated
                && is_nameless(profile, &profile.frames[id])
            {
                by_process.entry(profile.threads[sample.thread].pid).or_default().insert(id);
            }
        }
    }
    for (pid, frames) in by_process {
        let name = format!("perf-{pid}.map");
        let given = debug_dirs.iter().find_map(|dir| open_regular(&dir.join(&name)));
        // Anyone can write in `/tmp`, and an older file was left by an earlier process.
        let in_tmp = open_regular(&Path::new("/tmp").join(&name)).filter(|file| {
            file.metadata().is_ok_and(|file| {
                [0, rustix::process::geteuid().as_raw()].contains(&file.uid())
                    && modified(&file) >= profile.facts.started.into()
            })
        });
        let Some(names) = given.or(in_tmp).map(unambiguous_names) else { continue };
        for id in frames {
            let old = profile.frames[id];
            let Some(text) = old.address.and_then(|address| names.get(address)?.as_ref()) else {
                continue;
            };
            let Symbol { name, file, line, .. } = Symbol::parse(text);
            let library = profile.functions[old.function].library;
            let function = profile.functions.intern(Function::new(name, library));
            let file = file.map(|file| profile.files.intern(file.into()));
            *profile.frames.get_mut(id) = Frame { function, file, line, ..old };
            added.names += 1;
        }
    }
}

/// Brings up to date the gaps that count missing names.
fn restate_gaps(profile: &mut Profile, named_generated: bool) {
    let nameless = |frame: &Frame, kind| frame.kind == kind && is_nameless(profile, frame);
    let mut stacks = BTreeMap::<_, u64>::new();
    for (sample, _) in profile.samples() {
        let frames = profile.frames_of(sample.stack).map(|frame| &profile.frames[frame]);
        let innermost = frames.into_iter().find(|it| it.kind != FrameKind::Kernel && !it.inlined);
        if let Some(frame) = innermost.filter(|frame| nameless(frame, FrameKind::Native)) {
            let library = &profile.libraries[profile.functions[frame.function].library];
            *stacks.entry(library.path.clone()).or_default() += 1;
        }
    }
    let addresses =
        profile.frames.iter().filter(|(_, it)| nameless(it, FrameKind::Generated)).count() as u64;
    let mut gaps = profile.facts.stored.clone();
    gaps.retain_mut(|gap| match gap.kind {
        Kind::UnnamedJitCode => {
            gap.amount = gap.amount.min(Some(addresses));
            addresses > 0
        }
        Kind::UnprovedFile | Kind::NoMatchingFile => {
            gap.count > Some(1) || stacks.contains_key(&gap.subject)
        }
        Kind::NoRuntimeFrames => !named_generated,
        kind => kind != Kind::NoSymbols,
    });
    gaps.extend(no_symbols(&stacks, profile.samples().len() as u64));
    profile.facts.set_gaps(gaps);
}
