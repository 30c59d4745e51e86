use serde_json::{Value, json};
use spillway_domain::log::Topic;

use crate::batches::Producer;

#[tokio::test(flavor = "multi_thread")]
async fn a_log_lines_other_members_go_to_fields_exactly() {
    let producer = Producer::of(Topic::Logs).await;
    let line = r#"{"trace": 123456789012345678901234567890, "message": "a\tb", "level": 30, "service": "web",
                   "occurred_at": 1700000000, "log": {"cost": 1.10}, "none": null}"#;
    let expected = json!({
        "message": "a\tb",
        "service": "web",
        "level": "30",
        "fields": r#"{"trace":123456789012345678901234567890,"log":{"cost": 1.10},"none":null}"#,
        "occurred_at": "2023-11-14T22:13:20Z",
    });
    assert_eq!(producer.post(line).await.rows, [expected]);
    assert_eq!(producer.post(r#"{"message": ""}"#).await.column("fields"), [Value::Null]);
    let elastic = producer.post(r#"{"message": "", "service": {"name": "web"}}"#).await;
    assert_eq!(elastic.column("fields"), [r#"{"service":{"name": "web"}}"#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shippers_own_names_for_the_message_and_the_time_are_understood() {
    let producer = Producer::of(Topic::Logs).await;
    for (body, time_name) in [
        (r#"[{"date":1700000000.5,"log":"up"}]"#, "date"),
        (
            r#"[{"host":"a","message":"up","source_type":"file","timestamp":"2023-11-14T22:13:20.500000000Z"}]"#,
            "timestamp",
        ),
        ("{ \"@timestamp\": \"2023-11-14T23:13:20.500000+01:00\", \"message\": \"up\" }\n", "@timestamp"),
        (r#"{"level":30,"time":1700000000500,"msg":"up"}"#, "time"),
    ] {
        let row = &producer.post(body).await.rows[0];
        assert_eq!([&row["message"], &row["occurred_at"]], ["up", "2023-11-14T22:13:20.500Z"]);
        assert!(row["fields"].as_str().unwrap().contains(time_name));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_only_looks_like_a_time_is_not_taken_for_one() {
    let producer = Producer::of(Topic::Logs).await;
    let before = spillway_domain::time::now();
    let row =
        &producer.post(r#"{"message": "done", "time": 0.25, "ts": 20240131093000, "date": "14 Nov"}"#).await.rows[0];
    let occurred_at = row["occurred_at"].as_str().unwrap().parse().unwrap();
    assert!((before..=spillway_domain::time::now()).contains(&occurred_at));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_log_line_is_rejected_with_its_cause() {
    let producer = Producer::of(Topic::Logs).await;
    producer
        .rejects(&[
            (r#"{"level": "info"}"#, "`message`"),
            (r#"{"message": {"text": "a"}}"#, "`message` must be a string"),
            (r#"{"message": "\udc00"}"#, "surrogate"),
            (r#"{"message": "a", "level": true}"#, "`level`"),
            (r#"{"message": "a", "occurred_at": "yesterday"}"#, "`occurred_at`"),
            (r#"{"message": "a", "occurred_at": "202401310930"}"#, "`occurred_at`"),
            (r#"{"message": "a", "host": 1, "host": 2}"#, "`host` is given twice"),
        ])
        .await;
}
