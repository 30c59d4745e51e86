//! The view `unique_events`. Like the rollups, it keeps the first event received per producer, `event_id` and day.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::JoinType;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlanBuilder, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, col, ident, lit};

/// A join holds about 300 bytes for an id of the greatest length. The remainder is for the rest of the query.
const BYTES_AN_ID: usize = 512;

#[derive(Debug)]
pub(super) struct UniqueEvents(pub Arc<dyn TableProvider>);

#[async_trait]
impl TableProvider for UniqueEvents {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match is_on(filter, &["date", "kind"]) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let arrival = ["received_at", "log_partition", "log_offset"].map(|name| col(name).sort(true, false));
        let schema = self.schema();
        // A version from before the column was added has no `producer`.
        let identity = ["date", "event_id", "producer"].into_iter().filter(|name| schema.index_of(name).is_ok());
        let copy = row_number().partition_by(identity.map(col).collect()).order_by(arrival.into()).build()?;
        let columns = projection.map_or_else(|| Ok(schema.as_ref().clone()), |wanted| schema.project(wanted))?;
        let planner = planner(session)?;
        let firsts = match self.candidates(&planner, filters).await? {
            Candidates::Unique(rows) => rows,
            Candidates::MayRepeat(rows) => rows.window([copy.alias("copy")])?.filter(col("copy").eq(lit(1_u64)))?,
        };
        planner
            .create_physical_plan(&firsts.project(columns.fields().iter().map(|field| ident(field.name())))?.build()?)
            .await
    }
}

enum Candidates {
    Unique(LogicalPlanBuilder),
    MayRepeat(LogicalPlanBuilder),
}

impl UniqueEvents {
    /// At least the rows that pass `filters`, and any earlier row of any kind with the same id. Deduplication sorts all
    /// of these rows, so for a rare kind it pays to select them by id first.
    async fn candidates(&self, planner: &SessionState, filters: &[Expr]) -> Result<Candidates> {
        let of_days: Vec<Expr> = filters.iter().filter(|filter| is_on(filter, &["date"])).cloned().collect();
        let (days, wanted) = (self.rows("events", &of_days)?, self.rows("wanted", filters)?);
        if of_days.len() == filters.len() {
            return Ok(Candidates::MayRepeat(days));
        }
        let wanted_rows = count(planner, &wanted).await?;
        if !ids_fit_in_memory(planner, wanted_rows) {
            return Ok(Candidates::MayRepeat(days));
        }
        let (ids, on) =
            (wanted.clone().project([col("event_id")])?, (vec!["wanted.event_id"], vec!["events.event_id"]));
        let candidates = ids.join(days.build()?, JoinType::RightSemi, on, None)?;
        // Ids seldom repeat, least of all between kinds, and counts show that without reading any other column.
        if count(planner, &candidates).await? != wanted_rows {
            return Ok(Candidates::MayRepeat(candidates));
        }
        let is_unique = count(planner, &wanted.clone().project([col("event_id")])?.distinct()?).await? == wanted_rows;
        Ok(if is_unique { Candidates::Unique(wanted) } else { Candidates::MayRepeat(wanted) })
    }

    fn rows(&self, name: &str, filters: &[Expr]) -> Result<LogicalPlanBuilder> {
        let filter = conjunction(filters.iter().cloned().map(unnormalize_col)).unwrap_or(lit(true));
        LogicalPlanBuilder::scan(name, provider_as_source(self.0.clone()), None)?.filter(filter)
    }
}

/// The query's session, with the settings that suit the view's own join.
fn planner(session: &dyn Session) -> Result<SessionState> {
    let mut state = session.as_any().downcast_ref::<SessionState>().expect("DataFusion's own session").clone();
    let options = state.config_mut().options_mut();
    // The whole query is optimised again, which fails on a join that has its dynamic filter already.
    options.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    // The threads share one table of the few wanted ids, so that the many other rows are not copied between them.
    options.set("datafusion.optimizer.repartition_joins", "false")?;
    Ok(state)
}

async fn count(planner: &SessionState, rows: &LogicalPlanBuilder) -> Result<usize> {
    DataFrame::new(planner.clone(), rows.plan().clone()).count().await
}

/// This join is always by hashing, which cannot spill.
fn ids_fit_in_memory(planner: &SessionState, ids: usize) -> bool {
    let MemoryLimit::Finite(memory) = planner.runtime_env().memory_pool.memory_limit() else { return true };
    ids <= memory / BYTES_AN_ID
}

fn is_on(filter: &Expr, columns: &[&str]) -> bool {
    !filter.is_volatile() && filter.column_refs().iter().all(|column| columns.contains(&column.name.as_str()))
}
