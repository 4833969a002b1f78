//! `-D` and `--control`: when the counters are on.

use crate::failure::Failure;
use perfmon_linux::launch::Control;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// The times into a run at which the counters, which start paused, are turned on and off in turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay(Vec<Duration>);

impl FromStr for Delay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = |text: &str| {
            let text = text.trim();
            Some(Duration::from_millis(
                text.strip_suffix("ms").unwrap_or(text).parse::<u32>().ok()?.into(),
            ))
        };
        let range =
            |text: &str| text.split_once('-').and_then(|(on, off)| Some([time(on)?, time(off)?]));
        let times = match time(text) {
            _ if text.trim() == "-1" => Some(Vec::new()),
            Some(delay) => Some(vec![delay]),
            None => text.split(',').map(range).collect::<Option<Vec<_>>>().map(|it| it.concat()),
        };
        (times.filter(|times| times.is_sorted()).map(Self))
            .ok_or("give whole milliseconds, -1, or rising ranges such as 100-200,500-600")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ControlPipes {
    commands: PathBuf,
    acks: Option<PathBuf>,
}

impl FromStr for ControlPipes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let usage = "give fifo:CTL or fifo:CTL,ACK with the FIFOs' paths, or fd:N or fd:N,M";
        let (kind, names) = text.split_once(':').ok_or(usage)?;
        let path = |name: &str| match kind {
            "fifo" if !name.is_empty() => Ok(PathBuf::from(name)),
            "fd" if name.parse::<u32>().is_ok() => Ok(format!("/proc/self/fd/{name}").into()),
            _ => Err(usage),
        };
        let (commands, acks) = names.split_once(',').unwrap_or((names, ""));
        let (commands, acks) =
            (path(commands)?, (!acks.is_empty()).then(|| path(acks)).transpose()?);
        match acks.as_ref() == Some(&commands) {
            true => Err("cpuperf would read its own answers; give two pipes"),
            false => Ok(Self { commands, acks }),
        }
    }
}

/// What pauses and resumes one run.
#[derive(Default)]
pub struct Schedule {
    pub starts_paused: bool,
    /// When the counters are next to be turned on or off, and whether that pauses them.
    pub changes: VecDeque<(Duration, bool)>,
    pub control: Option<Control>,
}

impl Schedule {
    pub fn new(delay: Option<&Delay>, pipes: Option<&ControlPipes>) -> Result<Self, Failure> {
        let open = |pipes: &ControlPipes| Control::open(&pipes.commands, pipes.acks.as_deref());
        let control = pipes.map(open).transpose().map_err(|cause| {
            Failure::usage(format!(
                "{cause}; --control needs pipes that exist, such as mkfifo makes"
            ))
        })?;
        let Some(Delay(times)) = delay else { return Ok(Self { control, ..Self::default() }) };
        if times.is_empty() && control.is_none() {
            return Err(Failure::usage(
                "with -D -1 nothing would start the counters; add --control",
            ));
        }
        let mut changes =
            VecDeque::from_iter(times.iter().copied().zip([false, true].into_iter().cycle()));
        let starts_paused = changes.pop_front_if(|(time, _)| time.is_zero()).is_none();
        Ok(Self { starts_paused, changes, control })
    }

    /// How long the run is paused at its start, if that is known beforehand.
    pub fn delay(&self) -> Duration {
        self.changes
            .front()
            .filter(|_| self.starts_paused)
            .map_or(Duration::ZERO, |&(time, _)| time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_a_time_or_ranges() {
        let changes = |text: &str| {
            let schedule = Schedule::new(Some(&text.parse().ok()?), None).ok()?;
            let changes = schedule.changes.iter().map(|&(time, paused)| (time.as_millis(), paused));
            Some((schedule.starts_paused, Vec::from_iter(changes)))
        };
        assert_eq!(changes("0"), Some((false, vec![])));
        assert_eq!(changes(" 250ms"), Some((true, vec![(250, false)])));
        assert_eq!(changes("0-10,20-30"), Some((false, vec![(10, true), (20, false), (30, true)])));
        assert_eq!(["-1", "-2", "1.5", "20-10", "5,6", ""].map(changes), [const { None }; 6]);
    }
}
