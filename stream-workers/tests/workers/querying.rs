use serde_json::json;
use spillway_analytics::transform::{FlowQuery, Parameters, UsersFlow};
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::{Position, Record};
use spillway_domain::time;

use crate::fixture::{Fixture, event, events, flow};

#[tokio::test(flavor = "multi_thread")]
async fn each_row_has_its_place_in_the_log_however_the_query_is_shaped() {
    let fixture = Fixture::new().await;
    let shapes = [
        ("SELECT event_id AS v, log_offset FROM events WHERE event_id = 'b,c'", json!([["b,c", 1]])),
        (
            "WITH a AS (SELECT upper(event_id) AS u FROM events), b AS (SELECT * FROM a) SELECT u AS v FROM b",
            json!([["A", 0], ["B,C", 1]]),
        ),
        ("SELECT unnest(string_to_array(event_id, ',')) AS v FROM events", json!([["a", 0], ["b", 1], ["c", 1]])),
        (
            "SELECT 1 AS v FROM events WHERE event_id = 'a' UNION ALL SELECT 2.5 FROM events",
            json!([[1.0, 0], [2.5, 0], [2.5, 1]]),
        ),
        (
            "SELECT n AS v FROM (SELECT k, count(*) AS n FROM (VALUES ('a'), ('a')) t(k) GROUP BY k) c
             RIGHT JOIN events ON k = event_id",
            json!([[2, 0], [null, 1]]),
        ),
        ("SELECT e.kind AS v FROM events e WHERE event_id NOT IN (SELECT * FROM (VALUES ('a')))", json!([["like", 1]])),
        ("SELECT string_to_array(event_id, ',') AS v FROM events", json!([[["a"], 0], [["b", "c"], 1]])),
        ("SELECT properties->>'n' AS v FROM events", json!([["1", 0], [null, 1]])),
        ("SELECT event_id AS v FROM events WHERE properties->>'n' = '1'", json!([["a", 0]])),
        ("SELECT CAST(received_at AS DATE) AS date, event_id AS v FROM events", json!([["a", 0], ["b,c", 1]])),
        (
            "SELECT json_get_int(properties, 'n') AS v FROM events WHERE json_get_int(properties, 'n') >= 1",
            json!([[1, 0]]),
        ),
        (
            "SELECT lower(event_id) || lower(event_id) AS v FROM events e WHERE lower(event_id) BETWEEN 'a' AND 'b'",
            json!([["aa", 0]]),
        ),
        (
            "SELECT v FROM (SELECT v + 1 AS v FROM (SELECT v + 1 AS v FROM (SELECT length(event_id) AS v FROM events)))",
            json!([[3, 0], [5, 1]]),
        ),
        (
            "SELECT received_at + INTERVAL '9 days' - received_at > INTERVAL '1 day' AS v FROM events",
            json!([[true, 0], [true, 1]]),
        ),
        ("SELECT (length(event_id) / 2.0)::int AS v FROM events", json!([[1, 0], [2, 1]])),
        ("SELECT event_id IN (SELECT * FROM (VALUES ('a'), (NULL))) AS v FROM events", json!([[true, 0], [null, 1]])),
        (
            "SELECT event_id AS v FROM events WHERE length(event_id) > 1 AND 2 / (length(event_id) - 1) = 1",
            json!([["b,c", 1]]),
        ),
        ("SELECT to_timestamp(60) AS v FROM events WHERE event_id = 'a'", json!([["1970-01-01T00:01:00Z", 0]])),
    ];
    let file: String = shapes.iter().enumerate().map(|(n, (query, _))| flow(&format!("shape_{n}"), query)).collect();
    fixture.apply(&file).await;
    fixture.post([event("a", r#"{"n": 1}"#), event("b,c", "{}")]).await;
    fixture.pipeline.maintain().await.unwrap();

    for (n, (query, rows)) in shapes.into_iter().enumerate() {
        assert_eq!(fixture.sql(&format!("SELECT v, log_offset FROM shape_{n} ORDER BY 2, 1")).await, rows, "{query}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_with_large_results_is_run_a_part_at_a_time_and_lands_whole() {
    const WIDENED: &str = "SELECT event_id, document FROM events JOIN big USING (user_id)";
    let fixture = Fixture::new().await;
    fixture.import("big", format!("user_id,document\nu,{}\n", "x".repeat(1 << 20)), &Default::default()).await.unwrap();
    let payloads = [events(0..70), vec!["junk".into()], events(70..130)].concat();

    let (lake, budget) = (&fixture.pipeline.lake, fixture.pipeline.settings.flows.lookup_bytes);
    let query = FlowQuery::plan_trusted(
        lake,
        UsersFlow { sql: WIDENED, parameters: &Parameters::new(), source: None, sees_new_columns: true },
        budget,
    )
    .await
    .unwrap();
    let record = |(payload, offset)| Record::new(Position { partition: 0, offset }, time::now(), payload);
    let records: Vec<Record> = payloads.iter().cloned().zip(0..).map(record).collect();
    let part = query.run("log", &records, 10).await.unwrap();
    assert!(matches!((part.stopped_at, part.rejects.len()), (Some(32..64), 0)), "{:?}", part.stopped_at);

    fixture.apply(&flow("wide", WIDENED)).await;
    fixture.post(payloads).await;
    fixture.pipeline.maintain().await.unwrap();
    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT event_id) FROM wide").await, json!([[130, 130]]));
    assert_eq!(fixture.sql("SELECT log_offset FROM rejected WHERE flow = 'wide'").await, json!([[70]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_that_the_last_release_stored_does_not_see_the_columns_added_since() {
    let fixture = Fixture::new().await;
    fixture.apply(&flow("kept", "SELECT event_id FROM events")).await;
    let index = &fixture.pipeline.stores.index;
    let (_, stored) = index.all(Collection::System).await.unwrap().into_iter().find(|it| it.0 == "flows").unwrap();
    let mut older: serde_json::Value = serde_json::from_str(&stored).unwrap();
    let query = "SELECT event_id, name FROM events NATURAL JOIN (VALUES ('1', 'Ann')) people (event_id, name)";
    older["definitions"]["kept"] = json!({"topic": "events", "query": query, "context": null, "parameters": {}});
    assert!(index.swap(Collection::System, "flows", Some(&stored), &older.to_string(), None).await.unwrap());

    fixture.post(events(0..3)).await;
    fixture.pipeline.maintain().await.unwrap();
    assert_eq!(fixture.sql("SELECT event_id, name FROM kept").await, json!([["1", "Ann"]]));
}
