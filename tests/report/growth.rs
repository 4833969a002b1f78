//! Memory and work follow the size of the file. These count bytes and allocations, and
//! `cargo bench -- growth` takes the times.

use crate::{large, Place, CPUPERF};
use cpuperf_profile::analysis::{Diff, Grouping, Inlined, Selection, Weight};
use cpuperf_profile::model::Profile;
use cpuperf_profile::{export, fxt, pprof};
use std::io::{self, Write};
use std::process::Stdio;

/// Runs each of `commands` with no more than `megabytes` of memory to allocate.
fn assert_fits(profile: &Profile, megabytes: u32, commands: &[&str]) {
    let place = Place::with(profile);
    for args in commands {
        let script = format!("ulimit -d {}; exec \"$0\" {args}", megabytes * 1000);
        let mut command = place.0.command("sh");
        let output = command.args(["-c", &script, CPUPERF]).stdout(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

/// A sum for each stack and event would take 2.1 GB, and for each function and event 0.4 GB.
#[test]
fn many_events_multiply_neither_stacks_nor_functions() {
    let commands = ["report", "report --tree", "report --json --limit 9", "export -f html"];
    assert_fits(&large::wide(100_000), 160, &commands);
}

#[test]
fn a_diff_of_too_many_events_says_which_it_left_out() {
    let place = Place::with(&large::wide(1000));
    let diff = place.json("diff cpuperf.rec cpuperf.rec --json --limit 1 -e event500");
    let left_out =
        diff["gaps"].as_array().unwrap().iter().filter(|it| it["kind"] == "too-many-measures");
    assert_eq!((diff["units"].as_object().unwrap().len(), left_out.count()), (33, 512 - 33));
    assert_eq!(diff["whole"]["event500"]["after"], 128.0);
}

#[test]
fn the_firefox_export_of_half_a_million_samples_is_not_held_in_memory() {
    assert_fits(&large::mixed(500_000), 128, &["export -f firefox"]);
}

#[test]
fn threads_share_their_stacks_in_the_firefox_export() {
    let profile = large::deep_threads();
    assert_fits(&profile, 16, &["export -f firefox"]);
    let mut written = Counter(0);
    export::firefox(&profile, &mut written).unwrap();
    assert!(written.0 < 3_000_000, "{}", written.0);
}

struct Counter(u64);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The sizes differ by a power of two, so that lists which double have the same share to spare.
#[test]
fn eight_times_the_samples_take_eight_times_the_work() {
    type Job = fn(&Profile, &mut Counter) -> io::Result<()>;
    fn ignore<T>(_: T) -> io::Result<()> {
        Ok(())
    }
    const INLINED: Inlined = Inlined::InCaller;
    let jobs: [(&str, Job); 11] = [
        ("rows", |it, _| ignore(Selection::all(it).rows(Grouping::Function(INLINED)))),
        ("tree", |it, _| ignore(Selection::all(it).call_tree(INLINED, Weight::Samples))),
        ("diff", |it, _| ignore(Diff::new(it, it, INLINED))),
        ("diff page", |it, out| export::html_diff(&Diff::new(it, it, INLINED).unwrap(), out)),
        ("html", |it, out| export::html(it, out)),
        ("folded", |it, out| export::folded(it, Weight::Samples, out)),
        ("pprof", |it, out| export::pprof(it, out)),
        ("firefox", |it, out| export::firefox(it, out)),
        ("fxt", |it, out| fxt::write_profile(it, out)),
        ("csv", |it, out| export::csv(it, INLINED, out)),
        ("pprof and back", |it, _| {
            let mut bytes = Vec::new();
            export::pprof(it, &mut bytes)?;
            ignore(pprof::read(&bytes[..]).unwrap())
        }),
    ];
    let profiles = [2500, 20_000].map(large::varied);
    for (name, job) in jobs {
        let [small, large] = profiles.each_ref().map(|profile| {
            let mut written = Counter(0);
            let used = allocation_counter::measure(|| job(profile, &mut written).unwrap());
            [used.count_total, used.bytes_total, used.bytes_max, written.0]
        });
        let is_linear = small.iter().zip(large).all(|(&small, large)| large <= small * 9);
        assert!(is_linear, "{name}: allocations, their bytes, peak, output: {small:?} {large:?}");
    }
}
