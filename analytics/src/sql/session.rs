//! DataFusion sessions, all with the same dialect and functions.

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use deltalake::DeltaTable;
use deltalake::delta_datafusion::create_session;
use spillway_domain::settings;

use super::count_distinct::{CountDistinctFirst, CountDistinctPlanner};
use super::joins::JoinMethod;
use super::memory_pool::LendingPool;
use super::{merge_join, postgres, statement};
use crate::{Lake, LakeError, LakeResult};

/// With less than this, a sort cannot merge what it has spilled.
const LEAST_BYTES_A_THREAD: usize = 64 * 1024 * 1024;
/// A flow is planned for each batch, on a worker's ordinary stack.
const MAX_FLOW_OPERATORS: usize = 500;

#[derive(Debug, Clone)]
pub struct QueryResources {
    pub limits: settings::Sql,
    pub threads: NonZeroUsize,
    pub joins: JoinMethod,
}

impl QueryResources {
    pub fn new(limits: settings::Sql, threads: NonZeroUsize) -> Self {
        Self { limits, threads, joins: JoinMethod::default() }
    }
}

/// Runs on one core and reads no files.
pub(crate) fn for_flow() -> LakeResult<SessionContext> {
    new_session(RuntimeEnvBuilder::new(), |config| config.with_target_partitions(1))
}

pub(crate) fn limit_batch_rows(context: &SessionContext, most: usize) -> LakeResult<()> {
    let rows = most.clamp(1, context.copied_config().batch_size()).to_string();
    Ok(context.state_ref().write().config_mut().options_mut().set("datafusion.execution.batch_size", &rows)?)
}

pub(crate) fn parse_flow(context: &SessionContext, sql: &str) -> LakeResult<Statement> {
    if statement::count_operators(sql) > MAX_FLOW_OPERATORS {
        return Err(LakeError::invalid(format!(
            "the query has more than {MAX_FLOW_OPERATORS} operators and keywords: use IN (…), or join a lookup"
        )));
    }
    let state = context.state();
    Ok(state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?)
}

/// A session that can read the lake's files.
pub(super) async fn unbounded_session(lake: &Lake) -> LakeResult<SessionContext> {
    connect(lake, new_session(RuntimeEnvBuilder::new(), |config| config)?).await
}

/// A session that spills to disk. DataFusion counts only what its sorts, groupings and joins hold, so they get half.
pub(super) async fn bounded_session(lake: &Lake, resources: &QueryResources) -> LakeResult<SessionContext> {
    let pool_bytes = usize::try_from(resources.limits.memory.as_u64() / 2).unwrap_or(usize::MAX);
    let partitions = (pool_bytes / LEAST_BYTES_A_THREAD).clamp(1, resources.threads.get());
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(LendingPool::new(pool_bytes)))
        .with_max_temp_directory_size(resources.limits.spill_bytes.as_u64());
    let configure = |config: SessionConfig| {
        // People count on a subquery's order, as in `SELECT * FROM (… ORDER BY n) LIMIT 3`.
        let config = config.set_bool("datafusion.sql_parser.enable_subquery_sort_elimination", false);
        resources.joins.configure(config.with_information_schema(true).with_target_partitions(partitions), pool_bytes)
    };
    let mut context = new_session(runtime, configure)?;
    if resources.joins == JoinMethod::SortMerge {
        context = merge_join::with_corrections(&context);
    }
    context.add_optimizer_rule(Arc::new(CountDistinctFirst));
    connect(lake, context).await
}

pub(super) async fn connect(lake: &Lake, context: SessionContext) -> LakeResult<SessionContext> {
    let storage = lake.storage().await?;
    context.register_object_store(storage.url(), storage.root_store());
    Ok(context)
}

/// All rows of a table, at its loaded version.
pub(crate) async fn scan(lake: &Lake, table: &DeltaTable) -> LakeResult<DataFrame> {
    Ok(unbounded_session(lake).await?.read_table(table.table_provider().await?)?)
}

fn new_session(
    runtime: RuntimeEnvBuilder,
    configure: impl FnOnce(SessionConfig) -> SessionConfig,
) -> LakeResult<SessionContext> {
    // deltalake's session has the workarounds that its scans need.
    let delta = create_session().state();
    let config = configure(delta.config().clone());
    let builder = SessionStateBuilder::new_from_existing(delta)
        .with_config(config)
        .with_query_planner(Arc::new(CountDistinctPlanner));
    Ok(SessionContext::new_with_state(postgres::session(builder.with_runtime_env(runtime.build_arc()?).build())?))
}
