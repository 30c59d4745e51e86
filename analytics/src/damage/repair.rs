//! Takes broken files out of a table. A commit becomes one that does nothing, so that those after it stand. The table
//! then records what it lacks, and answers no query until that has been built again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use deltalake::DeltaTable;
use deltalake::checkpoints::create_checkpoint;
use deltalake::kernel::{Action, Version};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{Offset, Partition, TopicState};
use spillway_domain::{StoreError, Stores, time, to_json};

use super::log::Listing;
use super::{Damage, Kind, intent};
use crate::fence::{move_fence_with, property};
use crate::files::{DataFile, rows_by_day};
use crate::flow::{FlowQuery, FlowTable, INCARNATION, OFFSET, PARTITION};
use crate::journal::{Marked, commits};
use crate::rollup::{EVENTS, PASTE_STATS, mark_for_recount};
use crate::storage::{self, LAST_CHECKPOINT, LOG_FOLDER, commit_name};
use crate::{Lake, LakeError, LakeResult, TableName};

/// A table property: an [`Extent`] in JSON, or else empty.
const UNBUILT: &str = "spillway.unbuilt";

/// Records of the log whose rows a table may lack.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub ranges: BTreeMap<Partition, Range<Offset>>,
    /// The table's lineages in which they were read. An empty name is one that is not known.
    pub lineages: BTreeSet<String>,
}

impl Extent {
    pub(crate) fn unbuilt_in(table: &DeltaTable) -> LakeResult<Option<Self>> {
        let text = property(table, UNBUILT)?.filter(|text| !text.is_empty());
        let unreadable = |error| StoreError::refused(format!("a table's `{UNBUILT}` is unreadable: {error}")).into();
        text.map(|text| serde_json::from_str(text).map_err(unreadable)).transpose()
    }

    fn cover(&mut self, partition: Partition, range: Range<Offset>) {
        let known = self.ranges.entry(partition).or_insert(range.clone());
        *known = known.start.min(range.start)..known.end.max(range.end);
    }
}

impl Damage {
    /// Whether repairing it takes any rows out of the table.
    pub fn holds_rows(&self) -> bool {
        self.data_files().next().is_some() || self.first_needed_commit().is_some()
    }

    fn data_files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter_map(|file| if let Kind::Data(data) = &file.kind { Some(&**data) } else { None })
    }

    fn first_needed_commit(&self) -> Option<Version> {
        self.needed_commits().min()
    }

    fn needed_commits(&self) -> impl Iterator<Item = Version> {
        self.files.iter().filter_map(|file| match file.kind {
            Kind::Commit { version, is_needed: true } => Some(version),
            _ => None,
        })
    }
}

impl Lake {
    /// For a flow's table: the records that the broken files were made from.
    pub async fn extent_of(&self, damage: &Damage, topic: &TopicState) -> LakeResult<Extent> {
        let mut extent = Extent::default();
        if let Some(version) = damage.first_needed_commit() {
            let before = self.table_before(&damage.table, version).await?;
            let lineage = before.as_ref().map_or(topic.incarnation.clone(), |it| it.lineage(&topic.incarnation));
            extent.lineages.insert(lineage.clone());
            extent.lineages.extend(before.as_ref().filter(|it| it.last_read_another(&lineage)).map(|_| String::new()));
            for &partition in topic.held.keys() {
                let read = before.as_ref().map(|it| it.checkpoints(&lineage, [partition]));
                extent.cover(partition, read.map_or(0, |read| read[&partition].offset)..Offset::MAX);
            }
        }
        for stats in damage.data_files().map(DataFile::stats) {
            // A wide table has no statistics of its last columns.
            let bound = |which: &str, column: &str, unknown| stats[which][column].as_i64().unwrap_or(unknown);
            let partitions = bound("minValues", PARTITION, 0)..=bound("maxValues", PARTITION, i64::MAX);
            let offsets = bound("minValues", OFFSET, 0)..bound("maxValues", OFFSET, Offset::MAX).saturating_add(1);
            for &partition in topic.held.keys().filter(|&&partition| partitions.contains(&partition.into())) {
                extent.cover(partition, offsets.clone());
            }
            let lineage = |which| stats[which][INCARNATION].as_str().unwrap_or_default().to_owned();
            extent.lineages.extend(["minValues", "maxValues"].map(lineage));
        }
        Ok(extent)
    }

    /// For `paste_stats`: whether `events` still has the days of all the broken files.
    pub async fn can_recount(&self, damage: &Damage) -> LakeResult<bool> {
        let days = rows_by_day(&self.load_built_in(EVENTS).await?)?;
        Ok(damage.data_files().all(|file| file.day().is_some_and(|day| days.contains_key(&day))))
    }

    /// `query` is that of the table's flow, if it has one.
    pub async fn cut_out(
        &self,
        damage: &Damage,
        mut unbuilt: Extent,
        query: Option<&FlowQuery>,
        stores: &Stores,
    ) -> LakeResult<()> {
        let name = &damage.table;
        let folder = DeltaTable::new(self.storage_to_write().await?.delta_log(name.as_str()));
        let store = folder.object_store();
        if damage.first_needed_commit().is_some() {
            // An import's commit may have replaced rows, which would come back.
            if query.is_none() && !name.is_built_in() {
                return Err(beyond_repair(name));
            }
            intent::record(&folder, damage.needed_commits().collect()).await?;
        }
        for file in &damage.files {
            let path = file.path.as_str().into();
            match file.kind {
                Kind::Data(_) => {}
                Kind::Checkpoint { is_needed: true } => return Err(beyond_repair(name)),
                Kind::Checkpoint { .. } => {
                    storage::delete(&store, vec![format!("{LOG_FOLDER}/{LAST_CHECKPOINT}").into(), path]).await?;
                }
                Kind::Commit { version: 0, is_needed: true } => {
                    store.put(&path, first_commit(name, query, stores).await?.into()).await?;
                }
                Kind::Commit { .. } => drop(store.put(&path, empty_commit().into()).await?),
            }
        }
        Failpoint::RepairBlanked.reach();

        let mut table = self.load(name).await?.ok_or_else(|| beyond_repair(name))?;
        let (mut properties, mut actions) =
            (Vec::new(), Vec::from_iter(damage.data_files().map(|it| it.removal(true))));
        if damage.holds_rows() {
            let earlier = Extent::unbuilt_in(&table)?.unwrap_or_default();
            earlier.ranges.into_iter().for_each(|(partition, range)| unbuilt.cover(partition, range));
            unbuilt.lineages.extend(earlier.lineages);
            properties.push((UNBUILT.to_owned(), to_json(&unbuilt)));
            if name.as_str() == PASTE_STATS {
                let is_due = |day: &_| {
                    damage.first_needed_commit().is_some() || damage.data_files().any(|it| it.day() == Some(*day))
                };
                let days = rows_by_day(&self.load_built_in(EVENTS).await?)?.into_keys().filter(is_due);
                actions.extend(days.map(|day| Action::Txn(mark_for_recount(day))));
            }
        }
        // No version from a blanked commit on is what it was.
        let has_blanks = damage.files.iter().any(|file| matches!(file.kind, Kind::Commit { .. }));
        let history_start = table.version().filter(|_| has_blanks);
        move_fence_with(&mut table, history_start, properties, actions).await?;
        Failpoint::RepairCutOut.reach();
        Ok(create_checkpoint(&table, None).await?)
    }

    /// Lets the table answer queries again. Its history starts here, since the versions before lack rows.
    pub async fn finish_repair(&self, name: &TableName) -> LakeResult<()> {
        let Some(mut table) = self.load(name).await? else { return Ok(()) };
        let history_start = table.version();
        intent::clear(&table).await?;
        move_fence_with(&mut table, history_start, vec![(UNBUILT.to_owned(), String::new())], Vec::new()).await
    }

    /// The table as it was before a broken commit, if those after it only add rows. Otherwise no row is above doubt.
    async fn table_before(&self, name: &TableName, broken: Version) -> LakeResult<Option<FlowTable>> {
        let mut table = DeltaTable::new(self.storage().await?.delta_log(name.as_str()));
        let listing = Listing::of(&table).await?;
        let later = commits(&table, listing.commits.range(broken + 1..).map(|(&version, _)| version).collect());
        let removes = |actions: Option<Vec<Action>>| async {
            actions.into_iter().flatten().any(|it| matches!(it, Action::Remove(_)))
        };
        let Some(version) = broken.checked_sub(1) else { return Ok(None) };
        if later.try_any(removes).await.unwrap_or(true) || table.load_version(version).await.is_err() {
            return Ok(None);
        }
        let checkpoint = listing.checkpoints.range(..=version).next_back().copied();
        FlowTable::of(Marked::from_checkpoint(table, checkpoint).await?).map(Some)
    }
}

fn empty_commit() -> String {
    serde_json::json!({ "commitInfo": { "timestamp": time::now().as_millisecond(), "operation": "REPAIR" } })
        .to_string()
}

/// The one that gives a table its columns, taken from a new table in a lake of its own.
async fn first_commit(name: &TableName, query: Option<&FlowQuery>, stores: &Stores) -> LakeResult<Bytes> {
    let folder = tempfile::tempdir().map_err(LakeError::unavailable)?;
    let scratch = Lake::new(&Settings { data_dir: folder.path().into(), ..Settings::default() }, &stores.install)?;
    scratch.init(stores).await?;
    if let Some(query) = query {
        scratch.flow_table(name, query, None).await?;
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
    LakeError::Damaged(format!("only a backup can restore `{name}`; to start it anew, {anew}"))
}
