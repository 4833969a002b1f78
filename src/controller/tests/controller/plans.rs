//! The extended protocol's rules and states, over a kernel that agrees to everything.

use crate::{config, ONE_PAGE, TALLY};
use perfmon_abi::extended::*;
use perfmon_abi::protocol::Properties;
use perfmon_abi::{EventId, Group, Status};
use perfmon_controller::{Connection, Controller, Error, ExtendedKernel, Kernel, Request, Rule};

struct Agreeable;

impl Kernel for Agreeable {
    type Buffer = ();
    type Handle = ();
    type Config = ();

    fn cpu_count(&self) -> u32 {
        ONE_PAGE.num_buffers
    }
    fn create_buffer(&mut self, _: usize) -> Result<(), Error> {
        Ok(())
    }
    fn share_buffer(&self, _: &()) -> Result<(), Error> {
        Ok(())
    }
    fn prepare(&mut self, _: &Request) -> Result<(), Error> {
        Ok(())
    }
    fn get_properties(&mut self) -> Result<Properties, Error> {
        Ok(Properties::default())
    }
    fn init(&mut self) -> Result<(), Error> {
        Ok(())
    }
    fn assign_buffer(&mut self, _: u32, _: &()) -> Result<(), Error> {
        Ok(())
    }
    fn stage_config(&mut self, _: &()) -> Result<(), Error> {
        Ok(())
    }
    fn start(&mut self) -> Result<(), Error> {
        Ok(())
    }
    fn stop(&mut self) -> Result<(), Error> {
        Ok(())
    }
    fn fini(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl ExtendedKernel for Agreeable {
    fn resolve(&mut self, _: &str) -> Result<EventInfo, Error> {
        Ok(EventInfo::new(id(0)))
    }
    fn prepare_plan(&mut self, _: &Plan) -> Result<((), Staged), Error> {
        Ok(((), Staged::default()))
    }
    fn flush(&mut self) -> Result<Flushed, Error> {
        Ok(Flushed { second_half: false, buffers: 1 })
    }
}

fn id(number: u16) -> EventId {
    EventId::new(Group::Linux, number)
}

fn plan(events: usize) -> Plan {
    let mut plan = Plan::default();
    plan.events.resize(events, PlannedEvent::default());
    plan.events.iter_mut().zip(0..).for_each(|(event, number)| event.id = id(number));
    plan
}

fn initialized() -> Connection<Agreeable> {
    let mut client = Controller::new(Agreeable).connect();
    client.initialize(ONE_PAGE).unwrap();
    client
}

/// Stages a changed plan of two counted events.
fn stage(change: impl FnOnce(&mut Plan)) -> Result<Staged, Error> {
    let mut plan = plan(2);
    change(&mut plan);
    initialized().stage(&plan)
}

fn status<T>(result: Result<T, Error>) -> Status {
    result.map_or_else(|error| error.status(), |_| Status::OK)
}

#[test]
fn a_broken_rule_names_its_event() {
    let broken = |rule: Rule, number| Err(rule.broken_by(id(number)));
    assert_eq!(stage(|plan| plan.events[1].id = id(0)), broken(Rule::Repeated, 0));
    assert_eq!(stage(|plan| plan.events[1].timebase = true), broken(Rule::NeedsRate, 1));
    for rate in [Rate::Period(0), Rate::Frequency(0)] {
        assert_eq!(stage(|plan| plan.events[1].rate = rate), broken(Rule::ZeroRate, 1));
    }
    let timebase =
        |event: &mut PlannedEvent| (event.rate, event.timebase) = (Rate::Period(1), true);
    assert_eq!(status(stage(|plan| timebase(&mut plan.events[0]))), Status::OK);
    let two = stage(|plan| plan.events.iter_mut().for_each(timebase));
    assert_eq!(two, broken(Rule::SecondTimebase, 1));
}

#[test]
fn each_limit_can_be_reached_and_not_passed() {
    let (ok, invalid) = (Status::OK, Status::INVALID_ARGS);
    let events = |count| status(initialized().stage(&plan(count)));
    assert_eq!([0, 1, 512, 513].map(events), [invalid, ok, ok, invalid]);

    let stack = |bytes| status(stage(|plan| plan.stack_bytes = bytes));
    assert_eq!([12, 0, 65528, 65536].map(stack), [invalid, ok, ok, invalid]);

    for scope in [Scope::Cpus, Scope::Processes] {
        let entries = |count| status(stage(|plan| plan.scope = scope((1..=count).collect())));
        assert_eq!([0, 1, 8192, 8193].map(entries), [invalid, ok, ok, invalid]);
    }

    let name = |bytes| status(initialized().resolve(&"x".repeat(bytes)));
    assert_eq!([1024, 1025].map(name), [ok, invalid]);
}

#[test]
fn only_the_counts_of_tasks_split_by_thread() {
    let split = |scope, rate| {
        status(stage(|plan| {
            (plan.split, plan.scope, plan.events[0].rate) = (Split::Thread, scope, rate);
        }))
    };
    assert_eq!(split(Scope::Command(7), Rate::Count), Status::OK);
    assert_eq!(split(Scope::Processes(vec![7]), Rate::Count), Status::OK);
    assert_eq!(split(Scope::Command(7), Rate::Frequency(99)), Status::INVALID_ARGS);
    assert_eq!(split(Scope::System, Rate::Count), Status::INVALID_ARGS);
    assert_eq!(split(Scope::Cpus(vec![0]), Rate::Count), Status::INVALID_ARGS);
}

#[test]
fn a_plan_is_staged_in_the_same_states_as_a_config() {
    assert_eq!(status(Controller::new(Agreeable).connect().stage(&plan(1))), Status::BAD_STATE);

    let mut client = initialized();
    client.stage_config(&config(TALLY)).unwrap();
    client.stage(&plan(1)).unwrap();
    assert_eq!(client.get_config(), None);
    client.start().unwrap();
    assert_eq!(status(client.stage(&plan(1))), Status::BAD_STATE);
    client.stop().unwrap();

    assert_eq!(status(client.stage(&plan(0))), Status::INVALID_ARGS);
    assert_eq!(status(client.start()), Status::BAD_STATE);
}

#[test]
fn only_a_plan_is_flushed_and_also_after_the_stop() {
    let mut client = initialized();
    assert_eq!(status(client.flush()), Status::BAD_STATE);
    client.stage_config(&config(TALLY)).unwrap();
    assert_eq!(status(client.flush()), Status::BAD_STATE);

    client.stage(&plan(1)).unwrap();
    client.start().unwrap();
    assert_eq!(status(client.flush()), Status::OK);
    client.stop().unwrap();
    assert_eq!(status(client.flush()), Status::OK);
    client.terminate().unwrap();
    assert_eq!(status(client.flush()), Status::BAD_STATE);
}
