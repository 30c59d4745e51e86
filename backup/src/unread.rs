//! Which of a topic's records each table has yet to read, and so where carrying starts.

use std::collections::BTreeMap;

use spillway_analytics::sink::FlowTable;
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::stores::log::{Offsets, Topic, TopicState, offsets_of};
use spillway_domain::{StoreResult, Stores};
use spillway_stream_workers::flow_catalog::Catalog;
use spillway_stream_workers::workers::deduplication::trimming::window_before;
use spillway_stream_workers::workers::flow::carried::carried_start;

pub struct Unread {
    /// For each table, the offsets before which it has every record. One that has lost some records, and has yet to
    /// note that, is left out, so that it notes a loss in the next log.
    pub tables: BTreeMap<String, Offsets>,
    /// The offsets before which nothing is needed.
    pub start: Offsets,
}

impl Unread {
    /// The table of a removed flow counts too, since the flow may be applied again.
    pub async fn of(stores: &Stores, lake: &Lake, topic: Topic, state: &TopicState) -> LakeResult<Self> {
        let mut tables = BTreeMap::new();
        for name in lake.table_names().await? {
            let table = match FlowTable::open(lake, &name).await {
                Err(LakeError::Damaged(_)) => None,
                table => table?.filter(|table| table.is_made_from(topic)),
            };
            if let Some(table) = table
                && let Some(read) = read_by(stores, name.as_str(), &table, topic, state).await?
            {
                tables.insert(name.to_string(), read);
            }
        }
        let catalog = Catalog::load(stores).await?;
        let lacks_a_flow = catalog.flows().any(|flow| flow.topic == topic && !tables.contains_key(flow.name.as_str()));
        let mut start = state.starts();
        // The paste writer reads all that there is again, and the topic is short.
        for (&partition, start) in start.iter_mut().filter(|_| topic != Topic::Pastes && !lacks_a_flow) {
            let unread = tables.values().map(|read| read[&partition]).fold(state.held[&partition].end, i64::min);
            *start = window_before(&*stores.log, topic, partition, *start..unread).await?;
        }
        Ok(Self { tables, start })
    }
}

/// `None` if the topic was made again, went back, or was trimmed under the table.
async fn read_by(
    stores: &Stores,
    name: &str,
    table: &FlowTable,
    topic: Topic,
    state: &TopicState,
) -> StoreResult<Option<Offsets>> {
    let lineage = table.offsets().lineage(&state.incarnation);
    let read = if table.offsets().last_read_another(&lineage) {
        carried_start(stores, name, table, state).await?
    } else {
        let read = table.offsets().checkpoints(&lineage, state.held.keys().copied());
        stores.log.truncations(topic, &state.incarnation, &read).await?.is_empty().then(|| offsets_of(&read))
    };
    Ok(read.filter(|read| state.held.iter().all(|(partition, held)| held.start <= read[partition])))
}
