use serde_json::json;

use crate::support::Deployment;

const TRAFFIC: &str = "SELECT kind, referrer_host, agent, properties, count(*) AS n FROM events \
                       WHERE kind <> 'impression' GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4";

fn with_rate_limits() -> Deployment {
    Deployment::embedded().with("limits.enabled", true)
}

#[tokio::test(flavor = "multi_thread")]
async fn one_seed_gives_the_same_labelled_traffic_with_a_server_or_without() {
    let (alone, beside) = (with_rate_limits(), with_rate_limits());
    alone.run(["demo", "--pastes", "3", "--seed", "7"]).await;
    let up = beside.start(["up"]).await;
    beside.command(["demo", "--pastes", "3", "--seed", "7"]).env("SPILLWAY_URL", &up.url).succeeds().await;
    up.stop().await;

    assert_eq!(alone.sql(TRAFFIC).await, beside.sql(TRAFFIC).await);
    let counts = "SELECT count(*) FILTER (WHERE kind = 'read') AS reads, \
                  count(DISTINCT paste_id) FILTER (WHERE referrer_host = 'news.example') AS viral, \
                  count(*) FILTER (WHERE concat(agent, user_id) NOT LIKE '%demo%') AS unlabelled, \
                  (SELECT count(*) FROM logs) AS logs FROM events";
    assert_eq!(alone.sql(counts).await, json!([{"reads": 300, "viral": 1, "unlabelled": 0, "logs": 30}]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_query_that_it_suggests_reads_the_lake_that_it_filled() {
    let deployment = Deployment::embedded();
    let report = deployment.run(["demo", "--pastes", "1", "--data-dir", "Ada's demo"]).await;
    let suggested = report.lines().last().unwrap().replacen("spillway", env!("CARGO_BIN_EXE_spillway"), 1);
    let table = deployment.program("sh").args(["-c", &suggested]).succeeds().await;
    assert!(table.lines().any(|row| row.contains("read") && row.contains("| 100 ")), "{table}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_demo_adds_to_an_earlier_one_but_to_real_rows_only_when_asked() {
    let (deployment, demo) = (Deployment::embedded(), ["demo", "--pastes", "1"]);
    deployment.run(demo).await;
    deployment.run(demo).await;
    // With no worker, the paste is only in the log.
    let node = deployment.start(["api"]).await;
    node.upload("real").await;

    assert!(deployment.refuses(demo).await.contains("`pastes` has real rows"));
    assert!(deployment.command(demo).env("SPILLWAY_URL", &node.url).fails().await.contains("`--mix`"));
    assert_eq!(deployment.count("pastes").await, 3);
    deployment.command(demo).args(["--mix"]).succeeds().await;
    assert_eq!(deployment.count("pastes").await, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_real_event_or_log_line_keeps_a_demo_out() {
    for (table, item) in [("events", json!({"kind": "visit"})), ("logs", json!({"message": "hello"}))] {
        let deployment = Deployment::embedded();
        let (key, node) = (deployment.add_user("app", "producer").await, deployment.start(["api"]).await);
        node.signed_in(&key).post_json(&format!("/api/v1/{table}"), &item).await.expect(202);

        assert!(deployment.refuses(["demo", "--pastes", "1"]).await.contains(&format!("`{table}` has real rows")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_key_for_a_server_it_waits_out_rate_limits_and_says_what_it_left_out() {
    let node = with_rate_limits().with("limits.anonymous_uploads", "1/2s").start(["api"]).await;

    let (elsewhere, demo) = (Deployment::embedded(), ["demo", "--pastes", "2", "--url", &node.url]);
    assert!(elsewhere.refuses(demo).await.contains("give `--mix`"));
    let report = elsewhere.command(demo).args(["--mix"]).succeeds().await;

    assert!(report.contains("2 pastes, 200 reads, no posted events or log lines"), "{report}");
    assert!(report.contains(&format!("spillway sql --url {}", node.url)), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_line_that_waits_for_a_paused_flow_keeps_a_demo_out() {
    let deployment = Deployment::embedded();
    let (key, node) = (deployment.add_user("app", "producer").await, deployment.start(["api"]).await);
    deployment.run(["flow", "pause", "logs"]).await;
    node.signed_in(&key).post_json("/api/v1/logs", &json!({"message": "hello"})).await.expect(202);

    assert!(deployment.refuses(["demo", "--pastes", "1"]).await.contains("`logs` is paused"));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_says_what_a_paused_flow_keeps_out_of_the_lake() {
    let deployment = Deployment::empty().await;
    deployment.run(["flow", "pause", "logs"]).await;
    let printed = deployment.run(["demo", "--pastes", "1"]).await;
    assert!(
        printed.contains("waits in the log") && printed.contains("`logs`") && !printed.contains("all in the lake"),
        "{printed}"
    );
}
