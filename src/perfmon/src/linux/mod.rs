//! Sessions over Linux's extended protocol: events by name, processes, and results while the
//! counters run.

pub mod metrics;
#[doc(hidden)]
pub mod verify;

mod catalog;
mod connection;
mod count;
mod event_list;
mod pauses;
mod region;
mod stream;
mod sum;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
mod vendor;

pub use catalog::{Access, Catalog, CatalogEntry, MissingMetric, Selection, Verdict};
pub use connection::Pauser;
pub use count::{Count, Gap, Value};
pub use event_list::{parse_events, EventSpec};
#[doc(hidden)]
pub use pauses::Pauses;
pub use perfmon_abi::extended::{
    Caveat, CaveatKind, CoreDescription, Description, EventInfo, ExtendedController, Feature,
    GuestFilter, Kind, ListedEvent, Listing, Modes, Origin, PmuDescription, Rate, Scope, Split,
};
pub use perfmon_linux::launch;
pub use perfmon_linux::service::Chooser;
pub use region::{Counters, Counts, Region};
pub use stream::{Batch, Event, Setup, Stream};
pub use tally::{Tally, ThreadCount};
pub use vendor::VendorEvents;
