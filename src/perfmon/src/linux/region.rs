//! Counts stretches of the calling thread's own code.

use super::{Catalog, Count, Scope, Setup, Stream, Tally, Value};
use crate::text;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::service::Chooser;
use std::fmt;
use std::marker::PhantomData;

/// Running counters on the thread that opened them, for measuring [`Region`]s of its code.
///
/// ```
/// use perfmon::linux::Counters;
///
/// # fn example() -> Result<(), perfmon::Refusal> {
/// let mut counters = Counters::open("task-clock,page-faults,instructions")?;
/// let region = counters.begin()?;
/// let squares: Vec<u64> = (0..1_000_000).map(|n| n * n).collect();
/// let counts = region.end()?;
/// println!("{counts}");
/// # assert!(f64::from(counts.value("page-faults")?) > 0.0 && squares[3] == 9);
/// # Ok(())
/// # }
/// # use perfmon::Status;
/// # let status = example().err().map(|refusal| refusal.status);
/// # assert!(matches!(status, None | Some(Status::ACCESS_DENIED | Status::NOT_SUPPORTED)));
/// ```
///
/// Only this thread is counted, not those that it starts. Another thread must open its own:
///
/// ```compile_fail,E0277
/// let mut counters = perfmon::linux::Counters::open("page-faults").unwrap();
/// std::thread::spawn(move || drop(counters.begin()));
/// ```
///
/// So must the child of a `fork`, which must not use its parent's.
pub struct Counters {
    stream: Stream,
    tally: Tally,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Counters {
    /// Starts counting `events`, which are written as for `cpuperf stat -e`.
    ///
    /// This needs no privilege where Linux lets users count their own programs. Where it does not,
    /// the `cpu-trace` service is asked; `CPUPERF_SOCKET` names one to use in any case.
    ///
    /// # Errors
    /// If a name is wrong, or none of the events can be counted. If only some cannot, each of
    /// their counts gives the reason.
    pub fn open(events: &str) -> Result<Self, Refusal> {
        let thread = rustix::thread::gettid().as_raw_pid() as u32;
        let chooser = Chooser::from_env();
        let events = Catalog::new(&chooser).events(&[events])?;
        let setup = Setup::new(events, Scope::Thread(thread));
        let mut stream = Stream::new(chooser.connect()?);
        stream.stage(&setup)?;
        stream.start()?;
        let mut counters =
            Self { tally: Tally::new(&stream), stream, stays_on_its_thread: PhantomData };
        // These take the faults and allocations that a first region would otherwise count. The
        // region that is dropped makes the next one end in the other half of the buffer.
        for _ in 0..2 {
            counters.begin()?.end()?.iter().for_each(|count| drop(count.value()));
            let _ = counters.begin()?;
        }
        Ok(counters)
    }

    /// Begins a region. Neither this nor [`Region::end`] opens or allocates anything.
    #[inline]
    pub fn begin(&mut self) -> Result<Region<'_>, Refusal> {
        self.tally.clear();
        self.stream.flush()?;
        Ok(Region(self))
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").field("events", &self.stream.events()).finish_non_exhaustive()
    }
}

/// A stretch of code that is being counted. Dropping it discards its counts.
///
/// Regions of one [`Counters`] cannot overlap. To nest them, open another.
#[derive(Debug)]
#[must_use = "a region gives its counts when it is ended"]
pub struct Region<'a>(&'a mut Counters);

impl<'a> Region<'a> {
    /// What happened since it began.
    #[inline]
    pub fn end(self) -> Result<Counts<'a>, Refusal> {
        let Counters { stream, tally, .. } = self.0;
        let unreadable = |error| Refusal::new(Status::INTERNAL, format!("{error}"));
        tally.add(&stream.flush()?).map_err(unreadable)?;
        Ok(Counts(tally))
    }
}

/// The counts of one [`Region`]. They display as a line for each event, with all that qualifies it.
///
/// They last until the next region begins. A [`Count`] or a [`Value`] can be kept:
///
/// ```
/// # fn example() -> Result<(), perfmon::Refusal> {
/// let mut counters = perfmon::linux::Counters::open("task-clock")?;
/// let mut times = Vec::new();
/// for size in [1_000, 100_000] {
///     let region = counters.begin()?;
///     std::hint::black_box(vec![1u8; size]);
///     times.push(region.end()?.value("task-clock")?);
/// }
/// # assert!(times.iter().all(|&time| f64::from(time) > 0.0));
/// # Ok(())
/// # }
/// # use perfmon::Status;
/// # let status = example().err().map(|refusal| refusal.status);
/// # assert!(matches!(status, None | Some(Status::ACCESS_DENIED | Status::NOT_SUPPORTED)));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Counts<'a>(&'a Tally);

impl<'a> Counts<'a> {
    /// Each event's count, in the order asked for.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Count> + 'a {
        self.0.totals()
    }

    /// The value of the event that was written as `label`, or the reason that it has none. Its
    /// [`Count`] says whether it was scaled, and what it misses.
    pub fn value(&self, label: &str) -> Result<Value, Refusal> {
        let count = self.iter().find(|count| count.event().spec.label == label);
        let unknown = || {
            Refusal::new(Status::NOT_FOUND, format!("{label} is not among these counters"))
                .fix("write it as it was given to Counters::open")
        };
        count.ok_or_else(unknown)?.value()
    }
}

impl fmt::Display for Counts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, count) in self.iter().enumerate() {
            let (event, start) = (count.event(), if index == 0 { "" } else { "\n" });
            let label = text::for_terminal(&event.spec.label);
            let value = match count.value() {
                Ok(value) => text::separated(value),
                Err(reason) => {
                    write!(f, "{start}{:>15}    {label} ({reason})", "not counted")?;
                    continue;
                }
            };
            write!(f, "{start}{value:>15} {:2} {label}", count.unit())?;
            if event.info.as_ref().is_ok_and(|info| info.system_wide) {
                f.write_str(" (system-wide)")?;
            }
            if let Some(share) = count.running().filter(|&share| share < 1.0) {
                write!(f, " (scaled from {:.1}% of the time)", (share * 1000.0).floor() / 10.0)?;
            }
            count.caveats().try_for_each(|caveat| write!(f, " ({caveat})"))?;
        }
        Ok(())
    }
}
