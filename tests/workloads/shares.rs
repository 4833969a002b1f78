//! `shares SECONDS [THREADS]`: `heavy` works three times as long as `light`, both under `outer`.

use std::hint::black_box;

#[repr(C)]
struct Timespec(isize, isize);

extern "C" {
    fn clock_gettime(clock: i32, time: &mut Timespec) -> i32;
}

fn cpu_seconds() -> f64 {
    const THREAD_CPU_TIME: i32 = 3;
    let mut time = Timespec(0, 0);
    // SAFETY: `time` has the layout of a `timespec`.
    unsafe { clock_gettime(THREAD_CPU_TIME, &mut time) };
    time.0 as f64 + time.1 as f64 * 1e-9
}

#[inline(always)]
fn churn(mut state: u64, rounds: u64) -> u64 {
    for _ in 0..rounds {
        state = (state ^ state >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    state
}

#[inline(never)]
fn heavy(state: u64) -> u64 {
    churn(state, black_box(9_000_000))
}

#[inline(never)]
fn light(state: u64) -> u64 {
    churn(state, black_box(3_000_000))
}

#[inline(never)]
fn outer(seconds: f64) {
    while cpu_seconds() < seconds {
        black_box(light(heavy(black_box(1))));
    }
}

fn main() {
    let mut numbers = std::env::args().skip(1).map(|word| word.parse::<f64>().unwrap());
    let seconds = numbers.next().unwrap();
    std::thread::scope(|scope| {
        for _ in 1..numbers.next().unwrap_or(1.0) as usize {
            scope.spawn(|| outer(seconds));
        }
        outer(seconds);
    });
}
