//! Each limit refuses clearly, and gives back what a session held.

use crate::protocol::{epitaph, Bare};
use crate::*;
use perfmon::linux::Rate;
use perfmon_abi::protocol::Allocation;
use perfmon_abi::{Refusal, Status};

#[test]
fn connections() {
    let Some(service) = Service::own("--max-connections 2") else { return };
    let (first, _second) = (service.counting(), service.counting());
    assert_eq!(Bare::to(&service).receive(), epitaph(Status::NO_RESOURCES));
    assert_has(run(&mut service.cpuperf("stat -- true"), 125), "--max-connections");
    drop(first);
    wait_until("there is room again", || service.connect().get_properties().is_ok());
}

#[test]
fn buffers_that_a_client_keeps_stay_on_its_account() {
    let cpus = perfmon_linux::embedded().cpu_count();
    let Some(service) = Service::own(&format!("--max-memory {}", 3 * cpus)) else { return };
    let keep_one = || {
        let mut controller = service.connect();
        controller.initialize(Allocation { num_buffers: cpus, buffer_size_in_pages: 256 })?;
        let buffer = controller.get_buffer(0)?.unwrap();
        controller.terminate()?;
        Ok::<_, Refusal>(buffer)
    };
    let mut kept: Vec<_> = (0..3).map(|_| keep_one().unwrap()).collect();
    let refusal = keep_one().err().unwrap();
    assert_eq!(refusal.status, Status::NO_MEMORY);
    assert_has(&refusal, &format!("the service allows {} MiB of buffers a user", 3 * cpus));
    let mut start = [1; 2];
    assert_eq!((kept[0].copy_to(0, &mut start), start), (Some(()), [0; 2]));
    kept.pop();
    // Another test's fork may have the mapping for a moment.
    wait_until("the buffer is given back", || keep_one().is_ok());
}

#[test]
fn buffers_and_rings_are_limited_in_number_too() {
    let cpus = perfmon_linux::embedded().cpu_count();
    let Some(service) = Service::own(&format!("--max-buffers {cpus}")) else { return };
    let allowed = format!("the service allows {cpus} buffers and rings a user");
    let mut first = Stream::new(service.connect());
    let mut sampled = setup("cpu-clock:u", this_thread());
    sampled.events[0].rate = Rate::Frequency(100);
    assert_has(first.stage(&sampled).unwrap_err(), &allowed);
    first.stage(&setup("page-faults:u", this_thread())).unwrap();

    let allocation = Allocation { num_buffers: cpus, buffer_size_in_pages: 1 };
    assert_has(service.connect().initialize(allocation).unwrap_err(), &allowed);
    drop(first);
    wait_until("there is room again", || service.connect().initialize(allocation).is_ok());
}

#[test]
fn a_silent_client_is_cut_off_unless_it_is_measuring() {
    let Some(service) = Service::own("--max-idle 2") else { return };
    let (mut measuring, mut stopped) = (service.counting(), service.counting());
    stopped.stop().unwrap();
    assert_eq!(Bare::to(&service).receive(), epitaph(Status::TIMED_OUT));
    wait_until("both are cut off", || service.log().matches("it is silent").count() == 2);
    assert_has(stopped.start().unwrap_err(), "--max-idle");
    measuring.flush().unwrap();
}

#[test]
fn a_recording_makes_do_with_the_memory_that_it_may_have() {
    let cpus = perfmon_linux::embedded().cpu_count();
    let Some(service) = Service::own(&format!("--max-memory {}", 8 * cpus)) else { return };
    service.scratch.compile("known_work.c", &[]);
    run(&mut service.cpuperf("record -- ./known_work spin 100"), 0);
    assert_has(run(&mut service.cpuperf("export --format folded"), 0), "main;");
}

#[test]
fn counters() {
    let Some(service) = Service::own("--max-counters 100,4") else { return };
    let mut stream = Stream::new(service.connect());
    for _ in 0..3 {
        stream.stage(&setup("page-faults:u,minor-faults:u,major-faults:u", this_thread())).unwrap();
        let refused: Vec<_> =
            stream.events().iter().filter_map(|e| e.info.as_ref().err()).collect();
        assert_eq!(refused.len(), 1);
        assert_has(refused[0], "the service allows 4 open counters in all");
    }
}

#[test]
fn sample_rate() {
    let Some(service) = Service::own("--max-sample-rate 1500") else { return };
    let sampling = |rate| {
        let mut setup = setup("cpu-clock:u", this_thread());
        setup.events[0].rate = rate;
        let mut stream = Stream::new(service.connect());
        stream.stage(&setup).and_then(|()| stream.start()).map(|()| stream)
    };
    let mut twice = setup("cpu-clock:u,cpu-clock:u", this_thread());
    twice.events.iter_mut().for_each(|event| event.rate = Rate::Frequency(1000));
    let mut stream = Stream::new(service.connect());
    stream.stage(&twice).unwrap();
    assert!(stream.events()[0].info.is_ok() && stream.events()[1].info.is_err());
    stream.stage(&setup("cpu-clock", this_thread())).unwrap();

    let first = sampling(Rate::Frequency(1000)).unwrap();
    for too_much in [Rate::Frequency(501), Rate::Period(1_000_000)] {
        assert_has(sampling(too_much).err().unwrap(), "allows 1500 samples a second a user");
    }
    let _second = sampling(Rate::Period(2_000_000)).unwrap();
    drop(first);
    wait_until("there is room again", || sampling(Rate::Frequency(1000)).is_ok());
}
