//! Trims the log of what every consumer has stored: `pastes` at once, and the other topics after their retention.

use std::time::Duration;

use spillway_analytics::LakeResult;
use spillway_domain::StoreResult;
use spillway_domain::log::{Backlog, Offsets, Topic, TopicState};
use spillway_domain::time::{self, Period};

use crate::Pipeline;
use crate::flows::Catalog;
use crate::lease::Lease;
use crate::progress::Reader;

const TURN_TERM: Duration = Duration::from_secs(10);

/// A topic that fails keeps no other from its turn.
pub async fn trim_log(pipeline: &Pipeline) -> LakeResult<()> {
    let mut outcome = Ok(());
    for topic in Topic::ALL {
        let state = pipeline.stores.log.describe(topic).await?;
        if state.held.values().any(|held| !held.is_empty()) {
            let trimmed = holding_start(pipeline, topic, trim_topic(pipeline, topic, &state)).await?;
            outcome = outcome.and(trimmed.unwrap_or(Ok(())));
        }
    }
    outcome
}

/// Trims and replays of a topic take turns. `None` if a replay keeps the turn.
pub async fn holding_start<T>(
    pipeline: &Pipeline,
    topic: Topic,
    work: impl Future<Output = T>,
) -> StoreResult<Option<T>> {
    match Lease::await_turn(&pipeline.stores.index, &format!("start-of-{topic}"), TURN_TERM).await? {
        Some(lease) => lease.during(work).await.map(Some),
        None => Ok(None),
    }
}

async fn trim_topic(pipeline: &Pipeline, topic: Topic, state: &TopicState) -> LakeResult<()> {
    let log = &pipeline.stores.log;
    // Paused and failed flows count too: they lose nothing while they wait.
    let mut readers = Reader::all(&Catalog::load(&pipeline.stores).await?);
    readers.retain(|reader| reader.topic == topic);
    let mut cut: Offsets = state.held.iter().map(|(&partition, held)| (partition, held.end)).collect();
    for built_in in readers.iter().filter(|reader| reader.users_flow().is_none()) {
        lower(&mut cut, &built_in.stored(pipeline, state).await?);
    }
    if topic != Topic::Pastes {
        cut = expired(pipeline, topic, state, cut).await?;
    }
    let mut too_far_behind = Vec::new();
    let expired = cut.clone();
    for (reader, name) in readers.iter().filter_map(|reader| Some((reader, reader.users_flow()?))) {
        let stored = reader.stored(pipeline, state).await?;
        let is_in_the_way =
            stored.iter().any(|(partition, &at)| at.max(state.held[partition].start) < expired[partition]);
        if is_in_the_way
            && Backlog::new(topic, state, &stored).exceeds(pipeline.settings.log.max_unread, &**log).await?
        {
            too_far_behind.push((name, stored));
        } else {
            lower(&mut cut, &stored);
        }
    }
    for (name, stored) in too_far_behind {
        if stored.iter().any(|(partition, &offset)| offset < cut[partition]) {
            pipeline.fail_and_skip(name, state, &cut).await?;
        }
    }
    log.describe_same(topic, &state.incarnation).await?;
    Ok(log.trim(topic, &cut).await?)
}

/// Where the records below `limit` that are past the topic's retention end.
async fn expired(pipeline: &Pipeline, topic: Topic, state: &TopicState, mut limit: Offsets) -> StoreResult<Offsets> {
    let log = &pipeline.stores.log;
    let own = log.own_retention(topic).await?.unwrap_or_default();
    let time = pipeline.settings.log.retention.max(Period(own)).before(time::now());
    for (&partition, end) in &mut limit {
        *end = log.end_of_older(topic, partition, state.held[&partition].start..*end, time).await?;
    }
    Ok(limit)
}

fn lower(offsets: &mut Offsets, limits: &Offsets) {
    offsets.iter_mut().for_each(|(partition, offset)| *offset = limits[partition].min(*offset));
}
