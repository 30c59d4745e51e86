//! Plans a view's query: to check it before it is saved, to list its columns, and as a table for other queries.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SetExpr, TableFactor};
use spillway_domain::services::sql::{Query, QueryError};
use spillway_domain::views::{View, Views};

use super::query::PlannedQuery;
use super::result_columns::with_portable_columns;
use super::{QueryResources, failure, postgres};
use crate::Lake;

/// Refuses a query that cannot be a view. It is to run on [`super::QueryThreads`].
pub async fn check_view(lake: &Lake, sql: &str, views: &Views, resources: &QueryResources) -> Result<View, QueryError> {
    let query = Query { sql: sql.into(), ..Query::default() };
    let planned = PlannedQuery::new(lake, &query, views, resources).await?;
    let state = planned.context.state();
    let reads = async {
        columns(&state, sql).await?;
        let named = state.resolve_table_references(&as_subquery(&state, sql)?)?;
        let tables = named.iter().filter(|name| !state.table_functions().contains_key(name.table()));
        let name_of = |name: &TableReference| match name.schema() {
            None | Some("public") => Ok(name.table().to_owned()),
            Some(schema) => plan_err!("a view reads the lake's tables and views, and not `{schema}`"),
        };
        tables.map(name_of).collect::<Result<_>>()
    };
    Ok(View { query: sql.into(), reads: reads.await.map_err(failure::of_query)? })
}

/// The plan goes into its reader's, and is corrected with that.
pub(super) async fn provider(state: &SessionState, sql: &str) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(ViewTable::new(postgres::uncorrected_plan(state, as_subquery(state, sql)?).await?, Some(sql.into()))))
}

pub(super) async fn columns(state: &SessionState, sql: &str) -> Result<SchemaRef> {
    let plan = postgres::plan(state, as_subquery(state, sql)?).await?;
    Ok(with_portable_columns(DataFrame::new(state.clone(), plan))?.schema().inner().clone())
}

/// An outermost query is planned a little differently, and may give two columns one name.
fn as_subquery(state: &SessionState, sql: &str) -> Result<Statement> {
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
