//! cpuperf's recordings.
