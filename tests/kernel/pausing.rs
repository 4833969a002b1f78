//! What happens in a pause is in no count.

use crate::{no_forks, setup, staged, this_thread, FreshPages};
use perfmon::linux::Tally;

#[test]
fn only_the_faults_between_pauses_are_counted() {
    if !test_support::has_perf() {
        return;
    }
    let _no_forks = no_forks();
    let mut setup = setup("page-faults:u", this_thread());
    setup.paused = true;
    let mut stream = staged(&setup);
    let (mut tally, mut pages) = (Tally::new(&stream), [700, 500, 900].map(FreshPages::new));
    stream.start().unwrap();
    pages[0].touch();
    tally.add(&stream.flush().unwrap()).unwrap();
    assert_eq!(tally.total(0).value().unwrap_err().cause, "measuring was paused all the time");

    stream.set_paused(false).unwrap();
    pages[1].touch();
    stream.set_paused(true).unwrap();
    pages[2].touch();
    tally.add(&stream.flush().unwrap()).unwrap();
    let faults = f64::from(tally.total(0).value().unwrap());
    assert!((500.0..520.0).contains(&faults), "{faults}");
}
