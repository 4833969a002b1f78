//! The stand-in for `perf_event_open`.
//!
//! A hardware counter is opened as a clock of the real kernel, which so takes care of scopes,
//! inheritance, rings and stacks. What is read from it is turned from nanoseconds into events.

use super::drivers::{self, sample_period, samples, Hardware};
use super::machines::{Driver, Machine};
use super::scheduling;
use perf_event_open_sys::bindings::{self as linux, perf_event_attr as Attr};
use perfmon_linux::seam::StandIn;
use rustix::process::Pid;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Mutex;
use zerocopy::IntoBytes;

/// Where the simulated branch records say that a system call returned from.
const KERNEL_ADDRESS: u64 = 0xffff_ffff_8100_0000;

pub struct Kernel {
    machine: Machine,
    /// In the order that they were opened.
    counters: Mutex<Vec<Counter>>,
    /// The branch of the latest loop of `verify`.
    loop_branch: AtomicU64,
}

struct Counter {
    fd: RawFd,
    leader: RawFd,
    /// As the product gave it.
    attr: Attr,
    pid: i32,
    cpu: i32,
    hardware: Option<Hardware>,
    /// The share of the thread's time that is spent on CPUs of this counter's PMU.
    presence: f64,
    /// Whether it competes for the PMU. That stays so once it has been enabled.
    is_active: bool,
    ring: Option<RawFd>,
    /// The part of a sample that a multiplexed counter is owed.
    samples_owed: f64,
    /// What the loops of `verify` have done, if it counts them in place of the model workload.
    of_loops: Option<f64>,
}

impl Kernel {
    pub fn new(machine: Machine) -> Self {
        Self { machine, counters: Mutex::default(), loop_branch: AtomicU64::new(0) }
    }

    /// A thread is taken to spread its time evenly over the CPUs that it may run on.
    fn presence(&self, hardware: Hardware, pid: i32) -> f64 {
        let Ok(allowed) = rustix::thread::sched_getaffinity(Pid::from_raw(pid)) else { return 0.0 };
        let own = self.machine.pmus[hardware.pmu].cpus.clone();
        own.filter(|&cpu| allowed.is_set(cpu as usize)).count() as f64 / f64::from(allowed.count())
    }

    /// The share of its time enabled for which `counter` runs.
    fn share(&self, counters: &[Counter], counter: &Counter) -> f64 {
        let on_pmu =
            |leader| members(counters, leader).filter_map(|it| Some((it.hardware?, it.presence)));
        let Some((own, presence)) = on_pmu(counter.leader).next() else { return 1.0 };
        let competes = |other: &&Counter| {
            other.fd == other.leader
                && (other.is_active || other.fd == counter.leader)
                && other.pid == counter.pid
                && (other.cpu == counter.cpu || other.cpu < 0 || counter.cpu < 0)
                && on_pmu(other.fd).any(|(event, _)| event.pmu == own.pmu)
        };
        let leaders = Vec::from_iter(counters.iter().filter(competes).map(|leader| leader.fd));
        let needs = |&leader: &RawFd| on_pmu(leader).map(|(event, _)| event.counters).collect();
        let Some(wanted) = leaders.iter().position(|&leader| leader == counter.leader) else {
            return 0.0;
        };
        let watchdog =
            drivers::watchdog(&self.machine.pmus[own.pmu]).filter(|_| self.machine.has("watchdog"));
        presence * scheduling::share(&Vec::from_iter(leaders.iter().map(needs)), wanted, watchdog)
    }

    /// Turns the real kernel's values for `counter`, at the start of `words`, into the simulated
    /// ones. Returns how many words they take.
    fn convert(&self, counters: &[Counter], counter: &Counter, words: &mut [u64]) -> usize {
        let has = |format| counter.attr.read_format & u64::from(format) != 0;
        let (share, stride) =
            (self.share(counters, counter), 1 + usize::from(has(linux::PERF_FORMAT_LOST)));
        let scale = |word: &mut u64, member: &Counter| {
            *word = (self.count(member, *word) * share).round() as u64
        };
        words[2] = (words[2] as f64 * share).round() as u64;
        if !has(linux::PERF_FORMAT_GROUP) {
            scale(&mut words[0], counter);
            return 2 + stride;
        }
        let size = 3 + words[0] as usize * stride;
        let values = words[3..size].iter_mut().step_by(stride);
        values
            .zip(members(counters, counter.leader))
            .for_each(|(word, member)| scale(word, member));
        size
    }

    /// What `counter` would have counted, with a counter throughout, when the real one says `real`.
    fn count(&self, counter: &Counter, real: u64) -> f64 {
        match counter.hardware {
            None => real as f64,
            // No guest runs.
            Some(_) if counter.attr.exclude_host() == 1 => 0.0,
            Some(hardware) => {
                counter.of_loops.unwrap_or(real as f64 * hardware.quantity.per_ns()) * self.error()
            }
        }
    }

    fn error(&self) -> f64 {
        if self.machine.has("miscounts") {
            1.05
        } else {
            1.0
        }
    }

    /// The clock that stands for a hardware event.
    fn clock(&self, mut attr: Attr, hardware: Hardware, pid: i32) -> Attr {
        attr.type_ = linux::PERF_TYPE_SOFTWARE;
        attr.config =
            if pid < 0 { linux::PERF_COUNT_SW_CPU_CLOCK } else { linux::PERF_COUNT_SW_TASK_CLOCK }
                .into();
        attr.set_precise_ip(0);
        attr.sample_type &= !u64::from(linux::PERF_SAMPLE_BRANCH_STACK);
        if attr.freq() == 0 {
            let period = sample_period(&attr) as f64 / (hardware.quantity.per_ns() * self.error());
            attr.__bindgen_anon_1.sample_period = (period.ceil() as u64).min(1 << 60);
        }
        attr
    }
}

fn members(counters: &[Counter], leader: RawFd) -> impl Iterator<Item = &Counter> {
    counters.iter().filter(move |counter| counter.leader == leader)
}

fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

impl StandIn for Kernel {
    fn open(&self, bytes: &[u8], pid: i32, cpu: i32, leader: RawFd) -> io::Result<OwnedFd> {
        let mut attr = Attr::default();
        assert!(bytes.len() <= size_of::<Attr>());
        // SAFETY: an attr is all integers, and has room for `bytes`.
        unsafe { (&raw mut attr).cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        drivers::check_core(&self.machine, &attr)?;

        let mut counters = self.counters.lock().unwrap();
        let group = Vec::from_iter(members(&counters, leader).map(|it| (it.attr, it.hardware)));
        let is_real =
            [linux::PERF_TYPE_SOFTWARE, linux::PERF_TYPE_TRACEPOINT].contains(&attr.type_);
        let hardware = (!is_real)
            .then(|| drivers::event_init(&self.machine, &attr, pid, cpu, &group))
            .transpose()?;
        let mut real = hardware.map_or(attr, |hardware| self.clock(attr, hardware, pid));
        let flags = linux::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `real` outlives the call, and a new descriptor has no other owner.
        let opened = unsafe {
            OwnedFd::from_raw_fd(checked(perf_event_open_sys::perf_event_open(
                &mut real, pid, cpu, leader, flags,
            ))?)
        };
        let fd = opened.as_raw_fd();
        counters.push(Counter {
            fd,
            leader: if leader < 0 { fd } else { leader },
            attr,
            pid,
            cpu,
            hardware,
            presence: hardware.filter(|_| cpu < 0).map_or(1.0, |it| self.presence(it, pid)),
            is_active: attr.disabled() == 0 || attr.enable_on_exec() == 1,
            ring: None,
            samples_owed: 0.0,
            of_loops: None,
        });
        Ok(opened)
    }

    fn ioctl(&self, fd: RawFd, request: u32, argument: i32) -> io::Result<()> {
        // SAFETY: the product's requests take a plain number.
        checked(unsafe { libc::ioctl(fd, request as _, argument as libc::c_ulong) })?;
        let mut counters = self.counters.lock().unwrap();
        let counter = counters.iter_mut().find(|counter| counter.fd == fd).unwrap();
        match request {
            linux::ENABLE => counter.is_active = true,
            linux::SET_OUTPUT => counter.ring = Some(argument),
            _ => {}
        }
        Ok(())
    }

    fn read(&self, fd: RawFd, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the product holds `fd` open during this call.
        let size = rustix::io::read(unsafe { BorrowedFd::borrow_raw(fd) }, &mut *bytes)?;
        let (counters, mut words) = (self.counters.lock().unwrap(), words_of(&bytes[..size]));
        self.convert(&counters, counters.iter().find(|it| it.fd == fd).unwrap(), &mut words);
        bytes[..size].copy_from_slice(words.as_bytes());
        Ok(size)
    }

    fn closing(&self, fd: RawFd) {
        let mut counters = self.counters.lock().unwrap();
        counters.retain(|counter| counter.fd != fd);
        counters.iter_mut().filter(|it| it.leader == fd).for_each(|it| it.leader = it.fd);
    }

    fn record(&self, ring: RawFd, record: &[u8]) -> Option<Vec<u8>> {
        let mut counters = self.counters.lock().unwrap();
        let index = counters.iter().position(|counter| counter.ring == Some(ring))?;
        let (counter, mut words) = (&counters[index], words_of(record));
        members(&counters, counter.leader).find_map(|member| member.hardware)?;
        match words[0] as u32 {
            linux::PERF_RECORD_READ => drop(self.convert(&counters, counter, &mut words[2..])),
            linux::PERF_RECORD_SAMPLE => {
                let has = |field| samples(&counter.attr, field);
                // After the header come the address, the thread and the time.
                let (pc, mut next) = (words[1], 4 + usize::from(has(linux::PERF_SAMPLE_PERIOD)));
                if has(linux::PERF_SAMPLE_READ) {
                    next += self.convert(&counters, counter, &mut words[next..]);
                }
                if has(linux::PERF_SAMPLE_CALLCHAIN) {
                    next += 1 + words[next] as usize;
                }
                if has(linux::PERF_SAMPLE_BRANCH_STACK) {
                    // Two rounds of a loop of 7 cycles, one mispredicted, after a system call.
                    words.splice(
                        next..next,
                        [3, pc, pc, 7 << 4 | 1, pc, pc, 7 << 4, KERNEL_ADDRESS, pc, 0],
                    );
                }
                let branch = self.loop_branch.load(Ordering::Relaxed);
                if branch != 0 && counter.attr.precise_ip() > 0 && !self.machine.has("skids") {
                    words[1] = branch;
                }
                let owed = counter.samples_owed + self.share(&counters, counter);
                counters[index].samples_owed = owed.fract();
                if owed < 1.0 {
                    // The counter was off the PMU, so this becomes a record of no known type.
                    words[0] |= u64::from(u32::MAX);
                }
            }
            _ => return None,
        }
        Some(words.as_bytes().to_vec())
    }

    fn ran_loop(&self, name: &str, rounds: u64, branch: u64) {
        self.loop_branch.store(branch, Ordering::Relaxed);
        let mut counters = self.counters.lock().unwrap();
        let counted = counters.iter_mut().filter(|it| it.is_active && sample_period(&it.attr) == 0);
        let counted = Vec::from_iter(counted.filter_map(|it| Some((it.hardware?.quantity, it))));
        // Several different events are for top-down, which only the model workload has.
        if counted.windows(2).all(|pair| pair[0].0 == pair[1].0) {
            for (quantity, counter) in counted {
                *counter.of_loops.get_or_insert(0.0) +=
                    rounds as f64 * quantity.in_a_round_of(name);
            }
        }
    }

    fn cpuid(&self, leaf: u32) -> [u32; 4] {
        let Some(pmu) = self.machine.core_pmus().min_by_key(|pmu| pmu.counters) else {
            return [0; 4];
        };
        match (pmu.core.driver(), leaf) {
            (Driver::Intel, 0xa) => {
                [pmu.counters << 8 | 4, 0, 0, if pmu.is_virtual { 0 } else { 3 }]
            }
            // Six core counters.
            (Driver::Amd, 0x8000_0001) => [0, 0, 1 << 23, 0],
            _ => [0; 4],
        }
    }
}
