//! Rewrites the files of a table that hold a forgotten user's name, while flows and compaction go on.

use std::collections::HashSet;

use deltalake::DeltaTable;
use deltalake::kernel::{Action, Add};
use deltalake::protocol::DeltaOperation;
use deltalake::writer::DeltaWriter;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::runtime::failpoint::Failpoint;

use super::{Aliases, Mask, ParquetFile, TableKind, history};
use crate::delta::{DataFile, buffer_rows, commit_unless_conflict, discard, move_fence, of_table, stored_files};
use crate::{Lake, LakeError, LakeResult, TableName, storage};

/// Each round after the first reads only what was committed during the round before.
const MAX_ROUNDS: usize = 20;
const FILES_READ_AT_ONCE: usize = 8;
const FILES_A_COMMIT: usize = 16;

/// Afterwards no table, nor its history, has a row that the mask would change. A table that fails stops no other.
pub fn mask_tables<'a>(lake: &'a Lake, mask: &'a Mask) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        lake.storage_to_write().await?;
        let (mut tables, mut outcome) = (Vec::new(), Ok(()));
        for name in lake.table_names().await? {
            let found = async {
                match lake.load(&name).await? {
                    Some(table) => tables.push((name.clone(), TableKind::of_table(&name, &table)?, table)),
                    None => delete_uncommitted(lake, &name, mask).await?,
                }
                LakeResult::Ok(())
            };
            outcome = outcome.and(found.await.map_err(|error| error.in_upkeep_of(&name)));
        }
        // Lookups first, since flows copy from them.
        tables.sort_by_key(|(_, kind, _)| !matches!(kind, TableKind::Lookup));
        for (name, kind, table) in tables {
            outcome = outcome
                .and(Rewrite { table, mask, kind: &kind }.run().await.map_err(|error| error.in_upkeep_of(&name)));
        }
        outcome
    })
}

/// Cleans a folder that has no table, where a killed first import or drop may have left files.
async fn delete_uncommitted(lake: &Lake, name: &TableName, mask: &Mask) -> LakeResult<()> {
    let folder = lake.unloaded(name).await?;
    let kind = TableKind::Records(Aliases::default());
    for file in stored_files(&folder).await? {
        if history::is_named(&folder, &file, mask, &kind).await? && lake.load(name).await?.is_none() {
            storage::delete(folder.object_store().as_ref(), vec![file.location]).await?;
        }
    }
    Ok(())
}

struct Rewrite<'a> {
    table: DeltaTable,
    mask: &'a Mask,
    kind: &'a TableKind,
}

impl Rewrite<'_> {
    async fn run(mut self) -> LakeResult<()> {
        // A lookup may have had other columns before it was last replaced.
        if !matches!(self.kind, TableKind::Lookup) {
            let columns = of_table(&self.table)?;
            if !columns.fields().iter().any(|field| self.mask.looks_for_names_in(field.name(), self.kind)) {
                return Ok(());
            }
            // From here on, flows commit only what they have masked.
            move_fence(&mut self.table, None, Vec::new(), Vec::new()).await?;
        }
        let was_named = self.until_clean().await?;
        Failpoint::ForgetRewritten.reach();
        if was_named || history::names_anyone(&self.table, self.mask, self.kind).await? {
            history::cut(&self.table).await?;
        }
        Ok(())
    }

    /// Rewrites until the loaded version holds no forgotten name. Returns whether an earlier version held one.
    async fn until_clean(&mut self) -> LakeResult<bool> {
        let mut clean = HashSet::new();
        for round in 0..MAX_ROUNDS {
            self.table.update_state().await?;
            let mut unread = DataFile::all(&self.table)?;
            unread.retain(|file| !clean.contains(&file.path));
            let checks: Vec<_> = unread.iter().map(|file| self.names_anyone(file)).collect();
            let verdicts: Vec<bool> = stream::iter(checks).buffered(FILES_READ_AT_ONCE).try_collect().await?;
            let (named, unnamed): (Vec<_>, Vec<_>) = unread.into_iter().zip(verdicts).partition(|(_, named)| *named);
            clean.extend(unnamed.into_iter().map(|(file, _)| file.path));
            if named.is_empty() {
                return Ok(round > 0);
            }
            let named: Vec<DataFile> = named.into_iter().map(|(file, _)| file).collect();
            for old in named.chunks(FILES_A_COMMIT) {
                let new = self.write_masked(old).await?;
                clean.extend(new.iter().map(|file| file.path.clone()));
                if !self.replace(old, &new).await? {
                    discard(&self.table, &new).await?;
                }
            }
        }
        Err(LakeError::unavailable(format!(
            "other writers changed the files to be rewritten {MAX_ROUNDS} times in a row"
        )))
    }

    async fn names_anyone(&self, file: &DataFile) -> LakeResult<bool> {
        self.open(file).await?.names_anyone(self.mask, self.kind).await
    }

    async fn open(&self, file: &DataFile) -> LakeResult<ParquetFile> {
        let found = ParquetFile::open(self.table.object_store(), file.view.object_store_path()).await?;
        found.ok_or_else(|| LakeError::unavailable(format!("{} is missing from its table", file.path)))
    }

    async fn write_masked(&self, files: &[DataFile]) -> LakeResult<Vec<Add>> {
        let mut written = Vec::new();
        for file in files {
            let batches = self.open(file).await?.masked(self.mask, self.kind)?;
            written.extend(buffer_rows(&self.table, batches).await?.0.flush().await?);
        }
        Ok(written)
    }

    /// Returns whether the commit succeeded: another writer may have removed a file of `old`.
    async fn replace(&mut self, old: &[DataFile], new: &[Add]) -> LakeResult<bool> {
        self.table.update_state().await?;
        let current = DataFile::paths(&self.table)?;
        if !old.iter().all(|file| current.contains(&file.path)) {
            return Ok(false);
        }
        let actions = old.iter().map(|file| file.removal(true)).chain(new.iter().cloned().map(Action::Add)).collect();
        let takes_ours =
            |it: &Action| matches!(it, Action::Remove(gone) if old.iter().any(|file| file.path == gone.path));
        commit_unless_conflict(&self.table, DeltaOperation::Update { predicate: None }, actions, takes_ours).await
    }
}
