//! Prints the records of a `.cpsession`, as upstream's command of this name does.

#![forbid(unsafe_code)]

#[global_allocator]
static ALLOCATOR: perfmon_linux::ExitOnFailure<1> = perfmon_linux::ExitOnFailure;

fn main() -> std::process::ExitCode {
    perfmon_linux::launch::survive_file_size_limit();
    perfmon::tool::cpuperf_print(std::env::args_os().skip(1))
}
