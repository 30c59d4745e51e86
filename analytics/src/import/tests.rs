//! Whole files, read as far as Arrow batches, with no lake.

use arrow::util::display::{ArrayFormatter, FormatOptions};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

pub(super) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Config::default() }
}

/// The columns' names and types, and then each row.
fn read(contents: &str) -> LakeResult<Vec<Vec<String>>> {
    let (file, options) = (tempfile::NamedTempFile::new().unwrap(), Options::default());
    std::fs::write(&file, contents).unwrap();
    let source = Source::open(file.path(), &options)?;
    let (schema, batches, _) = batches::read(&source, &options, None, &|_| {})?;
    let mut rows = vec![sql::describe(&schema).iter().map(|it| format!("{} {}", it.name, it.sql_type)).collect()];
    for batch in batches {
        let (batch, style) = (batch?, FormatOptions::new().with_null("NULL"));
        let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &style).unwrap()).collect();
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|it| it.value(row).to_string()).collect()));
    }
    Ok(rows)
}

fn assert_refused(cases: &[(&str, &str)]) {
    for (file, cause) in cases {
        let refusal = read(file).expect_err(file).to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn the_delimiter_is_the_one_that_splits_the_header() {
    for file in ["a,b\nx,y", "a;b\r\nx;y", "a\tb\rx\ty", "a|b\nx|y", "sep=:\na:b\nx:y"] {
        assert_eq!(read(file).unwrap(), [["a TEXT", "b TEXT"], ["x", "y"]], "{file}");
    }
    assert_eq!(read("name\nDoe, Jo\nRoe").unwrap(), [["name TEXT"], ["Doe, Jo"], ["Roe"]]);
    assert_refused(&[("a,b;c\nx,y;z", "`--delimiter`")]);
}

#[test]
fn the_header_is_found_below_comments_or_a_title() {
    for above in ["# By Ann\n", "Sales by city\n\n", "Sales,\n"] {
        assert_eq!(read(&format!("{above}city,n\nRome,1")).unwrap(), [["city TEXT", "n BIGINT"], ["Rome", "1"]]);
    }
    assert_refused(&[("x,1\ny,2", "`--no-header`"), ("who,,what\na,b,c\nx,y,z", "`--header-line 2`")]);
}

#[test]
fn a_broken_record_is_refused_by_its_line() {
    assert_refused(&[
        ("a,b\n\"1\n2\",3\n4,\"5\n6,7\n", "line 4 has a quote that is not closed"),
        ("a,b\n\n1,2\n3,4,5\n", "line 4 has \"5\" beyond the last of the 2 columns"),
        ("a,b\nx,1\ny\n", "line 3 has values for 1 of the 2 columns"),
    ]);
}

#[test]
fn a_column_gets_the_first_type_that_holds_every_value() {
    for (values, expected) in [
        ("true\nFALSE", "BOOLEAN"),
        ("1\nn/a", "BIGINT"),
        ("1\n0.5", "DOUBLE"),
        ("9007199254740993\n0.5", "DECIMAL(38, 1)"),
        ("2024-01-31", "DATE"),
        ("2024-01-31\n2024-01-31 09:30", "TIMESTAMP"),
        ("1\n01234", "TEXT"),
    ] {
        assert_eq!(read(&format!("x\n{values}")).unwrap()[0], [format!("x {expected}")], "{values}");
    }
}

#[test]
fn an_ambiguous_value_follows_its_column_or_the_other_columns_or_is_refused() {
    assert_eq!(read("d\n01/02/2024\n13/02/2024").unwrap()[1], ["2024-02-01"]);
    assert_eq!(read("d,e\n01/02/2024,02/13/2024").unwrap()[1], ["2024-01-02", "2024-02-13"]);
    assert_eq!(read("a;b\n1.234;0,5").unwrap()[1], ["1234", "0.5"]);
    assert_refused(&[("d\n01/02/2024", "`--dates day-first`"), ("a;b\n1.234;x", "`--decimal point`")]);
}

#[test]
fn json_members_match_by_name_and_a_string_is_no_number() {
    let rows = read(r#"[{"User ID": "1"}, {"tags": {"a": [1.10]}, "user_id": "2"}]"#).unwrap();
    assert_eq!(rows, [["user_id TEXT", "tags TEXT"], ["1", "NULL"], ["2", r#"{"a": [1.10]}"#]]);
    assert_refused(&[("[{\"a\": 1},", "cut short"), ("{\"a\": 1}\n2", "line 2 starts no whole JSON object")]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_comes_back_from_csv_and_from_json(rows in prop::collection::vec(["x[\",;| \n\ré\\\\]{0,6}"; 2], 1..5)) {
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let csv = rows.iter().map(|[a, b]| format!("{},{}\n", quoted(a), quoted(b)));
        let json = rows.iter().map(|[a, b]| serde_json::json!({"a": a, "b": b}).to_string());
        for file in [format!("a,b\n{}", csv.collect::<String>()), json.collect()] {
            prop_assert_eq!(&read(&file).unwrap()[1..], &rows[..]);
        }
    }
}
