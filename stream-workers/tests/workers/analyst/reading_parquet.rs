use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use jiff::tz::TimeZone;
use parquet::arrow::ArrowWriter;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, Int96};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use spillway_analytics::import::{DateOrder, DecimalMark, Mode, Options};

use super::reading_files::{Flags, contents, typed, with};
use crate::fixture::Fixture;

fn file_of(rows: RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

/// One column, `x`.
fn column_of(values: ArrayRef) -> Vec<u8> {
    file_of(RecordBatch::try_from_iter([("x", values)]).unwrap())
}

fn parsed(text: &str, data_type: DataType) -> Vec<u8> {
    column_of(cast(&StringArray::from(vec![Some(text), None]), &data_type).unwrap())
}

/// One row, in types that Arrow does not write.
fn with_leaves(columns: &str, values: &[&[u8]]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message file {{ {columns} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for value in values {
        let (mut column, bytes) = (group.next_column().unwrap().unwrap(), ByteArray::from(value.to_vec()));
        match column.untyped() {
            ColumnWriter::Int96ColumnWriter(it) => {
                let words: Vec<u32> = value.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
                it.write_batch(&[Int96::from(words)], None, None)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(it) => it.write_batch(&[bytes.into()], None, None),
            ColumnWriter::ByteArrayColumnWriter(it) => it.write_batch(&[bytes], None, None),
            _ => panic!("Arrow can write this one"),
        }
        .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

/// On 9999-12-31.
fn int96(nanos: u64) -> Vec<u8> {
    [&nanos.to_le_bytes()[..], &5_373_484_u32.to_le_bytes()].concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_arrow_would_misread_is_exact_at_any_depth() {
    let fixture = Fixture::new().await;
    let columns = "required int96 at; required fixed_len_byte_array(16) id (UUID); required binary mood (ENUM); \
                   required fixed_len_byte_array(12) span (INTERVAL);";
    let interval = [14_u32, 2, 3004].map(u32::to_le_bytes).concat();
    let values: [&[u8]; 4] = [&int96(1000), &[0xab; 16], b"glad", &interval];
    let uuid = "abababab-abab-abab-abab-abababababab";

    let flat = format!("9999-12-31T00:00:00.000001Z | {uuid} | glad | P14M2DT3.004S");
    let header = "at TIMESTAMP | id TEXT | mood TEXT | span TEXT";
    assert_eq!(contents(&fixture, with_leaves(columns, &values), |_| {}).await.0, [header, &flat]);
    let nested = format!(r#"{{"at":"9999-12-31T00:00:00.000001","id":"{uuid}","mood":"glad","span":"P14M2DT3.004S"}}"#);
    let file = with_leaves(&format!("required group x {{ {columns} }}"), &values);
    assert_eq!(contents(&fixture, file, |_| {}).await.0, ["x TEXT", &nested]);
    let (lines, notes) = contents(&fixture, with_leaves("required int96 x;", &[&int96(1)]), |_| {}).await;
    assert_eq!(lines, ["x TEXT", "9999-12-31T00:00:00.000000001"]);
    assert!(notes[0].contains("kept `x` as text"), "{notes:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_plain_type_keeps_its_value() {
    let fixture = Fixture::new().await;
    let nanos = |zone: &str| DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.into()));
    let long = "1234567890123456789012345678901234567890.5";
    let cases = [
        ("0.5", DataType::Float16, "REAL", "0.5"),
        ("NaN", DataType::Float64, "DOUBLE", "NaN"),
        ("7", DataType::UInt64, "BIGINT", "7"),
        ("18446744073709551615", DataType::UInt64, "DECIMAL(38, 0)", "18446744073709551615"),
        ("1.25", DataType::Decimal32(5, 2), "DECIMAL(5, 2)", "1.25"),
        ("1.25", DataType::Decimal256(50, 3), "DECIMAL(38, 3)", "1.250"),
        (long, DataType::Decimal256(50, 1), "TEXT", long),
        ("2024-01-01T09:00:00+09:00", nanos("Asia/Tokyo"), "TIMESTAMP", "2024-01-01T00:00:00Z"),
        ("2024-01-01T00:00:00.000000001Z", nanos("UTC"), "TEXT", "2024-01-01T00:00:00.000000001Z"),
        ("09:30:00.000000001", DataType::Time64(TimeUnit::Nanosecond), "TEXT", "09:30:00.000000001"),
        ("007", DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()), "TEXT", "007"),
    ];
    for (text, data_type, sql_type, shown) in cases {
        assert_eq!(
            contents(&fixture, parsed(text, data_type), |_| {}).await.0,
            [&format!("x {sql_type}"), shown, "NULL"]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn structs_and_maps_become_json_and_plain_lists_stay_lists() {
    let item = |data_type| Arc::new(Field::new("item", data_type, true));
    let members = vec![Field::new("a\"b", DataType::Float64, true), Field::new("c", DataType::Decimal128(30, 2), true)];
    let (key, value) = (Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Boolean, true));
    let schema = Schema::new(vec![
        Field::new("s", DataType::List(item(DataType::Struct(members.into()))), true),
        Field::new_map("m", "entries", key, value, false, true),
        Field::new("l", DataType::List(item(DataType::Int32)), true),
    ]);
    let structs = r#"[{"a\"b":"NaN","c":12345678901234567890.12},null,{"a\"b":0.5,"c":null}]"#;
    let json = format!(r#"{{"s":{structs},"m":{{"k":true}},"l":[1,2]}} {{"s":[]}}"#);
    let rows = arrow::json::ReaderBuilder::new(Arc::new(schema)).build(json.as_bytes()).unwrap().next().unwrap();

    let (lines, _) = contents(&Fixture::new().await, file_of(rows.unwrap()), |_| {}).await;
    let first = format!(r#"{structs} | {{"k":true}} | [1, 2]"#);
    assert_eq!(lines, ["s TEXT | m TEXT | l INTEGER[]", &first, "[] | NULL | NULL"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_flags_hold_as_they_do_for_text() {
    let fixture = Fixture::new().await;
    let noon = |zone: Option<&str>| {
        parsed("2024-07-01T12:00:00", DataType::Timestamp(TimeUnit::Millisecond, zone.map(Into::into)))
    };
    let in_tokyo: Flags = |it| it.time_zone = TimeZone::posix("JST-9").ok();
    let month_first: Flags = |it| (it.types, it.dates) = (vec![typed("x", "date")], Some(DateOrder::MonthFirst));
    let commas: Flags = |it| (it.types, it.decimal) = (vec![typed("x", "decimal")], Some(DecimalMark::Comma));
    let cases: [(_, Flags, _); _] = [
        (noon(None), in_tokyo, "2024-07-01T03:00:00Z"),
        (noon(Some("UTC")), in_tokyo, "2024-07-01T12:00:00Z"),
        (parsed("03.04.2026", DataType::Utf8), month_first, "2026-03-04"),
        (parsed("1.234", DataType::Utf8), commas, "1234"),
        (parsed("1.234", DataType::Float64), commas, "1.234"),
        (column_of(Arc::new(BinaryArray::from_vec(vec![b"hi"]))), |it| it.types = vec![typed("x", "text")], "hi"),
        (
            with_leaves("required int96 x;", &[&int96(1)]),
            |it| it.types = vec![typed("x", "timestamp")],
            "9999-12-31T00:00:00Z",
        ),
    ];
    for (file, flags, expected) in cases {
        assert_eq!(contents(&fixture, file, flags).await.0[1], expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_the_table_cannot_hold_is_refused() {
    let (fixture, append) = (Fixture::new().await, with(|it| it.mode = Mode::Append));
    fixture.import("t", parsed("1", DataType::Int8), &append).await.unwrap();
    fixture.import("t", parsed("127", DataType::Int64), &append).await.unwrap();
    assert!(fixture.import("t", "x\n128", &append).await.unwrap_err().contains("TINYINT, which cannot hold \"128\""));

    let far = fixture.import("far", parsed("+10000-01-01", DataType::Date32), &Options::default()).await;
    assert!(far.unwrap_err().contains("outside the years 1 to 9999"));
    let deep = format!("{}required int96 x;{}", "required group g { ".repeat(64), " }".repeat(64));
    let deep = fixture.import("deep", with_leaves(&deep, &[&int96(0)]), &Options::default()).await;
    assert!(deep.unwrap_err().contains("nested more than 64 deep"));
}
