use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::json;
use spillway_analytics::snapshot::Snapshots;
use spillway_analytics::upkeep::{self, CompactionMode, expire_and_compact, ineffective_retentions};
use spillway_domain::time::Period;
use tokio::time::{sleep, timeout};

use super::past::{Past, data_files, days_ago, like, live_files, read, stats};
use crate::rig::{Rig, events};

const PATIENCE: Duration = Duration::from_secs(240);

async fn tidy(rig: &Rig, effort: CompactionMode) {
    expire_and_compact(&rig.pipeline.lake, &rig.pipeline.settings.lake, effort).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn routine_compaction_merges_a_past_day_at_once_and_an_open_one_when_it_pays() {
    let rig = Rig::new().await;
    let mut past = Past::new(&rig).await;
    // Tomorrow stays open even if the test runs over midnight.
    let open = days_ago(-1, 0);
    for paste in [3, 1, 2] {
        past.add(0, [read("v", paste, days_ago(2, 0)), read("v", paste, open)]).await;
    }
    tidy(&rig, CompactionMode::Routine).await;
    assert_eq!(live_files(&rig, "events").await, 1 + 3);

    for paste in 0..13 {
        past.add(0, [read("v", paste, open)]).await;
    }
    tidy(&rig, CompactionMode::Routine).await;
    assert_eq!(live_files(&rig, "events").await, 1 + 1);
    assert_eq!(rig.sql("SELECT count(*), count(DISTINCT log_offset) FROM events").await, json!([[19, 19]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn compaction_stops_at_the_target_size() {
    const TARGET: ByteSize = ByteSize::kib(40);
    let rig = Rig::with(|settings| settings.lake.file_size = TARGET).await;
    let mut past = Past::new(&rig).await;
    for _ in 0..8 {
        past.add(0, (0..400).map(|paste| read("v", paste, days_ago(2, 0)))).await;
    }
    tidy(&rig, CompactionMode::Full).await;

    assert!((2..=4).contains(&live_files(&rig, "events").await));
    assert!(data_files(&rig, "events").iter().all(|file| file.metadata().unwrap().len() <= TARGET.as_u64()));
    assert_eq!(rig.sql("SELECT count(DISTINCT event_id) FROM events").await, json!([[3200]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn retention_drops_whole_days_once_they_are_counted_and_their_counts_stay() {
    let retention = [("events".into(), "2d".parse().unwrap()), ("evnets".into(), "1d".parse().unwrap())];
    let rig = Rig::with(|settings| settings.lake.retention = retention.into()).await;
    let mut past = Past::new(&rig).await;
    past.add(0, [like("old", 1, days_ago(4, 0)), like("kept", 1, days_ago(1, 0))]).await;

    tidy(&rig, CompactionMode::Routine).await;
    assert_eq!(rig.sql("SELECT count(*) FROM events").await, json!([[2]]));
    for _ in 0..2 {
        rig.pipeline.keep_up().await.unwrap();
    }
    assert_eq!(rig.sql("SELECT event_id FROM events").await, json!([["kept"]]));
    assert_eq!(stats(&rig).await, past.expected_stats());
    let warnings = ineffective_retentions(&rig.pipeline.lake, &rig.pipeline.settings.lake).await.unwrap();
    assert_eq!(warnings, ["`lake.retention.evnets` drops nothing, since there is no such table"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_keep_up_the_lake_by_themselves() {
    let often = Period(Duration::from_millis(500));
    let rig = Rig::with(|settings| (settings.lake.rollup_every, settings.lake.upkeep_every) = (often, often)).await;
    let mut past = Past::new(&rig).await;
    for visitor in ["ann", "bo"] {
        past.add(0, [read(visitor, 1, days_ago(2, 0))]).await;
    }
    let workers = [rig.start_workers(), rig.start_workers()];

    let daily_snapshot = async {
        while Snapshots(&rig.pipeline.lake).list().await.unwrap().is_empty() {
            sleep(often.0).await;
        }
    };
    timeout(PATIENCE, daily_snapshot).await.unwrap();
    for workers in workers {
        workers.stop().await;
    }
    assert_eq!(stats(&rig).await, past.expected_stats());
    assert_eq!(live_files(&rig, "events").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn rival_compactions_and_vacuums_beside_a_busy_flow_lose_and_repeat_nothing() {
    const ROUNDS: usize = 5;
    const BATCH: usize = 20;
    const PAUSE: Duration = Duration::from_millis(100);
    let rig = Rig::with(|settings| settings.lake.history = Period(Duration::from_millis(1))).await;
    let workers = rig.start_workers();
    let is_done = AtomicBool::new(false);
    let post = async {
        let mut posted = 0;
        while !is_done.load(Relaxed) {
            rig.post(events(posted..posted + BATCH)).await;
            posted += BATCH;
            sleep(PAUSE).await;
        }
        posted
    };
    let keep_up = async {
        for _ in 0..ROUNDS {
            while live_files(&rig, "events").await < 3 {
                sleep(PAUSE).await;
            }
            tokio::join!(tidy(&rig, CompactionMode::Full), tidy(&rig, CompactionMode::Full));
            let vacuum = || upkeep::vacuum(&rig.pipeline.lake, rig.pipeline.settings.lake.history);
            tokio::try_join!(vacuum(), vacuum()).unwrap();
        }
        is_done.store(true, Relaxed);
    };
    let (posted, ()) = timeout(PATIENCE, async { tokio::join!(post, keep_up) }).await.unwrap();
    rig.caught_up("events").await;
    workers.stop().await;

    assert_eq!(rig.sql("SELECT count(*), count(DISTINCT event_id) FROM events").await, json!([[posted, posted]]));
}
