//! Today's programs with those of the release, which `.ci/releases` builds.

use crate::*;

fn released(program: &str) -> PathBuf {
    let directory = std::env::var_os("CPUPERF_RELEASED").expect("run this through .ci/releases");
    PathBuf::from(directory).join(program)
}

#[test]
#[ignore = "needs the released programs"]
fn each_client_works_with_the_others_service() {
    for (tool, program) in
        [(CPUPERF.into(), released("cpu-trace")), (released("cpuperf"), CPU_TRACE.into())]
    {
        let scratch = Scratch::new();
        let (socket, mut command) = (scratch.join("socket"), scratch.command(&program));
        command.arg("--socket").arg(&socket);
        let service = Service::launch(command, socket, scratch);
        service.scratch.compile("known_work.c", &[]);
        let said = |words: &str| {
            let mut command = service.scratch.command(&tool);
            run(command.arg("--socket").arg(&service.socket).args(words.split(' ')), 0)
        };
        let counted = said(
            "stat --json -e page-faults,syscalls:*_getppid -M memory -- ./known_work pages 1000",
        );
        let lines = test_support::json(&counted[counted.find('{').unwrap()..]);
        assert!((1000.0..1500.0).contains(&test_support::value(&lines[0])), "{counted}");
        assert_eq!(lines[2]["event"], "syscalls:sys_exit_getppid");
        assert!(lines.last().unwrap()["value"].is_number(), "{counted}");

        // The release has neither `blocked` nor `preempted`.
        let is_today = tool == std::path::Path::new(CPUPERF);
        let known = if is_today { 14 } else { 12 };
        assert_has(said("list"), &format!("software: 11 of {known} can be counted"));
        assert_has(said("list sched:sched_switch"), "1 of 1 can be counted");
        assert_has(said("info"), "yes count tracepoints");
        said("compare -r 3 -e page-faults true true");
        said("record -o profile -- ./known_work spin 100");
        assert_has(said("export --format folded profile"), "main;");
        if is_today {
            assert_has(said("record -e page-faults -- ./known_work pages 100"), "every occurrence");
            for newer in ["stat -e page-faults -D 10", "stat -e blocked", "record --wall"] {
                let refused = run(&mut service.cpuperf(&format!("{newer} -- true")), 125);
                assert_has(refused, "upgrade cpu-trace");
            }
        }
        assert!(!service.log().contains("hanging up"), "{}", service.log());
    }
}
