use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::json;
use spillway_analytics::snapshot::Snapshots;
use spillway_analytics::upkeep::{self, CompactionMode, expire_and_compact, ineffective_retentions};
use spillway_domain::time::Period;
use tokio::time::{sleep, timeout};

use super::backdated_events::{BackdatedEvents, data_files, days_ago, like, live_files, read, stats};
use crate::fixture::{Fixture, events};

const WAIT_LIMIT: Duration = Duration::from_secs(240);

async fn run_upkeep(fixture: &Fixture, effort: CompactionMode) {
    expire_and_compact(&fixture.pipeline.lake, &fixture.pipeline.settings.lake, effort).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn routine_compaction_merges_a_past_day_at_once_and_an_open_one_when_it_pays() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    // Tomorrow stays open even if the test runs over midnight.
    let open = days_ago(-1, 0);
    for paste in [3, 1, 2] {
        backdated.add(0, [read("v", paste, days_ago(2, 0)), read("v", paste, open)]).await;
    }
    run_upkeep(&fixture, CompactionMode::Routine).await;
    assert_eq!(live_files(&fixture, "events").await, 1 + 3);

    for paste in 0..13 {
        backdated.add(0, [read("v", paste, open)]).await;
    }
    run_upkeep(&fixture, CompactionMode::Routine).await;
    assert_eq!(live_files(&fixture, "events").await, 1 + 1);
    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT log_offset) FROM events").await, json!([[19, 19]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn compaction_stops_at_the_target_size() {
    const TARGET: ByteSize = ByteSize::kib(40);
    let fixture = Fixture::with(|settings| settings.lake.file_size = TARGET).await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    for _ in 0..8 {
        backdated.add(0, (0..400).map(|paste| read("v", paste, days_ago(2, 0)))).await;
    }
    run_upkeep(&fixture, CompactionMode::Full).await;

    assert!((2..=4).contains(&live_files(&fixture, "events").await));
    assert!(data_files(&fixture, "events").iter().all(|file| file.metadata().unwrap().len() <= TARGET.as_u64()));
    assert_eq!(fixture.sql("SELECT count(DISTINCT event_id) FROM events").await, json!([[3200]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn retention_drops_whole_days_once_they_are_counted_and_their_counts_stay() {
    let retention = [("events".into(), "2d".parse().unwrap()), ("evnets".into(), "1d".parse().unwrap())];
    let fixture = Fixture::with(|settings| settings.lake.retention = retention.into()).await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    backdated.add(0, [like("old", 1, days_ago(4, 0)), like("kept", 1, days_ago(1, 0))]).await;

    run_upkeep(&fixture, CompactionMode::Routine).await;
    assert_eq!(fixture.sql("SELECT count(*) FROM events").await, json!([[2]]));
    for _ in 0..2 {
        fixture.pipeline.upkeep().run_once().await.unwrap();
    }
    assert_eq!(fixture.sql("SELECT event_id FROM events").await, json!([["kept"]]));
    assert_eq!(stats(&fixture).await, backdated.expected_stats());
    let warnings = ineffective_retentions(&fixture.pipeline.lake, &fixture.pipeline.settings.lake).await.unwrap();
    assert_eq!(warnings, ["`lake.retention.evnets` drops nothing, since there is no such table"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_keep_up_the_lake_by_themselves() {
    let often = Period(Duration::from_millis(500));
    let fixture =
        Fixture::with(|settings| (settings.lake.rollup_every, settings.lake.upkeep_every) = (often, often)).await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    for visitor in ["ann", "bo"] {
        backdated.add(0, [read(visitor, 1, days_ago(2, 0))]).await;
    }
    let workers = [fixture.start_workers(), fixture.start_workers()];

    let daily_snapshot = async {
        while Snapshots(&fixture.pipeline.lake).list().await.unwrap().is_empty() {
            sleep(often.0).await;
        }
    };
    timeout(WAIT_LIMIT, daily_snapshot).await.unwrap();
    for workers in workers {
        workers.stop().await;
    }
    assert_eq!(stats(&fixture).await, backdated.expected_stats());
    assert_eq!(live_files(&fixture, "events").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn rival_compactions_and_vacuums_beside_a_busy_flow_lose_and_repeat_nothing() {
    const ROUNDS: usize = 5;
    const BATCH: usize = 20;
    const PAUSE: Duration = Duration::from_millis(100);
    let fixture = Fixture::with(|settings| settings.lake.history = Period(Duration::from_millis(1))).await;
    let workers = fixture.start_workers();
    let is_done = AtomicBool::new(false);
    let post = async {
        let mut posted = 0;
        while !is_done.load(Relaxed) {
            fixture.post(events(posted..posted + BATCH)).await;
            posted += BATCH;
            sleep(PAUSE).await;
        }
        posted
    };
    let keep_up = async {
        for _ in 0..ROUNDS {
            while live_files(&fixture, "events").await < 3 {
                sleep(PAUSE).await;
            }
            tokio::join!(run_upkeep(&fixture, CompactionMode::Full), run_upkeep(&fixture, CompactionMode::Full));
            let vacuum = || upkeep::vacuum(&fixture.pipeline.lake, fixture.pipeline.settings.lake.history);
            tokio::try_join!(vacuum(), vacuum()).unwrap();
        }
        is_done.store(true, Relaxed);
    };
    let (posted, ()) = timeout(WAIT_LIMIT, async { tokio::join!(post, keep_up) }).await.unwrap();
    fixture.caught_up("events").await;
    workers.stop().await;

    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT event_id) FROM events").await, json!([[posted, posted]]));
}
