//! What a run of a spec saves: a `.cpsession` file, a buffer file for each iteration and CPU, and
//! the details that neither can hold.

mod details;
mod result_file;

pub use details::{CapturedEvent, Details};
pub use result_file::ResultFile;

use crate::read::Ticking;
use crate::{FileError, ReadError, Reader};
use perfmon_abi::buffer::Header;
use perfmon_abi::protocol::{MAX_BUFFER_PAGES, PAGE_SIZE};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use zerocopy::FromBytes;

/// A saved run. Its other files are beside the `.cpsession`, wherever they were written.
#[derive(Clone, Debug)]
pub struct Capture {
    result: ResultFile,
    /// The recorded prefix, moved to the result file's directory.
    prefix: PathBuf,
    /// From the details, if there are any that can be read.
    ticking: OnceLock<Option<Ticking>>,
}

impl Capture {
    /// Reads the `.cpsession` file at `path`. The other files are read when they are asked for.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let result = (crate::json::read(path).and_then(|bytes| ResultFile::parse(&bytes)))
            .map_err(|error| error.in_file(path))?;
        let name = result.output_path_prefix.rsplit('/').next().unwrap_or_default();
        let prefix = path.parent().unwrap_or(path).join(name);
        Ok(Self { result, prefix, ticking: OnceLock::new() })
    }

    /// What the `.cpsession` file says.
    pub fn result(&self) -> &ResultFile {
        &self.result
    }

    /// How the paths of its other files begin.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// The events and rates. Upstream's tool saves none, and a file that an earlier run left under
    /// the same prefix does not count.
    pub fn details(&self) -> Result<Option<Details>, FileError> {
        let path = details_path(&self.prefix);
        if !path.exists() {
            return Ok(None);
        }
        let details = (crate::json::read(&path).and_then(|bytes| Details::parse(&bytes)))
            .map_err(|error| error.in_file(&path))?;
        let first = self.unchecked_buffer(0, 0)?;
        Ok((details.first_ticks == Details::first_ticks(first.reader()?)).then_some(details))
    }

    /// Reads the buffer of `cpu` in `iteration`. Both count from 0.
    pub fn buffer(&self, iteration: u32, cpu: u32) -> Result<BufferFile, FileError> {
        let ticking = self.ticking.get_or_init(|| Some(self.details().ok()??.ticking()));
        Ok(BufferFile { ticking: ticking.clone(), ..self.unchecked_buffer(iteration, cpu)? })
    }

    fn unchecked_buffer(&self, iteration: u32, cpu: u32) -> Result<BufferFile, FileError> {
        let path = buffer_path(&self.prefix, iteration, cpu);
        let bytes = read_buffer(&path).map_err(|error| {
            let missing = error.kind() == io::ErrorKind::NotFound;
            let mut error = FileError::unreadable(error).in_file(&path);
            if missing {
                error.message += "; put every buffer file beside the .cpsession";
            }
            error
        })?;
        Ok(BufferFile { path, cpu, bytes, ticking: None })
    }
}

/// One CPU's saved buffer.
#[derive(Clone, Debug)]
pub struct BufferFile {
    path: PathBuf,
    cpu: u32,
    bytes: Vec<u8>,
    ticking: Option<Ticking>,
}

impl BufferFile {
    /// Its records.
    pub fn reader(&self) -> Result<Reader<'_>, FileError> {
        let reader = Reader::new(self.cpu, &self.bytes).map_err(|damage| self.error(damage))?;
        Ok(self.ticking.iter().fold(reader, Reader::checking))
    }

    /// `damage` that its reader met, as an error that names the file.
    pub fn error(&self, damage: ReadError) -> FileError {
        FileError::new(damage).in_file(&self.path)
    }
}

/// Reads no further than the header says, so that a file of the wrong kind is refused at once.
fn read_buffer(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    (&file).take(Header::SIZE as u64).read_to_end(&mut bytes)?;
    let end = Header::read_from_bytes(&bytes).map_or(0, |header| header.capture_end.get());
    let size = end.min(file.metadata()?.len());
    if size > u64::from(MAX_BUFFER_PAGES) * PAGE_SIZE as u64 {
        return Err(io::Error::other("it is larger than a buffer can be, which is 256 MiB"));
    }
    let rest = size.saturating_sub(Header::SIZE as u64);
    bytes.try_reserve_exact(rest as usize)?;
    file.take(rest).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn buffer_path(prefix: &Path, iteration: u32, cpu: u32) -> PathBuf {
    with_suffix(prefix, &format!(".{iteration}.{cpu}.cpuperf"))
}

pub(crate) fn details_path(prefix: &Path) -> PathBuf {
    with_suffix(prefix, ".events.json")
}

fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
