//! Python, Node and the JVM: how to have each name its own code, and how to read those names.

mod command;
mod symbol;

pub(crate) use symbol::{is_runtime_source, Symbol};

use std::path::Path;

/// CPython has written perf maps since 3.12.
const FIRST_PYTHON_WITH_MAPS: u32 = 12;

/// A runtime that can write a perf map, if it is asked to before it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Runtime {
    /// CPython 3.12 or later.
    Python,
    /// Node.js.
    Node,
    /// HotSpot, in Java 17 or later.
    Java,
}

impl Runtime {
    /// Every one.
    pub const ALL: &'static [Self] = &[Self::Python, Self::Node, Self::Java];

    /// The environment variable that the runtime reads, and what to add to it.
    pub fn setting(self) -> (&'static str, &'static str) {
        match self {
            Self::Python => ("PYTHONPERFSUPPORT", "1"),
            Self::Node => (
                "NODE_OPTIONS",
                "--perf-basic-prof-only-functions --interpreted-frames-native-stack",
            ),
            // A JVM before 17 would otherwise refuse to start.
            Self::Java => (
                "JAVA_TOOL_OPTIONS",
                "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
                 -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer",
            ),
        }
    }

    /// The runtime whose program or library is at `path`, of whatever version.
    pub(crate) fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let is_python = |version: &str| {
            version.is_empty() || version.starts_with(['2', '3']) && !version.contains(['-', '_'])
        };
        match name.strip_prefix("lib").unwrap_or(name) {
            "node" | "nodejs" => Some(Self::Node),
            "java" | "jvm.so" if name != "libjava" => Some(Self::Java),
            name if name.starts_with("node.so") => Some(Self::Node),
            name => name.strip_prefix("python").is_some_and(is_python).then_some(Self::Python),
        }
    }

    pub(crate) fn language(self) -> &'static str {
        match self {
            Self::Python => "Python",
            Self::Node => "JavaScript",
            Self::Java => "Java",
        }
    }

    /// What would have the runtime at `path` name its code.
    pub(crate) fn advice(self, path: &Path) -> String {
        let (variable, value) = self.setting();
        match self {
            Self::Python if is_old_python(path) => {
                "only Python 3.12 and later can name them; run it under one of those".into()
            }
            Self::Python => {
                format!("start it with {variable}={value} and without -I or -E, or with -X perf")
            }
            _ => "start it under `record --runtime-frames on`, and let it exit normally".into(),
        }
    }
}

/// Whether the file's name, such as `python3.11` or `libpython2.7.so`, shows a version with no maps.
fn is_old_python(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
    match (numbers.next(), numbers.next()) {
        (Some(3), Some(minor)) => minor < FIRST_PYTHON_WITH_MAPS,
        (major, _) => major == Some(2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_is_known_by_its_files() {
        use Runtime::*;
        for (runtime, names) in [
            (Some(Python), &["python", "python3", "python3.13t", "libpython3.12.so.1.0"][..]),
            (Some(Node), &["node", "nodejs", "libnode.so.108"]),
            (Some(Java), &["java", "libjvm.so"]),
            (None, &["python3-config", "pythonista", "node_exporter", "libjava.so", "javac"]),
        ] {
            names.iter().for_each(|it| assert_eq!(Runtime::of_file(it.as_ref()), runtime, "{it}"));
        }
        let names = ["python2", "libpython3.9.so.1.0", "python3.11", "python3.12", "python3"];
        assert_eq!(names.map(|it| is_old_python(it.as_ref())), [true, true, true, false, false]);
    }
}
