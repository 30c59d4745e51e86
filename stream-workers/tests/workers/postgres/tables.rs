//! The rows that both engines hold: `a` and `b`, of several files each, and `events`, which is partitioned.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use parquet::arrow::ArrowWriter;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use spillway_analytics::import::{Mode, Options};
use spillway_schemas::{EventKind, EventRecord};

use super::server::Postgres;
use crate::fixture::Fixture;

/// Each column's name, its type in PostgreSQL, and its values, with `|` between them.
const COLUMNS: [(&str, &str, &str); 11] = [
    ("g", "bigint", "0|1|2|3|4"),
    ("i", "integer", "-7|-1|0|1|2|3|4|10|255"),
    ("n", "bigint", "-1000|-3|0|1|2|5|12|999|1048576|3000000000"),
    ("d", "numeric(12, 2)", "-12.50|-0.50|0.00|0.10|0.50|1.00|2.50|2.68|4.35|1999.99"),
    ("f", "double precision", "-Infinity|-2.5|-0|0|0.5|1|1.5|2.5|4.35|9|1234.5|Infinity|NaN"),
    ("s", "text", "| a |10|9|Ab|a|a%b|a.b|a_b|ab|abc abd|timeout: 30s|two\nlines|éß|日本"),
    ("z", "text", "UTC|Asia/Tokyo|America/New_York|Europe/London|Asia/Kolkata|Australia/Lord_Howe"),
    (
        "t",
        "timestamptz",
        "0001-01-03T00:00:00Z|1969-12-31T23:59:59.5Z|2024-02-29T12:00:00Z|2025-12-31T23:59:59.999999Z|\
         2026-01-01T00:00:00Z|2026-01-01T00:00:00.000400Z|2026-01-10T02:30:00Z|2026-01-31T15:00:00Z|\
         2026-03-08T02:30:00Z|2026-03-08T07:00:00Z|2026-10-20T20:00:00Z|2026-11-01T01:30:00Z|2026-11-01T06:30:00Z|\
         2300-07-01T12:00:00Z",
    ),
    ("day", "date", "1969-12-31|2024-02-29|2026-01-01|2026-01-04|2026-01-31|2026-10-20|2026-10-21|2027-01-01"),
    ("ok", "boolean", "false|true"),
    (
        "j",
        "json",
        r#"{}|{"n": 1, "s": "a"}|{"n": 12.5, "s": 42}|{"n": -3, "o": {"n": 7}, "s": null}|{"s": "\u00e9\n", "l": [1, "x"]}|{"n": 1, "n": 2}"#,
    ),
];

pub async fn fill(fixture: &Fixture, postgres: &Postgres, seed: u64) {
    // First, since it also compacts every table.
    add_events(fixture, postgres).await;
    let mut random = StdRng::seed_from_u64(seed);
    let declared: Vec<String> = COLUMNS.iter().map(|(name, sql_type, _)| format!("{name} {sql_type}")).collect();
    for (table, files) in [("a", 5), ("b", 3)] {
        postgres.rows(&format!("CREATE TABLE {table} (id bigint, {})", declared.join(", "))).await.unwrap();
        for file in 0..files {
            let ids = (file * 6..file * 6 + 6).map(|id| Some(id.to_string())).collect();
            let columns =
                [ids].into_iter().chain(COLUMNS.iter().map(|(.., values)| column(values, &mut random))).collect();
            add_file(fixture, postgres, table, columns, file > 0).await;
        }
    }
    // In this order, a scan that learns from each file what the next must beat skips the least.
    postgres.rows("CREATE TABLE one_each (id bigint)").await.unwrap();
    for (file, id) in (1..=6).map(Some).chain([None, None]).enumerate() {
        add_file(fixture, postgres, "one_each", vec![vec![id.map(|id| id.to_string())]], file > 0).await;
    }
}

/// A file has values from one part of the range, or none, so that its statistics let queries skip it.
fn column(values: &str, random: &mut StdRng) -> Vec<Option<String>> {
    let values: Vec<&str> = values.split('|').collect();
    let start = random.random_range(0..values.len());
    let part: Vec<&str> = values.iter().cycle().skip(start).take(values.len() / 2 + 1).copied().collect();
    let nulls = *[0.0, 0.0, 0.2, 0.2, 0.2, 1.0].choose(random).unwrap();
    (0..6).map(|_| (!random.random_bool(nulls)).then(|| part.choose(random).unwrap().to_string())).collect()
}

async fn add_file(
    fixture: &Fixture,
    postgres: &Postgres,
    table: &str,
    columns: Vec<Vec<Option<String>>>,
    appends: bool,
) {
    for row in 0..columns[0].len() {
        insert(postgres, table, columns.iter().map(|column| column[row].as_deref())).await;
    }
    let declared = [("id", "bigint", "")].into_iter().chain(COLUMNS);
    let arrays = declared.zip(columns).map(|((name, sql_type, _), values)| {
        let text: ArrayRef = Arc::new(StringArray::from(values));
        (name, cast(&text, &arrow_type(sql_type)).unwrap(), true)
    });
    let rows = RecordBatch::try_from_iter_with_nullable(arrays).unwrap();
    let mut parquet = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    parquet.write(&rows).unwrap();
    let options = Options { mode: if appends { Mode::Append } else { Mode::Create }, ..Options::default() };
    fixture.import(table, parquet.into_inner().unwrap(), &options).await.unwrap();
}

async fn add_events(fixture: &Fixture, postgres: &Postgres) {
    let kinds = [EventKind::Like, EventKind::Share, EventKind::Visit];
    fixture
        .post((0..12).map(|n| EventRecord::new(&n.to_string(), kinds[n % 3], n as i64 * 86_400_000_000).encode()))
        .await;
    fixture.pipeline.maintain().await.unwrap();
    postgres.rows("CREATE TABLE events (date date, kind text, event_id text, occurred_at timestamptz)").await.unwrap();
    for row in fixture.sql("SELECT date, kind, event_id, occurred_at FROM events").await.as_array().unwrap() {
        insert(postgres, "events", row.as_array().unwrap().iter().map(|value| value.as_str())).await;
    }
}

async fn insert(postgres: &Postgres, table: &str, row: impl Iterator<Item = Option<&str>>) {
    let values: Vec<String> = row.map(|value| value.map_or("NULL".into(), |value| format!("'{value}'"))).collect();
    postgres.rows(&format!("INSERT INTO {table} VALUES ({})", values.join(", "))).await.unwrap();
}

fn arrow_type(sql_type: &str) -> DataType {
    match sql_type {
        "bigint" => DataType::Int64,
        "integer" => DataType::Int32,
        "numeric(12, 2)" => DataType::Decimal128(12, 2),
        "double precision" => DataType::Float64,
        "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "date" => DataType::Date32,
        "boolean" => DataType::Boolean,
        _ => DataType::Utf8,
    }
}
