//! Figures computed from several events, such as instructions per cycle.
//!
//! [`Catalog::metrics`](super::Catalog::metrics) says what to count for some metrics, and
//! [`derive()`] finds the generic ones that some events give, however those were chosen.

mod definition;
mod extent;
mod formula;
mod generic;
mod needs;
mod tokens;
mod tree;

pub(crate) use definition::qualify;
pub use definition::{Computation, Definition};
pub use extent::{Extent, Mismatch};
pub(crate) use formula::{unusable, Formula, Names};
pub(crate) use generic::{definitions as generic, TOP_DOWN};
pub use generic::{derive, Derived, Metric};
#[allow(deprecated)]
pub use needs::{events_for, Needs};
pub(crate) use tokens::Syntax;
pub use tree::{Node, Tree};
