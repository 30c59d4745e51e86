//! `generate_series` in `FROM`, with PostgreSQL's types. They decide what `sum(n) / 2` and `AT TIME ZONE` give.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast};
use datafusion::prelude::ident;

use super::interval::Interval;
use crate::columns::utc_timestamp;

const NAME: &str = "generate_series";
const COLUMN: &str = "value";

pub(super) fn register(state: &mut SessionState) {
    let theirs = state.table_functions()[NAME].function().clone();
    state.register_udtf(NAME, Arc::new(Series(theirs)));
}

#[derive(Debug)]
struct Series(Arc<dyn TableFunctionImpl>);

impl TableFunctionImpl for Series {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let mut arguments = call.exprs().to_vec();
        if let Some(Expr::Literal(step, _)) = arguments.get_mut(2)
            && let Some(text) = step.try_as_str().flatten()
        {
            *step = ScalarValue::IntervalMonthDayNano(Some(Interval::parse(text)?.stored()?));
        }
        let call = TableFunctionArgs::new(&arguments, call.session());
        let bounds: Vec<_> = call.exprs().iter().map(Expr::as_literal).collect();
        let is_small = |bound: &Option<&ScalarValue>| matches!(bound, Some(ScalarValue::Int64(Some(it))) if i32::try_from(*it).is_ok());
        let wanted = match bounds[..] {
            [Some(ScalarValue::Date32(_)), Some(ScalarValue::Date32(_)), ..] => utc_timestamp(),
            _ if bounds.iter().all(is_small) => DataType::Int32,
            _ => return self.0.call_with_args(call),
        };
        let series = LogicalPlanBuilder::scan(NAME, provider_as_source(self.0.call_with_args(call)?), None)?;
        Ok(Arc::new(ViewTable::new(series.project([cast(ident(COLUMN), wanted).alias(COLUMN)])?.build()?, None)))
    }
}
