//! Finds the columns of the sources that a flows file declares, from their registries and a sample of their records.

use std::sync::Arc;

use spillway_analytics::source::{Field, Source};
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::stores::log::{Log, Record, Topic};
use spillway_domain::{Cause, StoreResult};

use super::flows_file::{DeclaredSource, FlowsFile};
use crate::flow_catalog::{FlowPlanner, Sources};

/// About how many records are read from each end of a topic.
const SAMPLE_RECORDS: usize = 2000;
const SAMPLE_PARTITIONS: usize = 16;

/// `stored`, with the file's sources in place of those of the same name.
pub async fn with_declared_sources(planner: &FlowPlanner, stored: &Sources, file: &FlowsFile) -> LakeResult<Sources> {
    let mut sources = stored.clone();
    for (name, declared) in &file.sources {
        let source = find_columns(planner, name, declared, stored.get(name).map(Arc::as_ref)).await;
        let source = source.map_err(|error| LakeError::invalid(Cause::within(format!("source `{name}`"), error)))?;
        sources.insert(name.clone(), source.into());
    }
    Ok(sources)
}

/// A column that was found earlier keeps its name and type, since tables have it so.
async fn find_columns(
    planner: &FlowPlanner,
    name: &TableName,
    declared: &DeclaredSource,
    stored: Option<&Source>,
) -> StoreResult<Source> {
    let DeclaredSource { topic, format, columns } = declared;
    let known = stored.filter(|stored| stored.topic == *topic).map(|stored| stored.columns.clone());
    let mut source = Source { name: name.clone(), topic: *topic, format: format.clone(), columns: Vec::new() };
    // Found as if there were no columns, so that a record which does not fit one still shows its other fields.
    let found = planner.decoder(&source).new_fields(&sample(&*planner.stores.log, *topic).await?).await?;
    source.columns = known.unwrap_or_default();
    source.add_columns(found);
    columns.iter().for_each(|(name, &r#type)| source.declare(Field { name: name.clone(), r#type }));
    Ok(source)
}

async fn sample(log: &dyn Log, topic: Topic) -> StoreResult<Vec<Record>> {
    let held = log.describe(topic).await?.held.into_iter().filter(|(_, held)| !held.is_empty());
    let held: Vec<_> = held.take(SAMPLE_PARTITIONS).collect();
    let (each, mut records) = (SAMPLE_RECORDS.div_ceil(held.len().max(1)) as i64, Vec::new());
    for (partition, held) in held {
        let oldest = held.start..held.end.min(held.start + each);
        let newest = oldest.end.max(held.end - each)..held.end;
        for range in [oldest, newest].into_iter().filter(|range| !range.is_empty()) {
            records.extend(log.read(topic, partition, range).await?.unwrap_or_default());
        }
    }
    Ok(records)
}
