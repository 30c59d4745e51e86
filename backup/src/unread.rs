//! Which of a topic's records each table has yet to read, and so where carrying starts.

use std::collections::BTreeMap;

use spillway_analytics::sink::FlowTable;
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::stores::log::{Offsets, Topic, TopicState, offsets_of};
use spillway_domain::{StoreResult, Stores};
use spillway_stream_workers::flow_catalog::Catalog;
use spillway_stream_workers::workers::deduplication::trimming::window_before;
use spillway_stream_workers::workers::flow::carried::{Place, carried_place};

pub struct Unread {
    /// For each table, the offsets before which it has every record. One that has lost some records, and has yet to
    /// note that, is left out, so that it notes a loss in the next log.
    pub tables: BTreeMap<String, Offsets>,
    /// As [`spillway_domain::carried::CarriedTopic::rewinds`].
    pub rewinds: BTreeMap<String, Offsets>,
    /// The offsets before which nothing is needed.
    pub start: Offsets,
}

impl Unread {
    /// The table of a removed flow counts too, since the flow may be applied again.
    pub async fn of(stores: &Stores, lake: &Lake, topic: Topic, state: &TopicState) -> LakeResult<Self> {
        let (mut tables, mut rewinds) = (BTreeMap::new(), BTreeMap::new());
        for name in lake.table_names().await? {
            let table = match FlowTable::open(lake, &name).await {
                Err(LakeError::Damaged(_)) => None,
                table => table?.filter(|table| table.is_made_from(topic)),
            };
            let Some(table) = table else { continue };
            match place_of(stores, name.as_str(), &table, topic, state).await? {
                Place::At(read) if state.held.iter().all(|(partition, held)| held.start <= read[partition]) => {
                    tables.insert(name.to_string(), read);
                }
                Place::Rewound(offsets) => _ = rewinds.insert(name.to_string(), offsets),
                Place::At(_) | Place::Lost => {}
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
        Ok(Self { tables, rewinds, start })
    }
}

async fn place_of(
    stores: &Stores,
    name: &str,
    table: &FlowTable,
    topic: Topic,
    state: &TopicState,
) -> StoreResult<Place> {
    let lineage = table.offsets().lineage(&state.incarnation);
    if table.offsets().last_read_another(&lineage) {
        return carried_place(stores, name, state).await;
    }
    let read = table.offsets().checkpoints(&lineage, state.held.keys().copied());
    let truncations = stores.log.truncations(topic, &state.incarnation, &read).await?;
    Ok(if truncations.is_empty() { Place::At(offsets_of(&read)) } else { Place::Rewound(truncations) })
}
