use serde_json::{Value, json};
use spillway_domain::stores::log::Topic;

use crate::app::MIB;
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
        "producer": "app",
        "batch_index": 0,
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
async fn a_time_is_read_in_every_common_spelling_and_as_utc_without_an_offset() {
    let producer = Producer::of(Topic::Logs).await;
    let (lines, meant): (Vec<_>, Vec<_>) = [
        ("timestamp", "1768478400123456", ".123456"),
        ("timestamp", "1768478400123456789", ".123456"),
        ("timeUnixNano", r#""1768478400123456789""#, ".123456"),
        ("__REALTIME_TIMESTAMP", r#""1768478400123456""#, ".123456"),
        ("timestamp", r#""2026-01-15 12:00:00.415002""#, ".415002"),
        ("asctime", r#""2026-01-15 12:00:00,123""#, ".123"),
        ("Timestamp", r#""2026-01-15T14:00:00+0200""#, ""),
        ("time", r#""2026-01-15 14:00:00 +0200""#, ""),
        ("time", r#""2026-01-15 14:00:00.500 +02:00""#, ".500"),
        ("time", r#""2026-01-15 13:00:00.5 +0100 CET""#, ".500"),
        ("time", r#""2026-01-15 12:00:00 UTC""#, ""),
        ("time", r#""2026/01/15 12:00:00""#, ""),
        ("time_local", r#""15/Jan/2026:07:00:00 -0500""#, ""),
        ("date", r#""Thu, 15 Jan 2026 12:00:00 GMT""#, ""),
        ("date", r#""15-Jan-2026 12:00:00.250""#, ".250"),
        ("date", r#""Thu Jan 15 12:00:00 2026""#, ""),
    ]
    .map(|(name, sent, fraction)| (format!(r#"{{"{name}": {sent}}}"#), format!("2026-01-15T12:00:00{fraction}Z")))
    .into_iter()
    .unzip();
    assert_eq!(producer.post(lines.join("\n")).await.column("occurred_at"), meant);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_that_cannot_be_read_is_null_and_stays_in_fields_and_only_a_line_without_one_gets_now() {
    let producer = Producer::of(Topic::Logs).await;
    let lines = [
        r#"{"time":0.25,"ts":20240131093000,"date":"14 Nov"}"#,
        r#"{"occurred_at":"yesterday"}"#,
        r#"{"occurred_at":"202401310930"}"#,
        r#"{"occurred_at":20240131093000}"#,
        r#"{"time":"01/02/2026 12:00:00"}"#,
        r#"{"time":"26/01/15 12:00:00"}"#,
        r#"{"time":"2026-01-15 12:00:00 IST"}"#,
        r#"{"time":"Thu, 15 Jan 2026 12:00:00 CET"}"#,
        r#"{"time":"2026-01-15T12:00:00[Asia/Tokyo]"}"#,
    ];
    let outcome = producer.post(lines.join("\n")).await;
    assert_eq!(outcome.column("fields"), lines);
    assert_eq!(outcome.column("occurred_at"), vec![Value::Null; lines.len()]);

    let before = spillway_domain::time::now();
    let occurred_at = producer.post("{}").await.rows[0]["occurred_at"].as_str().unwrap().parse().unwrap();
    assert!((before..=spillway_domain::time::now()).contains(&occurred_at));
}

#[tokio::test(flavor = "multi_thread")]
async fn any_object_lands_and_what_fits_no_column_stays_in_fields() {
    let producer = Producer::of(Topic::Logs).await;
    for (line, expected) in [
        (&br#"{"status": 200}"#[..], json!([null, null, r#"{"status":200}"#])),
        (br#"{"message": {"text": "a"}, "level": true}"#, json!([r#"{"text": "a"}"#, null, r#"{"level":true}"#])),
        (br#"{"msg": "a", "host": 1, "msg": "b", "host": 2}"#, json!(["b", null, r#"{"msg":"a","host":1,"host":2}"#])),
        (b"{\"message\": \"caf\xE9\", \"\xE9\": 1}", json!(["caf\u{fffd}", null, "{\"\u{fffd}\":1}"])),
        (br#"{"message": "\ud83d \ud83d\ude00 \\ud83d \udc00"}"#, json!(["\u{fffd} 😀 \\ud83d \u{fffd}", null, null])),
        (br#"{"\ud83d": ["\uD83D"]}"#, json!([null, null, "{\"\u{fffd}\":[\"\\ufffd\"]}"])),
        (br#"{"severity": "ERROR"}"#, json!([null, "ERROR", r#"{"severity":"ERROR"}"#])),
        (br#"{"levelname": "INFO", "event": "up"}"#, json!(["up", "INFO", r#"{"levelname":"INFO","event":"up"}"#])),
        (br#"{"MESSAGE": "up", "log.level": "warn"}"#, json!(["up", "warn", r#"{"MESSAGE":"up","log.level":"warn"}"#])),
    ] {
        let row = &producer.post(line).await.rows[0];
        assert_eq!(json!([row["message"], row["level"], row["fields"]]), expected, "{}", line.escape_ascii());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_text_is_a_row_for_each_line_in_its_charset_and_json_sent_as_such_is_still_json() {
    let producer = Producer::of(Topic::Logs).await;
    for (body, parameters, messages) in [
        (
            &b"\xef\xbb\xbf[INFO] up\r\n\n  42\n{\"msg\": \"json\"}\n{cut\ncaf\xE9"[..],
            "",
            vec!["[INFO] up", "", "  42", "json", "{cut", "caf\u{fffd}"],
        ),
        (b"caf\xE9\n", "; charset=ISO-8859-1", vec!["café"]),
        (b"\xff\xfea\0\n\0b\0", "", vec!["a", "b"]),
        (b"[{\"msg\": \"a\"}, 7,\n {\"msg\": \"b\"}]", ";charset=UTF-8", vec!["a", "b"]),
        (b"{\n  \"msg\": \"a\"\n}", "", vec!["a"]),
    ] {
        let outcome = producer.post_with(body, "content-type", &format!("text/plain{parameters}")).await;
        assert_eq!(outcome.column("message"), messages);
    }
    assert_eq!(producer.post_with("[]", "content-type", "text/plain").await.column("message"), ["[]"]);
    producer.send_with(&b"\x1f\x8b\x08"[..], "content-type", "text/plain").await.refuses(400, "Content-Encoding: gzip");
    producer.send_with("a", "content-type", "text/plain; charset=klingon").await.refuses(415, "klingon");
    producer.send_with("\n".repeat(1_000_001), "content-type", "text/plain").await.refuses(413, "1000000 items");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_line_that_is_too_long_is_rejected_with_its_beginning() {
    let producer = Producer::of(Topic::Logs).await;
    let long = producer.post_with("word ".repeat(MIB / 4), "content-type", "text/plain").await;
    assert_eq!(long.payloads, [Some("word ".repeat((64 << 10) / 5))]);
    let swelling = producer.post([&b"{\"msg\": \""[..], &vec![0xE9; MIB - 20], b"\"}"].concat()).await;
    assert!(swelling.rejected[0].1.contains("2 MiB"));
}
