//! The bytes on the socket, and the tool through them.

use crate::*;
use perfmon_abi::extended::{Plan, PlannedEvent, MAX_PLAN_EVENTS};
use perfmon_abi::protocol::{Allocation, Config, EventFlags};
use perfmon_abi::{EventId, Refusal, Status};
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const TXID_1: u64 = 0x0100_0002_0000_0001;
pub const GET_PROPERTIES: [u64; 2] = [TXID_1, 0x081a_a89f_0ac8_7173];
const STAGE_CONFIG: u64 = 0x3400_32f9_7698_973a;
const STAGE: u64 = 0x765e_c2b3_7b76_0f20;
const INLINE: u64 = 1 << 48;

pub fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn epitaph(status: Status) -> Vec<u8> {
    bytes(&[TXID_1 - 1, u64::MAX, u64::from(status.0 as u32)])
}

pub fn socket() -> OwnedFd {
    let (family, kind) = (net::AddressFamily::UNIX, net::SocketType::SEQPACKET);
    net::socket_with(family, kind, net::SocketFlags::CLOEXEC, None).unwrap()
}

/// A connection with no library behind it.
pub struct Bare(pub OwnedFd);

impl Bare {
    pub fn to(service: &Service) -> Self {
        let socket = socket();
        net::connect(&socket, &net::SocketAddrUnix::new(&service.socket).unwrap()).unwrap();
        Self(socket)
    }

    fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(
            descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(descriptors))
        );
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).unwrap();
    }

    pub fn receive(&self) -> Vec<u8> {
        let mut room = [0; 512];
        let (size, _) = net::recv(&self.0, &mut room, RecvFlags::empty()).unwrap();
        room[..size].to_vec()
    }
}

#[test]
fn a_client_built_from_the_documented_bytes_runs_a_session_of_upstreams_protocol() {
    if !test_support::has_root() {
        return;
    }
    let service = Service::start("");
    let faults: u64 =
        run(&mut service.wire_client("upstream page-faults"), 0).trim().parse().unwrap();
    assert!(faults >= 1000, "the whole system had {faults} faults, and the client alone 1000");
}

#[test]
fn an_unknown_flag_gets_the_same_refusal_in_process_and_through_the_service() {
    let Some(service) = Service::own("") else { return };
    let refusals = [perfmon_linux::embedded(), service.connect()].map(|mut controller| {
        let allocation =
            Allocation { num_buffers: controller.cpu_count(), buffer_size_in_pages: 1 };
        controller.initialize(allocation).unwrap();
        let mut config = Config::default();
        config.events[0].event = controller.resolve("page-faults").unwrap().id;
        config.events[0].flags = EventFlags::from_bits_retain(0x22);
        let refusal = controller.stage_config(&config).unwrap_err();
        assert_eq!(controller.get_allocation(), Ok(Some(allocation)));
        (refusal.status, refusal.cause)
    });
    assert_eq!((refusals[0].0, &refusals[0]), (Status::INVALID_ARGS, &refusals[1]));
}

#[test]
fn thirty_two_clients_at_once_each_get_their_own_exact_count() {
    let Some(service) = Service::own("") else { return };
    let pages = |client: usize| 1000 + 37 * client;
    let start = |client| when_ready(&mut service.wire_client(&format!("faults {}", pages(client))));
    let mut clients: Vec<_> = (0..32).map(start).collect();
    clients.iter_mut().for_each(|client| client.0.stdin = None);
    for (number, client) in clients.iter_mut().enumerate() {
        assert_eq!(next_line(client), pages(number).to_string());
        assert!(client.0.wait().unwrap().success());
    }
}

#[test]
fn a_bad_message_ends_its_own_connection_with_an_epitaph() {
    let Some(service) = Service::own("") else { return };
    let mut bystander = service.counting();
    let good = bytes(&GET_PROPERTIES);
    let config = |slot: [u64; 2]| bytes(&[&[TXID_1, STAGE_CONFIG], &slot[..], &[0; 46]].concat());
    let log = File::open(service.scratch.join("log")).unwrap();
    for (what, message, descriptors) in [
        ("nothing", vec![], &[][..]),
        ("half a header", good[..8].to_vec(), &[]),
        ("surplus bytes", [&good[..], &[0; 8]].concat(), &[]),
        ("a huge message", [&good[..], &vec![0; 200_000]].concat(), &[]),
        ("no magic", bytes(&[1, GET_PROPERTIES[1]]), &[]),
        ("no txid", bytes(&[TXID_1 - 1, GET_PROPERTIES[1]]), &[]),
        ("padding", config([0x1_1001, 0]), &[]),
        ("an unknown flag", config([0x1001, 0x20]), &[]),
        ("a huge table", bytes(&[TXID_1, STAGE, u64::MAX, u64::MAX]), &[]),
        ("a descriptor", good.clone(), &[log.as_fd()]),
        ("an unknown ordinal", bytes(&[TXID_1, 42]), &[]),
    ] {
        let client = Bare::to(&service);
        client.send(&good, &[]);
        assert_eq!(client.receive().len(), 48);
        client.send(&message, descriptors);
        let status =
            if what.ends_with("ordinal") { Status::NOT_SUPPORTED } else { Status::INVALID_ARGS };
        assert_eq!((client.receive(), client.receive()), (epitaph(status), vec![]), "{what}");
    }
    bystander.flush().unwrap();
}

#[test]
fn a_plan_from_a_later_release_is_refused_and_the_connection_lives() {
    let Some(service) = Service::own("") else { return };
    let client = Bare::to(&service);
    let plan = [&[TXID_1, STAGE, 32, u64::MAX][..], &[0; 31], &[INLINE | 1]].concat();
    client.send(&bytes(&plan), &[]);
    assert_eq!(client.receive(), bytes(&[TXID_1, STAGE, 2, INLINE | 0xffff_fffe]));
    client.send(&bytes(&GET_PROPERTIES), &[]);
    assert_eq!(client.receive().len(), 48);
}

#[test]
fn every_answer_is_the_embedded_controllers() {
    let Some(service) = Service::own("") else { return };
    let transcript = |mut controller: Box<dyn ExtendedController>| {
        let good = Allocation { num_buffers: controller.cpu_count(), buffer_size_in_pages: 4 };
        let plan = |events: usize| {
            let mut plan = Plan::default();
            plan.scope = this_thread();
            plan.events = vec![PlannedEvent::default(); events];
            (0x2800..).zip(&mut plan.events).for_each(|(id, event)| event.id = EventId(id));
            plan
        };
        let answers: [&dyn std::fmt::Debug; _] = [
            &controller.get_properties(),
            &controller.start(),
            &controller.initialize(Allocation { num_buffers: u32::MAX, ..good }),
            &controller.initialize(good),
            &controller.initialize(good),
            &controller.get_allocation(),
            &controller.stage_config(&Default::default()),
            &controller.get_config(),
            &controller.get_buffer(u32::MAX).map(|buffer| buffer.is_some()),
            &controller.resolve("task-clock"),
            &controller.resolve("page-fualts"),
            &controller.resolve(&"x".repeat(2000)),
            &controller.stage(&plan(MAX_PLAN_EVENTS)),
            &controller.flush(),
            &controller.stage(&plan(MAX_PLAN_EVENTS + 1)),
            &controller.start(),
            &controller.stop(),
            &controller.terminate(),
            &controller.get_allocation(),
        ];
        answers.map(|answer| format!("{answer:?}"))
    };
    let (served, embedded) = (transcript(service.connect()), transcript(perfmon_linux::embedded()));
    assert_has(&served[10], "page-faults");
    assert_eq!(served, embedded);
}

#[test]
fn the_tool_counts_and_profiles_through_the_service_and_says_so() {
    let Some(service) = Service::own("") else { return };
    service.scratch.compile("known_work.c", &[]);
    let through = format!("through the service at {}", service.socket.display());
    let faults = |pages: u64| {
        let words = format!("stat --json -o - -e page-faults:u -- ./known_work pages {pages}");
        let text = run(&mut service.cpuperf(&words), 0);
        let line: serde_json::Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
        assert_eq!(line["service"].as_str(), service.socket.to_str());
        line["value"].as_u64().unwrap()
    };
    assert!((faults(6000) - faults(1000)).abs_diff(5000) < 20);

    let mut by_variable = service.scratch.command(CPUPERF);
    by_variable.args(["stat", "--", "sh", "-c", "exit 7"]);
    assert!(!run(&mut by_variable, 7).contains("through the service"));
    assert_has(run(by_variable.env("CPUPERF_SOCKET", &service.socket), 7), &through);

    let socket = service.socket.to_string_lossy();
    assert_has(run(&mut service.cpuperf("info"), 0), &socket);
    assert_has(run(&mut service.cpuperf("list page-faults"), 0), "page-faults");
    assert_has(run(&mut service.cpuperf("record -- ./known_work spin 200"), 0), &socket);
    assert_has(run(&mut service.cpuperf("export --format folded"), 0), "main;");
}

#[test]
fn comparisons_and_repeats_run_through_the_service() {
    // Each run must let go of its connection, or there would be too many.
    let Some(service) = Service::own("--max-connections 8") else { return };
    service.scratch.compile("known_work.c", &[]);
    let socket = service.socket.to_string_lossy();
    let mut compare = service.cpuperf("compare --runs 10 -e page-faults:u");
    let text = run(compare.args(["./known_work pages 1000", "./known_work pages 5000"]), 0);
    assert_has(&text, &format!("measured through the service at {socket}"));
    assert!(
        regex_lite::Regex::new(r"(?s)\b1,[01]\d\d\b.*\b5,[01]\d\d\b").unwrap().is_match(&text),
        "{text}"
    );

    let text = run(&mut service.cpuperf("stat -r 20 --csv -e page-faults:u -- true"), 0);
    assert!(text.contains(&format!(",{socket},")), "{text}");
}

#[test]
fn a_region_is_counted_through_the_service() {
    // Only the environment can force a service on `Counters`, so this test runs itself again.
    const INSIDE: &str = "REGION_THROUGH_SERVICE";
    if std::env::var_os(INSIDE).is_some() {
        let mut counters = perfmon::linux::Counters::open("task-clock,page-faults:u").unwrap();
        // Few enough that no huge page can stand in for them.
        for pages in [0, 100, 300] {
            let size = rustix::param::page_size();
            let mut memory = vec![0u8; 400 * size];
            let region = counters.begin().unwrap();
            (1..=pages).for_each(|page| memory[page * size] = 1);
            let faults = f64::from(region.end().unwrap().value("page-faults:u").unwrap());
            assert!((faults - pages as f64).abs() < 4.0, "{faults} faults for {pages} pages");
            std::hint::black_box(memory).leak();
        }
        return;
    }
    let Some(service) = Service::own("--verbose") else { return };
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.arg("a_region_is_counted").env(INSIDE, "1").env("CPUPERF_SOCKET", &service.socket);
    assert_has(run(&mut again, 0), "1 passed");
    assert_has(service.log(), "connected");
}

#[test]
fn a_forced_service_that_is_missing_is_an_error_and_not_a_fallback() {
    let scratch = Scratch::new();
    let words = ["stat", "--socket", "./absent", "--", "touch", "ran"];
    let text = run(scratch.command(CPUPERF).args(words), 125);
    assert_has(text, "cannot connect to the service at ./absent");
    assert!(!scratch.join("ran").exists());
}

#[test]
fn released_ids_are_given_out_again() {
    let Some(service) = Service::own("") else { return };
    for controller in [service.connect(), perfmon_linux::embedded()] {
        // A connection has 2,048 ids, and each round takes 500 new ones.
        let mut stream = Stream::new(controller);
        for name in ["faults:u", "minor-faults:u"].iter().cycle().take(6) {
            let mut setup = setup(&[*name; 500].join(","), this_thread());
            setup.obstacle = Some(Refusal::new(Status::BAD_STATE, "only resolved"));
            stream.stage(&setup).unwrap();
            assert_has(stream.events()[499].info.as_ref().unwrap_err(), "only resolved");
        }
    }
}

#[test]
fn the_service_lists_and_describes_what_an_embedded_controller_does() {
    use perfmon_abi::extended::Listing;
    if !test_support::has_tracefs() {
        return;
    }
    let service = Service::start("");
    let (mut theirs, mut ours) = (service.connect(), perfmon_linux::embedded());
    assert_eq!(theirs.describe().unwrap(), ours.describe().unwrap());
    assert_eq!(theirs.list(Listing::Events).unwrap(), ours.list(Listing::Events).unwrap());
    // These fill more than one message. Other tests' probes come and go.
    let [theirs, ours] = [theirs, ours].map(|mut controller| {
        let mut names = controller.list(Listing::Tracepoints).unwrap();
        names.retain(|it| ["sched:", "syscalls:", "timer:"].iter().any(|s| it.name.starts_with(s)));
        names
    });
    assert!(ours.len() > 500 && theirs == ours);
}
