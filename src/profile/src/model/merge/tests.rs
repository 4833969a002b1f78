use super::*;
use crate::analysis::{Grouping, Inlined, Selection, Weight};
use std::time::Duration;

const SECOND: u64 = 1_000_000_000;

/// A second of `app` on `host`, at `hertz`, in which each function has so many samples and one fault
/// for each.
fn recording(host: u32, hertz: u64, build: u8, functions: &[(&str, u64)]) -> Profile {
    let clock =
        Event { total: Some(SECOND), ..Event::new("cpu-clock", "ns", Attribution::Sampled) };
    let mut profile = Profile::new(Facts {
        host: format!("host{host}"),
        started: u64::from(host) * SECOND,
        duration: SECOND,
        rate: Some(Rate::Frequency(hertz)),
        events: vec![clock, Event::new("page-faults", "", Attribution::Follower)],
        complete: true,
        ..Facts::default()
    });
    let library = Library { build_id: vec![build], ..Library::new(format!("/{build}/app")) };
    let library = profile.libraries.push(library);
    let thread = profile.threads.push(Thread::new(host + 1, host + 1, "worker", "app"));
    for &(name, samples) in functions {
        let function = profile.functions.intern(Function::new(name, library));
        let frame =
            profile.frames.push(Frame { address: Some(host.into()), ..Frame::new(function) });
        let stack = profile.intern_stack([frame], false);
        for time in 0..samples {
            profile.add_sample(Sample::new(time, host, thread, stack), &[SECOND / hertz, 1]);
        }
    }
    profile
}

fn merged(mut merger: Merger, profiles: impl IntoIterator<Item = Profile>) -> Profile {
    profiles.into_iter().for_each(|profile| merger.add(&profile).unwrap());
    merger.finish()
}

fn milliseconds(profile: &Profile) -> Vec<(String, u64)> {
    let rows = Selection::all(profile).rows(Grouping::Function(Inlined::Apart));
    rows.iter()
        .map(|row| (row.name.to_string(), row.own.of(Weight::Event(0)) / 1_000_000))
        .collect()
}

#[test]
fn samples_at_different_rates_add_up_by_what_they_weigh() {
    let profiles =
        [recording(0, 10, 1, &[("a", 6)]), recording(1, 1000, 1, &[("a", 1), ("b", 300)])];
    let sum = merged(Merger::summed(), profiles);
    assert_eq!(milliseconds(&sum), [("a".into(), 601), ("b".into(), 300)]);
    assert_eq!(Selection::all(&sum).plainest_weight(), Weight::Event(0));
    assert_eq!((sum.facts.samples, sum.facts.unaccounted(0)), (307, Some(1_099_000_000)));
    assert!(sum.facts.gaps().iter().any(|gap| gap.kind == Kind::MixedRates));
    assert_eq!(sum.facts.target, "2 recordings on 2 hosts");
}

#[test]
fn two_builds_share_their_names_and_not_their_offsets() {
    let functions = [("a", 1), ("app+0x10", 2)];
    let sum = merged(Merger::summed(), [1, 2, 1].map(|build| recording(0, 10, build, &functions)));
    let expected = [("a", 300), ("app+0x10 (build 01)", 400), ("app+0x10 (build 02)", 200)];
    assert_eq!(milliseconds(&sum), expected.map(|(name, time)| (name.to_owned(), time)));
    assert!(sum.libraries.iter().all(|(_, library)| library.build_id.is_empty()));
}

#[test]
fn a_sum_does_not_grow_with_the_number_of_recordings() {
    let sum = merged(Merger::summed(), (0..500).map(|host| recording(host, 10, 1, &[("a", 3)])));
    let sizes = [sum.samples.len(), sum.threads.len(), sum.frames.len(), sum.stacks.len()];
    assert_eq!((sizes, sum.facts.samples, sum.samples[0].count), ([1; 4], 1500, 1500));
}

#[test]
fn threads_past_the_limit_keep_their_process_and_are_a_gap() {
    let with_own_name = |host| {
        let mut profile = recording(host, 10, 1, &[("a", 2)]);
        profile.threads.get_mut(Id::new(0)).name = format!("worker-{host}");
        profile
    };
    let sum = merged(Merger::summed(), (0..4101).map(with_own_name));
    let other = &sum.threads[sum.samples.last().unwrap().thread];
    assert_eq!((sum.threads.len(), &*other.name, &*other.process), (4097, OTHER, "app"));
    let gap = sum.facts.gaps().into_iter().find(|gap| gap.kind == Kind::TooManyThreads).unwrap();
    assert_eq!((gap.amount, gap.total), (Some(10), Some(8202)));
}

#[test]
fn a_sum_says_how_many_samples_were_lost_and_not_when() {
    let lossy = |host| {
        let mut profile = recording(host, 10, 1, &[("a", 7)]);
        let stretch = Gap::new(Kind::LostStretch).subject(0).count(3);
        profile.facts.add_gap(stretch.during(Duration::ZERO, Duration::from_millis(300)));
        profile.facts.lost = 3;
        profile
    };
    let gaps = merged(Merger::summed(), [0, 1].map(lossy)).facts.gaps();
    let count = |kind| gaps.iter().find(|gap| gap.kind == kind).map(|gap| gap.count);
    assert_eq!([Kind::LostSamples, Kind::LostStretch].map(count), [Some(Some(6)), None]);
}

#[test]
fn other_events_are_refused_by_name_and_change_nothing() {
    let (mut merger, mut other) = (Merger::summed(), recording(1, 10, 1, &[("b", 1)]));
    merger.add(&recording(0, 10, 1, &[("a", 1)])).unwrap();
    other.facts.events[1].name = "cs".into();
    let expected = "it has cpu-clock,cs, where those before it have cpu-clock,page-faults";
    assert_eq!(merger.add(&other).unwrap_err().to_string(), expected);
    assert_eq!(milliseconds(&merger.finish()), [("a".into(), 100)]);
}

#[test]
fn followers_are_matched_by_name() {
    let with = |followers: [&str; 2]| {
        let mut facts = recording(0, 10, 1, &[]).facts;
        facts.events.truncate(1);
        facts.events.extend(followers.map(|name| Event::new(name, "", Attribution::Follower)));
        let mut profile = recording(0, 10, 1, &[("a", 0)]);
        profile.facts = facts;
        profile.add_sample(Sample::new(0, 0, Id::new(0), Id::new(0)), &[1, 10, 200]);
        profile
    };
    let sum = merged(Merger::summed(), [with(["x", "y"]), with(["y", "x"]), with(["x", "y"])]);
    assert_eq!([1, 2].map(|event| sum.facts.charged(event)), [220, 410]);
    assert_eq!(Selection::all(&sum).whole().of(Weight::Event(1)), 220);
}

#[test]
fn gaps_are_shares_of_the_whole_and_a_cut_off_recording_is_counted() {
    let mut profiles = [0, 1, 2].map(|host| recording(host, 10, 1, &[("a", 10)]));
    for profile in &mut profiles[..2] {
        profile.facts.add_gap(Gap::new(Kind::Unmapped).amount(3, "stacks").of(10));
    }
    (profiles[1].facts.complete, profiles[1].facts.events[0].total) = (false, None);
    let facts = merged(Merger::summed(), profiles).facts;
    let gaps = Vec::from_iter(facts.gaps().iter().map(|gap| (gap.kind, gap.amount, gap.total)));
    let expected = [(Kind::Incomplete, Some(1), Some(3)), (Kind::Unmapped, Some(6), Some(30))];
    assert_eq!((&gaps[..2], facts.unaccounted(0)), (&expected[..], Some(0)));
}

#[test]
fn consecutive_segments_keep_each_sample_on_one_timeline() {
    let whole = merged(Merger::consecutive(), [5, 6].map(|at| recording(at, 10, 1, &[("a", 2)])));
    let times = Vec::from_iter(whole.samples().map(|(sample, _)| (sample.time, sample.cpu)));
    assert_eq!(times, [(0, 5), (1, 5), (SECOND, 6), (SECOND + 1, 6)]);
    let Facts { started, duration, untimed, .. } = whole.facts;
    assert_eq!((started, duration, untimed), (5 * SECOND, 2 * SECOND, false));
}
