use std::fs;

use serde_json::json;
use spillway_analytics::sink::{FlowTable, LineageId};
use spillway_analytics::upkeep::{self, CompactionMode, expire_and_compact};
use spillway_domain::stores::log::{Offsets, offsets_of};
use spillway_domain::time::Period;

use super::backdated_events::{
    BackdatedEvents, DAY, HOUR, INCARNATION, age, data_files, days_ago, files_under, in_lake, like, stats,
};
use crate::fixture::{Fixture, name};

async fn vacuum(fixture: &Fixture, history: u64) {
    upkeep::vacuum(&fixture.pipeline.lake, Period::seconds(history)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_stays_while_a_version_within_the_history_needs_it() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    for id in ["a", "b"] {
        backdated.add(0, [like(id, 1, days_ago(30, 0))]).await;
    }
    age(&files_under(&in_lake(&fixture, "events")), 30 * DAY);
    expire_and_compact(&fixture.pipeline.lake, &fixture.pipeline.settings.lake, CompactionMode::Routine).await.unwrap();

    age(&files_under(&in_lake(&fixture, "events")), 6 * DAY);
    vacuum(&fixture, 7 * DAY).await;
    assert_eq!(data_files(&fixture, "events").len(), 3);

    age(&files_under(&in_lake(&fixture, "events")), 2 * DAY);
    vacuum(&fixture, 7 * DAY).await;
    assert_eq!(data_files(&fixture, "events").len(), 1);
    assert_eq!(fixture.sql("SELECT event_id FROM events ORDER BY 1").await, json!([["a"], ["b"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_uncommitted_file_is_spared_for_a_day_however_short_the_history() {
    let fixture = Fixture::new().await;
    BackdatedEvents::new(&fixture).await.add(0, [like("a", 1, days_ago(3, 0))]).await;
    age(&files_under(&in_lake(&fixture, "events")), 3 * DAY);
    let committed = data_files(&fixture, "events").remove(0);
    let [young, old] = [("young.parquet", 23), ("old.parquet", 25)].map(|(name, hours)| {
        let file = committed.with_file_name(name);
        fs::write(&file, "rows").unwrap();
        age(std::slice::from_ref(&file), hours * HOUR);
        file
    });

    vacuum(&fixture, 1).await;
    assert_eq!([committed, young, old].map(|file| file.exists()), [true, true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_outlive_the_commits_that_recorded_them() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    backdated.add(1, [like("early", 1, days_ago(9, 0))]).await;
    for id in ["a", "b"] {
        backdated.add(0, [like(id, 1, days_ago(9, 60))]).await;
    }
    fixture.pipeline.upkeep().run_once().await.unwrap();
    age(&files_under(&in_lake(&fixture, "")), 8 * DAY);
    fixture.pipeline.upkeep().run_once().await.unwrap();
    for table in ["events", "paste_stats"] {
        assert!(!in_lake(&fixture, table).join("_delta_log/00000000000000000001.json").exists());
    }

    let table = FlowTable::open(&fixture.pipeline.lake, &name("events")).await.unwrap().unwrap();
    assert_eq!(
        offsets_of(&table.offsets().checkpoints(&LineageId::nth(INCARNATION, 0), [0, 1])),
        Offsets::from([(0, 2), (1, 1)])
    );
    backdated.reopen(&fixture).await;
    backdated.add(0, [like("c", 1, days_ago(9, 61))]).await;
    fixture.pipeline.upkeep().rollup().catch_up().await.unwrap();
    assert_eq!(stats(&fixture).await, backdated.expected_stats());
}
