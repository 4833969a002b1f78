//! `make_recording NAME > FILE` writes one of the tests' recordings, for the checks that run
//! outside cargo.

mod large;
mod synthetic;

use std::io::{self, BufWriter, Write};

fn main() -> io::Result<()> {
    let profile = match std::env::args().nth(1).as_deref() {
        Some("hostile") => synthetic::hostile(600),
        Some("slower") => synthetic::hostile(900),
        Some("waiting") => synthetic::waiting(800, 200),
        Some("empty") => synthetic::empty(),
        Some("large") => large::mixed(500_000),
        Some("varied") => large::varied(500_000),
        Some("wide") => large::wide(1000),
        Some("deep") => large::deep_threads(),
        _ => {
            return Err(io::Error::other(
                "name hostile, slower, waiting, empty, large, varied, wide or deep",
            ))
        }
    };
    let mut out = BufWriter::new(io::stdout());
    cpuperf_profile::file::write(&profile, &mut out)?;
    out.flush()
}
