//! Staging and the fake kernel, held to what upstream's C++ driver and Zircon made of 532 configs.

use crate::{in_corpus, read};
use fake_mtrace::{Action, FakeKernel, Hardware};
use perfmon_abi::protocol::{Allocation, Config, EventConfig, EventFlags};
use perfmon_abi::{EventId, Model};
use perfmon_controller::{Kernel, Machine};
use serde::de::DeserializeOwned;
use serde::Deserialize;
use std::collections::BTreeMap;

const CPUS: u32 = 2;
const INVALID_ARGS: i32 = -10;

/// An id, a rate and flags.
type Slot = (u16, u32, u32);
const OS_AND_USER: u32 = 0x3;

/// Events that have their vendor's encoding here: the byte of the struct, upstream's value and ours.
const ENCODINGS: [(Model, &str, usize, u8, u8); 7] = [
    (Model::Skylake, "ddr_l2_hits", 281, 0x41, 0xc1),
    (Model::Skylake, "rfo_rqsts_l2_hits", 281, 0x42, 0xc2),
    (Model::Skylake, "ifetch_l2_hits", 281, 0x44, 0xc4),
    (Model::Skylake, "all_l2_rqsts", 281, 0xef, 0xff),
    (Model::Skylake, "l2_fills", 281, 0x07, 0x1f),
    (Model::Arm64, "l1d_cache", 76, 0x03, 0x04),
    (Model::Arm64, "l1d_cache_refill", 76, 0x04, 0x03),
];

/// The other deliberate differences, in the words of docs/controller.md, with their lines.
const NO_MODE: (&str, &[usize]) =
    ("An event with neither `COLLECT_OS` nor `COLLECT_USER`", &[237, 251, 291, 296, 398, 429, 434]);
const REFUSED_HERE: [(&str, &[usize], &str); 4] = [
    ("A repeated programmable event", &[238, 253, 335], "listed twice"),
    ("A programmable rate above 2^31", &[225, 230], "the rate is too high"),
    ("A timebase of rate 0", &[271, 284, 402], "give the event a rate"),
    ("An unknown arm64 id with a rate", &[313], "has no such event"),
];

#[derive(Deserialize)]
struct DriverCase {
    model: String,
    events: Vec<Slot>,
    driver: i32,
    bytes: Option<String>,
    kernel: Option<i32>,
}

#[derive(Deserialize)]
struct KernelCase {
    model: String,
    case: String,
    last_branch: Option<bool>,
    bytes: String,
    kernel: i32,
}

fn cases<T: DeserializeOwned>(file: &str) -> Option<Vec<T>> {
    Some(read(in_corpus(file)?).lines().map(|it| serde_json::from_str(it).unwrap()).collect())
}

fn from_hex(text: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

/// The struct that our controller gives the kernel, or its status and its reason.
fn stage(model: Model, slots: &[Slot]) -> Result<Vec<u8>, (i32, String)> {
    let mut config = Config::default();
    for (slot, &(id, rate, flags)) in config.events.iter_mut().zip(slots) {
        *slot =
            EventConfig { event: EventId(id), rate, flags: EventFlags::from_bits_retain(flags) };
    }
    let kernel = FakeKernel::new(model, CPUS);
    let mut client = kernel.connect();
    client.initialize(Allocation { num_buffers: CPUS, buffer_size_in_pages: 1 }).unwrap();
    client.stage_config(&config).map_err(|error| (error.status().0, error.to_string()))?;
    assert_eq!((client.start(), kernel.complaints()), (Ok(()), vec![]));
    Ok(kernel.take_calls().into_iter().find(|it| it.action == Action::StageConfig).unwrap().bytes)
}

/// The fake kernel's status for a struct, and whether it complained.
fn answer(model: Model, last_branch: bool, bytes: Vec<u8>) -> (i32, bool) {
    let mut hardware = Hardware::of(model, CPUS);
    hardware.lbr_stack_size *= u32::from(last_branch);
    let kernel = FakeKernel::with(Machine::new(Some(model), CPUS), hardware);
    let mut driver = kernel.mtrace(kernel.buffers()).unwrap();
    driver.init().unwrap();
    let status = driver.stage_config(&bytes).map_or_else(|error| error.status().0, |()| 0);
    (status, !kernel.complaints().is_empty())
}

/// Sets, in upstream's struct, the bits for both modes of each event that names neither.
fn count_both_modes(model: Model, slots: &[Slot], bytes: &mut [u8]) {
    let id_at = |bytes: &[u8], at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    for &(id, ..) in slots.iter().filter(|(.., flags)| flags & OS_AND_USER == 0) {
        let index = |first, length| (0..length).find(|index| id_at(bytes, first + 2 * index) == id);
        let (byte, shift) = match (model, id >> 11) {
            (Model::Arm64, _) => (48 + 4 * index(2, 7).unwrap(), 0),
            (_, 2) => (8 + usize::from(id - 0x1001) / 2, 4 * ((id - 0x1001) % 2)),
            (_, 4) => continue,
            _ => (282 + 8 * index(32, 8).unwrap(), 0),
        };
        bytes[byte] |= 0x3 << shift;
    }
}

#[test]
fn staging_gives_upstreams_bytes_and_statuses_but_for_the_listed_differences() {
    let Some(cases) = cases::<DriverCase>("zircon/staging.jsonl") else { return };
    let mut seen = BTreeMap::<&str, usize>::new();
    for (line, case) in (1..).zip(&cases) {
        let model = Model::from_name(&case.model).unwrap();
        let upstream = case.bytes.as_deref().map(from_hex).ok_or(case.driver);
        let ours = stage(model, &case.events);

        let name = model.event(EventId(case.events.first().map_or(0, |slot| slot.0)));
        let name = name.filter(|_| case.events.len() == 1).map(|event| event.name);
        let mut expected = upstream.clone();
        let difference = if let Some(&(.., at, theirs, vendors)) =
            ENCODINGS.iter().find(|it| (it.0, Some(it.1)) == (model, name))
        {
            assert_eq!(std::mem::replace(&mut expected.as_mut().unwrap()[at], vendors), theirs);
            "encoding"
        } else if NO_MODE.1.contains(&line) {
            count_both_modes(model, &case.events, expected.as_mut().unwrap());
            "no mode"
        } else if let Some((.., reason)) = REFUSED_HERE.iter().find(|it| it.1.contains(&line)) {
            assert!(ours.as_ref().is_err_and(|it| it.1.contains(reason)), "line {line}: {ours:?}");
            expected = Err(INVALID_ARGS);
            "refused"
        } else {
            "none"
        };
        assert_eq!(ours.map_err(|(status, _)| status), expected, "line {line}");
        assert_eq!(expected == upstream, difference == "none", "line {line} no longer differs");
        *seen.entry(difference).or_default() += 1;
    }
    let expected = [("encoding", 7), ("no mode", 7), ("none", 444), ("refused", 9)];
    assert_eq!(seen, BTreeMap::from(expected));
}

#[test]
fn the_docs_give_each_difference() {
    let docs = read("docs/controller.md");
    let events = ENCODINGS.map(|(_, name, ..)| format!("`{name}`"));
    let rules = REFUSED_HERE.map(|(words, ..)| words);
    for words in events.iter().map(String::as_str).chain(rules).chain([NO_MODE.0]) {
        assert!(docs.contains(words), "docs/controller.md lacks {words:?}");
    }
}

#[test]
fn the_fake_kernel_answers_each_struct_as_zircon_does() {
    let Some(changed) = cases::<KernelCase>("zircon/kernel.jsonl") else { return };
    let mut accepted_with_complaints = 0;
    for KernelCase { model, case, last_branch, bytes, kernel } in &changed {
        let (model, last_branch) = (Model::from_name(model).unwrap(), last_branch.unwrap_or(true));
        let (status, complained) = answer(model, last_branch, from_hex(bytes));
        assert_eq!(status, *kernel, "{model}: {case}");
        accepted_with_complaints += usize::from(status == 0 && complained);
    }
    assert_eq!((changed.len(), accepted_with_complaints), (65, 20));

    for (line, case) in (1..).zip(cases::<DriverCase>("zircon/staging.jsonl").unwrap()) {
        let model = Model::from_name(&case.model).unwrap();
        let status = case.bytes.map(|bytes| answer(model, true, from_hex(&bytes)).0);
        assert_eq!(status, case.kernel, "line {line}");
    }
}
