use serde_json::json;
use spillway_domain::stores::log::{Topic, flow_group};

use crate::support::{Deployment, until};

#[tokio::test(flavor = "multi_thread")]
async fn status_fails_without_a_worker_names_what_none_runs_and_passes_with_a_paused_flow() {
    let deployment = Deployment::empty().await;
    assert!(deployment.refuses(["status"]).await.contains("no worker is running"));
    assert_eq!(deployment.consumer("events").await["state"], "stalled");

    let _some = deployment.start(["worker", "--only", "paste-writer,pastes,events"]).await;
    deployment.status_names("no worker runs `logs`").await;
    assert_eq!(deployment.consumer("events").await["state"], "running");

    deployment.run(["flow", "pause", "logs"]).await;
    let shown = deployment.run(["status"]).await;
    assert!(shown.lines().any(|line| line.starts_with("logs ") && line.contains("paused")), "{shown}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_that_stores_nothing_of_its_backlog_is_not_called_running() {
    let deployment = Deployment::embedded().with("flows.timeout", "1000s").with("drain_within", "1s");
    let flow = "flows.slow.query = 'SELECT date, levenshtein(message, reverse(message)) AS distance FROM logs'";
    deployment.run(["flow", "apply", &deployment.write("slow.toml", flow)]).await;
    let key = deployment.add_user("app", "producer").await;
    let node = deployment.start(["up"]).await;
    node.signed_in(&key).post("/api/v1/logs", json!({ "message": "ab".repeat(500_000) }).to_string()).await.expect(202);

    let status = deployment.status_names("`slow` is stalled").await;
    assert_eq!(status["problems"].as_array().unwrap().len(), 1, "{status:#}");
    assert!(deployment.consumer("slow").await["since"].is_string());
    deployment.run(["flow", "rm", "slow"]).await;
    deployment.status_clears().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_flows_group_in_kafka_has_its_tables_offsets() {
    let deployment = Deployment::cluster().await;
    let key = deployment.add_user("app", "producer").await;
    let node = deployment.start(["up"]).await;
    node.signed_in(&key).post_events(vec![json!({ "kind": "visit" }); 25]).await;
    deployment.drained().await;

    let log = deployment.stores().await.log;
    let committed = async || log.committed(Topic::Events, &flow_group("events")).await.unwrap();
    until("the group has them", async || committed().await.values().map(|it| it.offset).sum::<i64>() == 25).await;
}
