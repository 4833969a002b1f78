//! How well a symbol answers to a name that a user typed.

use crate::elf::demangled;

/// The better is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// The symbol, or all of its demangled name.
    Whole,
    /// The same without parameters and generic arguments, as `Box::run` is of `Box<int>::run()`.
    Path,
    /// The end of that, as `run` is.
    Tail,
}

/// A function's or a variable's name, as typed.
pub(super) struct Name<'a> {
    pub typed: &'a str,
    /// With no spaces, which demanglers and people place differently.
    compact: String,
}

/// Splits `PATH:NAME`. The colons of `a::b` and `f[abi:cxx11]` are the name's own.
pub(super) fn split_path(text: &str) -> (Option<&str>, &str) {
    let is_separator = |&(at, _): &(usize, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        !before.ends_with(':') && !after.starts_with(':') && !before.ends_with("[abi")
    };
    match text.match_indices(':').find(is_separator) {
        Some((at, _)) => (Some(text[..at].trim()), text[at + 1..].trim()),
        None => (None, text.trim()),
    }
}

impl<'a> Name<'a> {
    pub fn new(typed: &'a str) -> Self {
        Self { typed, compact: compact(typed) }
    }

    /// A piece that every symbol of this name has, mangled or not. It spares demangling the rest.
    pub fn in_every_symbol(&self) -> String {
        let path = without_brackets(self.typed, "<([{");
        let words = path.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        // C++ manglers abbreviate these.
        let is_spelt = |word: &&str| {
            !["", "const", "operator", "std", "allocator"].contains(word)
                && !word.starts_with("basic_")
        };
        match self.compact.split_once("operator") {
            Some(("", rest)) if rest.starts_with("new") => "_Zn".into(),
            Some(("", rest)) if rest.starts_with("delete") => "_Zd".into(),
            Some((class, _)) if class.ends_with("::") => Name::new(class).in_every_symbol(),
            _ => words.rev().find(is_spelt).unwrap_or_default().into(),
        }
    }

    pub fn likeness(&self, symbol: &str) -> Option<Likeness> {
        let whole = demangled(symbol.as_bytes());
        if symbol == self.typed || compact(&whole) == self.compact {
            return Some(Likeness::Whole);
        }
        let whole = demangled(original(symbol)?.as_bytes());
        // `operator new[]` is another function than `operator new`.
        if whole.contains("[](") && !self.compact.contains("[]") {
            return None;
        }
        let spellings = [
            whole.clone(),
            without_brackets(&whole, "("),
            without_brackets(&whole, "(["),
            without_brackets(&whole, "<(["),
            without_brackets(&rust_type_path(&whole), "<(["),
        ];
        let likeness = |spelling: &String| {
            let spelling = spelling.trim_end_matches(" const").replace("::::", "::");
            let spelling = spelling.trim_end_matches("::");
            // A template's name begins with its return type.
            let last_word = spelling.rsplit(' ').next().unwrap_or_default();
            let of = |text: &str| match compact(text).strip_suffix(&self.compact)? {
                "" => Some(Likeness::Path),
                start => start.ends_with("::").then_some(Likeness::Tail),
            };
            [of(spelling), of(last_word)].into_iter().flatten().min()
        };
        spellings.iter().filter_map(likeness).min()
    }
}

/// The function that `symbol` is a whole copy of, as `f` for `f.constprop.0`. `None` for a piece
/// of one, such as `f.cold` and `f.part.0`, since entering that is no call.
fn original(symbol: &str) -> Option<&str> {
    const COPIES: [&str; 5] = [".constprop.", ".isra.", ".lto_priv.", ".llvm.", ".__uniq."];
    if symbol.contains(".cold") || symbol.contains(".part.") {
        return None;
    }
    let copy = COPIES.iter().filter_map(|suffix| symbol.find(suffix)).min();
    // A function's static variable is `name.0` in GCC's output.
    let local = || symbol.rsplit_once('.').filter(|it| it.1.parse::<u32>().is_ok()).map(|it| it.0);
    Some(copy.map(|at| &symbol[..at]).or_else(local).unwrap_or(symbol))
}

/// `a::Type::method` for Rust's `<a::Type>::method` and `<a::Type as Trait>::method`.
fn rust_type_path(name: &str) -> String {
    let parts = name.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::"));
    let Some((implementation, method)) = parts else { return name.into() };
    format!("{}::{method}", implementation.split(" as ").next().unwrap_or_default())
}

fn compact(text: &str) -> String {
    text.split_whitespace().collect()
}

/// `text` without the brackets that begin with one of `openers`, and all that is in them.
fn without_brackets(text: &str, openers: &str) -> String {
    let closes = |closer| {
        ["<>", "()", "[]", "{}"]
            .iter()
            .any(|pair| pair.ends_with(closer) && openers.contains(&pair[..1]))
    };
    let mut depth = 0u32;
    let is_outside = |&character: &char| {
        depth += u32::from(openers.contains(character));
        let is_outside = depth == 0;
        depth -= u32::from(depth > 0 && closes(character));
        is_outside
    };
    text.chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::Likeness::*;
    use super::*;

    #[test]
    fn a_symbol_answers_to_the_names_in_its_source() {
        for (typed, symbol, likeness) in [
            ("work", "work", Some(Whole)),
            ("work", "work.constprop.0.isra.0", Some(Path)),
            ("work", "work.part.0", None),
            ("work", "work.cold", None),
            ("work", "network", None),
            ("app::work", "_ZN3app4work17h0123456789abcdefE.llvm.42", Some(Whole)),
            ("work", "_RNvCs1234_3app4work", Some(Tail)),
            ("Box<int>::run( )", "_ZN3BoxIiE3runEv", Some(Whole)),
            ("Box<int>::run", "_ZNK3BoxIiE3runEv", Some(Path)),
            ("Box::run", "_ZN3BoxIiE3runEv", Some(Path)),
            ("Box<char>::run", "_ZN3BoxIiE3runEv", None),
            ("operator new", "_Znwm", Some(Path)),
            ("operator new", "_Znam", None),
            ("Set::operator[]", "_ZN3SetixEi", Some(Path)),
            ("twice", "_Z5twiceIiET_S0_", Some(Path)),
            ("Set::add", "_RNvMCs1234_3appNtB2_3Set3add", Some(Tail)),
            ("main.(*T).run", "main.(*T).run", Some(Whole)),
        ] {
            let name = Name::new(typed);
            assert_eq!(name.likeness(symbol), likeness, "{typed} for {symbol}");
            assert!(symbol.contains(&name.in_every_symbol()), "{typed} for {symbol}");
        }
    }

    #[test]
    fn only_a_lone_colon_ends_a_path() {
        assert_eq!(split_path("./a b.so: ns::f"), (Some("./a b.so"), "ns::f"));
        assert_eq!(split_path("ns::f[abi:cxx11]()"), (None, "ns::f[abi:cxx11]()"));
    }
}
