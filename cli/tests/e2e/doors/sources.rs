//! Topics that a team has already, written by confluent-kafka. The schema registry is a stand-in.

use serde_json::{Value, json};
use spillway_domain::runtime::failpoint::{self, Failpoint};

use crate::flows::rows;
use crate::support::{Deployment, Process, Stack, free_address, repository, until};

struct ForeignTopic<'a> {
    deployment: &'a Deployment,
    name: String,
}

impl<'a> ForeignTopic<'a> {
    async fn create(deployment: &'a Deployment, configs: Value) -> Self {
        let topic = Self { deployment, name: format!("team.{:012x}", rand::random::<u64>() >> 16) };
        topic.owner("create", &[&configs.to_string()]).await;
        topic
    }

    async fn owner(&self, step: &str, arguments: &[&str]) -> Value {
        self.deployment.python("own_a_topic.py", &[&[step, &self.name], arguments].concat()).await
    }

    fn flows_file(&self, text: &str) -> String {
        self.deployment.write("flows.toml", text.replace("TOPIC", &self.name))
    }
}

/// One machine, beside a Kafka that is not its own.
fn beside_kafka() -> Deployment {
    Deployment::embedded().with("kafka.brokers", Deployment::on(&Stack::shared()).settings().kafka.brokers)
}

async fn has_rows(deployment: &Deployment, table: &str, count: u64) {
    until(&format!("`{table}` has {count} rows"), async || deployment.count(table).await >= count).await;
}

const ORDERS: &str = r#"
[sources.orders]
topic = "TOPIC"
format = "json"

[flows.orders]
from = "earliest"
query = "SELECT * FROM orders"

[flows.order_ids]
from = "earliest"
query = "SELECT orderId FROM orders"
"#;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_json_topic_lands_once_through_a_crash_a_new_field_and_a_replay_and_is_left_as_it_was() {
    let deployment = Deployment::cluster().await.with("log.retention", "1s").with("kafka.session_timeout", "6s");
    let topic = ForeignTopic::create(&deployment, json!({})).await;
    topic.owner("orders", &["0", "100", "{}"]).await;
    let untouched = topic.owner("describe", &[]).await;
    let applied = deployment.run(["flow", "apply", &topic.flows_file(ORDERS)]).await;
    assert!(applied.contains("source orders: orderid BIGINT, total DOUBLE, userid TEXT, date_2 TEXT\n"), "{applied}");

    let doomed = deployment.command(["worker", "--only", "orders"]);
    let crash = format!("{}=crash", Failpoint::CommitLanded.name());
    assert!(!doomed.env(failpoint::VARIABLE, crash).finish().await.status.success());
    topic.owner("orders", &["100", "120", r#"{"coupon": {"code": "SPRING"}}"#]).await;
    let odd = json!(["not JSON", null, r#"{"orderId": 120, "total": "lots"}"#, "\0\0\0\0\u{7}{\"orderId\": 121}"]);
    topic.owner("raw", &[&odd.to_string()]).await;
    let worker = deployment.start(["worker"]).await;
    has_rows(&deployment, "orders", 121).await;
    deployment.drained().await;

    let summary = "SELECT count(*) AS n, count(DISTINCT orderid) AS ids, sum(total) AS total, count(coupon) AS coupons,
        max(coupon->>'code') AS code, count(*) FILTER (WHERE record_key = userid || ':' || orderid) AS keys FROM orders";
    let rejects = "SELECT flow, left(cause, 18) AS cause, payload FROM rejected ORDER BY 1, 2";
    let expected_rejects = json!([
        ["order_ids", "it is a tombstone:", r#"{"record_key":"raw"}"#],
        ["order_ids", "not valid JSON: ex", "not JSON"],
        ["orders", r#"`total` is "lots","#, odd[2]],
        ["orders", "it is a tombstone:", r#"{"record_key":"raw"}"#],
        ["orders", "not valid JSON: ex", "not JSON"],
    ]);
    for replay in [false, true] {
        if replay {
            deployment.run(["flow", "replay", "orders"]).await;
        }
        assert_eq!(rows(&deployment, summary).await, json!([[121, 121, 5340.0, 20, "SPRING", 120]]));
        assert_eq!(rows(&deployment, rejects).await, expected_rejects);
    }
    assert_eq!(deployment.count("order_ids").await, 122, "a field that a query does not read rejects nothing");
    assert_eq!(deployment.consumer("orders").await["topic"], format!("kafka:{}", topic.name));

    worker.stop().await;
    deployment.run(["forget", "--user-id", "u3", "--user-id", "raw", "--yes"]).await;
    for command in ["init", "maintain"] {
        deployment.run([command]).await;
    }
    for replay in [false, true] {
        if replay {
            deployment.run(["flow", "replay", "orders"]).await;
        }
        let masked = "orders WHERE userid LIKE 'forgotten-%' AND record_key = userid || ':' || orderid";
        assert_eq!(deployment.count(masked).await, 24);
        assert_eq!(deployment.count("rejected WHERE payload LIKE '%raw%'").await, 0);
    }
    assert_eq!(topic.owner("describe", &[]).await, untouched);

    let own = ORDERS.replace("TOPIC", &format!("{}pastes", deployment.settings().kafka.prefix));
    assert!(deployment.refuses(["flow", "apply", &topic.flows_file(&own)]).await.contains("is Spillway's own"));
    let missing = topic.flows_file(&ORDERS.replace("TOPIC", "no.such.topic"));
    assert!(deployment.refuses(["flow", "apply", &missing]).await.contains("has no topic no.such.topic"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_replay_keeps_the_rows_and_rejects_whose_records_compaction_took() {
    let deployment = beside_kafka();
    let configs = json!({"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"});
    let topic = ForeignTopic::create(&deployment, configs).await;
    let flows = |factor: u8| {
        let source = "sources.prices = { topic = 'TOPIC', format = 'json', columns.n = 'BIGINT' }";
        let query = format!("SELECT n * {factor} AS n FROM prices");
        topic.flows_file(&format!("{source}\nflows.prices = {{ from = 'earliest', query = '{query}' }}"))
    };
    topic.owner("raw", &[&json!([r#"{"n": 1}"#, "not JSON", r#"{"n": 2}"#]).to_string()]).await;
    deployment.run(["flow", "apply", &flows(1)]).await;
    let _worker = deployment.start(["worker"]).await;
    has_rows(&deployment, "prices", 2).await;
    // This closes the first segment, of whose one key compaction then keeps the last record.
    topic.owner("raw", &[&json!([r#"{"n": 3}"#]).to_string()]).await;
    has_rows(&deployment, "prices", 3).await;
    until("the topic is compacted", async || topic.owner("oldest", &[]).await == r#"{"n": 2}"#).await;

    deployment.run(["flow", "apply", &flows(10)]).await;
    deployment.run(["flow", "replay", "prices"]).await;
    assert_eq!(rows(&deployment, "SELECT n FROM prices ORDER BY n").await, json!([[1], [20], [30]]));
    assert_eq!(deployment.count("rejected").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_topic_that_its_owner_deletes_holds_up_no_other_flow_and_no_forgetting() {
    let deployment = beside_kafka();
    let topic = ForeignTopic::create(&deployment, json!({})).await;
    topic.owner("orders", &["0", "10", "{}"]).await;
    deployment.run(["flow", "apply", &topic.flows_file(ORDERS)]).await;
    deployment.run(["maintain"]).await;
    topic.owner("delete", &[]).await;

    let node = deployment.start(["api"]).await;
    reqwest::Client::new().post(&node.url).body("text").send().await.unwrap().error_for_status().unwrap();
    deployment.run(["forget", "--user-id", "u3", "--yes"]).await;
    let maintained = deployment.command(["maintain"]).finish().await;
    assert!(maintained.status.success() && maintained.stderr.contains(&topic.name), "{}", maintained.stderr);
    assert_eq!(deployment.count("pastes").await, 1);
    assert_eq!(deployment.count("orders WHERE userid LIKE 'forgotten-%'").await, 2);
}

async fn start_registry(deployment: &Deployment, port: u16) -> Process {
    let script = repository().join("cli/tests/e2e/python/schema_registry.py");
    let registry = deployment.program("python3").args([script]).args([&port.to_string(), "schemas.json"]).spawn();
    registry.logs("listening").await;
    registry
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_avro_topic_keeps_its_types_gains_a_column_with_a_new_schema_and_waits_for_its_registry() {
    let (anonymous, address) = (beside_kafka(), free_address());
    let deployment = anonymous.with("kafka.registry_username", "ada").with("kafka.registry_password", "secret");
    let (topic, url) = (ForeignTopic::create(&deployment, json!({})).await, format!("http://{address}"));
    let registry = start_registry(&deployment, address.port()).await;
    topic.owner("payment", &[&url, "1"]).await;
    let flows = |url: &str| {
        let source = format!("sources.payments = {{ topic = 'TOPIC', format = 'avro', registry = '{url}' }}");
        topic.flows_file(&format!("{source}\nflows.paid = {{ from = 'earliest', query = 'SELECT * FROM payments' }}"))
    };
    assert!(anonymous.refuses(["flow", "apply", &flows(&url)]).await.contains("kafka.registry_username"));
    let wrong_path = flows(&format!("{url}/wrong"));
    assert!(deployment.refuses(["flow", "apply", &wrong_path]).await.contains("not as a schema registry does"));
    deployment.run(["flow", "apply", &flows(&url)]).await;

    topic.owner("payment", &[&url, "2", "note"]).await;
    topic.owner("raw", &[&json!(["\0\0\0\0\u{63}?", "{}"]).to_string()]).await;
    registry.kill();
    let _worker = deployment.start(["worker"]).await;
    let waits = async || deployment.consumer("paid").await["cause"].to_string().contains("the schema registry");
    until("the flow waits for the registry", waits).await;
    let _registry = start_registry(&deployment, address.port()).await;
    has_rows(&deployment, "paid", 2).await;
    deployment.drained().await;

    let row = |id, note| {
        let (address, tags) = (r#"{"city":"Zürich"}"#, r#"{"a":1,"b":"two"}"#);
        json!([id, "-19.90", "2031-05-17T09:30:00.125Z", "1969-12-31", "PAID", 0.1, true, address, tags, note])
    };
    let all = "SELECT id, amount::text, paidat, due, state, rate, is_gift, address, tags, note FROM paid ORDER BY id";
    assert_eq!(rows(&deployment, all).await, json!([row(1, None), row(2, Some("new"))]));
    let causes = rows(&deployment, "SELECT left(cause, 50) FROM rejected ORDER BY 1").await;
    let expected =
        ["its schema, with the id 99, is not in the registry", "not Avro in Confluent's wire format: it does not s"];
    assert_eq!(causes, json!(expected.map(|cause| [cause])));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn avro_that_swells_past_one_batch_of_json_lands_whole() {
    let (deployment, address) = (beside_kafka(), free_address());
    let deployment = deployment.with("kafka.registry_username", "ada").with("kafka.registry_password", "secret");
    let (topic, url) = (ForeignTopic::create(&deployment, json!({})).await, format!("http://{address}"));
    let _registry = start_registry(&deployment, address.port()).await;
    topic.owner("swelling", &[&url, "80"]).await;
    let source = format!("sources.big = {{ topic = 'TOPIC', format = 'avro', registry = '{url}' }}");
    let flow = "flows.ids = { from = 'earliest', query = 'SELECT id FROM big' }";
    deployment.run(["flow", "apply", &topic.flows_file(&format!("{source}\n{flow}"))]).await;
    deployment.run(["maintain"]).await;
    assert_eq!(rows(&deployment, "SELECT count(*), count(DISTINCT id) FROM ids").await, json!([[80, 80]]));
}
