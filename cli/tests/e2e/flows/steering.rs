//! The flow of the manual, steered while the workers run.

use serde_json::{Value, json};

use super::{documented, example, rows};
use crate::support::{Deployment, until};

const PLAYS: &str = "SELECT event_id, region FROM video_plays ORDER BY event_id";

on_both_profiles!(a_flow_gives_exact_rows_through_pause_resume_and_replay);

async fn a_flow_gives_exact_rows_through_pause_resume_and_replay(deployment: Deployment) {
    let node = deployment.start(["up"]).await;
    let producer = node.signed_in(&deployment.add_user("app", "producer").await);
    let flows = documented("flows.md", "toml");
    producer.post_events([play("a", "u001", "video", 5), play("b", "u001", "audio", 50)]).await;
    deployment.run(["import", &example("flows/regions.csv"), "--table", "regions"]).await;
    assert_eq!(
        deployment.run(["flow", "apply", &deployment.write("flows.toml", &flows)]).await,
        "video_plays: created\n"
    );
    producer.post_events([play("c", "u009", "video", 60)]).await;
    deployment.drained().await;
    assert_eq!(rows(&deployment, PLAYS).await, json!([["a", "Europe"], ["c", null]]));

    deployment.run(["flow", "pause", "video_plays"]).await;
    producer.post_events([play("d", "u002", "video", 30)]).await;
    until("the other flows go on", async || deployment.count("events").await == 4).await;
    let paused = deployment.consumer("video_plays").await;
    assert_eq!((&paused["state"], &paused["lag"]), (&json!("paused"), &json!(1)));
    assert!(deployment.refuses(["flow", "replay", "video_plays"]).await.contains("is paused"));

    deployment.run(["flow", "resume", "video_plays"]).await;
    deployment.drained().await;
    assert_eq!(rows(&deployment, PLAYS).await, json!([["a", "Europe"], ["c", null], ["d", "Asia"]]));

    let regions = deployment.write("regions.csv", "user_id,region\nu002,Oceania\nu009,Africa\n");
    deployment.run(["import", &regions, "--table", "regions", "--replace"]).await;
    deployment
        .run(["flow", "apply", &deployment.write("flows.toml", flows.replace("min_seconds = 0", "min_seconds = 10"))])
        .await;
    deployment.run(["flow", "replay", "video_plays"]).await;
    deployment.drained().await;
    assert_eq!(rows(&deployment, PLAYS).await, json!([["c", "Africa"], ["d", "Oceania"]]));
    assert_eq!(deployment.count("events").await, 4);
}

fn play(id: &str, user: &str, media: &str, seconds: u32) -> Value {
    json!({"kind": "visit", "event_id": id, "user_id": user, "properties": {"media": media, "seconds": seconds}})
}
