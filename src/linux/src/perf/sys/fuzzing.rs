//! The ring parser's entry for a fuzzer.

use super::attr::{Attr, ReadFormat, SampleType};
use super::records::{self, Entry};

/// Parses a ring's records. The first three bytes choose the counter's sample and read formats.
pub fn ring(bytes: &[u8]) {
    let [low, high, read_format, ref records @ ..] = *bytes else { return };
    let mut attr = Attr::dummy();
    attr.sample_type = SampleType::from_bits_truncate(u16::from_le_bytes([low, high]).into());
    attr.read_format = ReadFormat::from_bits_truncate(read_format.into());

    let mut rest = records;
    while let Some((record, later)) =
        records::size(rest).and_then(|size| rest.split_at_checked(size))
    {
        std::hint::black_box(records::time_offset(record, record.len()));
        if let Some(Entry::Sample(sample)) = records::entry(record, &attr) {
            let frames = sample.kernel_frames.len() + sample.user_frames.len();
            let members = (0..).map_while(|member| sample.group.get(member)).count();
            assert!(8 * (frames + members) + sample.stack.len() < record.len());
        }
        rest = later;
    }
}
