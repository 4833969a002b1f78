use super::*;
use crate::events::{Poller, Polling};
use perfmon_abi::extended::Kind;

fn open(tree: &Tree, name: &str) -> Result<Poller, Refusal> {
    let Source::Polled(polled) = tree.event(name).source else { panic!("{name} is not polled") };
    polled.open()
}

fn values(poller: &mut Poller) -> Vec<(Option<u32>, u64)> {
    poller.read().unwrap().iter().map(|polling| (polling.cpu, polling.value)).collect()
}

#[test]
fn each_byte_on_a_disk_is_counted_once() {
    let tree = Tree::new("0");
    // The loop device has been detached, and keeps its totals.
    let disks = [
        "8 0 sda",
        "8 1 sda1",
        "65 160 sdaa",
        "254 0 dm-0",
        "7 1 loop1",
        "259 0 nvme0c0n1",
        "259 1 nvme0n1",
        "259 2 nvme1n1",
    ];
    let line = |(n, disk)| format!("{disk} 1 0 {} 0 1 0 {} 0 0 0 0\n", 1 << n, 32 << n);
    tree.file("proc/diskstats", String::from_iter(disks.iter().enumerate().map(line)).trim());
    for disk in ["sda", "sdaa", "loop1", "nvme0c0n1", "nvme0n1", "nvme1n1"] {
        tree.file(&format!("sys/block/{disk}/size"), "");
    }
    tree.file("sys/block/dm-0/slaves/sda1", "");
    for (name, sectors) in [
        ("Linux_block_rq_rd", 165),
        ("Linux_block_rq_wr", 32 * 165),
        ("diskstats_dm-0_writes", 256),
    ] {
        assert_eq!(values(&mut open(&tree, name).unwrap()), [(None, sectors * 512)], "{name}");
    }
    tree.refuses(Status::NOT_FOUND, &[("diskstats_sdb_reads", "`sda`?")]);
}

#[test]
fn the_network_total_keeps_rising_while_interfaces_come_and_go() {
    let tree = Tree::new("0");
    let write = |interfaces: &[(&str, u64)]| {
        let line = |(name, n): &(&str, u64)| format!("\n{name}: {n} 1 0 0 0 0 0 0 7 1 0 0 0 0 0 0");
        let lines = String::from_iter(interfaces.iter().map(line));
        tree.file("proc/net/dev", &format!("Inter-|\n face |{lines}"));
    };
    write(&[("lo", 100), ("veth0", 1000)]);
    assert_eq!(values(&mut open(&tree, "Linux_net_tx").unwrap()), [(None, 14)]);
    let mut poller = open(&tree, "Linux_net_rx").unwrap();
    write(&[("lo", 150)]);
    assert_eq!(values(&mut poller), [(None, 1150)]);
    write(&[("lo", 150), ("veth0", 5)]);
    assert_eq!(values(&mut poller), [(None, 1155)]);
}

#[test]
fn shares_keep_their_cpus_numbers_when_one_is_offline() {
    let tree = Tree::new("0,2");
    tree.file(
        "proc/stat",
        "cpu  9 9 9 9 9 9 9 9 9 9\ncpu0 1 0 1 6 2 0 0 0 1 0\ncpu2 5 0 0 0 5 0 0 10 0 0",
    );
    let tick = 1_000_000_000 / procfs::ticks_per_second();
    let share = |cpu, value, elapsed| Polling {
        cpu: Some(cpu),
        value: value * tick,
        elapsed: Some(elapsed * tick),
    };
    let read = |name| open(&tree, name).unwrap().read().unwrap();
    assert_eq!(read("Linux_cpu_wait_io"), [share(0, 2, 10), share(2, 5, 20)]);
    assert_eq!(read("Linux_power_cpu_idle"), [share(0, 8, 10), share(2, 5, 20)]);
}

#[test]
fn frequency_is_a_gauge_in_hertz_or_is_refused() {
    let tree = trees::rk3399();
    assert_eq!(open(&tree, "Linux_power_cpu_freq").unwrap_err().status, Status::NOT_SUPPORTED);
    tree.file("sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", "408000");
    tree.file("sys/devices/system/cpu/cpu4/cpufreq/scaling_cur_freq", "1800000");
    assert_eq!(tree.event("Linux_power_cpu_freq").kind, Kind::Gauge);
    let (little, big) = ((Some(0), 408_000_000), (Some(4), 1_800_000_000));
    assert_eq!(values(&mut open(&tree, "Linux_power_cpu_freq").unwrap()), [little, big]);
    assert_eq!(values(&mut open(&tree, "ARMv8_Cortex_A72_freq").unwrap()), [big]);
}
