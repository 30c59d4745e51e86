//! File system calls that the embedded stores share, and the error that they give.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use spillway_domain::{Cause, StoreError, StoreResult};

pub fn unavailable(path: &Path, cause: impl Into<Cause>) -> StoreError {
    StoreError::unavailable("the data folder", Cause::within(path.display(), cause))
}

/// Does blocking work on a path off the async threads, and names the path if it fails.
pub async fn run_blocking<T: Send + 'static, E: Into<Cause> + Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T, E> + Send + 'static,
) -> StoreResult<T> {
    let owned = path.to_owned();
    let done = tokio::task::spawn_blocking(move || work(&owned)).await;
    done.map_err(|error| unavailable(path, error))?.map_err(|error| unavailable(path, error))
}

pub fn read_if_present(file: &Path) -> io::Result<Option<Vec<u8>>> {
    unless_missing(fs::read(file))
}

/// As much of the range as the file has.
pub fn read_range(file: &Path, range: &Range<u32>) -> io::Result<Option<Vec<u8>>> {
    let Some(mut opened) = unless_missing(File::open(file))? else { return Ok(None) };
    let available = opened.metadata()?.len().saturating_sub(opened.seek(SeekFrom::Start(range.start.into()))?);
    let mut bytes = Vec::with_capacity(range.len().min(available as usize));
    opened.take(range.len() as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Makes a folder for this user alone, since pastes may be private. Its parents are made as usual.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    if let Some(parent) = folder.parent() {
        fs::create_dir_all(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    sync_parent(folder)
}

/// Creates a private folder, or takes other users' permissions from an existing one. A folder that is shared with a
/// group alone stays so, as does a sticky folder like `/tmp`.
pub fn make_private(folder: &Path) -> io::Result<()> {
    const OTHERS: u32 = 0o007;
    const STICKY: u32 = 0o1000;
    let Some(found) = unless_missing(fs::metadata(folder))? else { return create_private_folder(folder) };
    let mode = found.permissions().mode();
    if found.is_dir()
        && mode & OTHERS != 0
        && mode & STICKY == 0
        && let Err(error) = fs::set_permissions(folder, Permissions::from_mode(0o700))
    {
        // This fails on a volume that root owns, for example. What we create inside it is still private.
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
