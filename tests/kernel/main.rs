//! The Linux kernel layer, through the library, against known answers.

mod cgroups;
mod identities;
mod launching;
mod limits;
mod pausing;
mod sampling;
mod scopes;
mod upstream;

use perfmon::linux::{parse_events, Setup, Stream};
use perfmon::{Merged, Record};
use perfmon_abi::extended::Scope;
use std::hint::black_box;
use std::sync::{RwLock, RwLockReadGuard};

/// Memory that is mapped, and that faults once for each page when it is touched.
struct FreshPages(Vec<u8>);

impl FreshPages {
    fn new(count: usize) -> Self {
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        // Large enough that the allocator always maps it anew. Its first page holds a header.
        let mut bytes = vec![0; 64 << 20 | ((count + 1) * rustix::param::page_size())];
        bytes.truncate((count + 1) * rustix::param::page_size());
        Self(bytes)
    }

    fn touch(&mut self) {
        for byte in self.0.iter_mut().step_by(rustix::param::page_size()).skip(1) {
            *black_box(byte) = 1;
        }
    }
}

/// Held for writing around a fork, which makes every page of this process fault again.
static FORKS: RwLock<()> = RwLock::new(());

fn no_forks() -> RwLockReadGuard<'static, ()> {
    FORKS.read().unwrap()
}

fn this_thread() -> Scope {
    Scope::Thread(rustix::thread::gettid().as_raw_pid() as u32)
}

fn setup(events: &str, scope: Scope) -> Setup {
    Setup::new(parse_events(&[events]).unwrap(), scope)
}

fn staged(setup: &Setup) -> Stream {
    let mut stream = Stream::new(perfmon_linux::embedded());
    stream.stage(setup).unwrap();
    stream
}

/// Flushes, and shows `see` each record.
fn flush(stream: &mut Stream, mut see: impl FnMut(Record<'_>)) {
    let readers = stream.flush().unwrap().readers().collect::<Result<Vec<_>, _>>().unwrap();
    Merged::new(readers).for_each(|entry| see(entry.unwrap().record));
}

/// Flushes, and adds up the readings of event number `event`.
fn flush_total(stream: &mut Stream, event: usize) -> u64 {
    let (id, mut total) = (stream.events()[event].id(), 0);
    flush(stream, |record| match record {
        Record::Reading(reading) if Some(reading.event) == id => total += reading.value,
        Record::Loss(loss) => panic!("{loss:?}"),
        _ => {}
    });
    total
}
