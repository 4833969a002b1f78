//! `-t`, `-u` and `--name`, and the rows of cores, sockets and nodes.

use crate::{assert_near, gap, sum, value, wait_until, Bench};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use test_support::{output, Running};

/// Starts a copy of `sh` called `name`. When the FIFO `NAME.go` is written to, it has a child make
/// `pages` faults, and writes to the FIFO `NAME.done`.
fn server(bench: &Bench, name: &str, pages: u32, adjust: impl FnOnce(&mut Command)) -> Running {
    let setup = format!("install -m755 /bin/sh {name}; mkfifo -m666 {name}.go {name}.done");
    output(bench.scratch.command("sh").args(["-c", &setup]), 0);
    let script = format!(
        "while read x <{name}.go; do ./known_work pages {pages} >/dev/null; echo >{name}.done; done"
    );
    let mut command = bench.command(bench.scratch.join(name));
    adjust(command.args(["-c", &script]));
    Running::new(&mut command)
}

fn requests(names: &[&str]) -> String {
    names.iter().map(|name| format!("echo >{name}.go; read x <{name}.done;")).collect()
}

#[test]
fn a_name_finds_its_processes_and_lists_them() {
    for bench in Bench::each_user() {
        // These are longer than the name that Linux keeps.
        let names =
            ["a", "b", "c"].map(|end| format!("long-named-server-{}-{end}", std::process::id()));
        let [a, b, _c] = [0, 1, 2].map(|at| server(&bench, &names[at], 1000 << at, |_| {}));
        let words = format!("-e faults --name server-{}-[ab]$", std::process::id());
        let script = requests(&names.each_ref().map(String::as_str));
        let line = &bench.run_script(&format!("--json {words}"), &script).expect(0).json()[0];
        assert_near(value(line), 3200, 200);
        let listed = format!(": {} ({}), {} ({})", names[0], a.id(), names[1], b.id());
        assert!(line["matched"].as_str().unwrap().ends_with(&listed), "{line}");
        bench.run_script(&words, "true").expect(0).says(&listed);
    }
}

#[test]
fn a_name_never_matches_the_tool_itself() {
    let Some(bench) = Bench::own() else { return };
    let name = format!("tool-{}", std::process::id());
    std::os::unix::fs::symlink(crate::CPUPERF, bench.scratch.join(&name)).unwrap();
    let mut command = bench.command(bench.scratch.join(&name));
    let (_, message) = output(command.args(["stat", "--name", &name, "--", "true"]), 2);
    test_support::assert_says(&message, "there is no process matching");
    bench.run("--name *x -- true").expect(2).says("regular expression");
}

#[test]
fn a_user_is_all_of_their_processes() {
    if !test_support::has_root() {
        return;
    }
    let (bench, user) = (Bench::new(false), 3_000_000 + std::process::id());
    let _servers = [("one", user), ("two", user), ("other", 0)]
        .map(|(name, uid)| server(&bench, name, 1000, |command| _ = command.uid(uid).gid(uid)));
    let script = requests(&["one", "two", "other"]);
    let line =
        &bench.run_script(&format!("--json -e faults -u {user}"), &script).expect(0).json()[0];
    assert_near(value(line), 2200, 200);
    assert!(gap(line, "chosen-at-start").is_some(), "{line}");
    let words = format!("--json -e faults -u {user} --name ^two$");
    assert_near(value(&bench.run_script(&words, &script).expect(0).json()[0]), 1100, 100);

    bench.run("-u no-such-user -- true").expect(2).says("no such user");
    if let Some(nobody) = Bench::unprivileged() {
        nobody.run(&format!("-u {user} -- true")).expect(125).says("no process is this user's own");
    }
}

#[test]
fn threads_are_counted_alone_until_they_end() {
    for bench in Bench::each_user() {
        // Worker N makes N times 1,000 faults, once it has read a byte.
        output(bench.scratch.command("mkfifo").args(["-m666", "cue"]), 0);
        let script = "exec ./known_work pages-on-cue 1000 threads 3 <>cue >/dev/null";
        let program = Running::new(bench.command("/bin/sh").args(["-c", script]));
        let worker = |number: u32| {
            let mut tids = fs::read_dir(format!("/proc/{}/task", program.id())).unwrap().flatten();
            let name = format!("worker-{number}\n");
            let tid = tids
                .find(|it| fs::read_to_string(it.path().join("comm")).is_ok_and(|it| it == name));
            tid?.file_name().into_string().ok()
        };
        wait_until("the workers wait", || (1..=3).all(|number| worker(number).is_some()));
        let [first, third] = [1, 3].map(|number| worker(number).unwrap());
        let stats = [format!("{first},{third} --per-thread"), third.clone()].map(|tids| {
            let out = bench.scratch.join(format!("out{}", tids.len()));
            let words = format!("--json -I 10 --summary -e faults -o {} -t {tids}", out.display());
            let stat = Running::new(&mut bench.stat(&words));
            wait_until("it counts", || out.exists());
            (stat, out)
        });
        fs::write(bench.scratch.join("cue"), "123").unwrap();
        let [both, one] = stats.map(|(mut stat, out)| {
            assert!(stat.0.wait().unwrap().success());
            let mut lines = test_support::json(&fs::read_to_string(out).unwrap());
            lines.retain(|line| line["time"].is_null());
            lines
        });
        assert_near(value(&one[0]), 3010, 10);
        let row = |name| value(both.iter().find(|line| line["name"] == name).unwrap());
        assert_near(row("worker-1"), 1010, 10);
        assert_eq!((both.len(), row("worker-3")), (2, value(&one[0])));
        bench.run(&format!("-t {first}")).expect(2).says("there is no thread");
    }
}

#[test]
fn cores_sockets_and_nodes_are_those_of_lscpu_and_add_up() {
    let Some(bench) = Bench::own() else { return };
    let (listing, _) = output(Command::new("lscpu").arg("-p=cpu,core,socket,node"), 0);
    let cpus = listing.lines().filter(|line| !line.starts_with('#'));
    let cpus = Vec::from_iter(cpus.map(|line| Vec::from_iter(line.split(','))));
    for (column, level) in [(1, "core"), (2, "socket"), (3, "node")] {
        let ran = bench
            .run(&format!("--json -e faults --per-{level} -- ./known_work wander 1000"))
            .expect(0);
        let visited = Vec::from_iter(ran.stdout.lines().rev().skip(1));
        let lines = ran.json();
        assert_near(sum(&lines), 1000 * visited.len() as i64 + 75, 75);
        for line in &lines {
            let own =
                Vec::from_iter(line["cpus"].as_array().unwrap().iter().map(|it| it.to_string()));
            let group = cpus.iter().find(|cpu| cpu[0] == own[0]).unwrap()[column];
            let expected = cpus.iter().filter(|cpu| cpu[column] == group).map(|cpu| cpu[0]);
            assert_eq!(
                (Vec::from_iter(expected), line[level].is_u64()),
                (own.iter().map(|it| &**it).collect(), true)
            );
            let visits = visited.iter().filter(|cpu| own.contains(&cpu.to_string())).count();
            assert_near(value(line), 1000 * visits as i64 + 75, 75);
        }
    }
}
