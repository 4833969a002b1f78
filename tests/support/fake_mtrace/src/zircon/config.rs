//! `STAGE_CONFIG`: the checks that Zircon makes, in its order, and no others.

use super::{require, Denial, Hardware};

pub const PC: u64 = 0x4;
pub const USES_TIMEBASE: u64 = 0x8;
pub const LAST_BRANCH: u64 = 0x10;
const ALL_FLAGS: u64 = 0x1f;

/// One index of a config's arrays.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Entry {
    pub id: u16,
    pub initial: u64,
    pub flags: u64,
    pub selector: u64,
}

/// A config that Zircon has accepted. The default is what it runs if none was staged.
#[derive(Clone, Default)]
pub struct Config {
    pub timebase: u16,
    pub fixed: Vec<Entry>,
    pub programmable: Vec<Entry>,
    pub misc: Vec<Entry>,
    pub global_ctrl: u64,
    pub fixed_ctrl: u64,
    pub records_branches: bool,
    /// Whether the bytes that Zircon does not look at are all zero.
    pub rest_is_zero: bool,
}

/// An array's offset, and the size of its elements.
type Array = (usize, usize);
const ABSENT: Array = (0, 0);

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn number(&self, offset: usize, size: usize) -> u64 {
        self.0[offset..][..size].iter().rev().fold(0, |high, &low| (high << 8) | u64::from(low))
    }

    /// Parallel arrays of ids, initial values, flags and selectors. The used entries are those
    /// before the first id of 0, up to `limit`. The others come second.
    fn entries(&self, length: usize, limit: u16, arrays: [Array; 4]) -> (Vec<Entry>, Vec<Entry>) {
        let mut entries: Vec<_> = (0..length)
            .map(|index| arrays.map(|(offset, size)| self.number(offset + index * size, size)))
            .map(|[id, initial, flags, selector]| Entry { id: id as u16, initial, flags, selector })
            .collect();
        let used = entries.iter().take(limit.into()).take_while(|entry| entry.id != 0).count();
        let unused = entries.split_off(used);
        (entries, unused)
    }
}

fn are_zero(entries: &[Entry]) -> bool {
    entries.iter().all(|&entry| entry == Entry::default())
}

/// Zircon reads on past the used entries only as far as there are `counters`.
fn check_unused(used: &[Entry], unused: &[Entry], counters: u16) -> Result<(), Denial> {
    let examined = unused.len().min(usize::from(counters) - used.len());
    require(are_zero(&unused[..examined]), "unused entries are zero")
}

pub fn largest(width: u16) -> u64 {
    u64::MAX >> (64 - width)
}

impl Config {
    pub fn parse(hardware: &Hardware, bytes: &[u8]) -> Result<Self, Denial> {
        let parse = if hardware.arm64 { Self::parse_arm64 } else { Self::parse_x64 };
        let mut config = parse(hardware, Fields(bytes))?;
        let timebase = config.timebase;
        let mut counters = config.fixed.iter_mut().chain(&mut config.programmable);
        match counters.find(|entry| entry.id == timebase) {
            Some(entry) => entry.flags &= !USES_TIMEBASE,
            None => require(timebase == 0, "the timebase is a counter's event")?,
        }
        if config.records_branches && hardware.lbr_stack_size == 0 {
            return Err(Denial::Unsupported("the CPU records branches"));
        }
        Ok(config)
    }

    fn parse_x64(hardware: &Hardware, fields: Fields<'_>) -> Result<Self, Denial> {
        let [global_ctrl, fixed_ctrl, debug_ctrl] = [0, 8, 16].map(|at| fields.number(at, 8));
        let timebase = fields.number(24, 2) as u16;
        let counters = ((1 << hardware.programmable) - 1) | (((1 << hardware.fixed) - 1) << 32);
        require(debug_ctrl & !0x801 == 0, "debug_ctrl has only allowed bits")?;
        require(global_ctrl & !counters == 0, "global_ctrl enables counters that exist")?;
        require(fixed_ctrl >> (4 * hardware.fixed) == 0, "fixed_ctrl sets up counters that exist")?;

        let check_counter = |entry: &Entry, width| {
            require(entry.initial <= largest(width), "an initial value fits its counter")?;
            require(entry.flags <= ALL_FLAGS, "flags are known")?;
            if entry.flags & LAST_BRANCH != 0 && hardware.lbr_stack_size == 0 {
                return Err(Denial::Unsupported("the CPU records branches"));
            }
            check_follower(entry, timebase)
        };
        let (fixed, no_fixed) =
            fields.entries(3, hardware.fixed, [(26, 2), (80, 8), (168, 4), ABSENT]);
        for entry in &fixed {
            check_counter(entry, hardware.fixed_width)?;
            require(matches!(entry.id, 0x1001..=0x1003), "a fixed event has a register")?;
        }
        check_unused(&fixed, &no_fixed, hardware.fixed)?;

        let (programmable, no_programmable) =
            fields.entries(8, hardware.programmable, [(32, 2), (104, 8), (180, 4), (280, 8)]);
        for entry in &programmable {
            require(entry.selector <= 0xffff_ffff, "a selector has 32 bits")?;
            check_counter(entry, hardware.programmable_width)?;
        }
        check_unused(&programmable, &no_programmable, hardware.programmable)?;

        let (misc, no_misc) = fields.entries(16, 16, [(48, 2), ABSENT, (212, 4), ABSENT]);
        for entry in &misc {
            require(entry.flags <= ALL_FLAGS, "flags are known")?;
            require(entry.flags & (PC | LAST_BRANCH) == 0, "a misc event takes no samples")?;
            check_follower(entry, timebase)?;
            let number = entry.id & 0x7ff;
            require(matches!(number, 0..=4 | 10..=15 | 20..=30), "a misc id is in the table")?;
        }
        check_unused(&misc, &no_misc, 16)?;

        Ok(Self {
            timebase,
            fixed,
            programmable,
            misc,
            global_ctrl,
            fixed_ctrl,
            records_branches: debug_ctrl & 1 == 1,
            rest_is_zero: are_zero(&[no_fixed, no_programmable].concat())
                && fields.number(276, 4) == 0,
        })
    }

    fn parse_arm64(hardware: &Hardware, fields: Fields<'_>) -> Result<Self, Denial> {
        let timebase = fields.number(0, 2) as u16;
        let (fixed, no_fixed) =
            fields.entries(1, hardware.fixed, [(2, 2), (16, 8), (48, 4), ABSENT]);
        let (programmable, no_programmable) =
            fields.entries(6, hardware.programmable, [(4, 2), (24, 4), (52, 4), (76, 4)]);
        for entry in fixed.iter().chain(&programmable) {
            require(entry.selector <= 0xffff, "an event code has 16 bits")?;
            check_follower(entry, timebase)?;
        }
        let rest_is_zero =
            are_zero(&[no_fixed, no_programmable].concat()) && fields.number(100, 4) == 0;
        Ok(Self { timebase, fixed, programmable, rest_is_zero, ..Self::default() })
    }
}

fn check_follower(entry: &Entry, timebase: u16) -> Result<(), Denial> {
    require(entry.flags & USES_TIMEBASE == 0 || timebase != 0, "a follower has a timebase")
}
