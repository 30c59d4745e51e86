//! Reads that the kernel can answer from memory, which take less time than handing them to another thread.

use std::collections::HashMap;
use std::io::IoSliceMut;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::{ReadWriteFlags, preadv2};
use spillway_domain::pack::PackName;

/// Even copying more from the page cache would delay an async thread's other tasks.
const MAX_READ_BYTES: usize = 128 << 10;
const MAX_OPEN_PACKS: u64 = 1024;
/// A file that is put back from a backup takes the place of the open one after this long.
const OPEN_FOR: Duration = Duration::from_secs(1);

/// The packs that were read in the last moment.
pub struct OpenPacks {
    most: usize,
    open: Mutex<(Instant, HashMap<PackName, Arc<OwnedFd>>)>,
}

impl OpenPacks {
    /// They take an eighth of the process's file descriptors at most.
    pub fn new() -> Self {
        let most = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(limit, _)| MAX_OPEN_PACKS.min(limit / 8));
        Self { most: most as usize, open: Mutex::new((Instant::now(), HashMap::new())) }
    }

    pub fn read(&self, pack: PackName, file: impl FnOnce() -> PathBuf, range: &Range<u32>) -> Option<Vec<u8>> {
        let known = self.current(|open| open.get(&pack).cloned());
        let opened = known.or_else(|| {
            let opened = Arc::new(open(file())?);
            self.current(|open| open.extend((open.len() < self.most).then(|| (pack, opened.clone()))));
            Some(opened)
        });
        read(&*opened?, range)
    }

    pub fn close_all(&self) {
        self.open.lock().1.clear();
    }

    fn current<T>(&self, with: impl FnOnce(&mut HashMap<PackName, Arc<OwnedFd>>) -> T) -> T {
        let (since, open) = &mut *self.open.lock();
        if since.elapsed() > OPEN_FOR {
            *since = Instant::now();
            open.clear();
        }
        with(open)
    }
}

/// A whole small file.
pub fn read_file(file: PathBuf) -> Option<Vec<u8>> {
    let opened = open(file)?;
    let size = u32::try_from(fstat(&opened).ok()?.st_size).ok()?;
    read(&opened, &(0..size))
}

fn open(file: PathBuf) -> Option<OwnedFd> {
    openat2(CWD, file, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED).ok()
}

fn read(file: &OwnedFd, range: &Range<u32>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(range.len()).filter(|&size| size <= MAX_READ_BYTES)?];
    let read = preadv2(file, &mut [IoSliceMut::new(&mut bytes)], range.start.into(), ReadWriteFlags::NOWAIT).ok()?;
    (read == bytes.len()).then_some(bytes)
}
