use perfmon::buffer::Damage;
use perfmon::{EventId, Fault, Merged, Reader, Record};
use proptest::collection::vec;
use proptest::prelude::*;

fn buffer(version: u16, flags: u32, body: &[u8]) -> Vec<u8> {
    let end = 24 + body.len() as u64;
    let header = [&version.to_le_bytes()[..], &[1, 0], &flags.to_le_bytes(), &7i64.to_le_bytes()];
    [&header.concat(), &end.to_le_bytes()[..], body].concat()
}

fn time(ticks: i64) -> Vec<u8> {
    [&[1, 0, 0, 0], &ticks.to_le_bytes()[..]].concat()
}

fn tick(event: u8) -> Vec<u8> {
    vec![2, 0, event, 0]
}

#[test]
fn records_carry_their_offset_and_the_latest_time() {
    let mut bytes = buffer(0, 0, &[tick(1), time(50), tick(2)].concat());
    bytes.extend([0xff; 9]);
    let reader = Reader::new(3, &bytes).unwrap();
    assert_eq!((reader.arch(), reader.ticks_per_second(), reader.bytes().len()), (1, 7, 44));
    let seen: Vec<_> =
        reader.map(Result::unwrap).map(|it| (it.cpu, it.offset, it.time, it.record)).collect();
    assert_eq!(
        seen,
        [
            (3, 24, 0, Record::Tick { event: EventId(1) }),
            (3, 28, 50, Record::Time { ticks: 50 }),
            (3, 40, 50, Record::Tick { event: EventId(2) }),
        ]
    );
}

#[test]
fn each_flag_is_reported() {
    for (flags, expected) in [(0, (false, false)), (1, (true, false)), (2, (false, true))] {
        let bytes = buffer(0, flags, &[]);
        let reader = Reader::new(0, &bytes).unwrap();
        assert_eq!((reader.is_full(), reader.is_undercounted()), expected);
    }
}

#[test]
fn each_bad_header_is_named() {
    let fault = |bytes: &[u8]| Reader::new(0, bytes).unwrap_err().fault;
    assert_eq!(fault(&[0; 23]), Fault::NoHeader(23));
    assert_eq!(fault(&[0; 24]), Fault::EndInHeader(0));
    assert_eq!(fault(&buffer(2, 0, &[])), Fault::Version(2));
    assert_eq!(fault(&buffer(0, 0, &tick(1))[..27]), Fault::Truncated { end: 28, size: 27 });
}

#[test]
fn damage_has_its_offset_and_ends_only_its_own_buffer() {
    let damaged = buffer(0, 0, &[time(1), vec![9, 0, 0, 0], tick(1)].concat());
    let intact = buffer(0, 0, &time(2));
    let readers = [Reader::new(0, &damaged).unwrap(), Reader::new(1, &intact).unwrap()];
    let seen: Vec<_> = Merged::new(readers)
        .map(|item| item.map(|it| it.time).map_err(|it| (it.cpu, it.offset, it.fault)))
        .collect();
    assert_eq!(seen, [Ok(1), Err((0, 36, Fault::Record(Damage::UnknownType(9)))), Ok(2)]);
}

#[test]
fn merging_is_a_stable_sort() {
    let cpus = vec(vec((0..3i64, 0..3usize), 0..20), 0..9);
    let outcome = crate::seeded().run(&cpus, |cpus| {
        let buffers = Vec::from_iter(cpus.iter().map(|moments| {
            let mut now = 0;
            let body = moments.iter().flat_map(|&(step, ticks)| {
                now += step;
                [time(now), tick(1).repeat(ticks)].concat()
            });
            buffer(0, 0, &Vec::from_iter(body))
        }));
        let readers = (0..).zip(&buffers).map(|(cpu, bytes)| Reader::new(cpu, bytes).unwrap());
        let mut sorted: Vec<_> = readers.clone().flatten().collect();
        sorted.sort_by_key(|entry| entry.unwrap().time);
        prop_assert_eq!(Vec::from_iter(Merged::new(readers)), sorted);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_bytes_give_records_in_order_and_at_most_a_last_error() {
    let byte = prop_oneof![4 => Just(0), 2 => 0..9u8, 1 => 0x80..0x86u8, 1 => any::<u8>()];
    let outcome = crate::seeded().run(&(0..2u16, vec(byte, 0..200)), |(version, body)| {
        let bytes = buffer(version, 0, &body);
        let items: Vec<_> = Reader::new(0, &bytes).unwrap().collect();
        let offsets: Vec<_> =
            items.iter().map(|it| it.map_or_else(|e| e.offset, |e| e.offset)).collect();
        prop_assert!(offsets.windows(2).all(|pair| pair[0] < pair[1] && pair[1] < bytes.len()));
        prop_assert!(items.iter().rev().skip(1).all(Result::is_ok));
        prop_assert_eq!(items.is_empty(), body.is_empty());
        Ok(())
    });
    outcome.unwrap();
}
