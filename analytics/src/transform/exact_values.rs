//! Rejects a value that a flow's table could not store as it is.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast_with_options;
use arrow::datatypes::{DataType, Schema};

use crate::delta::STRICTLY;
use crate::sql::postgres::QUOTIENT_SCALE;
use crate::sql::sql_type;
use crate::{LakeError, LakeResult};

/// Refuses a value that would change on its way into a table whose column has another type.
pub(super) fn check_exact(rows: &RecordBatch, table: &Schema) -> LakeResult<()> {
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
            return Err(LakeError::invalid(format!(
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

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array, StringArray};
    use arrow::datatypes::Field;
    use std::sync::Arc;

    use super::*;

    fn fits(values: impl arrow::array::Array + 'static, stored: DataType) -> bool {
        let rows = RecordBatch::try_from_iter([("n", Arc::new(values) as ArrayRef)]).unwrap();
        check_exact(&rows, &Schema::new(vec![Field::new("n", stored, true)])).is_ok()
    }

    #[test]
    fn a_value_fits_another_type_only_if_it_comes_back_unchanged() {
        assert!(fits(Float64Array::from(vec![2.0]), DataType::Int64));
        assert!(!fits(Float64Array::from(vec![2.5]), DataType::Int64));
        assert!(!fits(StringArray::from(vec!["007"]), DataType::Int64));
        assert!(!fits(Int64Array::from(vec![1 << 40]), DataType::Int32));
    }

    #[test]
    fn a_float_may_round_but_a_number_is_no_date() {
        assert!(fits(Float64Array::from(vec![0.1]), DataType::Float32));
        assert!(!fits(Int64Array::from(vec![1]), DataType::Date32));
    }
}
