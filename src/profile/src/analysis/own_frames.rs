//! Finds the frame of a stack that the program's author would know.
//!
//! Nothing in a binary says whose code is whose, so this goes by paths and names. It only chooses
//! which true frame heads a row, and changes no total.

use crate::model::{is_standard_source, Frame, FrameKind, Function, Id, Library, Profile, Stack};
use crate::runtime::{is_runtime_source, Runtime};

/// Whose code a frame is, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Author {
    Nobody,
    Kernel,
    /// The C library and its like, whether shared or linked in.
    System,
    /// A language's runtime or standard library.
    Language,
    Program,
    /// The program's Python, JavaScript or Java, to which native code is a library.
    Script,
}

const SYSTEM_LIBRARIES: [&str; 9] =
    ["libc.", "libc-", "libpthread", "librt.", "librt-", "libdl.", "ld-", "libgcc_s", "[vdso"];
const LANGUAGE_LIBRARIES: [&str; 7] =
    ["libstdc++", "libc++", "libstd-", "libgomp", "libjava.", "libnio.", "libjli."];
/// How the C library's functions begin, for a program that links it in.
const SYSTEM_PREFIXES: [&str; 8] =
    ["__", "_IO_", "_start", "pthread_", "futex_", "lll_", "sem_", "start_thread"];
const SYSTEM_FUNCTIONS: [&str; 21] = [
    "accept",
    "accept4",
    "clock_nanosleep",
    "clone",
    "clone3",
    "connect",
    "epoll_wait",
    "fdatasync",
    "fsync",
    "nanosleep",
    "poll",
    "ppoll",
    "read",
    "recv",
    "select",
    "send",
    "sleep",
    "syscall",
    "usleep",
    "waitpid",
    "write",
];
/// How the names of Rust's, C++'s, Go's and Java's libraries for waiting begin.
const LANGUAGE_PREFIXES: [&str; 24] = [
    "std::",
    "core::",
    "alloc::",
    "parking_lot",
    "lock_api::",
    "crossbeam",
    "mio::",
    "tokio::",
    "rustix::",
    "runtime.",
    "runtime/",
    "internal/",
    "sync.",
    "syscall.",
    "time.",
    "os.",
    "os/",
    "io.",
    "bufio.",
    "net.",
    "java.",
    "jdk.",
    "sun.",
    "Interpreter",
];

/// For each stack, the one among it and its callers that ends in the program's own frame. Where
/// there is none, a runtime's frame will do, and then the C library's.
pub(crate) fn own_frames(profile: &Profile) -> Vec<Id<Stack>> {
    let authors = authors(profile);
    let mut best: Vec<(Author, Id<Stack>)> = Vec::with_capacity(profile.stacks.len());
    for (id, stack) in profile.stacks.iter() {
        let author = authors[stack.frame.index()];
        let outer = stack.caller.map(|caller| best[caller.index()]);
        // Of two stand-ins the outer one says why there is no stack.
        let is_better = |outer: &(Author, _)| outer.0 > author || author == Author::Nobody;
        best.push(outer.filter(is_better).unwrap_or((author, id)));
    }
    best.into_iter().map(|(_, stack)| stack).collect()
}

/// The author of each frame.
pub(super) fn authors(profile: &Profile) -> Vec<Author> {
    let libraries = Vec::from_iter(profile.libraries.iter().map(|(_, it)| of_library(it)));
    let of_function = |it: &Function| libraries[it.library.index()].min(of_name(&it.name));
    let functions = Vec::from_iter(profile.functions.iter().map(|(_, it)| of_function(it)));
    let files = Vec::from_iter(profile.files.iter().map(|(_, path)| of_source(path)));
    let of_frame = |frame: &Frame| match frame.kind {
        FrameKind::Wait | FrameKind::Unknown => Author::Nobody,
        FrameKind::Kernel => Author::Kernel,
        _ => {
            let by_source = frame.file.map_or(Author::Program, |file| files[file.index()]);
            match functions[frame.function.index()].min(by_source) {
                Author::Program if frame.kind == FrameKind::Generated => Author::Script,
                author => author,
            }
        }
    };
    profile.frames.iter().map(|(_, frame)| of_frame(frame)).collect()
}

fn of_library(library: &Library) -> Author {
    let is_in = |names: &[&str]| names.iter().any(|name| library.name().starts_with(name));
    let is_runtime = Runtime::of_file(library.path.as_ref()).is_some();
    if is_in(&SYSTEM_LIBRARIES) {
        Author::System
    } else if is_runtime || is_in(&LANGUAGE_LIBRARIES) || library.path.contains("/lib-dynload/") {
        Author::Language
    } else {
        Author::Program
    }
}

fn of_name(name: &str) -> Author {
    // Rust's `<std::fs::File as Read>::read` and `<&std::…`, and Java's `void java.lang.…`.
    let path = name.trim_start_matches(['<', '&']);
    let method = name.split('(').next().and_then(|it| it.rsplit(' ').next()).unwrap_or(name);
    let is_script = name.ends_with(')') && name.contains(" (");
    if is_script {
        Author::Program
    } else if SYSTEM_FUNCTIONS.contains(&name)
        || SYSTEM_PREFIXES.iter().any(|it| name.starts_with(it))
    {
        Author::System
    } else if LANGUAGE_PREFIXES.iter().any(|it| path.starts_with(it) || method.starts_with(it)) {
        Author::Language
    } else {
        Author::Program
    }
}

fn of_source(path: &str) -> Author {
    if is_standard_source(path) || is_runtime_source(path) {
        Author::Language
    } else {
        Author::Program
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The own frame of `path`, whose frames are outermost first, as `library!name@file`.
    fn own(path: &[&str]) -> String {
        let mut profile = Profile::default();
        let frames = Vec::from_iter(path.iter().map(|text| {
            let (library, rest) = text.split_once('!').unwrap_or(("/bin/app", text));
            let (name, file) = rest.split_once('@').map_or((rest, None), |it| (it.0, Some(it.1)));
            let kind =
                if library == Library::JIT { FrameKind::Generated } else { FrameKind::Native };
            let library = profile.libraries.intern(Library::new(library));
            let function = profile.functions.intern(Function::new(name, library));
            let file = file.map(|file| profile.files.intern(file.into()));
            profile.frames.push(Frame { file, kind, ..Frame::new(function) })
        }));
        let stack = profile.intern_stack(frames, false);
        let frame = profile.stacks[own_frames(&profile)[stack.index()]].frame;
        profile.functions[profile.frames[frame].function].name.clone()
    }

    #[test]
    fn the_innermost_frame_of_the_program_is_chosen_in_each_language() {
        let libc = "/lib/libc.so.6!syscall";
        let python = "/usr/bin/python3.12!lock_acquire";
        let standard = "[jit]!wait (threading.py)@/usr/lib/python3.12/threading.py";
        let cases: [(&[&str], &str); 8] = [
            (&["[jit]!load (a.py)@/a.py", "/lib/libsqlite3.so!unixSync", libc], "load (a.py)"),
            (&["_start", "main", "take", "pthread_mutex_lock", "__lll_lock_wait"], "take"),
            (
                &["main", "std::rt::lang_start", "app::f", "<&std::fs::File as R>::read", libc],
                "app::f",
            ),
            (&["main.main", "sync.(*Mutex).Lock", "runtime.futex.abi0"], "main.main"),
            (
                &["[jit]!void A.run()", "[jit]!void java.lang.Thread.sleep(long)", libc],
                "void A.run()",
            ),
            (&["[jit]!__init__ (a.py)@/a.py", standard, python, libc], "__init__ (a.py)"),
            (&["/usr/bin/python3.12!main", python, libc], "lock_acquire"),
            (&["/lib/libc.so.6!start_thread", libc], "syscall"),
        ];
        cases.into_iter().for_each(|(path, expected)| assert_eq!(own(path), expected));
    }
}
