use serde_json::json;
use spillway_analytics::import::{Mode, Options};
use spillway_analytics::sql::Format;

use crate::fixture::{Fixture, flow};

fn mode(mode: Mode) -> Options {
    Options { mode, ..Options::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_imported_table_is_overwritten_and_only_when_asked() {
    let fixture = Fixture::new().await;
    fixture.apply(&flow("likes", "SELECT event_id FROM events")).await;
    fixture.import("mine", "a\n1\n", &mode(Mode::Append)).await.unwrap();

    for (table, how, cause) in [
        ("mine", Mode::Create, "give `--replace` or `--append`"),
        ("events", Mode::Replace, "Spillway's own"),
        ("unique_events", Mode::Create, "Spillway's own"),
        ("likes", Mode::Replace, "a flow's table"),
        ("likes", Mode::Append, "a flow's table"),
    ] {
        assert!(fixture.import(table, "a\n2\n", &mode(how)).await.unwrap_err().contains(cause), "{table}");
    }
    fixture.import("mine", "b,c\nx,true\n", &mode(Mode::Replace)).await.unwrap();
    assert_eq!(fixture.csv("SELECT * FROM mine").await, "b,c\nx,true\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn appended_rows_take_the_tables_types_or_are_refused() {
    let fixture = Fixture::new().await;
    let append = mode(Mode::Append);
    fixture.import("t", "zip,n,price\n01234,1,0.5\n", &Options::default()).await.unwrap();

    let imported = fixture.import("t", "N,Zip\n2.0,90210\n", &append).await.unwrap();
    assert_eq!(imported.notes, ["the file has no `price`, so that is null in its rows"]);
    let rounded = fixture.answer("SELECT 2.5 AS n", Format::Parquet).await.unwrap();
    for (file, cause) in [
        (&b"n\n3\n3.5\n"[..], "cannot hold \"3.5\" at line 3"),
        (b"n\nmany\n", "`n` is BIGINT, which cannot hold \"many\" at line 2"),
        (b"n\n007\n", "cannot hold \"007\""),
        (b"price\n12345678901234567890.12\n", "`price` is DOUBLE, which cannot hold"),
        (b"zap\n1\n", "has no column `zap`"),
        (&rounded, "cannot hold \"2.5\" at row 1"),
    ] {
        let refusal = fixture.import("t", file, &append).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(fixture.sql("SELECT * FROM t ORDER BY n").await, json!([["01234", 1, 0.5], ["90210", 2, null]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_row_of_a_long_file_can_change_a_type_or_undo_it_all() {
    let fixture = Fixture::new().await;
    let long: String = ["id,n\n".to_owned()].into_iter().chain((1..=9000).map(|n| format!("{n},{n}\n"))).collect();
    let unfit = format!("{long}1,2,3\n");

    assert!(fixture.import("t", &unfit, &Options::default()).await.unwrap_err().contains("line 9002"));
    assert!(fixture.answer("SELECT * FROM t", Format::Csv).await.unwrap_err().contains("there is no table `t`"));
    assert_eq!(fixture.import("t", format!("{long}007,0.5\n"), &Options::default()).await.unwrap().rows, 9001);
    fixture.import("t", &unfit, &mode(Mode::Replace)).await.unwrap_err();
    assert_eq!(fixture.sql("SELECT min(id), sum(n) FROM t").await, json!([["007", 40_504_500.5]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_decimal_is_found_by_a_filter_and_joined_by_appended_ones() {
    let fixture = Fixture::new().await;
    fixture.import("t", "x\n12345678901234567890.12\n", &Options::default()).await.unwrap();
    fixture.import("t", "x\n12345678901234567890.5\n", &mode(Mode::Append)).await.unwrap();
    assert!(fixture.import("t", "x\n0.125\n", &mode(Mode::Append)).await.unwrap_err().contains("DECIMAL(38, 2)"));

    let equal = "SELECT count(*) FROM t WHERE x = CAST('12345678901234567890.12' AS DECIMAL(38, 2))";
    assert_eq!(fixture.sql(equal).await, json!([[1]]));
    assert_eq!(
        fixture.csv("SELECT min(x) AS a, max(x) AS b FROM t").await,
        "a,b\n12345678901234567890.12,12345678901234567890.50\n"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_first_comes_late_in_a_json_array_is_null_before() {
    let fixture = Fixture::new().await;
    fixture.import("t", format!("[{}{{\"late\": 1}}]", "{\"a\": 1},".repeat(5000)), &Options::default()).await.unwrap();
    assert_eq!(fixture.sql("SELECT count(*), count(a), count(late) FROM t").await, json!([[5001, 5000, 1]]));
}
