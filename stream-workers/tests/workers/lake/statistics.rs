use spillway_domain::services::statistics::{Counts, PasteStats};
use spillway_domain::{Visibility, lifecycle, time};
use spillway_stream_workers::control::statistics::statistics_service;

use super::backdated_events::{BackdatedEvents, days_ago, in_lake, like, read};
use crate::fixture::Fixture;

#[tokio::test(flavor = "multi_thread")]
async fn a_pastes_statistics_need_nothing_from_events() {
    let fixture = Fixture::new().await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    let [first, second, third] = [days_ago(3, 5), days_ago(3, 65), days_ago(2, 5)];
    backdated
        .add(0, [read("ann", 1, first), read("ann", 1, second), read("ann", 1, third), read("bo", 2, third)])
        .await;
    backdated.add(1, [read("bo", 1, second), like("a", 1, days_ago(2, 6))]).await;
    fixture.pipeline.upkeep().rollup().recount().await.unwrap();
    std::fs::remove_dir_all(in_lake(&fixture, "events")).unwrap();

    let statistics = statistics_service(&fixture.pipeline.stores, &fixture.pipeline.lake);
    let stats = statistics.paste(1).await.unwrap();
    assert_eq!(stats.total, Counts { reads: 4, visitors: 3, likes: 1, ..Counts::default() });
    assert_eq!(stats.last_accessed, Some(third));
    let hours: Vec<_> = stats.hours.iter().map(|it| (it.hour, it.counts.reads, it.counts.visitors)).collect();
    assert_eq!(hours, [(days_ago(3, 0), 1, 1), (days_ago(3, 60), 2, 1), (days_ago(2, 0), 1, 1)]);
    assert_eq!(statistics.paste(3).await.unwrap(), PasteStats::default());
}

#[tokio::test(flavor = "multi_thread")]
async fn trending_ranks_the_last_hours_pastes_that_are_public_and_alive() {
    let fixture = Fixture::new().await;
    let (unlisted, removed, popular, modest, faded) = (1, 2, 3, 4, 5);
    let mut events = Vec::new();
    for (id, reads) in [(unlisted, 9), (removed, 8), (popular, 3), (modest, 2), (faded, 20)] {
        let mut row = fixture.append_paste(id, b"text", None).await;
        if id != unlisted {
            row.paste.visibility = Visibility::Public;
        }
        fixture.pipeline.stores.index.insert(&row).await.unwrap();
        if id == removed {
            lifecycle::remove(&*fixture.pipeline.stores.index, &row).await.unwrap();
        }
        let at = time::now() - jiff::SignedDuration::from_hours(if id == faded { 2 } else { 0 });
        events.extend((0..reads).map(|_| read("v", id, at)));
    }
    BackdatedEvents::new(&fixture).await.add(0, events).await;
    fixture.pipeline.upkeep().rollup().catch_up().await.unwrap();

    let trends = statistics_service(&fixture.pipeline.stores, &fixture.pipeline.lake).trending().await.unwrap();
    assert_eq!(trends.iter().map(|it| (it.paste_id, it.reads)).collect::<Vec<_>>(), [(popular, 3), (modest, 2)]);
}
