//! Turns `call:FUNCTION` and `mem:VARIABLE` into events that a controller takes.
//!
//! A function gets a uprobe if this process may make one, and otherwise a breakpoint, as a variable
//! always does. A uprobe belongs to a file, so it works in any process that loads it. A breakpoint
//! belongs to an address, so a command must first run until it has loaded the file.

mod address;
mod files;
mod name;
mod search;

use crate::elf::{Definition, SymbolKind};
use files::Candidate;
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{Chooser, EventSpec, Scope};
use perfmon::{Refusal, Status};
use perfmon_linux::launch::{ExecError, Run};
use perfmon_linux::names::{after_prefix, alignment, Breakpoint, Trigger};
use perfmon_linux::names::{CALL_PREFIX, MEMORY_PREFIX};
use perfmon_linux::system::{Hierarchy, Proc};
use perfmon_linux::uprobes::Uprobes;
use search::{Found, Wanted};
use std::ffi::OsString;
use std::time::Instant;

/// Why the events could not be placed.
#[derive(Debug, thiserror::Error)]
pub enum PlaceError {
    /// A name is wrong, or cannot be probed in this target.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The command could not be run.
    #[error(transparent)]
    Exec(#[from] ExecError),
}

/// What to stage.
pub struct Placed {
    /// The events, with their labels as they were.
    pub events: Vec<EventSpec>,
    /// A command that had to begin is a running process by now.
    pub scope: Scope,
    /// Whether that is so.
    pub is_begun_command: bool,
    /// What the probes cost and miss.
    pub gaps: Vec<Gap>,
}

/// A list of events, and the uprobes that were made for them. Keep it for as long as they count.
pub struct Probes {
    events: Vec<EventSpec>,
    probes: Vec<Probe>,
    /// The first word of the command, if there are probes, and the files that it starts with.
    program: Option<OsString>,
    command_files: Vec<Candidate>,
    /// Or why there can be none.
    uprobes: Result<Uprobes, String>,
}

/// An event that names a symbol.
struct Probe {
    /// Its place in the list.
    event: usize,
    /// `[PATH:]NAME`.
    symbol: String,
    /// What is added to a variable's address.
    offset: Option<u64>,
    length: Option<u64>,
    trigger: Trigger,
    /// Whether a uprobe will do, as far as is known.
    takes_uprobe: bool,
    /// These two are kept for the next run of the same target.
    found: Option<Found>,
    uprobe: Option<String>,
}

impl Probes {
    /// Call this before launching `command`, which is empty if the target is something else.
    pub fn new(
        events: &[EventSpec],
        command: &[OsString],
        chooser: &Chooser,
    ) -> Result<Self, Refusal> {
        let probes = events.iter().enumerate().filter_map(|(at, it)| Probe::of(at, it).transpose());
        let mut probes: Vec<Probe> = probes.collect::<Result<_, _>>()?;
        let uprobes = match chooser.service() {
            _ if probes.iter().all(|probe| !probe.takes_uprobe) => Err(String::new()),
            Some(_) => Err("the service opens none".into()),
            None => Uprobes::new().map_err(|error| error.to_string()),
        };
        probes.iter_mut().for_each(|probe| probe.takes_uprobe &= uprobes.is_ok());
        let program = command.first().filter(|_| !probes.is_empty()).cloned();
        let mut all =
            Self { events: events.into(), probes, program, command_files: Vec::new(), uprobes };
        all.look_again();
        Ok(all)
    }

    /// Forgets where the names were found, since the files may have been built anew.
    pub fn look_again(&mut self) {
        self.command_files = self.program.iter().flat_map(|it| files::of_command(it)).collect();
        self.probes.iter_mut().for_each(|probe| (probe.found, probe.uprobe) = (None, None));
    }

    /// Gives the events their places in `scope`. If that is the command of `run`, it may be begun,
    /// and is then held until `run` is released.
    pub fn place(&mut self, scope: Scope, run: &mut Run) -> Result<Placed, PlaceError> {
        let mut placed = Placed {
            events: self.events.clone(),
            scope,
            is_begun_command: false,
            gaps: Vec::new(),
        };
        if !self.probes.is_empty() {
            if matches!(placed.scope, Scope::Command(_)) && self.command_files.is_empty() {
                // Only trying says exactly why there is no such program.
                let _ = run.trace()?;
            }
            self.find(&placed.scope)?;
            self.place_found(&mut placed, run)?;
        }
        for event in &placed.events {
            let filter = event.filter.as_ref().map(|it| Gap::new(Kind::EventFilter).subject(it));
            let cost = after_prefix(&event.name, MEMORY_PREFIX).map(|_| {
                Gap::new(Kind::ProbeCost).subject("breakpoint").cause(program_of(&placed.scope))
            });
            placed.gaps.extend(filter.into_iter().chain(cost).map(|gap| gap.event(&event.label)));
        }
        Ok(placed)
    }

    fn find(&mut self, scope: &Scope) -> Result<(), Refusal> {
        let (mut own, mut unreadable) = (self.command_files.clone(), None);
        for pid in members(scope)? {
            match files::of_process(pid) {
                Ok(mut files) => {
                    files.retain(|file| own.iter().all(|known| known.path != file.path));
                    own.append(&mut files);
                }
                Err(error) => _ = unreadable.get_or_insert((pid, error)),
            }
        }
        if let Some((pid, error)) = unreadable.filter(|_| own.is_empty() && is_of_tasks(scope)) {
            let cause = format!("cannot read the mappings of process {pid}: {error}");
            return Err(
                Refusal::new(Status::ACCESS_DENIED, cause).fix("run as its owner, or as root")
            );
        }
        for probe in self.probes.iter_mut().filter(|probe| probe.found.is_none()) {
            let label = &self.events[probe.event].label;
            probe.find(&own).map_err(|refusal| about(label, refusal))?;
            // An IFUNC must wait for a process to choose its implementation.
            if !probe.is_ifunc() {
                probe.try_uprobe(&mut self.uprobes, &[]).map_err(|it| about(label, it))?;
            }
        }
        Ok(())
    }

    fn place_found(&mut self, placed: &mut Placed, run: &mut Run) -> Result<(), PlaceError> {
        for probe in self.probes.iter().filter(|probe| !probe.takes_uprobe) {
            let label = &self.events[probe.event].label;
            probe.check_breakpoint(&placed.scope, &self.uprobes).map_err(|it| about(label, it))?;
        }
        if let (Scope::Command(pid), true) =
            (&placed.scope, self.probes.iter().any(|probe| probe.needs_process()))
        {
            let (pid, gap) = self.load(*pid, run)?;
            placed.is_begun_command = true;
            placed.scope = Scope::Processes(vec![pid]);
            placed.gaps.extend(gap);
        }
        let pids = match is_of_tasks(&placed.scope) {
            true => running(&placed.scope),
            false => Proc::check().map(Proc::processes).unwrap_or_default(),
        };
        // A command that has only begun may have yet to load its libraries.
        let members = if placed.is_begun_command { Vec::new() } else { members(&placed.scope)? };
        for probe in &mut self.probes {
            let event = &mut placed.events[probe.event];
            let (name, gaps) =
                probe.place(&mut self.uprobes, &pids).map_err(|it| about(&event.label, it))?;
            event.name = name;
            let absent = probe.found.as_ref().and_then(|found| found.absent_from(&members));
            placed.gaps.extend(gaps.into_iter().chain(absent).map(|gap| gap.event(&event.label)));
        }
        Ok(())
    }

    /// Runs the command, which is process `first`, until a process has all that breakpoints need.
    fn load(&self, first: u32, run: &mut Run) -> Result<(u32, Option<Gap>), PlaceError> {
        Proc::check()?;
        let waiting = self.probes.iter().filter(|probe| probe.needs_process());
        let symbols = Vec::from_iter(waiting.filter_map(|probe| probe.found.as_ref()));
        // A script's `env` loads the C library too, but is not what the user meant.
        let program = self.command_files.first().filter(|_| symbols.iter().any(|it| !it.has_path));
        let program = program.and_then(|it| it.open().ok());
        let modules = Vec::from_iter(symbols.iter().map(|it| &it.module).chain(&program));
        let mut names = Vec::from_iter(symbols.iter().map(|it| it.module.name()));
        names.sort();
        names.dedup();
        let (names, began) = (names.join(" and "), Instant::now());

        let tracer = run.trace()?.map_err(|error| {
            let cause = format!("cannot trace the command to see where it loads {names}: {error}");
            Refusal::new(Status::ACCESS_DENIED, cause)
                .fix("allow ptrace (see kernel.yama.ptrace_scope), or attach with -p")
        })?;
        let Some(loaded) = address::run_until_loaded(tracer, &modules, &symbols) else {
            let refusal = match perfmon_linux::launch::interruption() {
                Some(_) => Refusal::new(
                    Status::CANCELED,
                    format!("a signal came before {names} was loaded"),
                ),
                None => Refusal::new(
                    Status::NOT_FOUND,
                    format!("the command ended without loading {names}"),
                )
                .fix("check that this is the very file that it uses"),
            };
            return Err(refusal.into());
        };
        let at_start = |path: &std::path::Path| {
            self.command_files.iter().any(|it| it.path.canonicalize().is_ok_and(|it| it == path))
        };
        let mut gap = Gap::new(Kind::AfterLoading).subject(names);
        if loaded.pid != first
            || loaded.programs > 1
            || !modules.iter().all(|it| at_start(&it.path))
        {
            let process = Scope::Processes(vec![loaded.pid]);
            gap = gap
                .cause(format!("{} ({})", program_of(&process), loaded.pid))
                .time(began.elapsed());
        }
        Ok((loaded.pid, (!loaded.is_untouched).then_some(gap)))
    }
}

impl Probe {
    /// `None` if `spec` names no symbol.
    fn of(event: usize, spec: &EventSpec) -> Result<Option<Self>, Refusal> {
        let call = after_prefix(&spec.name, CALL_PREFIX);
        let Breakpoint { place, length, trigger } =
            match (call, after_prefix(&spec.name, MEMORY_PREFIX)) {
                (Some(place), _) => Breakpoint { place, length: None, trigger: Trigger::Execute },
                (_, Some(text)) => {
                    match Breakpoint::parse(text).map_err(|it| about(&spec.label, it))? {
                        breakpoint if breakpoint.is_symbolic() => breakpoint,
                        _ => return Ok(None),
                    }
                }
                _ => return Ok(None),
            };
        let number = |text: &str| match text.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => text.parse().ok(),
        };
        let sum = place.rsplit_once('+').filter(|_| trigger != Trigger::Execute);
        let sum = sum.and_then(|(symbol, offset)| Some((symbol, number(offset.trim())?)));
        Ok(Some(Self {
            event,
            symbol: sum.map_or(place, |it| it.0).into(),
            offset: sum.map(|it| it.1),
            length,
            trigger,
            takes_uprobe: call.is_some(),
            found: None,
            uprobe: None,
        }))
    }

    fn definitions(&self) -> &[Definition] {
        self.found.as_ref().map_or(&[], |found| &found.definitions)
    }

    fn is_ifunc(&self) -> bool {
        self.definitions().iter().any(|it| it.kind == SymbolKind::Ifunc)
    }

    /// An IFUNC's uprobe waits in every run alike, so that the runs can be compared.
    fn needs_process(&self) -> bool {
        self.uprobe.is_none() || self.is_ifunc()
    }

    fn find(&mut self, own: &[Candidate]) -> Result<(), Refusal> {
        let wanted =
            if self.trigger == Trigger::Execute { Wanted::Function } else { Wanted::Variable };
        let found = search::find(&self.symbol, wanted, own)?;
        let unsupported =
            |cause: &str, fix| Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix(fix));
        for Definition { kind, address, .. } in &found.definitions {
            match kind {
                SymbolKind::ThreadLocal => {
                    return unsupported(
                        "it is thread-local, so each thread has its own",
                        "give one's address, with -t",
                    )
                }
                SymbolKind::Ifunc if found.module.symbols.ifunc_slot(*address).is_none() => {
                    return unsupported(
                        "it is an IFUNC, and its file does not show which implementation is chosen",
                        "name the one that `cpuperf record` finds running",
                    )
                }
                _ => {}
            }
        }
        self.found = Some(found);
        Ok(())
    }

    /// The link addresses to probe. `pids` are asked which implementation an IFUNC has.
    fn link_addresses(&self, found: &Found, pids: &[u32]) -> Result<Vec<u64>, Refusal> {
        let of = |definition: &Definition| {
            if definition.kind != SymbolKind::Ifunc {
                return Ok(definition.address);
            }
            let chosen =
                pids.iter().find_map(|&pid| address::link_address(&found.module, definition, pid));
            let cause = match chosen {
                Some(address) if found.module.symbols.code_offset(address).is_some() => {
                    return Ok(address)
                }
                Some(_) => "it is an IFUNC whose implementation is elsewhere, such as in the vDSO",
                None => {
                    "it is an IFUNC, and no process that may be read has chosen its implementation"
                }
            };
            Err(Refusal::new(Status::NOT_SUPPORTED, cause)
                .fix("name its caller or its implementation"))
        };
        found.definitions.iter().map(of).collect()
    }

    /// Makes the uprobe, if one is wanted. If the kernel refuses it, a breakpoint may still work.
    fn try_uprobe(
        &mut self,
        uprobes: &mut Result<Uprobes, String>,
        pids: &[u32],
    ) -> Result<(), Refusal> {
        let is_wanted = self.takes_uprobe && self.uprobe.is_none();
        if let (true, Ok(uprobes), Some(found)) = (is_wanted, uprobes, &self.found) {
            let addresses = self.link_addresses(found, pids)?.into_iter();
            let offsets: Option<Vec<_>> =
                addresses.map(|it| found.module.symbols.code_offset(it)).collect();
            self.uprobe = offsets.and_then(|it| uprobes.add(&found.module.file, &it).ok());
            self.takes_uprobe = self.uprobe.is_some();
        }
        Ok(())
    }

    /// Refuses what a breakpoint cannot do, before any command has begun.
    fn check_breakpoint(
        &self,
        scope: &Scope,
        uprobes: &Result<Uprobes, String>,
    ) -> Result<(), Refusal> {
        if let Some(found) = self.found.as_ref().filter(|it| it.definitions.len() > 1) {
            let cause = format!("a breakpoint has one address, and this is {}", found.listed());
            return Err(Refusal::new(Status::INVALID_ARGS, cause).fix(match self.trigger {
                Trigger::Execute => {
                    "name one in full, or by that address; root counts them all, with uprobes"
                }
                _ => "name one in full, or give its address in the process",
            }));
        }
        let cause = match (self.trigger, uprobes) {
            _ if is_of_tasks(scope) => return Ok(()),
            (Trigger::Execute, Err(why)) if !why.is_empty() => {
                format!("whole CPUs and cgroups take a uprobe, and there can be none: {why}")
            }
            (Trigger::Execute, Ok(_)) => {
                "the kernel cannot put a uprobe on its first instruction".into()
            }
            _ => "its address differs from one process to the next".into(),
        };
        Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix("measure a command, or use -p"))
    }

    /// The name for a controller, and what that event misses.
    fn place(
        &mut self,
        uprobes: &mut Result<Uprobes, String>,
        pids: &[u32],
    ) -> Result<(String, Vec<Gap>), Refusal> {
        self.try_uprobe(uprobes, pids)?;
        let found =
            self.found.as_ref().ok_or(Refusal::new(Status::BAD_STATE, "it was not looked up"))?;
        let (mut gaps, place) =
            (found.gaps.clone(), |cause| Gap::new(Kind::ProbePlace).cause(cause));
        if self.is_ifunc() {
            let chosen = self.link_addresses(found, pids)?[0];
            let mut symbols = found.module.symbols.definitions("").into_iter();
            let name = symbols.find(|it| it.address == chosen).map(|it| it.symbol);
            gaps.push(place(format!(
                "it is an IFUNC, so this counts its implementation, {}, which other functions may share",
                name.unwrap_or(format!("at {chosen:#x}"))
            )));
        }
        if let Some(uprobe) = &self.uprobe {
            gaps.push(Gap::new(Kind::ProbeCost).subject("uprobe"));
            return Ok((uprobe.clone(), gaps));
        }
        let link_address =
            self.link_addresses(found, pids)?[0].wrapping_add(self.offset.unwrap_or(0));
        let address = address::in_processes(&found.module, link_address, pids)?;
        let mut length = self.length;
        if self.trigger != Trigger::Execute && length.is_none() {
            let size = found.definitions[0].size.saturating_sub(self.offset.unwrap_or(0)).max(1);
            let watched = *length.insert(alignment(address).min(1 << size.ilog2()));
            gaps.extend((watched < size && self.offset.is_none()).then(|| {
                place(format!("only the first {watched} of its {size} bytes are watched; choose others with NAME+OFFSET"))
            }));
        }
        let place = &format!("{address:#x}");
        Ok((Breakpoint { place, length, trigger: self.trigger }.to_string(), gaps))
    }
}

/// The processes or threads of `scope`, if it names running ones.
fn running(scope: &Scope) -> Vec<u32> {
    match scope {
        Scope::Processes(ids) | Scope::Threads(ids) => ids.clone(),
        &Scope::Thread(tid) => vec![tid],
        _ => Vec::new(),
    }
}

/// The processes or threads whose files a name is looked for in. A container's are not the host's.
fn members(scope: &Scope) -> Result<Vec<u32>, Refusal> {
    let members = match scope {
        Scope::Cgroups { ids, .. } => {
            let hierarchy = Hierarchy::find()?;
            hierarchy.processes(hierarchy.outermost(ids)?)
        }
        _ => running(scope),
    };
    if !members.is_empty() {
        Proc::check()?;
    }
    Ok(members)
}

/// Whether `scope` has address spaces that are known beforehand, as CPUs and cgroups do not.
fn is_of_tasks(scope: &Scope) -> bool {
    matches!(scope, Scope::Command(_)) || !running(scope).is_empty()
}

/// The name of the program that `scope` is running; empty if there is none.
fn program_of(scope: &Scope) -> String {
    let path =
        running(scope).first().and_then(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok());
    path.unwrap_or_default().file_name().unwrap_or_default().to_string_lossy().into()
}

fn about(label: &str, mut refusal: Refusal) -> Refusal {
    refusal.cause.insert_str(0, &format!("{label}: "));
    refusal
}
