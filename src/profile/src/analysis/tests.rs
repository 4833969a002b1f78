use super::*;
use crate::model::{Facts, Frame, Function, Id, Library, Thread};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;

const CLOCK: Weight = Weight::Event(0);

/// Adds `count` samples of `weight` each. `path` is outermost first; `*f` is an inlined `f`.
fn add(profile: &mut Profile, library: &str, path: &str, count: u64, weight: u64) {
    let library = profile.libraries.intern(Library::new(library));
    let frames: Vec<_> = (path.split(';'))
        .map(|name| {
            let function = Function::new(name.trim_start_matches('*'), library);
            let mut frame = Frame::new(profile.functions.intern(function));
            frame.inlined = name.starts_with('*');
            profile.frames.intern(frame)
        })
        .collect();
    let stack = profile.intern_stack(frames, false);
    let thread = profile.threads.intern(Thread::new(1, 1, "main", "app"));
    for _ in 0..count {
        profile.add_sample(Sample::new(profile.facts.samples, 0, thread, stack), &[weight]);
    }
}

fn empty() -> Profile {
    let events = vec![Event::new("cpu-clock", "ns", Attribution::Sampled)];
    Profile::new(Facts { events, complete: true, ..Facts::default() })
}

fn profile(library: &str, stacks: &[(&str, u64)]) -> Profile {
    let mut profile = empty();
    stacks.iter().for_each(|(path, count)| add(&mut profile, library, path, *count, 1000));
    profile
}

fn table(rows: Vec<Row>, weight: Weight) -> BTreeMap<String, (u64, u64)> {
    rows.iter()
        .map(|row| (row.name.to_string(), (row.own.of(weight), row.total.of(weight))))
        .collect()
}

fn drawn(calls: Vec<Call>) -> Vec<String> {
    let line = |Call { depth, row, .. }: Call| {
        let [own, total] = [row.own, row.total].map(|cost| cost.of(Weight::Samples));
        format!("{}{} {own}/{total}", " ".repeat(depth), row.name)
    };
    calls.into_iter().map(line).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Few functions and long stacks, so that nearly every stack recurses.
    #[test]
    fn sums_equal_those_from_walking_every_sample(
        stacks in prop::collection::vec((prop::collection::vec(0..5u8, 1..12), 1..1000u64), 1..40),
        from in 0..20u64,
    ) {
        let mut profile = empty();
        let mut expected = BTreeMap::<String, (u64, u64)>::new();
        for (time, (path, weight)) in (0..).zip(&stacks) {
            let mut names: Vec<_> = path.iter().map(|function| format!("f{function}")).collect();
            add(&mut profile, "app", &names.join(";"), 1, *weight);
            if time >= from {
                expected.entry(names.last().unwrap().clone()).or_default().0 += weight;
                names.sort();
                names.dedup();
                names.into_iter().for_each(|name| expected.entry(name).or_default().1 += weight);
            }
        }
        let filter = Filter { time: Some(from..u64::MAX), ..Filter::default() };
        let selection = Selection::new(&profile, filter);
        let rows = selection.rows(Grouping::Function(Inlined::InCaller));
        prop_assert_eq!(&table(rows, CLOCK), &expected);
        for (name, &(own, total)) in &expected {
            let top = &selection.callers(name, 3, Inlined::Apart, CLOCK)[0].row;
            prop_assert_eq!((top.own.of(CLOCK), top.total.of(CLOCK)), (own, total));
            prop_assert_eq!(selection.callees(name, Inlined::Apart, CLOCK)[0].row.total.of(CLOCK), total);
        }
    }
}

#[test]
fn inlined_code_is_charged_to_its_host_unless_asked() {
    let profile = profile("app", &[("main;work;*add;*load", 3), ("main;work", 1)]);
    let of = |inlined| {
        let table =
            table(Selection::all(&profile).rows(Grouping::Function(inlined)), Weight::Samples);
        ["work", "add", "load"].map(|name| table[name])
    };
    assert_eq!(of(Inlined::InCaller), [(4, 4), (0, 3), (0, 3)]);
    assert_eq!(of(Inlined::Apart), [(1, 4), (0, 3), (3, 3)]);
}

#[test]
fn trees_leave_out_inlined_functions_unless_asked() {
    let profile = profile("app", &[("main;*step;work;*add", 3), ("main;work;log", 1)]);
    let all = Selection::all(&profile);
    let inlined = Inlined::InCaller;
    assert_eq!(drawn(all.call_tree(inlined, CLOCK)), ["main 0/4", " work 3/4", "  log 1/1"]);
    assert_eq!(drawn(all.callers("work", 6, inlined, CLOCK)), ["work 3/4", " main 3/4"]);
    assert_eq!(drawn(all.callees("step", inlined, CLOCK)), ["step 0/3", " work 3/3"]);
    let apart = ["work 0/4", " step 0/3", "  main 0/3", " main 0/1"];
    assert_eq!(drawn(all.callers("work", 6, Inlined::Apart, CLOCK)), apart);
}

#[test]
fn a_cut_stack_hangs_from_a_node_of_its_own() {
    let mut profile = profile("app", &[("main;work", 2)]);
    let stack = profile.intern_stack([Id::new(1)], true);
    profile.add_sample(Sample::new(9, 0, Id::new(0), stack), &[1000]);
    let all = Selection::all(&profile);
    let down = ["main 0/2", " work 2/2", "[cut short] 0/1", " work 1/1"];
    assert_eq!(drawn(all.call_tree(Inlined::Apart, CLOCK)), down);
    let up = ["work 3/3", " main 2/2", " [cut short] 1/1"];
    assert_eq!(drawn(all.callers("work", 6, Inlined::Apart, CLOCK)), up);
}

#[test]
fn trees_put_the_heaviest_first() {
    let profile = profile("app", &[("main;a;leaf", 1), ("main;b;leaf;leaf", 4), ("main;b", 2)]);
    let all = Selection::all(&profile);
    let whole = ["main 0/7", " b 2/6", "  leaf 0/4", "   leaf 4/4", " a 0/1", "  leaf 1/1"];
    assert_eq!(drawn(all.call_tree(Inlined::Apart, CLOCK)), whole);
    assert_eq!(drawn(all.callees("leaf", Inlined::Apart, CLOCK)), ["leaf 1/5", " leaf 4/4"]);
    assert_eq!(
        drawn(all.callers("leaf", 1, Inlined::Apart, CLOCK)),
        ["leaf 5/5", " b 4/4", " a 1/1"]
    );
}

#[test]
fn depth_takes_no_stack_and_no_time_per_sample() {
    let mut profile = empty();
    // Walking each sample's stack would take ten thousand million steps.
    add(&mut profile, "app", &vec!["down"; 100_000].join(";"), 100_000, 1);
    let check = move || {
        let all = Selection::all(&profile);
        let rows = all.rows(Grouping::Function(Inlined::Apart));
        assert_eq!(table(rows, CLOCK)["down"], (100_000, 100_000));
        assert_eq!(all.call_tree(Inlined::Apart, CLOCK).len(), 100_000);
        assert_eq!(all.callers("down", 6, Inlined::Apart, CLOCK).len(), 1);
        assert_eq!(
            Diff::new(&profile, &profile, Inlined::Apart).unwrap().calls().tree.len(),
            100_001
        );
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn additions_follow_the_stacks_and_not_their_depth() {
    thread_local!(static ADDITIONS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    #[derive(Clone, Copy, Default)]
    struct Counted;
    impl counts::Amount for Counted {
        fn add(&mut self, _: Self) {
            ADDITIONS.set(ADDITIONS.get() + 1);
        }
    }

    // A sample at each level of one stack: 500,500 frames in all.
    let mut profile = empty();
    add(&mut profile, "app", &Vec::from_iter((0..1000).map(|it| format!("f{it}"))).join(";"), 1, 1);
    let mut by_stack = Counts::new(1000, 1);
    (0..1000).for_each(|stack| by_stack.add(stack, [Counted]));
    rollup::inclusive(&profile.stacks, &by_stack)
        .gather(1000, rollup::outermost(&profile.stacks, 1000, Id::index));
    assert_eq!(ADDITIONS.get(), 1000 + 999 + 1000);
}

#[test]
fn many_events_give_the_same_totals_as_few() {
    let mut profile = empty();
    profile.facts.events.resize(40, Event::new("other", "", Attribution::Follower));
    let library = profile.libraries.intern(Library::new("app"));
    let thread = profile.threads.intern(Thread::new(1, 1, "main", "app"));
    let mut frame = |name: String| {
        profile.frames.intern(Frame::new(profile.functions.intern(Function::new(name, library))))
    };
    let callers: Vec<_> = (0..9).map(|it| frame(format!("caller{it}"))).collect();
    let shared: Vec<_> = (0..9).map(|it| frame(format!("shared{it}"))).collect();
    // `sharedN` is under N + 1 callers, so some totals are lists of rows and others are sums.
    for (index, &caller) in callers.iter().enumerate() {
        let stack = profile.intern_stack([&[caller], &shared[index..]].concat(), false);
        profile.add_sample(Sample::new(0, 0, thread, stack), &Vec::from_iter(0..40));
    }
    let totals =
        table(Selection::all(&profile).rows(Grouping::Function(Inlined::Apart)), Weight::Event(39));
    (0..9).for_each(|it| assert_eq!(totals[&format!("shared{it}")].1, 39 * (it + 1)));
}

#[test]
fn a_follower_that_reached_few_samples_is_a_caveat() {
    let mut faults = Event::new("page-faults", "", Attribution::Follower);
    faults.total = Some(500);
    let mut profile = empty();
    profile.facts.events.push(faults);
    assert!(caveats(&profile)[0].starts_with("page-faults: 500 of 500 (100.0%) is in no sample"));
}

fn changed(before: &Profile, after: &Profile) -> Vec<(String, f64)> {
    let diff = Diff::new(before, after, Inlined::InCaller).unwrap();
    let real = diff.functions().iter().filter(|function| function.own[0].significant);
    real.map(|it| (it.name.to_string(), it.own[0].after - it.own[0].before)).collect()
}

#[test]
fn a_diff_is_of_amounts_and_not_of_shares() {
    let before = profile("app", &[("main;steady", 1000), ("main;grows", 1000)]);
    let after = profile("app", &[("main;steady", 1010), ("main;grows", 3000)]);
    assert_eq!(changed(&before, &after), [("grows".to_owned(), 2_000_000.0)]);
}

#[test]
fn functions_match_across_differently_named_builds() {
    let before = [
        ("old::main;old::work", 500),
        ("old::main;<old::A as bold::B>::run", 500),
        ("old::main;parse.constprop.0", 500),
        ("old::main;old+0x10", 500),
    ];
    let after = [
        ("new::main;new::work", 500),
        ("new::main;<new::A as bold::B>::run", 500),
        ("new::main;parse.isra.0", 500),
        ("new::main;new+0x20", 500),
    ];
    assert_eq!(changed(&profile("/a/old", &before), &profile("/b/new", &after)), []);
}

#[test]
fn only_a_suffix_marks_a_copy() {
    let before = [("main.coldPath", 500), ("main.part.Read", 100), ("f.part.0.isra.12.cold", 300)];
    let after = [("main.coldPath", 100), ("main.part.Read", 500), ("f", 300)];
    let changed = changed(&profile("app", &before), &profile("app", &after));
    assert_eq!(changed, [("main.coldPath".into(), -4e5), ("main.part.Read".into(), 4e5)]);
}

#[test]
fn what_makes_two_runs_unlike_is_a_caveat() {
    let (mut before, mut after) = (empty(), empty());
    (before.facts.cpu_time, before.facts.sampled_time) = (Some(100), Some(100));
    (after.facts.cpu_time, after.facts.sampled_time) = (Some(100), Some(60));
    after.facts.kernel_hidden = true;
    after.facts.throttled = 2;
    let caveats = Diff::new(&before, &after, Inlined::InCaller).unwrap().caveats();
    let starts =
        ["time: only one recording", "After: The kernel paused", "Samples cover 100% and 60%"];
    assert!(
        caveats.len() == 3 && caveats.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
        "{caveats:?}"
    );
}

#[test]
fn time_that_both_recordings_hide_explains_no_change() {
    let run = |samples: u64, hidden: u64, idle: u64| {
        let mut profile = profile("app", &[("work", samples)]);
        let facts = &mut profile.facts;
        facts.events[0].total = Some((samples + hidden + idle) * 1000);
        (facts.observed.hidden_time, facts.observed.idle_time) = (hidden * 1000, idle * 1000);
        facts.kernel_hidden = hidden > 0;
        profile
    };
    assert_eq!(changed(&run(1000, 5000, 0), &run(2000, 5000, 0)).len(), 1);
    assert_eq!(changed(&run(1000, 0, 5000), &run(2000, 0, 4000)).len(), 1);
    assert_eq!(changed(&run(1000, 5000, 0), &run(2000, 0, 0)), []);
}

#[test]
fn recordings_of_different_things_are_refused() {
    let mut faults = empty();
    faults.facts.events = vec![Event::new("page-faults", "", Attribution::Sampled)];
    let error = Diff::new(&empty(), &faults, Inlined::InCaller).err().unwrap();
    assert!(error.to_string().contains("cpu-clock and page-faults"));
}

#[test]
fn among_many_unchanged_functions_false_alarms_are_rare_and_a_change_is_found() {
    const TRIALS: usize = 60;
    let mut state = 1u64;
    let mut run = |extra: u64| {
        let mut counts = [0; 100];
        for _ in 0..5000 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            counts[(state >> 33) as usize % 100] += 1;
        }
        counts[7] += extra;
        let mut profile = empty();
        (0..100).for_each(|it| add(&mut profile, "app", &format!("f{it}"), counts[it], 1000));
        profile
    };
    // With no allowance for the hundred comparisons, nearly every trial would have an alarm.
    let alarms = (0..TRIALS).filter(|_| !changed(&run(0), &run(0)).is_empty()).count();
    assert!(alarms <= TRIALS / 10, "{alarms}");
    assert_eq!(changed(&run(0), &run(100)).into_iter().map(|it| it.0).collect::<Vec<_>>(), ["f7"]);
}
