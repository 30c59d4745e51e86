//! Works through the queue of erasures: the object and the row of each paste that is removed or expired.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use spillway_domain::failpoint::Failpoint;
use spillway_domain::index::{Erasure, Standing};
use spillway_domain::key::PasteKey;
use spillway_domain::log::{Topic, TopicState};
use spillway_domain::outbox::PendingEvent;
use spillway_domain::paste::Paste;
use spillway_domain::{StoreResult, Stores, time};

use crate::Pipeline;

const PAGE: usize = 1000;
const ERASURES_AT_ONCE: usize = 16;
/// Counting what is overdue stops here, so that it stays quick when much is.
const MAX_OVERDUE_COUNTED: usize = 10_000;
const MAX_EVENTS_A_PASS: usize = 2000;

/// The entries that a pass could not finish, though their objects and rows are erased.
#[derive(Default)]
pub struct Leftovers {
    /// How many of their pastes the log still holds.
    pub still_logged: usize,
    /// Those whose `delete` event is in the outbox.
    pub with_events: Vec<Erasure>,
}

/// Entries that have stood in the queue for longer than `erase_within`.
pub async fn count_overdue(pipeline: &Pipeline) -> StoreResult<usize> {
    let due_by = pipeline.settings.pastes.erase_within.before(time::now());
    Ok(pipeline.stores.index.due_erasures(due_by, None, MAX_OVERDUE_COUNTED).await?.len())
}

pub async fn erase_due(pipeline: &Pipeline) -> StoreResult<Leftovers> {
    let stores = &pipeline.stores;
    let now = time::now();
    let topic = stores.log.describe(Topic::Pastes).await;
    let pass = Pass { stores, now, abandoned_before: pipeline.settings.pastes.erase_within.before(now), topic };
    let (mut after, mut leftovers) = (None, Leftovers::default());
    loop {
        let page = stores.index.due_erasures(now, after, PAGE).await?;
        let mut outcomes =
            stream::iter(page.clone()).map(|entry| pass.settle(entry)).buffer_unordered(ERASURES_AT_ONCE);
        // The first failure ends the pass: in an outage, each further entry would wait out a timeout of its own.
        while let Some(outcome) = outcomes.next().await {
            let Outcome { is_still_logged, with_event } = outcome?;
            leftovers.still_logged += usize::from(is_still_logged);
            leftovers.with_events.extend(with_event.filter(|_| leftovers.with_events.len() < MAX_EVENTS_A_PASS));
        }
        if page.len() < PAGE {
            return pass.topic.clone().map(|_| leftovers);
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

#[derive(Default)]
struct Outcome {
    is_still_logged: bool,
    with_event: Option<Erasure>,
}

impl Pass<'_> {
    async fn settle(&self, entry: Erasure) -> StoreResult<Outcome> {
        let index = &self.stores.index;
        if let Standing::Stored(row) = index.find(entry.key).await?
            && !row.paste.is_expired(self.now)
        {
            // An entry goes in before its removal, which may be about to follow.
            if entry.due < self.abandoned_before {
                if let Some(event) = PendingEvent::find(&**index, entry).await? {
                    event.discard(&**index).await?;
                }
                index.finish_erasure(entry).await?;
            }
            return Ok(Outcome::default());
        }
        erase(self.stores, entry.key).await?;
        let is_still_logged = self.is_in_log(entry).await?;
        let with_event = PendingEvent::find(&**index, entry).await?.map(|_| entry);
        if !is_still_logged && with_event.is_none() {
            index.finish_erasure(entry).await?;
        }
        Ok(Outcome { is_still_logged, with_event })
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

pub async fn erase(stores: &Stores, key: PasteKey) -> StoreResult<()> {
    stores.blobs.erase(key).await?;
    Failpoint::EraseObject.reach();
    stores.index.erase(key).await?;
    Failpoint::EraseRow.reach();
    Ok(())
}
