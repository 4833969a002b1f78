//! The `cpuperf` tool, over FIDL.

use perfmon_fuchsia::Client;
use std::process::ExitCode;

fn main() -> ExitCode {
    perfmon::tool::cpuperf(std::env::args_os().skip(1), || Ok(Box::new(Client::connect()?)))
}
