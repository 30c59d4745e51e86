use bytes::Bytes;
use datafusion::prelude::SessionContext;
use deltalake::DeltaTable;
use serde_json::json;
use spillway_analytics::import::{Mode, Options};
use spillway_domain::lifecycle::KeyService;
use spillway_domain::stores::log::{Offsets, Topic};
use spillway_schemas::RejectRecord;
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::control::manage_flows::FlowManager;

use crate::fixture::{Fixture, event, events, flow, name};

const UNKNOWN_SCHEMA: Bytes = Bytes::from_static(b"\xC3\x01 from a newer release");

#[tokio::test(flavor = "multi_thread")]
async fn a_poison_record_goes_to_rejected_and_its_neighbours_land() {
    let fixture = Fixture::new().await;
    fixture.post([event("before", "{}"), "junk".into(), event("after", "{}")]).await;
    let _workers = fixture.start_workers();
    fixture.caught_up("events").await;

    assert_eq!(
        fixture.sql("SELECT event_id, log_offset FROM events ORDER BY 2").await,
        json!([["before", 0], ["after", 2]])
    );
    let rejected = "SELECT flow, payload, size, log_offset, cause LIKE 'not Avro%' FROM rejected";
    assert_eq!(fixture.sql(rejected).await, json!([["events", null, 4, 1, true]]));
    assert_eq!(fixture.status("events").await.rejects, Some(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_fails_in_a_query_is_rejected_once_and_the_rest_of_its_batch_lands() {
    let fixture = Fixture::new().await;
    fixture.apply(&flow("shares", "SELECT event_id, 100 / json_get_int(properties, 'n') AS share FROM events")).await;
    fixture.post([event("a", r#"{"n": 4}"#), event("b", r#"{"n": 0}"#), event("c", r#"{"n": 5}"#)]).await;
    let _workers = fixture.start_workers();
    fixture.caught_up("shares").await;
    fixture.pipeline.repairer().replay_flow(&name("shares")).await.unwrap();
    fixture.caught_up("shares").await;

    assert_eq!(fixture.sql("SELECT event_id, share FROM shares ORDER BY 1").await, json!([["a", 25], ["c", 20]]));
    let rejected = "SELECT flow, log_offset, cause ILIKE '%division by zero%' FROM rejected";
    assert_eq!(fixture.sql(rejected).await, json!([["shares", 1, true]]));
    let shown = "SELECT json_get_str(payload, 'event_id'), json_get_str(payload, 'properties') FROM rejected";
    assert_eq!(fixture.sql(shown).await, json!([["b", r#"{"n": 0}"#]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_removes_the_rejects_that_it_lands_and_no_others() {
    const STRICT: &str = "SELECT CAST(event_id AS INT) AS n FROM events";
    let fixture = Fixture::new().await;
    fixture.apply(&(flow("mended", STRICT) + &flow("other", STRICT))).await;
    fixture.post(["1", "#2", "three"].map(|id| event(id, "{}"))).await;
    fixture.pipeline.maintain().await.unwrap();
    fixture.apply(&flow("mended", "SELECT CAST(replace(event_id, '#', '') AS INT) AS n FROM events")).await;
    fixture.pipeline.repairer().replay_flow(&name("mended")).await.unwrap();

    assert_eq!(fixture.sql("SELECT n FROM mended ORDER BY 1").await, json!([[1], [2]]));
    let rejects = fixture.sql("SELECT flow, log_offset FROM rejected ORDER BY 1, 2").await;
    assert_eq!(rejects, json!([["mended", 2], ["other", 1], ["other", 2]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_node_rejected_is_noted_once_for_all_flows_and_is_no_flood() {
    let fixture = Fixture::with(|settings| settings.flows.max_rejects = 3).await;
    fixture.apply(&flow("copy", "SELECT event_id FROM events")).await;
    let (payload, producer, batch_id) = (Some("{}".into()), Some("shop".into()), None);
    let reject = RejectRecord { cause: "no `kind`".into(), payload, size: 3, producer, batch_id, batch_index: 0 };
    fixture.post(vec![reject.encode(); 10]).await;
    fixture.pipeline.maintain().await.unwrap();

    let noted =
        fixture.sql("SELECT flow, cause, payload, size, producer, count(*) FROM rejected GROUP BY 1, 2, 3, 4, 5").await;
    assert_eq!(noted, json!([["events", "no `kind`", "{}", 3, "shop", 10]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_the_payload_nor_the_cause_of_a_reject_holds_a_pastes_key() {
    let fixture = Fixture::new().await;
    let (_, key) = KeyService::new(&fixture.pipeline.stores).take().await.unwrap();
    fixture.apply(&flow("numbers", "SELECT CAST(event_id AS INT) AS n FROM events")).await;
    fixture.post([event(key.as_str(), "{}")]).await;
    fixture.pipeline.stores.log.append(Topic::Logs, format!("GET /{key}").into()).await.unwrap();
    fixture.pipeline.maintain().await.unwrap();

    let rejects = fixture.sql("SELECT payload, cause FROM rejected ORDER BY flow").await;
    assert_eq!(rejects[0][0], "GET /[redacted]");
    assert!(
        rejects[1][1].as_str().unwrap().contains("[redacted]") && !rejects.to_string().contains(key.as_str()),
        "{rejects}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rejects_of_the_first_release_are_decoded_and_redacted() {
    let fixture = Fixture::new().await;
    let Pipeline { stores, settings, .. } = &fixture.pipeline;
    let (_, key) = KeyService::new(stores).take().await.unwrap();
    let record: String = event(key.as_str(), "{}").iter().map(|byte| format!("{byte:02x}")).collect();
    let old = format!(
        "SELECT current_date() AS date, 'events' AS flow, cause, decode(hex, 'hex') AS payload, 1 AS records, \
           'i' AS log_incarnation, 0::INT AS log_partition, log_offset \
         FROM (VALUES ('bad {key}', '{record}', 0), ('junk', '00ff', 1), ('lost', NULL, 2)) AS t(cause, hex, log_offset)"
    );
    let old = SessionContext::new().sql(&old).await.unwrap().collect().await.unwrap();
    let folder = settings.data_dir.join("lake/rejected");
    std::fs::remove_dir_all(&folder).unwrap();
    let table = DeltaTable::try_from_url(deltalake::ensure_table_uri(folder.to_str().unwrap()).unwrap()).await.unwrap();
    table.write(old).with_partition_columns(["date"]).await.unwrap();
    let fixture = Fixture { pipeline: Pipeline::new(stores.clone(), (**settings).clone()).unwrap(), ..fixture };
    fixture.pipeline.init_lake().await.unwrap();

    let upgraded = fixture.sql("SELECT cause, payload->>'event_id', size FROM rejected ORDER BY log_offset").await;
    assert_eq!(upgraded[0], json!(["bad [redacted]", "[redacted]", record.len() / 2]));
    assert_eq!(
        [&upgraded[1][1], &upgraded[1][2], &upgraded[2]],
        [&json!(null), &json!(2), &json!(["lost", null, null])]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_that_other_readers_could_not_show_is_rejected() {
    let fixture = Fixture::new().await;
    fixture.apply(&flow("times", "SELECT to_timestamp_seconds(json_get_int(properties, 't')) AS at FROM events")).await;
    fixture.post([event("seconds", r#"{"t": 60}"#), event("millis", r#"{"t": 1700000000000}"#)]).await;
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(fixture.sql("SELECT t.at FROM times t").await, json!([["1970-01-01T00:01:00Z"]]));
    assert_eq!(fixture.sql("SELECT cause FROM rejected").await, json!([["`at` is outside the years 1 to 9999"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_its_column_would_change_is_rejected() {
    let fixture = Fixture::new().await;
    let replace = Options { mode: Mode::Replace, ..Options::default() };
    fixture.import("rates", "id,n,day\na,1,2031-05-17\n", &replace).await.unwrap();
    fixture.apply(&flow("priced", "SELECT event_id, n, day FROM events JOIN rates ON id = event_id")).await;
    let finer = "id,n,day\na,2.0,2031-05-17 00:00:00\nb,2.5,2031-05-17 00:00:00\nc,3,2031-05-17 09:30:00\n";
    fixture.import("rates", finer, &replace).await.unwrap();
    fixture.post(["a", "b", "c"].map(|id| event(id, "{}"))).await;
    fixture.pipeline.maintain().await.unwrap();
    fixture.pipeline.repairer().replay_flow(&name("priced")).await.unwrap();

    assert_eq!(fixture.sql("SELECT event_id, n, day FROM priced").await, json!([["a", 2, "2031-05-17"]]));
    let causes = fixture.sql("SELECT split_part(cause, ' would', 1) FROM rejected ORDER BY log_offset").await;
    assert_eq!(causes, json!([["the column `n`"], ["the column `day`"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_of_another_type_lands_only_as_itself() {
    let long = "12345678901234567890.12";
    let cases = [
        ("2031-05-17", "20310517", None),
        ("2031-05-17 09:30:00", "1937000000", None),
        ("1", "2031-05-17", None),
        ("true", "1", None),
        ("0.5", long, None),
        (long, "0.1234567890123456789012", None),
        ("0.5", "0.1234567890123456789012", Some("0.12345678901234568")),
        (long, "0.25", Some("0.25")),
        ("text", "7", Some("7")),
    ];
    let (fixture, replace) = (Fixture::new().await, Options { mode: Mode::Replace, ..Options::default() });
    let file = |values: [&str; 9]| format!("id,c0,c1,c2,c3,c4,c5,c6,c7,c8\na,{}\n", values.join(","));
    fixture.import("rates", &file(cases.map(|case| case.0)), &replace).await.unwrap();
    let flows = (0..cases.len())
        .map(|n| flow(&format!("f{n}"), &format!("SELECT c{n} FROM events JOIN rates ON id = event_id")));
    fixture.apply(&flows.collect::<Vec<_>>().join("\n")).await;
    fixture.import("rates", &file(cases.map(|case| case.1)), &replace).await.unwrap();
    fixture.post([event("a", "{}")]).await;
    fixture.pipeline.maintain().await.unwrap();

    for (n, (old, new, lands)) in cases.into_iter().enumerate() {
        let sql = format!("SELECT max(c{n}::text), (SELECT count(*) FROM rejected WHERE flow = 'f{n}') FROM f{n}");
        assert_eq!(fixture.sql(&sql).await, json!([[lands, u8::from(lands.is_none())]]), "{new} after {old}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_rejects_fails_the_flow_until_an_operator_lets_it_through() {
    let fixture = Fixture::new().await;
    fixture.post(vec![Bytes::from("junk"); 1001]).await;
    let _workers = fixture.start_workers();

    assert!(fixture.failure_of("events").await.contains("flood of rejects"));
    assert_eq!(fixture.status("events").await.lag, Some(1001));

    fixture.tune("events", "max_rejects", "2000").await;
    FlowManager(&fixture.pipeline.stores).resume(&name("events")).await.unwrap();
    fixture.caught_up("events").await;
    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT log_offset) FROM rejected").await, json!([[1001, 1001]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn rejects_scattered_among_good_records_are_no_flood() {
    let fixture = Fixture::with(|settings| settings.flows.max_rejects = 3).await;
    fixture.post(events(0..20).into_iter().flat_map(|good| [good, "junk".into()])).await;
    let _workers = fixture.start_workers();
    fixture.caught_up("events").await;
    assert_eq!(fixture.status("events").await.rejects, Some(20));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_fails_on_every_row_stops_its_flow_alone_and_a_mended_one_starts_it() {
    let fixture = Fixture::with(|settings| settings.flows.max_rejects = 5).await;
    fixture.apply(&flow("numbers", "SELECT CAST(user_id AS BIGINT) AS n FROM events")).await;
    fixture.post(events(0..50)).await;
    let _workers = fixture.start_workers();

    assert!(fixture.failure_of("numbers").await.contains("'u' is not an integer"));
    fixture.caught_up("events").await;
    assert!(
        fixture.pipeline.repairer().replay_flow(&name("numbers")).await.unwrap_err().to_string().contains("is failed")
    );

    fixture.apply(&flow("numbers", "SELECT CAST(event_id AS BIGINT) AS n FROM events")).await;
    fixture.caught_up("numbers").await;
    assert_eq!(fixture.sql("SELECT count(*), sum(n) FROM numbers").await, json!([[50, 1225]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_range_that_retention_took_first_is_noted() {
    let fixture = Fixture::new().await;
    fixture.post(events(0..3)).await;
    fixture.post(events(3..5)).await;
    fixture.pipeline.stores.log.trim(Topic::Events, &Offsets::from([(0, 3)])).await.unwrap();
    let _workers = fixture.start_workers();
    fixture.caught_up("events").await;

    assert_eq!(fixture.sql("SELECT event_id FROM events ORDER BY 1").await, json!([["3"], ["4"]]));
    let noted = "SELECT log_offset, records, cause LIKE '%offsets 0 to 2%' FROM rejected";
    assert_eq!(fixture.sql(noted).await, json!([[0, 3, true]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn junk_on_the_pastes_topic_is_noted_without_its_bytes() {
    let fixture = Fixture::new().await;
    fixture.pipeline.stores.log.append(Topic::Pastes, "somebody's secret".into()).await.unwrap();
    let after = fixture.append_paste(1, b"after", None).await;
    let _workers = fixture.start_workers();
    fixture.caught_up("pastes").await;
    fixture.caught_up("paste-writer").await;

    assert_eq!(fixture.sql("SELECT flow, payload FROM rejected").await, json!([["pastes", null]]));
    assert!(fixture.is_stored(&after).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_consumer_passes_a_paste_whose_schema_it_does_not_know() {
    let fixture = Fixture::new().await;
    let before = fixture.append_paste(1, b"before", None).await;
    fixture.pipeline.stores.log.append(Topic::Pastes, UNKNOWN_SCHEMA).await.unwrap();
    fixture.append_paste(2, b"after", None).await;
    let _workers = fixture.start_workers();

    assert!(fixture.failure_of("paste-writer").await.contains("unknown schema"));
    assert!(fixture.failure_of("pastes").await.contains("unknown schema"));
    assert_eq!(fixture.status("paste-writer").await.lag, Some(2));
    assert!(fixture.is_stored(&before).await);
}
