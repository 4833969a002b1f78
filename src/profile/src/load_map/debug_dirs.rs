//! Finds a module's file by its build id.

use crate::elf::Loadable;
use crate::model::build_id_to_hex;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

pub(super) struct DebugDirs<'a> {
    dirs: &'a [PathBuf],
    /// The files directly in those, by build id. Modules' names in a log are seldom file names.
    listed: OnceCell<HashMap<Vec<u8>, PathBuf>>,
}

impl<'a> DebugDirs<'a> {
    pub fn new(dirs: &'a [PathBuf]) -> Self {
        Self { dirs, listed: OnceCell::new() }
    }

    pub fn find(&self, build_id: &[u8]) -> Option<(PathBuf, Loadable)> {
        let id = build_id_to_hex(build_id);
        let (first, rest) = id.split_at_checked(2)?;
        let names = [
            format!(".build-id/{first}/{rest}.debug"),
            format!("{first}/{rest}.debug"),
            format!("{id}/debuginfo"),
            format!(".build-id/{first}/{rest}"),
        ];
        let usual = self.dirs.iter().flat_map(|dir| names.iter().map(|name| dir.join(name)));
        let listed = std::iter::once_with(|| self.listed().get(build_id).cloned()).flatten();
        usual.chain(listed).find_map(|path| {
            let file = Loadable::read(&path).filter(|file| file.build_id == build_id)?;
            Some((path, file))
        })
    }

    fn listed(&self) -> &HashMap<Vec<u8>, PathBuf> {
        self.listed.get_or_init(|| {
            let entries = self.dirs.iter().flat_map(fs::read_dir).flatten().flatten();
            let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
            // Of a stripped file and an unstripped one, the larger comes last and is kept.
            paths.sort_by_cached_key(|path| {
                (fs::metadata(path).map_or(0, |it| it.len()), path.clone())
            });
            paths
                .into_iter()
                .filter_map(|path| Some((Loadable::read(&path)?.build_id, path)))
                .collect()
        })
    }
}
