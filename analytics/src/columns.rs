//! The column types that a lake table can hold, and fitting rows to a table's columns.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, max, min};
use arrow::datatypes::{DataType, Date32Type, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use arrow::util::display::FormatOptions;
use deltalake::DeltaTable;
use deltalake::kernel::engine::arrow_conversion::{TryIntoArrow, TryIntoKernel};
use deltalake::kernel::{StructField, StructType};

use crate::sql::postgres::QUOTIENT_SCALE;
use crate::sql::sql_type;
use crate::{LakeError, LakeResult};

pub(crate) fn utc_timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The same column in a type that every Delta reader knows. It may hold nulls, so that a table can grow.
pub(crate) fn storable(field: &Field) -> LakeResult<Field> {
    let data_type = storable_type(field.data_type()).ok_or_else(|| {
        LakeError::Invalid(format!(
            "the column `{}` has the type {}, which the lake cannot store: CAST it to text, a number or a time",
            field.name(),
            field.data_type()
        ))
    })?;
    Ok(Field::new(field.name(), data_type, true))
}

pub(crate) fn storable_schema(schema: &Schema) -> LakeResult<SchemaRef> {
    let fields = schema.fields().iter().map(|field| storable(field)).collect::<LakeResult<Vec<_>>>()?;
    Ok(Arc::new(Schema::new(fields)))
}

pub(crate) fn storable_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => data_type.clone(),
        Float16 => Float32,
        Decimal32(digits, scale @ 0..) | Decimal64(digits, scale @ 0..) | Decimal128(digits, scale @ 0..) => {
            Decimal128(*digits, *scale)
        }
        UInt8 | UInt16 | UInt32 | UInt64 => Int64,
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Timestamp(..) => utc_timestamp(),
        Dictionary(_, values) => storable_type(values)?,
        List(item) | LargeList(item) => List(Arc::new(Field::new("element", storable_type(item.data_type())?, true))),
        _ => return None,
    })
}

const STRICTLY: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

/// Takes each of `schema`'s columns from `rows` by name; one that is missing is null. A value that does not fit its
/// type is an error, never a null.
pub(crate) fn fit(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns = schema.fields().iter().map(|field| match rows.column_by_name(field.name()) {
        Some(column) => cast_with_options(column, field.data_type(), &STRICTLY),
        None => Ok(new_null_array(field.data_type(), rows.num_rows())),
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)
}

/// Refuses a value that would change on its way into a table whose column has another type.
pub(crate) fn check_exact(rows: &RecordBatch, table: &Schema) -> LakeResult<()> {
    for (field, values) in rows.schema().fields().iter().zip(rows.columns()) {
        let (name, own, stored) = (field.name(), field.data_type(), table.field_with_name(field.name())?.data_type());
        if own == stored {
            continue;
        }
        let is_kept = |cast: ArrayRef| {
            may_round(own, stored) || cast_with_options(&cast, own, &STRICTLY).is_ok_and(|back| &back == values)
        };
        let is_possible = are_alike(own, stored) || values.null_count() == values.len();
        if !(is_possible && cast_with_options(values, stored, &STRICTLY).is_ok_and(is_kept)) {
            let (own, stored) = (sql_type(own), sql_type(stored));
            return Err(LakeError::Invalid(format!(
                "the column `{name}` would change this value, since its table has it as {stored} and the query as \
                 {own}: CAST it, or use a new flow's name"
            )));
        }
    }
    Ok(())
}

/// Arrow also casts a number to a time and back, though they are not the same.
fn are_alike(a: &DataType, b: &DataType) -> bool {
    match (a, b) {
        (DataType::List(a), DataType::List(b)) => are_alike(a.data_type(), b.data_type()),
        (DataType::Utf8, _) | (_, DataType::Utf8) => true,
        _ => (a.is_numeric() && b.is_numeric()) || (a.is_temporal() && b.is_temporal()),
    }
}

/// A floating column takes the nearest value to another floating number, or to a quotient.
fn may_round(own: &DataType, stored: &DataType) -> bool {
    stored.is_floating() && (own.is_floating() || matches!(own, DataType::Decimal128(_, QUOTIENT_SCALE..)))
}

/// Refuses a date or time outside the years 1 to 9999. One such value makes Python's readers fail on the whole table.
pub(crate) fn check_years(rows: &RecordBatch) -> LakeResult<()> {
    const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
    const DAY_MICROS: i64 = 24 * 60 * 60 * 1_000_000;
    for (field, column) in rows.schema().fields().iter().zip(rows.columns()) {
        let days = column.as_primitive_opt::<Date32Type>().map(|it| [min(it), max(it)].map(|day| day.map(i64::from)));
        let times = column.as_primitive_opt::<TimestampMicrosecondType>();
        let extremes = days.or(times.map(|it| [min(it), max(it)].map(|time| Some(time?.div_euclid(DAY_MICROS)))));
        if extremes.into_iter().flatten().flatten().any(|day| !DAYS.contains(&day)) {
            return Err(LakeError::Invalid(format!("`{}` is outside the years 1 to 9999", field.name())));
        }
    }
    Ok(())
}

pub(crate) fn to_delta(schema: &Schema) -> LakeResult<Vec<StructField>> {
    let delta: StructType = schema.try_into_kernel()?;
    Ok(delta.fields().cloned().collect())
}

pub(crate) fn of_table(table: &DeltaTable) -> LakeResult<SchemaRef> {
    Ok(Arc::new(table.snapshot()?.schema().as_ref().try_into_arrow()?))
}
