//! The order of kernel calls, who owns a session, and what is left after a failure.

use crate::*;
use fake_mtrace::Action::*;
use perfmon_abi::{Model, Status};
use perfmon_controller::{Controller, Error, Kernel};

const START_CALLS: [Action; 5] = [Init, AssignBuffer, AssignBuffer, StageConfig, Start];

fn skylake() -> FakeKernel {
    FakeKernel::new(Model::Skylake, CPUS)
}

#[test]
fn only_start_and_stop_call_the_kernel() {
    let kernel = skylake();
    let mut client = kernel.connect();
    assert_eq!(take_actions(&kernel), [GetProperties]);

    client.get_properties().unwrap();
    client.initialize(ONE_PAGE).unwrap();
    client.stage_config(&config(TALLY)).unwrap();
    assert_eq!(take_actions(&kernel), []);

    client.start().unwrap();
    let calls: Vec<_> = kernel.take_calls().iter().map(|c| (c.action, c.options)).collect();
    assert_eq!(calls, START_CALLS.into_iter().zip([0, 0, 1, 0, 0]).collect::<Vec<_>>());

    client.stop().unwrap();
    assert_eq!(take_actions(&kernel), [Stop, Fini]);
    client.terminate().unwrap();
    assert_eq!(take_actions(&kernel), []);
    assert_eq!(kernel.live_vmos(), 0);
}

#[test]
fn a_failure_at_any_call_of_start_leaks_nothing_and_the_next_start_works() {
    for &model in Model::ALL {
        for failing in 0..START_CALLS.len() {
            let kernel = FakeKernel::new(model, CPUS);
            let mut client = staged(&kernel, TALLY);
            kernel.fail_after(failing, Status::NO_MEMORY);
            assert_eq!(client.start().unwrap_err().status(), Status::NO_MEMORY);

            let undo = if failing == 0 { &[][..] } else { &[Fini] };
            assert_eq!(take_actions(&kernel), [&START_CALLS[..=failing], undo].concat());
            assert!(!kernel.has_session());
            assert_eq!(client.get_config(), Some(config(TALLY)));

            client.start().unwrap();
            assert_eq!(take_actions(&kernel), START_CALLS);
            assert!(kernel.is_running());
            drop(client);
            assert_eq!((kernel.live_vmos(), kernel.complaints()), (0, vec![]));
        }
    }
}

#[test]
fn a_departed_client_leaves_nothing_behind() {
    let kernel = skylake();
    drop(running(&kernel, TALLY));
    assert!(!kernel.has_session());
    assert_eq!(kernel.live_vmos(), 0);
    let _next = running(&kernel, TALLY);
    assert!(kernel.is_running());
}

#[test]
fn one_client_cannot_see_or_end_anothers_session() {
    let kernel = skylake();
    let _owner = running(&kernel, TALLY);
    kernel.take_calls();

    let mut other = kernel.connect();
    assert_eq!(other.initialize(ONE_PAGE), Err(Error::Busy));
    assert_eq!((other.get_allocation(), other.get_config()), (None, None));
    assert!(other.get_buffer_handle(0).unwrap().is_none());
    other.stop().unwrap();
    other.terminate().unwrap();
    drop(other);

    assert_eq!(take_actions(&kernel), []);
    assert_eq!(kernel.connect().initialize(ONE_PAGE), Err(Error::Busy));
}

#[test]
fn stop_while_not_running_leaves_the_kernel_alone() {
    let kernel = skylake();
    staged(&kernel, TALLY).stop().unwrap();
    assert_eq!(take_actions(&kernel), []);
}

/// A driver that crashes runs no destructors.
fn crash_a_driver(kernel: &FakeKernel) {
    let mut client = Controller::new(kernel.mtrace(kernel.buffers()).unwrap()).connect();
    client.initialize(ONE_PAGE).unwrap();
    client.stage_config(&config(TALLY)).unwrap();
    client.start().unwrap();
    std::mem::forget(client);
}

#[test]
fn a_session_orphaned_while_running_or_stopped_is_recovered() {
    let crashes: [fn(&FakeKernel); 2] =
        [crash_a_driver, |kernel| kernel.mtrace(kernel.buffers()).unwrap().init().unwrap()];
    for crash in crashes {
        let kernel = skylake();
        crash(&kernel);
        let _client = running(&kernel, TALLY);
        assert_eq!(take_actions(&kernel), [&[Init, Stop, Fini][..], &START_CALLS].concat());
        assert!(kernel.is_running());
    }
}

#[test]
fn a_failure_during_recovery_is_reported_and_the_next_start_works() {
    for failing in 1..=3 {
        let kernel = skylake();
        crash_a_driver(&kernel);
        let mut client = staged(&kernel, TALLY);
        kernel.fail_after(failing, Status::INTERNAL);
        assert_eq!(client.start().unwrap_err().status(), Status::INTERNAL);
        assert_eq!(client.start(), Ok(()));
    }
}

#[test]
fn a_failed_stop_or_fini_is_reported_and_the_next_start_works() {
    for failing in 0..2 {
        let kernel = skylake();
        let mut client = running(&kernel, TALLY);
        kernel.fail_after(failing, Status::INTERNAL);
        assert_eq!(client.stop().unwrap_err().status(), Status::INTERNAL);
        assert!(!kernel.is_running());
        assert_eq!(client.start(), Ok(()));
    }
}

#[test]
fn a_buffer_handle_can_read_and_map_but_not_write() {
    let kernel = skylake();
    let client = initialized(&kernel);
    let (transfer, read, write, map, set_property) = (0x2, 0x4, 0x8, 0x20, 0x80);
    for cpu in 0..CPUS {
        let rights = client.get_buffer_handle(cpu).unwrap().unwrap().rights();
        assert_eq!(rights & (transfer | read | write | map | set_property), transfer | read | map);
    }
    assert!(client.get_buffer_handle(CPUS).unwrap().is_none());
    assert!(client.get_buffer_handle(u32::MAX).unwrap().is_none());
}

#[test]
fn an_allocation_has_one_buffer_a_cpu_of_1_to_65536_pages() {
    let kernel = skylake();
    let initialize = |num_buffers, buffer_size_in_pages| {
        kernel.connect().initialize(Allocation { num_buffers, buffer_size_in_pages })
    };
    assert_eq!(initialize(0, 1), Err(Error::BufferCount { asked: 0, cpus: CPUS }));
    assert_eq!(initialize(3, 0), Err(Error::BufferCount { asked: 3, cpus: CPUS }));
    assert_eq!(initialize(CPUS, 0), Err(Error::BufferSize(0)));
    assert_eq!(initialize(CPUS, 65537), Err(Error::BufferSize(65537)));
    assert_eq!(initialize(CPUS, 65536), Ok(()));
}

#[test]
fn an_initialize_that_fails_part_way_leaks_nothing() {
    for made in 0..CPUS as usize {
        let kernel = skylake();
        let mut client = kernel.connect();
        kernel.run_out_of_memory_after(made);
        assert_eq!(client.initialize(ONE_PAGE).unwrap_err().status(), Status::NO_MEMORY);
        assert_eq!((kernel.live_vmos(), client.get_allocation()), (0, None));
        assert_eq!(client.initialize(ONE_PAGE), Ok(()));
    }
}
