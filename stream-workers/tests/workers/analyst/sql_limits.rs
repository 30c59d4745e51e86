use bytesize::ByteSize;
use serde_json::json;
use spillway_analytics::import::Options;
use spillway_analytics::sql::Format;

use crate::fixture::Fixture;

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
