//! Tracepoints, from tracefs.

use super::builtin::TYPE_TRACEPOINT;
use super::root::{entries, text, Root};
use super::{filter, suggest, Class, Part, ResolvedEvent};
use perfmon_abi::{Refusal, Status};
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

const PLACES: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];

/// A tracefs that this process can read.
pub(super) struct Tracefs(PathBuf);

impl Tracefs {
    /// Where it is mounted.
    pub fn into_path(self) -> PathBuf {
        self.0
    }

    pub fn find(root: &Root) -> Result<Self, Refusal> {
        let mut denied = None;
        for place in PLACES {
            match fs::read_dir(root.join(place).join("events")) {
                Ok(_) => return Ok(Self(root.join(place))),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    denied = denied.or(Some(place));
                }
                Err(_) => {}
            }
        }
        Err(match denied {
            Some(place) => unreadable(&format!("/{place}")),
            None => Refusal::new(Status::NOT_SUPPORTED, "tracefs is not mounted")
                .fix("run `sudo mount -t tracefs tracefs /sys/kernel/tracing`"),
        })
    }

    /// Every tracepoint, as `subsystem:name`.
    pub fn names(&self) -> Vec<String> {
        self.subsystems().iter().flat_map(|subsystem| self.names_in(subsystem)).collect()
    }

    fn subsystems(&self) -> Vec<String> {
        let mut subsystems = entries(self.0.join("events"));
        // The tracer's own record types have ids, but do not fire.
        subsystems.retain(|subsystem| subsystem != "ftrace");
        subsystems
    }

    fn names_in(&self, subsystem: &str) -> Vec<String> {
        let inside = entries(self.0.join("events").join(subsystem)).into_iter();
        let tracepoints = inside.filter(|name| name != "enable" && name != "filter");
        tracepoints.map(|name| format!("{subsystem}:{name}")).collect()
    }

    /// Only the nearest subsystem is searched: all of them would be a hundred directories.
    fn unknown(&self, subsystem: &str, name: &str) -> Refusal {
        let nearest = suggest::nearest_name(subsystem, self.subsystems());
        let names = nearest.iter().flat_map(|subsystem| self.names_in(subsystem));
        suggest::unknown("tracepoint", &format!("{subsystem}:{name}"), names)
    }

    /// Both names must have passed [`is_name`].
    fn event(&self, subsystem: &str, name: &str) -> Result<ResolvedEvent, Refusal> {
        let path = self.0.join("events").join(subsystem).join(name).join("id");
        let id = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(unreadable(&self.0.to_string_lossy()))
            }
            id => id.ok().and_then(|id| id.trim().parse().ok()),
        };
        let id = id.ok_or_else(|| self.unknown(subsystem, name))?;
        let is_uprobe = self.is_uprobe(subsystem, name);
        let pmu = if is_uprobe { Part::UPROBE } else { "tracepoint" };
        let part = Part::anywhere(pmu, TYPE_TRACEPOINT, id);
        let in_user_mode = subsystem == "syscalls" || is_uprobe;
        Ok(ResolvedEvent::perf(
            if in_user_mode { Class::Software } else { Class::InKernel },
            vec![part],
        ))
    }

    fn is_uprobe(&self, subsystem: &str, name: &str) -> bool {
        let probes = text(self.0.join("uprobe_events")).unwrap_or_default();
        probes.contains(&format!(":{subsystem}/{name} "))
    }
}

/// The tracepoint `subsystem:name`.
pub(super) fn resolve(root: &Root, subsystem: &str, name: &str) -> Result<ResolvedEvent, Refusal> {
    if !is_name(subsystem) || !is_name(name) {
        let cause = format!("`{subsystem}:{name}` is not a tracepoint's name");
        return Err(Refusal::new(Status::INVALID_ARGS, cause)
            .fix("write one tracepoint as `subsystem:name`, from `cpuperf list tracepoint`"));
    }
    Tracefs::find(root)?.event(subsystem, name)
}

/// `event`, which is called `name`, with only the hits that pass `filter`.
pub(super) fn filtered(
    root: &Root,
    name: &str,
    event: ResolvedEvent,
    filter: &str,
) -> Result<ResolvedEvent, Refusal> {
    let is_tracepoint = event.perf_type() == Some(TYPE_TRACEPOINT);
    let parts = name.split_once(':').map(|(subsystem, name)| (subsystem.trim(), name.trim()));
    let Some((subsystem, own)) = parts.filter(|it| is_tracepoint && is_name(it.0) && is_name(it.1))
    else {
        return Err(Refusal::new(Status::INVALID_ARGS, format!("{name} takes no filter"))
            .fix("put --filter after a tracepoint, such as sched:sched_switch"));
    };
    let format = text(Tracefs::find(root)?.0.join(format!("events/{subsystem}/{own}/format")));
    let filter = filter::checked(filter, name, &format.unwrap_or_default())?;
    Ok(ResolvedEvent { filter: Some(filter), ..event })
}

/// With no dot and no slash, a client's name cannot lead out of tracefs.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

fn unreadable(place: &str) -> Refusal {
    Refusal::new(Status::ACCESS_DENIED, format!("this user cannot read tracefs at {place}"))
        .fix(format!("run as root, use the cpu-trace service, or run `sudo mount -o remount,mode=750,gid=$(id -g) {place}`"))
}
