//! Files that appear whole or not at all, and survive a power cut.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, IoSliceMut, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use nix::unistd::syncfs;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::{ReadWriteFlags, preadv2};
use spillway_domain::stores::blobs::Put;
use spillway_domain::{StoreError, StoreResult};
use tempfile::TempPath;

/// How often a write starts over because [`Staging::clear`] took its file.
const STAGING_ATTEMPTS: usize = 5;
/// Even copying more would hold up a thread's other tasks.
const MAX_CACHED_READ_BYTES: usize = 128 << 10;

pub fn unavailable(path: &Path, cause: impl Display) -> StoreError {
    StoreError::unavailable("the data folder", format!("{}: {cause}", path.display()))
}

/// Does blocking work on a path off the async threads, and names the path if it fails.
pub async fn in_folder<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> StoreResult<T> {
    let owned = path.to_owned();
    let done = tokio::task::spawn_blocking(move || work(&owned)).await;
    done.map_err(|error| unavailable(path, error))?.map_err(|error| unavailable(path, error))
}

pub fn read_if_present(file: &Path) -> io::Result<Option<Vec<u8>>> {
    unless_missing(fs::read(file))
}

/// A small file, if the kernel has its name and all of its bytes in memory. It never waits for the disk.
pub fn read_if_cached(file: &Path) -> Option<Vec<u8>> {
    let opened = openat2(CWD, file, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED).ok()?;
    let size = usize::try_from(fstat(&opened).ok()?.st_size).ok().filter(|&size| size <= MAX_CACHED_READ_BYTES)?;
    let mut bytes = vec![0; size];
    let read = preadv2(&opened, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
    (read == size).then_some(bytes)
}

/// Makes a folder for this user alone, since pastes may be private. Its parents are made as usual.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    if let Some(parent) = folder.parent() {
        fs::create_dir_all(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    sync_parent(folder)
}

/// Makes a private folder, or makes private one that is open to every user. One that its owner has opened to a group alone
/// stays so, as does one that is meant for all, like `/tmp`.
pub fn close_to_others(folder: &Path) -> io::Result<()> {
    const OTHERS: u32 = 0o007;
    const STICKY: u32 = 0o1000;
    let Some(found) = unless_missing(fs::metadata(folder))? else { return create_private_folder(folder) };
    let mode = found.permissions().mode();
    if found.is_dir()
        && mode & OTHERS != 0
        && mode & STICKY == 0
        && let Err(error) = fs::set_permissions(folder, Permissions::from_mode(0o700))
    {
        // Such as a volume that root owns. What we make inside it is private all the same.
        tracing::debug!("cannot close {} to other users: {error}", folder.display());
    }
    Ok(())
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The folder where a file is written before it gets its name.
#[derive(Clone)]
pub struct Staging(PathBuf);

impl Staging {
    pub fn create(folder: &Path) -> io::Result<Self> {
        create_private_folder(folder)?;
        Ok(Self(folder.to_owned()))
    }

    pub fn put_if_absent(&self, file: &Path, contents: &[u8]) -> io::Result<Put> {
        let put =
            if file.try_exists()? { Put::AlreadyThere } else { self.stage(contents, |it| link_if_absent(it, file))? };
        // Even if another writer made the file: it may have died before this step.
        sync_parent(file).map(|()| put)
    }

    /// The same for many files, with two syncs in all: one for their contents, and then one for their names.
    pub fn put_all_if_absent(&self, files: &[(PathBuf, Bytes)]) -> io::Result<Vec<Put>> {
        // Opened first, since `syncfs` reports only what has failed since then.
        let file_system = File::open(&self.0)?;
        let mut staged = Vec::new();
        for (file, contents) in files {
            let name = (!file.try_exists()?).then(|| self.new_name()).transpose()?;
            name.iter().try_for_each(|name| File::create_new(name)?.write_all(contents))?;
            staged.push((name, file));
        }
        syncfs(&file_system)?;
        let link = |(name, file): (Option<TempPath>, &PathBuf)| {
            name.map_or(Ok(Put::AlreadyThere), |name| link_if_absent(&name, file))
        };
        let puts = staged.into_iter().map(link).collect::<io::Result<_>>()?;
        syncfs(&file_system)?;
        Ok(puts)
    }

    pub fn replace(&self, file: &Path, contents: &[u8]) -> io::Result<()> {
        self.stage(contents, |staged| fs::rename(staged, file))?;
        sync_parent(file)
    }

    /// Removes every staged file. A stalled writer cannot be told from a dead one, so a live one just starts over.
    pub fn clear(&self) -> io::Result<()> {
        let staged = fs::read_dir(&self.0)?.collect::<io::Result<Vec<_>>>()?;
        staged.iter().try_for_each(|entry| unless_missing(fs::remove_file(entry.path())).map(drop))
    }

    fn stage<T>(&self, contents: &[u8], publish: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let mut attempts = 0;
        loop {
            let staged = self.new_name()?;
            let published = write_synced(&staged, contents).and_then(|()| publish(&staged));
            let removed = unless_missing(staged.close());
            attempts += 1;
            match published {
                Err(error) if error.kind() == ErrorKind::NotFound && attempts < STAGING_ATTEMPTS => {}
                _ => return published.and_then(|outcome| removed.map(|_| outcome)),
            }
        }
    }

    /// The name is removed when it is dropped.
    fn new_name(&self) -> io::Result<TempPath> {
        TempPath::try_from_path(self.0.join(format!("{:032x}", rand::random::<u128>())))
    }
}

/// Unlike a rename, a link never replaces what got there first.
fn link_if_absent(staged: &Path, file: &Path) -> io::Result<Put> {
    match fs::hard_link(staged, file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Put::AlreadyThere),
        other => other.map(|()| Put::Stored),
    }
}

fn write_synced(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(contents)?;
    file.sync_all()
}
