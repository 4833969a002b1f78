use fake_mtrace::FakeKernel;
use perfmon::{
    Config, Controller, EventFlags, EventId, Group, Merged, Mode, Model, Record, Session,
    SessionError, Status,
};

const INSTRUCTIONS: EventId = EventId(0x1001);
const MISSES: EventId = EventId(0x804);
const NO_FLAGS: EventFlags = EventFlags::empty();

fn config(events: &[(EventId, u32, EventFlags)]) -> Config {
    let mut config = Config::new();
    events.iter().for_each(|&(id, rate, flags)| config.add(id, rate, flags).unwrap());
    config
}

fn create(kernel: &FakeKernel, pages: u32, config: &Config) -> Session {
    Session::create(Box::new(kernel.connect()) as Box<dyn Controller>, pages, config).unwrap()
}

/// Every record but the times, with its CPU.
fn records(session: &Session) -> Vec<(u32, Record<'_>)> {
    let entries = Merged::new(session.read().unwrap()).map(Result::unwrap);
    entries
        .filter(|it| !matches!(it.record, Record::Time { .. }))
        .map(|it| (it.cpu, it.record))
        .collect()
}

#[test]
fn a_config_refuses_what_no_machine_takes_and_stays_as_it_was() {
    let mut config = config(&[(INSTRUCTIONS, 10, EventFlags::TIMEBASE), (MISSES, 0, NO_FLAGS)]);
    for (id, rate, flags) in [
        (MISSES, 0, NO_FLAGS),
        (EventId(0x805), 5, EventFlags::TIMEBASE),
        (EventId(0x805), 0, EventFlags::PC),
        (EventId::NONE, 0, NO_FLAGS),
    ] {
        assert_eq!(config.add(id, rate, flags).unwrap_err().status, Status::INVALID_ARGS);
    }
    assert_eq!(
        config.to_string(),
        "event 0x1001, rate 10, flags 0x8; event 0x804, rate 0, flags 0x0"
    );
    assert_eq!(config.mode(), Mode::Sample);

    (1..=30).for_each(|id| config.add(EventId(id), 0, NO_FLAGS).unwrap());
    assert_eq!(config.add(EventId(31), 0, NO_FLAGS).unwrap_err().status, Status::NO_RESOURCES);
}

#[test]
fn events_are_found_by_name_and_by_id() {
    let event = perfmon::find_event(Model::Skylake, Group::Arch, "LLC_misses").unwrap();
    assert_eq!((event.id, Model::Skylake.event(MISSES)), (MISSES, Some(event)));
    let refusal = perfmon::find_event(Model::Skylake, Group::Fixed, "llc_mises").unwrap_err();
    assert_eq!(refusal.fix, "did you mean arch:llc_misses?");
}

#[test]
fn each_run_of_a_tally_has_its_own_counts() {
    let kernel = FakeKernel::new(Model::Skylake, 2);
    assert!(perfmon::is_supported(&mut kernel.connect()));
    let mut session = create(&kernel, u32::MAX, &config(&[(MISSES, 0, NO_FLAGS)]));
    assert_eq!(session.read().unwrap_err(), SessionError::NotStopped);
    for amount in [70, 3] {
        session.start().unwrap();
        assert_eq!(session.start().unwrap_err().status, Status::BAD_STATE);
        assert_eq!(session.read().unwrap_err(), SessionError::NotStopped);
        kernel.occur(1, MISSES, amount);
        session.stop().unwrap();
        session.stop().unwrap();
        let count = |count| Record::Count { event: MISSES, count };
        assert_eq!(records(&session), [(0, count(0)), (1, count(amount))]);
    }
    assert_eq!(kernel.complaints(), [""; 0]);
}

#[test]
fn samples_merge_in_the_order_in_which_they_fell_until_a_buffer_is_full() {
    let kernel = FakeKernel::new(Model::Skylake, 2);
    let mut session = create(&kernel, 1, &config(&[(INSTRUCTIONS, 100, NO_FLAGS)]));
    session.start().unwrap();
    for cpu in [1, 0, 0, 1] {
        kernel.occur(cpu, INSTRUCTIONS, 100);
    }
    kernel.occur(0, INSTRUCTIONS, 100_000);
    session.stop().unwrap();
    let tick = Record::Tick { event: INSTRUCTIONS };
    assert_eq!(records(&session)[..4], [(1, tick), (0, tick), (0, tick), (1, tick)]);
    assert_eq!(
        Vec::from_iter(session.read().unwrap().iter().map(|it| it.is_full())),
        [true, false]
    );
}

#[test]
fn a_second_client_is_refused_until_the_first_is_dropped() {
    let kernel = FakeKernel::new(Model::Skylake, 2);
    let config = config(&[(MISSES, 0, NO_FLAGS)]);
    let (mut first, mut second) = (kernel.connect(), kernel.connect());
    let mut session = Session::create(&mut first, 1, &config).unwrap();
    session.start().unwrap();
    assert_eq!(Session::create(&mut second, 1, &config).err().unwrap().status, Status::BAD_STATE);
    assert!(kernel.is_running());

    drop(session);
    assert_eq!((kernel.has_session(), kernel.live_vmos()), (false, 0));
    assert_eq!(Session::create(&mut second, 1, &config).unwrap().cpu_count(), 2);
}

#[test]
fn a_refused_config_names_its_event_and_leaves_nothing_behind() {
    let kernel = FakeKernel::new(Model::Goldmont, 2);
    let mut connection = kernel.connect();
    let skylakes = EventId(0x201c);
    let refusal = Session::create(&mut connection, 1, &config(&[(skylakes, 0, NO_FLAGS)])).err();
    assert_eq!(refusal.unwrap().event, skylakes);
    assert_eq!((connection.get_allocation(), kernel.live_vmos()), (None, 0));
}

#[test]
fn a_failed_start_leaves_no_stale_results() {
    let kernel = FakeKernel::new(Model::Skylake, 1);
    let mut session = create(&kernel, 1, &config(&[(MISSES, 0, NO_FLAGS)]));
    session.start().and_then(|()| session.stop()).unwrap();
    kernel.fail_after(2, Status::NO_MEMORY);
    assert_eq!(session.start().unwrap_err().status, Status::NO_MEMORY);
    assert_eq!(session.read().unwrap_err(), SessionError::NotStopped);
}
