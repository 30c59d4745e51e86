//! Each consumer's progress and lag, as read from the stores.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;
use spillway_analytics::sink::FlowTable;
use spillway_analytics::{Lake, LakeResult, TableName};
use spillway_domain::services::pipeline::Store;
use spillway_domain::stores::log::{Log, Offsets, Partition, Position, Topic, TopicState, offsets_of};
use spillway_domain::{StoreResult, Stores, time};

use super::flow::carried::{Place, carried_place};
use super::paste_writer;
use crate::coordination::Members;
use crate::flow_catalog::{Catalog, FlowState};

/// The paste writer, or a flow.
#[derive(Debug, Clone)]
pub struct Reader {
    pub topic: Topic,
    pub state: FlowState,
    flow: Option<TableName>,
}

impl Reader {
    pub fn all(catalog: &Catalog) -> Vec<Self> {
        let writer = Self { topic: Topic::Pastes, state: FlowState::Running, flow: None };
        let flows = catalog.flows().map(|flow| Self { topic: flow.topic, state: flow.state, flow: Some(flow.name) });
        [writer].into_iter().chain(flows).collect()
    }

    /// The flow's name, if this reader is a user's flow.
    pub fn users_flow(&self) -> Option<&TableName> {
        self.flow.as_ref().filter(|name| !name.is_built_in())
    }

    /// The store that this reader writes to.
    pub fn sink(&self) -> Store {
        if self.flow.is_some() { Store::Lake } else { Store::Blobs }
    }

    pub fn name(&self) -> &str {
        self.flow.as_ref().map_or(paste_writer::NAME, TableName::as_str)
    }

    /// The reader's state, counting a failure that only a worker knows of.
    pub fn state_given(&self, members: &Members) -> FlowState {
        let failed = members.health_of(self.name()).into_iter().find(|health| health.has_failed);
        match (&self.state, failed.and_then(|health| health.error.clone())) {
            (FlowState::Running, Some(cause)) => FlowState::Failed { cause },
            (state, _) => state.clone(),
        }
    }

    /// How many rows a flow's table has. `None` for the paste writer.
    pub async fn rows(&self, lake: &Lake) -> LakeResult<Option<i64>> {
        let Some(flow) = &self.flow else { return Ok(None) };
        Ok(Some(FlowTable::open(lake, flow).await?.map_or(Ok(0), |table| table.row_count())?))
    }

    /// The first offset that is not stored yet, in every partition of `topic`.
    pub async fn stored(&self, stores: &Stores, lake: &Lake, topic: &TopicState) -> LakeResult<Offsets> {
        let Some(flow) = &self.flow else {
            return Ok(offsets_of(&paste_writer::resume_points(stores, topic).await?));
        };
        let Some(table) = FlowTable::open(lake, flow).await? else {
            return Ok(topic.held.keys().map(|&partition| (partition, 0)).collect());
        };
        let is_new_to_it = table.offsets().last_read_another(&table.offsets().lineage(&topic.incarnation));
        if is_new_to_it && let Place::At(start) = carried_place(stores, flow.as_str(), topic).await? {
            return Ok(start);
        }
        Ok(table.stored(&*stores.log, self.topic, topic).await?)
    }
}

/// The number of offsets from `stored` to the topic's end, including trimmed offsets whose loss is not yet noted.
pub fn lag(topic: &TopicState, stored: &Offsets) -> i64 {
    stored.iter().map(|(partition, offset)| (topic.held[partition].end - offset).max(0)).sum()
}

type Times = BTreeMap<Partition, Timestamp>;

/// For each partition that has records in the log which are not stored yet, when the oldest was appended.
pub async fn oldest_unstored(log: &dyn Log, topic: Topic, state: &TopicState, stored: &Offsets) -> StoreResult<Times> {
    let next =
        stored.iter().map(|(&partition, &at)| Position { partition, offset: at.max(state.held[&partition].start) });
    let held: Vec<_> = next.filter(|next| state.held[&next.partition].contains(&next.offset)).collect();
    let records = try_join_all(held.into_iter().map(|position| log.fetch(topic, position))).await?;
    Ok(records.into_iter().flatten().map(|record| (record.position.partition, record.appended_at)).collect())
}

/// The topic's built-in table has every record that was appended before the returned time.
pub async fn stored_until(stores: &Stores, lake: &Lake, topic: Topic) -> LakeResult<Timestamp> {
    let (log, now) = (&*stores.log, time::now());
    let state = log.describe(topic).await?;
    let built_in = Reader { topic, state: FlowState::Running, flow: Some(TableName::built_in(topic.name())) };
    let stored = built_in.stored(stores, lake, &state).await?;
    Ok(oldest_unstored(log, topic, &state, &stored).await?.into_values().fold(now, Timestamp::min))
}
