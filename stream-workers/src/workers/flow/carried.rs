//! A flow's first place in a topic that a backup or a restore has made.

use spillway_analytics::sink::FlowTable;
use spillway_domain::carried::CarriedTopic;
use spillway_domain::stores::log::{Offsets, TopicState};
use spillway_domain::{StoreResult, Stores};

/// Where a flow goes on, if its topic's records were carried from another log and it has yet to read in this one.
pub async fn carried_start(
    stores: &Stores,
    flow: &str,
    table: &FlowTable,
    topic: &TopicState,
) -> StoreResult<Option<Offsets>> {
    if !table.offsets().last_read_another(&table.offsets().lineage(&topic.incarnation)) {
        return Ok(None);
    }
    let carried = CarriedTopic::load(&*stores.index, &topic.incarnation).await?;
    let Some(start) = carried.and_then(|mut carried| carried.starts.remove(flow)) else { return Ok(None) };
    Ok(Some(topic.held.keys().map(|partition| (*partition, start.get(partition).copied().unwrap_or(0))).collect()))
}
