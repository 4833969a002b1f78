//! Finds the machine code at a frame: in the recording, or in a file that has the right build id.

use crate::elf::{Elf, Origin};
use crate::model::{
    Frame, FrameKind, Id, Library, Listing, ListingKind, MachineCode, Profile, MAX_FUNCTION_BYTES,
};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// More versions of the code at one address are not compared.
const MAX_VERSIONS: usize = 64;

const CHANGED: &str = "the code at their addresses changed during the run, or differs between \
                       processes";
const DAMAGED: &str = "the recording's copy is damaged, or needs a newer cpuperf";
const OF_KERNEL: &str = "recordings do not hold the kernel's code";
const OF_GENERATED: &str = "it was generated, and the recording has no copy of it";
const NOT_KEPT: &str = "the recording has no copy of it";
const NOT_FOUND: &str = "the recording has no copy of it, and no file here has its build id";

/// A listing, and where it begins in the terms of [`Frame::address`].
pub(super) type Found = (u64, Rc<Listing>);

/// The listings that one annotation has used, by their library and where they begin. One that is in
/// the recording also has its place there.
pub(super) type Listings = FxHashMap<(Id<Library>, u64, Option<usize>), Option<Rc<Listing>>>;

pub(super) struct CodeFinder<'a> {
    profile: &'a Profile,
    /// By library and name, and then in order of address.
    kept: BTreeMap<(Id<Library>, &'a str), Vec<&'a MachineCode>>,
    /// `None` if no file may be read.
    pub debug_dirs: Option<&'a [PathBuf]>,
    files: RefCell<FxHashMap<Id<Library>, Option<Rc<Elf>>>>,
}

impl<'a> CodeFinder<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut kept = BTreeMap::<_, Vec<_>>::new();
        for code in &profile.code {
            kept.entry((code.library, &*code.name)).or_default().push(code);
        }
        for codes in kept.values_mut() {
            codes.sort_by_key(|code| (code.range.start, code.range.end, &code.packed));
            codes.dedup();
        }
        Self { profile, kept, debug_dirs: None, files: RefCell::default() }
    }

    /// The code of the called `frame`, which is at `address`. An error is why there is none.
    pub fn find(
        &self,
        frame: &Frame,
        address: u64,
        listings: &mut Listings,
    ) -> Result<Found, &'static str> {
        let function = &self.profile.functions[frame.function];
        let name = if frame.kind == FrameKind::Generated { &*function.name } else { "" };
        let codes = self.kept.get(&(function.library, name)).map_or(&[][..], Vec::as_slice);
        let before =
            codes[..codes.partition_point(|it| it.range.start <= address)].iter().enumerate();
        let near = before.rev().take_while(|(_, it)| address - it.range.start < MAX_FUNCTION_BYTES);
        let mut versions =
            Vec::from_iter(near.filter(|(_, it)| address < it.range.end).take(MAX_VERSIONS + 1));
        if versions.len() > MAX_VERSIONS {
            return Err(CHANGED);
        }
        // The longest is shown, if the others agree with it.
        versions.sort_by_key(|(_, code)| Reverse(code.range.end - code.range.start));
        let mut found = None::<Found>;
        for (index, code) in versions {
            let (start, key) =
                (code.range.start, (function.library, code.range.start, Some(index)));
            let listing = listings.entry(key).or_insert_with(|| self.unpack(code).map(Rc::new));
            let listing = listing.clone().ok_or(DAMAGED)?;
            let (first, chosen) = found.get_or_insert((start, listing.clone()));
            let from = start.max(*first);
            let (ours, theirs) = (
                &chosen.bytes[(from - *first) as usize..],
                &listing.bytes[(from - start) as usize..],
            );
            let shared = ours.len().min(theirs.len());
            if !Rc::ptr_eq(chosen, &listing) && ours[..shared] != theirs[..shared] {
                return Err(CHANGED);
            }
        }
        if found.as_ref().is_some_and(|(_, listing)| listing.kind == ListingKind::Excerpt) {
            found = self.in_file(function.library, address, listings).or(found);
        }
        found.ok_or(()).or_else(|()| match frame.kind {
            FrameKind::Kernel => Err(OF_KERNEL),
            FrameKind::Generated => Err(OF_GENERATED),
            _ if self.debug_dirs.is_none() => Err(NOT_KEPT),
            _ => self.in_file(function.library, address, listings).ok_or(NOT_FOUND),
        })
    }

    /// When this machine's copy of `library` was written, in nanoseconds since 1970.
    pub fn built(&self, library: Id<Library>) -> Option<u64> {
        self.file(library)?.modified()
    }

    fn unpack(&self, code: &MachineCode) -> Option<Listing> {
        let mut listing = code.unpack().filter(|listing| listing.arch().is_some())?;
        // Its debug file may have come since.
        if listing.files.is_empty() {
            self.file(code.library).into_iter().for_each(|elf| elf.describe(&mut listing));
        }
        Some(listing)
    }

    fn in_file(&self, library: Id<Library>, offset: u64, listings: &mut Listings) -> Option<Found> {
        let elf = self.file(library)?;
        let range = elf.code_range(offset)?;
        let (start, read) = (range.start, || elf.listing(range).map(Rc::new));
        let listing = listings.entry((library, start, None)).or_insert_with(read).clone()?;
        (offset - start < listing.bytes.len() as u64).then_some((start, listing))
    }

    fn file(&self, library: Id<Library>) -> Option<Rc<Elf>> {
        let (debug_dirs, Library { path, build_id, .. }) =
            (self.debug_dirs?, &self.profile.libraries[library]);
        let origin =
            Origin { build_id: Some(build_id), debug_dirs, ..Origin::new(Path::new(path)) };
        let find = || Elf::find(&origin).map(Rc::new);
        self.files.borrow_mut().entry(library).or_insert_with(find).clone()
    }
}
