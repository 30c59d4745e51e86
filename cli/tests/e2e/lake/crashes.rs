//! Upkeep and snapshots that are cut off at their worst moments.

use serde_json::json;
use spillway_domain::runtime::failpoint::{self, Failpoint};

use super::{run_for_json, visit};
use crate::support::Deployment;

async fn crash_at(deployment: &Deployment, point: Failpoint, visit: usize, arguments: &[&str]) {
    let plan = format!("{}=crash@{visit}", point.name());
    let outcome = deployment.command(arguments).env(failpoint::VARIABLE, &plan).finish().await;
    assert_eq!(outcome.status.code(), None, "it did not reach {plan}: {}", outcome.stderr);
}

#[tokio::test(flavor = "multi_thread")]
async fn rollups_equal_a_recount_after_crashes_in_a_pass_a_recount_and_a_compaction() {
    let deployment = Deployment::embedded();
    let producer = deployment.add_user("app", "producer").await;
    visit(&deployment, &producer).await;
    crash_at(&deployment, Failpoint::RollupFilesWritten, 1, &["maintain"]).await;
    crash_at(&deployment, Failpoint::RollupFilesWritten, 2, &["maintain"]).await;
    visit(&deployment, &producer).await;
    crash_at(&deployment, Failpoint::CompactFilesWritten, 1, &["maintain"]).await;
    deployment.run(["flow", "replay", "events"]).await;
    deployment.run(["maintain"]).await;

    let rolled_up = "SELECT paste_id, sum(reads) AS reads, sum(likes) AS likes, sum(shares) AS shares,
                            sum(visitors) AS visitors
                     FROM paste_stats GROUP BY 1 ORDER BY 1";
    let recounted = "SELECT paste_id, count(*) FILTER (WHERE kind = 'read') AS reads,
                            count(DISTINCT event_id) FILTER (WHERE kind = 'like') AS likes,
                            count(*) FILTER (WHERE kind = 'share') AS shares, count(DISTINCT visitor) AS visitors
                     FROM events GROUP BY 1 ORDER BY 1";
    assert_eq!(deployment.sql(rolled_up).await, deployment.sql(recounted).await);
    assert_eq!(deployment.count("events").await, 2 * 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_cut_off_by_a_crash_is_not_listed_and_its_name_is_free() {
    let deployment = Deployment::embedded();
    visit(&deployment, &deployment.add_user("app", "producer").await).await;
    crash_at(&deployment, Failpoint::SnapshotCopied, 1, &["snapshot", "create", "q1"]).await;
    assert_eq!(run_for_json(&deployment, &["snapshot", "list"]).await, json!([]));
    assert!(deployment.refuses(["snapshot", "verify", "q1"]).await.contains("no snapshot `q1`"));

    deployment.run(["snapshot", "create", "q1"]).await;
    assert!(deployment.run(["snapshot", "verify", "q1"]).await.contains("intact"));
}
