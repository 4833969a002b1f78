//! The JSON of specs and result files: with comments, trailing commas, and a line for each value.

mod parse;

use crate::FileError;
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

pub use parse::parse;

/// The size of the largest file. A spec of 32 events takes a few KiB.
const MAX_BYTES: usize = 1 << 20;

/// The bytes of the file at `path`, or enough of them for [`parse`] to refuse.
pub fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    (File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)))
        .map_err(FileError::unreadable)?;
    Ok(bytes)
}

/// A value, and the line on which it starts.
#[derive(Debug)]
pub struct Node {
    pub line: u32,
    value: Value,
}

#[derive(Debug)]
enum Value {
    Number(f64),
    Text(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
    /// `true`, `false` or `null`, which no key takes.
    Word(&'static str),
}

/// A [`Node`], with what error messages call it.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'static str,
    pub node: &'a Node,
}

/// An object whose keys are all known, and distinct.
pub struct Object<'a>(Vec<Field<'a>>);

impl<'a> Object<'a> {
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.0.iter().find(|field| field.name == key).copied()
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>, FileError> {
        self.get(key).map(Field::text).transpose()
    }

    pub fn whole(&self, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, FileError> {
        self.get(key).map(|field| field.whole(range)).transpose()
    }
}

impl<'a> Field<'a> {
    pub fn error(self, message: impl std::fmt::Display) -> FileError {
        FileError::at(self.node.line, message)
    }

    /// The object's values under `keys`, which match in any letter case.
    pub fn object(self, keys: &[&'static str]) -> Result<Object<'a>, FileError> {
        let Value::Object(pairs) = &self.node.value else {
            return Err(self.expected("an object, in { }"));
        };
        let mut object = Object(Vec::new());
        for (key, node) in pairs {
            let error = |message| Err(FileError::at(node.line, message));
            let Some(name) = keys.iter().find(|name| name.eq_ignore_ascii_case(key.trim())) else {
                let fix = perfmon_abi::suggest::choices(key, keys);
                return error(format!("{} is not a key of {}; {fix}", quoted(key), self.name));
            };
            if let Some(first) = object.get(name) {
                return error(format!("{name} is on line {} too; keep one", first.node.line));
            }
            object.0.push(Field { name, node });
        }
        Ok(object)
    }

    /// The list's items, each called `name`.
    pub fn list(self, name: &'static str) -> Result<Vec<Field<'a>>, FileError> {
        match &self.node.value {
            Value::List(items) => Ok(items.iter().map(|node| Field { name, node }).collect()),
            _ => Err(self.expected("a list, in [ ]")),
        }
    }

    pub fn text(self) -> Result<&'a str, FileError> {
        match &self.node.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("text, in double quotes")),
        }
    }

    fn whole(self, range: RangeInclusive<u32>) -> Result<u32, FileError> {
        match self.node.value {
            Value::Number(n) if f64::from(n as u32) == n && range.contains(&(n as u32)) => {
                Ok(n as u32)
            }
            _ => {
                let (least, most) = range.into_inner();
                Err(self.expected(&format!("a whole number from {least} to {most}")))
            }
        }
    }

    fn expected(self, wanted: &str) -> FileError {
        let found = match &self.node.value {
            Value::Number(number) => format!("{number:?}").trim_end_matches(".0").into(),
            Value::Text(text) => format!("the text {}", quoted(text)),
            Value::List(_) => "a list".into(),
            Value::Object(_) => "an object".into(),
            Value::Word(word) => (*word).into(),
        };
        self.error(format!("{} is {found}; make it {wanted}", self.name))
    }
}

/// `text` in quotes, cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
