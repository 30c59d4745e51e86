//! Puts events into the lake at chosen times, which the log would never allow, and counts them without the lake.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use spillway_analytics::sink::{FlowTable, LineageId, OffsetAdvance, OffsetRanges, ReplayedRecords, StagedRows};
use spillway_analytics::transform::FlowQuery;
use spillway_domain::stores::log::{Partition, Position, Record, Topic};
use spillway_domain::time;
use spillway_schemas::{EventKind, EventRecord};

use crate::fixture::{Fixture, name};

pub const INCARNATION: &str = "past";
pub const HOUR: u64 = 60 * 60;
pub const DAY: u64 = 24 * HOUR;

#[derive(Debug, Clone)]
pub struct Event {
    pub id: String,
    pub kind: EventKind,
    pub paste: Option<i64>,
    pub visitor: Option<String>,
    pub at: Timestamp,
}

pub fn like(id: &str, paste: i64, at: Timestamp) -> Event {
    Event { id: id.into(), kind: EventKind::Like, paste: Some(paste), visitor: None, at }
}

pub fn read(visitor: &str, paste: i64, at: Timestamp) -> Event {
    let id = format!("{:x}", rand::random::<u128>());
    Event { id, kind: EventKind::Read, paste: Some(paste), visitor: Some(visitor.into()), at }
}

/// This many minutes into the day that was `days` ago.
pub fn days_ago(days: i64, minutes: i64) -> Timestamp {
    let midnight = (time::now().as_second() / DAY as i64 - days) * DAY as i64;
    Timestamp::from_second(midnight).unwrap() + SignedDuration::from_mins(minutes)
}

pub struct BackdatedEvents {
    query: FlowQuery,
    table: FlowTable,
    log: BTreeMap<Partition, Vec<Event>>,
}

impl BackdatedEvents {
    pub async fn new(fixture: &Fixture) -> Self {
        let query = FlowQuery::plan_built_in(Topic::Events, "SELECT * FROM events").await.unwrap();
        let table = FlowTable::open_or_create(&fixture.pipeline.lake, &name("events"), &query, None).await.unwrap();
        Self { query, table, log: BTreeMap::new() }
    }

    /// As a flow does after an error.
    pub async fn reopen(&mut self, fixture: &Fixture) {
        self.table = Self::new(fixture).await.table;
    }

    /// One commit.
    pub async fn add(&mut self, partition: Partition, events: impl IntoIterator<Item = Event>) {
        let log = self.log.entry(partition).or_default();
        let from = log.len();
        log.extend(events);
        self.store(partition, from).await;
    }

    /// Makes the rows for some of a partition's offsets anew.
    pub async fn replay(&mut self, fixture: &Fixture, partition: Partition, offsets: Range<usize>) {
        let ranges = [(partition, offsets.start as i64..offsets.end as i64)].into();
        let mut read = ReplayedRecords::default();
        offsets.clone().for_each(|offset| read.add(Position { partition, offset: offset as i64 }));
        let (span, rows) =
            (OffsetRanges { lineage: LineageId::nth(INCARNATION, 0), ranges }, self.rows(partition, offsets).await);
        self.table
            .swap(&fixture.pipeline.lake, &span, &read, rows, fixture.pipeline.settings.lake.upkeep_memory)
            .await
            .unwrap();
    }

    /// Commits a partition's events from an offset on.
    async fn store(&mut self, partition: Partition, from: usize) {
        let end = self.log[&partition].len();
        let rows = self.rows(partition, from..end).await;
        let (from, to) = ([(partition, from as i64)].into(), [(partition, (end as i64).into())].into());
        self.table.commit(rows, OffsetAdvance { lineage: LineageId::nth(INCARNATION, 0), from, to }).await.unwrap();
    }

    async fn rows(&self, partition: Partition, offsets: Range<usize>) -> StagedRows {
        let log = &self.log[&partition];
        let record = |(offset, event): (usize, &Event)| {
            let plain = EventRecord::new(&event.id, event.kind, 0);
            let payload = EventRecord { paste_id: event.paste, visitor: event.visitor.as_deref(), ..plain }.encode();
            Record::new(Position { partition, offset: offset as i64 }, event.at, payload)
        };
        let records: Vec<Record> = log.iter().enumerate().take(offsets.end).skip(offsets.start).map(record).collect();
        let mut rows = self.table.new_rows().unwrap();
        for batch in self.query.run(INCARNATION, &records, 0).await.unwrap().rows {
            rows.write(&batch).await.unwrap();
        }
        rows
    }

    /// What [`stats`] must give.
    pub fn expected_stats(&self) -> Value {
        let mut events: Vec<&Event> = self.log.values().flatten().collect();
        events.sort_by_key(|event| event.at);
        let (mut ids, mut visitors) = (HashSet::new(), HashSet::new());
        let mut rows: BTreeMap<(i64, i64), [i64; 5]> = BTreeMap::new();
        for event in events {
            let second = event.at.as_second();
            let (day, hour) = (second / DAY as i64, second - second % HOUR as i64);
            let (true, Some(paste)) = (ids.insert((day, &event.id)), event.paste) else { continue };
            let mut count = |column: usize| rows.entry((paste, hour)).or_default()[column] += 1;
            match event.kind {
                EventKind::Read => count(0),
                EventKind::Impression => count(1),
                EventKind::Like => count(3),
                EventKind::Share => count(4),
                _ => {}
            }
            if event.kind == EventKind::Read && event.visitor.is_some() && visitors.insert((day, paste, &event.visitor))
            {
                count(2);
            }
        }
        rows.into_iter().map(|((paste, hour), [a, b, c, d, e])| json!([paste, hour, a, b, c, d, e])).collect()
    }
}

pub async fn stats(fixture: &Fixture) -> Value {
    fixture
        .sql(
            "SELECT paste_id, to_unixtime(hour), reads, impressions, visitors, likes, shares FROM paste_stats \
         WHERE date = CAST(hour AS DATE) ORDER BY 1, 2",
        )
        .await
}

/// Each table's version.
pub async fn versions(fixture: &Fixture) -> Vec<u64> {
    fixture
        .pipeline
        .snapshots()
        .inventory()
        .await
        .unwrap()
        .summaries()
        .await
        .unwrap()
        .iter()
        .map(|table| table.version)
        .collect()
}

pub async fn live_files(fixture: &Fixture, table: &str) -> usize {
    let tables = fixture.pipeline.snapshots().inventory().await.unwrap().summaries().await.unwrap();
    tables.iter().find(|summary| summary.name.as_str() == table).unwrap().files
}

pub fn in_lake(fixture: &Fixture, path: &str) -> PathBuf {
    fixture.pipeline.settings.data_dir.join("lake").join(path)
}

/// In order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// The Parquet files on the disk, whether or not the table still has them.
pub fn data_files(fixture: &Fixture, table: &str) -> Vec<PathBuf> {
    let log = in_lake(fixture, table).join("_delta_log");
    files_under(&in_lake(fixture, table)).into_iter().filter(|file| !file.starts_with(&log)).collect()
}

/// Makes files this many seconds older, and the commits that are among them.
pub fn age(files: &[PathBuf], seconds: u64) {
    for file in files {
        let written = file.metadata().unwrap().modified().unwrap();
        if file.extension().is_some_and(|it| it == "json") && file.parent().unwrap().ends_with("_delta_log") {
            redate_commit(file, |time| time - SignedDuration::from_secs(seconds as i64));
        }
        set_modified(std::slice::from_ref(file), written - Duration::from_secs(seconds));
    }
}

pub fn set_modified(files: &[PathBuf], time: SystemTime) {
    files.iter().for_each(|file| File::open(file).unwrap().set_modified(time).unwrap());
}

/// Changes the time that its writer put in it.
pub fn redate_commit(file: &Path, change: impl Fn(Timestamp) -> Timestamp) {
    let redate = |line: &str| {
        let mut action: Value = serde_json::from_str(line).unwrap();
        if let Some(time) = action.pointer_mut("/commitInfo/timestamp") {
            *time = change(Timestamp::from_millisecond(time.as_i64().unwrap()).unwrap()).as_millisecond().into();
        }
        action.to_string()
    };
    fs::write(file, fs::read_to_string(file).unwrap().lines().map(redate).collect::<Vec<_>>().join("\n")).unwrap();
}
