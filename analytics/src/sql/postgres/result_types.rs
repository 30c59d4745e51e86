//! The types in which results leave. A number that was worked out as a `NUMERIC` leaves as a `BIGINT` or a double,
//! which every reader takes, unless it comes from a column or a cast that is a decimal.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use super::cast::Cast;
use super::kernel::unary;
use super::projection::map_columns;
use super::syntax::SET_ASIDE;
use super::typed::Kind;
use super::values::decimal::scale_of;
use super::values::interval::Interval;

/// `declared` is the same query as DataFusion planned it.
pub(super) fn with_declared_types(
    plan: LogicalPlan,
    declared: LogicalPlan,
    options: &ConfigOptions,
) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)) {
        return Ok(plan);
    }
    let plan = with_own_names(plan)?;
    let roughly = declared.schema().clone();
    // DataFusion's type coercion refuses some queries that we answer.
    let declared = TypeCoercion::new().analyze(declared, options).map_or(roughly, |plan| plan.schema().clone());
    map_columns(plan, |index, column| {
        let declared = declared.field(index).data_type();
        match (Kind::of(declared), column.kind()) {
            (Kind::Integer, Kind::Numeric) if column.scale() == 0 => column.cast(declared),
            (Kind::Bigint, Kind::Integer | Kind::Numeric) if column.scale() == 0 => column.cast(&DataType::Int64),
            (Kind::Integer | Kind::Bigint | Kind::Real | Kind::Double, Kind::Numeric) => column.double(),
            (Kind::Numeric, Kind::Numeric) if scale_of(declared) == column.scale() => column.cast(declared),
            // The difference of two times has no months, and Parquet and pandas have no type with them.
            (_, Kind::Interval) if matches!(declared, DataType::Duration(_)) => {
                Ok(unary("as duration", column, DataType::Duration(TimeUnit::Microsecond), |it: &_| {
                    Interval::from(it).length()
                }))
            }
            _ if let (DataType::List(item), DataType::List(_)) = (declared, &column.data_type)
                && matches!(item.data_type(), DataType::Float64 | DataType::Int64)
                && !has_fractions_to_lose(&column.data_type, item.data_type()) =>
            {
                Ok(column.cast_by_arrow(declared))
            }
            _ => Ok(column),
        }
    })
}

fn with_own_names(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.schema().fields().iter().any(|field| field.name().ends_with(SET_ASIDE)) {
        return Ok(plan);
    }
    let columns = plan.schema().columns().into_iter().map(|column| match column.name.strip_suffix(SET_ASIDE) {
        Some(alias) => Expr::Column(column.clone()).alias(alias),
        None => Expr::Column(column),
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), plan.into())?))
}

fn has_fractions_to_lose(list: &DataType, wanted: &DataType) -> bool {
    let DataType::List(item) = list else { return false };
    wanted.is_integer() && (item.data_type().is_floating() || scale_of(item.data_type()) > 0)
}
