use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use spillway_analytics::upkeep::{CompactionMode, expire_and_compact};
use spillway_schemas::EventKind::{Follow, Impression, Like, Read, Share};

use super::backdated_events::{BackdatedEvents, Event, data_files, days_ago, like, read, stats, versions};
use crate::fixture::Fixture;

/// Few ids, pastes and visitors, around a midnight and in no order: so many are retries, and many are late.
fn jumble(random: &mut StdRng) -> Vec<Event> {
    let event = |_| Event {
        id: random.random_range(0..400).to_string(),
        kind: *[Read, Read, Read, Impression, Like, Share, Follow].choose(random).unwrap(),
        paste: random.random_bool(0.9).then(|| random.random_range(1..6)),
        visitor: random.random_bool(0.9).then(|| random.random_range(0..8).to_string()),
        at: days_ago(2, random.random_range(-120..120)),
    };
    (0..100).map(event).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn rival_workers_rollups_equal_a_recount_through_retries_late_events_and_compaction() {
    let fixture = Fixture::new().await;
    let (mut backdated, mut random) = (BackdatedEvents::new(&fixture).await, StdRng::seed_from_u64(5));
    let (one, other) = (fixture.pipeline.upkeep().rollup(), fixture.pipeline.upkeep().rollup());
    for round in 0..2 {
        backdated.add(0, jumble(&mut random)).await;
        one.catch_up().await.unwrap();
        backdated.add(round, jumble(&mut random)).await;
        let tidying = expire_and_compact(&fixture.pipeline.lake, &fixture.pipeline.settings.lake, CompactionMode::Full);
        tokio::try_join!(one.recount(), other.recount(), tidying).unwrap();
        assert_eq!(stats(&fixture).await, backdated.expected_stats(), "in round {round}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pass_alone_counts_a_retry_once_a_day_even_after_a_restart() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    let rollup = fixture.pipeline.upkeep().rollup();
    backdated.add(0, [like("a", 1, days_ago(3, 0)), like("a", 1, days_ago(3, 1))]).await;
    rollup.catch_up().await.unwrap();
    backdated.add(1, [like("a", 1, days_ago(3, 70)), like("b", 1, days_ago(3, 70))]).await;
    rollup.catch_up().await.unwrap();
    backdated.add(0, [like("b", 1, days_ago(3, 200)), like("b", 1, days_ago(2, 0))]).await;
    fixture.pipeline.upkeep().rollup().catch_up().await.unwrap();

    assert_eq!(fixture.sql("SELECT count(*), sum(likes) FROM paste_stats").await, json!([[3, 3]]));
    assert_eq!(stats(&fixture).await, backdated.expected_stats());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pass_reads_no_earlier_event_and_no_other_hour() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    let rollup = fixture.pipeline.upkeep().rollup();
    backdated.add(0, [like("a", 1, days_ago(2, 0)), read("v", 1, days_ago(2, 0))]).await;
    backdated.add(1, [like("b", 1, days_ago(2, 1))]).await;
    rollup.catch_up().await.unwrap();
    expire_and_compact(&fixture.pipeline.lake, &fixture.pipeline.settings.lake, CompactionMode::Full).await.unwrap();
    for file in data_files(&fixture, "events").into_iter().chain(data_files(&fixture, "paste_stats")) {
        std::fs::remove_file(file).unwrap();
    }

    backdated
        .add(0, [like("a", 1, days_ago(2, 60)), like("c", 1, days_ago(2, 60)), read("v", 1, days_ago(2, 60))])
        .await;
    rollup.catch_up().await.unwrap();
    let later = format!("SELECT reads, likes FROM paste_stats WHERE hour >= '{}'", days_ago(2, 60));
    assert_eq!(fixture.sql(&later).await, json!([[1, 1]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_of_events_changes_no_count_while_it_runs_or_after() {
    let fixture = Fixture::new().await;
    let (mut backdated, mut random) = (BackdatedEvents::new(&fixture).await, StdRng::seed_from_u64(6));
    let rollup = fixture.pipeline.upkeep().rollup();
    backdated.add(0, jumble(&mut random)).await;
    backdated.add(1, jumble(&mut random)).await;
    rollup.recount().await.unwrap();
    let before = backdated.expected_stats();

    expire_and_compact(&fixture.pipeline.lake, &fixture.pipeline.settings.lake, CompactionMode::Full).await.unwrap();
    backdated.replay(&fixture, 0, 20..70).await;
    rollup.recount().await.unwrap();
    assert_eq!(stats(&fixture).await, before);

    // Rows that no pass has counted yet are swapped too.
    backdated.add(0, jumble(&mut random)).await;
    backdated.replay(&fixture, 0, 70..150).await;
    backdated.replay(&fixture, 1, 0..100).await;
    rollup.recount().await.unwrap();
    assert_eq!(stats(&fixture).await, backdated.expected_stats());
    let places = "SELECT count(*), count(DISTINCT log_offset * 2 + log_partition) FROM events";
    assert_eq!(fixture.sql(places).await, json!([[300, 300]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn upkeep_with_nothing_new_writes_no_commit() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    for minute in [0, 60] {
        backdated.add(0, [read("v", 1, days_ago(2, minute))]).await;
    }
    fixture.pipeline.upkeep().run_once().await.unwrap();
    let before = versions(&fixture).await;
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert_eq!(versions(&fixture).await, before);
}
