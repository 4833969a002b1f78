//! Memory objects, and a process's handles to them.

use super::{count_down, ACCESS_DENIED, BAD_HANDLE, INVALID_ARGS, NO_MEMORY};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

const READ: u32 = 0x4;
const WRITE: u32 = 0x8;
const MAP: u32 = 0x20;
/// The rights of a new VMO: those three, the basic ones, its properties' and signalling.
const NEW_RIGHTS: u32 = READ | WRITE | MAP | 0xc003 | 0xc0 | 0x1000;

/// Memory that the kernel writes records to.
pub trait Vmo: Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> usize;
    /// Copies `bytes` to `offset`. They always fit.
    fn write(&self, offset: usize, bytes: &[u8]);
}

/// A VMO on the heap. It is copied on write, so a reader's view never changes under it.
pub struct Memory(Mutex<Arc<Vec<u8>>>);

impl Memory {
    pub fn contents(&self) -> Arc<Vec<u8>> {
        Arc::clone(&self.0.lock().unwrap())
    }
}

impl Vmo for Memory {
    fn size(&self) -> usize {
        self.contents().len()
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        Arc::make_mut(&mut self.0.lock().unwrap())[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

pub type Resolver = Box<dyn Fn(u32) -> Result<Arc<dyn Vmo>, i32> + Send>;

#[derive(Default)]
pub struct Handles {
    open: BTreeMap<u32, (Arc<Memory>, u32)>,
    last_handle: u32,
    created: Vec<Weak<Memory>>,
    /// Takes the place of this table, for real handles.
    pub resolver: Option<Resolver>,
    /// The number of VMOs that can be made before one cannot.
    failure: Option<(usize, i32)>,
}

impl Handles {
    pub fn run_out_of_memory_after(&mut self, vmos: usize) {
        self.failure = Some((vmos, NO_MEMORY));
    }

    pub fn create(&mut self, size: usize) -> Result<u32, i32> {
        if let Some(status) = count_down(&mut self.failure) {
            return Err(status);
        }
        let memory = Arc::new(Memory(Mutex::new(Arc::new(vec![0; size]))));
        self.created.push(Arc::downgrade(&memory));
        Ok(self.insert(memory, NEW_RIGHTS))
    }

    pub fn duplicate(&mut self, handle: u32, rights: u32) -> Result<u32, i32> {
        let memory = self.get(handle, rights).map_err(|_| INVALID_ARGS)?;
        Ok(self.insert(memory, rights))
    }

    pub fn close(&mut self, handle: u32) {
        self.open.remove(&handle);
    }

    pub fn rights(&self, handle: u32) -> u32 {
        self.open[&handle].1
    }

    pub fn map(&self, handle: u32) -> Result<Arc<Memory>, i32> {
        self.get(handle, READ | MAP)
    }

    /// The VMOs that a handle, a mapping or the session keeps alive.
    pub fn live(&self) -> usize {
        self.created.iter().filter(|memory| memory.strong_count() > 0).count()
    }

    pub(super) fn writable(&self, handle: u32) -> Result<Arc<dyn Vmo>, i32> {
        match &self.resolver {
            Some(resolve) => resolve(handle),
            None => Ok(self.get(handle, READ | WRITE | MAP)?),
        }
    }

    fn get(&self, handle: u32, needed: u32) -> Result<Arc<Memory>, i32> {
        let (memory, rights) = self.open.get(&handle).ok_or(BAD_HANDLE)?;
        (rights & needed == needed).then(|| Arc::clone(memory)).ok_or(ACCESS_DENIED)
    }

    fn insert(&mut self, memory: Arc<Memory>, rights: u32) -> u32 {
        self.last_handle += 1;
        self.open.insert(self.last_handle, (memory, rights));
        self.last_handle
    }
}
