use bytesize::ByteSize;
use serde_json::json;
use spillway_analytics::sql::Format;

use crate::fixture::Fixture;

const ROWS: &str = "(SELECT value AS n, nullif(value % 4, 3) AS k, nullif(value % 7, 0) AS x FROM range(100)) t";

#[tokio::test(flavor = "multi_thread")]
async fn the_counting_step_gives_the_same_results_as_the_engine() {
    let fixture = Fixture::new().await;
    for (columns, keys, rest) in [
        ("count(*), count(DISTINCT x), count(x)", "", ""),
        ("count(*), count(DISTINCT x), sum(n), min(n)", "k", "WHERE n < 0"),
        ("k, count(DISTINCT x), count(*) FILTER (WHERE n > 90 + 8), max(n::TEXT)", "k", ""),
        ("k + 1, count(DISTINCT x::TEXT), sum(n::DECIMAL(9, 2)), sum(x) FILTER (WHERE k = 1)", "k + 1", ""),
        ("x, count(DISTINCT x), count(*) - count(DISTINCT x)", "x", ""),
        ("k, count(DISTINCT x), count(DISTINCT n / 9), count(DISTINCT k) FILTER (WHERE n > 98)", "k", ""),
        ("k, x, count(DISTINCT n), avg(n), median(n), bool_or(x IS NULL), sum(DISTINCT n % 5)", "k, x", ""),
        (
            "k, count(DISTINCT x), array_agg(x ORDER BY n DESC), string_agg(DISTINCT x::TEXT, '+' ORDER BY x::TEXT)",
            "k",
            "",
        ),
        ("k, count(DISTINCT x), sum(100 / (coalesce(n + 1, 0))), count(coalesce(x, 0)), max(1)", "k", ""),
        ("ARRAY[k], count(DISTINCT (k, x)), count(DISTINCT ARRAY[x]), count(DISTINCT x > 3)", "ARRAY[k]", ""),
        (
            "k::TEXT, count(DISTINCT repeat('x', x::INT * 51)), count(DISTINCT date '2027-01-01' + x::INT)",
            "k::TEXT",
            "",
        ),
    ] {
        // Grouping sets keep the step away, so that DataFusion's own plan gives the expected values.
        let mut seen = Vec::new();
        for grouping in [keys.to_owned(), format!("GROUPING SETS (({keys}))")] {
            let grouping = if grouping.is_empty() { grouping } else { format!("GROUP BY {grouping}") };
            let query = format!("SELECT {columns} FROM {ROWS} {rest} {grouping}");
            let mut rows: Vec<String> = fixture.csv(&query).await.lines().skip(1).map(str::to_owned).collect();
            rows.sort();
            seen.push((fixture.csv(&format!("EXPLAIN {query}")).await.contains("CountDistinctExec"), rows));
        }
        assert_eq!((seen[0].0, seen[1].0, &seen[0].1), (true, false, &seen[1].1), "{columns}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_values_count_once_and_no_rows_count_as_none() {
    let fixture = Fixture::new().await;
    let floats = "(VALUES (0.0::DOUBLE), (-0.0::DOUBLE), ('NaN'::DOUBLE), (-('NaN'::DOUBLE)), (NULL)) t(x)";
    for (query, expected) in [
        (format!("SELECT count(DISTINCT x), count(*) FROM {floats}"), json!([[2, 5]])),
        (
            format!("SELECT count(DISTINCT 'a'), count(*) FROM {floats} GROUP BY x ORDER BY x"),
            json!([[1, 2], [1, 2], [1, 1]]),
        ),
        (format!("SELECT count(DISTINCT x), count(*), max(n) FROM {ROWS} WHERE n < 0"), json!([[0, 0, null]])),
        (format!("SELECT count(DISTINCT NULL), count(DISTINCT '') FROM {ROWS}"), json!([[0, 1]])),
        (
            format!("SELECT count(DISTINCT 6 / k) FILTER (WHERE k > 0), sum(2 / k) FILTER (WHERE k > 0) FROM {ROWS}"),
            json!([[2, 75]]),
        ),
        (
            format!("SELECT (SELECT count(DISTINCT x) FROM {ROWS} WHERE k = value) FROM range(2, 4) ORDER BY value"),
            json!([[6], [0]]),
        ),
    ] {
        assert_eq!(fixture.sql(&query).await, expected, "{query}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn distinct_counts_are_exact_whether_they_fit_or_spill() {
    let fixture = Fixture::with(|settings| settings.sql.memory = ByteSize::mib(64)).await;
    for count in [20_000, 90_000, 300_000] {
        let query = format!(
            "SELECT count(*), count(DISTINCT value || repeat('x', 200)), count(DISTINCT value / 4 || repeat('x', 200)), avg(2)::INT
             FROM range({count}) GROUP BY value % 2"
        );
        let half = json!([count / 2, count / 2, count / 4, 2]);
        assert_eq!(fixture.sql(&query).await, json!([half, half]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distinct_count_keeps_to_the_limit_on_disk() {
    let fixture = Fixture::with(|settings| {
        (settings.sql.memory, settings.sql.spill_bytes) = (ByteSize::mib(64), ByteSize::mib(1));
    })
    .await;
    let query = "SELECT count(DISTINCT value || repeat('x', 200)) FROM range(300000)";
    let refusal = fixture.answer(query, Format::Csv).await.unwrap_err();
    assert!(refusal.contains("`sql.spill_bytes`"), "{refusal}");
}
