//! Makes gone mean gone: trims the log, and erases the object and row of each paste that is removed or expired.
//! Every step is safe to repeat, so any number of workers may sweep at once.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use spillway_analytics::LakeResult;
use spillway_domain::failpoint::Failpoint;
use spillway_domain::index::{Erasure, Standing};
use spillway_domain::log::{Offsets, Topic, TopicState};
use spillway_domain::paste::Paste;
use spillway_domain::{StoreError, StoreResult, Stores, time};

use crate::Pipeline;
use crate::consumer::check_incarnation;
use crate::flows::Catalog;
use crate::lease::Lease;
use crate::progress::Reader;

pub const NAME: &str = "sweeper";

const LONGEST_REST: Duration = Duration::from_secs(60);
const TURN_TERM: Duration = Duration::from_secs(10);
const PAGE: usize = 1000;
const ERASURES_AT_ONCE: usize = 16;
/// Counting what is overdue stops here, so that it stays quick when much is.
const MAX_OVERDUE_COUNTED: usize = 10_000;

pub async fn run(pipeline: Pipeline) {
    // Several passes fit in `erase_within`, so one that fails makes nothing overdue.
    let rest = (pipeline.settings.pastes.erase_within.0 / 4).min(LONGEST_REST);
    loop {
        if let Err(error) = sweep(&pipeline).await {
            tracing::warn!("the sweeper will try again: {error}");
        }
        tokio::time::sleep(rest.mul_f64(rand::random_range(0.5..=1.0))).await;
    }
}

/// One pass, which returns how many gone pastes the log still holds. A step that fails keeps no other from its turn.
pub async fn sweep(pipeline: &Pipeline) -> LakeResult<usize> {
    let stores = &pipeline.stores;
    let trimmed = trim_log(pipeline).await;
    Failpoint::EraseTrimmed.reach();
    let still_logged = erase_due(pipeline).await;
    let reclaimed = [stores.log.reclaim().await, stores.index.reclaim().await, stores.blobs.reclaim().await];
    trimmed?;
    reclaimed.into_iter().collect::<StoreResult<()>>()?;
    Ok(still_logged?)
}

/// Entries that have stood in the queue for longer than `erase_within`.
pub async fn count_overdue(pipeline: &Pipeline) -> StoreResult<usize> {
    let due_by = pipeline.settings.pastes.erase_within.before(time::now());
    Ok(pipeline.stores.index.due_erasures(due_by, None, MAX_OVERDUE_COUNTED).await?.len())
}

async fn trim_log(pipeline: &Pipeline) -> LakeResult<()> {
    for topic in Topic::ALL {
        let state = pipeline.stores.log.describe(topic).await?;
        if state.held.values().any(|held| !held.is_empty()) {
            holding_start(pipeline, topic, trim_topic(pipeline, topic, &state)).await?;
        }
    }
    Ok(())
}

async fn trim_topic(pipeline: &Pipeline, topic: Topic, state: &TopicState) -> LakeResult<()> {
    let log = &pipeline.stores.log;
    // Paused and failed flows count too: they lose nothing while they wait.
    let mut unread: Offsets = state.held.iter().map(|(&partition, held)| (partition, held.end)).collect();
    for reader in Reader::all(&Catalog::load(&pipeline.stores).await?).iter().filter(|reader| reader.topic == topic) {
        let stored = reader.stored(pipeline, state).await?;
        unread.iter_mut().for_each(|(partition, offset)| *offset = stored[partition].min(*offset));
    }
    check_incarnation(log.as_ref(), topic, &state.incarnation).await?;
    Ok(match topic {
        Topic::Pastes => log.trim(topic, &unread).await,
        _ => log.expire(topic, pipeline.settings.log.retention.before(time::now()), &unread).await,
    }?)
}

/// Trims and replays of a topic take turns. Until a replay's commit, its table says that it has read the records
/// whose rows it is deleting, and a trim would take them.
pub async fn holding_start(
    pipeline: &Pipeline,
    topic: Topic,
    work: impl Future<Output = LakeResult<()>>,
) -> LakeResult<()> {
    let lease = Lease::await_turn(&pipeline.stores.index, &format!("start-of-{topic}"), TURN_TERM).await?;
    let busy = || StoreError::unavailable("the log", format!("a replay or a trim of `{topic}` is under way"));
    lease.ok_or_else(busy)?.during(work).await?
}

async fn erase_due(pipeline: &Pipeline) -> StoreResult<usize> {
    let stores = &pipeline.stores;
    let now = time::now();
    let topic = stores.log.describe(Topic::Pastes).await;
    let pass = Pass { stores, now, abandoned_before: pipeline.settings.pastes.erase_within.before(now), topic };
    let (mut after, mut still_logged) = (None, 0);
    loop {
        let page = stores.index.due_erasures(now, after, PAGE).await?;
        let mut outcomes =
            stream::iter(page.clone()).map(|entry| pass.settle(entry)).buffer_unordered(ERASURES_AT_ONCE);
        // The first failure ends the pass: in an outage, each further entry would wait out a timeout of its own.
        while let Some(outcome) = outcomes.next().await {
            still_logged += usize::from(outcome? == Outcome::StillLogged);
        }
        if page.len() < PAGE {
            return pass.topic.clone().map(|_| still_logged);
        }
        after = page.last().copied();
    }
}

struct Pass<'a> {
    stores: &'a Stores,
    now: Timestamp,
    /// An entry this old whose paste is alive was left by a removal that crashed.
    abandoned_before: Timestamp,
    topic: StoreResult<TopicState>,
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Alive,
    StillLogged,
    Erased,
}

impl Pass<'_> {
    async fn settle(&self, entry: Erasure) -> StoreResult<Outcome> {
        let Stores { index, blobs, .. } = self.stores;
        if let Standing::Stored(row) = index.find(entry.key).await?
            && !row.paste.is_expired(self.now)
        {
            // An entry goes in before its removal, which may be about to follow.
            if entry.due < self.abandoned_before {
                index.finish_erasure(entry).await?;
            }
            return Ok(Outcome::Alive);
        }
        blobs.erase(entry.key).await?;
        Failpoint::EraseObject.reach();
        index.erase(entry.key).await?;
        Failpoint::EraseRow.reach();
        if self.is_in_log(entry).await? {
            return Ok(Outcome::StillLogged);
        }
        index.finish_erasure(entry).await?;
        Ok(Outcome::Erased)
    }

    async fn is_in_log(&self, entry: Erasure) -> StoreResult<bool> {
        // While the log is down every entry stays queued, and objects and rows are erased all the same.
        let Ok(topic) = &self.topic else { return Ok(true) };
        if topic.held.get(&entry.position.partition).is_none_or(|held| entry.position.offset < held.start) {
            return Ok(false);
        }
        // If the topic was made again, the place holds another paste or none.
        let record = self.stores.log.fetch(Topic::Pastes, entry.position).await?;
        Ok(record.is_some_and(|record| Paste::decode(&record.payload).is_ok_and(|(paste, _)| paste.key == entry.key)))
    }
}
