//! pprof profiles, which come from other programs.

use cpuperf_profile::analysis::{Diff, Inlined, Weight};
use cpuperf_profile::{export, file, pprof};
use std::io::{self, Read};

/// The export of `recording`, zipped and not, and a profile in the manner of `ffx profiler`.
pub fn seeds(recording: &[u8]) -> Vec<Vec<u8>> {
    let (mut zipped, mut plain) = (Vec::new(), Vec::new());
    export::pprof(&file::read(recording).unwrap(), &mut zipped).unwrap();
    flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut plain).unwrap();
    let fuchsia: [&[u8]; 7] = [
        b"\x0a\x04\x08\x01\x10\x02\x5a\x04\x08\x03\x10\x02\x60\x05",
        b"\x12\x0e\x0a\x03\x01\x02\x02\x12\x01\x01\x1a\x04\x08\x03\x18\x07",
        b"\x1a\x06\x08\x01\x10\x10\x28\x03",
        b"\x22\x06\x08\x01\x10\x01\x18\x20",
        b"\x22\x0c\x08\x02\x18\xef\xfd\xb6\xf5\x0d\x22\x02\x08\x01",
        b"\x2a\x04\x08\x01\x10\x04",
        b"\x32\x00\x32\x07samples\x32\x05count\x32\x03tid\x32\x12thread: a (tid: 7)",
    ];
    let seeds = vec![zipped, plain, fuchsia.concat()];
    seeds.iter().for_each(|seed| assert!(pprof::read(&seed[..]).unwrap().facts.samples > 0));
    seeds
}

/// Whatever is accepted must be safe to use, and its export must be read too.
pub fn read(bytes: &[u8]) {
    let Ok(profile) = pprof::read(bytes) else { return };
    export::html(&profile, io::sink()).unwrap();
    export::folded(&profile, Weight::Samples, io::sink()).unwrap();
    export::firefox(&profile, io::sink()).unwrap();
    export::csv(&profile, Inlined::default(), io::sink()).unwrap();
    if let Ok(diff) = Diff::new(&profile, &profile, Inlined::default()) {
        assert!(diff.functions().iter().flat_map(|it| &it.own).all(|it| !it.significant));
    }
    let mut again = Vec::new();
    export::pprof(&profile, &mut again).unwrap();
    match pprof::read(&again[..]) {
        // The format's numbers are signed, and an export adds a sample type and comments.
        Ok(back) => assert!(
            back.facts.samples == profile.facts.samples || profile.facts.samples > i64::MAX as u64
        ),
        Err(error) => assert!(matches!(error, pprof::ReadError::TooLarge(_)), "{error}"),
    }
}
