//! A row group in memory, column by column, and its encoding.

use crate::model::{Id, Table};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result;

/// Values are converted for the encoder about this many at a time.
const BATCH: usize = 4096;

/// One value of any type: a number, the bits of a float, or the id of a text.
#[derive(Clone, Copy)]
pub(super) struct Cell(i64);

impl From<u64> for Cell {
    /// Spark has no unsigned types, and only a damaged file has such amounts.
    fn from(number: u64) -> Self {
        Self(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self(number.to_bits() as i64)
    }
}

impl From<Id<String>> for Cell {
    fn from(text: Id<String>) -> Self {
        Self(text.index() as i64)
    }
}

/// A column that is either optional, or a required list of required items. In both, a definition
/// level of 1 means that there is a value.
#[derive(Default)]
pub(super) struct Column {
    cells: Vec<Cell>,
    definitions: Vec<i16>,
    /// 0 where a row begins.
    repetitions: Vec<i16>,
}

impl Column {
    /// Adds a row. With no cells it is null, or an empty list.
    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let before = self.cells.len();
        self.cells.extend(cells);
        let added = self.cells.len() - before;
        self.definitions.extend(std::iter::repeat_n(i16::from(added > 0), added.max(1)));
        self.repetitions.push(0);
        self.repetitions.resize(self.definitions.len(), 1);
    }

    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    pub fn write(self, writer: &mut ColumnWriter<'_>, texts: &Table<String>) -> Result<()> {
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => self.write_as(writer, |cell| cell != 0),
            ColumnWriter::Int64ColumnWriter(writer) => self.write_as(writer, |cell| cell),
            ColumnWriter::DoubleColumnWriter(writer) => {
                self.write_as(writer, |cell| f64::from_bits(cell as u64))
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let mut shared: Vec<Option<ByteArray>> = vec![None; texts.len()];
                self.write_as(writer, |cell| {
                    let text = || texts[Id::new(cell as usize)].as_str().into();
                    shared[cell as usize].get_or_insert_with(text).clone()
                })
            }
            _ => unreachable!("the schema has no other type"),
        }
    }

    fn write_as<T: DataType>(
        &self,
        writer: &mut ColumnWriterImpl<'_, T>,
        mut convert: impl FnMut(i64) -> T::T,
    ) -> Result<()> {
        let (mut start, mut cells) = (0, self.cells.iter());
        while start < self.len() {
            // A batch must end with a row.
            let end = (start + BATCH..self.len()).find(|&at| self.repetitions[at] == 0);
            let levels = start..end.unwrap_or(self.len());
            start = levels.end;
            let definitions = &self.definitions[levels.clone()];
            let count = definitions.iter().filter(|&&level| level == 1).count();
            let values = Vec::from_iter(cells.by_ref().take(count).map(|cell| convert(cell.0)));
            writer.write_batch(&values, Some(definitions), Some(&self.repetitions[levels]))?;
        }
        Ok(())
    }
}
