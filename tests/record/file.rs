//! The recording file: whole, cut, damaged and hostile.

use cpuperf_profile::file::{read, write, ReadError, MAGIC, MAX_DEPTH};
use cpuperf_profile::model::*;
use perfmon::gap::{Gap, Kind};

/// `cpuperf record -F 199 -e cpu-clock,page-faults ./scenes faults 0.1`, built with `-g`.
const VERSION_1: &[u8] = include_bytes!("../fixtures/released/recording-1.rec");
/// The same, of `sh -c './scenes faults 0.1; exit 3'`.
const VERSION_2: &[u8] = include_bytes!("../fixtures/released/recording-2.rec");

fn bytes_of(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(profile, &mut bytes).unwrap();
    bytes
}

/// Every sample of one stack of `depth` frames, with these weights.
fn synthetic(depth: usize, weights: impl Iterator<Item = u64>) -> Profile {
    let mut facts = Facts::default();
    facts.events = vec![Event::new("e", "", Attribution::Sampled)];
    (facts.complete, facts.duration) = (true, 1 << 40);
    let mut profile = Profile::new(facts);
    let thread = profile.threads.intern(Thread::new(1, 2, "\u{1b}\n\"", ""));
    let library = profile.libraries.intern(Library::new("/l"));
    let function = profile.functions.intern(Function::new("f", library));
    let frame = profile.frames.intern(Frame::new(function));
    let stack = profile.intern_stack(vec![frame; depth], true);
    for (number, weight) in (0..).zip(weights) {
        // Time need not go forwards.
        profile.add_sample(Sample::new((number ^ 1) * 1000, 3, thread, stack), &[weight]);
    }
    profile
}

/// Has all that version 2 added.
fn with_every_field() -> Profile {
    let mut profile = synthetic(3, [7, 9, 2].into_iter());
    let facts = &mut profile.facts;
    (facts.window, facts.boot_id) = (true, "b007".into());
    (facts.events[0].modes, facts.events[0].estimated) = (Some(Modes::User), 5);
    facts.add_gap(Gap::new(Kind::UnprovedFile).subject("/a").count(2).amount(1, "stacks").of(3));
    facts.notes.push("In words.".into());

    let mut process = Process::default();
    (process.pid, process.parent, process.cgroup) = (4, Some(1), "/system.slice/a".into());
    (process.command_line, process.exit) = (vec!["a".into(), "b c".into()], Some(Exit::Signal(11)));
    (process.started, process.ended) = (Some(5), Some(900));
    let mut thread = Thread::new(4, 4, "a", "a");
    thread.process_entry = Some(profile.processes.push(process));
    let mut library = Library::new("/a");
    library.segments = vec![Segment { offset: 0x1000, size: 0x20, address: 0x401000 }];
    let function = Function::new("g", profile.libraries.push(library));
    let mut frame = Frame::new(profile.functions.push(function));
    (frame.address, frame.kind, frame.inferred) = (Some(0x1010), FrameKind::Generated, true);
    let (thread, frame) = (profile.threads.push(thread), profile.frames.push(frame));
    let mut wait = Sample::new(40, 0, thread, profile.intern_stack([frame], false));
    (wait.state, wait.count) = (State::Blocked, 3);
    profile.add_sample(wait, &[1 << 50]);
    let mut branch = Branch::new(frame, frame);
    (branch.mispredicted, branch.cycles) = (Some(true), 12);
    profile.add_branches(&[branch, Branch::new(frame, frame)]);
    profile
}

/// A file of one block with the right checksum, written from the documentation.
fn sealed(version: u8, payload: &[u8]) -> Vec<u8> {
    let header = [&MAGIC[..], &[version, 0, 0, 0], &(payload.len() as u32).to_le_bytes()].concat();
    let checksum = crc32fast::hash(&[&header, payload].concat());
    [&header, &checksum.to_le_bytes()[..], payload].concat()
}

#[track_caller]
fn assert_is_a_start_of(part: &Profile, whole: &Profile) {
    assert!(!part.facts.complete);
    assert_eq!(part.facts.samples, part.samples().len() as u64);
    assert!(part.samples().eq(whole.samples().take(part.samples().len())));
    assert!(part.stacks.iter().all(|(id, stack)| whole.stacks[id] == *stack));
    assert!(part.functions.iter().all(|(id, function)| whole.functions[id] == *function));
}

#[test]
fn version_1_still_reads() {
    let profile = read(VERSION_1).unwrap();
    let facts = &profile.facts;
    assert!(facts.complete && facts.kernel_hidden);
    assert_eq!((&*facts.target, facts.rate), ("./scenes faults 0.1", Some(Rate::Frequency(199))));
    assert_eq!((facts.samples, facts.events[1].total), (65, Some(20_027)));
    super::assert_callers(&profile, ";worker;", &[";main;", ";work;worker;"]);
}

#[test]
fn version_2_still_reads() {
    let profile = read(VERSION_2).unwrap();
    let facts = &profile.facts;
    assert!(facts.complete && !facts.window);
    assert_eq!((facts.samples, facts.events[1].total), (65, Some(20_106)));
    super::assert_callers(&profile, ";worker;", &[";main;", ";work;worker;"]);
    super::assert_caveat(&profile, "The command failed with status 3.");
    super::assert_caveat(&profile, "(9.7%) has no samples, as time in the kernel is hidden");
    let processes = profile.processes.iter().map(|(_, it)| (it.command_line.join(" "), it.exit));
    assert_eq!(
        Vec::from_iter(processes),
        [
            ("sh -c ./scenes faults 0.1; exit 3".into(), Some(Exit::Status(3))),
            ("./scenes faults 0.1".into(), None)
        ]
    );
    assert!(profile.frames.iter().all(|(_, frame)| frame.address.is_some()));
}

#[test]
fn version_1_gets_what_it_only_implied() {
    let profile = read(VERSION_1).unwrap();
    let facts = &profile.facts;
    assert_eq!((facts.window, facts.events[1].modes), (false, Some(Modes::User)));
    assert!(facts.caveats().iter().any(|note| note.contains("perf_event_paranoid is 2")));
    let stated = facts.gaps().into_iter().filter(|gap| gap.event.as_deref() == Some("page-faults"));
    let rows: u64 = profile.samples().map(|(_, weights)| weights[1]).sum();
    assert_eq!(rows + stated.filter_map(|gap| gap.amount).sum::<u64>(), 20_027);
}

#[test]
fn a_later_releases_entries_are_skipped_and_reported_and_its_fields_ignored() {
    let json = br#"{"new":1,"events":[{"name":"e","unit":"","scale":1,"attribution":"sampled"}]}"#;
    let run = [&[0, json.len() as u8 + 1, json.len() as u8], &json[..]].concat();
    let longer_file = [5, 4, 1, b'f', 0xff, 0xff];
    let payload = [&run[..], &[99, 2, 0xff, 0xff], &longer_file, &[0x80, 1, 0], &[2, 0]].concat();
    let profile = read(&sealed(2, &payload)[..]).unwrap();
    assert!(profile.facts.complete && profile.files.iter().map(|(_, it)| it).eq(["f"]));
    assert_eq!(
        profile.facts.caveats(),
        ["2 entries of the file are left out, as only a newer cpuperf can read them."]
    );
}

#[test]
fn what_is_written_is_read() {
    for profile in [read(VERSION_1).unwrap(), synthetic(MAX_DEPTH, 0..100_000), with_every_field()]
    {
        assert!(read(&bytes_of(&profile)[..]).unwrap() == profile);
    }
}

#[test]
fn every_cut_gives_the_intact_part() {
    [VERSION_1, VERSION_2].into_iter().for_each(cut_everywhere);
}

fn cut_everywhere(file: &[u8]) {
    let whole = read(file).unwrap();
    let mut sizes = Vec::new();
    for length in 0..file.len() {
        match read(&file[..length]) {
            Ok(part) => {
                assert_is_a_start_of(&part, &whole);
                sizes.push(part.facts.samples);
            }
            Err(error) => assert!(matches!(error, ReadError::NothingIntact) && sizes.is_empty()),
        }
    }
    sizes.dedup();
    assert!(sizes.is_sorted() && sizes.len() >= 3, "{sizes:?}");
}

#[test]
fn every_damaged_byte_is_noticed() {
    [VERSION_1, VERSION_2].into_iter().for_each(damage_everywhere);
}

fn damage_everywhere(file: &[u8]) {
    let whole = read(file).unwrap();
    for at in 0..file.len() {
        let mut bytes = file.to_vec();
        bytes[at] ^= 1 << (at % 8);
        if let Ok(part) = read(&bytes[..]) {
            assert_is_a_start_of(&part, &whole);
        }
    }
    let followed = read(&[file, file].concat()[..]).unwrap();
    super::assert_caveat(&followed, &format!("damaged from byte {}", file.len()));
}

#[test]
fn a_missing_block_is_noticed() {
    let profile = synthetic(1, 0..100_000);
    let mut bytes = bytes_of(&profile);
    let after =
        |at: usize| at + 8 + u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let second = after(12)..after(after(12));
    bytes.drain(second);
    assert_is_a_start_of(&read(&bytes[..]).unwrap(), &profile);
}

#[test]
fn nonsense_under_a_right_checksum_does_not_panic() {
    let payload = bytes_of(&with_every_field()).split_off(20);
    assert!(read(&sealed(2, &payload)[..]).unwrap().facts.complete);
    let mut refused = 0;
    for at in 0..payload.len() {
        for byte in [0, 0x7f, 0xff] {
            let mut payload = payload.clone();
            payload[at] = byte;
            match read(&sealed(2, &payload)[..]) {
                Ok(profile) => _ = (super::stacks(&profile), profile.facts.caveats()),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > payload.len() / 2);
}

/// What `cpuperf report` says of a file of `bytes` that it must refuse, with 256 MiB to do it in.
#[track_caller]
fn refusal(bytes: &[u8]) -> String {
    let scratch = test_support::Scratch::new();
    std::fs::write(scratch.join(super::RECORDING), bytes).unwrap();
    let script = "ulimit -v 262144 && exec \"$0\" report";
    let output = scratch.command("sh").args(["-c", script, super::CPUPERF]).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", super::stderr(&output));
    super::stderr(&output)
}

/// An entry with `start`, then a length, then `content`.
fn entry(start: &[u8], content: &[u8]) -> Vec<u8> {
    let length = [0, 7, 14, 21, 28].map(|shift| (content.len() >> shift) as u8 | 0x80);
    [start, &length, &[0], content].concat()
}

#[test]
fn claims_past_the_limits_are_refused_in_little_memory() {
    assert!(refusal(b"some other file").contains("not a recording"));
    assert!(refusal(&[&MAGIC[..], &[3, 0, 0, 0]].concat()).contains("newer cpuperf"));
    assert!(refusal(&[&MAGIC[..], &[1, 0, 0, 0], &[0xff; 8]].concat()).contains("damaged"));
    assert!(refusal(&bytes_of(&synthetic(MAX_DEPTH + 1, 0..1))).contains("4096 frames"));
    assert!(refusal(&bytes_of(&synthetic(1, [u64::MAX, 1].into_iter()))).contains("2^64"));

    let (run, progress, file) = (&[0][..], &[1, 0, 0, 0, 0, 0, 0, 0][..], &[5][..]);
    let two_to_the_56 = [0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 1];
    let list = |key, item: &str, count| format!("{{\"{key}\":[{}]}}", vec![item; count].join(","));
    let event = r#"{"name":"","unit":"","scale":1,"attribution":"sampled"}"#;
    for (payload, cause) in [
        ([file, &two_to_the_56].concat(), "unreadable entry"),
        ([progress, &two_to_the_56].concat(), "unreadable entry"),
        (entry(progress, &vec![0; 16_000_000]), "over 1 MiB"),
        (entry(run, list("notes", "\"a\"", 4_000_000).as_bytes()), "over 1 MiB"),
        (entry(run, list("events", event, 513).as_bytes()), "more than 512"),
        (
            entry(run, format!("{{\"other\":{}", "[".repeat(1_000_000)).as_bytes()),
            "unreadable facts",
        ),
    ] {
        let refusal = refusal(&sealed(1, &payload));
        assert!(refusal.contains(cause), "{refusal}");
    }
}
