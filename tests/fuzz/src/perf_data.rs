//! perf.data files, which come from other machines.

use crate::perf_file::*;
use cpuperf_profile::analysis::Weight;
use cpuperf_profile::export::{self, ScriptOptions};
use cpuperf_profile::{file, perf_data};
use std::io;

/// One recording with every sort of record, in file mode, in pipe mode and compressed.
pub fn seeds() -> Vec<Vec<u8>> {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;

    let events = [
        Event {
            read_format: 0b11100,
            ..Event::new("cpu_core/cycles/", field::READ | field::CALLCHAIN)
        },
        Event::new("cpu_atom/cycles/", field::CALLCHAIN | field::REGS_AND_STACK),
        Event::new("sched:sched_switch", field::BRANCH_STACK),
        Event::new("instructions", 0),
    ];
    let mut file = PerfFile::new(&events);
    file.map_in_kernel(KERNEL, 0x1000, "[kernel.kallsyms]_text");
    file.map_in_kernel(KERNEL + 0x2000, 0x1000, "/m.ko").build_id("/a", [1; 20]);
    file.other(17, 0, (0, 0), &[words(&[KERNEL + 0x4000, 64]), padded("bpf_a")].concat());
    file.exec(1, "a").map(2, [0x1000, 0x1000, 0], 5, "/a").map(2, [0x3000, 0x1000, 0], 0, "//anon");
    file.other(7, 0, (3, 1), &words(&[PID << 32 | 8, PID << 32 | 8, 3]));
    let read_and_chain = [2, 10, 1, 0, 20, 4, 0, 5, KERNEL_PART, KERNEL, USER_PART, 0x1010, 0x3010];
    file.sample(1, 4, (IN_KERNEL, KERNEL), &read_and_chain);
    let registers = [0, 0, 0, 0, 0, 0, 0x9000, 0x9000, 0x3020, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let copied = [&[0, 2][..], &registers, &[16, 0, 0x1020, 16]].concat();
    file.sample(2, 6, (IN_USER, 0x3020), &copied);
    file.sample(3, 5, (IN_USER, 0x1030), &[1, 0x1000, 0x1030, 1]);
    file.switch_out(7, false).switch_in(9).other(2, 0, (10, 1), &words(&[1, 3]));
    file.other(4, 0, (11, 1), &words(&[PID << 32 | PID, PID << 32 | PID, 11]));
    file.other(13, 0, (0, 1), &words(&[3])).raw(71, 0, &words(&[0; 5]));
    let seeds = vec![file.in_file_mode(), file.in_pipe_mode(), file.compress(300).in_pipe_mode()];
    for seed in &seeds {
        let facts = perf_data::read(&seed[..], &Default::default()).unwrap().facts;
        assert_eq!((facts.samples, facts.lost, facts.complete), (2, 3, true));
    }
    seeds
}

/// Whatever is accepted must be safe to use, and must convert to a recording that reads the same.
pub fn read(bytes: &[u8]) {
    let Ok(profile) = perf_data::read(bytes, &Default::default()) else { return };
    export::script(&profile, &ScriptOptions::new(&profile), io::sink()).unwrap();
    export::folded(&profile, Weight::Samples, io::sink()).unwrap();
    export::firefox(&profile, io::sink()).unwrap();
    let mut recording = Vec::new();
    file::write(&profile, &mut recording).unwrap();
    assert!(file::read(&recording[..]).unwrap().samples().eq(profile.samples()));
}
