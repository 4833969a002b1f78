//! From the options to a scope: which cgroups, processes or threads they mean, and which of those
//! this user may measure.

use super::args::TargetArgs;
use crate::connect::Connector;
use crate::failure::Failure;
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{EventSpec, Setup, Stream};
use perfmon_abi::extended::Scope;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::system::{Cgroup, Hierarchy, Proc, ProcessQuery, QueriedProcess};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

/// What the options chose, other than a command.
#[derive(Default)]
pub struct Selection {
    pub scope: Scope,
    /// The same in words.
    pub description: String,
    /// Whether the description says which processes a pattern matched.
    pub lists_matches: bool,
    /// What is known to be left out.
    pub gaps: Vec<Gap>,
    /// What finds the scope's processes again, unless they are roots whose descendants matter.
    pub query: Option<ProcessQuery>,
    pub watched: Watched,
}

/// Targets whose end is noticed only by looking.
#[derive(Default)]
pub enum Watched {
    #[default]
    Nothing,
    Threads(Proc, Vec<u32>),
    Cgroups(Hierarchy, Vec<Cgroup>),
}

impl Watched {
    /// Forgets those that have ended, and says whether that was the last.
    pub fn poll(&mut self, gaps: &mut Vec<Gap>) -> bool {
        match self {
            Self::Nothing => false,
            Self::Threads(proc, tids) => {
                tids.retain(|&tid| proc.is_running(tid));
                tids.is_empty()
            }
            Self::Cgroups(hierarchy, cgroups) => {
                let removed = cgroups.extract_if(.., |cgroup| !hierarchy.exists(cgroup));
                gaps.extend(removed.map(|it| Gap::new(Kind::CgroupRemoved).subject(it.path)));
                cgroups.is_empty()
            }
        }
    }
}

impl Selection {
    fn new(scope: Scope, description: impl Into<String>) -> Self {
        Self { scope, description: description.into(), ..Self::default() }
    }

    /// `None` if the options name nothing but perhaps a command.
    pub fn of(args: &TargetArgs, connector: &Connector) -> Result<Option<Self>, Failure> {
        Ok(Some(match &args.cpus {
            _ if args.names_cgroups() => Self::cgroups(args, connector)?,
            Some(cpus) => Self::new(Scope::Cpus(cpus.iter().copied().collect()), cpu_names(cpus)),
            None if args.all_cpus => Self::new(Scope::System, "all CPUs"),
            None if !args.pids.is_empty() => {
                let pids = BTreeSet::from_iter(args.pids.iter().copied()).into_iter().collect();
                Self::new(Scope::Processes(pids), listed(["process", "processes"], &args.pids))
            }
            None if !args.tids.is_empty() => Self::threads(&args.tids)?,
            None if args.user.is_some() || args.name.is_some() => Self::matching(args, connector)?,
            None => return Ok(None),
        }))
    }

    /// The whole machine, or failing that this user's processes.
    pub fn everything(connector: &Connector) -> Result<Self, Failure> {
        match denial(&Scope::System, connector)? {
            None => Ok(Self::new(Scope::System, "all CPUs")),
            Some(why) => Ok(Self {
                description: "this user's processes".into(),
                ..Self::own(ProcessQuery::default(), "the machine", why)?.0
            }),
        }
    }

    fn threads(tids: &[u32]) -> Result<Self, Failure> {
        let proc = Proc::check()?;
        let (running, ended): (Vec<u32>, Vec<u32>) =
            BTreeSet::from_iter(tids).into_iter().partition(|&&tid| proc.is_running(tid));
        let scope = match running[..] {
            [] => {
                let missing = listed(["thread"; 2], tids);
                return Err(Failure::usage(format!("there is no {missing}; `ps -eL` lists them")));
            }
            // A service of the first release knows only this one.
            [tid] => Scope::Thread(tid),
            _ => Scope::Threads(running.clone()),
        };
        Ok(Self {
            gaps: ended.iter().map(|tid| Gap::new(Kind::AlreadyExited).subject(tid)).collect(),
            watched: Watched::Threads(proc, running),
            ..Self::new(scope, listed(["thread", "threads"], tids))
        })
    }

    fn cgroups(args: &TargetArgs, connector: &Connector) -> Result<Self, Failure> {
        let hierarchy = Hierarchy::find()?;
        // In perf's list, an empty name leaves an event out of every cgroup.
        if args.cgroups.iter().any(|path| path.as_os_str().is_empty()) {
            return Err(Failure::usage("-G has an empty name; its groups apply to every event"));
        }
        let mut cgroups = (args.cgroups.iter().map(|path| hierarchy.get(path)))
            .chain(args.units.iter().map(|name| hierarchy.unit(name.trim())))
            .chain(args.containers.iter().map(|id| hierarchy.container(id.trim())))
            .collect::<Result<Vec<_>, _>>()?;
        cgroups.sort();
        cgroups.dedup();
        let paths = Vec::from_iter(cgroups.iter().map(|cgroup| &cgroup.path));
        let mut description = listed(["cgroup", "cgroups"], &paths);
        description.extend(args.cpus.iter().map(|cpus| format!(" on {}", cpu_names(cpus))));
        let cpus = Vec::from_iter(args.cpus.iter().flatten().copied());
        let scope = match cgroups.iter().any(Cgroup::is_root) {
            true if cpus.is_empty() => Scope::System,
            true => Scope::Cpus(cpus),
            false => Scope::Cgroups { ids: cgroups.iter().map(|cgroup| cgroup.id).collect(), cpus },
        };
        let selection = match denial(&scope, connector)? {
            None => Self::new(scope, description),
            // Processes are followed onto every CPU.
            Some(why) if args.cpus.is_some() => return Err(why.into()),
            Some(why) => {
                let cgroups = Some((hierarchy.clone(), cgroups.clone()));
                let query = ProcessQuery { cgroups, ..ProcessQuery::default() };
                let (own, found) = Self::own(query, &description, why)?;
                let description = format!("this user's {} in {description}", counted(&found));
                Self { description, ..own }
            }
        };
        Ok(Self { watched: Watched::Cgroups(hierarchy, cgroups), ..selection })
    }

    /// For `-u` and `--name`.
    fn matching(args: &TargetArgs, connector: &Connector) -> Result<Self, Failure> {
        let proc = Proc::check()?;
        let mut query =
            ProcessQuery { user: args.user.as_ref().map(|user| user.id), ..Default::default() };
        let mut conditions = String::new();
        conditions.extend(args.user.iter().map(|user| format!(" of user {}", user.as_typed)));
        if let Some(pattern) = args.name.clone() {
            conditions += &format!(" matching `{pattern}`");
            query.name = Some(Box::new(move |name| pattern.is_match(name)));
        }
        let found = query.run(proc);
        if found.is_empty() {
            return Err(Failure::usage(format!("there is no process{conditions}; see `ps -e`")));
        }
        let (subject, scope) = (format!("the processes{conditions}"), scope_of(&found));
        // A trial opens a counter on every thread, so it is made only if there is a doubt.
        query.is_traceable = true;
        let is_in_doubt = query.run(proc).len() < found.len();
        let (mut selection, found) =
            match is_in_doubt.then(|| denial(&scope, connector)).transpose()?.flatten() {
                Some(why) => Self::own(query, &subject, why)?,
                None => {
                    query.is_traceable = !is_in_doubt;
                    let gaps = vec![Gap::new(Kind::ChosenAtStart).subject(&subject)];
                    (Self { scope, gaps, query: Some(query), ..Self::default() }, found)
                }
            };
        selection.description = format!("{}{conditions}", counted(&found));
        if args.name.is_some() {
            selection.description += &format!(": {}", by_name(&found));
            (selection.lists_matches, selection.query) = (true, None);
        }
        Ok(selection)
    }

    /// Those of `query`'s processes that this user may trace, as `subject` was refused for `why`.
    fn own(
        mut query: ProcessQuery,
        subject: &str,
        why: Refusal,
    ) -> Result<(Self, Vec<QueriedProcess>), Failure> {
        let proc = Proc::check()?;
        query.is_traceable = true;
        let found = query.run(proc);
        if found.is_empty() {
            let cause = format!("cannot measure {subject}, where no process is this user's own");
            return Err(Failure::internal(format!("{cause}: {why}")));
        }
        let gaps = vec![Gap::new(Kind::OwnProcesses).subject(subject).cause(why)];
        let (scope, query) = (scope_of(&found), Some(query));
        Ok((Self { scope, gaps, query, ..Self::default() }, found))
    }
}

/// Why neither the kernel nor a service lets this user measure `scope`, found by trying.
fn denial(scope: &Scope, connector: &Connector) -> Result<Option<Refusal>, Failure> {
    let mut stream = Stream::new(connector.connect()?);
    let staged = stream.stage(&Setup::new(vec![EventSpec::named("cpu-clock")], scope.clone()));
    let refusal = staged.err().or_else(|| stream.events()[0].info.clone().err());
    Ok(refusal.filter(|why| matches!(why.status, Status::ACCESS_DENIED | Status::NOT_SUPPORTED)))
}

fn scope_of(processes: &[QueriedProcess]) -> Scope {
    Scope::Processes(processes.iter().map(|process| process.pid).collect())
}

fn counted(processes: &[QueriedProcess]) -> String {
    format!("{} process{}", processes.len(), if processes.len() == 1 { "" } else { "es" })
}

/// As in `nginx (10, 11), nginx-debug (20)`.
fn by_name(processes: &[QueriedProcess]) -> String {
    let mut names: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    processes.iter().for_each(|it| names.entry(&it.name).or_default().push(it.pid));
    joined(&Vec::from_iter(names.iter().map(|(name, pids)| format!("{name} ({})", joined(pids)))))
}

fn cpu_names(cpus: &BTreeSet<u32>) -> String {
    let list = perfmon_linux::format_cpu_list(&Vec::from_iter(cpus.iter().copied()));
    format!("CPU{} {list}", if cpus.len() == 1 { "" } else { "s" })
}

fn listed([singular, plural]: [&str; 2], items: &[impl Display]) -> String {
    format!("{} {}", if items.len() == 1 { singular } else { plural }, joined(items))
}

fn joined(items: &[impl Display]) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(", ")
}
