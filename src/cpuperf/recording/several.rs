//! Several recordings, or a folder of them, as one input.

use super::{refuse_overwrite, SymbolArgs};
use crate::failure::Failure;
use cpuperf_profile::model::{Merger, Profile};
use cpuperf_profile::perf_data;
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(clap::Args)]
pub struct FilesArgs {
    /// A recording, a .cpsession, a perf.data or a pprof profile. Several, or a folder's .rec files,
    /// are merged [default: cpuperf.rec, or else perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", conflicts_with = "files")]
    input: Vec<PathBuf>,
}

impl FilesArgs {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.input.is_empty()
    }

    pub fn list(&self) -> Result<Files, Failure> {
        match [&self.files[..], &self.input].concat() {
            paths if paths.is_empty() => Ok(Files(vec![super::default_path().into()])),
            paths => Files::list(&paths),
        }
    }
}

/// One file or more, none of them twice.
pub struct Files(Vec<PathBuf>);

impl Files {
    /// The files in `paths`, and the `.rec` files in and below its folders.
    pub fn list(paths: &[PathBuf]) -> Result<Self, Failure> {
        let mut files = Vec::new();
        for path in paths {
            if !path.is_dir() || perf_data::is_directory(path) {
                files.push(path.clone());
                continue;
            }
            let before = files.len();
            add_recordings(path, &mut files)?;
            if files.len() == before {
                return Err(Failure::usage(format!(
                    "{} has no .rec files\nName other files one by one; Parquet is for SQL engines.",
                    path.display()
                )));
            }
            files[before..].sort();
        }
        let mut seen = HashSet::new();
        files.retain(|path| path.metadata().map_or(true, |it| seen.insert((it.dev(), it.ino()))));
        Ok(Self(files))
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.0
    }

    /// The file, if there is only one.
    pub fn only(&self) -> Option<&Path> {
        Some(&*self.0[0]).filter(|_| self.0.len() == 1)
    }

    /// The only file, or the sum of all. One is in memory at a time.
    pub fn open(&self, symbols: &SymbolArgs) -> Result<Profile, Failure> {
        if let Some(path) = self.only() {
            return super::open(path, symbols);
        }
        let mut merger = Merger::summed();
        for path in &self.0 {
            merge(&mut merger, &super::open(path, symbols)?, path)?;
        }
        Ok(merger.finish())
    }

    pub fn refuse_overwrite(&self, output: &Path) -> Result<(), Failure> {
        self.0.iter().try_for_each(|path| refuse_overwrite(path, output))
    }
}

/// Adds `profile`, which was read from `path`.
pub fn merge(merger: &mut Merger, profile: &Profile, path: &Path) -> Result<(), Failure> {
    merger.add(profile).map_err(|error| {
        let path = path.display();
        Failure::usage(format!(
            "cannot merge {path}: {error}\nGive only recordings of the same -e."
        ))
    })
}

/// Links to folders are not followed, as they could make a circle.
fn add_recordings(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), Failure> {
    let cannot =
        |error: io::Error| Failure::usage(format!("cannot list {}: {error}", folder.display()));
    for entry in fs::read_dir(folder).map_err(cannot)? {
        let entry = entry.map_err(cannot)?;
        let path = entry.path();
        // rsync and others keep what they have half copied under such names.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().map_err(cannot)?.is_dir() {
            add_recordings(&path, files)?;
        } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("rec")) {
            files.push(path);
        }
    }
    Ok(())
}
