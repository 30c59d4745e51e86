//! Nothing is deleted by a process that was never told the rules, and nothing unread by Kafka.

use std::time::Duration;

use serde_json::{Value, json};
use spillway_domain::stores::log::Topic;

use super::{apply_copy, post_visits, producer};
use crate::support::{Contents, Deployment, until};

on_both_profiles!(
    a_paused_flow_outlasts_the_retention_of_the_log,
    a_backlog_past_its_limit_fails_a_flow_or_holds_producers_back
);

async fn records_held(deployment: &Deployment) -> i64 {
    deployment.stores().await.log.describe(Topic::Events).await.unwrap().held.values().map(|it| it.end - it.start).sum()
}

async fn records_trimmed(deployment: &Deployment) -> i64 {
    deployment.stores().await.log.describe(Topic::Events).await.unwrap().held.values().map(|it| it.start).sum()
}

/// What the table's newest metadata tells other tools.
fn declared_history(deployment: &Deployment, table: &str) -> Value {
    let log = std::fs::read_dir(deployment.settings().data_dir.join("lake").join(table).join("_delta_log")).unwrap();
    let mut commits: Vec<_> = log.map(|entry| entry.unwrap().path()).collect();
    commits.retain(|file| file.extension().is_some_and(|it| it == "json"));
    commits.sort();
    let text: String = commits.iter().map(|file| std::fs::read_to_string(file).unwrap() + "\n").collect();
    let line = text.lines().rfind(|line| line.starts_with("{\"metaData\"")).unwrap();
    serde_json::from_str::<Value>(line).unwrap()["metaData"]["configuration"]["delta.deletedFileRetentionDuration"]
        .clone()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn a_bare_maintain_or_demo_keeps_what_the_workers_keep() {
    let bare = Deployment::embedded();
    let node = bare.command(["api"]).with_clock("-10d").start().await;
    post_visits(&producer(&bare, &node).await, 5).await;
    node.stop().await;
    // No worker has recorded anything yet.
    bare.run(["maintain"]).await;
    assert_eq!(records_held(&bare).await, 5);

    let server = bare.with("log.retention", "30d").start(["up"]).await;
    until("it is at work", async || bare.status().await["workers"] != 0).await;
    bare.run(["maintain"]).await;
    assert_eq!(records_held(&bare).await, 5);
    server.stop().await;
    bare.run(["demo", "--pastes", "1", "--mix"]).await;
    assert_eq!(records_trimmed(&bare).await, 0);

    // Its successor is set otherwise, and that is followed too.
    let server = bare.with("log.retention", "9d").start(["worker", "--only", "logs"]).await;
    let disagreements = async || bare.status().await["disagreements"].clone();
    until("they disagree", async || disagreements().await != json!([])).await;
    assert!(bare.status_text().await.contains("workers disagree on `log.retention` (30d, 9d), and 30d holds"));
    server.stop().await;
    let server = bare.with("log.retention", "9d").start(["worker"]).await;
    until("it has taken their place", async || disagreements().await == json!([])).await;
    server.stop().await;
    bare.run(["maintain"]).await;
    assert_eq!(records_trimmed(&bare).await, 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_workers_the_one_that_keeps_longer_and_the_one_that_erases_sooner_win() {
    let deployment = Deployment::embedded();
    let keeper = deployment.with("lake.retention.events", "30d").start(["up"]).await;
    until("it is at work", async || deployment.status().await["workers"] == 1).await;
    let _hasty = deployment.with("log.retention", "1ms").with("pastes.erase_within", "2s").start(["worker"]).await;
    post_visits(&producer(&deployment, &keeper).await, 5).await;
    deployment.drained().await;

    // The sweep that erases the second paste began after the events were stored.
    for _ in 0..2 {
        let paste = keeper.upload("brief").await;
        let key = deployment.stored_key(&paste.key).await;
        let is_stored = async || Contents::packed_keys(&deployment).await.contains(&key);
        until("it is stored", &is_stored).await;
        keeper.delete(&paste).await.expect(204);
        until("it is erased", async || !is_stored().await).await;
    }
    assert_eq!(records_held(&deployment).await, 5 + 2);
    let expected = [
        "workers disagree on `lake.retention.events` (30d, never), and never holds",
        "workers disagree on `log.retention` (1ms, 7d), and 7d holds",
        "workers disagree on `pastes.erase_within` (24h, 2s), and 2s holds",
    ];
    assert_eq!(deployment.status().await["disagreements"], json!(expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_tell_other_tools_how_much_history_to_keep() {
    let deployment = Deployment::embedded();
    deployment.run(["import", &deployment.write("a.csv", "n\n1\n"), "--table", "imported"]).await;
    let declared = || ["events", "paste_stats", "imported"].map(|table| declared_history(&deployment, table));
    assert_eq!(declared(), ["interval 7 days"; 3]);
    deployment.with("lake.history", "45d").run(["maintain"]).await;
    assert_eq!(declared(), ["interval 45 days"; 3]);
}

async fn a_paused_flow_outlasts_the_retention_of_the_log(deployment: Deployment) {
    let deployment = deployment.with("log.retention", "1s").with("pastes.erase_within", "4s");
    apply_copy(&deployment).await;
    deployment.run(["flow", "pause", "copy"]).await;
    let node = deployment.start(["up"]).await;
    post_visits(&producer(&deployment, &node).await, 10).await;
    until("the other flow has them", async || deployment.count("events").await == 10).await;
    // Nothing must happen, so this wait is by the clock: the test broker looks for old segments every 2 s.
    tokio::time::sleep(Duration::from_secs(6)).await;
    deployment.run(["flow", "resume", "copy"]).await;
    deployment.drained().await;
    assert_eq!((deployment.count("copy").await, deployment.count("rejected").await), (10, 0));
    until("the log is trimmed once they are read", async || records_held(&deployment).await == 0).await;
}

async fn a_backlog_past_its_limit_fails_a_flow_or_holds_producers_back(deployment: Deployment) {
    let deployment =
        deployment.with("log.retention", "1s").with("log.max_unread", "20KB").with("pastes.erase_within", "4s");
    apply_copy(&deployment).await;
    deployment.run(["flow", "pause", "copy"]).await;
    let node = deployment.start(["up"]).await;
    let app = producer(&deployment, &node).await;
    // An event is some 60 bytes.
    post_visits(&app, 250).await;
    assert!(deployment.status_text().await.contains("`copy`: its backlog is about"));
    assert_eq!(deployment.consumer("copy").await["state"], "paused");

    post_visits(&app, 250).await;
    until("the flow fails", async || deployment.consumer("copy").await["state"] == "failed").await;
    let lost =
        async || deployment.sql("SELECT sum(records) AS n FROM rejected WHERE flow = 'copy'").await[0]["n"].as_u64();
    until("its range is noted", async || lost().await.is_some()).await;
    deployment.run(["flow", "resume", "copy"]).await;
    deployment.drained().await;
    assert_eq!(deployment.count("copy").await + lost().await.unwrap(), 500);

    deployment.run(["flow", "rm", "copy"]).await;
    deployment.run(["flow", "pause", "events"]).await;
    post_visits(&app, 500).await;
    let mut accepted = 1000;
    let mut post_one = async || {
        let status = app.post_json("/api/v1/events", &json!([{ "kind": "visit" }])).await.status;
        accepted += u64::from(status == 202);
        status
    };
    until("producers are held back", async || post_one().await == 503).await;
    node.upload("other topics go on").await;
    deployment.run(["flow", "resume", "events"]).await;
    until("they are let in again", async || post_one().await == 202).await;
    deployment.drained().await;
    assert_eq!(deployment.count("events").await, accepted);
}
