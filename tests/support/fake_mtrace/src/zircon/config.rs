//! The checks of `STAGE_CONFIG`: all that Zircon makes, and those that it leaves to the driver.

use super::{require, Denial, Hardware};

const OS_OR_USER: u64 = 0x3;
pub const PC: u64 = 0x4;
pub const USES_TIMEBASE: u64 = 0x8;
pub const LAST_BRANCH: u64 = 0x10;

const MISC_GROUP: u16 = 0x2000;

/// One used index of a config's arrays.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Entry {
    pub id: u16,
    pub initial: u64,
    pub flags: u64,
    selector: u64,
}

#[derive(Clone)]
pub struct Config {
    pub timebase: u16,
    pub fixed: Vec<Entry>,
    pub programmable: Vec<Entry>,
    pub misc: Vec<Entry>,
    pub records_branches: bool,
}

/// An array's offset, and the size of its elements.
type Array = (usize, usize);
const ABSENT: Array = (0, 0);

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn number(&self, offset: usize, size: usize) -> u64 {
        self.0[offset..][..size].iter().rev().fold(0, |high, &low| (high << 8) | u64::from(low))
    }

    /// The used entries of parallel arrays: ids, initial values, flags and selectors.
    fn entries(&self, length: usize, limit: u16, arrays: [Array; 4]) -> Result<Vec<Entry>, Denial> {
        let mut entries: Vec<_> = (0..length)
            .map(|index| arrays.map(|(offset, size)| self.number(offset + index * size, size)))
            .map(|[id, initial, flags, selector]| Entry { id: id as u16, initial, flags, selector })
            .collect();
        let unused = entries.split_off(entries.iter().take_while(|entry| entry.id != 0).count());
        require(unused.iter().all(|&entry| entry == Entry::default()), "unused entries are zero")?;
        require(entries.len() <= limit.into(), "there is a counter for each event")?;
        Ok(entries)
    }
}

pub fn largest(width: u16) -> u64 {
    u64::MAX >> (64 - width)
}

impl Config {
    pub fn parse(hardware: &Hardware, bytes: &[u8]) -> Result<Self, Denial> {
        let parse = if hardware.arm64 { Self::parse_arm64 } else { Self::parse_x64 };
        let config = parse(hardware, Fields(bytes))?;
        let all = [&config.fixed[..], &config.programmable, &config.misc].concat();
        require(!all.is_empty(), "there is an event")?;
        for (index, entry) in all.iter().enumerate() {
            require(all[..index].iter().all(|other| other.id != entry.id), "ids differ")?;
            require(entry.flags <= 0x1f, "flags are known")?;
            require(
                (entry.flags & USES_TIMEBASE != 0) == (config.timebase != 0 && entry.initial == 0),
                "the followers are the unsampled events of a config with a timebase",
            )?;
        }
        let mut counters = config.fixed.iter().chain(&config.programmable);
        require(
            config.timebase == 0
                || counters.any(|entry| entry.id == config.timebase && entry.initial != 0),
            "the timebase is a sampled counter",
        )?;
        Ok(config)
    }

    fn parse_x64(hardware: &Hardware, fields: Fields<'_>) -> Result<Self, Denial> {
        let fixed = fields.entries(3, hardware.fixed, [(26, 2), (80, 8), (168, 4), ABSENT])?;
        let programmable =
            fields.entries(8, hardware.programmable, [(32, 2), (104, 8), (180, 4), (280, 8)])?;
        let misc = fields.entries(16, hardware.misc, [(48, 2), ABSENT, (212, 4), ABSENT])?;
        require(fields.number(276, 4) == 0, "padding is zero")?;
        let [global_ctrl, fixed_ctrl, debug_ctrl] = [0, 8, 16].map(|at| fields.number(at, 8));

        let (mut enabled, mut fixed_bits) = (0, 0);
        for entry in &fixed {
            let register = entry.id.wrapping_sub(0x1001);
            require(register < hardware.fixed.min(3), "a fixed event's register exists")?;
            let control = fixed_ctrl >> (4 * register);
            check_counter(entry, hardware.fixed_width, control & 0x3 != 0, control & 0x8 != 0)?;
            enabled |= 1 << (32 + register);
            fixed_bits |= 0xf << (4 * register);
        }
        for (index, entry) in programmable.iter().enumerate() {
            let bit = |number: u32| (entry.selector >> number) & 1 == 1;
            let width = hardware.programmable_width;
            require(entry.selector <= 0xffff_ffff, "a selector has 32 bits")?;
            require(bit(22) && entry.selector & 0xffff != 0, "a selector enables an event")?;
            check_counter(entry, width, bit(16) || bit(17), bit(20))?;
            let loaded = entry.initial as i32 as u64 & largest(width);
            require(loaded == entry.initial, "an initial value survives sign extension")?;
            enabled |= 1 << index;
        }
        for entry in &misc {
            let number = entry.id.wrapping_sub(MISC_GROUP);
            require(matches!(number, 0..=4 | 10..=15 | 20..=30), "a misc id is in the table")?;
            require(entry.flags & (PC | LAST_BRANCH) == 0, "a misc event takes no samples")?;
        }
        require(global_ctrl == enabled, "global_ctrl enables the used counters alone")?;
        require(fixed_ctrl & !fixed_bits == 0, "fixed_ctrl sets up the used counters alone")?;
        require(debug_ctrl & !0x801 == 0, "debug_ctrl has only allowed bits")?;

        let records_branches = debug_ctrl & 1 == 1;
        let flagged = fixed.iter().chain(&programmable).any(|entry| entry.flags & LAST_BRANCH != 0);
        require(records_branches == flagged, "debug_ctrl agrees with the LastBranch flags")?;
        require(!flagged || hardware.lbr_stack_size > 0, "the CPU records branches")?;
        let timebase = fields.number(24, 2) as u16;
        Ok(Self { timebase, fixed, programmable, misc, records_branches })
    }

    fn parse_arm64(hardware: &Hardware, fields: Fields<'_>) -> Result<Self, Denial> {
        let fixed = fields.entries(1, hardware.fixed, [(2, 2), (16, 8), (48, 4), ABSENT])?;
        let programmable =
            fields.entries(6, hardware.programmable, [(4, 2), (24, 4), (52, 4), (76, 4)])?;
        require(fields.number(100, 4) == 0, "padding is zero")?;
        require(fixed.iter().all(|entry| entry.id == 0x1001), "the fixed event is the cycles")?;
        for entry in fixed.iter().chain(&programmable) {
            require(entry.selector <= 0xffff, "an event code has 16 bits")?;
            require(entry.flags & OS_OR_USER != 0, "a counter counts in some mode")?;
            require(entry.flags <= OS_OR_USER && entry.initial == 0, "arm64 only tallies")?;
        }
        let timebase = fields.number(0, 2) as u16;
        Ok(Self { timebase, fixed, programmable, misc: Vec::new(), records_branches: false })
    }
}

fn check_counter(entry: &Entry, width: u16, counts: bool, interrupts: bool) -> Result<(), Denial> {
    require(entry.initial <= largest(width), "an initial value fits its counter")?;
    require(counts, "a counter counts in some mode")?;
    require(interrupts == (entry.flags & USES_TIMEBASE == 0), "all but followers interrupt")
}
