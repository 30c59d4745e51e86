//! Arrow's types by their names in SQL.

use arrow::datatypes::{DataType, Schema};
use spillway_domain::services::sql::Column;

pub(crate) fn describe(schema: &Schema) -> Vec<Column> {
    let columns = schema.fields().iter().map(|field| Column {
        name: field.name().clone(),
        sql_type: sql_type(field.data_type()),
        is_number: field.data_type().is_numeric(),
    });
    columns.collect()
}

pub(crate) fn sql_type(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 | Utf8View => "TEXT".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA".into(),
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        Int32 => "INTEGER".into(),
        Int64 => "BIGINT".into(),
        UInt8 | UInt16 | UInt32 | UInt64 => "BIGINT UNSIGNED".into(),
        Float16 | Float32 => "REAL".into(),
        Float64 => "DOUBLE".into(),
        Decimal128(digits, scale) | Decimal256(digits, scale) => format!("DECIMAL({digits}, {scale})"),
        Date32 | Date64 => "DATE".into(),
        Time32(_) | Time64(_) => "TIME".into(),
        Timestamp(..) => "TIMESTAMP".into(),
        Duration(_) | Interval(_) => "INTERVAL".into(),
        Dictionary(_, values) => sql_type(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => format!("{}[]", sql_type(item.data_type())),
        Struct(_) => "STRUCT".into(),
        other => other.to_string().to_uppercase(),
    }
}
