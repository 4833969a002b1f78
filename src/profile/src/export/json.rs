//! JSON that is written as it is made, so that no export is held whole in memory.

use serde::Serialize;
use std::io::{self, Write};

/// An object that is being written.
pub(super) struct Object<'a, W> {
    out: &'a mut W,
    is_empty: bool,
}

/// Writes an object whose fields `fill` adds.
pub(super) fn object<W: Write>(
    out: &mut W,
    fill: impl FnOnce(&mut Object<W>) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"{")?;
    fill(&mut Object { out, is_empty: true })?;
    out.write_all(b"}")
}

/// Writes a list in which `write` writes each of `items`.
pub(super) fn list<W: Write, T>(
    out: &mut W,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)?;
    }
    out.write_all(b"]")
}

/// Writes a list of `values`.
pub(super) fn values(
    out: &mut impl Write,
    values: impl IntoIterator<Item: Serialize>,
) -> io::Result<()> {
    list(out, values, |out, value| Ok(serde_json::to_writer(out, &value)?))
}

impl<W: Write> Object<'_, W> {
    /// Begins the field `name`, and gives the place to write its value.
    pub fn field(&mut self, name: &str) -> io::Result<&mut W> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.write_all(b",")?;
        }
        serde_json::to_writer(&mut *self.out, name)?;
        self.out.write_all(b":")?;
        Ok(self.out)
    }

    pub fn value(&mut self, name: &str, value: impl Serialize) -> io::Result<()> {
        Ok(serde_json::to_writer(self.field(name)?, &value)?)
    }

    pub fn values(
        &mut self,
        name: &str,
        all: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        values(self.field(name)?, all)
    }

    /// Adds lists of `length` items that are all `value`.
    pub fn same(
        &mut self,
        names: &[&str],
        value: impl Serialize + Copy,
        length: usize,
    ) -> io::Result<()> {
        names.iter().try_for_each(|name| self.values(name, std::iter::repeat_n(value, length)))
    }

    /// Adds each field of `fields`, which is an object.
    pub fn extend(&mut self, fields: serde_json::Value) -> io::Result<()> {
        let mut fields = fields.as_object().into_iter().flatten();
        fields.try_for_each(|(name, value)| self.value(name, value))
    }
}

/// Times in JavaScript's tools are in milliseconds.
pub(super) fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}
