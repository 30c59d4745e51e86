//! `spillway flow apply`: plans every flow that a file touches, and only then changes anything.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::LocalBoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_analytics::forget::Mask;
use spillway_analytics::sink::{FlowTable, check_schema_change};
use spillway_analytics::source::Source;
use spillway_analytics::transform::{FlowQuery, Parameters, Reject, UsersFlow, tables_of};
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::Cause;
use spillway_domain::stores::log::{Position, Record};
use spillway_domain::views::Views;

use super::declared_sources::with_declared_sources;
use super::flows_file::{FlowsFile, Start};
use crate::flow_catalog::{Catalog, Contexts, Definition, FlowPlanner, FlowState, Sources};
use crate::workers::deduplication::trimming::earliest_starts;

/// Flows are limited because each has a consumer and a queue in every worker.
const MAX_FLOWS: usize = 100;
const SAMPLE_RECORDS: usize = 200;
const FETCHES_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Created,
    Changed,
    Unchanged,
}

/// What a file does.
pub struct Plan {
    /// Every source of the install, as it is to be.
    sources: Sources,
    /// The file's own sources, where they are new or different.
    pub changed_sources: Vec<Arc<Source>>,
    pub flows: Vec<PlannedFlow>,
}

/// A flow that the file declares, or whose parameters or source it changes.
pub struct PlannedFlow {
    pub name: TableName,
    pub change: Change,
    pub query: FlowQuery,
    definition: Definition,
    start: Start,
}

/// A flow's output for the newest records of its topic.
pub struct Sample {
    pub records: usize,
    pub rows: Vec<RecordBatch>,
    pub rejects: Vec<Reject>,
}

/// Applies a flows file, or tries it out.
pub struct FlowApplier(pub(crate) FlowPlanner);

impl FlowApplier {
    /// Flows, sources and contexts that the file does not name stay as they are.
    pub fn apply<'a>(&'a self, file: &'a FlowsFile) -> LocalBoxFuture<'a, LakeResult<Plan>> {
        Box::pin(async move {
            let before = Catalog::load(&self.0.stores).await?;
            let planned = self.plan_against(&before, file).await?;
            let changed = || planned.flows.iter().filter(|flow| flow.change != Change::Unchanged);
            // A table is created before its flow exists, since the table holds the flow's start offsets.
            let mut tables = Vec::new();
            for flow in changed() {
                let topic = self.0.stores.log.describe(flow.query.topic()).await?;
                let starts = match flow.start {
                    Start::Earliest => earliest_starts(&self.0.stores, flow.query.topic(), &topic).await?,
                    Start::Latest => topic.ends(),
                };
                let start = self.0.stores.log.checkpoints_at(flow.query.topic(), &starts).await?;
                let start = Some((topic.incarnation.as_str(), &start));
                tables.push(FlowTable::open_or_create(&self.0.lake, &flow.name, &flow.query, start).await?);
            }
            Catalog::update(&self.0.stores, |catalog| {
                let (contexts, sources, definitions) = (&before.contexts, &before.sources, &before.definitions);
                if (&catalog.contexts, &catalog.sources, &catalog.definitions) != (contexts, sources, definitions) {
                    return Err(LakeError::invalid("someone else changed the flows meanwhile: apply the file again"));
                }
                catalog.contexts.0.extend(file.contexts());
                catalog.sources.clone_from(&planned.sources);
                for flow in changed() {
                    catalog.definitions.insert(flow.name.clone(), flow.definition.clone());
                    let control = catalog.touch(&flow.name);
                    if matches!(control.state, FlowState::Failed { .. }) {
                        control.state = FlowState::Running;
                    }
                }
                Ok(())
            })
            .await?;
            for (flow, table) in changed().zip(&mut tables) {
                table.widen(&flow.query).await?;
            }
            Ok(planned)
        })
    }

    /// A dry run of [`Self::apply`], which changes nothing.
    pub async fn plan(&self, file: &FlowsFile) -> LakeResult<Plan> {
        self.plan_against(&Catalog::load(&self.0.stores).await?, file).await
    }

    pub async fn sample(&self, flow: &PlannedFlow) -> LakeResult<Sample> {
        let (log, name) = (&self.0.stores.log, flow.query.topic());
        let topic = log.describe(name).await?;
        let each = SAMPLE_RECORDS.div_ceil(topic.held.values().filter(|held| !held.is_empty()).count().max(1));
        let newest = topic.held.iter().flat_map(|(&partition, held)| {
            (held.start.max(held.end - each as i64)..held.end).map(move |offset| Position { partition, offset })
        });
        let found: Vec<_> =
            stream::iter(newest).map(|at| log.fetch(name, at)).buffered(FETCHES_AT_ONCE).try_collect().await?;
        let records: Vec<Record> = found.into_iter().flatten().collect();
        let output = flow.query.run(&topic.incarnation, &records, u64::MAX).await?;
        Ok(Sample { records: output.stopped_at.unwrap_or(records.len()), rows: output.rows, rejects: output.rejects })
    }

    async fn plan_against(&self, catalog: &Catalog, file: &FlowsFile) -> LakeResult<Plan> {
        let mut contexts = catalog.contexts.clone();
        contexts.0.extend(file.contexts());
        for name in contexts.0.keys() {
            contexts.resolve(name).map_err(|cause| LakeError::invalid(format!("context `{name}`: {cause}")))?;
        }
        let declared = file.flows.iter().map(|(name, flow)| (name, &flow.query, &flow.context, flow.from));
        let others = catalog.definitions.iter().filter(|(name, _)| !file.flows.contains_key(name));
        if file.flows.len() + others.clone().count() > MAX_FLOWS {
            return Err(LakeError::invalid(format!("there can be at most {MAX_FLOWS} flows")));
        }
        let sources = with_declared_sources(&self.0, &catalog.sources, file).await?;
        let is_changed = |source: &TableName| catalog.sources.get(source) != sources.get(source);
        let is_reached = |flow: &Definition| {
            flow.source.as_ref().is_some_and(is_changed)
                || parameters_of(&contexts, &flow.context).ok().as_ref() != Some(&flow.parameters)
        };
        let reached = others.filter(|(_, flow)| is_reached(flow));
        let reached = reached.map(|(name, flow)| (name, &flow.query, &flow.context, Start::default()));

        let mut flows = Vec::new();
        for (name, sql, context, start) in declared.chain(reached).collect::<Vec<_>>() {
            let sees_new_columns = file.flows.contains_key(name) || catalog.definitions[name].sees_new_columns;
            let (query, definition) = self
                .plan_flow(name, sql, context, sees_new_columns, &contexts, &sources)
                .await
                .map_err(|error| match error {
                LakeError::Invalid(cause) => LakeError::invalid(Cause::within(format!("flow `{name}`"), cause)),
                other => other,
            })?;
            let change = match catalog.definitions.get(name) {
                None => Change::Created,
                Some(stored) if *stored == definition && !stored.source.as_ref().is_some_and(is_changed) => {
                    Change::Unchanged
                }
                Some(_) => Change::Changed,
            };
            flows.push(PlannedFlow { name: name.clone(), change, query, definition, start });
        }
        let changed_sources = sources.values().filter(|source| is_changed(&source.name)).cloned().collect();
        Ok(Plan { sources, changed_sources, flows })
    }

    async fn plan_flow(
        &self,
        name: &TableName,
        sql: &str,
        context: &Option<String>,
        sees_new_columns: bool,
        contexts: &Contexts,
        sources: &Sources,
    ) -> LakeResult<(FlowQuery, Definition)> {
        Views::load(&*self.0.stores.index).await?.check_free(name.as_str())?;
        let parameters = parameters_of(contexts, context)?;
        let named = tables_of(sql, &parameters)?;
        let mut read = sources.values().filter(|source| named.contains(&source.name)).map(Arc::as_ref);
        let (source, None) = (read.next(), read.next()) else {
            return Err(LakeError::invalid("a flow reads exactly one topic, and this one reads two sources"));
        };
        let flow =
            UsersFlow { sql, parameters: &parameters, source: source.map(|it| self.0.decoder(it)), sees_new_columns };
        let query = self.0.plan_query(flow).await.map_err(|error| match (error, source) {
            (LakeError::Invalid(cause), Some(Source { name, .. })) if cause.to_string().contains("No field named") => {
                let advice =
                    format!("If no record of `{name}` has that field yet, give it a type in the source's `columns`");
                LakeError::invalid(cause.reworded(|cause| format!("{cause} {advice}")))
            }
            (error, _) => error,
        })?;
        check_schema_change(&self.0.lake, name, &query).await?;
        let (topic, source) = (query.topic(), source.map(|source| source.name.clone()));
        let definition =
            Definition { topic, source, query: sql.into(), context: context.clone(), parameters, sees_new_columns };
        Ok((query.masked_by(Mask::load(&self.0.stores).await?), definition))
    }
}

fn parameters_of(contexts: &Contexts, context: &Option<String>) -> LakeResult<Parameters> {
    Ok(context.as_ref().map(|name| contexts.resolve(name)).transpose()?.unwrap_or_default())
}
