//! `--list-events` and `--describe-event`.

use super::Failure;
use crate::events::{find_group, TABLE_GROUPS};
use crate::{default_model, find_event};
use perfmon_abi::{Event, Group};
use std::io::{self, Write};

pub fn events(out: &mut dyn Write) -> io::Result<()> {
    let mut events: Vec<_> = default_model().events().collect();
    events.sort_by_key(|event| event.name);
    for group in TABLE_GROUPS {
        writeln!(out, "\nGroup {group}")?;
        for event in events.iter().filter(|event| event.group() == group) {
            describe(out, event)?;
        }
    }
    Ok(())
}

pub fn describe(out: &mut dyn Write, event: &Event) -> io::Result<()> {
    writeln!(out, "{}: {}", event.name, event.description)
}

pub fn find(group_and_name: &str) -> Result<&'static Event, Failure> {
    let (group, name) = (group_and_name.split_once(':'))
        .ok_or("the event has no group; write it as in --describe-event=arch:llc_misses")?;
    match find_group(group)? {
        Group::Linux => Err("the group linux has no table; on Linux, see cpuperf list".into()),
        group => Ok(find_event(default_model(), group, name)?),
    }
}
