//! What a snapshot is made from, and `spillway tables` shows: every table at one version each, with its watermark, the
//! last day to which no more rows will come.

use std::collections::{BTreeMap, BTreeSet};

use deltalake::DeltaTable;
use futures::TryStreamExt;
use futures::future::try_join_all;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use spillway_domain::stores::log::{Log, Position, Topic, TopicState};
use spillway_domain::time::Period;
use spillway_domain::{StoreError, StoreResult};

use crate::delta::{DataFile, LoadedTable, day_of, has_days, rows_by_day, topic_of};
use crate::rollup::{EVENTS, PASTE_STATS, days_to_recount};
use crate::sink::FlowTable;
use crate::snapshot::Manifest;
use crate::{Lake, LakeError, LakeResult, TableName};

/// How far the log's clock may be behind ours, and a record's append behind its time.
const CLOCK_MARGIN: Period = Period::seconds(60);
/// How many commits are searched for one that changed a table's rows.
const MAX_COMMITS_SEARCHED: usize = 20;

pub struct Inventory {
    pub(crate) tables: BTreeMap<TableName, InventoryEntry>,
    /// Why some tables are left out.
    damage: Vec<String>,
}

pub(crate) struct InventoryEntry {
    pub table: DeltaTable,
    /// The last day whose records are all stored, if the table is made from records and the log could be asked.
    stored_through: Option<Date>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct TableSummary {
    pub name: TableName,
    pub rows: u64,
    pub bytes: u64,
    pub files: usize,
    pub version: u64,
    /// When it last had a commit other than a compaction.
    pub updated_at: Option<Timestamp>,
    pub last_closed_day: Option<Date>,
}

impl Inventory {
    /// `flows` are those that may still write to `rejected`. While the log is down, no day is known to be closed.
    pub async fn take(lake: &Lake, log: &(dyn Log + 'static), flows: &[TableName], now: Timestamp) -> LakeResult<Self> {
        let topics = describe_topics(log).await;
        // The tables that are made from others are read last, so that they hold all that their sources account for.
        let (rejected, stats) = (TableName::built_in("rejected"), TableName::built_in(PASTE_STATS));
        let mut names = lake.table_names().await?;
        names.sort_by_key(|name| *name == rejected || *name == stats);

        let mut tables: BTreeMap<TableName, InventoryEntry> = BTreeMap::new();
        let mut damage = Vec::new();
        for name in names {
            let table = match lake.load_complete(&name).await {
                Ok(Some(table)) => table,
                Ok(None) => continue,
                Err(LakeError::Damaged(cause)) => {
                    damage.push(cause.to_string());
                    continue;
                }
                Err(error) => return Err(error),
            };
            let topic = topic_of(&table)?.and_then(|name| topics.iter().find(|(topic, _)| topic.name() == name));
            let entry = if let Some((topic, state)) = topic {
                let flow = FlowTable::read(table).await?;
                let stored_through = stored_through(&flow, log, *topic, state, now).await.unwrap_or_else(unknown);
                InventoryEntry { table: flow.loaded.table, stored_through }
            } else if name == stats {
                stats_entry(LoadedTable::read(table).await?, tables.get(&TableName::built_in(EVENTS)))?
            } else if name == rejected {
                let each = flows.iter().map(|flow| tables.get(flow).and_then(|flow| flow.stored_through));
                InventoryEntry { table, stored_through: each.min().flatten() }
            } else {
                InventoryEntry { table, stored_through: None }
            };
            tables.insert(name, entry);
        }
        Ok(Self { tables, damage })
    }

    pub fn check_complete(&self) -> LakeResult<()> {
        if self.damage.is_empty() { Ok(()) } else { Err(LakeError::damaged(self.damage.join("; "))) }
    }

    pub async fn summaries(&self) -> LakeResult<Vec<TableSummary>> {
        let mut summaries = Vec::new();
        for (name, entry) in &self.tables {
            let files = DataFile::all(&entry.table)?;
            summaries.push(TableSummary {
                name: name.clone(),
                rows: files.iter().map(DataFile::rows).sum(),
                bytes: files.iter().map(DataFile::bytes).sum(),
                files: files.len(),
                version: entry.table.snapshot()?.version(),
                updated_at: updated_at(&entry.table).await?,
                last_closed_day: entry.last_closed_day()?,
            });
        }
        Ok(summaries)
    }

    /// The last day that is closed in `paste_stats` and in the tables of all these flows.
    pub fn closed_in(&self, flows: &[TableName]) -> Option<Date> {
        let stats = TableName::built_in(PASTE_STATS);
        flows.iter().chain([&stats]).map(|name| self.tables.get(name)?.stored_through).min().flatten()
    }

    /// Whether a daily snapshot has fewer rows of some table than that table has for its day.
    pub fn has_more_than(&self, snapshot: &Manifest) -> LakeResult<bool> {
        for (name, entry) in &self.tables {
            let days = rows_by_day(&entry.table)?;
            if snapshot.name.day().and_then(|day| days.get(&day)) > snapshot.tables.get(name).map(|table| &table.rows) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The days on which some table has rows.
    pub fn days(&self) -> LakeResult<BTreeSet<Date>> {
        let mut days = BTreeSet::new();
        for entry in self.tables.values() {
            days.extend(rows_by_day(&entry.table)?.into_keys());
        }
        Ok(days)
    }
}

impl InventoryEntry {
    pub fn last_closed_day(&self) -> LakeResult<Option<Date>> {
        Ok(if has_days(&self.table)? { self.stored_through } else { None })
    }
}

async fn describe_topics(log: &dyn Log) -> Vec<(Topic, TopicState)> {
    let described = try_join_all(Topic::OWN.map(|topic| log.describe(topic))).await;
    described.map_or_else(unknown, |states| Topic::OWN.into_iter().zip(states).collect())
}

fn unknown<T: Default>(error: StoreError) -> T {
    tracing::warn!("cannot tell which days are closed: {error}");
    T::default()
}

/// The day before that of the oldest record which is not stored yet. `topic` was described after `now`.
async fn stored_through(
    flow: &FlowTable,
    log: &(dyn Log + 'static),
    topic: Topic,
    state: &TopicState,
    now: Timestamp,
) -> StoreResult<Option<Date>> {
    let stored = flow.stored(log, topic, state).await?;
    let mut oldest = now;
    for (&partition, held) in &state.held {
        let offset = stored.get(&partition).copied().unwrap_or(0).max(held.start);
        if offset < held.end {
            let Some(next) = log.fetch(topic, Position { partition, offset }).await? else { return Ok(None) };
            oldest = oldest.min(next.appended_at);
        }
    }
    Ok(day_of(CLOCK_MARGIN.before(oldest)).yesterday().ok())
}

/// A day is closed in `paste_stats` once it is closed in `events` and has been recounted.
fn stats_entry(stats: LoadedTable, events: Option<&InventoryEntry>) -> LakeResult<InventoryEntry> {
    let mut stored_through = None;
    if let Some(events) = events {
        let first_uncounted = days_to_recount(&events.table, &stats)?.into_keys().next();
        stored_through =
            first_uncounted.map_or(events.stored_through, |day| events.stored_through.min(day.yesterday().ok()));
    }
    Ok(InventoryEntry { table: stats.table, stored_through })
}

async fn updated_at(table: &DeltaTable) -> LakeResult<Option<Timestamp>> {
    let mut commits = table.history(Some(MAX_COMMITS_SEARCHED));
    let mut time = None;
    while let Some(commit) = commits.try_next().await? {
        time = commit.timestamp;
        if !matches!(commit.operation.as_deref(), Some("OPTIMIZE" | "SET TBLPROPERTIES")) {
            break;
        }
    }
    Ok(time.and_then(|time| Timestamp::from_millisecond(time).ok()))
}
