//! What a recording missed reaches every output, and no output claims more than the rest allows.

use crate::{named, synthetic, table, Place};
use cpuperf_profile::model::*;
use perfmon::gap::{Gap, Kind};
use serde_json::{json, Value};

/// A run of `event` that counted `total`, with `(function, samples, weight of each)`.
fn run(event: &str, total: u64, functions: &[(&str, u64, u64)]) -> Profile {
    let mut facts = Facts::default();
    let unit = if event.ends_with("clock") { "ns" } else { "" };
    facts.events = vec![Event::new(event, unit, Attribution::Sampled)];
    (facts.events[0].total, facts.complete, facts.duration) = (Some(total), true, 1_000_000_000);
    let mut profile = Profile::new(facts);
    let library = profile.libraries.push(Library::new("app"));
    let thread = profile.threads.push(Thread::new(1, 1, "app", "app"));
    for &(name, samples, weight) in functions {
        let frame =
            profile.frames.push(Frame::new(profile.functions.push(Function::new(name, library))));
        let stack = profile.intern_stack([frame], false);
        (0..samples)
            .for_each(|time| profile.add_sample(Sample::new(time, 0, thread, stack), &[weight]));
    }
    profile
}

fn of_kind<'a>(document: &'a Value, kind: &str) -> Vec<&'a Value> {
    document["gaps"].as_array().unwrap().iter().filter(|gap| gap["kind"] == kind).collect()
}

/// The JSON that the page's words are made from.
fn page_words(place: &Place, args: &str) -> Value {
    let page = place.text(args);
    let words = page.split_once(r#"type="application/json">"#).unwrap().1;
    serde_json::from_str(words.split_once("</script>").unwrap().0).unwrap()
}

fn pair(before: &Profile, after: &Profile) -> Place {
    let place = Place::with(before);
    place.save("after.rec", after);
    place
}

fn significant(before: &Profile, after: &Profile) -> Vec<String> {
    let diff = pair(before, after).json("diff --json cpuperf.rec after.rec");
    let is_real =
        |it: &&Value| it["self"].as_object().unwrap().values().any(|it| it["significant"] == true);
    let real = diff["functions"].as_array().unwrap().iter().filter(is_real);
    real.map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn the_remainder_is_a_gap_in_the_report_and_the_page() {
    for (weight, kind, amount) in [(1, "unsampled", 29_130), (100, "overcounted", 57_000)] {
        let place = Place::with(&run("page-faults", 30_000, &[("touch", 870, weight)]));
        let report = place.json("report --json");
        let gap = of_kind(&report, kind)[0];
        assert_eq!([&gap["event"], &gap["amount"]], [&json!("page-faults"), &json!(amount)]);
        assert_eq!(report["caveats"], json!([gap["text"]]));
        assert!(place.text("report").contains(gap["text"].as_str().unwrap()));
        let page = page_words(&place, "export -f html");
        assert_eq!([&page["gaps"], &page["caveats"]], [&report["gaps"], &report["caveats"]]);
    }
}

#[test]
fn a_crash_is_the_first_of_few_notes() {
    let mut profile = synthetic::hostile(600);
    profile.facts.add_gap(Gap::new(Kind::OffCpu).amount(9 << 30, "ns").of(10 << 30));
    profile.facts.add_gap(Gap::new(Kind::CommandFailed).subject("SIGSEGV"));
    let place = pair(&synthetic::hostile(600), &profile);
    let notes = |args| {
        Vec::from_iter(
            place.text(args).lines().filter_map(|it| Some(it.strip_prefix("note: ")?.to_owned())),
        )
    };
    let few = notes("report after.rec");
    assert_eq!(
        (&*few[0], &*few[3]),
        ("The command was killed by SIGSEGV.", "2 more; --all-notes lists them.")
    );
    assert!(notes("report --all-notes after.rec")[4].contains("approximate"));
    assert_eq!(notes("diff cpuperf.rec after.rec")[0], "After: The command was killed by SIGSEGV.");
    assert_eq!(page_words(&place, "export -f html after.rec")["caveats"][0], few[0]);
    let diff = page_words(&place, "diff cpuperf.rec after.rec --html -");
    assert_eq!(of_kind(&diff, "command-failed")[0]["recording"], "after");
}

#[test]
fn counts_of_different_modes_are_not_divided() {
    let with = |cycles: Modes, of_cpus: bool| {
        let mut facts = Facts::default();
        (facts.complete, facts.of_cpus) = (true, of_cpus);
        facts.events = vec![
            Event::new("cycles", "", Attribution::Sampled),
            Event::new("task-clock", "ns", Attribution::Follower),
        ];
        (facts.events[0].modes, facts.events[1].modes) = (Some(cycles), Some(Modes::Both));
        let place = Place::with(&Profile::new(facts));
        let metrics = page_words(&place, "export -f html")["metrics"].as_array().unwrap().len();
        let report = place.json("report --json");
        (metrics, of_kind(&report, "metric-left-out").first().map(|gap| gap["text"].to_string()))
    };
    assert_eq!(with(Modes::Both, false), (1, None));
    let why =
        "\"The metric frequency is left out, as only some of its events include the kernel.\"";
    assert_eq!(with(Modes::User, false), (0, Some(why.into())));
    assert!(with(Modes::Both, true).1.unwrap().contains("runs while it idles"));
}

#[test]
fn a_change_that_the_remainder_could_explain_is_not_significant() {
    let faults = |total, touch| run("page-faults", total, &[("touch", touch, 1), ("rest", 500, 1)]);
    assert_eq!(significant(&faults(1500, 1000), &faults(2500, 2000)), ["touch"]);
    // The first run's rows are too low, and then the second run's too high.
    assert!(significant(&faults(2500, 1000), &faults(2500, 2000)).is_empty());
    assert!(significant(&faults(2500, 2000), &faults(2500, 1000)).is_empty());
    assert!(significant(&faults(1500, 1000), &faults(1500, 2000)).is_empty());
    // A remainder that is too small, or on the wrong side, explains nothing.
    assert_eq!(significant(&faults(1700, 1000), &faults(2500, 2000)), ["touch"]);
    assert_eq!(significant(&faults(1500, 1000), &faults(9000, 2000)), ["touch"]);

    let mut cut = faults(1500, 1000);
    cut.facts.complete = false;
    assert!(significant(&cut, &faults(2500, 2000)).is_empty());
}

#[test]
fn windows_of_unequal_length_are_compared_per_second() {
    let window = |milliseconds: u64, busy: u64| {
        let mut profile = run("cpu-clock", busy * 1_000_000, &[("spin", busy, 1_000_000)]);
        (profile.facts.window, profile.facts.duration) = (true, milliseconds * 1_000_000);
        profile
    };
    let place = pair(&window(500, 400), &window(1500, 1200));
    let text = place.text("diff cpuperf.rec after.rec");
    assert!(
        text.contains("The runs lasted 500.00ms and 1.50s, so amounts are per second."),
        "{text}"
    );
    let rows = [
        "before after self time/s change library function",
        "800 ms 800 ms 0 within noise app spin",
    ];
    assert_eq!(table(&text)[..2], rows);
    assert_eq!(place.json("diff --json cpuperf.rec after.rec")["per_second"], true);
    assert_eq!(
        place.json("diff --json --per-run cpuperf.rec after.rec")["whole"]["time"]["after"],
        1.2e9
    );

    assert_eq!(significant(&window(500, 200), &window(1500, 1200)), ["spin"]);
    // Lengths this near leave the amounts as they are, and still make no change.
    assert!(significant(&window(50_000, 50_000), &window(52_000, 52_000)).is_empty());
    let mut commands = [window(500, 400), window(1500, 1200)];
    commands.iter_mut().for_each(|it| it.facts.window = false);
    assert_eq!(significant(&commands[0], &commands[1]), ["spin"]);
}

#[test]
fn folded_and_firefox_keep_proportions_where_periods_differ() {
    let place = Place::with(&run("page-faults", 1000, &[("often", 100, 1), ("seldom", 3, 300)]));
    let folded = place.text("export -f folded");
    assert!(
        folded.ends_with("# counts: of page-faults 0\napp;often 100\napp;seldom 900\n"),
        "{folded}"
    );
    assert!(place.text("export -f folded -e samples").ends_with("app;seldom 3\n"));

    let firefox = place.json("export -f firefox");
    let samples = &firefox["threads"][0]["samples"];
    let mut by_stack = [0.0; 2];
    for (stack, weight) in
        samples["stack"].as_array().unwrap().iter().zip(samples["weight"].as_array().unwrap())
    {
        by_stack[stack.as_u64().unwrap() as usize] += weight.as_f64().unwrap();
    }
    assert_eq!(by_stack.map(|weight| format!("{weight:.3}")), ["10.300", "92.700"]);
    assert_eq!(named(&place.json("report --json")["functions"], "seldom")["self"], 3);
}
