//! `make_recording NAME > FILE` writes one of the tests' recordings, for the checks that run
//! outside cargo.

mod for_page;
mod large;
mod synthetic;

use std::io::{self, BufWriter, Write};

fn main() -> io::Result<()> {
    let profile = match std::env::args().nth(1).as_deref() {
        Some("hostile") => synthetic::hostile(600),
        Some("slower") => synthetic::hostile(900),
        Some("waiting") => synthetic::waiting(800, 200),
        Some("empty") => synthetic::empty(),
        Some("lanes") => for_page::lanes(),
        Some("interrupted") => for_page::interrupted(),
        Some("layered") => for_page::layered(2000),
        Some("grown") => for_page::layered(3000),
        Some("large") => large::mixed(500_000),
        Some("varied") => large::varied(500_000),
        Some("wide") => large::wide(1000),
        Some("deep") => large::deep_threads(),
        _ => return Err(io::Error::other("name one of the recordings in make_recording.rs")),
    };
    let mut out = BufWriter::new(io::stdout());
    cpuperf_profile::file::write(&profile, &mut out)?;
    out.flush()
}
