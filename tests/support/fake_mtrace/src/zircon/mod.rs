//! Zircon's side of `zx_mtrace_control`.
//!
//! Nothing under this module uses the other crates. It reads and writes bytes at documented
//! offsets, so a mistake in their structs cannot cancel out.

mod config;
mod counters;
mod strict;
pub mod syscall;
pub mod vmo;

use config::Config;
use counters::Cpu;
use std::collections::BTreeMap;
use std::sync::Arc;
use vmo::{Handles, Vmo};

pub use counters::{ASPACE, PC, TICKS_PER_SECOND};

const NOT_SUPPORTED: i32 = -2;
const NO_MEMORY: i32 = -4;
const INVALID_ARGS: i32 = -10;
const BAD_HANDLE: i32 = -11;
const BAD_STATE: i32 = -20;
const ACCESS_DENIED: i32 = -30;

/// A header, a time record, and a PC record for each of 32 events.
const MIN_BUFFER_BYTES: usize = 676;

/// The call's actions, in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are Zircon's names")]
pub enum Action {
    GetProperties,
    Init,
    AssignBuffer,
    StageConfig,
    Start,
    Stop,
    Fini,
}

/// A call that got past the checks of its arguments' shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// What was asked.
    pub action: Action,
    /// The CPU of an `AssignBuffer`.
    pub options: u32,
    /// The bytes behind the pointer.
    pub bytes: Vec<u8>,
}

/// The machine that the kernel finds at boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    /// Arm64, not x64.
    pub arm64: bool,
    /// The number of CPUs.
    pub cpus: u32,
    /// The PMU's version; 0 if there is none.
    pub version: u16,
    /// The number of fixed counters.
    pub fixed: u16,
    /// Their width in bits.
    pub fixed_width: u16,
    /// The number of programmable counters.
    pub programmable: u16,
    /// Their width in bits.
    pub programmable_width: u16,
    /// The most misc events.
    pub misc: u16,
    /// The number of last-branch entries.
    pub lbr_stack_size: u32,
}

impl Hardware {
    /// Whether Zircon serves this PMU.
    fn is_supported(&self) -> bool {
        if self.arm64 {
            return self.version == 3;
        }
        let widths = [self.fixed_width, self.programmable_width];
        (2..=4).contains(&self.version)
            && self.programmable <= 8
            && self.fixed <= 3
            && widths.iter().all(|width| (16..=64).contains(width))
    }
}

/// Why the kernel says no.
enum Denial {
    /// The state or the machine forbids it, and a correct driver may meet this.
    Status(i32),
    /// The driver broke this rule, and gets `INVALID_ARGS`.
    Bug(&'static str),
    /// The driver asked for what the properties do not offer, and gets `NOT_SUPPORTED`.
    Unsupported(&'static str),
}

fn require(holds: bool, rule: &'static str) -> Result<(), Denial> {
    holds.then_some(()).ok_or(Denial::Bug(rule))
}

#[derive(Default)]
pub struct Session {
    buffers: BTreeMap<u32, Arc<dyn Vmo>>,
    config: Option<Config>,
    /// Empty unless running.
    cpus: Vec<Cpu>,
}

pub struct Kernel {
    pub hardware: Hardware,
    pub supported: bool,
    pub handles: Handles,
    pub session: Option<Session>,
    pub calls: Vec<Call>,
    pub complaints: Vec<String>,
    /// The number of calls to let through first, and the status of the next one.
    pub failure: Option<(usize, i32)>,
    /// The CPU, event and amount of what happens just after each start.
    pub workload: Vec<(u32, u16, u64)>,
    /// Each CPU's overflow bits for its programmable counters, which outlast a session.
    overflowed: Vec<u8>,
    clock: i64,
}

impl Kernel {
    pub fn new(hardware: Hardware) -> Self {
        Self {
            hardware,
            supported: hardware.is_supported(),
            handles: Handles::default(),
            session: None,
            calls: Vec::new(),
            complaints: Vec::new(),
            failure: None,
            workload: Vec::new(),
            overflowed: vec![0; hardware.cpus as usize],
            clock: 0,
        }
    }

    pub fn is_running(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.cpus.is_empty())
    }

    pub fn occur(&mut self, cpu: u32, event: u16, amount: u64) {
        let running = self.session.as_mut().and_then(|session| session.cpus.get_mut(cpu as usize));
        if let Some(cpu) = running {
            cpu.occur(event, amount, &mut self.clock);
        }
    }

    fn control(&mut self, kind: u32, action: u32, options: u32, bytes: &mut [u8]) -> i32 {
        match self.try_control(kind, action, options, bytes) {
            Ok(()) => 0,
            Err(Denial::Status(status)) => status,
            Err(Denial::Bug(rule)) => {
                self.complaints.push(rule.into());
                INVALID_ARGS
            }
            Err(Denial::Unsupported(rule)) => {
                self.complaints.push(rule.into());
                NOT_SUPPORTED
            }
        }
    }

    fn try_control(
        &mut self,
        kind: u32,
        action: u32,
        options: u32,
        bytes: &mut [u8],
    ) -> Result<(), Denial> {
        let action = self.check_shape(kind, action, options, bytes.len())?;
        self.calls.push(Call { action, options, bytes: bytes.to_vec() });
        if let Some(status) = count_down(&mut self.failure) {
            return Err(Denial::Status(status));
        }
        match action {
            Action::Stop => self.stop(),
            Action::Fini => {
                self.stop();
                self.session = None;
            }
            _ if !self.supported => return Err(Denial::Status(NOT_SUPPORTED)),
            Action::GetProperties => self.get_properties(bytes),
            Action::Init if self.session.is_some() => return Err(Denial::Status(BAD_STATE)),
            Action::Init => self.session = Some(Session::default()),
            Action::AssignBuffer => self.assign_buffer(options, bytes)?,
            Action::StageConfig => {
                let hardware = self.hardware;
                let session = self.stopped()?;
                let config = session.config.insert(Config::parse(&hardware, bytes)?);
                let complaints = strict::complaints(&hardware, config);
                self.complaints.extend(complaints);
            }
            Action::Start => self.start()?,
        }
        Ok(())
    }

    fn check_shape(
        &self,
        kind: u32,
        action: u32,
        options: u32,
        size: usize,
    ) -> Result<Action, Denial> {
        require(kind == 1, "the kind is PERFMON")?;
        let (action, x64_size, arm64_size) = match action {
            0 => (Action::GetProperties, 32, 14),
            1 => (Action::Init, 0, 0),
            2 => (Action::AssignBuffer, 4, 4),
            3 => (Action::StageConfig, 344, 104),
            4 => (Action::Start, 0, 0),
            5 => (Action::Stop, 0, 0),
            6 => (Action::Fini, 0, 0),
            _ => return Err(Denial::Bug("the action exists")),
        };
        let allowed_options = if action == Action::AssignBuffer { 0x3f } else { 0 };
        require(options & !allowed_options == 0, "the options are the action's")?;
        let expected = if self.hardware.arm64 { arm64_size } else { x64_size };
        require(size == expected, "the size is the action's")?;
        Ok(action)
    }

    fn stopped(&mut self) -> Result<&mut Session, Denial> {
        let stopped = self.session.as_mut().filter(|session| session.cpus.is_empty());
        stopped.ok_or_else(|| {
            self.complaints.push("set-up calls come between INIT and START".into());
            Denial::Status(BAD_STATE)
        })
    }

    fn get_properties(&self, out: &mut [u8]) {
        let h = &self.hardware;
        let misc_width = if h.arm64 { 0 } else { 64 };
        let common = [
            h.version,
            h.fixed,
            h.fixed_width,
            h.programmable,
            h.programmable_width,
            h.misc,
            misc_width,
        ];
        out.fill(0);
        out[..14].copy_from_slice(common.map(u16::to_le_bytes).as_flattened());
        if !h.arm64 {
            // The format of last-branch entries.
            out[16] = 5;
            out[24..28].copy_from_slice(&h.lbr_stack_size.to_le_bytes());
        }
    }

    fn assign_buffer(&mut self, cpu: u32, bytes: &[u8]) -> Result<(), Denial> {
        let handle = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        let vmo = self.handles.writable(handle).map_err(Denial::Status)?;
        let cpus = self.hardware.cpus;
        let session = self.stopped()?;
        require(cpu < cpus, "a buffer's CPU exists")?;
        require(vmo.size() >= MIN_BUFFER_BYTES, "a buffer holds the largest group of records")?;
        session.buffers.remove(&cpu);
        let shared = session.buffers.values().any(|other| Arc::ptr_eq(other, &vmo));
        session.buffers.insert(cpu, vmo);
        self.complaints.extend(shared.then(|| "each CPU has its own buffer".into()));
        Ok(())
    }

    fn start(&mut self) -> Result<(), Denial> {
        let (hardware, overflowed) = (self.hardware, self.overflowed.clone());
        let session = self.stopped()?;
        require(session.buffers.len() == hardware.cpus as usize, "every CPU has a buffer")?;
        let config = session.config.clone().unwrap_or_default();
        session.cpus = (session.buffers.iter().zip(overflowed))
            .map(|((&cpu, vmo), bits)| Cpu::start(&hardware, &config, cpu, Arc::clone(vmo), bits))
            .collect();
        if session.config.is_none() {
            self.complaints.push("a config is staged".into());
        }
        for (cpu, event, amount) in self.workload.clone() {
            self.occur(cpu, event, amount);
        }
        Ok(())
    }

    fn stop(&mut self) {
        let cpus = self.session.iter_mut().flat_map(|session| session.cpus.drain(..));
        for (cpu, overflowed) in cpus.zip(&mut self.overflowed) {
            *overflowed = cpu.stop(&mut self.clock);
        }
    }
}

/// Lets a call through, or gives the status that it must fail with.
fn count_down(failure: &mut Option<(usize, i32)>) -> Option<i32> {
    let (remaining, status) = failure.take()?;
    *failure = remaining.checked_sub(1).map(|remaining| (remaining, status));
    (remaining == 0).then_some(status)
}
