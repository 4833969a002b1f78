//! The Linux service: it parses its options, gives up what it does not need, and serves.

#![forbid(unsafe_code)]

mod capabilities;
mod filter;
mod listener;

use clap::Parser;
use listener::Listener;
use perfmon_linux::service::{Access, Limit, Limits, Server, DEFAULT_SOCKET};
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// Lets ordinary users count and profile with cpuperf, by opening the counters for them.
///
/// Only root is served, until a group is named.
#[derive(Parser)]
#[command(name = "cpu-trace", version, max_term_width = 100)]
#[command(after_help = "Examples:
  cpu-trace --group cpuperf                     Members may measure their own processes
  cpu-trace --group cpuperf --system-group adm  Members of adm may also measure the machine")]
struct Args {
    /// Listen here, unless systemd passes a socket
    #[arg(long, value_name = "PATH", default_value = DEFAULT_SOCKET)]
    socket: PathBuf,

    /// Members may measure their own processes, with core and software events
    #[arg(long, value_name = "NAME", value_parser = group_id)]
    group: Option<u32>,

    /// Members may also measure the system and others' processes, with tracepoints and uncore events
    #[arg(long, value_name = "NAME", value_parser = group_id)]
    system_group: Option<u32>,

    /// Also log each connection
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits, for each user and then optionally in all")]
struct LimitArgs {
    /// Open connections [default: 128,1024]
    #[arg(long, value_name = "N[,N]", value_parser = amounts)]
    max_connections: Option<Amounts>,

    /// Memory for buffers, in MiB [default: a quarter and a half of the machine's]
    #[arg(long, value_name = "N[,N]", value_parser = amounts)]
    max_memory: Option<Amounts>,

    /// Buffers and rings, by number [default: 24576,49152, or less if `ulimit -Hn` is low]
    #[arg(long, value_name = "N[,N]", value_parser = amounts)]
    max_buffers: Option<Amounts>,

    /// Open counters: events times threads times CPUs [default: a quarter and a half of `ulimit -Hn`]
    #[arg(long, value_name = "N[,N]", value_parser = amounts)]
    max_counters: Option<Amounts>,

    /// Samples a second on one CPU, over all sessions [default: 100000,400000]
    #[arg(long, value_name = "N[,N]", value_parser = amounts)]
    max_sample_rate: Option<Amounts>,

    /// Close a connection that is silent this long while it measures nothing; 0 for never [default: 600]
    #[arg(long, value_name = "SECONDS")]
    max_idle: Option<u32>,
}

/// For each user, and in all.
#[derive(Clone, Copy)]
struct Amounts(u32, Option<u32>);

fn amounts(text: &str) -> Result<Amounts, &'static str> {
    let number = |text: &str| text.trim().parse().map_err(|_| "give one or two whole numbers");
    Ok(match text.split_once(',') {
        Some((per_user, in_all)) => Amounts(number(per_user)?, Some(number(in_all)?)),
        None => Amounts(number(text)?, None),
    })
}

impl LimitArgs {
    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        for (limit, given, unit) in [
            (&mut limits.connections, self.max_connections, 1),
            (&mut limits.memory, self.max_memory, 1 << 20),
            (&mut limits.buffers, self.max_buffers, 1),
            (&mut limits.counters, self.max_counters, 1),
            (&mut limits.sample_rate, self.max_sample_rate, 1),
        ] {
            let Some(Amounts(per_user, in_all)) = given else { continue };
            let per_user = u64::from(per_user) * unit;
            let in_all = in_all.map_or(limit.in_all.max(per_user), |all| u64::from(all) * unit);
            *limit = Limit { per_user, in_all };
        }
        limits.idle = self.max_idle.map_or(limits.idle, |idle| Duration::from_secs(idle.into()));
        limits
    }
}

fn group_id(name: &str) -> Result<u32, String> {
    let known = uzers::get_group_by_name(name).map(|group| group.gid());
    known.or_else(|| name.parse().ok()).ok_or_else(|| {
        format!("there is no such group; create it with `groupadd --system {name}`, or give an id")
    })
}

fn failed<E: Into<io::Error>>(act: &str) -> impl FnOnce(E) -> String + '_ {
    move |error| format!("cannot {act}: {}", error.into())
}

fn run(args: Args) -> Result<(), String> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .map_err(failed("raise the limit on open files"))?;
    let (stop, signalled) = UnixStream::pair().map_err(failed("watch for signals"))?;
    for signal in [SIGTERM, SIGINT] {
        let signalled = signalled.try_clone();
        signalled
            .and_then(|signalled| signal_hook::low_level::pipe::register(signal, signalled))
            .map_err(failed("watch for signals"))?;
    }
    let mut access = Access::default();
    (access.group, access.system_group) = (args.group, args.system_group);
    let server = Server::new(access, args.limits.limits()).map_err(failed("start"))?;

    let listener = Listener::open(&args.socket)?;
    let capabilities = capabilities::keep_needed().map_err(failed("give up capabilities"))?;
    filter::install(listener.has_file())
        .map_err(|error| format!("cannot filter system calls: {error}"))?;
    tracing::info!(group = args.group, system_group = args.system_group, %capabilities, "listening on {listener}");
    server.run(&listener, stop).map_err(failed("accept connections"))?;
    tracing::info!("stopped");
    Ok(())
}

fn main() -> ExitCode {
    perfmon_linux::launch::survive_file_size_limit();
    let args = Args::parse();
    let level = if args.verbose { tracing::Level::DEBUG } else { tracing::Level::INFO };
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    // A log that cannot be written must not end a session.
    log.with_max_level(level).log_internal_errors(false).init();
    match run(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            tracing::error!("{message}");
            ExitCode::FAILURE
        }
    }
}
