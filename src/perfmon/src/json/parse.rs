//! Bytes to [`Node`]s. `serde_json` does the parsing, once what it would refuse is blanked out.

use super::{Node, Value, MAX_BYTES};
use crate::FileError;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use std::cell::Cell;
use std::{fmt, io};

/// The value in `bytes`. `serde_json` limits nesting to 128 levels.
pub fn parse(bytes: &[u8]) -> Result<Node, FileError> {
    if bytes.len() > MAX_BYTES {
        return Err(FileError::new(
            "it is over the limit of 1 MiB; check that it is the right file",
        ));
    }
    let mut bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).to_vec();
    blank_comments_and_trailing_commas(&mut bytes)?;
    if let Some(at) =
        std::str::from_utf8(&bytes).map_or_else(|e| Some(e.valid_up_to()), |text| text.find('\0'))
    {
        return Err(FileError::at(line_of(&bytes, at), "this is not UTF-8 text; save it as UTF-8"));
    }
    if bytes.trim_ascii().is_empty() {
        return Err(FileError::at(1, "the file is empty; write one JSON object in it"));
    }
    let line = Cell::new(1);
    let mut parser =
        serde_json::Deserializer::from_reader(Lines { rest: &bytes, next: 1, line: &line });
    let node = Located(&line).deserialize(&mut parser);
    node.and_then(|node| parser.end().map(|()| node)).map_err(syntax_error)
}

fn syntax_error(error: serde_json::Error) -> FileError {
    let text = error.to_string();
    let (cause, _) = text.rsplit_once(" at line ").unwrap_or((&text, ""));
    let message = if error.is_eof() {
        "the file ends too soon; close every \", [ and {".to_owned()
    } else {
        let fix = match cause {
            "recursion limit exceeded" => "nest lists and objects less deeply",
            "trailing characters" => "keep one object in the file",
            "invalid escape" => "write a backslash as \\\\",
            _ if cause.starts_with("expected `,`") => "put a comma after the previous value",
            _ => "write JSON, with keys and text in straight double quotes and comments after //",
        };
        format!("{cause} at column {}; {fix}", error.column())
    };
    FileError::at(error.line() as u32, message)
}

/// Spaces take their place, so that every line and column stays as it was.
fn blank_comments_and_trailing_commas(bytes: &mut [u8]) -> Result<(), FileError> {
    let mut at = 0;
    let mut after_value = false;
    let mut trailing_comma = None;
    while at < bytes.len() {
        let rest = &bytes[at..];
        let comment = match rest {
            [b'/', b'/', ..] => rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count(),
            [b'/', b'*', body @ ..] => {
                let end = body.windows(2).position(|pair| pair == b"*/");
                let open = || FileError::at(line_of(bytes, at), "this comment never ends; add */");
                end.ok_or_else(open)? + 4
            }
            _ => 0,
        };
        if comment > 0 {
            bytes[at..at + comment].iter_mut().filter(|b| **b != b'\n').for_each(|b| *b = b' ');
            at += comment;
            continue;
        }
        let byte = bytes[at];
        if !byte.is_ascii_whitespace() {
            if let (Some(comma), b']' | b'}') = (trailing_comma, byte) {
                bytes[comma] = b' ';
            }
            trailing_comma = (byte == b',' && after_value).then_some(at);
            after_value = !b"[{,:".contains(&byte);
        }
        at += 1;
        if byte == b'"' {
            while let Some(&byte) = bytes.get(at) {
                at += if byte == b'\\' { 2 } else { 1 };
                if matches!(byte, b'"' | b'\n') {
                    break;
                }
            }
        }
    }
    Ok(())
}

fn line_of(bytes: &[u8], at: usize) -> u32 {
    1 + bytes[..at].iter().filter(|&&byte| byte == b'\n').count() as u32
}

/// Hands the parser one byte at a time, and keeps the `line` of the last one that was not blank.
struct Lines<'a> {
    rest: &'a [u8],
    next: u32,
    line: &'a Cell<u32>,
}

impl io::Read for Lines<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let (Some((&byte, rest)), Some(slot)) = (self.rest.split_first(), room.first_mut()) else {
            return Ok(0);
        };
        (*slot, self.rest) = (byte, rest);
        self.next += u32::from(byte == b'\n');
        if !byte.is_ascii_whitespace() {
            self.line.set(self.next);
        }
        Ok(1)
    }
}

/// Builds nodes, with the line that [`Lines`] has reached.
#[derive(Clone, Copy)]
struct Located<'a>(&'a Cell<u32>);

impl Located<'_> {
    fn node<E>(self, value: Value) -> Result<Node, E> {
        Ok(Node { line: self.0.get(), value })
    }
}

impl<'de> DeserializeSeed<'de> for Located<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Node, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Located<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.node(Value::Word("null"))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        self.node(Value::Word(if value { "true" } else { "false" }))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        self.node(Value::Number(value as f64))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        self.node(Value::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        self.node(Value::Number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        self.node(Value::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let line = self.0.get();
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Node { line, value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Node, A::Error> {
        let line = self.0.get();
        let mut pairs = Vec::new();
        while let Some(key) = object.next_key()? {
            pairs.push((key, object.next_value_seed(self)?));
        }
        pairs.shrink_to_fit();
        Ok(Node { line, value: Value::Object(pairs) })
    }
}
