//! How far each consumer has come, by the stores' own account.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;
use spillway_analytics::sink::FlowTable;
use spillway_analytics::{LakeResult, TableName};
use spillway_domain::services::pipeline::Store;
use spillway_domain::stores::log::{Log, Offsets, Partition, Position, Topic, TopicState, offsets_of};
use spillway_domain::{StoreResult, time};

use crate::flows::{Catalog, State};
use crate::notices::Report;
use crate::{Pipeline, paste_writer};

/// The paste writer, or a flow.
#[derive(Debug, Clone)]
pub struct Reader {
    pub topic: Topic,
    pub state: State,
    flow: Option<TableName>,
}

impl Reader {
    pub fn all(catalog: &Catalog) -> Vec<Self> {
        let writer = Self { topic: Topic::Pastes, state: State::Running, flow: None };
        let flows = catalog.flows().map(|flow| Self { topic: flow.topic, state: flow.state, flow: Some(flow.name) });
        [writer].into_iter().chain(flows).collect()
    }

    pub fn built_in(topic: Topic) -> Self {
        Self { topic, state: State::Running, flow: Some(TableName::built_in(topic.name())) }
    }

    /// Its name, if it is a user's flow.
    pub fn users_flow(&self) -> Option<&TableName> {
        self.flow.as_ref().filter(|name| !name.is_built_in())
    }

    /// Where it stores.
    pub fn sink(&self) -> Store {
        if self.flow.is_some() { Store::Lake } else { Store::Blobs }
    }

    pub fn name(&self) -> &str {
        self.flow.as_ref().map_or(paste_writer::NAME, TableName::as_str)
    }

    /// Its state, counting a failure that only a worker knows of.
    pub fn state_given(&self, reports: &[Report]) -> State {
        let failed = reports.iter().filter_map(|report| report.get(self.name())).find(|vitals| vitals.has_failed);
        match (&self.state, failed.and_then(|vitals| vitals.trouble.clone())) {
            (State::Running, Some(cause)) => State::Failed { cause },
            (state, _) => state.clone(),
        }
    }

    /// The first offset that is not stored yet, in every partition of `topic`.
    pub async fn stored(&self, pipeline: &Pipeline, topic: &TopicState) -> LakeResult<Offsets> {
        let Some(flow) = &self.flow else {
            return Ok(offsets_of(&paste_writer::resume_points(&pipeline.stores, topic).await?));
        };
        match FlowTable::open(&pipeline.lake, flow).await? {
            Some(table) => Ok(table.stored(&*pipeline.stores.log, self.topic, topic).await?),
            None => Ok(topic.held.keys().map(|&partition| (partition, 0)).collect()),
        }
    }
}

/// The offsets from `stored` to the end of the topic, with any that retention took first: those have yet to be noted.
pub fn lag(topic: &TopicState, stored: &Offsets) -> i64 {
    stored.iter().map(|(partition, offset)| (topic.held[partition].end - offset).max(0)).sum()
}

/// When the oldest record that is in the log and not stored yet was appended.
pub async fn oldest_unstored(
    log: &dyn Log,
    topic: Topic,
    state: &TopicState,
    stored: &Offsets,
) -> StoreResult<Option<Timestamp>> {
    Ok(oldest_unstored_by_partition(log, topic, state, stored).await?.into_values().min())
}

/// The same for each partition that has such a record.
pub async fn oldest_unstored_by_partition(
    log: &dyn Log,
    topic: Topic,
    state: &TopicState,
    stored: &Offsets,
) -> StoreResult<BTreeMap<Partition, Timestamp>> {
    let next =
        stored.iter().map(|(&partition, &at)| Position { partition, offset: at.max(state.held[&partition].start) });
    let held: Vec<_> = next.filter(|next| state.held[&next.partition].contains(&next.offset)).collect();
    let records = try_join_all(held.into_iter().map(|position| log.fetch(topic, position))).await?;
    Ok(records.into_iter().flatten().map(|record| (record.position.partition, record.appended_at)).collect())
}

/// The topic's built-in table has every record that was appended before this.
pub async fn stored_until(pipeline: &Pipeline, topic: Topic) -> LakeResult<Timestamp> {
    let (log, now) = (&*pipeline.stores.log, time::now());
    let state = log.describe(topic).await?;
    let stored = Reader::built_in(topic).stored(pipeline, &state).await?;
    Ok(oldest_unstored(log, topic, &state, &stored).await?.map_or(now, |oldest| oldest.min(now)))
}
