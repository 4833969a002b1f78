//! Chooses the cgroups that have series of their own.
//!
//! A group's counts include those of the groups below it. So of those past the limit, only the
//! topmost are added to [`OTHER`], and nothing is in it twice.

use std::collections::BTreeSet;

/// No path is like this: they begin with a slash.
pub(crate) const OTHER: &str = "[other]";

pub(crate) struct Cgroups {
    limit: usize,
    named: BTreeSet<String>,
    /// Those past the limit.
    unnamed: BTreeSet<String>,
}

impl Cgroups {
    pub fn new(limit: usize) -> Self {
        Self { limit, named: BTreeSet::new(), unnamed: BTreeSet::new() }
    }

    /// Takes the groups that exist now, and gives the named ones that have ended. A group keeps its
    /// name for life, and a free place goes to the group nearest the root.
    pub fn update(&mut self, paths: &BTreeSet<&str>) -> Vec<String> {
        let ended = self.named.extract_if(.., |path| !paths.contains(&**path)).collect();
        let mut new = Vec::from_iter(paths.iter().filter(|path| !self.named.contains(**path)));
        new.sort_by_key(|path| path.matches('/').count());
        let mut new = new.into_iter().map(|path| path.to_string());
        self.named.extend(new.by_ref().take(self.limit - self.named.len()));
        self.unnamed = new.collect();
        ended
    }

    /// The label under which the counts of `path` go, unless a parent's already have them there.
    pub fn label<'a>(&self, path: &'a str) -> Option<&'a str> {
        if self.named.contains(path) {
            return Some(path);
        }
        let mut parents = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        parents.all(|parent| !self.unnamed.contains(parent)).then_some(OTHER)
    }

    pub fn past_limit(&self) -> usize {
        self.unnamed.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_past_the_limit_are_in_other_once_until_a_place_is_free() {
        let mut cgroups = Cgroups::new(2);
        let paths = ["/a", "/a/x", "/b", "/c", "/c/y"];
        assert!(cgroups.update(&paths.into()).is_empty());
        let labels = [Some("/a"), Some(OTHER), Some("/b"), Some(OTHER), None];
        assert_eq!(paths.map(|path| cgroups.label(path)), labels);

        let paths = ["/a", "/a/x", "/c", "/c/y"];
        assert_eq!(cgroups.update(&paths.into()), ["/b"]);
        let labels = [Some("/a"), Some(OTHER), Some("/c"), Some(OTHER)];
        assert_eq!(paths.map(|path| cgroups.label(path)), labels);
    }
}
