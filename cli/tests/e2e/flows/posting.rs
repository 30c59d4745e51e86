//! Events and log lines, as their producers send them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Method;
use serde_json::{Value, json};

use super::{documented, example, rows};
use crate::support::{Deployment, Reply, eventually, repository};

const KINDS: [&str; 6] = ["follow", "impression", "like", "share", "unfollow", "visit"];

on_both_profiles!(each_kind_in_each_encoding_lands_once_and_no_wild_clock_makes_a_partition);

async fn each_kind_in_each_encoding_lands_once_and_no_wild_clock_makes_a_partition(deployment: Deployment) {
    let node = deployment.start(["up"]).await;
    let producer = node.signed_in(&deployment.add_user("app", "producer").await);
    let first_day = jiff::Timestamp::now().strftime("%F").to_string();
    let mut sent = Vec::new();
    for (layout, is_gzip) in ["objects", "array", "lines"].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let occurred_at = if is_gzip { "1999-12-31T23:59:59Z" } else { "2099-01-01T00:00:00Z" };
        let id = |kind| format!("{kind} {layout} {is_gzip}");
        let events = KINDS.map(|kind| json!({"kind": kind, "event_id": id(kind), "occurred_at": occurred_at}));
        sent.extend(KINDS.map(|kind| json!([id(kind), kind, if is_gzip { 1999 } else { 2099 }])));
        let bodies = match layout {
            "objects" => events.iter().map(|event| format!("{event:#}")).collect(),
            "array" => vec![json!(events).to_string()],
            _ => vec![events.iter().map(|event| format!("{event}\r\n")).collect()],
        };
        for body in bodies {
            let request = producer.request(Method::POST, "/api/v1/events");
            let request =
                if is_gzip { request.header("content-encoding", "gzip").body(gzip(&body)) } else { request.body(body) };
            assert_eq!(Reply::to(request).await.unwrap().expect(202).json()["rejected"], json!([]));
        }
    }
    deployment.drained().await;

    sent.sort_by_key(Value::to_string);
    let landed = "SELECT event_id, kind, extract(year FROM occurred_at) AS year FROM events ORDER BY event_id";
    assert_eq!(rows(&deployment, landed).await, json!(sent));
    assert_eq!(deployment.count(&format!("events WHERE date NOT BETWEEN '{first_day}' AND current_date")).await, 0);
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn the_python_example_produces_straight_to_kafka() {
    let deployment = Deployment::cluster().await;
    let kafka = deployment.settings().kafka;
    let (brokers, topic) = (kafka.brokers.join(","), format!("{}events", kafka.prefix));
    let python = deployment.program(std::env::var("SPILLWAY_TEST_PYTHON").unwrap());
    python.args([&example("producer.py"), "--brokers", &brokers, "--topic", &topic, "u001", "u002"]).succeeds().await;
    deployment.run(["maintain"]).await;

    let landed = "SELECT kind, user_id, json_get_str(properties, 'source') AS source, \
                  received_at - occurred_at < INTERVAL '5 minutes' AS is_recent FROM events ORDER BY user_id";
    assert_eq!(
        rows(&deployment, landed).await,
        json!([["like", "u001", "example", true], ["like", "u002", "example", true]])
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn syslog_ng_ships_every_line_of_a_real_log_with_the_documented_configuration() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["up"]).await;
    let stack = std::env::var("SPILLWAY_TEST_STACK").unwrap();
    let mut log = std::fs::read_to_string(repository().join(stack).join("cassandra/log")).unwrap();
    // Cassandra may be in the middle of a line.
    log.truncate(log.rfind('\n').unwrap() + 1);
    log += "a \"quoted\" C:\\path,\ta tab, {\"json\": 1} and 한국어\n42\n";
    let configuration = documented("producers.md", "text")
        .replace("/var/log/app.log", &deployment.write("app.log", &log))
        .replace("http://127.0.0.1:8080", &node.url)
        .replace("API_KEY", &deployment.add_user("shipper", "producer").await);
    let own = |flag, name| format!("--{flag}={}", deployment.path(name).display());
    let _shipper = (deployment.program("syslog-ng").args(["--foreground", "--stderr", "--no-caps"]))
        .args([format!("--cfgfile={}", deployment.write("syslog-ng.conf", configuration))])
        .args([own("persist-file", "persist"), own("pidfile", "pid"), own("control", "control")])
        .spawn();

    let lines: Vec<Value> = log.lines().filter(|line| !line.is_empty()).map(|line| json!(["app", line])).collect();
    eventually("every line has landed", async || {
        let landed = deployment.count("logs").await;
        (landed >= lines.len() as u64).then_some(()).ok_or(format!("{landed} of {}", lines.len()))
    })
    .await;
    assert_eq!(rows(&deployment, "SELECT service, message FROM logs ORDER BY log_offset").await, json!(lines));
}
