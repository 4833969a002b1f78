//! The fixed part of each record, as stored.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub const TIME: u8 = 1;
pub const TICK: u8 = 2;
pub const COUNT: u8 = 3;
pub const VALUE: u8 = 4;
pub const PC: u8 = 5;
pub const LAST_BRANCH: u8 = 6;

/// From this type up, a `u32` after the prefix gives the size of the whole record.
pub const FIRST_SIZED: u8 = 0x80;
pub const READING: u8 = 0x80;
pub const SAMPLE: u8 = 0x81;
pub const MAPPING: u8 = 0x82;
pub const THREAD: u8 = 0x83;
pub const LOSS: u8 = 0x84;
pub const REGISTERS: u8 = 0x85;
pub const SWITCH: u8 = 0x86;
pub const SLEEPER: u8 = 0x87;
pub const IN_CGROUP: u8 = 0x90;
pub const NEW_CGROUP: u8 = 0x91;
pub const CGROUP_READING: u8 = 0x92;

/// The prefix and the size.
pub const SIZED_PREFIX_BYTES: usize = 8;

// The meaning of a prefix's `flags` depends on the type.
pub const READING_NO_CPU: u8 = 0x1;
pub const SAMPLE_IN_KERNEL: u8 = 0x1;
pub const SAMPLE_HAS_REGISTERS: u8 = 0x2;
pub const MAPPING_HAS_BUILD_ID: u8 = 0x1;
pub const THREAD_STARTED: u8 = 1;
pub const THREAD_NAMED: u8 = 2;
pub const THREAD_EXEC: u8 = 3;
pub const THREAD_EXITED: u8 = 4;

macro_rules! layouts {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

layouts! {
    /// How every record begins.
    Prefix { kind: u8, flags: u8, event: U16 }

    Reading { part: U32, root_thread: U32, exited_thread: U32, value: U64, enabled: U64, running: U64 }

    /// Followed by the path.
    CgroupReading { part: U32, value: U64, enabled: U64, running: U64, missed: U64, path_bytes: U32 }

    /// Followed by the followers, the kernel frames, the user frames and the stack.
    Sample {
        pid: U32, tid: U32, period: U64, pc: U64, registers: [U64; 4],
        followers: U32, kernel_frames: U32, user_frames: U32, stack_bytes: U32
    }

    /// Followed by the build id and the path.
    Mapping {
        pid: U32, major: U32, minor: U32, inode: U64, start: U64, length: U64, offset: U64,
        build_id_bytes: U32, path_bytes: U32
    }

    Switch { pid: U32, tid: U32, since: U64 }

    /// Followed by the stack.
    Sleeper {
        pid: U32, tid: U32, read_until: U64, pc: U64, sp: U64, argument: U64, call: U32,
        stack_bytes: U32
    }

    /// Followed by the name.
    Thread { pid: U32, tid: U32, parent_pid: U32, parent_tid: U32, name_bytes: U32 }
}
