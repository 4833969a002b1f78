//! A file of `perf record`, as a source. It is read twice: once to learn its events, its losses and
//! the order of its records, and once for the symbolizer. Nothing in it is trusted.

mod attr;
mod batches;
mod clock;
mod columns;
mod error;
mod facts;
mod fields;
mod framing;
mod header;
mod host;
mod kernel;
mod location;
mod order;
mod part;
mod record;
mod sample;
mod scan;
mod switches;
mod zstd;

pub use error::Error;
pub use header::is_perf_data;

use super::{Batch, Host, WaitPlan};
use crate::model::{Facts, Profile};
use crate::regular_file::modified;
use batches::Batches;
use columns::Columns;
use header::Header;
use host::PerfHost;
use order::Sorter;
use part::Part;
use perfmon::gap::{Gap, Kind};
use scan::Scan;
use std::fs::File;
use std::path::PathBuf;

/// A perf.data that has had its first pass.
pub(crate) struct PerfData {
    scan: Scan,
    columns: Columns,
    pub waits: Option<WaitPlan>,
    /// In nanoseconds since 1970.
    written: i128,
}

impl PerfData {
    /// `others` are the files of records alone that `perf record --threads` puts beside `file`.
    pub fn open(file: File, others: Vec<File>) -> Result<Self, Error> {
        let (header, records) = Header::read(&file)?;
        let written = modified(&file.metadata()?);
        let mut parts = vec![Part { file: file.into(), bytes: records, is_compressed: false }];
        for file in others {
            let bytes = 0..file.metadata()?.len();
            parts.push(Part { file: file.into(), bytes, is_compressed: false });
        }
        let scan = Scan::new(header, parts)?;
        let columns = Columns::new(&scan)?;
        Ok(Self { waits: switches::plan(&scan, &columns), columns, scan, written })
    }

    /// All but what is counted from the samples.
    pub fn facts(&self) -> Facts {
        let mut facts = facts::of(&self.scan, &self.columns);
        if self.waits.is_some() {
            facts.add_wall_events();
        }
        facts
    }

    /// How much of the stack each sample copies; 0 if none does.
    pub fn stack_bytes(&self) -> u32 {
        let attrs = facts::kept(&self.scan, &self.columns);
        attrs.map(|attr| attr.parsed.sample_stack_user).max().unwrap_or(0)
    }

    /// The processes that had begun before the recording. perf lists their threads and mappings.
    pub fn already_running(&self) -> impl Iterator<Item = u32> + '_ {
        self.scan.running.iter().copied()
    }

    /// `kallsyms` is a list of the kernel's symbols that the user vouches for.
    pub fn replay<'a>(
        &'a self,
        debug_dirs: &'a [PathBuf],
        kallsyms: Option<&'a str>,
    ) -> Replay<'a> {
        Replay { data: self, host: PerfHost::new(&self.scan, self.written, debug_dirs, kallsyms) }
    }
}

/// The second pass.
pub(crate) struct Replay<'a> {
    data: &'a PerfData,
    host: PerfHost<'a>,
}

impl Replay<'_> {
    pub fn host(&self) -> &dyn Host {
        &self.host
    }

    /// Returns the stretches in which samples were lost, if the file says on which CPUs.
    pub fn for_each_batch(&self, mut visit: impl FnMut(&Batch<'_>)) -> Result<Vec<Gap>, Error> {
        let PerfData { scan, columns, waits, .. } = self.data;
        let mut sorter = Sorter::new(&scan.parts);
        let mut batches = Batches::new(scan, columns, waits.is_some(), self.host.arch());
        loop {
            match &sorter.next(|record| scan.time_of(record))?[..] {
                [] if self.data.facts().knows_cpus() => return Ok(batches.lost.gaps(0).collect()),
                [] => return Ok(Vec::new()),
                records => visit(&batches.of(records)?),
            }
        }
    }

    /// What the file missed, and what could not be proved for the `profile` that was made of it.
    pub fn gaps(&self, profile: &Profile) -> Vec<Gap> {
        let mut gaps = facts::gaps(&self.data.scan, &self.data.columns, self.data.waits.is_some());
        let no_names = self.host.no_kernel_names.get();
        gaps.extend(no_names.map(|cause| Gap::new(Kind::NoKernelSymbols).cause(cause)));
        let by_inode = self.host.by_inode.borrow();
        let read = profile.libraries.iter().filter(|(_, library)| !library.segments.is_empty());
        let paths = Vec::from_iter(read.filter_map(|(_, library)| by_inode.get(&library.path)));
        let gap = |first| Gap::new(Kind::NoBuildId).subject(first).count(paths.len() as u64);
        gaps.extend(paths.first().map(gap));
        gaps
    }
}
