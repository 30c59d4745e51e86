//! `generate_series` in `FROM`. DataFusion works out its arguments while it plans, before any correction, and its types
//! differ from PostgreSQL's, which decide what `sum(n) / 2` and `AT TIME ZONE` give.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr, TableFactor};

use super::cast::Cast;
use super::coercion::common_type;
use super::projection::map_columns;
use super::scope::Scope;
use super::typed::{INTERVAL, Kind, Typed};
use super::{expression, plan};
use crate::delta::utc_timestamp;

const NAME: &str = "generate_series";

#[derive(Debug)]
pub(super) struct Series;

impl RelationPlanner for Series {
    fn plan_relation(&self, table: TableFactor, context: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        let (call, alias) = match table {
            TableFactor::Table { name, args: Some(call), alias, .. } if name.to_string().eq_ignore_ascii_case(NAME) => {
                (call, alias)
            }
            other => return Ok(RelationPlanning::Original(other.into())),
        };
        let (schema, scope) = (DFSchema::empty(), Scope::outermost(plan::correct));
        let arguments = call.args.into_iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                Typed::of(expression::correct(context.sql_to_expr(value, &schema)?, &schema, &scope)?, &schema)
            }
            _ => plan_err!("{NAME} takes a start, an end and a step"),
        });
        let (wanted, arguments) = as_datafusion_takes_them(arguments.collect::<Result<_>>()?)?;
        let series = context.context_provider().get_table_function_source(NAME, arguments)?;
        let series = LogicalPlanBuilder::scan(format!("\"{NAME}()\""), series, None)?.build()?;
        let plan = map_columns(series, |_, column| Ok(column.cast_by_arrow(&wanted)))?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}

/// Also returns the type of the series.
fn as_datafusion_takes_them(arguments: Vec<Typed>) -> Result<(DataType, Vec<Expr>)> {
    let bounds = common_type(&arguments[..arguments.len().min(2)])?.unwrap_or(DataType::Int64);
    let kind = Kind::of(&bounds);
    let wanted = if kind == Kind::Date { utc_timestamp() } else { bounds };
    let convert = |(index, argument): (usize, Typed)| match (kind.is_datetime(), index) {
        (true, 0 | 1) => Ok(argument.cast(&wanted)?.cast_by_arrow(&DataType::Timestamp(TimeUnit::Nanosecond, None))),
        (true, _) => argument.cast(&INTERVAL),
        _ if argument.scale() > 0 || argument.kind().is_float() => {
            plan_err!("{NAME} counts in whole numbers: divide them afterwards")
        }
        _ => argument.cast(&DataType::Int64),
    };
    let arguments = arguments.into_iter().enumerate().map(|it| Ok(convert(it)?.expr)).collect::<Result<_>>()?;
    Ok((wanted, arguments))
}
