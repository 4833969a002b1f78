//! Upstream's three modes, in version-0 buffers.

use crate::FreshPages;
use perfmon::{Config, EventFlags, EventId, Record, Session, Status};
use perfmon_abi::extended::ExtendedController;
use test_support::has_root;

type LinuxSession = Session<Box<dyn ExtendedController>>;

/// A session of `events`, each a name, a rate and flags, that has run over 4,000 page faults.
fn run<const N: usize>(
    pages: u32,
    events: [(&str, u32, EventFlags); N],
) -> (LinuxSession, [EventId; N]) {
    let (mut controller, mut config) = (perfmon_linux::embedded(), Config::new());
    let ids = events.map(|(name, rate, flags)| {
        let id = controller.resolve(name).unwrap().id;
        config.add(id, rate, flags).unwrap();
        id
    });
    let mut session = Session::create(controller, pages, &config).unwrap();
    session.start().unwrap();
    FreshPages::new(4000).touch();
    session.stop().unwrap();
    (session, ids)
}

/// What the records say that `id` came to, if each of its ticks stands for `rate`.
fn total(session: &LinuxSession, id: EventId, rate: u64) -> u64 {
    let worth = |record| match record {
        Record::Tick { event } | Record::Pc { event, .. } if event == id => rate,
        Record::Count { event, count } if event == id => count,
        _ => 0,
    };
    session.read().unwrap().into_iter().flatten().map(|entry| worth(entry.unwrap().record)).sum()
}

#[test]
fn a_tally_is_one_time_and_one_count_of_each_event_on_each_cpu() {
    if !has_root() {
        return;
    }
    let none = EventFlags::empty();
    let (session, [clock, faults]) = run(1, [("cpu-clock", 0, none), ("faults", 0, none)]);
    assert!(total(&session, faults, 0) >= 4000);
    for reader in session.read().unwrap() {
        assert_eq!(
            (reader.version(), reader.is_full(), reader.is_undercounted()),
            (0, false, false)
        );
        let records: Vec<_> = reader.map(|entry| entry.unwrap().record).collect();
        assert!(
            match records[..] {
                [Record::Time { .. }, Record::Count { event: a, .. }, Record::Count { event: b, .. }] =>
                    (a, b) == (clock, faults),
                // The CPU is offline.
                _ => records.is_empty(),
            },
            "{records:?}"
        );
    }
}

#[test]
fn ticks_followers_and_the_last_counts_add_up_to_the_same_total() {
    if !has_root() {
        return;
    }
    let timebase = EventFlags::TIMEBASE | EventFlags::PC;
    let (session, [sampled, follower]) =
        run(1024, [("faults", 50, timebase), ("faults", 0, EventFlags::empty())]);
    let ours = |record: &Record<'_>| matches!(*record, Record::Pc { aspace, pc, .. } if aspace == u64::from(std::process::id()) && pc != 0);
    let records = session.read().unwrap().into_iter().flatten().map(|entry| entry.unwrap().record);
    assert!(records.filter(ours).count() >= 40);
    assert!(total(&session, sampled, 50) >= 4000);
    assert_eq!(total(&session, sampled, 50), total(&session, follower, 0));
}

#[test]
fn a_full_buffer_is_flagged_and_keeps_its_totals() {
    if !has_root() {
        return;
    }
    let (session, [faults]) = run(1, [("faults", 1, EventFlags::empty())]);
    assert!(session.read().unwrap().iter().any(|reader| reader.is_full()));
    assert!(total(&session, faults, 1) >= 4000);
}

#[test]
fn a_count_that_would_mislead_is_refused_by_name() {
    if !has_root() {
        return;
    }
    for name in ["cpu-clock", "context-switches"] {
        let (mut controller, mut config) = (perfmon_linux::embedded(), Config::new());
        let id = controller.resolve(name).unwrap().id;
        config.add(id, 0, EventFlags::USER).unwrap();
        let refusal = Session::create(controller, 1, &config).err().unwrap();
        assert_eq!((refusal.status, refusal.event), (Status::NOT_SUPPORTED, id));
    }
}
