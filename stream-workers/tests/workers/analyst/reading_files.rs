use std::io::Write;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use flate2::write::GzEncoder;
use futures::TryStreamExt;
use jiff::tz::TimeZone;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use spillway_analytics::import::{ColumnType, DateOrder, DecimalMark, FileFormat, Mode, Options, Totals, column_types};
use spillway_analytics::sql;

use crate::fixture::Fixture;

const CLEAN: &str = "\
user_id,zip,joined,seen,spend,active,note
u1,01234,2024-01-15,2024-03-14T21:30:00Z,1234.5,true,\"Zürich; \"\"old\"\", town\"
u2,90210,2024-02-03,2024-03-15T18:05:10Z,-0.75,false,
";
const GERMAN_EXCEL: &str = "\
sep=;\r\nMembers;;;;;;;\r\n;;;;;;;\r\nUser ID;ZIP;Joined;Seen;Spend;Active;Note;\r
u1;01234;15.01.2024;14.03.2024 22:30 +0100;1.234,5;TRUE;\"Zürich; \"\"old\"\", town\";\r\n;;;;;;;\r
u2;90210;03.02.2024;15.03.2024 18:05:10;0,75-;FALSE;;\r\n";
const US_REPORT: &str = "\
Exported by\tsomeone\n\nuser_id\tzip\tjoined\tseen\tspend\tactive\tnote
u1\t01234\t1/15/2024\t3/14/2024 9:30 PM\t1,234.50\tTrue\tZürich; \"old\", town
u2\t90210\t2/3/2024\t3/15/2024 6:05:10 PM\t(0.75)\tFalse\t";
const TYPED_BY_HAND: &str = "\
# Members, as of today, in no order\nuser_id , zip , joined , seen , spend , active , note
u1, 01234, 15 Jan 2024, 2024-03-14 21:30 UTC, 1.2345e3, true, \"Zürich; \"\"old\"\", town\"\n   \n
u2, 90210, \"February 3, 2024\", 2024-03-15T23:35:10+05:30, −.75, false, \n";
const JSON_LINES: &str = r#"
{"User ID": "u1", "zip": "01234", "joined": "2024-01-15", "seen": "2024-03-14T21:30:00Z", "spend": 1234.5, "active": true, "note": "Zürich; \"old\", town"}
{"active": false, "user_id": "u2", "zip": "90210", "joined": "2024-02-03", "seen": "2024-03-15T18:05:10Z", "spend": -0.75}
"#;

const JSON_ARRAY: &str = r#"[
  {
    "user_id": "u1", "zip": "01234", "joined": "2024-01-15", "seen": "2024-03-14T21:30:00Z",
    "spend": 1234.5, "active": true, "note": "Zürich; \"old\", town"
  },
  {"user_id": "u2", "zip": "90210", "joined": "2024-02-03", "seen": "2024-03-15T18:05:10Z", "spend": -0.75, "active": false}
]"#;

pub type Flags = fn(&mut Options);

pub fn typed(column: &str, name: &str) -> (String, ColumnType) {
    (column.to_owned(), column_types().into_iter().find(|(known, _)| *known == name).unwrap().1)
}

pub fn with(flags: Flags) -> Options {
    let mut options = Options::default();
    flags(&mut options);
    options
}

/// A line of names and types, then each row with its values as text, so that no digit is lost on the way here.
pub async fn contents(fixture: &Fixture, file: impl AsRef<[u8]>, flags: Flags) -> (Vec<String>, Vec<String>) {
    let table = format!("t{}", fixture.pipeline.lake.table_names().await.unwrap().len());
    let imported = fixture.import(&table, &file, &with(flags)).await;
    let imported = imported.unwrap_or_else(|cause| panic!("{cause} from {}", String::from_utf8_lossy(file.as_ref())));
    let header = imported.columns.iter().map(|column| format!("{} {}", column.name, column.sql_type));
    let mut lines = vec![header.collect::<Vec<_>>().join(" | ")];
    let mut batches = sql::query(&fixture.pipeline.lake, &format!("SELECT * FROM {table}")).await.unwrap();
    while let Some(batch) = batches.try_next().await.unwrap() {
        let style = FormatOptions::new().with_null("NULL");
        let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &style).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" | ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    (lines, imported.notes)
}

async fn assert_all(cases: &[(&str, Flags, &[&str])]) {
    let fixture = Fixture::new().await;
    for (file, flags, expected) in cases {
        assert_eq!(contents(&fixture, file, *flags).await.0, *expected, "{file}");
    }
}

/// Each file gets a table of its own, since a long history is slow to load.
async fn rows(fixture: &Fixture, file: &[u8], options: &Options) -> Value {
    let table = format!("t{}", fixture.pipeline.lake.table_names().await.unwrap().len());
    let imported = fixture.import(&table, file, options).await;
    assert!(imported.is_ok(), "{imported:?} from {}", String::from_utf8_lossy(file));
    fixture.sql(&format!("SELECT * FROM {table}")).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_gives_the_same_table_however_it_was_saved() {
    let fixture = Fixture::new().await;
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let texts = [
        CLEAN,
        GERMAN_EXCEL,
        US_REPORT,
        TYPED_BY_HAND,
        JSON_LINES,
        JSON_ARRAY,
        &JSON_ARRAY.replace('\n', ""),
        &format!("\u{feff}{CLEAN}"),
        &CLEAN.replace('\n', "\r"),
    ];
    let expected = json!([
        ["u1", "01234", "2024-01-15", "2024-03-14T21:30:00Z", 1234.5, true, "Zürich; \"old\", town"],
        ["u2", "90210", "2024-02-03", "2024-03-15T18:05:10Z", -0.75, false, null],
    ]);

    for file in texts.map(Vec::from).into_iter().chain([utf16, gzip.finish().unwrap()]) {
        assert_eq!(rows(&fixture, &file, &Options::default()).await, expected, "{}", String::from_utf8_lossy(&file));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_looks_like_a_number_or_a_null_stays_text() {
    let fixture = Fixture::new().await;
    let csv = b"long,phone,ip,country,n,lines\n\
                12345678901234567890,+4930123456,192.168.100.200,NA,n/a,\"a\nb\"\n1,2,10.100.100.100,NO,5,c\n";
    let json = br#"{"id": "123", "big": 9007199254740993, "tags": {"a": [1]}, "empty": ""}"#;

    let first = json!(["12345678901234567890", "+4930123456", "192.168.100.200", "NA", null, "a\nb"]);
    assert_eq!(rows(&fixture, csv, &Options::default()).await[0], first);
    assert_eq!(
        rows(&fixture, json, &Options::default()).await,
        json!([["123", 9007199254740993_i64, r#"{"a": [1]}"#, ""]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn names_and_numbers_are_read_as_their_country_writes_them() {
    let fixture = Fixture::new().await;
    let file = "क्षेत्र;ชื่อ;tel\n1,23,456;1 234,50;555 123 456\n";
    let commas = Options { decimal: Some(DecimalMark::Comma), ..Options::default() };

    fixture.import("t", file, &Options::default()).await.unwrap();
    assert_eq!(fixture.sql(r#"SELECT "क्षेत्र", "ชื่อ", tel FROM t"#).await, json!([[123_456, 1234.5, "555 123 456"]]));
    assert_eq!(rows(&fixture, b"price\n1,5\n2,25\n", &commas).await, json!([[1.5], [2.25]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_header_that_may_be_a_title_gets_a_note() {
    let fixture = Fixture::new().await;
    for file in ["Exported by,Ann\n\nname,city\nann,rome", "Tags\n\"\"\ntag\nred", "# By Ann\n# Today\ntag\nred"] {
        let notes = contents(&fixture, file, |_| {}).await.1;
        assert!(notes[0].contains("`--header-line 3`"), "{notes:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_doubtful_file_is_refused_with_the_flag_that_settles_it() {
    let cases: [(&[u8], &str, Flags, Value); _] = [
        (b"a\nK\xf6ln\n", "--encoding", |it| it.encoding = Some(encoding_rs::WINDOWS_1252), json!([["Köln"]])),
        (b"a\n01/02/2024\n", "--dates day-first", |it| it.dates = Some(DateOrder::DayFirst), json!([["2024-02-01"]])),
        (b"a\n1/31/24\n", "--dates month-first", |it| it.dates = Some(DateOrder::MonthFirst), json!([["2024-01-31"]])),
        (b"a\n31-Jan-24\n", "--dates day-first", |it| it.dates = Some(DateOrder::DayFirst), json!([["2024-01-31"]])),
        (b"a\n31.01.24\n", "--dates day-first", |it| it.dates = Some(DateOrder::DayFirst), json!([["2024-01-31"]])),
        (b"a\n1-31-24\n", "--dates month-first", |it| it.dates = Some(DateOrder::MonthFirst), json!([["2024-01-31"]])),
        (b"a;b\nx;1.234\n", "--decimal comma", |it| it.decimal = Some(DecimalMark::Comma), json!([["x", 1234]])),
        (b"a,b\nx,\"1,234\"\n", "--decimal point", |it| it.decimal = Some(DecimalMark::Point), json!([["x", 1234]])),
        (b"a,b\n1,2,3\n4,5\n", "--skip-lines 2", |it| it.skip_lines = vec![2], json!([[4, 5]])),
        (b"a,b;c\nx,y;z\n", "--delimiter", |it| it.delimiter = Some(b';'), json!([["x,y", "z"]])),
        (b"tags\na;b\nc;d", "--header-line 1", |it| it.header_line = Some(1), json!([["a;b"], ["c;d"]])),
        (b"tags\n\na|b\nc|d", "--header-line 1", |it| it.header_line = Some(1), json!([["a|b"], ["c|d"]])),
        (b"city\nRome\n\na,b\n1,2", "--header-line 4", |it| it.header_line = Some(4), json!([[1, 2]])),
        (b"tags\na\tb\n1\t2", "--header-line 2", |it| it.header_line = Some(2), json!([[1, 2]])),
        (b"{\"a\": 1, \"A\": 2}", "called `a`", |it| it.columns = vec!["a".into(), "b".into()], json!([[1, 2]])),
        (b"who,,what\na,b,c\nx,y,z\n", "--header-line 2", |it| it.header_line = Some(2), json!([["x", "y", "z"]])),
        (b"x,1\ny,2\n", "--no-header", |it| it.no_header = true, json!([["x", 1], ["y", 2]])),
        (b"a,A\n1,2\n", "--columns", |it| it.columns = vec!["a".into(), "b".into()], json!([[1, 2]])),
        (b"a,b\nx,1\nTotal,1\n", "--totals drop", |it| it.totals = Some(Totals::Drop), json!([["x", 1]])),
        (b"a,b\nx,1\ny\n", "--fill-short-rows", |it| it.fill_short_rows = true, json!([["x", 1], ["y", null]])),
        (b"a\tb\n1\t\"x\n2\ty\n", "--no-quotes", |it| it.no_quotes = true, json!([[1, "\"x"], [2, "y"]])),
        (b"a\n\"Hi\" you\n", "--no-quotes", |it| it.no_quotes = true, json!([["\"Hi\" you"]])),
    ];
    let fixture = Fixture::new().await;

    for (file, flag, give, expected) in cases {
        let mut options = Options::default();
        let refusal = fixture.import("refused", file, &options).await.expect_err(flag);
        assert!(refusal.contains(flag), "{refusal}");
        give(&mut options);
        assert_eq!(rows(&fixture, file, &options).await, expected, "{flag}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_file_is_refused_with_its_cause() {
    let fixture = Fixture::new().await;
    for (file, cause) in [
        (&b""[..], "it is empty"),
        (b"PK\x03\x04sheet", "save the sheet as CSV"),
        (b"PAR1\x15cut off", "Parquet"),
        (b"a,b\r\n\r\n1,2\r\n3,4,5\r\n", "line 4 has \"5\" beyond the last of the 2 columns"),
        (b"a,b\r\n\"1\r\n2\",3\r\n4,\"5\r\n6,7\r\n", "line 4 has a quote that is not closed"),
        (b"a,\"b\n1,2\n", "line 1 has a quote that is not closed"),
        (b"a\0,\0b\0\n\0", "`--encoding utf-16le`"),
        (b"[{\"a\": 1},\n{\"a\": 2},", "cut short"),
        (b"[{\"a\": 1},\n2]", "line 2 starts no whole JSON object (found `2`)"),
        (b"{\"a\": \"caf\xe9\"}", "line 1 is not UTF-8"),
        (&b"a,".repeat(1001), "more than 1000 columns"),
        (&[&b"a\n\""[..], &b"0123456789abcde\n".repeat(1 << 20)].concat(), "the row at line 2 is longer than 16"),
        (b"{\"a\": 1}\n{\"a\": \n", "line 2 starts no whole JSON object"),
        (b"{\"a\": 1, \"A\": 2}", "two members that would be called `a`"),
    ] {
        let refusal = fixture.import("t", file, &Options::default()).await.expect_err(cause);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn times_without_an_offset_are_utc_with_a_note_or_in_the_zone_given() {
    let fixture = Fixture::new().await;
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let in_berlin = Options { time_zone: Some(berlin), mode: Mode::Append, ..Options::default() };

    assert!(
        fixture.import("t", "at\n2024-07-01 12:00\n", &Options::default()).await.unwrap().notes[0].contains("as UTC")
    );
    fixture.import("t", "at\n2024-07-01 12:00\n", &in_berlin).await.unwrap();
    assert!(fixture.import("t", "at\n2024-10-27 02:30\n", &in_berlin).await.unwrap_err().contains("twice or never"));
    assert_eq!(
        fixture.sql("SELECT * FROM t ORDER BY 1").await,
        json!([["2024-07-01T10:00:00Z"], ["2024-07-01T12:00:00Z"]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn serial_dates_and_quoted_numbers_get_a_note_and_convert_when_asked() {
    let fixture = Fixture::new().await;
    let file = br#"{"day": 45306, "at": 45306.75, "n": "12", "code": "01.10"}"#;
    let types = [("day", "date"), ("at", "timestamp"), ("n", "bigint")];
    let typed = Options { types: types.map(|(column, name)| typed(column, name)).into(), ..Options::default() };

    let notes = fixture.import("t", file, &Options::default()).await.unwrap().notes;
    assert!(notes.len() == 4 && notes[0].contains("`--type day=date`") && notes[2].contains("`n`"), "{notes:?}");
    assert_eq!(rows(&fixture, file, &typed).await, json!([["2024-01-15", "2024-01-15T18:00:00Z", 12, "01.10"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_row_is_lost_to_a_guess() {
    assert_all(&[
        ("a,b\nx,y\n-,-\n--,---\nz,w", |_| {}, &["a TEXT | b TEXT", "x | y", "- | -", "-- | ---", "z | w"]),
        ("a\n1\n-\n\"\"\n2", |_| {}, &["a BIGINT", "1", "NULL", "NULL", "2"]),
        ("name\nDoe, Jo\nRoe\nPoe|x", |_| {}, &["name TEXT", "Doe, Jo", "Roe", "Poe|x"]),
        ("price\n1,5\n2,25", |_| {}, &["price DOUBLE", "1.5", "2.25"]),
        ("a;b\nc;d", |it| (it.no_header, it.columns) = (true, vec!["x".into()]), &["x TEXT", "a;b", "c;d"]),
        ("[{}, {}, {\"a\": 1}]", |it| it.format = Some(FileFormat::Json), &["a BIGINT", "NULL", "NULL", "1"]),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_gets_a_type_that_keeps_every_digit() {
    assert_all(&[
        ("x\n12345678901234567890.12\n-1", |_| {}, &["x DECIMAL(38, 2)", "12345678901234567890.12", "-1.00"]),
        ("x;y\n9.007.199.254.740.993,50;0,1", |_| {}, &["x DECIMAL(38, 2) | y DOUBLE", "9007199254740993.50 | 0.1"]),
        ("x\n9007199254740993\n0.5", |_| {}, &["x DECIMAL(38, 1)", "9007199254740993.0", "0.5"]),
        ("x,y,z\n1e-400,-007,1e400", |_| {}, &["x TEXT | y TEXT | z TEXT", "1e-400 | -007 | 1e400"]),
        ("x\n1e30\n0.12345678901234567891", |_| {}, &["x TEXT", "1e30", "0.12345678901234567891"]),
        (
            r#"{"n": -12345678901234567890123, "x": 1.2345678901234567891e1}"#,
            |_| {},
            &["n DECIMAL(38, 0) | x DECIMAL(38, 18)", "-12345678901234567890123 | 12.345678901234567891"],
        ),
        ("at\n9999-12-31 23:59:59.999999", |_| {}, &["at TIMESTAMP", "9999-12-31T23:59:59.999999Z"]),
        (
            "a,b\n2024-01-01T00:00:00.123456789Z,2016-12-31T23:59:60Z",
            |_| {},
            &["a TEXT | b TEXT", "2024-01-01T00:00:00.123456789Z | 2016-12-31T23:59:60Z"],
        ),
        (
            "a,b,c\n0.10000000000000000001,007,1.50",
            |it| it.types = vec![typed("a", "double"), typed("b", "bigint"), typed("c", "decimal")],
            &["a DOUBLE | b BIGINT | c DECIMAL(38, 2)", "0.1 | 7 | 1.50"],
        ),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_with_one_odd_value_is_text_with_a_note() {
    let fixture = Fixture::new().await;
    let csv = "n,day,word\n1,2024-01-01,a\n1-684,2024-01-02,1\n44,2024-02-30,b\n";
    let (lines, notes) = contents(&fixture, csv, |_| {}).await;
    assert_eq!((&*lines[0], &*lines[2]), ("n TEXT | day TEXT | word TEXT", "1-684 | 2024-01-02 | 1"));
    assert!(notes.len() == 2 && notes[0].contains("\"1-684\" at line 3") && notes[1].contains("line 4"), "{notes:?}");

    let (lines, notes) = contents(&fixture, r#"[{"n": 1.50}, {"n": "1-684"}]"#, |_| {}).await;
    assert_eq!((lines, notes.len()), (vec!["n TEXT".to_owned(), "1.50".into(), "1-684".into()], 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flag_holds_for_every_spelling_in_csv_and_json() {
    let month_first: Flags = |it| it.dates = Some(DateOrder::MonthFirst);
    let commas: Flags = |it| it.decimal = Some(DecimalMark::Comma);
    assert_all(&[
        ("d\n03.04.2026\n03/04/2026\n3-4-26", month_first, &["d DATE", "2026-03-04", "2026-03-04", "2026-03-04"]),
        (r#"[{"d": "03.04.2026 10:00"}]"#, month_first, &["d TIMESTAMP", "2026-03-04T10:00:00Z"]),
        ("d\n31.01.2026", month_first, &["d TEXT", "31.01.2026"]),
        ("d\n03.04.2026\n04.23.2026", |_| {}, &["d DATE", "2026-03-04", "2026-04-23"]),
        ("d\n03.04.2026", |_| {}, &["d DATE", "2026-04-03"]),
        (r#"{"a": "1.234,5", "b": 1.234}"#, commas, &["a DOUBLE | b DOUBLE", "1234.5 | 1.234"]),
        ("[{\"a\": 1},\n{\"a\": oops},\n{\"a\": 3}]", |it| it.skip_lines = vec![2], &["a BIGINT", "1", "3"]),
        (r#"{"a": 1, "b": 2}"#, |it| it.columns = vec!["x".into(), "y".into()], &["x BIGINT | y BIGINT", "1 | 2"]),
        ("a,b\nx,y", |it| it.format = Some(FileFormat::Tsv), &["a_b TEXT", "x,y"]),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flag_that_cannot_hold_is_refused() {
    let fixture = Fixture::new().await;
    let cases: [(&str, Flags, &str); _] = [
        (r#"{"a": 1}"#, |it| it.delimiter = Some(b';'), "`--delimiter` has no meaning for JSON"),
        (r#"{"a": 1}"#, |it| it.header_line = Some(2), "`--header-line` has no meaning for JSON"),
        (r#"{"a": 1}"#, |it| it.totals = Some(Totals::Drop), "`--totals` has no meaning for JSON"),
        (r#"{"a": 1, "b": 2}"#, |it| it.columns = vec!["x".into()], "must name all of its 2 columns"),
        ("PAR1\x15", |it| it.skip_lines = vec![1], "`--skip-lines` has no meaning for Parquet"),
        ("PAR1\x15", |it| it.dates = Some(DateOrder::DayFirst), "`--dates` without `--type` has no meaning"),
        ("a,b\n1.234,x", |it| it.types = vec![typed("a", "bigint")], "cannot hold \"1.234\" at line 2"),
    ];
    for (file, flags, cause) in cases {
        let refusal = fixture.import("t", file, &with(flags)).await.expect_err(cause);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nested_json_is_one_line_of_text_with_all_of_its_digits() {
    let file = "[{\"a\": {\r\n  \"n\": [\r\n    1.10,\r\n    12345678901234567890123\r\n  ]\r\n}}]";
    assert_all(&[(file, |_| {}, &["a TEXT", r#"{"n": [1.10,12345678901234567890123]}"#])]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_quoted_text_comes_back_as_it_was_written() {
    let (fixture, mut rng) = (Fixture::new().await, StdRng::seed_from_u64(14));
    let pieces = ["\"", "\"\"", ",", ";", "\t", "|", " ", "\n", "\r\n", "\r", "-", "é", "word", "\\"];
    for (delimiter, line_end) in [(",", "\n"), (";", "\r\n"), ("\t", "\r"), ("|", "\n")] {
        let mut value = || (0..rng.random_range(1..6)).map(|_| *pieces.choose(&mut rng).unwrap()).collect::<String>();
        let table: Vec<[String; 3]> = (0..300).map(|_| [value(), value(), value()]).collect();
        let line =
            |row: &[String; 3]| row.each_ref().map(|it| format!("\"{}\"", it.replace('"', "\"\""))).join(delimiter);
        let lines: Vec<String> = [["a", "b", "c"].join(delimiter)].into_iter().chain(table.iter().map(line)).collect();

        assert_eq!(
            rows(&fixture, lines.join(line_end).as_bytes(), &Options::default()).await,
            json!(table),
            "{delimiter}"
        );
    }
}
