//! A flow's first place in a topic that a backup or a restore has made.

use spillway_analytics::LakeResult;
use spillway_analytics::sink::{FlowTable, OffsetAdvance};
use spillway_domain::carried::CarriedTopic;
use spillway_domain::stores::log::{Offsets, TopicState, offsets_of};
use spillway_domain::{StoreResult, Stores};

use crate::flow_catalog::Flow;

/// Where a table stands in a topic.
pub enum Place {
    /// It has every record before these offsets.
    At(Offsets),
    /// The log that it last read went back to these offsets of that log, and gave them to new records.
    Rewound(Offsets),
    /// The topic was made again, or was trimmed under the table before it was carried.
    Lost,
}

/// For a table whose last commit came from another incarnation of the topic.
pub async fn carried_place(stores: &Stores, flow: &str, topic: &TopicState) -> StoreResult<Place> {
    let Some(mut carried) = CarriedTopic::load(&*stores.index, &topic.incarnation).await? else {
        return Ok(Place::Lost);
    };
    let Some(start) = carried.starts.get(flow) else {
        return Ok(carried.rewinds.remove(flow).map_or(Place::Lost, Place::Rewound));
    };
    Ok(Place::At(topic.held.keys().map(|partition| (*partition, start.get(partition).copied().unwrap_or(0))).collect()))
}

/// After a restore the topic is a new one, and the table takes up its place in it.
pub(super) async fn follow_if_carried(
    stores: &Stores,
    flow: &Flow,
    table: &mut FlowTable,
    topic: &TopicState,
) -> LakeResult<()> {
    let lineage = table.offsets().lineage(&topic.incarnation);
    if !table.offsets().last_read_another(&lineage) {
        return Ok(());
    }
    match carried_place(stores, flow.name.as_str(), topic).await? {
        Place::At(start) => {
            let from = offsets_of(&table.offsets().checkpoints(&lineage, start.keys().copied()));
            let to = stores.log.checkpoints_at(flow.topic, &start).await?;
            table.commit(table.new_rows()?, OffsetAdvance { lineage, from, to }).await
        }
        Place::Rewound(offsets) => rewind_last_lineage(table, offsets).await,
        Place::Lost => Ok(()),
    }
}

/// Forks as the flow would have in the other log, or it would take the records that reused its offsets for read.
async fn rewind_last_lineage(table: &mut FlowTable, mut offsets: Offsets) -> LakeResult<()> {
    let Some((incarnation, read)) = table.offsets().last_read() else { return Ok(()) };
    // Another worker may have done it.
    offsets.retain(|partition, offset| read.get(partition).is_some_and(|it| it.offset > *offset));
    if offsets.is_empty() {
        return Ok(());
    }
    let lineage = table.offsets().lineage(&incarnation);
    let from = offsets.keys().map(|partition| (*partition, read[partition].offset)).collect();
    let to = offsets.into_iter().map(|(partition, offset)| (partition, offset.into())).collect();
    table.fork(&incarnation, &Vec::from_iter(read.into_keys()), OffsetAdvance { lineage, from, to }).await
}
