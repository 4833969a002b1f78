//! Files that are cut short, damaged, or past a limit.

use super::perf_file::*;
use super::records::running;
use super::*;
use cpuperf_profile::perf_data::{self, Error};
use test_support::assert_says;

const SAMPLE_BYTES: usize = 56;

fn of_samples(count: u64) -> PerfFile {
    let mut file = running(&[Event::new("cycles", 0)]);
    (0..count).for_each(|index| _ = file.sample(1, 2000 + index, (IN_USER, 0x1010), &[]));
    file
}

/// How many samples are read, and whether they are said to be all.
fn read(bytes: &[u8]) -> Result<(u64, bool), Error> {
    let facts = perf_data::read(bytes, &Default::default())?.facts;
    Ok((facts.samples, facts.complete))
}

#[test]
fn a_file_that_is_cut_anywhere_gives_its_whole_samples_and_says_so() {
    let file = of_samples(4);
    let bytes = file.in_file_mode();
    let records = bytes.windows(file.records.len()).position(|it| it == file.records).unwrap();
    let samples = records + file.records.len() - 4 * SAMPLE_BYTES;
    for length in 8..bytes.len() {
        match read(&bytes[..length]) {
            Ok(found) => {
                let whole = (length.saturating_sub(samples) / SAMPLE_BYTES).min(4);
                assert_eq!(found, (whole as u64, false), "{length}");
            }
            Err(error) => {
                assert!(length < records && matches!(error, Error::BadHeader), "{length}")
            }
        }
    }
    assert_eq!(read(&bytes).unwrap(), (4, true));
}

#[test]
fn compressed_records_that_are_cut_give_their_whole_blocks() {
    let bytes = of_samples(100).compress(700).in_pipe_mode();
    assert_eq!(read(&bytes).unwrap(), (100, true));
    let (samples, is_complete) = read(&bytes[..bytes.len() - 1]).unwrap();
    assert!((80..100).contains(&samples) && !is_complete, "{samples}");
}

#[test]
fn damage_is_placed_and_what_came_before_it_is_kept() {
    let mut bytes = of_samples(10).in_pipe_mode();
    let at = bytes.len() - 3 * SAMPLE_BYTES;
    bytes[at..at + 8].fill(0);
    let report = Place::with(&bytes).report("");
    assert_eq!((&report["samples"], &report["complete"]), (&7.into(), &false.into()));
    assert_eq!(gap(&report, "damaged").unwrap()["subject"], at.to_string());
}

#[test]
fn records_of_later_kernels_and_unknown_events_are_counted() {
    let mut file = running(&[Event::new("cycles", 0), Event::new("instructions", 0)]);
    file.other(40, 0, (2000, 1), &[]).sample(9, 2000, (IN_USER, 0x1010), &[]);
    let report =
        Place::with(&file.sample(1, 3000, (IN_USER, 0x1010), &[]).in_file_mode()).report("");
    assert_eq!(
        (&report["samples"], &gap(&report, "skipped").unwrap()["amount"]),
        (&1.into(), &2.into())
    );
}

#[test]
fn what_is_past_a_limit_or_not_supported_is_refused_with_the_reason() {
    let many_events = PerfFile::new(&[Event::new("e", 0); 8193]);
    let mut sampled_events = PerfFile::new(&[Event::new("e", 0); 510]);
    (1..=510).for_each(|id| _ = sampled_events.sample(id, 1, (IN_USER, 0), &[]));
    for (bytes, reason) in [
        (many_events.in_file_mode(), "more than 8,192 events"),
        (sampled_events.in_file_mode(), "more than 509 events with samples"),
        (compression_bomb(), "for each compressed byte"),
        (b"2ELIFREP\0\0\0\0\0\0\0\x10".into(), "big-endian"),
        (b"PERFILE2\x10\0\0\0\0\0\0\0".into(), "header is cut short"),
    ] {
        assert_says(&Place::with(&bytes).run("cpuperf report", 2).1, reason);
    }
}

/// One empty record, then blocks of 12 bytes that each repeat it 8,192 times.
fn compression_bomb() -> Vec<u8> {
    let record = [&[8 << 3, 0, 0][..], &[68, 0, 0, 0, 0, 0, 8, 0]].concat();
    // No literals, and one sequence whose three codes are given outright: copy 65,536 bytes (code
    // 51, plus 32,765) from 8 back (code 3, plus 3).
    let bits: u32 = 1 << 18 | 3 << 15 | 32_765;
    let copy = [&[9 << 3 | 4, 0, 0][..], &[0, 1, 0b0101_0100, 0, 3, 51], &bits.to_le_bytes()[..3]]
        .concat();
    let frame = [&ZSTD_HEADER[..], &record, &copy.repeat(1000)].concat();
    PerfFile::new(&[Event::new("cycles", 0)]).raw(81, 0, &frame).in_pipe_mode()
}
