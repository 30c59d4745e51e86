//! Plans flows' queries, and makes their tables.

use bytesize::ByteSize;
use spillway_analytics::forget::Mask;
use spillway_analytics::sink::FlowTable;
use spillway_analytics::source::{RegistryClient, Source, SourceDecoder};
use spillway_analytics::transform::process_pool::TransformPool;
use spillway_analytics::transform::{FlowQuery, UsersFlow};
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::Stores;
use spillway_domain::stores::log::Topic;

use super::catalog::{Catalog, Flow};

/// Users' queries run in `pool`, or in this process if there is no pool.
#[derive(Clone)]
pub struct FlowPlanner {
    pub(crate) stores: Stores,
    pub(crate) lake: Lake,
    pub(crate) pool: Option<TransformPool>,
    pub(crate) lookup_bytes: ByteSize,
    pub(crate) registry: RegistryClient,
}

impl FlowPlanner {
    /// The flow's query, and its table with every column of that query.
    pub(crate) async fn open(&self, flow: &Flow) -> LakeResult<(FlowQuery, FlowTable)> {
        let query = self.plan(flow).await?;
        let mut table = FlowTable::open_or_create(&self.lake, &flow.name, &query, None).await?;
        table.widen(&query).await?;
        Ok((query.writing_to(table.schema()?).masked_by(Mask::load(&self.stores).await?), table))
    }

    pub(crate) async fn plan(&self, flow: &Flow) -> LakeResult<FlowQuery> {
        if flow.name.is_built_in() {
            return FlowQuery::plan_built_in(flow.topic, &flow.query).await;
        }
        let (source, sees_new_columns) = (flow.source.as_ref().map(|it| self.decoder(it)), flow.sees_new_columns);
        self.plan_query(UsersFlow { sql: &flow.query, parameters: &flow.parameters, source, sees_new_columns }).await
    }

    pub(crate) async fn plan_query(&self, flow: UsersFlow<'_>) -> LakeResult<FlowQuery> {
        match &self.pool {
            Some(pool) => FlowQuery::plan(&self.lake, flow, pool).await,
            None => FlowQuery::plan_trusted(&self.lake, flow, self.lookup_bytes).await,
        }
    }

    pub(crate) fn decoder(&self, source: &Source) -> SourceDecoder {
        SourceDecoder::new(source.clone(), self.registry.clone())
    }
}

/// Also adds new columns to the built-in tables of an earlier release.
pub async fn create_built_in_tables(lake: &Lake) -> LakeResult<()> {
    let mut outcome = Ok(());
    for flow in Catalog::default().flows() {
        match create_table(lake, &flow).await {
            Err(damage @ LakeError::Damaged(_)) => outcome = Err(damage),
            other => other?,
        }
    }
    outcome
}

async fn create_table(lake: &Lake, flow: &Flow) -> LakeResult<()> {
    // Planning is slow, and every command on the embedded profile comes through here.
    let is_current = match FlowTable::open(lake, &flow.name).await? {
        Some(table) => flow.topic == Topic::Pastes || table.has_all_columns_of(flow.topic)?,
        None => false,
    };
    if !is_current {
        let query = FlowQuery::plan_built_in(flow.topic, &flow.query).await?;
        FlowTable::open_or_create(lake, &flow.name, &query, None).await?.widen(&query).await?;
    }
    Ok(())
}
