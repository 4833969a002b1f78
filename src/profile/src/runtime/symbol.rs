//! The names that runtimes give their generated code.
//!
//! They hold the compiler's tier and the script's full path. Both are taken out of the function's
//! name, so that one function is one row, and is the same function in another checkout.

/// What V8 puts before a function, in one version or another.
const V8_KINDS: [&str; 6] =
    ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
/// The marks of its tiers.
const V8_TIERS: [char; 6] = ['~', '^', '+', '*', '\'', '?'];

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Symbol<'a> {
    pub name: String,
    pub file: Option<&'a str>,
    /// 0 if unknown.
    pub line: u32,
    /// Whether the code only stands on the stack for a function that CPython interprets.
    pub is_trampoline: bool,
}

impl<'a> Symbol<'a> {
    pub fn parse(text: &'a str) -> Self {
        let plain = || Self { name: text.into(), ..Self::default() };
        Self::python(text).or_else(|| Self::v8(text)).unwrap_or_else(plain)
    }

    /// `py::Class.method:/path/file.py`
    fn python(text: &'a str) -> Option<Self> {
        let (function, file) = text.strip_prefix("py::")?.split_once(':')?;
        let name = format!("{function} ({})", short(file));
        Some(Self { name, file: Some(file), line: 0, is_trampoline: true })
    }

    /// `JS:*method /path/file.js:12:3`. The line is that of the function's start.
    fn v8(text: &'a str) -> Option<Self> {
        let (_, rest) = text.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind))?;
        let rest = rest.trim_start_matches(V8_TIERS);
        // Both the name and the path may have spaces.
        let before_path = [" /", " file://", " node:"].iter().filter_map(|it| rest.find(it)).min();
        let (function, place) = rest.split_at(before_path.or(rest.rfind(' '))?);
        let (mut file, mut line) = (&place[1..], 0);
        for _ in 0..2 {
            let Some((before, Ok(number))) = file.rsplit_once(':').map(|(a, b)| (a, b.parse()))
            else {
                break;
            };
            (file, line) = (before, number);
        }
        let file = file.strip_prefix("file://").unwrap_or(file);
        let name = match function {
            "" => format!("<anonymous> ({}:{line})", short(file)),
            _ => format!("{function} ({})", short(file)),
        };
        Some(Self { name, file: Some(file), line, is_trampoline: false })
    }
}

/// Whether the script at `path` comes with Python or Node.
pub(crate) fn is_runtime_source(path: &str) -> bool {
    let is_pythons = path.contains("/lib/python3") && !path.contains("-packages/");
    is_pythons || path.starts_with("node:") || path.starts_with("<frozen")
}

/// The end of `path` that tells a module from others, wherever the project lies.
fn short(path: &str) -> &str {
    let is_package = path.ends_with("/__init__.py")
        || path.ends_with("/index.js") && path.contains("/node_modules/");
    match path.rmatch_indices('/').nth(is_package.into()) {
        Some((slash, _)) if !path.starts_with("node:") => &path[slash + 1..],
        _ => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_neither_tier_nor_directory() {
        for (text, name, file, line) in [
            ("py::Box.spin:/a/b/app.py", "Box.spin (app.py)", "/a/b/app.py", 0),
            (
                "py::<module>:/a/json/__init__.py",
                "<module> (json/__init__.py)",
                "/a/json/__init__.py",
                0,
            ),
            ("JS:*spin /a b/app.js:12:3", "spin (app.js)", "/a b/app.js", 12),
            ("JS:+'spin file:///c/app.js:12:3", "spin (app.js)", "/c/app.js", 12),
            ("LazyCompile:~get size /app.js:7", "get size (app.js)", "/app.js", 7),
            ("JS:^ /app.js:1:1", "<anonymous> (app.js:1)", "/app.js", 1),
            ("JS:~run node:internal/main:5:1", "run (node:internal/main)", "node:internal/main", 5),
        ] {
            let symbol = Symbol::parse(text);
            assert_eq!((&*symbol.name, symbol.file, symbol.line), (name, Some(file), line));
        }
        for text in ["long App.spin(int)", "RegExp:a b", "py::", "JS:"] {
            assert_eq!(Symbol::parse(text), Symbol { name: text.into(), ..Symbol::default() });
        }
    }
}
