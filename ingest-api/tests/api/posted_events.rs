use serde_json::json;
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::NodeRole;

use crate::batches::Producer;
use crate::faults::Fault;

fn at(time: &str) -> String {
    format!(r#"{{"kind": "like", "occurred_at": {time}}}"#)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_postable_kind_lands_with_an_id_of_its_own() {
    let producer = Producer::of(Topic::Events).await;
    let kinds = ["impression", "like", "share", "follow", "unfollow", "visit"];
    let outcome = producer.post(json!(kinds.map(|kind| json!({"kind": kind, "user_id": null}))).to_string()).await;
    assert_eq!(outcome.column("kind"), kinds);
    assert_ne!(outcome.rows[0]["event_id"], outcome.rows[1]["event_id"]);
    assert_eq!([&outcome.rows[0]["producer"], &outcome.rows[0]["delivery"]], ["app", "first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn any_event_is_a_track_with_a_name_and_an_unknown_kind_is_shown_that_form() {
    let order = json!({"kind": "track", "name": "Order Completed", "anonymous_id": 7});
    let events = json!([order, {"kind": "purchase", "total": 1}, {"kind": "track"}]);
    let outcome = Producer::of(Topic::Events).await.post(events.to_string()).await;
    assert_eq!([&outcome.rows[0]["name"], &outcome.rows[0]["anonymous_id"]], ["Order Completed", "7"]);
    assert!(outcome.rejected[0].1.contains(r#"{"kind": "track", "name": "Order Completed"}"#));
    assert!(outcome.rejected[1].1.contains("needs a `name`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_digit_of_an_id_or_a_property_is_lost() {
    let producer = Producer::of(Topic::Events).await;
    let properties = r#"{"big": 123456789012345678901234567890, "exact": 0.10, "huge": 1e999}"#;
    let ids = r#""event_id": 18446744073709551617, "user_id": "007", "target": "profile""#;
    let row = &producer.post(format!(r#"{{"kind": "visit", {ids}, "properties": {properties}}}"#)).await.rows[0];
    let columns = ["event_id", "user_id", "target", "properties"].map(|column| &row[column]);
    assert_eq!(columns, ["18446744073709551617", "007", "profile", properties]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_is_read_rightly_in_every_spelling_however_far_from_now() {
    let producer = Producer::of(Topic::Events).await;
    let (sent, meant): (Vec<_>, Vec<_>) = [
        (r#""2023-11-15T00:13:20+02:00""#, "2023-11-14T22:13:20Z"),
        (r#""2023-11-14 22:13:20.123456789Z""#, "2023-11-14T22:13:20.123456Z"),
        ("1700000000", "2023-11-14T22:13:20Z"),
        ("1700000000.000001", "2023-11-14T22:13:20.000001Z"),
        ("1.7e9", "2023-11-14T22:13:20Z"),
        ("1700000000123", "2023-11-14T22:13:20.123Z"),
        ("1700000000123.5", "2023-11-14T22:13:20.123500Z"),
        ("1700000000123456", "2023-11-14T22:13:20.123456Z"),
        ("1700000000123456999", "2023-11-14T22:13:20.123456Z"),
        (r#""2023-11-14T22:13:20""#, "2023-11-14T22:13:20Z"),
        (r#""1700000000.25""#, "2023-11-14T22:13:20.250Z"),
        (r#""915148800000""#, "1999-01-01T00:00:00Z"),
        ("4070908800", "2099-01-01T00:00:00Z"),
        ("-1.5", "1969-12-31T23:59:58.500Z"),
        (r#""0001-01-01T00:00:00Z""#, "0001-01-01T00:00:00Z"),
        (r#""9999-12-31T23:59:59Z""#, "9999-12-31T23:59:59Z"),
    ]
    .map(|(sent, meant)| (at(sent), meant))
    .into_iter()
    .unzip();
    assert_eq!(producer.post(sent.join("\n")).await.column("occurred_at"), meant);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_that_could_be_misread_is_rejected() {
    let producer = Producer::of(Topic::Events).await;
    let too_far = ["20240102093000123", "170000000012345678901", "1e999", r#""0000-06-01T00:00:00Z""#];
    let unclear =
        [r#""2023-11-14 22:13:20 IST""#, r#""01/02/2024""#, r#""20240102""#, r#""20240102093000""#, r#""NaN""#, "true"];
    for time in too_far {
        producer.rejects(&[(&at(time), "years 1 to 9999")]).await;
    }
    for time in unclear {
        producer.rejects(&[(&at(time), "RFC 3339")]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_event_is_rejected_with_its_cause() {
    let producer = Producer::of(Topic::Events).await;
    producer
        .rejects(&[
            (r#"{}"#, "`kind`"),
            (r#"{"kind": "read"}"#, "server's own"),
            (r#"{"kind": "delete"}"#, "server's own"),
            (r#"{"kind": "poke"}"#, "`poke`"),
            (r#"{"kind": "like", "visitor": "me"}"#, "`visitor`"),
            (r#"{"kind": "like", "k\u0069nd": "share"}"#, "`kind` is given twice"),
            (r#"{"kind": "like", "user_id": 1e21}"#, "`user_id`"),
            (r#"{"kind": "like", "event_id": ""}"#, "`event_id`"),
            (r#"{"kind": "like", "properties": [1]}"#, "`properties`"),
            (r#"{"kind": "like", "paste": "short"}"#, "`paste`"),
            (r#""like""#, "object"),
        ])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pastes_key_becomes_its_id_and_guesses_cost_one_read_of_the_index() {
    let producer = Producer::of(Topic::Events).await;
    let app = &producer.app;
    let like = |key: &str| format!("{}\n", json!({"kind": "like", "paste": key}));
    let mut other = app.sibling(NodeRole::All);
    // The second paste is from a block of keys that was leased after this node last looked.
    for node in [app, &other] {
        let paste = node.paste("", "x").await;
        let row = &producer.post(like(&paste.key)).await.rows[0];
        assert!(!row.to_string().contains(&paste.key));
        assert_eq!(row["paste_id"], app.row(&paste).await.paste.id);
    }
    other.stop().await;

    let lookups = app.faults.calls("index.get");
    let guessed = producer.post(like("AAAAAAA").repeat(50)).await.rows;
    assert_eq!(guessed.iter().filter(|row| row["paste_id"].is_null()).count(), 50);
    assert!(app.faults.calls("index.get") - lookups <= 3, "two for the API key, and one for the leases");

    app.faults.set("index.get", Fault::Down);
    producer.send(like("AAAAAAA"), "identity").await.refuses(503, "unavailable");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rejected_event_shows_only_what_an_accepted_one_would_and_nothing_if_it_does_not_parse() {
    let producer = Producer::of(Topic::Events).await;
    let body = [
        &br#"{"kind": "poke", "p\u0061ste": "AbC123x", "user_id": 7, "ip": [10, 0, 0, 1]}"#[..],
        br#"{"paste": "AbC123x"#,
        b"\"AbC123x\"",
        b"{\"kind\": \"caf\xE9\"}",
    ];
    let shown = r#"{"kind":"poke","paste":"[redacted]","user_id":7,"ip":"[redacted]"}"#;
    assert_eq!(producer.post(body.join(&b'\n')).await.payloads, [Some(shown.into()), None, None, None]);
}
