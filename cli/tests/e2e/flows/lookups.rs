//! Imported tables that flows join.

use serde_json::json;

use super::{example, rows};
use crate::support::Deployment;

#[tokio::test(flavor = "multi_thread")]
async fn a_running_flow_sees_a_new_version_of_its_lookup() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["up"]).await;
    let producer = node.signed_in(&deployment.add_user("app", "producer").await);
    deployment.run(["import", &example("flows/regions.csv"), "--table", "regions"]).await;
    deployment.run(["flow", "apply", &example("flows/impressions.toml")]).await;
    let impression = json!({"kind": "impression", "user_id": "u001"});
    producer.post_events([impression.clone()]).await;
    deployment.drained().await;

    let moved = deployment.write("regions.csv", "user_id,region,plan\nu001,Africa,free\n");
    deployment.run(["import", &moved, "--table", "regions", "--replace"]).await;
    producer.post_events([impression]).await;
    deployment.drained().await;
    let regions = rows(&deployment, "SELECT region FROM impressions_by_region ORDER BY log_offset").await;
    assert_eq!(regions, json!([["Europe"], ["Africa"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lookup_that_is_missing_or_too_large_is_refused_at_apply() {
    let deployment = Deployment::embedded().with("flows.lookup_bytes", "16KiB");
    let apply = ["flow", "apply", &example("flows/impressions.toml")];
    assert!(deployment.refuses(apply).await.contains("spillway import FILE --table regions"));

    let users: String = (0..2000).map(|user| format!("u{user},Europe,free\n")).collect();
    deployment
        .run(["import", &deployment.write("big.csv", format!("user_id,region,plan\n{users}")), "--table", "regions"])
        .await;
    let refusal = deployment.refuses(apply).await;
    assert!(refusal.contains("impressions_by_region") && refusal.contains("flows.lookup_bytes"), "{refusal}");
    assert!(!deployment.run(["flow", "list"]).await.contains("impressions_by_region"));
}
