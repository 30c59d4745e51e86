//! The column types that a lake table can hold, and fitting rows to a table's columns.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, max, min};
use arrow::datatypes::{DataType, Date32Type, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use arrow::util::display::FormatOptions;
use deltalake::DeltaTable;
use deltalake::kernel::engine::arrow_conversion::{TryIntoArrow, TryIntoKernel};
use deltalake::kernel::{StructField, StructType};

use crate::{LakeError, LakeResult};

pub(crate) fn utc_timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The same column in a type that every Delta reader knows. It may hold nulls, so that a table can grow.
pub(crate) fn storable(field: &Field) -> LakeResult<Field> {
    let data_type = storable_type(field.data_type()).ok_or_else(|| {
        LakeError::invalid(format!(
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

pub(crate) const STRICTLY: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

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

/// Refuses a date or time outside the years 1 to 9999. One such value makes Python's readers fail on the whole table.
pub(crate) fn check_years(rows: &RecordBatch) -> LakeResult<()> {
    const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
    const DAY_MICROS: i64 = 24 * 60 * 60 * 1_000_000;
    for (field, column) in rows.schema().fields().iter().zip(rows.columns()) {
        let days = column.as_primitive_opt::<Date32Type>().map(|it| [min(it), max(it)].map(|day| day.map(i64::from)));
        let times = column.as_primitive_opt::<TimestampMicrosecondType>();
        let extremes = days.or(times.map(|it| [min(it), max(it)].map(|time| Some(time?.div_euclid(DAY_MICROS)))));
        if extremes.into_iter().flatten().flatten().any(|day| !DAYS.contains(&day)) {
            return Err(LakeError::invalid(format!("`{}` is outside the years 1 to 9999", field.name())));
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

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Date32Array, Int64Array};

    use super::*;

    fn rows(values: impl arrow::array::Array + 'static) -> RecordBatch {
        RecordBatch::try_from_iter([("n", Arc::new(values) as ArrayRef)]).unwrap()
    }

    #[test]
    fn columns_are_fitted_by_name_and_a_value_that_does_not_fit_is_an_error() {
        let schema =
            Arc::new(Schema::new(vec![Field::new("new", DataType::Utf8, true), Field::new("n", DataType::Int8, true)]));
        let fitted = fit(&rows(Int64Array::from(vec![127])), &schema).unwrap();
        assert_eq!((fitted["new"].null_count(), fitted["n"].null_count(), fitted.schema()), (1, 0, schema.clone()));
        assert!(fit(&rows(Int64Array::from(vec![128])), &schema).is_err());
    }

    #[test]
    fn only_the_years_1_to_9999_are_stored() {
        let is_stored = |text: &str, later: i32| {
            let day = text.parse::<jiff::civil::Date>().unwrap() - jiff::civil::date(1970, 1, 1);
            check_years(&rows(Date32Array::from(vec![day.get_days() + later]))).is_ok()
        };
        assert!(is_stored("0001-01-01", 0) && is_stored("9999-12-31", 0));
        assert!(!is_stored("0001-01-01", -1) && !is_stored("9999-12-31", 1));
    }
}
