//! The smallest change to an event that may let the kernel open it.

use crate::events::{Class, Part, TYPE_HARDWARE};
use crate::perf::plan::job::{Job, RequestedEvent};
use crate::perf::sys::host::{has_precise_samples, sysctl, Host};
use perfmon_abi::extended::{GuestFilter, Rate, MAX_PRECISION};
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;

/// `kernel.perf_event_max_sample_rate` at boot. The kernel lowers it when samples are slow.
const BOOT_SAMPLE_RATE: u64 = 100_000;
// How often a busy thread is taken to cause each kind of event, to turn a frequency into a period.
const CYCLES_A_SECOND: u64 = 3_000_000_000;
const OTHERS_A_SECOND: u64 = 100_000_000;
const SOFTWARE_A_SECOND: u64 = 10_000;

/// A frequency that this kernel takes, in place of one that it took at boot, and the reason.
pub fn lowered_frequency(requested: &RequestedEvent) -> Option<(Rate, Refusal)> {
    let Rate::Frequency(asked @ ..=BOOT_SAMPLE_RATE) = requested.rate else { return None };
    let most = u64::try_from(sysctl("perf_event_max_sample_rate")?).ok()?;
    (1..asked).contains(&most).then(|| {
        let cause = format!(
            "sampled at {most} Hz, not {asked}, since kernel.perf_event_max_sample_rate is {most}"
        );
        (Rate::Frequency(most), Refusal::new(Status::OUT_OF_RANGE, cause).fix("raise that sysctl"))
    })
}

/// A period in place of a frequency at which samples could not be weighed, and the reason.
pub fn fixed_period(requested: &RequestedEvent, job: &Job, host: &Host) -> Option<(Rate, Refusal)> {
    let Rate::Frequency(frequency) = requested.rate else { return None };
    if !requested.is_weighed_by_count() || !job.inherits() || host.reads_inherited_at_samples() {
        return None;
    }
    let a_second = match requested.class()? {
        Class::Core if requested.parts().any(|(_, part)| is_as_frequent_as_cycles(part)) => {
            CYCLES_A_SECOND
        }
        Class::Core => OTHERS_A_SECOND,
        Class::Software | Class::InKernel => SOFTWARE_A_SECOND,
        _ => return None,
    };
    // An odd period does not keep step with loops.
    let period = (a_second / frequency) | 1;
    let cause = format!(
        "sampled with a period of {period}, since Linux before 6.12 cannot weigh the samples of \
         new threads at a frequency"
    );
    let why = Refusal::new(Status::NOT_SUPPORTED, cause).fix("give a period to choose another");
    Some((Rate::Period(period), why))
}

fn is_as_frequent_as_cycles(part: &Part) -> bool {
    // Cycles, instructions and reference cycles, by each kind of PMU's numbers.
    let codes: &[u32] = match &*part.pmu {
        _ if part.perf_type == TYPE_HARDWARE => &[0, 1, 9],
        pmu if pmu.starts_with("armv") => &[0x11, 0x08],
        pmu if pmu.starts_with("apple") => &[0x02, 0x8c],
        _ => &[0x3c, 0x76, 0xc0, 0x300],
    };
    codes.contains(&(part.config[0] as u32))
}

/// Sets the precision to try first: the one asked for, or the highest that there may be.
pub fn reset_precision(requested: &mut RequestedEvent) {
    let is_heeded = |(_, part): (_, &Part)| has_precise_samples(&part.pmu);
    requested.fallbacks.precision = match requested.precision {
        _ if !requested.has_precision() => 0,
        Some(level) => level,
        None if requested.parts().all(is_heeded) => MAX_PRECISION,
        None => 0,
    };
}

/// Lowers a precision that the client left open. False if there is none to lower.
pub fn lower_precision(requested: &mut RequestedEvent) -> bool {
    let can = requested.precision.is_none() && requested.fallbacks.precision > 0;
    requested.fallbacks.precision -= u8::from(can);
    can
}

/// Changes a core event that `pmu` refused with `errno`. False if no change is left to try.
pub fn adapt_to_pmu(requested: &mut RequestedEvent, pmu: Option<&str>, errno: Errno) -> bool {
    if requested.class() != Some(Class::Core)
        || !matches!(errno, Errno::OPNOTSUPP | Errno::INVAL | Errno::NOENT)
    {
        return false;
    }
    if lower_precision(requested) {
        return true;
    }
    let may_exclude_guests =
        requested.guests == GuestFilter::Any && !requested.fallbacks.guests_excluded;
    match (errno, pmu) {
        // Apple's PMUs, and a PMU that is handed to guests whole, count only the host.
        (Errno::OPNOTSUPP, _) if may_exclude_guests => requested.fallbacks.guests_excluded = true,
        // One core type may lack a generic event that the others have.
        (Errno::NOENT | Errno::INVAL, Some(pmu))
            if requested.parts().count() > 1 && requested.fallbacks.precision == 0 =>
        {
            requested.fallbacks.pmus_left_out.push(pmu.into());
        }
        _ => return false,
    }
    reset_precision(requested);
    true
}
