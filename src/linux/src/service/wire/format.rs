//! FIDL's wire format, version 2: the part of it that the two protocols use.
//!
//! A value has an inline part of fixed size, at an offset that its container gives, and may claim
//! further objects at the end of the message. Objects are aligned to 8 bytes, and come in the
//! order of a depth-first walk. No type here contains itself, so nesting has a fixed bound.

/// Marks a box, vector or string that is there.
const PRESENT: u64 = u64::MAX;
/// The flag of an envelope that holds its value itself.
const INLINED: u16 = 1;
const ENVELOPE_BYTES: usize = 8;
/// FIDL's limit on a table's ordinals.
const MAX_FIELDS: usize = 64;

/// Why bytes are not a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(in crate::service) &'static str);

pub type Decoded<T> = Result<T, Malformed>;

/// A type with a FIDL encoding.
pub trait Wire: Sized {
    /// The size of the inline part.
    const SIZE: usize;
    fn encode(&self, out: &mut Encoder, at: usize);
    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self>;
}

/// A message being written.
#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    /// Appends a zeroed object, and returns its offset.
    fn claim(&mut self, size: usize) -> usize {
        let at = self.0.len();
        self.0.resize(at + size.next_multiple_of(8), 0);
        at
    }

    /// Appends `value` as an object.
    pub fn object<T: Wire>(&mut self, value: &T) {
        let at = self.claim(T::SIZE);
        value.encode(self, at);
    }

    fn envelope<T: Wire>(&mut self, at: usize, value: &T) {
        if T::SIZE <= 4 {
            value.encode(self, at);
            INLINED.encode(self, at + 6);
        } else {
            let start = self.0.len();
            self.object(value);
            ((self.0.len() - start) as u32).encode(self, at);
        }
    }

    /// Writes a union that holds `value`.
    pub fn union<T: Wire>(&mut self, at: usize, variant: u64, value: &T) {
        variant.encode(self, at);
        self.envelope(at + 8, value);
    }

    /// Writes a table. `fields[n]` has ordinal `n + 1`.
    pub fn table(&mut self, at: usize, fields: &[Option<&dyn Field>]) {
        let count = fields.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let envelopes = self.sequence(at, count, ENVELOPE_BYTES);
        for (index, field) in fields.iter().enumerate() {
            if let Some(field) = field {
                field.enclose(self, envelopes + index * ENVELOPE_BYTES);
            }
        }
    }

    fn sequence(&mut self, at: usize, count: usize, element_size: usize) -> usize {
        (count as u64).encode(self, at);
        PRESENT.encode(self, at + 8);
        self.claim(count * element_size)
    }
}

/// A table's field, whatever its type.
pub trait Field {
    fn enclose(&self, out: &mut Encoder, at: usize);
}

impl<T: Wire> Field for T {
    fn enclose(&self, out: &mut Encoder, at: usize) {
        out.envelope(at, self);
    }
}

/// A field that is sent only if it says something, so that a peer which predates the field is
/// served for as long as it is not used.
pub fn unless_default<T: Wire + Default + PartialEq>(value: &T) -> Option<&dyn Field> {
    (*value != T::default()).then_some(value)
}

/// A message being read.
pub struct Decoder<'a> {
    bytes: &'a [u8],
    /// Where the next object starts.
    next: usize,
    /// Whether a field that this release does not know was skipped.
    pub unknown_field: bool,
    /// Whether a default stands in for a member of an enum or union that it does not know.
    pub unknown_member: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, next: 0, unknown_field: false, unknown_member: false }
    }

    /// Takes the next object, and returns its offset. Every read is within an object so taken.
    fn claim(&mut self, size: usize) -> Decoded<usize> {
        let at = self.next;
        self.next = size
            .checked_next_multiple_of(8)
            .and_then(|padded| at.checked_add(padded))
            .filter(|&end| end <= self.bytes.len())
            .ok_or(Malformed("it is too short"))?;
        self.padding(at + size..self.next)?;
        Ok(at)
    }

    pub fn padding(&self, range: std::ops::Range<usize>) -> Decoded<()> {
        require(self.bytes[range].iter().all(|&byte| byte == 0), "padding is not zero")
    }

    pub fn get<T: Wire>(&mut self, at: usize) -> Decoded<T> {
        T::decode(self, at)
    }

    /// Reads the next object.
    pub fn object<T: Wire>(&mut self) -> Decoded<T> {
        let at = self.claim(T::SIZE)?;
        self.get(at)
    }

    pub fn finish(&self) -> Decoded<()> {
        require(self.next == self.bytes.len(), "it is too long")
    }

    /// Reads the value of the union at `at`, whose variant is the `u64` there.
    pub fn variant<T: Wire>(&mut self, at: usize) -> Decoded<T> {
        self.envelope(at + 8)?.ok_or(Malformed("a union is empty"))
    }

    /// Skips the value of a flexible union's unknown variant.
    pub fn unknown_variant<T: Default>(&mut self, at: usize) -> Decoded<T> {
        require(self.get::<u64>(at)? != 0 && self.skip(at + 8)?, "a union is empty")?;
        self.unknown_member = true;
        Ok(T::default())
    }

    /// Reads a table. `read` takes the fields that it knows, in the order of their ordinals.
    pub fn table<T>(
        &mut self,
        at: usize,
        read: impl FnOnce(&mut Table<'_, 'a>) -> Decoded<T>,
    ) -> Decoded<T> {
        let (count, start) = self.sequence(at, MAX_FIELDS, ENVELOPE_BYTES)?;
        let envelopes = (start..start + count * ENVELOPE_BYTES).step_by(ENVELOPE_BYTES);
        let mut table = Table { input: self, envelopes };
        let value = read(&mut table)?;
        for at in table.envelopes {
            self.unknown_field |= self.skip(at)?;
        }
        Ok(value)
    }

    /// Checks a vector's bound, and that the message holds it, before anything is allocated.
    fn sequence(&mut self, at: usize, most: usize, element_size: usize) -> Decoded<(usize, usize)> {
        require(self.get::<u64>(at + 8)? == PRESENT, "a vector, string or table is absent")?;
        let count: u64 = self.get(at)?;
        require(count <= most as u64, "a vector, string or table is over its bound")?;
        Ok((count as usize, self.claim(count as usize * element_size)?))
    }

    fn contents(&mut self, at: usize) -> Decoded<Contents> {
        require(self.get::<u16>(at + 4)? == 0, "an envelope claims handles")?;
        match (self.get::<u16>(at + 6)?, self.get::<u32>(at)?) {
            (INLINED, _) => Ok(Contents::Inline),
            (0, 0) => Ok(Contents::Nothing),
            (0, size) if size % 8 == 0 => Ok(Contents::Elsewhere(size as usize)),
            _ => Err(Malformed("an envelope has a wrong size or flags")),
        }
    }

    fn envelope<T: Wire>(&mut self, at: usize) -> Decoded<Option<T>> {
        match self.contents(at)? {
            Contents::Nothing => Ok(None),
            Contents::Inline if T::SIZE <= 4 => {
                self.padding(at + T::SIZE..at + 4)?;
                self.get(at).map(Some)
            }
            Contents::Elsewhere(size) if T::SIZE > 4 => {
                let start = self.next;
                let value = self.object()?;
                require(self.next - start == size, "an envelope has a wrong size")?;
                Ok(Some(value))
            }
            _ => Err(Malformed("an envelope's inline flag is wrong")),
        }
    }

    /// Passes over an envelope, and says whether it held anything.
    fn skip(&mut self, at: usize) -> Decoded<bool> {
        match self.contents(at)? {
            Contents::Nothing => Ok(false),
            Contents::Inline => Ok(true),
            Contents::Elsewhere(size) => self.claim(size).map(|_| true),
        }
    }
}

enum Contents {
    Nothing,
    Inline,
    Elsewhere(usize),
}

/// A table's fields that are still to be read.
pub struct Table<'d, 'a> {
    input: &'d mut Decoder<'a>,
    envelopes: std::iter::StepBy<std::ops::Range<usize>>,
}

impl Table<'_, '_> {
    /// The next field, if it is there.
    pub fn optional<T: Wire>(&mut self) -> Decoded<Option<T>> {
        self.envelopes.next().map_or(Ok(None), |at| self.input.envelope(at))
    }

    /// The next field, or its default.
    pub fn field<T: Wire + Default>(&mut self) -> Decoded<T> {
        Ok(self.optional()?.unwrap_or_default())
    }
}

pub fn require(holds: bool, otherwise: &'static str) -> Decoded<()> {
    holds.then_some(()).ok_or(Malformed(otherwise))
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            const SIZE: usize = size_of::<Self>();

            fn encode(&self, out: &mut Encoder, at: usize) {
                out.0[at..at + Self::SIZE].copy_from_slice(&self.to_le_bytes());
            }

            fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
                let bytes = input.bytes[at..].first_chunk().ok_or(Malformed("it is too short"))?;
                Ok(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, i32, f64);

/// The empty struct, which is one zero byte.
impl Wire for () {
    const SIZE: usize = 1;

    fn encode(&self, _: &mut Encoder, _: usize) {}

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.padding(at..at + 1)
    }
}

impl Wire for bool {
    const SIZE: usize = 1;

    fn encode(&self, out: &mut Encoder, at: usize) {
        u8::from(*self).encode(out, at);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        let byte: u8 = input.get(at)?;
        require(byte <= 1, "a bool is neither 0 nor 1")?;
        Ok(byte == 1)
    }
}

/// `box<T>`.
impl<T: Wire> Wire for Option<T> {
    const SIZE: usize = 8;

    fn encode(&self, out: &mut Encoder, at: usize) {
        if let Some(value) = self {
            PRESENT.encode(out, at);
            out.object(value);
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        match input.get(at)? {
            0 => Ok(None),
            PRESENT => input.object().map(Some),
            _ => Err(Malformed("a box is neither present nor absent")),
        }
    }
}

/// `vector<T>:MOST`.
#[derive(PartialEq)]
pub struct Vector<T, const MOST: usize>(pub Vec<T>);

impl<T, const MOST: usize> Default for Vector<T, MOST> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Wire, const MOST: usize> Wire for Vector<T, MOST> {
    const SIZE: usize = 16;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let start = out.sequence(at, self.0.len(), T::SIZE);
        for (index, element) in self.0.iter().enumerate() {
            element.encode(out, start + index * T::SIZE);
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        let (count, start) = input.sequence(at, MOST, T::SIZE)?;
        (0..count).map(|index| input.get(start + index * T::SIZE)).collect::<Decoded<_>>().map(Self)
    }
}

/// As many whole characters of `text` as fit in `most` bytes.
pub fn cut_short(text: &str, most: usize) -> &str {
    (0..=most.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// `string:MOST`. Longer text is cut short.
#[derive(Default, PartialEq)]
pub struct Text<const MOST: usize>(pub String);

impl<const MOST: usize> Wire for Text<MOST> {
    const SIZE: usize = 16;

    fn encode(&self, out: &mut Encoder, at: usize) {
        let text = cut_short(&self.0, MOST).as_bytes();
        let start = out.sequence(at, text.len(), 1);
        out.0[start..start + text.len()].copy_from_slice(text);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        let (size, start) = input.sequence(at, MOST, 1)?;
        let text = std::str::from_utf8(&input.bytes[start..start + size]);
        Ok(Self(text.map_err(|_| Malformed("a string is not UTF-8"))?.to_owned()))
    }
}
