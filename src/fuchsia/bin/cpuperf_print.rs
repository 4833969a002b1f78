//! The `cpuperf_print` tool.

use std::process::ExitCode;

fn main() -> ExitCode {
    perfmon::tool::cpuperf_print(std::env::args_os().skip(1))
}
