//! Takes broken files out of a table. A broken commit becomes a no-op, so that later commits stay valid. The table
//! then records what it lacks, and answers no query until that has been built again.

use std::collections::BTreeMap;

use bytes::Bytes;
use deltalake::DeltaTable;
use deltalake::checkpoints::create_checkpoint;
use deltalake::kernel::{Action, Version};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use object_store::ObjectStoreExt;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{Offset, TopicState};
use spillway_domain::{Stores, time, to_json};

use crate::delta::{DataFile, LoadedTable, commits, move_fence, rows_by_day};
use crate::lake::damage::{Damage, FileKind, MISSING_RECORDS, MissingRecords, list_log, pending_repair};
use crate::rollup::{EVENTS, PASTE_STATS, recounted};
use crate::sink::{FlowTable, StoredOffsets};
use crate::storage::{self, LAST_CHECKPOINT, LOG_FOLDER, commit_name};
use crate::transform::{FlowQuery, INCARNATION, OFFSET, PARTITION};
use crate::{Lake, LakeError, LakeResult, TableName, init_lake};

/// For a flow's table: the records that the broken files were made from.
pub async fn missing_records(lake: &Lake, damage: &Damage, topic: &TopicState) -> LakeResult<MissingRecords> {
    let mut missing = MissingRecords::default();
    if let Some(version) = damage.needed_commits().min() {
        let txns = txns_before(lake, &damage.table, version).await?;
        let before = StoredOffsets(&txns);
        let lineage = before.lineage(&topic.incarnation);
        missing.lineages.insert(lineage.to_string());
        missing.lineages.extend(before.last_read_another(&lineage).then(String::new));
        for (partition, read) in before.checkpoints(&lineage, topic.held.keys().copied()) {
            missing.cover(partition, read.offset..Offset::MAX);
        }
    }
    for stats in damage.data_files().map(DataFile::stats) {
        // A wide table has no statistics of its last columns.
        let bound = |which: &str, column: &str, unknown| stats[which][column].as_i64().unwrap_or(unknown);
        let partitions = bound("minValues", PARTITION, 0)..=bound("maxValues", PARTITION, i64::MAX);
        let offsets = bound("minValues", OFFSET, 0)..bound("maxValues", OFFSET, Offset::MAX).saturating_add(1);
        for &partition in topic.held.keys().filter(|&&partition| partitions.contains(&partition.into())) {
            missing.cover(partition, offsets.clone());
        }
        let lineage = |which| stats[which][INCARNATION].as_str().unwrap_or_default().to_owned();
        missing.lineages.extend(["minValues", "maxValues"].map(lineage));
    }
    Ok(missing)
}

/// For `paste_stats`: whether `events` still has the days of all the broken files.
pub async fn can_recount(lake: &Lake, damage: &Damage) -> LakeResult<bool> {
    let days = rows_by_day(&lake.load_built_in(EVENTS).await?)?;
    Ok(damage.data_files().all(|file| file.day().is_some_and(|day| days.contains_key(&day))))
}

/// `query` is that of the table's flow, if it has one.
pub fn remove_broken_files<'a>(
    lake: &'a Lake,
    damage: &'a Damage,
    mut missing: MissingRecords,
    query: Option<&'a FlowQuery>,
    stores: &'a Stores,
) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        let name = &damage.table;
        let folder = DeltaTable::new(lake.storage_to_write().await?.delta_log(name.as_str()));
        let store = folder.object_store();
        if damage.needed_commits().min().is_some() {
            // An import's commit may have replaced rows, which would come back.
            if query.is_none() && !name.is_built_in() {
                return Err(beyond_repair(name));
            }
            pending_repair::record(&folder, damage.needed_commits().collect()).await?;
        }
        for file in &damage.files {
            let path = file.path.as_str().into();
            match file.kind {
                FileKind::Data(_) => {}
                FileKind::Checkpoint { is_needed: true } => return Err(beyond_repair(name)),
                FileKind::Checkpoint { .. } => {
                    storage::delete(&store, vec![format!("{LOG_FOLDER}/{LAST_CHECKPOINT}").into(), path]).await?;
                }
                FileKind::Commit { version: 0, is_needed: true } => {
                    store.put(&path, first_commit(name, query, stores).await?.into()).await?;
                }
                FileKind::Commit { .. } => drop(store.put(&path, empty_commit().into()).await?),
            }
        }
        Failpoint::RepairBlanked.reach();

        let mut table = lake.load(name).await?.ok_or_else(|| beyond_repair(name))?;
        let (mut properties, mut actions) =
            (Vec::new(), Vec::from_iter(damage.data_files().map(|it| it.removal(true))));
        if damage.holds_rows() {
            let earlier = MissingRecords::of_table(&table)?.unwrap_or_default();
            earlier.ranges.into_iter().for_each(|(partition, range)| missing.cover(partition, range));
            missing.lineages.extend(earlier.lineages);
            properties.push((MISSING_RECORDS.to_owned(), to_json(&missing)));
            if name.as_str() == PASTE_STATS {
                let is_due = |day: &_| {
                    damage.needed_commits().min().is_some() || damage.data_files().any(|it| it.day() == Some(*day))
                };
                let days = rows_by_day(&lake.load_built_in(EVENTS).await?)?.into_keys().filter(is_due);
                actions.extend(days.map(|day| Action::Txn(recounted(day, 0))));
            }
        }
        // Blanking a commit changes its version and every later one.
        let has_blanks = damage.files.iter().any(|file| matches!(file.kind, FileKind::Commit { .. }));
        let history_start = table.version().filter(|_| has_blanks);
        move_fence(&mut table, history_start, properties, actions).await?;
        Failpoint::RepairCutOut.reach();
        Ok(create_checkpoint(&table, None).await?)
    })
}

/// Lets the table answer queries again. Its history starts here, since the versions before lack rows.
pub async fn finish_repair(lake: &Lake, name: &TableName) -> LakeResult<()> {
    let Some(mut table) = lake.load(name).await? else { return Ok(()) };
    let history_start = table.version();
    pending_repair::clear(&table).await?;
    move_fence(&mut table, history_start, vec![(MISSING_RECORDS.to_owned(), String::new())], Vec::new()).await
}

/// The table's transactions before a broken commit, if later commits only add rows. Else none: all rows are in doubt.
async fn txns_before(lake: &Lake, name: &TableName, broken: Version) -> LakeResult<BTreeMap<String, i64>> {
    let mut table = lake.unloaded(name).await?;
    let listing = list_log(&table).await?;
    let later = commits(&table, listing.commits.range(broken + 1..).map(|(&version, _)| version).collect());
    let removes = |actions: Option<Vec<Action>>| async {
        actions.into_iter().flatten().any(|it| matches!(it, Action::Remove(_)))
    };
    let Some(version) = broken.checked_sub(1) else { return Ok(BTreeMap::new()) };
    if later.try_any(removes).await.unwrap_or(true) || table.load_version(version).await.is_err() {
        return Ok(BTreeMap::new());
    }
    let checkpoint = listing.checkpoints.range(..=version).next_back().copied();
    Ok(LoadedTable::from_checkpoint(table, checkpoint).await?.txns)
}

fn empty_commit() -> String {
    serde_json::json!({ "commitInfo": { "timestamp": time::now().as_millisecond(), "operation": "REPAIR" } })
        .to_string()
}

/// The commit that gives a table its columns, copied from a new table in a scratch lake.
async fn first_commit(name: &TableName, query: Option<&FlowQuery>, stores: &Stores) -> LakeResult<Bytes> {
    let folder = tempfile::tempdir().map_err(LakeError::unavailable)?;
    let scratch = Lake::new(&Settings { data_dir: folder.path().into(), ..Settings::default() }, &stores.install)?;
    init_lake(&scratch, stores).await?;
    if let Some(query) = query {
        FlowTable::open_or_create(&scratch, name, query, None).await?;
    }
    let path = format!("{name}/{LOG_FOLDER}/{}", commit_name(0));
    storage::read(&scratch.storage().await?.files(), &path.into()).await?.ok_or_else(|| beyond_repair(name))
}

fn beyond_repair(name: &TableName) -> LakeError {
    let anew = if name.is_built_in() {
        "delete its folder and run `spillway init`".into()
    } else {
        format!("run `spillway tables drop {name}`")
    };
    LakeError::damaged(format!("only a backup can restore `{name}`; to start it anew, {anew}"))
}
