//! Checks a view's query before it is saved, and finds what it reads.

use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use spillway_domain::services::sql::{Query, QueryError};
use spillway_domain::views::{View, Views};

use super::query::PlannedQuery;
use super::views::{as_subquery, columns};
use super::{QueryResources, failure};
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
