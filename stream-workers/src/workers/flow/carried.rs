//! A flow's first place in a topic that a backup or a restore has made.

use spillway_analytics::LakeResult;
use spillway_analytics::sink::{FlowTable, OffsetAdvance};
use spillway_domain::carried::CarriedTopic;
use spillway_domain::stores::log::{Checkpoint, Offsets, TopicState, offsets_of};
use spillway_domain::{StoreResult, Stores};

use crate::flow_catalog::Flow;

/// Where a flow goes on, if its topic's records were carried from another log and it has yet to read in this one.
pub async fn carried_start(
    stores: &Stores,
    flow: &str,
    table: &FlowTable,
    topic: &TopicState,
) -> StoreResult<Option<Offsets>> {
    Ok(unread_carry(stores, table, topic).await?.and_then(|carried| start_in(&carried, flow, topic)))
}

/// After a restore the topic is a new one, and the table takes up its place in it.
pub(super) async fn follow_if_carried(
    stores: &Stores,
    flow: &Flow,
    table: &mut FlowTable,
    topic: &TopicState,
) -> LakeResult<()> {
    let Some(carried) = unread_carry(stores, table, topic).await? else { return Ok(()) };
    let Some(start) = start_in(&carried, flow.name.as_str(), topic) else { return end_last_lineage(table).await };
    let lineage = table.offsets().lineage(&topic.incarnation);
    let from = offsets_of(&table.offsets().checkpoints(&lineage, start.keys().copied()));
    let to = stores.log.checkpoints_at(flow.topic, &start).await?;
    table.commit(table.new_rows()?, OffsetAdvance { lineage, from, to }).await
}

async fn unread_carry(stores: &Stores, table: &FlowTable, topic: &TopicState) -> StoreResult<Option<CarriedTopic>> {
    if !table.offsets().last_read_another(&table.offsets().lineage(&topic.incarnation)) {
        return Ok(None);
    }
    CarriedTopic::load(&*stores.index, &topic.incarnation).await
}

/// `None` if the other log had lost records of this flow's.
fn start_in(carried: &CarriedTopic, flow: &str, topic: &TopicState) -> Option<Offsets> {
    let start = carried.starts.get(flow)?;
    Some(topic.held.keys().map(|partition| (*partition, start.get(partition).copied().unwrap_or(0))).collect())
}

/// The other log may have gone back, and given offsets that the table has passed to new records. In a lineage that has
/// ended, a record counts as read only if its time agrees too.
async fn end_last_lineage(table: &mut FlowTable) -> LakeResult<()> {
    let Some((incarnation, mut read)) = table.offsets().last_read() else { return Ok(()) };
    let (lineage, partitions) = (table.offsets().lineage(&incarnation), Vec::from_iter(read.keys().copied()));
    read.retain(|_, checkpoint| checkpoint.sound_time().is_some());
    if read.is_empty() {
        return Ok(());
    }
    let to = read.keys().map(|&partition| (partition, Checkpoint::from(0))).collect();
    table.fork(&incarnation, &partitions, OffsetAdvance { lineage, from: offsets_of(&read), to }).await
}
