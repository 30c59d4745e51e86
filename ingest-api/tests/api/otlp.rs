//! OTLP logs, in both encodings.

use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use prost::Message;
use serde_json::{Value, json};
use spillway_domain::accounts::Role;
use spillway_domain::stores::log::Topic;
use spillway_schemas::Identity;

use crate::app::{MIB, Reply, SendExt, TestApp};
use crate::faults::Fault;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

struct Exporter {
    app: TestApp,
    key: String,
}

impl Exporter {
    async fn new() -> Self {
        let app = TestApp::start().await;
        Self { key: app.user("app", Role::Producer).await, app }
    }

    async fn send(&self, media_type: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.app
            .post("/v1/logs")
            .bearer_auth(&self.key)
            .header("content-type", media_type)
            .body(body.into())
            .reply()
            .await
    }
}

fn attribute(key: &str, value: Value) -> Value {
    json!({"key": key, "value": value})
}

fn protobuf(log_records: Vec<LogRecord>) -> Vec<u8> {
    let scope_logs = vec![ScopeLogs { log_records, ..Default::default() }];
    ExportLogsServiceRequest { resource_logs: vec![ResourceLogs { scope_logs, ..Default::default() }] }.encode_to_vec()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_in_json_fills_the_columns_and_loses_no_attribute() {
    let exporter = Exporter::new().await;
    let list = json!({"kvlistValue": {"values": [attribute("a", json!({"arrayValue": {"values": [{"boolValue": true}, {}]}}))]}});
    let record = json!({
        "observedTimeUnixNano": "1700000000123456789", "severityNumber": 18, "severityText": null, "body": list,
        "traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "0000000000000000", "newerField": 1,
        "attributes": [
            attribute("big", json!({"intValue": "9223372036854775807"})),
            attribute("odd", json!({"doubleValue": "NaN", "newerField": 1})),
            attribute("zone", json!({"stringValue": "own"})),
        ],
    });
    let resource =
        [("service.name", "checkout"), ("zone", "shared")].map(|(key, it)| attribute(key, json!({"stringValue": it})));
    let scope_logs = json!([{"scope": {"name": "orders"}, "logRecords": [record, {"timeUnixNano": "soon"}]}]);
    let body = json!({"resourceLogs": [{"resource": {"attributes": resource}, "scopeLogs": scope_logs}]});
    let reply = exporter.send("application/json; charset=utf-8", body.to_string()).await.is(200).json();
    assert_eq!(reply["partialSuccess"]["rejectedLogRecords"], "1");

    let row = &exporter.app.rows(Topic::Logs).await[0];
    let columns = ["service", "level", "message", "occurred_at"].map(|column| &row[column]);
    assert_eq!(columns, ["checkout", "ERROR", r#"{"a":[true,null]}"#, "2023-11-14T22:13:20.123456Z"]);
    let fields = json!({
        "trace_id": "5b8efff798038103d269b633813fc60c", "severity_number": 18, "big": i64::MAX, "odd": "NaN",
        "zone": "own", "otel.scope.name": "orders", "resource.zone": "shared",
    });
    assert_eq!(row["fields"], fields.to_string());
    assert!(exporter.app.rejects(Topic::Logs).await[0].cause.contains("expected an integer"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_is_a_repeat_unless_its_record_has_no_time() {
    let exporter = Exporter::new().await;
    let body = protobuf(vec![LogRecord { time_unix_nano: 1, ..Default::default() }, LogRecord::default()]);
    for _ in 0..2 {
        assert!(exporter.send(PROTOBUF, body.clone()).await.is(200).body.is_empty());
    }
    let records = exporter.app.records(Topic::Logs).await;
    let [first, untimed, again, _] = [0, 1, 2, 3].map(|place| Identity::of(&records[place]));
    assert!(first.is_some() && first == again && untimed.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn replies_come_in_the_requests_encoding_and_only_a_passing_fault_has_a_code_that_is_retried() {
    let exporter = Exporter::new().await;
    let long = LogRecord { severity_text: "x".repeat(MIB), ..Default::default() };
    let reply = exporter.send(PROTOBUF, protobuf(vec![LogRecord::default(), long])).await.is(200);
    let partial = ExportLogsServiceResponse::decode(reply.body).unwrap().partial_success.unwrap();
    assert!(partial.rejected_log_records == 1 && partial.error_message.starts_with("record 1: "));

    let good = protobuf(vec![LogRecord::default()]);
    exporter.app.faults.set("log.append_all", Fault::Down);
    for (media_type, body, status, cause) in [
        (PROTOBUF, &good[..good.len() - 1], 400, "not OTLP logs"),
        (JSON, br#"{"resource_logs": []}"#, 400, "`resourceLogs`"),
        ("text/plain", &good, 415, "Content-Type"),
        (PROTOBUF, &good, 503, "unavailable"),
    ] {
        let reply = exporter.send(media_type, body).await.is(status);
        assert_eq!(reply.header("content-type"), if media_type == JSON { JSON } else { PROTOBUF });
        assert!(reply.text().contains(cause) && reply.has("retry-after") == (status == 503), "{}", reply.text());
    }
    exporter.app.post("/v1/logs").header("content-type", PROTOBUF).body(good).reply().await.is(401);
}
