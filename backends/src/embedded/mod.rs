//! The embedded profile: everything in one data folder, which several processes may share.

mod backup;
mod blobs;
mod files;
mod index;
mod log;
mod porter;
mod sqlite;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use spillway_domain::install::{Install, Stamp};
use spillway_domain::stores::INSTALL;
use spillway_domain::stores::cache::NoCache;
use spillway_domain::stores::log::Log;
use spillway_domain::{StoreError, StoreResult, Stores, check_format, to_json};

pub use self::backup::backup;
use self::backup::hold::Hold;
use self::blobs::FolderBlobs;
use self::files::{Staging, close_to_others, in_folder, read_if_present};
use self::index::SqliteIndex;
use self::log::SqliteLog;

/// The version of the folder's layout. Each database has its own besides.
const FORMAT: u32 = 1;
const INDEX: &str = "index";
const LOG: &str = "log";
const BLOBS: &str = "blobs";
const LAKE: &str = "lake";
/// The folder itself, and its parts. The lake stamps itself.
const STAMPED: [&str; 3] = ["", LOG, BLOBS];

pub async fn open(folder: &Path) -> StoreResult<Stores> {
    if !in_folder(&folder.join(Stamp::FILE), Path::try_exists).await? && !folder.join(backup::UNFINISHED).exists() {
        return Err(StoreError::refused(format!(
            "there is no install in {}: name its folder with `--data-dir` or its settings with `--config`, or make \
             one with `spillway up`",
            std::path::absolute(folder).as_deref().unwrap_or(folder).display()
        )));
    }
    init(folder).await
}

pub async fn init(folder: &Path) -> StoreResult<Stores> {
    let place = format!("the data folder {}", folder.display());
    if folder.join(backup::UNFINISHED).exists() {
        return Err(StoreError::refused(format!("{place} is a backup that has not finished")));
    }
    if let Some(found) = in_folder(&folder.join(Stamp::FILE), read_if_present).await? {
        refuse_newer(&place, &found)?;
        if !in_folder(&folder.join(INDEX).join(index::FILE), Path::try_exists).await? {
            return Err(StoreError::refused(format!(
                "{place} has no index: if it is a part of a data folder, such as its lake, name the whole; otherwise \
                 restore the index from a backup"
            )));
        }
    }

    for private in [folder, &folder.join(LAKE)] {
        in_folder(private, close_to_others).await?;
    }
    let staging = in_folder(&folder.join("staging"), Staging::create).await?;
    let index = Arc::new(SqliteIndex::open(&folder.join(INDEX)).await?);
    let hold = Hold::of(folder).await?;
    let log = Arc::new(SqliteLog::open(&folder.join(LOG), staging.clone(), hold.clone()).await?);
    let install = match INSTALL.get(&*index).await? {
        Some(install) => install,
        None => {
            // First, since an install whose log has no mark counts as restored.
            log.set_serial_mark(0).await?;
            INSTALL.get_or_create(&*index, Install::random(), None).await?
        }
    };
    let blobs = Arc::new(FolderBlobs::open(&folder.join(BLOBS), staging.clone(), hold).await?);
    // Each of these may be put back alone, from any backup.
    let stamp = Stamp { format: FORMAT, install: install.id.clone() };
    for part in STAMPED {
        let (file, staging, text) = (folder.join(part).join(Stamp::FILE), staging.clone(), to_json(&stamp));
        let read_or_stamp = move |file: &Path| match read_if_present(file)? {
            Some(found) => Ok(found),
            None => staging.put_if_absent(file, text.as_bytes()).and_then(|_| std::fs::read(file)),
        };
        stamp.check(&format!("the folder {}", folder.join(part).display()), &in_folder(&file, read_or_stamp).await?)?;
    }
    Ok(Stores { log, blobs, index, cache: Arc::new(NoCache), install })
}

/// The half of [`Stamp::check`] that needs no index, and so can come before anything is touched.
fn refuse_newer(place: &str, stamp: &[u8]) -> StoreResult<()> {
    #[derive(Deserialize)]
    struct Found {
        format: u32,
    }
    let found: Found = serde_json::from_slice(stamp)
        .map_err(|error| StoreError::refused(format!("{place} has an unreadable {}: {error}", Stamp::FILE)))?;
    check_format(place, found.format, FORMAT)
}
