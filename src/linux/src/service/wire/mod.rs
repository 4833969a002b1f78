//! The bytes of the two protocols, as FIDL lays them out. Nothing here does I/O.

mod description;
mod extended;
mod format;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod message;
mod upstream;

#[cfg(test)]
mod tests;

pub use description::{Page, PageQuery};
pub use format::{cut_short, Wire};
pub use message::{
    Answer, Call, Header, Nothing, Request, LISTING_REVISION, MAX_MESSAGE_BYTES, REVISION,
};
pub use upstream::Handle;
