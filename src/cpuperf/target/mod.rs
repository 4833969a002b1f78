//! What a command measures, from its options to the end of the run.

mod args;
mod running;
mod schedule;
mod selection;

pub use args::{cpu_list, seconds, TargetArgs, NOT_PROCESSES};
pub use running::{cannot_wait, Finished, Running};

use crate::connect::Connector;
use crate::failure::Failure;
use cpuperf_profile::probes::{Placed, Probes};
use cpuperf_profile::record::{Options, Recorder};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{EventSpec, Pauser, Setup, Stream};
use perfmon_abi::extended::Scope;
use perfmon_abi::Refusal;
use perfmon_linux::launch::{self, Descendants, Held, Orphans, Run};
use perfmon_linux::system::Proc;
use rustix::io::Errno;
use schedule::Schedule;
use selection::{Selection, Watched};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// How many times to attach to a server that forks meanwhile.
const ATTACH_ATTEMPTS: usize = 3;

impl TargetArgs {
    /// Readies `events` for this target. Call this before [`prepare`](Self::prepare).
    pub fn probes(&self, events: &[EventSpec], connector: &Connector) -> Result<Probes, Failure> {
        Ok(Probes::new(events, self.measured_command(), connector.chooser())?)
    }

    /// Forks the command, if there is one, and holds it short of `exec`. Call this before starting
    /// any thread: from here on, only the [`Run`] notices Ctrl-C.
    pub fn prepare(&self, connector: &Connector) -> Result<Target, Failure> {
        self.prepare_for(Selection::of(self, connector)?)
    }

    /// As [`prepare`](Self::prepare). With no target, it is all that this user may measure.
    pub fn prepare_or_all(&self, connector: &Connector) -> Result<Target, Failure> {
        self.prepare_for(match Selection::of(self, connector)? {
            None if self.command.is_empty() => Some(Selection::everything(connector)?),
            selection => selection,
        })
    }

    fn prepare_for(&self, selection: Option<Selection>) -> Result<Target, Failure> {
        if selection.is_none() && self.command.is_empty() {
            return Err(Failure::usage(
                "there is nothing to measure; give a command, -p PID, -G CGROUP, -C LIST or -a",
            ));
        }
        let schedule = Schedule::new(self.delay.as_ref(), self.control.as_ref())?;
        let duration = self.duration.map(|duration| schedule.delay() + duration);
        let mut target =
            Target::new(&self.command, [None; 3], selection, duration, self.with_children)?;
        target.schedule = schedule;
        target.follow_processes()?;
        Ok(target)
    }
}

/// Something to measure, before it runs.
pub struct Target {
    selection: Selection,
    schedule: Schedule,
    pauser: Pauser,
    run: Run,
    /// The process of the command, if there is one.
    command: Option<u32>,
    with_children: bool,
    /// Why the command, if it is what is measured, cannot be followed.
    obstacle: Option<Refusal>,
}

/// What to open counters on, and how they start.
pub struct Staging {
    placed: Placed,
    obstacle: Option<Refusal>,
    paused: bool,
}

impl Staging {
    pub fn setup(self) -> Setup {
        let mut setup = Setup::new(self.placed.events, self.placed.scope);
        (setup.obstacle, setup.paused) = (self.obstacle, self.paused);
        setup
    }

    pub fn options(self, description: &str) -> Options {
        let Placed { events, scope, is_begun_command, .. } = self.placed;
        let mut options = Options::new(scope, description);
        (options.events, options.is_begun_command) = (events, is_begun_command);
        (options.obstacle, options.paused) = (self.obstacle, self.paused);
        options
    }
}

impl Target {
    /// As [`TargetArgs::prepare`], for a command whose stdin, stdout and stderr may not be ours.
    pub fn command(
        words: &[OsString],
        streams: [Option<BorrowedFd<'_>>; 3],
        with_children: bool,
    ) -> Result<Self, Failure> {
        Self::new(words, streams, None, None, with_children)
    }

    /// With no `selection`, the command is what is measured.
    fn new(
        words: &[OsString],
        streams: [Option<BorrowedFd<'_>>; 3],
        selection: Option<Selection>,
        duration: Option<Duration>,
        with_children: bool,
    ) -> Result<Self, Failure> {
        let spawn = || io::Result::Ok((Orphans::adopt()?, Held::spawn(words, streams)?));
        let spawned = (!words.is_empty()).then(spawn).transpose().map_err(cannot_launch)?;
        let (orphans, held) = spawned.unzip();
        let command = held.as_ref().map(Held::pid);
        let mut run = Run::new(held, duration).map_err(cannot_launch)?;
        orphans.into_iter().for_each(|orphans| run.follow_orphans(orphans, with_children));
        let obstacle =
            words.first().filter(|_| selection.is_none()).and_then(|it| launch::obstacle(it));
        let selection = selection.unwrap_or_else(|| Selection {
            scope: Scope::Command(command.unwrap_or_default()),
            description: words.join(" ".as_ref()).to_string_lossy().into_owned(),
            ..Selection::default()
        });
        Ok(Self {
            selection,
            schedule: Schedule::default(),
            pauser: Pauser::default(),
            run,
            command,
            with_children,
            obstacle,
        })
    }

    /// Has the run end with the processes of `-p` or `--name`, and drops those that have ended.
    fn follow_processes(&mut self) -> Result<(), Failure> {
        let Selection { scope: Scope::Processes(pids), query: None, gaps, .. } =
            &mut self.selection
        else {
            return Ok(());
        };
        let named = std::mem::take(pids);
        for &pid in &named {
            match self.run.attach(pid) {
                Ok(()) => pids.push(pid),
                Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => {
                    gaps.push(Gap::new(Kind::AlreadyExited).subject(pid))
                }
                Err(error) => return Err(cannot_attach(pid, error)),
            }
        }
        if pids.is_empty() {
            let pids = Vec::from_iter(named.iter().map(u32::to_string)).join(" or ");
            return Err(Failure::usage(format!("there is no process {pids}")));
        }
        Ok(())
    }

    /// What is measured, in a few words.
    pub fn describe(&self) -> &str {
        &self.selection.description
    }

    /// The description, if it lists the processes that a pattern matched.
    pub fn matches(&self) -> Option<&str> {
        self.selection.lists_matches.then(|| self.describe())
    }

    /// Has `open` open counters for the events of `probes`, once they have their places.
    /// They cannot be paused, as those of [`count`](Self::count) and [`record`](Self::record) can.
    pub fn stage<T>(
        &mut self,
        probes: &mut Probes,
        mut open: impl FnMut(Staging) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (obstacle, paused) = (self.obstacle.clone(), self.schedule.starts_paused);
        let (opened, gaps) = self.attach(|scope, run| {
            let mut placed = probes.place(scope, run)?;
            let gaps = std::mem::take(&mut placed.gaps);
            Ok((open(Staging { placed, obstacle: obstacle.clone(), paused })?, gaps))
        })?;
        self.selection.gaps.extend(gaps);
        Ok(opened)
    }

    /// Has `open` open counters on the scope.
    ///
    /// A child that an attached process forks meanwhile may have inherited them or not. If there
    /// is one, this drops the result and starts over, so that every child is either measured or
    /// known to be left out.
    fn attach<T>(
        &mut self,
        mut open: impl FnMut(Scope, &mut Run) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Scope::Processes(roots) = self.selection.scope.clone() else {
            return open(self.selection.scope.clone(), &mut self.run);
        };
        let proc = match Proc::check() {
            Ok(proc) => proc,
            Err(refusal) if self.with_children => return Err(refusal.into()),
            Err(refusal) => {
                let cause =
                    format!("any children that were already running are left out: {refusal}");
                self.selection.gaps.push(Gap::new(Kind::Caveat).cause(cause));
                return open(Scope::Processes(roots), &mut self.run);
            }
        };
        let (mut known, mut attempts) = (self.census(proc, &roots), 0);
        loop {
            let pids = match &known.descendants {
                None => known.pids.iter().copied().collect(),
                Some(_) if self.with_children => roots.iter().chain(&known.pids).copied().collect(),
                Some(_) => roots.clone(),
            };
            let opened = open(Scope::Processes(pids), &mut self.run)?;
            attempts += 1;
            let now = self.census(proc, &roots);
            let new = now.pids.difference(&known.pids).count();
            if new == 0 || attempts == ATTACH_ATTEMPTS {
                let gap = (new > 0).then(|| Gap::new(Kind::ForkedDuringAttach).count(new as u64));
                self.selection.gaps.extend(gap);
                known.descendants.into_iter().for_each(|it| self.run.follow_descendants(it));
                return Ok(opened);
            }
            known = now;
        }
    }

    /// The processes that the query finds now or, with no query, the descendants of `roots`.
    fn census(&self, proc: Proc, roots: &[u32]) -> Census {
        match &self.selection.query {
            Some(query) => {
                let pids = query.run(proc).into_iter().map(|process| process.pid);
                let pids = pids.filter(|&pid| Some(pid) != self.command).collect();
                Census { pids, descendants: None }
            }
            None => {
                let descendants = Descendants::of(proc, roots, self.with_children);
                Census { pids: descendants.pids().collect(), descendants: Some(descendants) }
            }
        }
    }

    /// Stages `stream` on the scope, with the setup that `adjust` leaves.
    pub fn count(
        &mut self,
        probes: &mut Probes,
        stream: &mut Stream,
        mut adjust: impl FnMut(&mut Setup),
    ) -> Result<(), Failure> {
        self.pauser = stream.pauser();
        self.stage(probes, |staging| {
            let mut setup = staging.setup();
            adjust(&mut setup);
            Ok(stream.stage(&setup)?)
        })
    }

    /// Starts a recorder on the scope, with the options that `adjust` leaves.
    pub fn record(
        &mut self,
        probes: &mut Probes,
        connector: &Connector,
        mut adjust: impl FnMut(&mut Options),
    ) -> Result<Recorder, Failure> {
        let description = self.describe().to_owned();
        let mut recorder = self.stage(probes, |staging| {
            let mut options = staging.options(&description);
            adjust(&mut options);
            Ok(Recorder::start(Stream::new(connector.connect()?), &options)?)
        })?;
        self.pauser = recorder.pauser();
        // These hold for every segment. One with a count would be counted again in each.
        let lasting = self.selection.gaps.extract_if(.., |gap| gap.count.is_none());
        lasting.for_each(|gap| recorder.add_gap(gap));
        Ok(recorder)
    }

    /// Has the run go on when its cgroups are removed, as they may be made anew.
    pub fn outlive_cgroups(&mut self) {
        if matches!(self.selection.watched, Watched::Cgroups(..)) {
            self.selection.watched = Watched::Nothing;
        }
    }

    /// What is known to be left out once it is staged, for a run that has no end to say it at.
    pub fn known_gaps(&self) -> Vec<Gap> {
        let mut gaps = self.selection.gaps.clone();
        if let (Scope::Processes(roots), Ok(proc)) = (&self.selection.scope, Proc::check()) {
            let Census { pids, descendants } = self.census(proc, roots);
            let first = pids.first().filter(|_| descendants.is_some() && !self.with_children);
            let gap = |pid| Gap::new(Kind::ChildrenLeftOut).subject(pid).count(pids.len() as u64);
            gaps.extend(first.map(gap));
        }
        gaps
    }

    /// Lets the command go, once the counters have started.
    pub fn release(mut self) -> Result<Running, Failure> {
        self.run.release().map_err(|error| Failure::new(error.status(), error))?;
        Ok(Running::new(self))
    }
}

struct Census {
    pids: BTreeSet<u32>,
    descendants: Option<Descendants>,
}

fn cannot_launch(error: io::Error) -> Failure {
    Failure::internal(format!("cannot prepare the run: {error}"))
}

fn cannot_attach(pid: u32, error: io::Error) -> Failure {
    match Errno::from_io_error(&error) {
        Some(Errno::INVAL | Errno::NOENT) => Failure::usage(format!(
            "{pid} is a thread, not a process; give it to -t, or give -p the Tgid from /proc/{pid}/status"
        )),
        _ => Failure::internal(format!("cannot watch process {pid}: {error}")),
    }
}
