//! Midnights, and a clock that jumps ahead and comes back.

use serde_json::{Value, json};
use spillway_domain::stores::index::Collection;

use super::{apply_copy, have_bodies, post_visits, producer};
use crate::support::{Deployment, until};

async fn post_with_clock(deployment: &Deployment, offset: &str) {
    let node = deployment.command(["api"]).with_clock(offset).start().await;
    post_visits(&producer(deployment, &node).await, 5).await;
    node.stop().await;
}

/// The rows in each daily snapshot.
async fn snapshot_rows(deployment: &Deployment) -> Vec<Value> {
    let listed: Vec<Value> = serde_json::from_str(&deployment.run(["snapshot", "list", "--json"]).await).unwrap();
    listed.iter().map(|snapshot| snapshot["rows"].clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn dates_leases_and_daily_snapshots_come_back_with_the_clock() {
    let deployment = Deployment::embedded();
    post_with_clock(&deployment, "+0").await;
    post_with_clock(&deployment, "+30d").await;
    deployment.command(["maintain"]).with_clock("+3d").succeeds().await;
    let doomed = deployment.command(["worker", "--only", "upkeep"]).with_clock("+3d").spawn();
    let index = deployment.stores().await.index;
    let db = rusqlite::Connection::open(deployment.settings().data_dir.join("index/index.db")).unwrap();
    let is_leased = || db.prepare("SELECT 1 FROM documents WHERE name = 'lease/upkeep'").unwrap().exists([]).unwrap();
    until("it has the lease", async || is_leased()).await;
    doomed.kill();

    post_with_clock(&deployment, "+0").await;
    deployment.run(["maintain"]).await;
    assert_eq!(deployment.count("events WHERE received_at <= now()").await, 10);
    assert_eq!(index.get(Collection::System, "lease/upkeep").await.unwrap(), None);

    // The day's snapshot was made too early, and is made again once the day is over.
    deployment.command(["maintain"]).with_clock("+2d").succeeds().await;
    assert_eq!(snapshot_rows(&deployment).await.iter().map(|rows| rows.as_u64().unwrap()).sum::<u64>(), 10);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn a_daily_snapshot_waits_for_a_paused_flow_and_retention_waits_for_the_snapshot() {
    let deployment = Deployment::embedded().with("lake.retention.events", "1d");
    post_with_clock(&deployment, "-4d").await;
    apply_copy(&deployment).await;
    deployment.run(["flow", "pause", "copy"]).await;
    deployment.run(["maintain"]).await;
    deployment.run(["flow", "resume", "copy"]).await;
    deployment.run(["maintain"]).await;
    assert_eq!(snapshot_rows(&deployment).await, [json!(5 + 5)]);
    assert_eq!(deployment.count("events").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn what_is_removed_while_the_clock_is_ahead_is_erased_in_time() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let (deleted, burned) = (node.upload("deleted").await, node.upload_with("burn=true", "burned").await);
    let kept = node.upload("kept").await;
    deployment.run(["maintain"]).await;

    let ahead = deployment.command(["api"]).with_clock("+30d").start().await;
    ahead.delete(&deleted).await.expect(204);
    ahead.read(&burned.key).await;
    ahead.read(&kept.key).await;
    ahead.stop().await;
    deployment.run(["maintain"]).await;
    assert_eq!(have_bodies(&deployment, [&deleted, &burned, &kept]).await, [false, false, true]);
}
