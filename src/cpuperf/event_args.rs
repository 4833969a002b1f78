//! The options that choose events.

use crate::connect::Connector;
use crate::failure::Failure;
use clap::{Arg, ArgAction, ArgMatches, Command};
use perfmon::linux::{parse_events, Catalog, EventSpec};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct EventArgs {
    #[command(flatten)]
    lists: EventLists,

    #[command(flatten)]
    files: EventFileArgs,
}

/// A `--filter` belongs to the `-e` before it, which a derived parser cannot tell.
struct EventLists {
    lists: Vec<String>,
    /// Each with the number of lists that come before it.
    filters: Vec<(usize, String)>,
}

impl clap::Args for EventLists {
    fn augment_args(command: Command) -> Command {
        let events = Arg::new("events").short('e').long("event").value_name("EVENTS").help(
            "Events, as in `cycles:u,{instructions,branches}`, `call:[PATH:]FUNCTION` or \
             `mem:VARIABLE:w`; `cpuperf list` shows them [repeatable]",
        );
        let filter = Arg::new("event_filter").long("filter").value_name("EXPR").help(
            "Count the tracepoints of the -e before this only where EXPR holds, as in `fd == 1`",
        );
        command.args([events, filter].map(|arg| arg.action(ArgAction::Append)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for EventLists {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |id| matches.get_many::<String>(id).into_iter().flatten().cloned();
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let lists_before = |place| places("events").filter(|&list| list < place).count();
        let filters = places("event_filter").map(lists_before).zip(values("event_filter"));
        Ok(Self { lists: values("events").collect(), filters: filters.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl EventLists {
    fn parse(&self) -> Result<Vec<EventSpec>, Failure> {
        let mut events = parse_events(&self.lists)?;
        for (lists, filter) in &self.filters {
            let filter = filter.trim();
            let (Some(before), false) = (lists.checked_sub(1), filter.is_empty()) else {
                return Err(Failure::usage(
                    "--filter takes a condition, and follows the tracepoint that it is for, as in \
                     -e syscalls:sys_enter_write --filter 'fd == 1'",
                ));
            };
            let start = parse_events(&self.lists[..before])?.len();
            for event in &mut events[start..parse_events(&self.lists[..*lists])?.len()] {
                let earlier = event.filter.as_ref().map(|it| format!("({it}) && ({filter})"));
                event.filter = Some(earlier.unwrap_or(filter.into()));
            }
        }
        // Rows must be told apart where one tracepoint is counted with several filters.
        let labels = Vec::from_iter(events.iter().map(|event| event.label.clone()));
        for EventSpec { label, filter, .. } in &mut events {
            if let (Some(filter), 2..) = (filter, labels.iter().filter(|it| *it == label).count()) {
                *label += &format!(" if {filter}");
            }
        }
        Ok(events)
    }
}

#[derive(clap::Args)]
pub struct EventFileArgs {
    /// Also know the events and metrics in a vendor's JSON file, or in a directory of them [repeatable]
    #[arg(long = "event-file", value_name = "PATH")]
    event_files: Vec<PathBuf>,
}

impl EventArgs {
    /// The events asked for, and the catalog that they came from. If there are none, the command's
    /// defaults apply.
    pub fn specs(&self, connector: &Connector) -> Result<(Vec<EventSpec>, Catalog), Failure> {
        let (parsed, mut catalog) = self.parse(connector)?;
        Ok((catalog.expand(parsed)?, catalog))
    }

    /// The events as typed, and the catalog that is to expand them.
    pub fn parse(&self, connector: &Connector) -> Result<(Vec<EventSpec>, Catalog), Failure> {
        Ok((self.lists.parse()?, self.files.catalog(connector)?))
    }
}

impl EventFileArgs {
    pub fn catalog(&self, connector: &Connector) -> Result<Catalog, Failure> {
        Ok(Catalog::with_files(connector.chooser(), &self.event_files)?)
    }
}
