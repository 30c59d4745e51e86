//! The files of `examples/flows`.

use serde_json::json;

use super::{example, rows};
use crate::support::Deployment;

#[tokio::test(flavor = "multi_thread")]
async fn the_examples_route_media_enrich_impressions_and_filter_errors() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let producer = node.signed_in(&deployment.add_user("app", "producer").await);
    let visit = |id, properties| json!({"kind": "visit", "event_id": id, "properties": properties});
    let impression = |user| json!({"kind": "impression", "user_id": user});
    producer
        .post_events([
            visit("photo", json!({"media": "image", "width": 800})),
            visit("song", json!({"media": "audio", "seconds": 12.5})),
            visit("skipped song", json!({"media": "audio", "seconds": 2})),
            visit("film", json!({"media": "video", "seconds": 3, "quality": "hd"})),
            visit("skipped film", json!({"media": "video", "seconds": 1})),
            impression("u002"),
            impression("u777"),
        ])
        .await;
    let lines = json!([
        {"service": "shop", "level": "info", "message": "started"},
        {"service": "shop", "level": "ERROR", "message": "out of stock", "trace_id": "t1"},
        {"message": "an error, in words only"},
    ]);
    producer.post_json("/api/v1/logs", &lines).await.expect(202);

    deployment.run(["import", &example("flows/regions.csv"), "--table", "regions"]).await;
    let preview = deployment.run(["flow", "apply", &example("flows/errors.toml"), "--dry-run"]).await;
    assert!(preview.starts_with("errors: would be created") && preview.contains("out of stock"), "{preview}");
    for file in ["media", "impressions", "errors"] {
        deployment.run(["flow", "apply", &example(&format!("flows/{file}.toml"))]).await;
    }
    deployment.run(["maintain"]).await;

    for (query, expected) in [
        ("SELECT event_id, width FROM image_views", json!([["photo", 800]])),
        ("SELECT event_id, seconds FROM audio_plays", json!([["song", 12.5]])),
        ("SELECT event_id, quality FROM video_views", json!([["film", "hd"]])),
        (
            "SELECT region, plan FROM impressions_by_region ORDER BY user_id",
            json!([["Asia", "team"], ["unknown", null]]),
        ),
        ("SELECT service, message, trace_id FROM errors", json!([["shop", "out of stock", "t1"]])),
    ] {
        assert_eq!(rows(&deployment, query).await, expected, "{query}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flows_file_that_windows_saved_changes_nothing() {
    let deployment = Deployment::embedded();
    deployment.run(["flow", "apply", &example("flows/errors.toml")]).await;
    let saved =
        format!("\u{feff}{}", std::fs::read_to_string(example("flows/errors.toml")).unwrap().replace('\n', "\r\n"));
    assert_eq!(deployment.run(["flow", "apply", &deployment.write("errors.toml", saved)]).await, "errors: unchanged\n");
}
