//! Plans and starts one query in this process: an analyst's, or one of Spillway's own.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use bytesize::ByteSize;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use jiff::Timestamp;
use spillway_domain::accounts::TableAccess;
use spillway_domain::services::sql::{Query, QueryError};
use spillway_domain::settings;
use spillway_domain::time::{self, Period};
use tokio::time::timeout;

use super::catalog::Catalog;
use super::joins::{JoinMethod, start_if_it_fits};
use super::result_columns::with_portable_columns;
use super::session::{QueryResources, bounded_session, unbounded_session};
use super::{failure, postgres, sql_type, statement};
use crate::lake::{CheckDepth, check_table};
use crate::{Lake, LakeError, LakeResult};

const DIAGNOSE_WITHIN: Duration = Duration::from_secs(3);

pub type Results = SendableRecordBatchStream;

/// For Spillway's own queries.
pub async fn query(lake: &Lake, sql: &str) -> LakeResult<Results> {
    query_in(lake, unbounded_session(lake).await?, sql).await
}

/// As [`query`], on one core, and spilling to disk to stay within `memory`.
pub async fn query_within(lake: &Lake, sql: &str, memory: ByteSize) -> LakeResult<Results> {
    let limits = settings::Sql { memory, ..settings::Sql::default() };
    let resources = QueryResources::new(limits, NonZeroUsize::MIN);
    query_in(lake, bounded_session(lake, &resources).await?, sql).await
}

async fn query_in(lake: &Lake, context: SessionContext, sql: &str) -> LakeResult<Results> {
    Catalog::list(lake, None, &TableAccess::All).await?.register(&context)?;
    let state = context.state();
    let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
    let plan = postgres::plan(&state, statement).await?;
    Ok(DataFrame::new(state, plan).execute_stream().await?)
}

/// An analyst's query, which is to run on [`QueryThreads`].
pub async fn run_analyst_query(lake: &Lake, query: &Query, resources: &QueryResources) -> Result<Results, QueryError> {
    let context = bounded_session(lake, resources).await.map_err(failure::of_lake)?;
    let tables = Catalog::list(lake, query.as_of, &query.tables).await.and_then(|tables| tables.register(&context));
    let tables = tables.map_err(failure::of_lake)?;
    let statement = statement::read(&context, &query.sql)?;
    let planning = async {
        let plan = postgres::plan(&context.state(), statement).await.map_err(|error| tables.explain(error))?;
        // Otherwise `CREATE EXTERNAL TABLE` would read any file, and `COPY` write one.
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan)?;
        let rows = match plan {
            LogicalPlan::DescribeTable(table) => description(&context, &table.schema)?,
            plan => DataFrame::new(context.state(), plan),
        };
        Ok(with_portable_columns(rows)?.into_unoptimized_plan())
    };
    let plan = planning.await.map_err(failure::of_query)?;
    if let Some(results) = start_if_it_fits(&context, &plan).await.map_err(failure::of_query)? {
        return Ok(results);
    }
    let merging = QueryResources { joins: JoinMethod::SortMerge, ..resources.clone() };
    let context = bounded_session(lake, &merging).await.map_err(failure::of_lake)?;
    start_if_it_fits(&context, &plan).await.map_err(failure::of_query)?.ok_or_else(failure::out_of_memory)
}

/// A missing or truncated file fails a query just like an outage. This names the file, if a quick check finds it.
pub async fn diagnose(lake: &Lake, query: &Query, error: QueryError) -> QueryError {
    let depth = match error {
        QueryError::Unavailable(_) => CheckDepth::Sizes,
        QueryError::Damaged(ref cause) if cause == failure::NOT_PARQUET => CheckDepth::Contents,
        other => return other,
    };
    let sql = query.sql.to_lowercase();
    let looking = async {
        for name in lake.table_names().await? {
            if sql.contains(name.as_str()) && query.tables.allows(name.as_str()) {
                check_table(lake, &name, depth, None).await?.into_result()?;
            }
        }
        LakeResult::Ok(())
    };
    match timeout(DIAGNOSE_WITHIN, looking).await {
        Ok(Err(LakeError::Damaged(cause))) => QueryError::Damaged(cause.to_string()),
        _ => error,
    }
}

/// Refuses a time whose files vacuum may have taken.
pub fn check_as_of(as_of: Option<Timestamp>, history: Period) -> Result<(), QueryError> {
    match as_of {
        Some(as_of) if as_of < history.before(time::now()) => {
            Err(QueryError::Invalid(format!("{as_of} is longer ago than the {history} of `lake.history`")))
        }
        _ => Ok(()),
    }
}

/// The result of `DESCRIBE`, with SQL's type names. DataFusion's version would show Arrow's.
fn description(context: &SessionContext, schema: &Schema) -> Result<DataFrame> {
    let fields = || schema.fields().iter();
    let columns: [(_, ArrayRef); 2] = [
        ("column_name", Arc::new(StringArray::from_iter_values(fields().map(|field| field.name())))),
        ("data_type", Arc::new(StringArray::from_iter_values(fields().map(|field| sql_type(field.data_type()))))),
    ];
    context.read_batch(RecordBatch::try_from_iter(columns)?)
}
