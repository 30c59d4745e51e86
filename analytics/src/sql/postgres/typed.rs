//! An expression with its type, and which of PostgreSQL's types that is.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::values::decimal::{self, Decimal};
use crate::delta::utc_timestamp;

/// A time with no zone. One with a zone is always [`utc_timestamp`].
pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

#[derive(Debug, Clone)]
pub(super) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

/// PostgreSQL's types. Among the numbers, and among the times, each casts implicitly to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Null,
    Integer,
    Bigint,
    Numeric,
    Real,
    Double,
    Date,
    Timestamp,
    Timestamptz,
    Time,
    Interval,
    Boolean,
    Text,
    Other,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Null,
            Int8 | Int16 | Int32 => Self::Integer,
            Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Self::Bigint,
            Decimal128(..) => Self::Numeric,
            Float32 => Self::Real,
            Float64 => Self::Double,
            Date32 | Date64 => Self::Date,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(_)) => Self::Timestamptz,
            Time32(_) | Time64(_) => Self::Time,
            Interval(_) | Duration(_) => Self::Interval,
            Boolean => Self::Boolean,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Dictionary(_, values) => Self::of(values),
            _ => Self::Other,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer | Self::Bigint)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(self) -> bool {
        (Self::Integer..=Self::Double).contains(&self)
    }

    pub fn is_datetime(self) -> bool {
        (Self::Date..=Self::Timestamptz).contains(&self)
    }
}

impl Typed {
    pub fn of(expr: Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { data_type: expr.get_type(schema)?, expr })
    }

    pub fn all(exprs: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Result<Vec<Self>> {
        exprs.into_iter().map(|expr| Self::of(expr, schema)).collect()
    }

    pub fn columns(schema: &DFSchema) -> Vec<Self> {
        schema.iter().map(|column| Self { data_type: column.1.data_type().clone(), expr: column.into() }).collect()
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self { data_type: value.data_type(), expr: Expr::Literal(value, None) }
    }

    /// An `INTEGER` if it fits one.
    pub fn integer(value: i64) -> Self {
        i32::try_from(value).map_or(Self::literal(value), Self::literal)
    }

    pub fn decimal(text: &str) -> Result<Self> {
        let number = Decimal::parse(text)?;
        let Ok(scale @ 0..=38) = i8::try_from(number.scale.max(0)) else {
            return plan_err!("{text} has too many decimal places for a NUMERIC: CAST it to DOUBLE PRECISION");
        };
        Ok(Self::literal(ScalarValue::Decimal128(Some(number.units_at(scale)?), 38, scale)))
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.data_type)
    }

    pub fn scale(&self) -> i8 {
        decimal::scale_of(&self.data_type)
    }

    pub fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self.expr.as_literal()? {
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    /// A `NULL` or a quoted literal, which takes its type from its neighbours.
    pub fn is_unknown(&self) -> bool {
        self.kind() == Kind::Null || self.as_text().is_some()
    }

    /// For a cast that loses nothing. The optimiser sees through it, so that filters still skip files.
    pub fn cast_by_arrow(self, to: &DataType) -> Self {
        if self.data_type == *to { self } else { Self { expr: cast(self.expr, to.clone()), data_type: to.clone() } }
    }

    /// The same value in the one Arrow type that the corrections use for its kind.
    pub fn normalized(self) -> Result<Self> {
        let wanted = normal_type(&self.data_type)?;
        Ok(self.cast_by_arrow(&wanted))
    }
}

pub(super) fn normal_type(data_type: &DataType) -> Result<DataType> {
    Ok(match (Kind::of(data_type), data_type) {
        (_, DataType::Timestamp(_, Some(zone))) if !matches!(&**zone, "UTC" | "+00" | "+00:00") => {
            return plan_err!("a time cannot keep the zone {zone}: write t AT TIME ZONE '{zone}'");
        }
        (_, DataType::Decimal256(..)) => return plan_err!("a NUMERIC has 38 digits at most: use DOUBLE PRECISION"),
        (_, DataType::Dictionary(..)) => data_type.clone(),
        (Kind::Bigint, _) => DataType::Int64,
        (Kind::Date, _) => DataType::Date32,
        (Kind::Timestamp, _) => TIMESTAMP,
        (Kind::Timestamptz, _) => utc_timestamp(),
        (Kind::Interval, _) => INTERVAL,
        _ => data_type.clone(),
    })
}
