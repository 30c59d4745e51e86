//! Plans a view's query: to list its columns, and as a table for other queries.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SetExpr, TableFactor};

use super::postgres;
use super::result_columns::with_portable_columns;

/// The plan goes into its reader's, and is corrected with that.
pub(super) async fn provider(state: &SessionState, sql: &str) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(ViewTable::new(postgres::uncorrected_plan(state, as_subquery(state, sql)?).await?, Some(sql.into()))))
}

pub(super) async fn columns(state: &SessionState, sql: &str) -> Result<SchemaRef> {
    let plan = postgres::plan(state, as_subquery(state, sql)?).await?;
    Ok(with_portable_columns(DataFrame::new(state.clone(), plan))?.schema().inner().clone())
}

/// An outermost query is planned a little differently, and may give two columns one name.
pub(super) fn as_subquery(state: &SessionState, sql: &str) -> Result<Statement> {
    let parse = |sql| match &state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)? {
        Statement::Statement(statement) if let ast::Statement::Query(query) = &**statement => Ok(query.clone()),
        _ => plan_err!("a view is one SELECT"),
    };
    let mut outer = parse("SELECT * FROM (SELECT 1) AS saved")?;
    if let SetExpr::Select(select) = &mut *outer.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        *subquery = parse(sql)?;
    }
    Ok(Statement::Statement(ast::Statement::Query(outer).into()))
}
