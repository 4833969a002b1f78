//! Where things are in an ELF file, by its sections and by its program headers.

use super::input::filled;
use super::{Bytes, Input, Segment};
use crate::cache::Cache;
use crate::model::build_id_to_hex;
use crate::unwind::Arch;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{elf, Architecture, CompressedFileRange, CompressionFormat, Endianness};
use object::{Object, ObjectSection, ReadCache};
use std::io::{BufRead, BufReader, Read};
use std::rc::Rc;

/// Deflate cannot shrink anything further, so a larger claim is damage.
const MAX_COMPRESSION_RATIO: u64 = 1032;
/// A smaller section is inflated about as soon as it is found in the cache.
const MIN_CACHED_BYTES: u64 = 32 << 10;

/// A file as `object` has parsed it. Only headers and symbol tables should be read through this:
/// its cache keeps a copy of whatever is.
pub(super) type Parsed<'a, Header> = ElfFile<'a, Header, &'a ReadCache<Input>>;

/// Evaluates `$body`, an `Option`, with `$elf` as the [`Parsed`] form of `$cache`, of either class.
macro_rules! with_parsed {
    ($cache:expr, |$elf:ident| $body:expr) => {{
        use object::elf::{FileHeader32, FileHeader64};
        use $crate::elf::layout::Parsed;
        let cache: &object::ReadCache<_> = &$cache;
        let result = match Parsed::<FileHeader64<object::Endianness>>::parse(cache) {
            Ok($elf) => $body,
            Err(_) => match Parsed::<FileHeader32<object::Endianness>>::parse(cache) {
                Ok($elf) => $body,
                Err(_) => None,
            },
        };
        result
    }};
}
pub(super) use with_parsed;

pub(super) struct Section {
    name: Vec<u8>,
    pub address: u64,
    range: CompressedFileRange,
}

impl Section {
    /// Uncompressed.
    pub fn size(&self) -> u64 {
        self.range.uncompressed_size
    }

    #[cfg(feature = "fuzzing")]
    pub fn offsets(&self) -> std::ops::Range<u64> {
        self.range.offset..self.range.offset.saturating_add(self.range.compressed_size)
    }
}

pub(super) struct Layout {
    pub input: Input,
    /// What parsing has read, which includes the symbol tables. Each further parse shares it.
    pub tables: Rc<ReadCache<Input>>,
    /// `None` if its code cannot be unwound.
    pub arch: Option<Arch>,
    pub address_size: u8,
    pub entry: u64,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    /// The name and checksum in `.gnu_debuglink`.
    pub debug_link: Option<(Vec<u8>, u32)>,
    /// The name and build id in `.gnu_debugaltlink`.
    pub supplement_link: Option<(Vec<u8>, Vec<u8>)>,
    pub segments: Vec<Segment>,
    /// The executable segments. A debug file lacks their bytes, so there an offset is a link address.
    pub code: Vec<Segment>,
    pub lacks_code: bool,
    /// What `PT_GNU_EH_FRAME` and `PT_GNU_SFRAME` point to.
    pub eh_frame_hdr: Option<Segment>,
    pub sframe: Option<Segment>,
    sections: Vec<Section>,
}

impl Layout {
    pub fn read(input: Input) -> Option<Self> {
        let tables = Rc::new(ReadCache::new(input.clone()));
        with_parsed!(tables, |elf| Some(Self::of(&elf, input.clone(), tables.clone())))
    }

    /// Frees [`tables`](Self::tables), once nothing more will be parsed.
    pub fn without_tables(self) -> Self {
        Self { tables: Rc::new(ReadCache::new(self.input.clone())), ..self }
    }

    fn of<Header: FileHeader<Endian = Endianness>>(
        elf: &Parsed<'_, Header>,
        input: Input,
        tables: Rc<ReadCache<Input>>,
    ) -> Self {
        let endian = elf.endian();
        let segments = |kind| {
            let headers = elf.elf_program_headers().iter();
            headers.filter(move |header| header.p_type(endian) == kind).map(move |header| {
                let (offset, size) = header.file_range(endian);
                let address = header.p_vaddr(endian).into();
                Segment { offsets: offset..offset.saturating_add(size), address }
            })
        };
        let sections = elf.sections().filter_map(|section| {
            let range = section.compressed_file_range().ok().filter(|it| it.compressed_size > 0)?;
            let name = section.name_bytes().ok()?;
            // Old linkers renamed the sections that they compressed.
            let name =
                name.strip_prefix(b".zdebug").map_or(name.into(), |it| [b".debug", it].concat());
            Some(Section { name, address: section.address(), range })
        });
        let executable = || {
            let headers = elf.elf_program_headers().iter();
            headers.filter(|it| {
                it.p_type(endian) == elf::PT_LOAD && it.p_flags(endian) & elf::PF_X == elf::PF_X
            })
        };
        let lacks_code =
            elf.section_by_name(".text").is_some_and(|text| text.file_range().is_none());
        let code = executable().map(|header| {
            let address = header.p_vaddr(endian).into();
            let (offset, size) = match lacks_code {
                true => (address, header.p_memsz(endian).into()),
                false => header.file_range(endian),
            };
            Segment { offsets: offset..offset.saturating_add(size), address }
        });
        let supplement_link = elf.gnu_debugaltlink().ok().flatten();
        Self {
            input,
            tables,
            arch: match elf.architecture() {
                Architecture::X86_64 => Some(Arch::X86_64),
                Architecture::Aarch64 => Some(Arch::Arm64),
                _ => None,
            },
            address_size: if elf.is_64() { 8 } else { 4 },
            entry: elf.entry(),
            build_id: elf.build_id().ok().flatten().unwrap_or_default().into(),
            debug_link: elf.gnu_debuglink().ok().flatten().map(|(name, sum)| (name.into(), sum)),
            supplement_link: supplement_link.map(|(name, id)| (name.into(), id.into())),
            segments: segments(elf::PT_LOAD).collect(),
            code: code.collect(),
            lacks_code,
            eh_frame_hdr: segments(elf::PT_GNU_EH_FRAME).next(),
            sframe: segments(elf::PT_GNU_SFRAME).next(),
            sections: sections.collect(),
        }
    }

    /// Lets a debug file name the offsets of [`code`](Self::code). Any other file is unchanged.
    pub fn in_place_of_program(mut self) -> Self {
        if self.lacks_code {
            self.segments.clone_from(&self.code);
        }
        self
    }

    /// The section of this name, if it has contents.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// The uncompressed contents of `section`.
    pub fn load(&self, section: &Section) -> Option<Bytes> {
        if let Some(bytes) = self.cached(section).and_then(|input| input.load()) {
            return Some(bytes);
        }
        let bytes = self.inflate(section)?;
        if let Some((cache, name)) = self.place_in_cache(section) {
            cache.put(&name, bytes.bytes());
        }
        Some(bytes)
    }

    /// The same as a file, if `section` is compressed and an earlier run has inflated it.
    pub fn cached(&self, section: &Section) -> Option<Input> {
        let (cache, name) = self.place_in_cache(section)?;
        let (file, length) = cache.get(&name).filter(|&(_, length)| length == section.size())?;
        Input::from(file).part(0, length)
    }

    fn place_in_cache(&self, section: &Section) -> Option<(Cache, String)> {
        let CompressedFileRange { format, offset, compressed_size, .. } = section.range;
        if format == CompressionFormat::None || section.size() < MIN_CACHED_BYTES {
            return None;
        }
        // A build id is only what the file claims.
        let place = self.input.part(offset, compressed_size)?.identity()?;
        let build_id = build_id_to_hex(&self.build_id);
        Some((Cache::open()?, format!("section-{build_id}-{place}")))
    }

    fn inflate(&self, section: &Section) -> Option<Bytes> {
        let CompressedFileRange { format, offset, compressed_size, uncompressed_size } =
            section.range;
        let stored = self.input.part(offset, compressed_size)?;
        if uncompressed_size / MAX_COMPRESSION_RATIO > compressed_size {
            return None;
        }
        filled(uncompressed_size, |mut room| match format {
            CompressionFormat::None => stored.read_exact_at(room, 0),
            CompressionFormat::Zlib => flate2::read::ZlibDecoder::new(stored).read_exact(room).ok(),
            // A linker that compresses in parallel writes several frames.
            CompressionFormat::Zstandard => {
                let mut stored = BufReader::new(stored);
                while !room.is_empty() && !stored.fill_buf().ok()?.is_empty() {
                    let mut frame = ruzstd::decoding::StreamingDecoder::new(&mut stored).ok()?;
                    std::io::copy(&mut frame, &mut room).ok()?;
                }
                room.is_empty().then_some(())
            }
            _ => None,
        })
    }

    /// The address and contents of the section of this name or, failing that, of `segment`.
    pub fn table(&self, name: &str, segment: Option<&Segment>) -> Option<(u64, Bytes)> {
        if let Some(section) = self.section(name) {
            return Some((section.address, self.load(section)?));
        }
        let Segment { offsets, address } = segment?;
        Some((*address, self.input.part(offsets.start, offsets.end - offsets.start)?.load()?))
    }

    /// The bytes from the link address `address` to the end of its segment.
    pub fn at(&self, address: u64) -> Option<Input> {
        self.segments.iter().find_map(|Segment { offsets, address: start }| {
            let segment = self.input.part(offsets.start, offsets.end - offsets.start)?;
            let skipped =
                address.checked_sub(*start).filter(|&it| it < offsets.end - offsets.start);
            segment.tail(skipped?)
        })
    }
}
