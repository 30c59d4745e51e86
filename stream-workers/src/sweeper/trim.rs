//! Trims the log of what every consumer has stored: `pastes` at once, and the other topics after their retention.

use std::time::Duration;

use spillway_analytics::LakeResult;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Backlog, Offsets, Topic, TopicState};
use spillway_domain::time::{self, Period};

use crate::Pipeline;
use crate::deduplication::trimming::leave_windows;
use crate::flows::{Catalog, State};
use crate::lease::Lease;
use crate::progress::{Reader, oldest_unstored};

const TURN_TERM: Duration = Duration::from_secs(10);
/// How long a flow that was just applied or resumed has to get ahead of the retention.
const TO_GET_GOING: Period = Period::seconds(60 * 60);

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
    let (log, catalog) = (&pipeline.stores.log, Catalog::load(&pipeline.stores).await?);
    // Paused and failed flows count too: they lose nothing while they wait.
    let readers: Vec<Reader> = Reader::all(&catalog).into_iter().filter(|reader| reader.topic == topic).collect();
    let mut cut: Offsets = state.held.iter().map(|(&partition, held)| (partition, held.end)).collect();
    for built_in in readers.iter().filter(|reader| reader.users_flow().is_none()) {
        lower(&mut cut, &built_in.stored(pipeline, state).await?);
    }
    if topic != Topic::Pastes {
        let retention =
            pipeline.settings.log.retention.max(Period(log.own_retention(topic).await?.unwrap_or_default()));
        for (&partition, end) in &mut cut {
            *end = log
                .end_of_older(topic, partition, state.held[&partition].start..*end, retention.before(time::now()))
                .await?;
        }
        let mut too_far_behind = Vec::new();
        for (reader, name) in readers.iter().filter_map(|reader| Some((reader, reader.users_flow()?))) {
            let stored = reader.stored(pipeline, state).await?;
            let is_starting =
                reader.state == State::Running && catalog.changed_at(name) > Some(TO_GET_GOING.before(time::now()));
            if !is_starting && is_too_far_behind(pipeline, topic, state, &stored, retention).await? {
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
        cut = leave_windows(&pipeline.stores, topic, state, &cut, retention).await?;
    }
    log.describe_same(topic, &state.incarnation).await?;
    Ok(log.trim(topic, &cut).await?)
}

/// Its oldest record must be well past the retention, so that a flow which stays failed loses a range now and then, and
/// not one at every sweep.
async fn is_too_far_behind(
    pipeline: &Pipeline,
    topic: Topic,
    state: &TopicState,
    stored: &Offsets,
    Period(retention): Period,
) -> StoreResult<bool> {
    let (log, long_ago) = (&*pipeline.stores.log, Period(retention + retention / 8).before(time::now()));
    Ok(oldest_unstored(log, topic, state, stored).await?.is_some_and(|oldest| oldest < long_ago)
        && Backlog::new(topic, state, stored).exceeds(pipeline.settings.log.max_unread, log).await?)
}

fn lower(offsets: &mut Offsets, limits: &Offsets) {
    offsets.iter_mut().for_each(|(partition, offset)| *offset = limits[partition].min(*offset));
}
