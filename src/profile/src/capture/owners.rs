//! Decides which file of a [`LoadMap`] each of a capture's addresses is in.
//!
//! A load map seldom says which address space has a file, and a wrong name is worse than none. So
//! an address gets a file only if no other file is there too, and if only one address space was
//! seen to run anywhere in that file. The kernel is the same in all of them.

use super::scan::Scan;
use crate::load_map::{Load, LoadMap, Region};
use crate::model::build_id_to_hex;
use crate::ranges::Ranges;
use crate::source::{FileRef, Stamp};
use perfmon::buffer::{FileId, Mapping};
use perfmon::gap::{Gap, Kind};
use perfmon::{FileError, Record};
use std::collections::{BTreeMap, BTreeSet};

/// An address in an address space.
type Place = (u64, u64);

/// An address whose file is known.
pub(super) struct Owned {
    pub aspace: u64,
    pub address: u64,
    /// Its place in [`LoadMap::modules`].
    module: usize,
    offset: u64,
}

impl Owned {
    /// A mapping of this one address. [`file_of`] gives its file.
    pub fn mapping<'a>(&self, pid: u32, map: &'a LoadMap) -> Mapping<'a> {
        let module = &map.modules[self.module];
        let file = match module.path {
            Some(_) => FileId::Inode { major: 0, minor: 0, inode: self.module as u64 + 1 },
            None => FileId::BuildId(&module.build_id),
        };
        let path = module.name.as_bytes();
        Mapping { pid, start: self.address, length: 1, offset: self.offset, file, path }
    }
}

/// The file of a mapping that [`Owned::mapping`] made, which has its module's number as its inode.
pub(super) fn file_of(mapping: &Mapping<'_>, map: &LoadMap) -> Option<FileRef> {
    let FileId::Inode { major: 0, minor: 0, inode } = mapping.file else { return None };
    let module = map.modules.get(usize::try_from(inode).ok()?.checked_sub(1)?);
    let path = module.filter(|it| it.name.as_bytes() == mapping.path)?.path.clone()?;
    Some(FileRef { stamp: Stamp::of(&path.metadata().ok()?), paths: vec![path], root: None })
}

#[derive(Clone, Copy)]
enum Claim<'a> {
    One(&'a Region),
    /// Other files are here too.
    Several(&'a Region),
}

pub(super) fn is_kernel(address: u64) -> bool {
    address >> 63 == 1
}

/// How many samples fell at each place. The ends of branches are there too.
fn sampled_places(scan: &Scan) -> Result<BTreeMap<Place, u64>, FileError> {
    let (mut places, result) = (BTreeMap::new(), scan.capture.result());
    for iteration in 0..result.num_iterations {
        for cpu in 0..result.num_traces {
            scan.visit(iteration, cpu, |entry| {
                let mut add = |aspace, address, samples| {
                    let aspace = if is_kernel(address) { 0 } else { aspace };
                    *places.entry((aspace, address)).or_default() += samples;
                };
                match entry.record {
                    Record::Pc { aspace, pc, .. } => add(aspace, pc, 1),
                    Record::LastBranch { aspace, branches, .. } => branches
                        .iter()
                        .flat_map(|it| [it.from, it.to])
                        .for_each(|it| add(aspace, it, 0)),
                    _ => {}
                }
                Ok::<_, FileError>(())
            })?;
        }
    }
    Ok(places)
}

/// The owners of the capture's addresses, and the gaps that say which stay addresses.
pub(super) fn assign(scan: &Scan, map: &LoadMap) -> Result<(Vec<Owned>, Vec<Gap>), FileError> {
    if map.is_empty() {
        return Ok(Default::default());
    }
    let samples = &sampled_places(scan)?;
    // What was given for one address space comes first, then other files, and then logs.
    let mut layers = BTreeMap::<_, Vec<&Region>>::new();
    map.regions
        .iter()
        .for_each(|it| layers.entry((it.aspace, it.is_from_log)).or_default().push(it));
    let layers: BTreeMap<_, _> = layers.into_iter().map(|(key, all)| (key, claims(all))).collect();
    let claim = |&(aspace, address): &Place| {
        let keys = [(Some(aspace), false), (None, false), (None, true)];
        keys.iter().find_map(|key| layers.get(key)?.get(address).copied())
    };

    let mut users = BTreeMap::<Load, BTreeSet<u64>>::new();
    for place in samples.keys().filter(|place| !is_kernel(place.1)) {
        if let Some(Claim::One(region @ Region { aspace: None, .. })) = claim(place) {
            users.entry(region.load).or_default().insert(place.0);
        }
    }

    let (mut owned, mut seen) = (Vec::new(), BTreeSet::new());
    let mut doubts = BTreeMap::<(Kind, usize), u64>::new();
    for (place @ &(aspace, address), &count) in samples {
        let (region, doubt) = match claim(place) {
            None => continue,
            Some(Claim::Several(region)) => (region, Some(Kind::OverlappingFiles)),
            Some(Claim::One(region)) => {
                let users = users.get(&region.load).filter(|_| region.aspace.is_none());
                (
                    region,
                    users.is_some_and(|it| it.len() > 1).then_some(Kind::AmbiguousAddressSpace),
                )
            }
        };
        let module = region.load.module;
        seen.insert(module);
        if doubt.is_none() {
            let offset = region.offset.wrapping_add(address - region.addresses.start);
            owned.push(Owned { aspace, address, module, offset });
        }
        let missing = map.modules[module].path.is_none().then_some(Kind::NoFileForModule);
        if let Some(kind) = doubt.or(missing) {
            *doubts.entry((kind, module)).or_default() += count;
        }
    }

    let all = samples.values().sum();
    let mut gaps = Vec::from_iter(doubts.into_iter().map(|((kind, module), count)| {
        let module = &map.modules[module];
        let gap = Gap::new(kind).subject(&module.name).amount(count, "samples").of(all);
        match kind {
            Kind::NoFileForModule => gap.cause(build_id_to_hex(&module.build_id)),
            _ => gap,
        }
    }));
    if gaps.iter().all(|gap| gap.kind != Kind::OverlappingFiles) {
        let given = map.regions.iter().filter(|it| !it.is_from_log).map(|it| it.load.module);
        let unused = BTreeSet::from_iter(given.filter(|module| !seen.contains(module)));
        gaps.extend(
            unused.iter().map(|&it| Gap::new(Kind::UnusedFile).subject(&map.modules[it].name)),
        );
    }
    gaps.extend_from_slice(&map.gaps);
    Ok((owned, gaps))
}

fn claims(mut regions: Vec<&Region>) -> Ranges<Claim<'_>> {
    regions.sort_by_key(|it| (it.addresses.start, it.load, it.addresses.end));
    let (mut claims, mut contested) = (Ranges::default(), Vec::new());
    // The earlier region that reaches furthest. A log may list one load many times.
    let mut furthest: Option<&Region> = None;
    for region in regions {
        claims.insert(region.addresses.clone(), Claim::One(region));
        if let Some(other) = furthest.filter(|other| other.load != region.load) {
            contested.push((
                region.addresses.start..region.addresses.end.min(other.addresses.end),
                region,
            ));
        }
        furthest = furthest.filter(|it| it.addresses.end >= region.addresses.end).or(Some(region));
    }
    contested.into_iter().for_each(|(range, region)| claims.insert(range, Claim::Several(region)));
    claims
}
