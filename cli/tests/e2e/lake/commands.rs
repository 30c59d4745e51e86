//! What `snapshot`, `tables` and the routes for statistics show.

use std::path::Path;

use serde_json::json;

use super::{run_for_json, visit};
use crate::support::Deployment;

#[tokio::test(flavor = "multi_thread")]
async fn statistics_trending_and_tables_show_what_happened() {
    let deployment = Deployment::embedded();
    let paste = visit(&deployment, &deployment.add_user("app", "producer").await).await;
    deployment.run(["maintain"]).await;

    let node = deployment.start(["api"]).await;
    let stats = node.get(&format!("/api/v1/pastes/{}/stats", paste.key)).await.expect(200).json();
    assert_eq!(["reads", "visitors", "likes", "shares"].map(|count| stats[count].as_i64().unwrap()), [3, 1, 1, 1]);
    assert!(stats["last_accessed"].is_string(), "{stats}");
    let trending = node.get("/api/v1/trending").await.expect(200).json();
    let [trend] = trending["items"].as_array().unwrap().as_slice() else { panic!("{trending}") };
    assert_eq!((&trend["key"], &trend["reads"]), (&json!(paste.key), &json!(3)));

    let tables = run_for_json(&deployment, &["tables"]).await;
    let events = &tables[0];
    assert_eq!((&events["name"], &events["rows"]), (&json!("events"), &json!(6)));
    assert!(events["updated_at"].is_string() && events["last_closed_day"].is_string(), "{events}");
}

#[tokio::test(flavor = "multi_thread")]
async fn snapshots_are_made_listed_and_removed_by_name() {
    let deployment = Deployment::empty().await;
    let folder = deployment.run(["snapshot", "create", "2031-Q1"]).await;
    let folder = folder.strip_suffix('\n').unwrap();
    assert!(Path::new(folder).join("manifest.json").is_file());
    assert_eq!(run_for_json(&deployment, &["snapshot", "list"]).await[0]["location"], folder);
    assert!(deployment.refuses(["snapshot", "create", "../events"]).await.contains("cannot name a snapshot"));

    std::fs::write(Path::new(folder).join("extra.parquet"), "").unwrap();
    assert!(
        deployment.refuses(["snapshot", "verify", "2031-Q1"]).await.contains("extra.parquet is not in the manifest")
    );
    deployment.run(["snapshot", "rm", "2031-Q1"]).await;
    assert!(!Path::new(folder).exists());
}
