//! A crate's modules, and the paths that each one names. It reads tokens, so paths inside macros
//! count, and comments and strings do not.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::BTreeMap;
use std::path::Path;

/// A path as written, or a module's path from the crate's root.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// What each name from a `use` stands for.
    imports: BTreeMap<String, Segments>,
    /// What comes before the star of each `use path::*`.
    globs: Vec<Segments>,
    /// The types, traits, functions and constants that it declares.
    items: Vec<String>,
    pub paths: Vec<Segments>,
}

/// Every module but those under `#[cfg(test)]`, which may import anything.
#[derive(Default)]
pub struct Crate(pub BTreeMap<Segments, Module>);

/// Deeper than any chain of re-exports. It ends the search where two globs import each other.
const MAX_HOPS: usize = 8;

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut found = Self::default();
        found.add_file(Vec::new(), root, root.parent().unwrap());
        found
    }

    fn add_file(&mut self, name: Segments, file: &Path, children: &Path) {
        let text = std::fs::read_to_string(file).unwrap_or_else(|why| panic!("{file:?}: {why}"));
        self.0.entry(name.clone()).or_default();
        self.add_tokens(&name, text.parse().unwrap(), children);
    }

    fn add_tokens(&mut self, name: &Segments, tokens: TokenStream, children: &Path) {
        let tokens = Vec::from_iter(tokens);
        let (mut at, mut attributes) = (0, String::new());
        while let Some(token) = tokens.get(at) {
            let next = tokens.get(at + 1).map(ident).unwrap_or_default();
            at += 1;
            match (token, ident(token).as_str()) {
                (TokenTree::Group(group), _) if at > 1 && is(&tokens[at - 2], '#') => {
                    attributes += &group.to_string();
                }
                (TokenTree::Group(group), _) => {
                    self.add_tokens(name, group.stream(), children);
                    if group.delimiter() == Delimiter::Brace {
                        attributes.clear();
                    }
                }
                (_, "mod") => {
                    if !attributes.replace(' ', "").contains("[cfg(test)]") {
                        self.add_child(name, next, &tokens[at + 1], &attributes, children);
                    }
                    attributes.clear();
                    at += 2;
                }
                (_, "use") if !is(&tokens[at], '<') => {
                    let length = tokens[at..].iter().position(|it| is(it, ';')).unwrap();
                    self.0.get_mut(name).unwrap().add_use(&[], &tokens[at..at + length]);
                    at += length;
                }
                (_, "struct" | "enum" | "trait" | "type" | "fn" | "const" | "static") => {
                    self.0.get_mut(name).unwrap().items.push(next);
                }
                (TokenTree::Ident(first), _) => {
                    let mut path = vec![first.to_string()];
                    while let [a, b, TokenTree::Ident(segment), ..] = &tokens[at..] {
                        if !(is(a, ':') && is(b, ':')) {
                            break;
                        }
                        path.push(segment.to_string());
                        at += 3;
                    }
                    // A lone name in lower case may be a variable.
                    if path.len() > 1 || path[0].starts_with(char::is_uppercase) {
                        self.0.get_mut(name).unwrap().paths.push(path);
                    }
                }
                _ if is(token, ';') => attributes.clear(),
                _ => {}
            }
        }
    }

    fn add_child(
        &mut self,
        parent: &Segments,
        child: String,
        body: &TokenTree,
        attributes: &str,
        siblings: &Path,
    ) {
        let directory = siblings.join(&child);
        let name = [&parent[..], &[child]].concat();
        if let TokenTree::Group(body) = body {
            self.0.entry(name.clone()).or_default();
            self.add_tokens(&name, body.stream(), &directory);
        } else if attributes.contains("path = \"") {
            // Each architecture's file is read, as if all were built at once.
            for rest in attributes.split("path = \"").skip(1) {
                let file = siblings.join(rest.split('"').next().unwrap());
                self.add_file(name.clone(), &file, file.parent().unwrap());
            }
        } else {
            let flat = directory.with_extension("rs");
            let file = if flat.exists() { flat } else { directory.join("mod.rs") };
            self.add_file(name, &file, &directory);
        }
    }

    /// The module that declares what `path` names in `from`, past any re-exports. `None` if it is
    /// in another crate.
    pub fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        self.follow(from, path, 0)
    }

    fn follow(&self, from: &[String], path: &[String], hops: usize) -> Option<Segments> {
        let Some((first, rest)) = path.split_first() else { return Some(from.into()) };
        let module = self.0.get(from).filter(|_| hops < MAX_HOPS)?;
        let child = [from, std::slice::from_ref(first)].concat();
        // A macro may have declared an item that `items` lacks.
        let inside =
            |module: &[String]| self.follow(module, rest, hops).or_else(|| Some(module.into()));
        match first.as_str() {
            "crate" => inside(&[]),
            "super" => inside(from.split_last()?.1),
            "self" => inside(from),
            _ if self.0.contains_key(&child) => inside(&child),
            _ => match module.imports.get(first) {
                Some(import) => self.follow(from, &[import, rest].concat(), hops + 1),
                None if module.items.contains(first) => Some(from.into()),
                None => module.globs.iter().find_map(|glob| {
                    self.follow(&self.follow(from, glob, hops + 1)?, path, hops + 1)
                }),
            },
        }
    }
}

impl Module {
    /// Adds one tree of a `use`, such as `a::{b, c as d}`, that follows `prefix`.
    fn add_use(&mut self, prefix: &[String], tree: &[TokenTree]) {
        let mut parts = tree.split(|token| ident(token) == "as");
        let (tree, alias) = (parts.next().unwrap(), parts.next());
        let mut path = prefix.to_vec();
        let segments = tree.iter().map(ident).filter(|segment| !segment.is_empty());
        path.extend(segments.filter(|segment| segment != "self" || prefix.is_empty()));
        match tree.last() {
            None => return,
            Some(TokenTree::Group(group)) => {
                let tokens = Vec::from_iter(group.stream());
                return tokens.split(|it| is(it, ',')).for_each(|tree| self.add_use(&path, tree));
            }
            Some(TokenTree::Punct(_)) => self.globs.push(path.clone()),
            Some(_) => {
                let name = alias.map_or(path[path.len() - 1].clone(), |alias| ident(&alias[0]));
                self.imports.insert(name, path.clone());
            }
        }
        self.paths.push(path);
    }
}

/// Empty unless the token is a word.
fn ident(token: &TokenTree) -> String {
    match token {
        TokenTree::Ident(word) => word.to_string(),
        _ => String::new(),
    }
}

fn is(token: &TokenTree, punctuation: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == punctuation)
}
