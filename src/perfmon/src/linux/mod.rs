//! Sessions over Linux's extended protocol: events by name, processes, and results while the
//! counters run.

pub mod metrics;

mod count;
mod event_file;
mod event_list;
mod region;
mod stream;
mod sum;
mod tally;
#[cfg(test)]
mod tests;
mod threads;

pub use count::{Count, Gap, Value};
pub use event_file::VendorEvents;
pub use event_list::{parse_events, EventSpec};
pub use perfmon_abi::extended::{
    Caveat, CaveatKind, EventInfo, ExtendedController, GuestFilter, Kind, Modes, Origin, Rate,
    Scope, Split,
};
pub use region::{Counters, Counts, Region};
pub use stream::{Batch, Event, Setup, Stream};
pub use tally::{Tally, ThreadCount};
