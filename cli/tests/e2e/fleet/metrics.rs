use std::collections::BTreeSet;
use std::path::Path;

use futures::future::join_all;
use serde_json::json;

use super::node::Node;
use crate::support::{Deployment, repository, until};

const FLOW: &str = r#"
[flows.numbers]
query = "SELECT CAST(target AS INT) AS number FROM events WHERE kind = 'visit'"
"#;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics_and_they_hold_all_that_the_alerts_name() {
    let deployment = Deployment::embedded().with("ops.status_every", "2s");
    let node = Node::start(&deployment, &["up"]).await;
    let paste = node.process.upload("twelve bytes").await;
    until("the paste is hot", async || {
        join_all((0..50).map(|_| node.process.read(&paste.key))).await;
        node.metric("spillway_hot_paste_reads_per_second", &["paste_id="]).await.is_some()
    })
    .await;
    node.process.get("/readyz").await.expect(200);
    node.reports("spillway_status_up", &[], Some(1.0)).await;
    node.reports("spillway_upkeep_failures_total", &[], Some(0.0)).await;

    let scrape = node.scrape().await;
    deployment.program("promtool").args(["check", "metrics"]).stdin(scrape.as_str()).succeeds().await;
    let samples = scrape.lines().filter(|line| !line.starts_with('#')).flat_map(metric_names).collect();
    let named = metric_names(&read("compose/prometheus/alerts.yml"));
    assert!(named.len() > 10, "the rules name only {named:?}");
    assert_eq!(named.difference(&samples).collect::<Vec<_>>(), [""; 0], "these have no samples");
    for label in [r#"route="/readyz""#, r#"route="/raw/{key}""#, r#"topic="pastes""#] {
        assert!(scrape.contains(label), "the rules select by {label}, which no series has");
    }
    assert!(node.metric("spillway_http_sent_bytes_total", &[]).await > Some(12.0));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_rules_and_they_fire_when_they_should() {
    let (deployment, folder) = (Deployment::embedded(), repository().join("compose/prometheus"));
    for (command, file) in [(["check", "config"], "prometheus.yml"), (["test", "rules"], "alerts.test.yml")] {
        deployment.program("promtool").args(command).args([folder.join(file)]).succeeds().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_follow_a_flow_through_lag_rejects_and_failure_to_its_removal() {
    let deployment = Deployment::embedded().with("ops.status_every", "500ms");
    let key = deployment.add_user("app", "producer").await;
    deployment.run(["flow", "apply", &deployment.write("flows.toml", FLOW)]).await;
    deployment.run(["flow", "pause", "numbers"]).await;
    let node = Node::start(&deployment, &["up"]).await;
    let (producer, flow) = (node.process.signed_in(&key), [r#"consumer="numbers""#]);
    let visit = |target: &str| json!({"kind": "visit", "target": target});

    producer.post_events(["1", "2", "three"].map(visit)).await;
    node.reports("spillway_consumer_lag_records", &flow, Some(3.0)).await;
    assert_eq!(node.metric("spillway_consumer_paused", &flow).await, Some(1.0));
    assert!(node.metric("spillway_consumer_lag_seconds", &flow).await > Some(0.0));
    assert_eq!(node.metric("spillway_rejects_total", &[r#"flow="numbers""#]).await, Some(0.0));

    deployment.run(["flow", "resume", "numbers"]).await;
    node.reports("spillway_consumer_lag_records", &flow, Some(0.0)).await;
    node.reports("spillway_rejects_total", &[r#"flow="numbers""#], Some(1.0)).await;

    deployment.run(["flow", "set", "numbers", "max_rejects=1"]).await;
    until("the flow fails", async || {
        producer.post_events(["four", "five", "six"].map(visit)).await;
        node.metric("spillway_consumer_failed", &flow).await == Some(1.0)
    })
    .await;

    deployment.run(["flow", "rm", "numbers"]).await;
    node.reports("spillway_consumer_failed", &flow, None).await;
}

#[test]
fn every_metric_has_a_help_text_and_is_in_the_manual_as_is_every_alert() {
    let recorded = names_recorded_under(repository());
    let described = metric_names(&(read("cli/src/ops/metric_descriptions.rs") + &read("cli/src/ops/status_gauges.rs")));
    let manual = read("docs/operations.md");

    assert!(recorded.contains("spillway_events_dropped_total"), "the search found only {recorded:?}");
    assert_eq!(recorded.difference(&described).collect::<Vec<_>>(), [""; 0], "these have no help text");
    let alerts = read("compose/prometheus/alerts.yml");
    let alerts = alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    for name in described.iter().map(String::as_str).chain(alerts) {
        assert!(manual.contains(&format!("`{name}`")), "docs/operations.md does not list {name}");
    }
}

#[tokio::test]
async fn an_address_that_is_taken_is_refused_by_the_name_of_its_setting() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for setting in ["ops.listen", "ops.agent_listen"] {
        let refusal = Deployment::embedded().with(setting, taken.local_addr().unwrap()).refuses(["worker"]).await;
        assert!(refusal.contains(&format!("`{setting}`: cannot listen")), "{refusal}");
    }
}

fn read(file: &str) -> String {
    std::fs::read_to_string(repository().join(file)).unwrap()
}

/// Leaves out the names of crates, in `use` lines, and patterns, in comments.
fn metric_names(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "_:*".contains(c)));
    words.filter(|word| word.starts_with("spillway_") && !word.contains([':', '*'])).map(str::to_owned).collect()
}

/// What the workspace's source passes to the macros of `metrics`.
fn names_recorded_under(path: &Path) -> BTreeSet<String> {
    if path.is_dir() && !["target", "tests", ".git"].iter().any(|name| path.ends_with(name)) {
        return path.read_dir().unwrap().flat_map(|entry| names_recorded_under(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return BTreeSet::new();
    }
    let source = std::fs::read_to_string(path).unwrap();
    let calls = ["counter!(", "gauge!(", "histogram!("].into_iter().flat_map(|call| source.split(call).skip(1));
    calls.flat_map(|arguments| metric_names(arguments.split([',', ')']).next().unwrap())).collect()
}
