//! OTLP logs from HTTP into the embedded lake on one core, beside the same lines on the JSON route.

use std::time::Instant;

use bytes::Bytes;
use futures::{StreamExt, stream};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use reqwest::Method;
use serde_json::{Value, json};

use crate::logs::{self, LINES_PER_BATCH};
use crate::report::{self, Report, over};
use crate::support::{Deployment, Reply};
use crate::wrk::ON_THE_SERVERS_CORE;

const TARGET_MB_PER_SECOND: f64 = 30.0;
/// No batch is sent twice, since that would be a retry.
const BATCHES: u64 = 1000;
const AT_ONCE: usize = 4;
const NANOS: u64 = 1_936_776_600_000_000_000;

pub async fn run(report: &Report) {
    let lines: Vec<String> = (0..BATCHES).map(logs::batch).collect();
    let encoded = |encode: fn(&str) -> Bytes| Vec::from_iter(lines.iter().map(|batch| encode(batch)));
    let routes = [
        ("JSON lines on one core", "/api/v1/logs", "application/json", encoded(|lines| lines.to_owned().into())),
        ("OTLP in protobuf on one core", "/v1/logs", "application/x-protobuf", encoded(as_protobuf)),
        ("OTLP in JSON on one core", "/v1/logs", "application/json", encoded(as_json)),
    ];
    let mut rounds = Vec::new();
    for _ in report::rounds() {
        let mut rates = Vec::new();
        for (_, path, media_type, bodies) in &routes {
            rates.push(megabytes_a_second(path, media_type, bodies).await);
        }
        rounds.push(rates);
    }
    for (place, (what, ..)) in routes.iter().enumerate() {
        report.figure(what, over(&rounds, |rates| rates[place]), "MB/s");
    }
    let times_target = over(&rounds, |rates| rates[1].min(rates[2]) / rates[0].min(TARGET_MB_PER_SECOND));
    report.at_least("OTLP's slower encoding, times 30 MB/s or the JSON route", times_target, 1.0);
}

/// From the first request until the last line is in the lake.
async fn megabytes_a_second(path: &str, media_type: &str, bodies: &[Bytes]) -> f64 {
    let deployment = Deployment::embedded().with("lake.commit_every", "1s");
    let key = deployment.add_user("shipper", "producer").await;
    let node = deployment.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let (shipper, started) = (node.signed_in(&key), Instant::now());
    let send = async |body: &Bytes| {
        let request = shipper.request(Method::POST, path).header("content-type", media_type).body(body.clone());
        assert!(Reply::to(request).await.unwrap().status < 300);
    };
    stream::iter(bodies).for_each_concurrent(AT_ONCE, send).await;
    deployment.drained().await;
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(deployment.count("logs WHERE service = 'checkout'").await, BATCHES * LINES_PER_BATCH);
    bodies.iter().map(Bytes::len).sum::<usize>() as f64 / 1e6 / seconds
}

fn parsed(lines: &str) -> impl Iterator<Item = (Value, u64)> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).zip(NANOS..)
}

fn as_protobuf(lines: &str) -> Bytes {
    let any = |value| Some(AnyValue { value: Some(value) });
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let attribute = |key: &str, value| KeyValue { key: key.into(), value: any(value), ..Default::default() };
    let record = |(line, nanos): (Value, u64)| LogRecord {
        time_unix_nano: nanos,
        severity_text: text(&line["level"]),
        body: any(Any::StringValue(text(&line["message"]))),
        trace_id: u128::from_str_radix(&text(&line["trace_id"]), 16).unwrap().to_be_bytes().into(),
        attributes: vec![
            attribute("host", Any::StringValue(text(&line["host"]))),
            attribute("duration_ms", Any::IntValue(line["duration_ms"].as_i64().unwrap())),
        ],
        ..Default::default()
    };
    let attributes = vec![attribute("service.name", Any::StringValue("checkout".into()))];
    let resource_logs = vec![ResourceLogs {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_logs: vec![ScopeLogs { log_records: parsed(lines).map(record).collect(), ..Default::default() }],
        ..Default::default()
    }];
    ExportLogsServiceRequest { resource_logs }.encode_to_vec().into()
}

fn as_json(lines: &str) -> Bytes {
    let record = |(line, nanos): (Value, u64)| {
        json!({
            "timeUnixNano": nanos.to_string(),
            "severityText": line["level"],
            "body": {"stringValue": line["message"]},
            "traceId": line["trace_id"],
            "attributes": [
                {"key": "host", "value": {"stringValue": line["host"]}},
                {"key": "duration_ms", "value": {"intValue": line["duration_ms"].to_string()}},
            ],
        })
    };
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": "checkout"}}]});
    let scope_logs = json!([{"logRecords": parsed(lines).map(record).collect::<Value>()}]);
    json!({"resourceLogs": [{"resource": resource, "scopeLogs": scope_logs}]}).to_string().into()
}
