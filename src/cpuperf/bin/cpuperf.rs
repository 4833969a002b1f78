//! The command-line tool.

fn main() -> std::process::ExitCode {
    cpuperf::main()
}
