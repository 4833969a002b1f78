//! `mixed_work rounds|seconds AMOUNT THREADS`: sorts, hashes and formats, as small programs do.
//! Each thread does that many rounds, or works for that long. It prints its run time in seconds.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::time::Instant;

#[inline(never)]
fn numbers(mut state: u64) -> Vec<u64> {
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        state >> 40
    };
    (0..20_000).map(|_| next()).collect()
}

#[inline(never)]
fn count_words(numbers: &[u64]) -> HashMap<String, u32> {
    let mut counts = HashMap::new();
    for number in numbers {
        *counts.entry(format!("{:x}", number % 4096)).or_default() += 1;
    }
    counts
}

#[inline(never)]
fn round(seed: u64) -> usize {
    let mut numbers = numbers(seed);
    let words: BTreeMap<_, _> = count_words(&numbers).into_iter().collect();
    numbers.sort();
    words.len() + numbers[0] as usize
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (amount, threads): (f64, u32) =
        (arguments[1].parse().unwrap(), arguments[2].parse().unwrap());
    let start = Instant::now();
    let goes_on = |&done: &u64| match &*arguments[0] {
        "rounds" => (done as f64) < amount,
        _ => start.elapsed().as_secs_f64() < amount,
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| (0..).take_while(goes_on).for_each(|seed| _ = black_box(round(seed))));
        }
    });
    println!("{}", start.elapsed().as_secs_f64());
}
