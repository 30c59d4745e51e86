//! Read-only SQL on the lake's tables: `statement` checks a query, `catalog` finds its tables, `postgres` plans it, and
//! `format` writes its results. `desk/` does the same for remote analysts, within limits.

mod catalog;
pub mod desk;
mod distinct;
mod failure;
mod format;
mod non_finite;
mod plain;
mod pool;
pub(crate) mod postgres;
pub(crate) mod session;
mod statement;
mod threads;
mod types;
mod unique_events;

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

use self::catalog::Tables;
pub use self::format::{Format, OutputError, read_arrow, write_results};
pub use self::statement::{is_blank, take_statement};
pub use self::threads::QueryThreads;
pub(crate) use self::types::{describe, sql_type};
use crate::damage::Depth;
use crate::{Lake, LakeError, LakeResult};

const EXPLAIN_WITHIN: Duration = Duration::from_secs(3);

pub type Results = SendableRecordBatchStream;

/// What a query may use.
#[derive(Debug, Clone)]
pub struct Scope {
    pub limits: settings::Sql,
    pub threads: NonZeroUsize,
}

impl Lake {
    /// For Spillway's own queries.
    pub async fn query(&self, sql: &str) -> LakeResult<SendableRecordBatchStream> {
        self.query_in(self.session().await?, sql).await
    }

    /// The same on one core, and spilling to disk to stay within `memory`.
    pub async fn query_within(&self, sql: &str, memory: ByteSize) -> LakeResult<SendableRecordBatchStream> {
        let limits = settings::Sql { memory, ..settings::Sql::default() };
        let scope = Scope { limits, threads: NonZeroUsize::MIN };
        self.query_in(self.bounded_session(&scope).await?, sql).await
    }

    async fn query_in(&self, context: SessionContext, sql: &str) -> LakeResult<SendableRecordBatchStream> {
        Tables::list(self, None, &TableAccess::All).await?.register(&context)?;
        let state = context.state();
        let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
        let plan = postgres::plan(&state, statement).await?;
        Ok(DataFrame::new(state, plan).execute_stream().await?)
    }

    /// For a person's query, which is to run on [`QueryThreads`].
    pub async fn answer(&self, query: &Query, scope: &Scope) -> Result<SendableRecordBatchStream, QueryError> {
        let context = self.bounded_session(scope).await.map_err(failure::of_lake)?;
        let tables = Tables::list(self, query.as_of, &query.tables).await.and_then(|tables| tables.register(&context));
        let tables = tables.map_err(failure::of_lake)?;
        let statement = statement::read(&context, &query.sql)?;
        let results = async {
            let plan = postgres::plan(&context.state(), statement).await.map_err(|error| tables.explain(error))?;
            // Otherwise `CREATE EXTERNAL TABLE` would read any file, and `COPY` write one.
            let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
            read_only.verify_plan(&plan)?;
            let rows = match plan {
                LogicalPlan::DescribeTable(table) => description(&context, &table.schema)?,
                plan => DataFrame::new(context.state(), plan),
            };
            plain::readable(rows)?.execute_stream().await
        };
        results.await.map_err(failure::of_query)
    }

    /// A file that is missing or cut short fails a query as an outage does. This names it, if a short look finds one.
    pub async fn explain(&self, query: &Query, error: QueryError) -> QueryError {
        let depth = match error {
            QueryError::Unavailable(_) => Depth::Sizes,
            QueryError::Damaged(ref cause) if cause == failure::NOT_PARQUET => Depth::Contents,
            other => return other,
        };
        let sql = query.sql.to_lowercase();
        let looking = async {
            for name in self.table_names().await? {
                if sql.contains(name.as_str()) && query.tables.allows(name.as_str()) {
                    self.examine(&name, depth, None).await?.into_result()?;
                }
            }
            LakeResult::Ok(())
        };
        match timeout(EXPLAIN_WITHIN, looking).await {
            Ok(Err(LakeError::Damaged(cause))) => QueryError::Damaged(cause),
            _ => error,
        }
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

/// DataFusion's own would name Arrow's types.
fn description(context: &SessionContext, schema: &Schema) -> Result<DataFrame> {
    let fields = || schema.fields().iter();
    let columns: [(_, ArrayRef); 2] = [
        ("column_name", Arc::new(StringArray::from_iter_values(fields().map(|field| field.name())))),
        ("data_type", Arc::new(StringArray::from_iter_values(fields().map(|field| sql_type(field.data_type()))))),
    ];
    context.read_batch(RecordBatch::try_from_iter(columns)?)
}
