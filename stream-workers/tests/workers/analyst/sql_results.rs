//! Answers that PostgreSQL cannot check: our own functions, the results' types, and chance.

use arrow::datatypes::{DataType, TimeUnit};
use arrow::ipc::reader::StreamReader;
use serde_json::json;
use spillway_analytics::sql::Format;

use crate::fixture::{Fixture, events};

#[tokio::test(flavor = "multi_thread")]
async fn a_json_member_is_given_or_refused_and_null_only_if_there_is_none() {
    let fixture = Fixture::new().await;
    let object = r#"'{"half": "a\ud83d", "\ud83d": 1, "whole": 1.2e1, "part": 12.5, "text": "7", "on": true,
                     "none": null, "pair": "\ud83d\ude00", "in": {"list": [4, 5]}, "big": 9223372036854775808}'"#;
    for (call, value) in [
        ("json_get_int(j, 'whole')", json!(12)),
        ("json_get_int(j, 'text')", json!(7)),
        ("json_get_int(j, 'in', 'list', 1)", json!(5)),
        ("json_get_int(j, 'none')", json!(null)),
        ("json_get_int(j, 'missing')", json!(null)),
        ("json_get_float(j, 'part')", json!(12.5)),
        ("json_get_bool(j, 'on')", json!(true)),
        ("json_get_str(j, 'part')", json!("12.5")),
        ("json_get_str(j, 'half')", json!("a\u{fffd}")),
        ("json_get_str(j, 'pair')", json!("\u{1f600}")),
        ("json_get_str('plain text', 'a')", json!(null)),
        ("(j->'big')::numeric::text", json!("9223372036854775808")),
        ("j ? 'on'", json!(true)),
        ("json_length(j, 'in', 'list', 0)", json!(null)),
        ("j->'in'->'list'->0 IS NULL", json!(false)),
        ("try_cast(j->>'part' AS bigint)", json!(null)),
        ("try_cast('2031-05-17 09:30' AS timestamp)", json!("2031-05-17T09:30:00")),
        ("json_length(j->'in'->'list')", json!(2)),
    ] {
        assert_eq!(
            fixture.sql(&format!("SELECT {call} FROM (VALUES ({object})) t(j)")).await,
            json!([[value]]),
            "{call}"
        );
    }
    for (call, cause) in [
        (
            "json_get_int(j, 'part')",
            "JSON member 'part': json_get_int cannot give 12.5 as a BIGINT: use json_get_float",
        ),
        ("json_get_int(j, 'big')", "cannot give 9223372036854775808"),
        ("json_get_float(j, 'in')", "is not a number"),
        ("json_get_bool(j, 'part')", "neither true nor false"),
        ("j->'part' > 1", "write ->>"),
    ] {
        let refusal =
            fixture.answer(&format!("SELECT {call} FROM (VALUES ({object})) t(j)"), Format::Csv).await.unwrap_err();
        assert!(refusal.contains(cause), "{call} gave: {refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn json_output_names_infinity_and_nan() {
    let query = "SELECT 'inf'::float, '-inf'::real, ['NaN'::float, 1e300, NULL], 0.1::real, 2::float";

    assert_eq!(
        Fixture::new().await.sql(query).await,
        json!([["Infinity", "-Infinity", ["NaN", 1e300, null], 0.1, 2.0]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn numbers_leave_as_integers_and_doubles_unless_the_query_names_a_decimal() {
    let query = "SELECT 1, sum(value), avg(value), sum(value) / count(*), 0.1 * 3, sum(value::numeric(9, 2)), [1.5],
                        extract(hour FROM now()), timestamp '2031-05-17' - timestamp '2031-05-16'
                 FROM range(3)";
    let results = Fixture::new().await.answer(query, Format::Arrow).await.unwrap();

    let schema = StreamReader::try_new(&results[..], None).unwrap().schema();
    let types: Vec<DataType> = schema.fields().iter().map(|field| field.data_type().clone()).collect();
    use DataType::*;
    let (list, duration) = (DataType::new_list(Float64, true), Duration(TimeUnit::Microsecond));
    assert_eq!(types, [Int64, Int64, Float64, Float64, Float64, Decimal128(19, 2), list, Int32, duration]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sample_has_about_its_share_of_the_rows() {
    let rows =
        Fixture::new().await.sql("SELECT count(*) FROM (SELECT * FROM range(20000)) t TABLESAMPLE SYSTEM (10)").await;

    // Ten standard deviations either way.
    assert!((1575..2425).contains(&rows[0][0].as_u64().unwrap()), "{rows}");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_datafusion_has_still_works() {
    let query = "SELECT to_char(t, '%Y/%m'), to_date('17.05.31', '%d.%m.%y'), date_bin('3 months', t), median(value),
                        to_local_time(t AT TIME ZONE 'Asia/Tokyo'), try_cast(2.6 AS int), try_cast('x' AS int),
                        round(2.675::float, 2), 4 * 1024 * 1024 * 1024, make_date(extract(year FROM t), 1, 1)
                 FROM range(4), (SELECT timestamptz '2031-05-17 20:00Z' AS t) GROUP BY t";
    let row = json!([
        "2031/05",
        "2031-05-17",
        "2031-04-01T00:00:00Z",
        1.5,
        "2031-05-18T05:00:00",
        3,
        null,
        2.68,
        1_u64 << 32,
        "2031-01-01"
    ]);

    assert_eq!(Fixture::new().await.sql(query).await, json!([row]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_on_the_date_or_the_kind_skips_files_however_it_is_written() {
    let fixture = Fixture::new().await;
    fixture.post(events(0..1)).await;
    fixture.pipeline.maintain().await.unwrap();
    for (filter, reads_the_file) in [
        ("date > now() - INTERVAL '7 days'", true),
        ("date > now() + INTERVAL '7 days'", false),
        ("date < current_date - INTERVAL '7 days'", false),
        ("date BETWEEN current_date - 9 AND current_date - 7", false),
        ("(kind IN ('a', 'b') AND user_id IN ('u', 'v')) OR kind = 'c'", false),
        ("kind = 'a' OR (kind = 'b' AND 2 / paste_id > 1)", false),
    ] {
        let plan = fixture.csv(&format!("EXPLAIN SELECT event_id FROM events WHERE {filter}")).await;
        assert_eq!(plan.contains(".parquet"), reads_the_file, "{filter}: {plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sorted_result_of_many_batches_keeps_its_order_whatever_is_computed_from_it() {
    const ROWS: usize = 50_000;
    let fixture = Fixture::new().await;
    fixture.post(events(0..ROWS)).await;
    fixture.pipeline.maintain().await.unwrap();
    let descending: Vec<String> = (0..ROWS).rev().map(|id| id.to_string()).collect();
    for query in [
        "SELECT event_id FROM events ORDER BY log_offset DESC",
        "SELECT event_id FROM events ORDER BY log_offset DESC LIMIT 60000",
        "SELECT upper(event_id) FROM (SELECT * FROM events ORDER BY log_offset DESC)",
        "SELECT event_id FROM (SELECT * FROM events ORDER BY log_offset DESC LIMIT 60000) WHERE md5(event_id) <> ''",
        "SELECT event_id FROM events GROUP BY 1 ORDER BY max(log_offset) DESC",
        "SELECT event_id FROM events ORDER BY row_number() OVER (ORDER BY log_offset DESC)",
        "SELECT upper(value::text) FROM (SELECT value FROM range(49999, -1, -1) ORDER BY value DESC)",
        "SELECT upper(n::text) FROM (SELECT 49999 - value AS n FROM range(50000) ORDER BY value)",
    ] {
        assert!(fixture.csv(query).await.lines().skip(1).eq(&descending), "{query}");
    }
    // Batches that are dealt out often come back in order by chance.
    let plan = fixture.csv("EXPLAIN SELECT upper(value::text) FROM range(50000)").await;
    assert!(!plan.contains("RoundRobinBatch"), "{plan}");
}
