//! Writes rows as `DataRow` messages, each value in text or binary.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast_with_options;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    IntervalUnit, Schema, TimeUnit,
};
use bytes::BufMut;
use datafusion::common::Result;
use spillway_domain::services::sql_wire::{WireColumn, is_binary};

use super::{ColumnNames, EPOCH_DAYS, EPOCH_MICROS, PgType, Scalar, numeric, type_modifier};
use crate::delta::STRICTLY;
use crate::sql::postgres::values::calendar::{DAY, clock_text};
use crate::sql::postgres::values::decimal::scale_of;
use crate::sql::postgres::values::interval::Interval;
use crate::sql::postgres::values::time_text::timestamp_text;
use crate::sql::postgres::{double_text, numeric_text, real_text};
use crate::sql::result_columns::as_text;

const NULL_LENGTH: i32 = -1;

pub fn columns_of(schema: &Schema, names: &ColumnNames) -> Vec<WireColumn> {
    let column = |(place, field): (usize, &Arc<Field>)| {
        let name = names.get(place, schema.fields().len()).unwrap_or(field.name()).replace('\0', "\u{fffd}");
        let r#type = PgType::of(field.data_type());
        WireColumn {
            name,
            type_oid: r#type.oid(),
            type_size: r#type.size(),
            type_modifier: type_modifier(field.data_type()),
        }
    };
    schema.fields().iter().enumerate().map(column).collect()
}

pub fn encode_rows(rows: &RecordBatch, binary: &[bool]) -> Result<Vec<u8>> {
    let (columns, mut out) = (rows.columns().iter().map(Column::new).collect::<Result<Vec<_>>>()?, Vec::new());
    for row in 0..rows.num_rows() {
        out.push(b'D');
        with_length(&mut out, size_of::<i32>(), |out| {
            out.put_i16(columns.len() as i16);
            (columns.iter().enumerate()).try_for_each(|(place, it)| it.field(row, is_binary(binary, place), out))
        })?;
    }
    Ok(out)
}

/// Puts the length of what `write` adds before it. A message's length counts itself too.
fn with_length(out: &mut Vec<u8>, extra: usize, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    out.put_i32(0);
    let start = out.len();
    write(out)?;
    let length = (out.len() - start + extra) as i32;
    out[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// Values in the one Arrow type that stands for their type here.
struct Column {
    scalar: Scalar,
    values: ArrayRef,
    /// For arrays, whose `values` are lists.
    elements: Option<Box<Column>>,
}

impl Column {
    fn new(values: &ArrayRef) -> Result<Self> {
        let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = values.data_type()
        else {
            return Self::of_scalars(PgType::of(values.data_type()).scalar, values);
        };
        let (scalar, lists) = (PgType::of(values.data_type()).scalar, DataType::List(item.clone()));
        let values = cast_with_options(values, &lists, &STRICTLY)?;
        let elements = Self::of_scalars(scalar, values.as_list::<i32>().values())?;
        Ok(Self { scalar, values, elements: Some(elements.into()) })
    }

    fn of_scalars(scalar: Scalar, values: &ArrayRef) -> Result<Self> {
        let cast = |values: &ArrayRef, to| cast_with_options(values, &to, &STRICTLY);
        let values = match (scalar, values.data_type()) {
            (_, DataType::Dictionary(_, plain)) => return Self::of_scalars(scalar, &cast(values, *plain.clone())?),
            (Scalar::Bool | Scalar::Float8 | Scalar::Numeric, _) | (Scalar::Text, DataType::Utf8) => values.clone(),
            (Scalar::Text, _) => Arc::new(as_text(values, |text| text)?),
            (Scalar::Bytea, _) => cast(values, DataType::Binary)?,
            (Scalar::Int2 | Scalar::Int4 | Scalar::Int8, _) => cast(values, DataType::Int64)?,
            (Scalar::Float4, _) => cast(values, DataType::Float32)?,
            (Scalar::Date, _) => cast(values, DataType::Date32)?,
            (Scalar::Time, _) => cast(&cast(values, DataType::Time64(TimeUnit::Microsecond))?, DataType::Int64)?,
            (Scalar::Timestamp | Scalar::Timestamptz, _) => {
                cast(&cast(values, DataType::Timestamp(TimeUnit::Microsecond, None))?, DataType::Int64)?
            }
            (Scalar::Interval, DataType::Duration(_)) => {
                cast(&cast(values, DataType::Duration(TimeUnit::Microsecond))?, DataType::Int64)?
            }
            (Scalar::Interval, _) => cast(values, DataType::Interval(IntervalUnit::MonthDayNano))?,
        };
        Ok(Self { scalar, values, elements: None })
    }

    fn field(&self, row: usize, is_binary: bool, out: &mut Vec<u8>) -> Result<()> {
        if self.values.is_null(row) {
            out.put_i32(NULL_LENGTH);
            return Ok(());
        }
        with_length(out, 0, |out| match is_binary {
            true => self.binary(row, out),
            false => self.text(row).map(|text| out.extend(text.bytes())),
        })
    }

    fn text(&self, row: usize) -> Result<String> {
        if let Some(elements) = &self.elements {
            let element = |index| match elements.values.is_null(index) {
                true => Ok("NULL".into()),
                false => elements.text(index).map(quoted_if_needed),
            };
            return Ok(format!("{{{}}}", self.indexes(row).map(element).collect::<Result<Vec<_>>>()?.join(",")));
        }
        let values = &self.values;
        Ok(match self.scalar {
            Scalar::Bool => if values.as_boolean().value(row) { "t" } else { "f" }.into(),
            Scalar::Bytea => format!(r"\x{}", hex::encode(values.as_binary::<i32>().value(row))),
            Scalar::Int2 | Scalar::Int4 | Scalar::Int8 => self.integer(row).to_string(),
            Scalar::Float4 => real_text(values.as_primitive::<Float32Type>().value(row)),
            Scalar::Float8 => double_text(values.as_primitive::<Float64Type>().value(row)),
            Scalar::Numeric => {
                numeric_text(values.as_primitive::<Decimal128Type>().value(row), scale_of(values.data_type()))
            }
            // PostgreSQL's text has no NUL, and clients in C would cut the value there.
            Scalar::Text => values.as_string::<i32>().value(row).replace('\0', "\u{fffd}"),
            Scalar::Date => timestamp_text(self.day(row).saturating_mul(DAY))?.replace(" 00:00:00", ""),
            Scalar::Time => clock_text(self.integer(row)),
            Scalar::Timestamp => timestamp_text(self.integer(row))?,
            Scalar::Timestamptz => timestamp_text(self.integer(row))? + "+00",
            Scalar::Interval => self.interval(row).to_string(),
        })
    }

    fn binary(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if let Some(elements) = &self.elements {
            let mut indexes = self.indexes(row);
            let has_null = indexes.clone().any(|index| elements.values.is_null(index));
            let header = [1, has_null.into(), self.scalar.facts().oid, indexes.len() as u32, 1];
            let header = if indexes.is_empty() { &[0, 0, header[2]][..] } else { &header };
            header.iter().for_each(|word| out.put_u32(*word));
            return indexes.try_for_each(|index| elements.field(index, true, out));
        }
        let values = &self.values;
        match self.scalar {
            Scalar::Bool => out.put_u8(values.as_boolean().value(row).into()),
            Scalar::Bytea => out.put_slice(values.as_binary::<i32>().value(row)),
            Scalar::Int2 => out.put_i16(self.integer(row) as i16),
            Scalar::Int4 => out.put_i32(self.integer(row) as i32),
            Scalar::Int8 | Scalar::Time => out.put_i64(self.integer(row)),
            Scalar::Float4 => out.put_f32(values.as_primitive::<Float32Type>().value(row)),
            Scalar::Float8 => out.put_f64(values.as_primitive::<Float64Type>().value(row)),
            Scalar::Numeric => out.extend(numeric::encode(&self.text(row)?)),
            Scalar::Text => out.extend(self.text(row)?.bytes()),
            Scalar::Date => out.put_i32((self.day(row) - EPOCH_DAYS) as i32),
            Scalar::Timestamp | Scalar::Timestamptz => out.put_i64(self.integer(row).saturating_sub(EPOCH_MICROS)),
            Scalar::Interval => {
                let Interval { months, days, micros } = self.interval(row);
                out.put_i64(micros as i64);
                [days, months].into_iter().for_each(|count| out.put_i32(count as i32));
            }
        }
        Ok(())
    }

    /// Where the elements of a row's array are.
    fn indexes(&self, row: usize) -> std::ops::Range<usize> {
        let offsets = self.values.as_list::<i32>().offsets();
        offsets[row] as usize..offsets[row + 1] as usize
    }

    fn integer(&self, row: usize) -> i64 {
        self.values.as_primitive::<Int64Type>().value(row)
    }

    fn day(&self, row: usize) -> i64 {
        self.values.as_primitive::<Date32Type>().value(row).into()
    }

    fn interval(&self, row: usize) -> Interval {
        match self.values.as_primitive_opt::<IntervalMonthDayNanoType>() {
            Some(intervals) => Interval::from(&intervals.value(row)),
            None => Interval::of_micros(self.integer(row).into()).in_days(),
        }
    }
}

fn quoted_if_needed(element: String) -> String {
    let is_special = |c: char| c.is_ascii_whitespace() || r#"{},"\"#.contains(c);
    if element.is_empty() || element.eq_ignore_ascii_case("null") || element.contains(is_special) {
        format!("\"{}\"", element.replace('\\', r"\\").replace('"', "\\\""))
    } else {
        element
    }
}
