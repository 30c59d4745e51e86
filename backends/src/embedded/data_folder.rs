//! Creates and opens the data folder: its layout, its stamps and its stores.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::IgnoredAny;
use spillway_domain::install::Stamp;
use spillway_domain::stores::INSTALL;
use spillway_domain::stores::blobs::BLOBS_FORMAT;
use spillway_domain::stores::cache::NoCache;
use spillway_domain::stores::log::{Log, Topic};
use spillway_domain::{StoreError, StoreResult, Stores, to_json};

use super::blobs::FolderBlobs;
use super::files::{make_private, read_if_present, run_blocking};
use super::index::{self, SqliteIndex};
use super::log::SqliteLog;
use super::passes::{self, FINISHED, UNFINISHED};
use super::staging::Staging;
use crate::setup::Setup;
use crate::versioned_json;

/// The version of the folder's layout. Each database also has a format version of its own, as do the blobs.
const FORMAT: u32 = 1;
pub const INDEX: &str = "index";
pub const LOG: &str = "log";
pub const BLOBS: &str = "blobs";
pub const LAKE: &str = "lake";
/// The folders that get a stamp: the data folder itself, and its parts. The lake stamps itself.
const STAMPED: [&str; 3] = ["", LOG, BLOBS];

pub async fn open(folder: &Path) -> StoreResult<Stores> {
    let has_pass = [UNFINISHED, FINISHED].iter().any(|name| folder.join(name).exists());
    if !run_blocking(&folder.join(Stamp::FILE), Path::try_exists).await? && !has_pass {
        return Err(StoreError::refused(format!(
            "there is no install in {}: name its folder with `--data-dir` or its settings with `--config`, or make \
             one with `spillway up`",
            std::path::absolute(folder).as_deref().unwrap_or(folder).display()
        )));
    }
    init(folder, Setup::NewInstall).await
}

pub async fn init(folder: &Path, setup: Setup<'_>) -> StoreResult<Stores> {
    if folder.join(FINISHED).exists() {
        run_blocking(folder, passes::take_place).await?;
    }
    let (unfinished, has_stamp) = (folder.join(UNFINISHED), folder.join(Stamp::FILE).exists());
    if unfinished.is_file() || unfinished.exists() && !has_stamp {
        let cause = format!("the data folder {} is a backup that has not finished", folder.display());
        return Err(StoreError::refused(cause));
    }
    open_parts(folder, setup, |_| folder.join(LOG)).await
}

pub async fn discard_unfinished_backup(folder: &Path) -> StoreResult<()> {
    run_blocking(folder, passes::discard_unfinished).await
}

/// `folder_of` gives the folder that holds a topic's file.
pub async fn open_parts(folder: &Path, setup: Setup<'_>, folder_of: impl Fn(Topic) -> PathBuf) -> StoreResult<Stores> {
    let place = format!("the data folder {}", folder.display());
    if let Some(found) = run_blocking(&folder.join(Stamp::FILE), read_if_present).await? {
        // A newer format is refused before anything is touched. The rest of `Stamp::check` needs the index.
        versioned_json::decode::<IgnoredAny>(&place, Stamp::FILE, &found, FORMAT)?;
        if !run_blocking(&folder.join(INDEX).join(index::FILE), Path::try_exists).await? {
            return Err(StoreError::refused(format!(
                "{place} has no index: if it is a part of a data folder, such as its lake, name the whole; otherwise \
                 restore the index from a backup"
            )));
        }
    }

    for private in [folder, &folder.join(LAKE)] {
        run_blocking(private, make_private).await?;
    }
    let staging = run_blocking(&folder.join("staging"), Staging::create).await?;
    let index = Arc::new(SqliteIndex::open(&folder.join(INDEX)).await?);
    let log = Arc::new(SqliteLog::open(&folder.join(LOG), Topic::OWN.map(folder_of), staging.clone()).await?);
    let install = match INSTALL.get(&*index).await? {
        Some(install) => install,
        None => {
            // The mark is written first, since an install whose log has no mark counts as restored.
            if let Setup::NewInstall = setup {
                log.set_serial_mark(0).await?;
            }
            setup.create_install(&*index).await?
        }
    };
    setup.check(&install)?;
    let blobs = Arc::new(FolderBlobs::open(&folder.join(BLOBS), staging.clone()).await?);
    // Each stamped folder may be restored alone, from any backup.
    for part in STAMPED {
        let stamp = Stamp { format: if part == BLOBS { BLOBS_FORMAT } else { FORMAT }, install: install.id.clone() };
        let (file, stager, text) = (folder.join(part).join(Stamp::FILE), staging.clone(), to_json(&stamp));
        let read_or_stamp = move |file: &Path| match read_if_present(file)? {
            Some(found) => Ok(found),
            None => stager.put_if_absent(file, text.as_bytes()).and_then(|()| std::fs::read(file)),
        };
        let found = run_blocking(&file, read_or_stamp).await?;
        if stamp.check(&format!("the folder {}", folder.join(part).display()), &found)? < stamp.format {
            let staging = staging.clone();
            run_blocking(&file, move |file| staging.replace(file, to_json(&stamp).as_bytes())).await?;
        }
    }
    Ok(Stores { log, blobs, index, cache: Arc::new(NoCache), install })
}
