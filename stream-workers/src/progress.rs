//! How far each consumer has come, by the stores' own account.

use spillway_analytics::{LakeResult, TableName};
use spillway_domain::log::{Offsets, Position, Topic, TopicState};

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
        let partitions: Vec<_> = topic.held.keys().copied().collect();
        let Some(flow) = &self.flow else {
            let committed = pipeline.stores.log.committed(self.topic, paste_writer::NAME).await?;
            let resume = |partition| committed.get(partition).copied().unwrap_or(0).max(topic.held[partition].start);
            return Ok(partitions.iter().map(|partition| (*partition, resume(partition))).collect());
        };
        match pipeline.lake.existing_flow_table(flow).await? {
            Some(table) => table.offsets(&topic.incarnation, &partitions).await,
            None => Ok(partitions.into_iter().map(|partition| (partition, 0)).collect()),
        }
    }
}

/// The offsets from `stored` to the end of the topic, with any that retention took first: those have yet to be noted.
pub fn lag(topic: &TopicState, stored: &Offsets) -> i64 {
    stored.iter().map(|(partition, offset)| (topic.held[partition].end - offset).max(0)).sum()
}

/// The oldest record of each partition that is in the log and not stored yet.
pub fn next_unstored(topic: &TopicState, stored: &Offsets) -> Vec<Position> {
    let next = stored
        .iter()
        .map(|(&partition, &offset)| Position { partition, offset: offset.max(topic.held[&partition].start) });
    next.filter(|next| topic.held[&next.partition].contains(&next.offset)).collect()
}
