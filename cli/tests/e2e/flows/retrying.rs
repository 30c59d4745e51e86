//! A retry counts once, and no posted item vanishes.

use reqwest::Method;
use serde_json::{Value, json};
use spillway_domain::stores::log::Topic;

use super::rows;
use crate::support::{Client, Deployment, Reply, free_address, until};

const REVENUE: &str =
    r#"flows.revenue = { from = "earliest", query = "SELECT CAST(target AS INT) AS cents FROM events" }"#;

async fn post(producer: &Client, topic: Topic, key: &str, body: &str) -> Value {
    let request = producer.request(Method::POST, &format!("/api/v1/{topic}")).header("idempotency-key", key);
    Reply::to(request.body(body.to_owned())).await.unwrap().expect(202).json()
}

on_both_profiles!(a_batch_that_is_posted_three_times_lands_once_with_its_rejects_and_is_counted);

async fn a_batch_that_is_posted_three_times_lands_once_with_its_rejects_and_is_counted(deployment: Deployment) {
    let (key, ops) = (deployment.add_user("shop", "producer").await, free_address());
    deployment.run(["flow", "apply", &deployment.write("flows.toml", REVENUE)]).await;
    let node = deployment.with("ops.listen", ops).start(["up"]).await;
    let (producer, secret) = (node.signed_in(&key), node.upload("unlisted").await);
    let event = |id: u32| json!({ "kind": "visit", "target": 100, "event_id": (id < 25).then_some(id) }).to_string();
    let bad = json!({ "kind": "poke", "paste": secret.key, "target": format!("/raw/{} by {key}", secret.key) });
    let events = (0..50).map(event).chain([bad.to_string(), format!("{{\"paste\": \"{}", secret.key)]);
    let (events, logs) =
        (events.collect::<Vec<_>>().join("\n"), "{\"msg\": \"same\"}\n".repeat(50) + "oops from 203.0.113.7");
    for _ in 0..3 {
        post(&producer, Topic::Events, "one", &events).await;
        post(&producer, Topic::Logs, "one", &logs).await;
    }
    post(&producer, Topic::Logs, "one", r#"{"msg": "same"}"#).await;
    deployment.drained().await;

    let counts = "SELECT count(*) AS n, (SELECT sum(cents) FROM revenue) AS cents, (SELECT count(*) FROM logs) AS lines \
                  FROM events WHERE producer = 'shop'";
    assert_eq!(rows(&deployment, counts).await, json!([[50, 5000, 51]]));
    let shown = r#"{"kind":"poke","paste":"[redacted]","target":"/raw/[redacted] by [redacted]"}"#;
    let expected = json!([
        ["events", "shop", null, 33],
        ["events", "shop", shown, bad.to_string().len()],
        ["logs", "shop", "oops from [redacted]", 21],
    ]);
    assert_eq!(
        rows(&deployment, "SELECT flow, producer, payload, size FROM rejected ORDER BY flow, size").await,
        expected
    );
    let metrics = Client::new(&format!("http://{ops}"));
    for line in ["spillway_repeats_total{flow=\"revenue\"} 104\n", "spillway_repeats_total{flow=\"logs\"} 102\n"] {
        until(line, async || metrics.get("/metrics").await.text().contains(line)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn no_repeat_comes_back_in_a_replay_or_a_new_flow_after_the_log_is_trimmed() {
    let deployment = Deployment::embedded().with("log.retention", "115m");
    let key = deployment.add_user("shop", "producer").await;
    for (clock, id) in [("-200m", 1), ("-150m", 1), ("-130m", 2), ("-100m", 2), ("-10m", 3)] {
        let node = deployment.command(["api"]).with_clock(clock).start().await;
        node.signed_in(&key).post_events([json!({ "kind": "visit", "event_id": id, "target": id })]).await;
        node.stop().await;
    }
    deployment.run(["maintain"]).await;
    // The first record past the retention keeps its window: the two before it.
    assert_eq!(deployment.stores().await.log.describe(Topic::Events).await.unwrap().held[&0], 1..5);

    deployment.run(["flow", "replay", "events"]).await;
    deployment.run(["flow", "apply", &deployment.write("flows.toml", REVENUE)]).await;
    deployment.run(["maintain"]).await;
    assert_eq!(rows(&deployment, "SELECT log_offset FROM events ORDER BY 1").await, json!([[0], [2], [4]]));
    assert_eq!(rows(&deployment, "SELECT cents FROM revenue").await, json!([[3]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retention_shorter_than_the_window_lets_no_retry_land() {
    let deployment = Deployment::embedded().with("log.retention", "1ms");
    let node = deployment.start(["api"]).await;
    let producer = node.signed_in(&deployment.add_user("shop", "producer").await);
    producer.post_events([json!({ "kind": "visit" })]).await;
    for _ in 0..2 {
        producer.post_events([json!({ "kind": "visit", "event_id": 1 })]).await;
        deployment.run(["maintain"]).await;
    }
    assert_eq!(deployment.stores().await.log.describe(Topic::Events).await.unwrap().held[&0], 1..3);
    assert_eq!(deployment.count("events").await, 2);
}
