//! `make_recording hostile|slower|large|empty > FILE` writes one of the tests' recordings, for the
//! checks that run outside cargo.

mod synthetic;

use std::io::{self, BufWriter, Write};

fn main() -> io::Result<()> {
    let profile = match std::env::args().nth(1).as_deref() {
        Some("hostile") => synthetic::hostile(600),
        Some("slower") => synthetic::hostile(900),
        Some("large") => synthetic::large(500_000),
        Some("empty") => synthetic::empty(),
        _ => return Err(io::Error::other("name one of hostile, slower, large and empty")),
    };
    let mut out = BufWriter::new(io::stdout());
    cpuperf_profile::file::write(&profile, &mut out)?;
    out.flush()
}
