//! An expression with its type, and PostgreSQL's rules for bringing several to one type.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::decimal::{self, QUOTIENT};
use super::interval::Interval;
use super::kernel::unary;
use crate::delta::utc_timestamp;
use crate::sql::sql_type;

/// A time with no zone. One with a zone is always [`utc_timestamp`].
pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

#[derive(Debug, Clone)]
pub(super) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

/// PostgreSQL's types. Of the numbers, and of the times, each converts to the next by itself.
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
        let column = |(table, field): (_, &_)| Self::field(Expr::from((table, field)), field);
        schema.iter().map(column).collect()
    }

    fn field(expr: Expr, field: &arrow::datatypes::FieldRef) -> Self {
        Self { expr, data_type: field.data_type().clone() }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self { data_type: value.data_type(), expr: Expr::Literal(value, None) }
    }

    /// An `INTEGER` if it fits one.
    pub fn integer(value: i64) -> Self {
        i32::try_from(value).map_or(Self::literal(value), Self::literal)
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

    /// The same in the one Arrow type that the corrections use for its kind.
    pub fn normalized(self) -> Result<Self> {
        let wanted = normal_type(&self.data_type)?;
        Ok(self.cast_by_arrow(&wanted))
    }

    /// What to compare, sort and group by. Arrow orders intervals field by field, so that a day is more than 25 hours,
    /// and puts some NaNs first. Behind a function, a float is also safe from files' statistics, which leave NaN out.
    pub fn comparable(self) -> Self {
        match self.kind() {
            Kind::Real | Kind::Double => {
                let double = self.cast_by_arrow(&DataType::Float64);
                unary("comparable", double, DataType::Float64, |&x: &f64| Ok(canonical(x)))
            }
            Kind::Interval => unary("comparable", self, DataType::Int64, |it: &_| Interval::from(it).length()),
            _ => self,
        }
    }
}

/// One zero, and one NaN, which sorts last.
pub(super) fn canonical(x: f64) -> f64 {
    if x.is_nan() { f64::NAN } else { x + 0.0 }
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

/// The type of a `CASE`, a `UNION` or the like. `None` leaves the choice to DataFusion.
pub(super) fn common_type(values: &[Typed]) -> Result<Option<DataType>> {
    let known: Vec<&Typed> = values.iter().filter(|value| !value.is_unknown()).collect();
    let by_kind = |value: &&&Typed| value.kind();
    let (Some(least), Some(most)) = (known.iter().min_by_key(by_kind), known.iter().max_by_key(by_kind)) else {
        return Ok(None);
    };
    let is_mixed = |is: fn(Kind) -> bool| is(least.kind()) != is(most.kind());
    Ok(Some(match most.kind() {
        Kind::Text | Kind::Other => return Ok(None),
        kind if is_mixed(Kind::is_number)
            || is_mixed(Kind::is_datetime)
            || (kind >= Kind::Time && least.kind() != kind) =>
        {
            let (one, other) = (sql_type(&least.data_type), sql_type(&most.data_type));
            return plan_err!("{one} and {other} do not match: CAST one to the other's type");
        }
        Kind::Integer => DataType::Int32,
        Kind::Numeric if values.iter().any(|value| value.as_text().is_some()) => QUOTIENT,
        Kind::Numeric if known.iter().any(|value| value.data_type != most.data_type) => {
            decimal::with_scale(known.iter().map(|value| value.scale()).max().unwrap_or(0))
        }
        Kind::Real if least.kind() != Kind::Real => DataType::Float64,
        _ => most.data_type.clone(),
    }))
}

pub(super) fn unify(values: Vec<Typed>) -> Result<Vec<Typed>> {
    match common_type(&values)? {
        Some(common) => values.into_iter().map(|value| value.cast(&common)).collect(),
        None => Ok(values),
    }
}

/// The same for a comparison, which also reads text, such as that of `->>`, as the type of the other side.
pub(super) fn unify_to_compare(values: Vec<Typed>) -> Result<Vec<Typed>> {
    let other = values.iter().find(|value| !matches!(value.kind(), Kind::Null | Kind::Text | Kind::Other));
    let of_text = other.map(|other| match other.kind() {
        Kind::Integer | Kind::Bigint | Kind::Numeric => QUOTIENT,
        _ => other.data_type.clone(),
    });
    let read = values.into_iter().map(|value| match &of_text {
        Some(wanted) if value.kind() == Kind::Text && !value.is_unknown() => value.cast(wanted),
        _ => Ok(value),
    });
    unify(read.collect::<Result<_>>()?)
}

/// What to compare, with [`Typed::comparable`].
pub(super) fn comparable_pair(left: Typed, right: Typed) -> Result<[Typed; 2]> {
    Ok(exactly(unify_to_compare(vec![left, right])?).map(Typed::comparable))
}

/// For a list whose length the caller knows.
pub(super) fn exactly<const N: usize>(values: Vec<Typed>) -> [Typed; N] {
    values.try_into().expect("as many values come out as went in")
}
