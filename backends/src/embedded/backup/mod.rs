//! Copies a data folder that is in use, so that the copy is as a crash at one moment would have left it.
//!
//! Data moves from the log to the lake and the blobs, and then leaves the log. With trims and erasures held off:
//! 1. the lake goes first, so that none of its offsets lies past the end of the copied log;
//! 2. the `pastes` topic and the index are read as of one moment, since each names what is in the other;
//! 3. the bodies of that index's pastes go last, so that each is in the copied log or stored by then.
//!
//! The log's mark of serial numbers stays behind, so each restore of the copy makes a random jump of its own.

pub mod hold;
mod mirror;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use spillway_domain::install::Stamp;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreError, StoreResult};

use self::hold::Hold;
use super::files::{create_private_folder, in_folder, sync_parent, unavailable};
use super::sqlite::{Replica, while_unwritten};
use super::{BLOBS, INDEX, LAKE, LOG, STAMPED, blobs, index, log};

/// While a folder holds this file, it does not open.
pub const UNFINISHED: &str = "unfinished-backup";
/// Rollups record how far they have read `events`, and a flow's rejects are committed before its rows. So each of
/// these must be at least as new as the tables before it.
const LAST_TABLES: [&str; 2] = ["events", "rejected"];

/// Makes `target`, which is absent or empty, a data folder with all that `source` had acknowledged before the call.
pub async fn backup(source: &Path, target: &Path) -> StoreResult<()> {
    // Refuses a newer format, and a folder that holds no install.
    drop(super::open(source).await?);
    let folders = Folders::new(source, target)?;
    let _hold = Hold::of(&folders.source).await?.take().await?;
    in_folder(&folders.target, begin).await?;
    let outcome = folders.fill().await;
    if outcome.is_err()
        && let Err(error) = in_folder(&folders.target, empty).await
    {
        tracing::warn!("cannot clear away the unfinished backup: {error}");
    }
    outcome
}

#[derive(Clone)]
struct Folders {
    source: PathBuf,
    target: PathBuf,
}

impl Folders {
    fn new(source: &Path, target: &Path) -> StoreResult<Self> {
        let refused = |cause: &str| StoreError::refused(format!("cannot back up into {}: {cause}", target.display()));
        match fs::read_dir(target).map(|mut entries| entries.next()) {
            Ok(Some(_)) => return Err(refused("it is not empty")),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(refused(&error.to_string())),
            _ => {}
        }
        let source = source.canonicalize().map_err(|error| unavailable(source, error))?;
        let target = std::path::absolute(target).map_err(|error| refused(&error.to_string()))?;
        if target.ancestors().find_map(|folder| folder.canonicalize().ok()).is_some_and(|it| it.starts_with(&source)) {
            return Err(refused("it is inside the data folder"));
        }
        create_private_folder(&target).map_err(|error| refused(&error.to_string()))?;
        Ok(Self { source, target })
    }

    async fn fill(&self) -> StoreResult<()> {
        let folders = self.clone();
        let copied = tokio::task::spawn_blocking(move || folders.copy_stores()).await;
        copied.map_err(|error| unavailable(&self.target, error))??;

        in_folder(&self.target, finish).await
    }

    fn copy_stores(&self) -> StoreResult<()> {
        let failed = |error| unavailable(&self.target, error);
        [LOG, INDEX, BLOBS]
            .iter()
            .try_for_each(|name| create_private_folder(&self.target.join(name)))
            .map_err(failed)?;
        for stamp in STAMPED.map(|part| Path::new(part).join(Stamp::FILE)) {
            mirror::file(&self.source.join(&stamp), &self.target.join(&stamp)).map_err(failed)?;
        }
        self.copy_lake().map_err(failed)?;

        let prepare = |file: &Path, layout| Replica::prepare(&self.source.join(file), &self.target.join(file), layout);
        let topic_file = |topic| log::file_in(Path::new(LOG), topic);
        for topic in [Topic::Events, Topic::Logs] {
            let copy = prepare(&topic_file(topic), log::layout(topic))?;
            copy.pin().and_then(|()| copy.finish(&[]))?;
        }
        let pastes = prepare(&topic_file(Topic::Pastes), log::layout(Topic::Pastes))?;
        let index = prepare(&Path::new(INDEX).join(index::FILE), index::LAYOUT)?;
        let pin_both = || pastes.pin().and_then(|()| index.pin());
        while_unwritten(&self.source.join(topic_file(Topic::Pastes)), log::layout(Topic::Pastes), pin_both)?;
        pastes.finish(&[])?;
        index.finish(&[index::SALTS])?;

        let (from, to) = (self.source.join(BLOBS), self.target.join(BLOBS));
        blobs::create_folders(&to).map_err(failed)?;
        index.for_each(index::EVERY_KEY, |key| {
            let key = key.parse().map_err(|error| unavailable(&self.source, error))?;
            mirror::file(&blobs::file_in(&from, key), &blobs::file_in(&to, key)).map_err(failed)
        })
    }

    fn copy_lake(&self) -> io::Result<()> {
        let (from, to) = (self.source.join(LAKE), self.target.join(LAKE));
        if !from.try_exists()? {
            return Ok(());
        }
        create_private_folder(&to)?;
        let mut names = fs::read_dir(&from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| !LAST_TABLES.iter().any(|last| name == last));
        // The lake's record of its rewrites starts with `_`, and must be no newer than the tables.
        names.sort();
        names.extend(LAST_TABLES.map(Into::into));
        names.iter().try_for_each(|name| mirror::tree(&from, &to, Path::new(name)))
    }
}

fn begin(target: &Path) -> io::Result<()> {
    File::create_new(target.join(UNFINISHED))?;
    sync_parent(&target.join(UNFINISHED))
}

fn finish(target: &Path) -> io::Result<()> {
    sync_tree(target)?;
    fs::remove_file(target.join(UNFINISHED))?;
    sync_parent(&target.join(UNFINISHED))
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

/// The folder itself stays, since it may be a mount point. Its mark goes last.
fn empty(target: &Path) -> io::Result<()> {
    for entry in fs::read_dir(target)? {
        match entry?.path() {
            path if path.is_dir() => fs::remove_dir_all(path)?,
            path if path.ends_with(UNFINISHED) => {}
            path => fs::remove_file(path)?,
        }
    }
    fs::remove_file(target.join(UNFINISHED))
}
