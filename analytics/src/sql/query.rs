//! Plans and starts one query in this process: an analyst's, or one of Spillway's own.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use bytesize::ByteSize;
use chrono::DateTime;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use futures::StreamExt;
use jiff::Timestamp;
use spillway_domain::services::sql::{Pin, Query, QueryError};
use spillway_domain::settings;
use spillway_domain::time::{self, Period};
use spillway_domain::views::Views;
use tokio::time::timeout;

use super::catalog::Catalog;
use super::joins::{JoinMethod, start_if_it_fits};
use super::result_columns::with_portable_columns;
use super::session::{QueryResources, bounded_session, unbounded_session};
use super::wire::{ColumnNames, PgType};
use super::{failure, parameters, pg_catalog, postgres, sql_type, statement};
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
    Catalog::register(lake, &Query::default(), &Views::default(), &context).await?;
    let state = context.state();
    let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
    let plan = postgres::plan(&state, statement).await?;
    Ok(DataFrame::new(state, plan).execute_stream().await?)
}

/// An analyst's query, which is to run on [`super::QueryThreads`].
pub async fn run_analyst_query(
    lake: &Lake,
    query: &Query,
    views: &Views,
    resources: &QueryResources,
) -> Result<Results, QueryError> {
    PlannedQuery::new(lake, query, views, resources).await?.start(lake).await
}

pub(super) struct PlannedQuery {
    pub context: SessionContext,
    plan: LogicalPlan,
    /// The types of the parameters that came by PostgreSQL's protocol.
    pub parameter_types: Vec<PgType>,
    /// The result's names by that protocol.
    pub wire_names: ColumnNames,
    /// What the query reads.
    pub pin: Pin,
    resources: QueryResources,
}

impl PlannedQuery {
    pub async fn new(
        lake: &Lake,
        query: &Query,
        views: &Views,
        resources: &QueryResources,
    ) -> Result<Self, QueryError> {
        let context = bounded_session(lake, resources).await.map_err(failure::of_lake)?;
        let tables = Catalog::register(lake, query, views, &context).await.map_err(failure::of_lake)?;
        let mut statement = statement::read(&context, &query.sql)?;
        let wire_names = ColumnNames::of(&statement);
        let planning = async {
            let rewrite = |statement: &mut _| match &query.login {
                Some(login) => pg_catalog::rewrite(statement, &context.state(), &tables, login),
                None => Ok(()),
            };
            query.login.iter().try_for_each(|login| pg_catalog::register(&context, &tables, login))?;
            let inferred = parameters::infer_types(&statement, &query.parameters, rewrite, &context.state()).await;
            let parameter_types = parameters::bind(&mut statement, &query.parameters, &inferred)?;
            rewrite(&mut statement)?;
            let plan = postgres::plan(&context.state(), statement).await.map_err(|error| tables.explain(error))?;
            // Otherwise `CREATE EXTERNAL TABLE` would read any file, and `COPY` write one.
            let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
            read_only.verify_plan(&plan)?;
            let rows = match plan {
                LogicalPlan::DescribeTable(table) => description(&context, &table.schema)?,
                plan => DataFrame::new(context.state(), plan),
            };
            Ok((with_portable_columns(rows)?.into_unoptimized_plan(), parameter_types))
        };
        let (plan, parameter_types) = planning.await.map_err(failure::of_query)?;
        let (mut pin, mut resources) = (tables.pin.lock().clone(), resources.clone());
        pin.now.get_or_insert_with(time::now);
        // Which rows a LIMIT lets through would depend on which thread came first.
        if query.pin.is_some() && plan.exists(|step| Ok(matches!(step, LogicalPlan::Limit(_)))).unwrap_or(true) {
            resources.threads = NonZeroUsize::MIN;
        }
        Ok(Self { context, plan, parameter_types, wire_names, pin, resources })
    }

    /// Types are settled only in the physical plan.
    pub async fn result_schema(&self) -> Result<SchemaRef, QueryError> {
        Ok(self.context.state().create_physical_plan(&self.plan).await.map_err(failure::of_query)?.schema())
    }

    pub async fn start(&self, lake: &Lake) -> Result<Results, QueryError> {
        for joins in [self.resources.joins, JoinMethod::SortMerge] {
            let resources = QueryResources { joins, ..self.resources.clone() };
            let mut state = bounded_session(lake, &resources).await.map_err(failure::of_lake)?.state();
            let now = self.pin.now.and_then(|now| DateTime::from_timestamp_micros(now.as_microsecond()));
            state.execution_props_mut().query_execution_start_time = now;
            if let Some(results) = start_if_it_fits(&state, &self.plan).await.map_err(failure::of_query)? {
                // `information_schema` lists the tables of the session that planned the query, as it is read.
                let planner = self.context.clone();
                let schema = results.schema();
                return Ok(Box::pin(RecordBatchStreamAdapter::new(schema, results.inspect(move |_| _ = &planner))));
            }
        }
        Err(failure::out_of_memory())
    }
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
