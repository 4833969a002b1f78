//! perf's flags, as its users type them.

use super::*;
use cpuperf_profile::model::Rate;
use test_support::{assert_says, has_unprivileged_perf};

#[test]
fn call_graph_sets_the_size_of_the_copy_or_says_what_it_does_not_do() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let facts = record(&scratch, "--call-graph dwarf,8 ./scenes work 0.1").facts;
        assert!(facts.cut_short * 2 > facts.samples, "{facts:?}");
        let mut command = unprivileged(&scratch, "--call-graph lbr ./scenes work 0");
        assert_says(&stderr(&succeed(&mut command)), "--call-graph lbr does not apply");
        let mut command = unprivileged(&scratch, "--call-graph dwarf,99999 true");
        assert_says(&test_support::output(&mut command, 2).1, "from 1 to 65528");
    }
}

#[test]
fn the_highest_frequency_is_the_kernels() {
    if has_unprivileged_perf() {
        let most = std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").unwrap();
        let most: u64 = most.trim().parse().unwrap();
        // The kernel may lower it meanwhile.
        let rate = record(&scenes(&[]), "-F max --stack-size 8 true").facts.rate;
        assert!(matches!(rate, Some(Rate::Frequency(it)) if (most / 2..=most).contains(&it)));
    }
}

#[test]
fn mmap_pages_sets_the_size_of_the_kernels_buffer() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let mut command = unprivileged(&scratch, "-m 128K sh -c");
        let maps = succeed(command.arg("grep perf_event /proc/$PPID/maps")).stdout;
        let size = |line: &str| {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).unwrap());
            end - start - rustix::param::page_size()
        };
        let sizes = Vec::from_iter(String::from_utf8(maps).unwrap().lines().map(size));
        assert!(sizes.contains(&(128 << 10)) && sizes.iter().all(|&it| it < 1 << 20), "{sizes:?}");
    }
}

#[test]
fn no_inherit_leaves_out_a_child() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        let mut command = unprivileged(&scratch, "-i sh -c");
        let profile = record_with(&scratch, command.arg("./scenes work 0.1; true"));
        assert_eq!(count(&profile, ";worker;"), 0);
        assert_caveat(&profile, "-i leaves out");
    }
}
