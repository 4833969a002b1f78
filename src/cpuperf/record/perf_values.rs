//! The values of `-F`, `-m` and `--call-graph`, as perf spells them.

use perfmon_abi::extended::MAX_STACK_BYTES;

/// The most that a run's rings may take together.
const MOST_RING_BYTES: u64 = 256 << 20;

/// A number, or `max` for the most that the kernel allows now.
pub fn frequency(text: &str) -> Result<u64, &'static str> {
    let most = || {
        let root = perfmon_linux::system::root();
        std::fs::read_to_string(root.join("proc/sys/kernel/perf_event_max_sample_rate"))
    };
    let text = match text.trim().eq_ignore_ascii_case("max") {
        true => most().map_err(|_| "kernel.perf_event_max_sample_rate cannot be read")?,
        false => text.into(),
    };
    text.trim().parse().ok().filter(|&hertz| hertz > 0).ok_or("give a positive number, or max")
}

/// A ring's size in bytes, from a number of pages or a size such as `8M`.
pub fn ring_bytes(text: &str) -> Result<u32, &'static str> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit {
        "" => rustix::param::page_size() as u64,
        "B" => 1,
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        _ if unit.contains(',') => return Err("there is no AUX area to size; give one size"),
        _ => 0,
    };
    let bytes = number.parse::<u64>().ok().map(|number| number.saturating_mul(unit));
    let bytes = bytes.filter(|bytes| (1..=MOST_RING_BYTES).contains(bytes));
    bytes.map(|it| it as u32).ok_or("give pages, or a size up to 256M with B, K or M, as in 8M")
}

/// What `--call-graph` asks for.
#[derive(Clone, Copy)]
pub struct CallGraph {
    pub stack_size: Option<u32>,
    /// Why the method is not the one that is used, if it is not.
    pub remark: Option<&'static str>,
}

pub fn call_graph(text: &str) -> Result<CallGraph, String> {
    let text = text.to_ascii_lowercase();
    let (method, size) = text.split_once(',').map_or((&*text, None), |(a, b)| (a, Some(b.trim())));
    let remark = match (method.trim(), size) {
        ("dwarf", None) => None,
        ("dwarf", Some(size)) => {
            let size = size.parse().ok().filter(|size| (1..=MAX_STACK_BYTES + 8).contains(size));
            let size = size.ok_or(format!("give a size from 1 to {MAX_STACK_BYTES} bytes"))?;
            return Ok(CallGraph { stack_size: Some(size), remark: None });
        }
        ("fp", _) => Some(
            "--call-graph fp does not apply: stacks come from unwind tables, and from frame \
             pointers where there are none, to any depth",
        ),
        ("lbr", _) => Some(
            "--call-graph lbr does not apply: stacks come from unwind tables; -b keeps the last \
             branches",
        ),
        ("no" | "none", _) => {
            Some("--call-graph no does not apply: stacks are always recorded; --stack-size 8 costs least")
        }
        _ => return Err("give dwarf, or dwarf,BYTES".into()),
    };
    Ok(CallGraph { stack_size: None, remark })
}
