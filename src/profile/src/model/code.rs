//! What was running: libraries, their functions, places in those, and stacks of places.

use super::Id;
use serde::{Deserialize, Serialize};

/// A program, a shared library, or a stand-in such as `[kernel]`, `[vdso]`, `[jit]` or `[unknown]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Library {
    /// Where it was when it was mapped.
    pub path: String,
    /// Its ELF build id; empty if it has none.
    pub build_id: Vec<u8>,
    /// Where its bytes are linked, which a separate debug file does not say. Empty if unknown.
    pub segments: Vec<Segment>,
}

/// A loaded part of a library's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Segment {
    /// Where it begins in the file.
    pub offset: u64,
    /// Its length there.
    pub size: u64,
    /// The link address of its first byte.
    pub address: u64,
}

impl Library {
    /// The path of the kernel and its modules.
    pub const KERNEL: &'static str = "[kernel]";
    /// The path for addresses that were in no known mapping.
    pub const UNKNOWN: &'static str = "[unknown]";
    /// The path for code that a program generated as it ran.
    pub const JIT: &'static str = "[jit]";
    /// The path for the stand-in frames of a recording that has waits.
    pub const WAIT: &'static str = "[wait]";

    /// The library at `path`, with no build id.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether this is the kernel.
    pub fn is_kernel(&self) -> bool {
        self.path == Self::KERNEL
    }

    /// The link address of the byte at `offset`, which is what the file's own tables go by.
    pub fn link_address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within = offset.checked_sub(segment.offset).filter(|&it| it < segment.size)?;
            Some(segment.address.wrapping_add(within))
        })
    }
}

/// A function, whether called or inlined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name or, where none is known, an address such as `libc.so.6+0x2724a`.
    pub name: String,
    /// Where its code is.
    pub library: Id<Library>,
}

impl Function {
    /// The function `name` in `library`.
    pub fn new(name: impl Into<String>, library: Id<Library>) -> Self {
        Self { name: name.into(), library }
    }
}

/// A place in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function.
    pub function: Id<Function>,
    /// The source file, if known.
    pub file: Option<Id<String>>,
    /// The line in that file; 0 if unknown.
    pub line: u32,
    /// Whether the compiler put this function's code inside the next frame outwards.
    pub inlined: bool,
    /// The sampled instruction or, in a caller, the last byte of the call. In a mapped file this is
    /// an offset in the file; elsewhere, the address itself. Format 1 has none.
    pub address: Option<u64>,
    /// What sort of code it is in.
    pub kind: FrameKind,
    /// Whether the sample does not prove it: it lay beyond the copy, or is an unchecked guess.
    pub inferred: bool,
}

/// What sort of code a [`Frame`] is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameKind {
    /// A program or a library.
    #[default]
    Native = 0,
    /// The kernel or a module.
    Kernel = 1,
    /// Code that the program generated as it ran.
    Generated = 2,
    /// Memory of which nothing is known, or no code at all, as `[unknown]` is.
    Unknown = 3,
    /// No code: the innermost frame of a wait, such as `[blocked: futex]` or `[preempted]`.
    Wait = 4,
}

impl Frame {
    /// Somewhere in `function`, which was not inlined.
    pub fn new(function: Id<Function>) -> Self {
        Self {
            function,
            file: None,
            line: 0,
            inlined: false,
            address: None,
            kind: FrameKind::Native,
            inferred: false,
        }
    }
}

/// A frame, and the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stack {
    /// The rest of the stack; `None` for the outermost frame.
    pub caller: Option<Id<Stack>>,
    /// The innermost frame.
    pub frame: Id<Frame>,
    /// Whether the outermost frame had callers that could not be found. The same in `caller`.
    pub cut_short: bool,
}

pub(crate) fn build_id_to_hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn build_id_from_hex(text: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}
