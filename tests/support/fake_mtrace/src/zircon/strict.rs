//! What Zircon trusts a driver to get right. It stages a config that breaks these rules, and then
//! gives useless data or crashes.

use super::config::{largest, Config, Entry, LAST_BRANCH, USES_TIMEBASE};
use super::Hardware;

const OS_OR_USER: u64 = 0x3;
const MISC_GROUP: u16 = 4;

/// The rules that have been broken.
#[derive(Default)]
struct Broken(Vec<String>);

impl Broken {
    fn unless(&mut self, holds: bool, rule: &str) {
        if !holds {
            self.0.push(rule.into());
        }
    }

    fn check_x64(&mut self, hardware: &Hardware, config: &Config) {
        let (mut enabled, mut fixed_bits) = (0, 0);
        for entry in &config.fixed {
            let register = entry.id - 0x1001;
            self.unless(register < hardware.fixed, "a fixed event's register exists");
            let control = config.fixed_ctrl >> (4 * register);
            self.check_counter(entry, control & 0x3 != 0, control & 0x8 != 0);
            enabled |= 1 << (32 + register);
            fixed_bits |= 0xf << (4 * register);
        }
        for (index, entry) in config.programmable.iter().enumerate() {
            let bit = |number: u32| (entry.selector >> number) & 1 == 1;
            self.unless(bit(22) && entry.selector & 0xffff != 0, "a selector enables an event");
            self.check_counter(entry, bit(16) || bit(17), bit(20));
            let loaded = entry.initial as i32 as u64 & largest(hardware.programmable_width);
            self.unless(loaded == entry.initial, "an initial value survives sign extension");
            enabled |= 1 << index;
        }
        self.unless(config.misc.len() <= hardware.misc.into(), "there is a counter for each event");
        self.unless(config.misc.iter().all(|it| it.id >> 11 == MISC_GROUP), "a misc id is misc");
        self.unless(config.global_ctrl == enabled, "global_ctrl enables the used counters alone");
        let stray = config.fixed_ctrl & !fixed_bits;
        self.unless(stray == 0, "fixed_ctrl sets up the used counters alone");

        let mut counters = config.fixed.iter().chain(&config.programmable);
        let flagged = counters.any(|entry| entry.flags & LAST_BRANCH != 0);
        self.unless(
            config.records_branches == flagged,
            "debug_ctrl agrees with the LastBranch flags",
        );
    }

    fn check_counter(&mut self, entry: &Entry, counts: bool, interrupts: bool) {
        self.unless(counts, "a counter counts in some mode");
        self.unless(
            interrupts == (entry.flags & USES_TIMEBASE == 0),
            "all but followers interrupt",
        );
    }

    fn check_arm64(&mut self, config: &Config) {
        self.unless(config.fixed.iter().all(|it| it.id == 0x1001), "the fixed event is the cycles");
        for entry in config.fixed.iter().chain(&config.programmable) {
            self.unless(entry.flags & OS_OR_USER != 0, "a counter counts in some mode");
            self.unless(entry.flags <= OS_OR_USER && entry.initial == 0, "arm64 only tallies");
        }
    }
}

/// Each rule that `config` breaks.
pub fn complaints(hardware: &Hardware, config: &Config) -> Vec<String> {
    let mut broken = Broken::default();
    if hardware.arm64 {
        broken.check_arm64(config);
    } else {
        broken.check_x64(hardware, config);
    }
    let all = [&config.fixed[..], &config.programmable, &config.misc].concat();
    broken.unless(!all.is_empty(), "there is an event");
    broken.unless(config.rest_is_zero, "padding, and entries that have no counter, are zero");
    for (index, entry) in all.iter().enumerate() {
        broken.unless(all[..index].iter().all(|other| other.id != entry.id), "ids differ");
        broken.unless(
            (entry.flags & USES_TIMEBASE != 0) == (config.timebase != 0 && entry.initial == 0),
            "the followers are the unsampled events of a config with a timebase",
        );
    }
    broken.0
}
