//! Counting by cgroup, as groups come and go.

use crate::{setup, staged, FORKS};
use perfmon::linux::{Gap, Scope, Split, Stream, Tally};
use test_support::{output, wait_until, Cgroup, Scratch};

/// The faults of each of the groups in the next flush, and whether each was found late.
fn faults(stream: &mut Stream) -> Vec<(String, f64, bool)> {
    let mut tally = Tally::new(stream);
    tally.add(&stream.flush().unwrap()).unwrap();
    let row = |(path, count): (&str, perfmon::linux::Count)| {
        let is_late = count.gaps().iter().any(|gap| matches!(gap, Gap::CgroupFoundLate { .. }));
        (path.into(), count.value().unwrap().into(), is_late)
    };
    tally.by_cgroup(0).into_iter().map(row).collect()
}

#[test]
fn groups_are_followed_as_they_come_and_go() {
    let Some(outer) = Cgroup::new() else { return };
    let (_forks, scratch) = (FORKS.write().unwrap(), Scratch::new());
    scratch.compile("known_work.c", &[]);
    let touch = |group: &Cgroup, pages: u32| {
        let script = group.run(&format!("exec ./known_work pages {pages}"));
        output(scratch.command("sh").args(["-c", &script]), 0);
    };
    let first = outer.child("first");
    // A group that is named as well as its parent is counted once.
    let mut setup =
        setup("page-faults", Scope::Cgroups { ids: vec![first.id(), outer.id()], cpus: vec![] });
    setup.split = Split::Cgroup;
    let mut stream = staged(&setup);
    stream.start().unwrap();

    let second = outer.child("second");
    wait_until("the new group is found", || faults(&mut stream).len() == 3);
    touch(&first, 3000);
    touch(&second, 1000);
    let paths = [&outer, &first, &second].map(|group| group.path.clone());
    drop(first);
    let rows = faults(&mut stream);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.0.clone())), paths);
    for ((_, faults, is_late), expected) in rows.iter().zip([4000.0, 3000.0, 1000.0]) {
        assert!((expected..expected + 400.0).contains(faults) && !is_late, "{rows:?}");
    }
    assert_eq!(rows[0].1, rows[1].1 + rows[2].1);
    wait_until("the removed group is forgotten", || faults(&mut stream).len() == 2);
}
