use std::io::Write;

use flate2::write::GzEncoder;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use spillway_analytics::import::{ColumnType, DateOrder, DecimalMark, Mode, Options, Totals};

use crate::rig::Rig;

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

/// Each file gets a table of its own, since a long history is slow to load.
async fn rows(rig: &Rig, file: &[u8], options: &Options) -> Value {
    let table = format!("t{}", rig.pipeline.lake.table_names().await.unwrap().len());
    let imported = rig.import(&table, file, options).await;
    assert!(imported.is_ok(), "{imported:?} from {}", String::from_utf8_lossy(file));
    rig.sql(&format!("SELECT * FROM {table}")).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_gives_the_same_table_however_it_was_saved() {
    let rig = Rig::new().await;
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let texts = [
        CLEAN,
        GERMAN_EXCEL,
        US_REPORT,
        TYPED_BY_HAND,
        JSON_LINES,
        &format!("\u{feff}{CLEAN}"),
        &CLEAN.replace('\n', "\r"),
    ];
    let expected = json!([
        ["u1", "01234", "2024-01-15", "2024-03-14T21:30:00Z", 1234.5, true, "Zürich; \"old\", town"],
        ["u2", "90210", "2024-02-03", "2024-03-15T18:05:10Z", -0.75, false, null],
    ]);

    for file in texts.map(Vec::from).into_iter().chain([utf16, gzip.finish().unwrap()]) {
        assert_eq!(rows(&rig, &file, &Options::default()).await, expected, "{}", String::from_utf8_lossy(&file));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_looks_like_a_number_or_a_null_stays_text() {
    let rig = Rig::new().await;
    let csv = b"long,phone,ip,country,n,lines\n\
                12345678901234567890,+4930123456,192.168.100.200,NA,n/a,\"a\nb\"\n1,2,10.100.100.100,NO,5,c\n";
    let json = br#"{"id": "123", "big": 9007199254740993, "tags": {"a": [1]}, "empty": ""}"#;

    let first = json!(["12345678901234567890", "+4930123456", "192.168.100.200", "NA", null, "a\nb"]);
    assert_eq!(rows(&rig, csv, &Options::default()).await[0], first);
    assert_eq!(
        rows(&rig, json, &Options::default()).await,
        json!([["123", 9007199254740993_i64, r#"{"a": [1]}"#, ""]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn names_and_numbers_are_read_as_their_country_writes_them() {
    let rig = Rig::new().await;
    let file = "क्षेत्र;ชื่อ;tel\n1,23,456;1 234,50;555 123 456\n";
    let commas = Options { decimal: Some(DecimalMark::Comma), ..Options::default() };

    rig.import("t", file, &Options::default()).await.unwrap();
    assert_eq!(rig.sql(r#"SELECT "क्षेत्र", "ชื่อ", tel FROM t"#).await, json!([[123_456, 1234.5, "555 123 456"]]));
    assert_eq!(rows(&rig, b"price\n1,5\n2,25\n", &commas).await, json!([[1.5], [2.25]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_header_that_may_be_a_title_gets_a_note() {
    let file = "Exported by,Ann\n\nname,city\nann,rome\n";
    let notes = Rig::new().await.import("t", file, &Options::default()).await.unwrap().notes;
    assert!(notes[0].contains("`--header-line 3`"), "{notes:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_doubtful_file_is_refused_with_the_flag_that_settles_it() {
    type Flag = fn(&mut Options);
    let cases: [(&[u8], &str, Flag, Value); 17] = [
        (b"a\nK\xf6ln\n", "--encoding", |it| it.encoding = Some(encoding_rs::WINDOWS_1252), json!([["Köln"]])),
        (b"a\n01/02/2024\n", "--dates day-first", |it| it.dates = Some(DateOrder::DayFirst), json!([["2024-02-01"]])),
        (b"a\n1/31/24\n", "--dates month-first", |it| it.dates = Some(DateOrder::MonthFirst), json!([["2024-01-31"]])),
        (b"a\n31-Jan-24\n", "--dates day-first", |it| it.dates = Some(DateOrder::DayFirst), json!([["2024-01-31"]])),
        (b"a\n31.01.24\n", "--dates day-first", |it| it.dates = Some(DateOrder::DayFirst), json!([["2024-01-31"]])),
        (b"a\n1-31-24\n", "--dates month-first", |it| it.dates = Some(DateOrder::MonthFirst), json!([["2024-01-31"]])),
        (b"a;b\nx;1.234\n", "--decimal comma", |it| it.decimal = Some(DecimalMark::Comma), json!([["x", 1234]])),
        (b"a,b\nx,\"1,234\"\n", "--decimal point", |it| it.decimal = Some(DecimalMark::Point), json!([["x", 1234]])),
        (
            b"a\n1\n2\nsix\n",
            "--type a=text",
            |it| it.types = vec![("a".into(), ColumnType::Text)],
            json!([["1"], ["2"], ["six"]]),
        ),
        (b"a\nkg\n1\n2\n", "--skip-lines 2", |it| it.skip_lines = vec![2], json!([[1], [2]])),
        (b"who,,what\na,b,c\nx,y,z\n", "--header-line 2", |it| it.header_line = Some(2), json!([["x", "y", "z"]])),
        (b"x,1\ny,2\n", "--no-header", |it| it.no_header = true, json!([["x", 1], ["y", 2]])),
        (b"a,A\n1,2\n", "--columns", |it| it.columns = vec!["a".into(), "b".into()], json!([[1, 2]])),
        (b"a,b\nx,1\nTotal,1\n", "--totals drop", |it| it.totals = Some(Totals::Drop), json!([["x", 1]])),
        (b"a,b\nx,1\ny\n", "--fill-short-rows", |it| it.fill_short_rows = true, json!([["x", 1], ["y", null]])),
        (b"a\tb\n1\t\"x\n2\ty\n", "--no-quotes", |it| it.no_quotes = true, json!([[1, "\"x"], [2, "y"]])),
        (b"a\n\"Hi\" you\n", "--no-quotes", |it| it.no_quotes = true, json!([["\"Hi\" you"]])),
    ];
    let rig = Rig::new().await;

    for (file, flag, give, expected) in cases {
        let mut options = Options::default();
        let refusal = rig.import("refused", file, &options).await.expect_err(flag);
        assert!(refusal.contains(flag), "{refusal}");
        give(&mut options);
        assert_eq!(rows(&rig, file, &options).await, expected, "{flag}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_file_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    for (file, cause) in [
        (&b""[..], "it is empty"),
        (b"PK\x03\x04sheet", "save the sheet as CSV"),
        (b"PAR1\x15cut off", "Parquet"),
        (b"a,b\r\n\r\n1,2\r\n3,4,5\r\n", "line 4 has \"5\" beyond the last of the 2 columns"),
        (b"a\n2024-01-01\n2024-01-02\n2024-02-30\n", "mostly dates, but line 4 has \"2024-02-30\""),
        (b"{\"a\": 1}\n{\"a\": \n", "line 2 is not one whole JSON object"),
        (b"{\"a\": 1, \"A\": 2}", "two members that would be called `a`"),
        (b"[{\"a\": 1}]", "a JSON array"),
    ] {
        let refusal = rig.import("t", file, &Options::default()).await.expect_err(cause);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn times_without_an_offset_are_utc_with_a_note_or_in_the_zone_given() {
    let rig = Rig::new().await;
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let in_berlin = Options { time_zone: Some(berlin), mode: Mode::Append, ..Options::default() };

    assert!(rig.import("t", "at\n2024-07-01 12:00\n", &Options::default()).await.unwrap().notes[0].contains("as UTC"));
    rig.import("t", "at\n2024-07-01 12:00\n", &in_berlin).await.unwrap();
    assert!(rig.import("t", "at\n2024-10-27 02:30\n", &in_berlin).await.unwrap_err().contains("twice or never"));
    assert_eq!(
        rig.sql("SELECT * FROM t ORDER BY 1").await,
        json!([["2024-07-01T10:00:00Z"], ["2024-07-01T12:00:00Z"]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn serial_dates_and_quoted_numbers_get_a_note_and_convert_when_asked() {
    let rig = Rig::new().await;
    let file = br#"{"day": 45306, "at": 45306.75, "n": "12", "code": "01.10"}"#;
    let types = [("day", ColumnType::Date), ("at", ColumnType::Timestamp), ("n", ColumnType::Bigint)];
    let typed = Options { types: types.map(|(name, it)| (name.to_owned(), it)).into(), ..Options::default() };

    let notes = rig.import("t", file, &Options::default()).await.unwrap().notes;
    assert!(notes.len() == 3 && notes[0].contains("`--type day=date`") && notes[2].contains("`n`"), "{notes:?}");
    assert_eq!(rows(&rig, file, &typed).await, json!([["2024-01-15", "2024-01-15T18:00:00Z", 12, "01.10"]]));
}
