//! Counters that are read from `/proc` and `/sys`, not from a PMU.

use super::root::{entries, text, Root};
use crate::system::{parse_cpu_times, CpuTimes};
use perfmon_abi::extended::Kind;
use perfmon_abi::{Refusal, Status};
use procfs::net::InterfaceDeviceStatus;
use procfs::{DiskStat, DiskStats, FromRead, Meminfo};
use std::collections::{HashMap, HashSet};
use std::{fs, io};

const CPUS: &str = "sys/devices/system/cpu";
/// `/proc/diskstats` counts these, whatever the device's own sector size.
const SECTOR_BYTES: u64 = 512;
/// The major number of loop devices.
const LOOP_MAJOR: i32 = 7;

/// What is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quantity {
    BlockRead,
    BlockWritten,
    NetReceived,
    NetSent,
    MemoryUsed,
    MemoryFree,
    MemoryBuffers,
    MemoryCached,
    MemorySlab,
    Frequency,
    Idle,
    IoWait,
    User,
    System,
    PackageTemperature,
}

/// Each quantity's names, the usual one first, and its description.
#[rustfmt::skip]
pub(super) const QUANTITIES: [(Quantity, &[&str], &str); 12] = {
    use Quantity::*;
    [
        (BlockRead, &["Linux_block_rq_rd"], "Bytes read from disks"),
        (BlockWritten, &["Linux_block_rq_wr"], "Bytes written to disks"),
        (NetReceived, &["Linux_net_rx"], "Bytes received on all interfaces, loopback included"),
        (NetSent, &["Linux_net_tx"], "Bytes sent on all interfaces, loopback included"),
        (MemoryUsed, &["Linux_meminfo_memused", "Linux_meminfo_memused2"], "Memory that is not free, caches included"),
        (MemoryFree, &["Linux_meminfo_memfree"], "Free memory"),
        (MemoryBuffers, &["Linux_meminfo_bufferram"], "Memory in block-device buffers"),
        (MemoryCached, &["Linux_meminfo_cached"], "Memory in the page cache"),
        (MemorySlab, &["Linux_meminfo_slab"], "Memory in the kernel's slab caches"),
        (Frequency, &["Linux_power_cpu_freq"], "Each CPU's clock frequency"),
        (Idle, &["Linux_power_cpu_idle"], "Share of time that a CPU had nothing to run"),
        (IoWait, &["Linux_cpu_wait_io"], "Share of time that a CPU idled while its threads waited for I/O"),
    ]
};

/// A counter in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Polled {
    root: Root,
    quantity: Quantity,
    only: Only,
}

/// Which devices or CPUs a counter covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Only {
    All,
    Device(String),
    Cpus(Vec<u32>),
}

/// One reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Polling {
    /// `None` for the machine as a whole.
    pub cpu: Option<u32>,
    /// A gauge's level; otherwise a running total, which never falls.
    pub value: u64,
    /// A share's running denominator, in nanoseconds.
    pub elapsed: Option<u64>,
}

impl Quantity {
    /// How its values combine, and their unit.
    pub fn kind_and_unit(self) -> (Kind, &'static str) {
        use Quantity::*;
        match self {
            BlockRead | BlockWritten | NetReceived | NetSent => (Kind::Counter, "bytes"),
            MemoryUsed | MemoryFree | MemoryBuffers | MemoryCached | MemorySlab => {
                (Kind::Gauge, "bytes")
            }
            Frequency => (Kind::Gauge, "Hz"),
            Idle | IoWait | User | System => (Kind::Share, "%"),
            PackageTemperature => (Kind::Gauge, "C"),
        }
    }

    pub fn polled(self, root: &Root, only: Only) -> Polled {
        Polled { root: root.clone(), quantity: self, only }
    }
}

/// The names in `/proc/diskstats`.
pub(super) fn disk_names(root: &Root) -> Vec<String> {
    let disks = DiskStats::from_file(root.join("proc/diskstats")).into_iter();
    disks.flat_map(|disks| disks.0).map(|disk| disk.name).collect()
}

/// `nvme0n1` for `nvme0c2n1`, one of the paths to it. sysfs does not show them as stacked, and
/// newer kernels count each request in both.
fn nvme_namespace(path: &str) -> Option<String> {
    let (subsystem, rest) = path.strip_prefix("nvme")?.split_once('c')?;
    Some(format!("nvme{subsystem}n{}", rest.split_once('n')?.1))
}

impl Polled {
    /// Checks that the counter can be read here.
    pub fn open(&self) -> Result<Poller, Refusal> {
        let mut poller =
            Poller { polled: self.clone(), totals: Totals::default(), last: HashMap::new() };
        match poller.read() {
            Ok(readings) if readings.is_empty() && self.quantity == Quantity::Frequency => {
                let cause = "no cpufreq driver reports this machine's CPU frequency";
                Err(Refusal::new(Status::NOT_SUPPORTED, cause))
            }
            Ok(_) => Ok(poller),
            Err(error) => {
                let denied = error.kind() == io::ErrorKind::PermissionDenied;
                let status = if denied { Status::ACCESS_DENIED } else { Status::NOT_SUPPORTED };
                Err(Refusal::new(status, error.to_string()))
            }
        }
    }

    fn parse<T: FromRead>(&self, file: &str) -> io::Result<T> {
        T::from_read(self.bytes(file)?.as_slice())
            .map_err(|error| io::Error::other(format!("cannot understand /{file}: {error}")))
    }

    fn bytes(&self, file: &str) -> io::Result<Vec<u8>> {
        fs::read(self.root.join(file))
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read /{file}: {error}")))
    }

    fn covers(&self, cpu: u32) -> bool {
        !matches!(&self.only, Only::Cpus(cpus) if !cpus.contains(&cpu))
    }

    /// Bytes by device. A sum leaves out partitions, and devices such as RAID and LVM volumes that
    /// pass their requests on, since the disks underneath count the same bytes.
    fn disks(&self) -> io::Result<Vec<(String, u64)>> {
        let block = self.root.join("sys/block");
        if !block.exists() {
            return Err(io::Error::other("/sys/block is missing, so disks cannot be told apart"));
        }
        let disks = self.parse::<DiskStats>("proc/diskstats")?.0;
        let over_paths: HashSet<_> = disks.iter().filter_map(|d| nvme_namespace(&d.name)).collect();
        let wanted = |disk: &DiskStat| match &self.only {
            Only::Device(device) => disk.name == *device,
            _ if disk.major == LOOP_MAJOR || over_paths.contains(&disk.name) => false,
            _ => {
                let directory = block.join(disk.name.replace('/', "!"));
                directory.exists() && entries(directory.join("slaves")).is_empty()
            }
        };
        let read = self.quantity == Quantity::BlockRead;
        let bytes = disks.into_iter().filter(wanted).map(|disk| {
            let sectors = if read { disk.sectors_read } else { disk.sectors_written };
            (disk.name, sectors.saturating_mul(SECTOR_BYTES))
        });
        Ok(bytes.collect())
    }

    fn interfaces(&self) -> io::Result<Vec<(String, u64)>> {
        let interfaces = self.parse::<InterfaceDeviceStatus>("proc/net/dev")?.0.into_iter();
        let received = self.quantity == Quantity::NetReceived;
        let bytes = interfaces.map(|(name, status)| {
            (name, if received { status.recv_bytes } else { status.sent_bytes })
        });
        Ok(bytes.collect())
    }

    fn frequencies(&self) -> Vec<Polling> {
        let cpus = self.root.join(CPUS);
        let read = |cpu: u32| {
            // The first asks the hardware, but only root may read it.
            let kilohertz = ["cpuinfo_cur_freq", "scaling_cur_freq"].iter().find_map(|file| {
                text(cpus.join(format!("cpu{cpu}/cpufreq/{file}")))?.parse::<u32>().ok()
            })?;
            Some(Polling { cpu: Some(cpu), value: u64::from(kilohertz) * 1000, elapsed: None })
        };
        self.root
            .online_cpus()
            .into_iter()
            .filter(|&cpu| self.covers(cpu))
            .filter_map(read)
            .collect()
    }

    /// That of the first package, in degrees Celsius.
    fn package_temperature(&self) -> io::Result<u64> {
        let thermal = self.root.join("sys/class/thermal");
        let mut zones = entries(&thermal).into_iter().map(|zone| thermal.join(zone));
        let zone = zones.find(|zone| text(zone.join("type")).as_deref() == Some("x86_pkg_temp"));
        let thousandths = zone.and_then(|zone| text(zone.join("temp"))?.parse::<u64>().ok());
        let missing = || io::Error::other("no thermal zone reports the package's temperature");
        Ok(thousandths.ok_or_else(missing)? / 1000)
    }

    fn shares(&self) -> io::Result<Vec<Polling>> {
        let share = |times: CpuTimes| {
            let value = match self.quantity {
                Quantity::User => times.user,
                Quantity::System => times.system,
                Quantity::Idle => times.idle,
                _ => times.io_wait,
            };
            Polling { cpu: Some(times.cpu), value, elapsed: Some(times.total()) }
        };
        let cpus = parse_cpu_times(&String::from_utf8_lossy(&self.bytes("proc/stat")?));
        Ok(cpus.into_iter().filter(|times| self.covers(times.cpu)).map(share).collect())
    }
}

/// An open [`Polled`] counter.
#[derive(Debug)]
pub(crate) struct Poller {
    polled: Polled,
    totals: Totals,
    /// Each CPU's latest share.
    last: HashMap<Option<u32>, Polling>,
}

impl Poller {
    /// One reading for the machine, or one for each online CPU.
    pub fn read(&mut self) -> io::Result<Vec<Polling>> {
        use Quantity::*;
        let polled = &self.polled;
        let memory = || polled.parse::<Meminfo>("proc/meminfo");
        let value = match polled.quantity {
            BlockRead | BlockWritten => self.totals.advance(polled.disks()?),
            NetReceived | NetSent => self.totals.advance(polled.interfaces()?),
            MemoryUsed => {
                memory().map(|memory| memory.mem_total.saturating_sub(memory.mem_free))?
            }
            MemoryFree => memory()?.mem_free,
            MemoryBuffers => memory()?.buffers,
            MemoryCached => memory()?.cached,
            MemorySlab => memory()?.slab,
            Frequency => return Ok(polled.frequencies()),
            PackageTemperature => polled.package_temperature()?,
            Idle | IoWait | User | System => {
                return Ok(polled.shares()?.into_iter().map(|now| self.steady(now)).collect())
            }
        };
        Ok(vec![Polling { cpu: None, value, elapsed: None }])
    }

    /// The kernel may move time from `iowait` back to `idle`, so its totals can fall.
    fn steady(&mut self, now: Polling) -> Polling {
        let last = self.last.entry(now.cpu).or_insert(now);
        last.value = last.value.max(now.value);
        last.elapsed = last.elapsed.max(now.elapsed);
        *last
    }
}

/// A sum over devices that keeps rising while they come and go.
#[derive(Debug, Default)]
struct Totals {
    devices: HashMap<String, u64>,
    sum: u64,
}

impl Totals {
    fn advance(&mut self, devices: Vec<(String, u64)>) -> u64 {
        for (name, now) in &devices {
            // A count that fell belongs to a new device of the same name.
            let before = self.devices.get(name).filter(|&before| before <= now);
            self.sum = self.sum.saturating_add(now - before.unwrap_or(&0));
        }
        self.devices = devices.into_iter().collect();
        self.sum
    }
}
