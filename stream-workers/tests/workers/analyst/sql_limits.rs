use bytesize::ByteSize;
use serde_json::json;
use spillway_analytics::import::Options;
use spillway_analytics::sql::Format;

use crate::fixture::Fixture;

#[tokio::test(flavor = "multi_thread")]
async fn a_distinct_count_beside_other_aggregates_is_planned_as_a_grouping_with_the_same_result() {
    const ROWS: &str = "(SELECT value AS n, value % 3 AS k, nullif(value % 7, 0) AS x FROM range(100)) t";
    let fixture = Fixture::new().await;
    for (columns, rest) in [
        ("count(*), count(DISTINCT x), count(x)", ""),
        ("count(*), count(DISTINCT x), sum(n), min(n)", "WHERE n < 0"),
        ("k, count(DISTINCT x), count(*) FILTER (WHERE n > 90 + 8), max(n::TEXT)", "GROUP BY k ORDER BY k"),
        ("k + 1, count(DISTINCT x::TEXT), sum(n::DECIMAL(9, 2)), sum(x) FILTER (WHERE k = 1)", "GROUP BY 1 ORDER BY 1"),
        ("x, count(DISTINCT x), count(*) - count(DISTINCT x)", "GROUP BY x HAVING count(*) > 14 ORDER BY x"),
    ] {
        // This aggregate keeps the rule away, so that DataFusion's own plan gives the expected values.
        let [ours, theirs] = ["0", "bit_or(n)"].map(|first| format!("{columns}, {first} AS last FROM {ROWS} {rest}"));
        let mut seen = Vec::new();
        for query in [ours, theirs] {
            let is_rewritten = fixture.csv(&format!("EXPLAIN SELECT {query}")).await.contains("__step_");
            let rows = fixture.csv(&format!("SELECT {query}")).await;
            let rows: Vec<String> = rows.lines().map(|row| row.rsplit_once(',').unwrap().0.to_owned()).collect();
            seen.push((is_rewritten, rows));
        }
        assert_eq!((seen[0].0, seen[1].0, &seen[0].1), (true, false, &seen[1].1), "{columns}");
    }

    let guarded = format!("SELECT count(DISTINCT x) AS a, sum(2 / k) FILTER (WHERE k > 0) AS b FROM {ROWS}");
    assert_eq!(fixture.csv(&guarded).await, "a,b\n6,99\n");
    let floats = "(VALUES (1, 1.0::DOUBLE), (1, 'NaN'::DOUBLE), (1, 2.0::DOUBLE)) t(k, x)";
    let extremes = format!("SELECT count(*) AS a, count(DISTINCT k) AS b, min(x) AS c, max(x) AS d FROM {floats}");
    assert_eq!(fixture.csv(&extremes).await, "a,b,c,d\n3,1,1.0,NaN\n");
    let others = format!("SELECT count(*) AS a, count(DISTINCT x) AS b, count(DISTINCT k) AS c FROM {ROWS}");
    assert_eq!(fixture.csv(&others).await, "a,b,c\n100,6,3\n");
    let rolled_up = format!("SELECT count(*) AS a, count(DISTINCT x) AS b FROM {ROWS} GROUP BY ROLLUP (k) ORDER BY a");
    assert_eq!(fixture.csv(&rolled_up).await, "a,b\n33,6\n33,6\n34,6\n100,6\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_statement_writes_or_reads_outside_the_lake() {
    let fixture = Fixture::new().await;
    fixture.import("kept", "a\n1\n", &Options::default()).await.unwrap();
    let (outside, copy) = (fixture.folder.path().join("file"), fixture.folder.path().join("copy.csv"));
    let (outside, to) = (outside.display(), copy.display());

    for (query, cause) in [
        (format!("COPY kept TO '{to}'"), "read-only"),
        (format!("EXPLAIN ANALYZE COPY kept TO '{to}'"), "read-only"),
        (format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{outside}'"), "read-only"),
        ("INSERT INTO kept VALUES (2)".into(), "read-only"),
        ("DELETE FROM kept".into(), "read-only"),
        ("DROP TABLE kept".into(), "read-only"),
        ("SET datafusion.execution.batch_size = 1".into(), "read-only"),
        ("SELECT * INTO other FROM kept".into(), "not supported"),
        ("WITH two AS (SELECT 2) INSERT INTO kept SELECT * FROM two".into(), "not "),
        ("SELECT 1; DROP TABLE kept".into(), "single SQL statement"),
        (format!("SELECT * FROM '{outside}'"), "there is no table"),
        (format!("SELECT * FROM 'file://{outside}'"), "there is no table"),
        (format!("SELECT * FROM read_csv('{outside}')"), "'read_csv' not found"),
        ("SELECT * FROM \"../lake/kept\"".into(), "there is no table"),
    ] {
        let refusal = fixture.answer(&query, Format::Csv).await.unwrap_err();
        assert!(refusal.contains(cause), "{query} gave: {refusal}");
    }
    assert!(!copy.exists());
    assert_eq!(fixture.sql("SELECT * FROM kept").await, json!([[1]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn users_text_neither_runs_in_a_spreadsheet_nor_steers_a_terminal() {
    let fixture = Fixture::new().await;
    let formulas = "SELECT unnest(['=1+1', ' @x', '+a', '-a', chr(9), '-5', 'a=b']) AS \"=name\", -1 AS n";
    assert_eq!(fixture.csv(formulas).await, "'=name,n\n'=1+1,-1\n' @x,-1\n'+a,-1\n'-a,-1\n'\t,-1\n-5,-1\na=b,-1\n");

    let table = fixture.answer("SELECT chr(27) || '[2J' AS a, NULL AS b", Format::Table).await.unwrap();
    assert_eq!(String::from_utf8(table).unwrap().lines().nth(3), Some(r"| \u{1b}[2J | NULL |"));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_format_takes_lists_repeated_names_and_no_rows() {
    let fixture = Fixture::new().await;
    let query = "SELECT a.x, b.x, [1, 2] AS list FROM (SELECT 1 AS x) a, (SELECT 'two' AS x) b";
    let none = format!("{query} WHERE false");

    assert_eq!(fixture.csv(query).await, "x,x_2,list\n1,two,\"[1, 2]\"\n");
    assert_eq!(fixture.csv(&none).await, "x,x_2,list\n");
    assert_eq!(fixture.answer(query, Format::Json).await.unwrap(), b"[{\"x\":1,\"x_2\":\"two\",\"list\":[1,2]}]\n");
    assert_eq!(fixture.answer(&none, Format::Json).await.unwrap(), b"[]\n");
    let table = String::from_utf8(fixture.answer(&none, Format::Table).await.unwrap()).unwrap();
    assert!(table.contains("| x | x_2 | list |"), "{table}");
    fixture.import("copy", fixture.answer(query, Format::Parquet).await.unwrap(), &Options::default()).await.unwrap();
    assert_eq!(fixture.sql("SELECT * FROM copy").await, json!([[1, "two", [1, 2]]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sort_larger_than_memory_spills_within_its_limit() {
    let sort =
        "SELECT lpad(value::TEXT, 8, '0') || repeat('x', 200) AS s FROM range(300000) ORDER BY s DESC OFFSET 299999";
    let fixture = Fixture::with(|settings| settings.sql.memory = ByteSize::mib(64)).await;
    assert_eq!(fixture.csv(sort).await, format!("s\n00000000{}\n", "x".repeat(200)));

    let fixture = Fixture::with(|it| (it.sql.memory, it.sql.spill_bytes) = (ByteSize::mib(64), ByteSize::mib(1))).await;
    assert_eq!(
        fixture.answer(sort, Format::Csv).await.unwrap_err(),
        "the query needs more disk than `sql.spill_bytes` allows"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_larger_than_memory_spills() {
    let fixture = Fixture::with(|settings| settings.sql.memory = ByteSize::mib(64)).await;
    let side = |from| format!("(SELECT value || repeat('x', 200) AS s FROM range({from}, {from} + 200000))");
    let (a, b) = (side(0), side(50_000));
    for (rows, expected) in [
        (format!("{a} a JOIN {b} b ON a.s = b.s"), 150_000),
        (format!("{a} a FULL JOIN {b} b ON a.s = b.s"), 250_000),
        (format!("{a} a WHERE NOT EXISTS (SELECT 1 FROM {b} b WHERE a.s = b.s)"), 50_000),
    ] {
        assert_eq!(fixture.csv(&format!("SELECT count(*) AS n FROM {rows}")).await, format!("n\n{expected}\n"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_that_spills_tests_its_condition_on_the_right_columns() {
    let fixture = Fixture::with(|settings| settings.sql.memory = ByteSize::mib(64)).await;
    let query = "WITH x AS (SELECT value % 100 AS v, value % 7 AS w, value || repeat('x', 200) AS s FROM range(200000))
        SELECT count(*) AS n, max(a.w + b.w) AS most, count(a.s) + count(b.s) AS keys
        FROM x a JOIN x b ON a.s = b.s AND a.v + b.v < 50";
    assert_eq!(fixture.csv(query).await, "n,most,keys\n50000,12,100000\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distinct_count_is_exact_whether_it_fits_borrows_or_spills() {
    let fixture = Fixture::with(|settings| settings.sql.memory = ByteSize::mib(64)).await;
    for count in [20_000, 60_000, 90_000, 200_000] {
        let query = format!(
            "SELECT value % 2 AS odd, count(*) AS n, count(DISTINCT value || repeat('x', 200)) AS different
             FROM range({count}) GROUP BY 1 HAVING value % 2 = 1"
        );
        assert_eq!(fixture.sql(&query).await, json!([[1, count / 2, count / 2]]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deep_query_runs_or_is_refused() {
    let fixture = Fixture::new().await;
    let sum = |terms: usize| format!("SELECT value{} AS n FROM range(1)", " + 1".repeat(terms));

    assert_eq!(fixture.csv(&sum(300)).await, "n\n300\n");
    for (query, cause) in [
        (sum(2001), "more than 2000 operators"),
        (vec!["SELECT 1"; 5000].join(" UNION "), "more than 2000 operators"),
        (format!("SELECT '{}'", "x".repeat(300_000)), "longer than 256.0 KiB"),
        (format!("SELECT * FROM {}t{}", "(".repeat(50_000), ")".repeat(50_000)), "nested too deeply"),
    ] {
        let refusal = fixture.answer(&query, Format::Csv).await.unwrap_err();
        assert!(refusal.contains(cause), "{query:.60} gave: {refusal}");
    }
}
