//! Seeded property tests.

use crate::*;
use fake_mtrace::Hardware;
use perfmon_abi::{Group, Model, Status};
use perfmon_controller::Machine;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use std::cell::Cell;

fn runner(cases: u32) -> TestRunner {
    let config = ProptestConfig { cases, failure_persistence: None, ..Default::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Initialize { pages: u32 },
    Stage { rate: u32, valid: bool },
    Start { failing_call: Option<usize> },
    Stop,
    Terminate,
    Reconnect,
}

fn call() -> impl Strategy<Value = Call> {
    prop_oneof![
        3 => (0..4u32).prop_map(|pages| Call::Initialize { pages }),
        4 => (0..3u32, prop::bool::weighted(0.8)).prop_map(|(rate, valid)| Call::Stage { rate, valid }),
        5 => prop::option::weighted(0.3, 0..5usize).prop_map(|failing_call| Call::Start { failing_call }),
        2 => Just(Call::Stop),
        1 => Just(Call::Terminate),
        1 => Just(Call::Reconnect),
    ]
}

/// The reference model's session. `None` of it is the idle state.
#[derive(Clone, Copy, Debug)]
struct Session {
    owner: usize,
    pages: u32,
    rate: Option<u32>,
    running: bool,
}

fn predict(state: &mut Option<Session>, caller: usize, call: Call) -> Status {
    let taken = state.is_some();
    match (call, state.as_mut().filter(|session| session.owner == caller)) {
        (Call::Initialize { .. }, _) if taken => return Status::BAD_STATE,
        (Call::Initialize { pages: 0 }, _) => return Status::INVALID_ARGS,
        (Call::Initialize { pages }, _) => {
            *state = Some(Session { owner: caller, pages, rate: None, running: false });
        }
        (Call::Stage { rate, valid }, Some(own)) if !own.running => {
            own.rate = valid.then_some(rate);
            if !valid {
                return Status::INVALID_ARGS;
            }
        }
        (Call::Start { failing_call }, Some(own)) if !own.running && own.rate.is_some() => {
            if failing_call.is_some() {
                return Status::NO_MEMORY;
            }
            own.running = true;
        }
        (Call::Stage { .. } | Call::Start { .. }, _) => return Status::BAD_STATE,
        (Call::Stop, Some(own)) => own.running = false,
        (Call::Terminate | Call::Reconnect, Some(_)) => *state = None,
        (Call::Stop | Call::Terminate | Call::Reconnect, None) => {}
    }
    Status::OK
}

fn allocation(buffer_size_in_pages: u32) -> Allocation {
    Allocation { num_buffers: CPUS, buffer_size_in_pages }
}

fn perform(kernel: &FakeKernel, client: &mut FakeConnection, call: Call) -> Status {
    let result = match call {
        Call::Initialize { pages } => client.initialize(allocation(pages)),
        Call::Stage { rate, valid } => {
            client.stage_config(&config(&[(if valid { FIXED_1 } else { 0x1004 }, rate, 0)]))
        }
        Call::Start { failing_call } => {
            kernel.fail_after(failing_call.unwrap_or(usize::MAX), Status::NO_MEMORY);
            let result = client.start();
            kernel.fail_after(usize::MAX, Status::NO_MEMORY);
            result
        }
        Call::Stop => client.stop(),
        Call::Terminate => client.terminate(),
        Call::Reconnect => {
            *client = kernel.connect();
            Ok(())
        }
    };
    result.map_or_else(|error| error.status(), |()| Status::OK)
}

#[test]
fn any_calls_from_two_connections_agree_with_the_model() {
    let calls_while_running = Cell::new(0);
    let agree = |calls: Vec<(usize, Call)>| {
        let kernel = FakeKernel::new(Model::Skylake, CPUS);
        let mut clients = [kernel.connect(), kernel.connect()];
        let mut state = None;
        for (caller, call) in calls {
            let status = perform(&kernel, &mut clients[caller], call);
            prop_assert_eq!(status, predict(&mut state, caller, call));
            for (index, client) in clients.iter().enumerate() {
                let own = state.filter(|session| session.owner == index);
                let sent = own.and_then(|own| own.rate).map(|rate| config(&[(FIXED_1, rate, 0)]));
                prop_assert_eq!(client.get_config(), sent);
                prop_assert_eq!(client.get_allocation(), own.map(|own| allocation(own.pages)));
                prop_assert_eq!(client.get_buffer_handle(1).unwrap().is_some(), own.is_some());
                prop_assert!(client.get_properties().is_ok());
            }
            let running = state.is_some_and(|session| session.running);
            prop_assert_eq!((kernel.is_running(), kernel.has_session()), (running, running));
            prop_assert_eq!(kernel.live_vmos(), state.map_or(0, |_| CPUS as usize));
            calls_while_running.set(calls_while_running.get() + u32::from(running));
        }
        prop_assert_eq!(kernel.complaints(), [""; 0]);
        Ok(())
    };
    runner(500).run(&vec((0..2usize, call()), 0..60), agree).unwrap();
    assert!(calls_while_running.get() > 1000, "only {calls_while_running:?} calls met a run");
}

/// Any PMU that Zircon supports.
fn hardware(model: Model) -> impl Strategy<Value = Hardware> {
    let counters = (2..=4u16, 0..=3u16, 16..=64u16, 0..=8u16, 16..=64u16);
    (counters, prop::bool::weighted(0.8), prop::bool::weighted(0.8)).prop_map(
        move |((version, fixed, fixed_width, programmable, programmable_width), misc, lbr)| {
            let usual = Hardware { programmable, ..Hardware::of(model, CPUS) };
            if usual.arm64 {
                return usual;
            }
            let (misc, lbr_stack_size) = (16 * u16::from(misc), 32 * u32::from(lbr));
            Hardware {
                version,
                fixed,
                fixed_width,
                programmable_width,
                misc,
                lbr_stack_size,
                ..usual
            }
        },
    )
}

fn slot(model: Model) -> impl Strategy<Value = Slot> {
    let ids = |wanted: fn(Group) -> bool| {
        let events = model.events().filter(|event| wanted(event.group()));
        select(events.map(|event| event.id.0).collect::<Vec<_>>())
    };
    let id = prop_oneof![
        3 => ids(|group| group == Group::Fixed),
        4 => ids(|group| group != Group::Model),
        4 => ids(|_| true),
        1 => 1..0x2900u16,
    ];
    let near_a_power_of_two = (0..=32u32, 0..3u64).prop_map(|(bit, n)| ((1 << bit) + n - 1) as u32);
    let rate = prop_oneof![1..100_000u32, near_a_power_of_two, any::<u32>()];
    (id, prop_oneof![(Just(0), 0..4u32), (rate, 0..32u32)])
        .prop_map(|(id, (rate, flags))| (id, rate, flags))
}

#[test]
fn the_kernel_accepts_any_config_that_staging_accepts() {
    for &model in Model::ALL {
        let (started, refused) = (Cell::new(0), Cell::new(0));
        // Each slot that staging accepts is kept, so that configs grow until the PMU is full.
        let accepts = |(hardware, candidates): (Hardware, Vec<Slot>)| {
            let kernel = FakeKernel::with(Machine::new(Some(model), CPUS), hardware);
            let mut client = initialized(&kernel);
            let mut slots = Vec::new();
            for slot in candidates {
                slots.push(slot);
                if client.stage_config(&config(&slots)).is_ok() {
                    let ran = client.start().and(client.stop());
                    prop_assert_eq!(ran, Ok(()), "{:?}", kernel.complaints());
                    // The one event so far may be one that this PMU lacks.
                    let mut complaints = kernel.complaints();
                    complaints.retain(|rule| rule != "there is an event");
                    prop_assert_eq!(complaints, [""; 0]);
                    started.set(started.get() + 1);
                } else {
                    slots.pop();
                    refused.set(refused.get() + 1);
                }
            }
            Ok(())
        };
        runner(300).run(&(hardware(model), vec(slot(model), 1..=32)), accepts).unwrap();
        assert!(started.get().min(refused.get()) > 500, "{model}: {started:?} and {refused:?}");
    }
}
