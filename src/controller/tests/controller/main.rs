//! The controller, over the fake syscall.

mod lifecycle;
mod plans;
mod properties;
mod records;
mod remote;
mod staging;
mod startup;

use fake_mtrace::{Action, FakeConnection, FakeKernel};
use perfmon_abi::protocol::{Allocation, Config, EventConfig, EventFlags};
use perfmon_abi::EventId;

const CPUS: u32 = 2;
const ONE_PAGE: Allocation = Allocation { num_buffers: CPUS, buffer_size_in_pages: 1 };

/// `fixed:instructions_retired` on Intel, and `fixed:cycle_counter` on Arm.
const FIXED_1: u16 = 0x1001;
const LLC_MISSES: u16 = 0x0804;
const BYTES_READ: u16 = 0x2000;
const PACKAGE_TEMPERATURE: u16 = 0x201c;

/// An id, a rate and flags, as they go on the wire.
type Slot = (u16, u32, u32);
const OS: u32 = 0x1;
const USER: u32 = 0x2;
const PC: u32 = 0x4;
const TIMEBASE: u32 = 0x8;
const LAST_BRANCH: u32 = 0x10;

const TALLY: &[Slot] = &[(FIXED_1, 0, OS | USER)];

fn config(slots: &[Slot]) -> Config {
    let mut config = Config::default();
    for (slot, &(id, rate, flags)) in config.events.iter_mut().zip(slots) {
        *slot =
            EventConfig { event: EventId(id), rate, flags: EventFlags::from_bits_retain(flags) };
    }
    config
}

fn initialized(kernel: &FakeKernel) -> FakeConnection {
    let mut client = kernel.connect();
    client.initialize(ONE_PAGE).unwrap();
    client
}

/// A client that is ready to start, with the calls so far forgotten.
fn staged(kernel: &FakeKernel, slots: &[Slot]) -> FakeConnection {
    let mut client = initialized(kernel);
    client.stage_config(&config(slots)).unwrap();
    kernel.take_calls();
    client
}

fn running(kernel: &FakeKernel, slots: &[Slot]) -> FakeConnection {
    let mut client = staged(kernel, slots);
    assert_eq!((client.start(), kernel.complaints()), (Ok(()), vec![]));
    client
}

fn take_actions(kernel: &FakeKernel) -> Vec<Action> {
    kernel.take_calls().iter().map(|call| call.action).collect()
}
