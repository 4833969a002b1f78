//! Event names, and what this machine offers for them.

mod source;
