//! Rollups, upkeep and snapshots, as an operator and other programs see them.

mod commands;
mod crashes;
mod readers;

use serde_json::{Value, json};

use crate::support::{Deployment, Uploaded};

/// Makes a public paste and an unlisted one. The public one gets three reads from one visitor, a share, and a like
/// that is posted twice. Every flow commits before this returns.
async fn visit(deployment: &Deployment, producer: &str) -> Uploaded {
    let node = deployment.with("lake.rollup_every", "1h").with("lake.upkeep_every", "1h").start(["up"]).await;
    let (paste, other) = (node.upload_with("visibility=public", "one").await, node.upload("two").await);
    for key in [&paste.key, &paste.key, &paste.key, &other.key] {
        node.read(key).await;
    }
    let like = json!({"kind": "like", "paste": paste.key, "event_id": format!("like-{}", paste.key)});
    let producer = node.signed_in(producer);
    producer.post_events([like.clone(), json!({"kind": "share", "paste": paste.key})]).await;
    producer.post_events([like]).await;
    producer.post_json("/api/v1/logs", &json!({"message": "hello"})).await.expect(202);
    deployment.drained().await;
    node.stop().await;
    paste
}

async fn run_for_json(deployment: &Deployment, arguments: &[&str]) -> Value {
    serde_json::from_str(&deployment.run(arguments.iter().chain(&["--json"])).await).unwrap()
}
