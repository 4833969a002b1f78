//! What a FIDL client makes of statuses and epitaphs.

use crate::*;
use perfmon_abi::protocol::Controller;
use perfmon_abi::{Model, Status};
use perfmon_controller::remote::{self, Call, History};
use perfmon_controller::Rule;

fn epitaph(status: i32) -> Vec<u8> {
    [&[0, 0, 0, 0, 2, 0, 0, 1][..], &[0xff; 8], &status.to_le_bytes(), &[0; 4]].concat()
}

#[test]
fn a_connection_that_is_never_answered_gives_the_epitaphs_cause() {
    let mut not_an_epitaph = epitaph(-2);
    not_an_epitaph[8] = 7;
    for (unread, status, cause) in [
        (epitaph(-2), Status::NOT_SUPPORTED, "cpu-trace has no counters to serve"),
        (epitaph(-30), Status::ACCESS_DENIED, "cpu-trace has no debug resource"),
        (epitaph(-25), Status::NOT_FOUND, "cpu-trace is not routed here"),
        (epitaph(-4), Status::NO_MEMORY, "cpu-trace closed the connection at once (NO_MEMORY)"),
        (epitaph(0), Status::PEER_CLOSED, "cpu-trace is not routed here"),
        (not_an_epitaph, Status::PEER_CLOSED, "cpu-trace is not routed here"),
        (vec![], Status::PEER_CLOSED, "cpu-trace is not routed here"),
    ] {
        let refusal = History::default().closed(Call::Initialize, &unread);
        assert!(refusal.status == status && refusal.cause.starts_with(cause), "{refusal:?}");
    }
}

#[test]
fn a_server_that_has_answered_is_never_said_to_be_unrouted() {
    for (unread, cause) in [
        (epitaph(-1), "cpu-trace failed to stop the counters (INTERNAL), and hung up"),
        (epitaph(-2), "cpu-trace failed to stop the counters (NOT_SUPPORTED), and hung up"),
        (vec![], "cpu-trace went away before it could stop the counters"),
    ] {
        let mut history = History::default();
        history.answered(Call::Start, Ok(())).unwrap();
        assert_eq!(history.closed(Call::Stop, &unread).cause, cause);
        assert_eq!(history.closed(Call::Terminate, &[]).cause, cause);
    }
}

#[test]
fn bad_state_means_another_client_unless_the_session_is_this_ones() {
    let mut history = History::default();
    let blames_another = |history: &mut History| {
        let refusal = history.answered::<()>(Call::Initialize, Err(-20)).unwrap_err();
        refusal.cause.starts_with("another client is using the counters")
    };
    assert!(blames_another(&mut history));
    history.answered(Call::Initialize, Ok(())).unwrap();
    history.answered(Call::Stop, Ok(())).unwrap();
    assert!(!blames_another(&mut history));
    history.answered(Call::Terminate, Ok(())).unwrap();
    assert!(blames_another(&mut history));
}

#[test]
fn an_unknown_flag_is_never_sent_and_still_discards_what_was_staged() {
    let mut client = staged(&FakeKernel::new(Model::Intel, CPUS), TALLY);
    let refusal = remote::stage_config(&config(&[(FIXED_1, 0, 0x20)]), |sent| {
        assert!(sent.events.iter().all(|slot| EventFlags::all().contains(slot.flags)));
        Controller::stage_config(&mut client, sent)
    });
    assert_eq!(refusal, Err(Rule::UnknownFlags.broken_by(EventId(FIXED_1)).into()));
    assert_eq!(client.get_config(), None);
}
