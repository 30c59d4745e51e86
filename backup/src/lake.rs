//! Copies the lake's files while writers commit, compact and vacuum.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt};
use spillway_analytics::forget::REWRITES_FILE;
use spillway_analytics::lake::{CheckDepth, LAST_CHECKPOINT, LOG_FOLDER, check_table, is_draft};
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::{Cause, StoreError};
use tokio::io::AsyncWriteExt;

use crate::leftovers::Leftovers;
use crate::side::Sides;

/// Rollups record how far they have read `events`, and a flow's rejects are committed before its rows. So each of
/// these tables must be at least as new as the tables copied before it.
const LAST_TABLES: [&str; 2] = ["events", "rejected"];
/// Each round copies only what changed during the last, so the rounds get short.
const MAX_ROUNDS: usize = 50;
const FILES_AT_ONCE: usize = 4;
/// A larger file is written in parts of this size, one at a time.
const PART_BYTES: usize = 8 << 20;
/// Goes before a file's path in the manifest.
const PREFIX: &str = "lake/";

pub async fn copy(sides: &Sides<'_>) -> LakeResult<()> {
    sides.target.lake.stamp_if_empty().await?;
    let (from, to) = (sides.source.lake.files().await?, sides.target.lake.files_to_write().await?);
    let mut names = BTreeSet::new();
    for files in [&from, &to] {
        let folders = files.list_with_delimiter(None).await?.common_prefixes;
        names.extend(folders.iter().filter_map(|folder| folder.filename().map(str::to_owned)));
    }
    let lake = LakeCopy { sides, from, to };
    // The record of the lake's rewrites must be no newer than the tables.
    lake.copy_by_name(&REWRITES_FILE.into()).await?;
    for name in names.iter().map(String::as_str).filter(|name| !LAST_TABLES.contains(name)).chain(LAST_TABLES) {
        lake.copy_folder(name).await?;
    }
    lake.find_missing()
}

struct LakeCopy<'a> {
    sides: &'a Sides<'a>,
    from: Arc<dyn ObjectStore>,
    to: Arc<dyn ObjectStore>,
}

impl LakeCopy<'_> {
    /// Goes on until the copy is a sound table, or the source has stood still.
    async fn copy_folder(&self, name: &str) -> LakeResult<()> {
        let table = name.parse::<TableName>().ok();
        if self.sides.is_backing_up()
            && table.as_ref().is_some_and(TableName::is_built_in)
            && last_commit(&*self.to, name).await? > last_commit(&*self.from, name).await?
        {
            self.sides.faults.add(format!("the table `{name}` has gone back in time since the earlier backup"));
            return Ok(());
        }
        for _ in 0..MAX_ROUNDS {
            let has_changed = self.round(&name.into()).await?;
            let damage = OptionFuture::from(table.as_ref().map(|table| self.damage_of(table))).await.transpose()?;
            if !has_changed || damage.as_ref().is_some_and(Vec::is_empty) {
                damage.into_iter().flatten().for_each(|fault| self.sides.faults.add(fault));
                return Ok(());
            }
        }
        Err(StoreError::unavailable("the lake", format!("`{name}` changes too often to be copied: try again")).into())
    }

    async fn damage_of(&self, table: &TableName) -> LakeResult<Vec<String>> {
        match check_table(&self.sides.backup.lake, table, CheckDepth::Sizes, None).await {
            Err(LakeError::Damaged(fault)) => Ok(vec![fault.to_string()]),
            damage => Ok(damage?.lines().collect()),
        }
    }

    /// A table's newest checkpoint is named first, then its commits are listed, and then its data. Each of them was
    /// written before the one that names it. Returns whether anything differed.
    async fn round(&self, folder: &Path) -> LakeResult<bool> {
        let log = folder.clone().join(LOG_FOLDER);
        let last_checkpoint = log.clone().join(LAST_CHECKPOINT);
        self.copy_by_name(&last_checkpoint).await?;
        let (mut leftovers, mut held) = (Leftovers::new()?, self.to.list(Some(folder)));
        while let Some(file) = held.try_next().await? {
            leftovers.add(file.location.as_ref(), file.size)?;
        }
        leftovers.take(last_checkpoint.as_ref())?;

        let (leftovers, has_changed) = (RefCell::new(leftovers), Cell::new(false));
        let copy_if_changed = async |file: ObjectMeta, is_listing_log: bool| {
            let path = &file.location;
            if is_draft(path) || *path == last_checkpoint || path.prefix_matches(&log) != is_listing_log {
                return Ok(());
            }
            let (size, tag) = (leftovers.borrow_mut().take(path.as_ref())?, tag_of(&file));
            let is_changed = size != Some(file.size) || self.sides.manifest.tag(name_of(path))?.as_ref() != Some(&tag);
            if is_changed {
                has_changed.set(self.copy_file(path, &tag, file.size == 0).await? || has_changed.get());
            }
            self.sides.progress.advance(1, is_changed.into());
            LakeResult::Ok(())
        };
        for (prefix, is_log) in [(&log, true), (folder, false)] {
            let files = self.from.list(Some(prefix)).err_into();
            files.try_for_each_concurrent(FILES_AT_ONCE, |file| copy_if_changed(file, is_log)).await?;
        }

        let mut leftovers = leftovers.into_inner();
        while let Some(gone) = leftovers.pop()? {
            has_changed.set(true);
            self.delete(&Path::parse(gone).map_err(Error::from)?).await?;
        }
        Ok(has_changed.get())
    }

    /// For a small file that is often replaced.
    async fn copy_by_name(&self, path: &Path) -> LakeResult<()> {
        self.copy_file(path, "", false).await.map(drop)
    }

    /// Says whether the target has changed.
    async fn copy_file(&self, path: &Path, tag: &str, is_empty: bool) -> LakeResult<bool> {
        // The folder's store refuses to read an empty commit, which is damage for the check to name.
        let mut pieces = match is_empty {
            true => futures::stream::empty().boxed(),
            false => match self.from.get(path).await {
                Err(Error::NotFound { .. }) => return self.delete(path).await.map(|()| true),
                found => found?.into_stream(),
            },
        };
        let mut copy = BufWriter::with_capacity(self.to.clone(), path.clone(), PART_BYTES).with_max_concurrency(1);
        let mut hasher = blake3::Hasher::new();
        while let Some(piece) = pieces.try_next().await? {
            hasher.update(&piece);
            copy.put(piece).await?;
        }
        let recorded = self.sides.checksums.map(|it| it.checksum(name_of(path))).transpose()?.flatten();
        if recorded.is_some_and(|recorded| recorded != hasher.finalize()) {
            copy.abort().await?;
            return Err(LakeError::damaged(format!(
                "the backup's lake/{path} does not match its checksum: put back a sound copy of it, or delete it to \
                 restore without it"
            )));
        }
        let earlier = self.sides.manifest.checksum(name_of(path))?;
        if self.sides.is_backing_up() && is_data_file(path) && earlier.is_some_and(|it| it != hasher.finalize()) {
            copy.abort().await?;
            self.sides.faults.add(format!("{path} has changed since the earlier backup, as no data file should"));
            return Ok(false);
        }
        self.sides.manifest.forget(name_of(path))?;
        copy.shutdown().await.map_err(|error| StoreError::unavailable("the lake", Cause::within(path, error)))?;
        Failpoint::BackupFileCopied.reach();
        self.sides.manifest.record(name_of(path), tag, hasher.finalize())?;
        Ok(true)
    }

    async fn delete(&self, path: &Path) -> LakeResult<()> {
        self.sides.manifest.forget(name_of(path))?;
        match self.to.delete(path).await {
            Err(Error::NotFound { .. }) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Finds the losses that no table's check can, such as a newest commit or a snapshot's file.
    fn find_missing(&self) -> LakeResult<()> {
        let (Some(checksums), mut after) = (self.sides.checksums, String::new()) else { return Ok(()) };
        loop {
            let mut names = checksums.names(PREFIX, &after)?;
            for name in &names {
                if self.sides.manifest.tag(name)?.is_none() {
                    self.sides.faults.add(format!("the backup has lost {name}"));
                }
            }
            let Some(last) = names.pop() else { return Ok(()) };
            after = last;
        }
    }
}

/// Its name, which sorts as its version does.
async fn last_commit(files: &dyn ObjectStore, table: &str) -> LakeResult<Option<Path>> {
    let commits = files.list(Some(&Path::from(table).join(LOG_FOLDER))).map_ok(|file| file.location);
    let later =
        async |last: Option<Path>, path: Path| Ok(last.max(Some(path).filter(|it| it.extension() == Some("json"))));
    Ok(commits.try_fold(None, later).await?)
}

/// A snapshot's files are rewritten to forget a user, and a checkpoint by a repair.
fn is_data_file(path: &Path) -> bool {
    let is_in_table = path.parts().next().is_some_and(|folder| folder.as_ref().parse::<TableName>().is_ok());
    is_in_table && path.extension() == Some("parquet") && path.parts().all(|part| part.as_ref() != LOG_FOLDER)
}

fn name_of(path: &Path) -> String {
    format!("{PREFIX}{path}")
}

fn tag_of(ObjectMeta { e_tag, last_modified, size, .. }: &ObjectMeta) -> String {
    e_tag.clone().unwrap_or_else(|| format!("{last_modified} {size}"))
}
