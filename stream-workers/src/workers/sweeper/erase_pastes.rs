//! Works through the queue of erasures: the body and the row of each paste or revision that is gone.

use std::collections::HashSet;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_domain::lifecycle::outbox::PendingEvent;
use spillway_domain::lifecycle::{Eraser, Gone, revisions};
use spillway_domain::paste::Paste;
use spillway_domain::stores::index::{Erasure, PasteState};
use spillway_domain::stores::log::{Topic, TopicState};
use spillway_domain::time::{self, Period};
use spillway_domain::{StoreError, StoreResult, Stores};

const PAGE: usize = 1000;
const ERASURES_AT_ONCE: usize = 16;
/// The count of overdue erasures stops here, so that counting stays quick when many are overdue.
const MAX_OVERDUE_COUNTED: usize = 10_000;
const MAX_EVENTS_A_PASS: usize = 2000;
/// This many outages in a row end a pass, since each further entry would wait out a timeout of its own.
const MAX_OUTAGES_IN_A_ROW: usize = ERASURES_AT_ONCE;
const MAX_REMEMBERED: usize = 1_000_000;

/// The state that one erasure pass leaves to this process's next pass.
#[derive(Default)]
pub struct EraseProgress {
    /// Where the last pass gave up. The next pass starts there, so that no run of bad entries blocks later entries.
    gave_up_at: Mutex<Option<Erasure>>,
    /// Entries that are erased, and only wait for the log to be trimmed.
    erased: Mutex<HashSet<Erasure>>,
}

/// A pass's failures, and the entries that it could not finish, though their bodies and rows are erased.
#[derive(Default)]
pub struct Tally {
    /// How many erased pastes the log still holds.
    pub still_logged: usize,
    /// The entries whose `delete` event is in the outbox.
    pub with_events: Vec<Erasure>,
    first_failure: Option<StoreError>,
}

impl Tally {
    fn add(&mut self, Outcome { is_still_logged, with_event }: Outcome) {
        self.still_logged += usize::from(is_still_logged);
        self.with_events.extend(with_event.filter(|_| self.with_events.len() < MAX_EVENTS_A_PASS));
    }
}

/// Counts the queued erasures that were due by `due_by`.
pub async fn count_overdue(stores: &Stores, due_by: Timestamp) -> StoreResult<usize> {
    Ok(stores.index.due_erasures(due_by, None, MAX_OVERDUE_COUNTED).await?.len())
}

/// An entry that fails does not stop the other entries.
pub async fn erase_due(stores: &Stores, progress: &EraseProgress, limit: Period, tally: &mut Tally) -> StoreResult<()> {
    let now = time::now();
    let topic = stores.log.describe(Topic::Pastes).await;
    let abandoned_before = limit.before(now);
    let (known, start) = (std::mem::take(&mut *progress.erased.lock()), progress.gave_up_at.lock().take());
    let pass = Pass { stores, progress, known, now, abandoned_before, topic };

    pass.sweep(start, None, tally).await?;
    if start.is_some() {
        pass.sweep(None, start, tally).await?;
    }
    tally.first_failure.take().map_or(pass.topic.map(drop), Err)
}

struct Pass<'a> {
    stores: &'a Stores,
    progress: &'a EraseProgress,
    /// The entries that the last pass left in `progress.erased`.
    known: HashSet<Erasure>,
    now: Timestamp,
    /// An entry this old whose paste is alive was left by a removal that crashed.
    abandoned_before: Timestamp,
    topic: StoreResult<TopicState>,
}

struct Outcome {
    is_still_logged: bool,
    with_event: Option<Erasure>,
}

impl Pass<'_> {
    async fn sweep(&self, mut after: Option<Erasure>, last: Option<Erasure>, tally: &mut Tally) -> StoreResult<()> {
        loop {
            let mut page = self.stores.index.due_erasures(self.now, after, PAGE).await?;
            page.retain(|entry| last.is_none_or(|last| *entry <= last));
            after = page.get(PAGE - 1).copied();
            let (waiting, new): (Vec<_>, _) =
                page.into_iter().partition(|it| self.known.contains(it) && self.may_be_in_log(*it));
            waiting.into_iter().for_each(|entry| tally.add(self.remember(entry)));

            let edits = self.erase_together(new, tally).await?;
            self.erase_together(edits, tally).await?;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// All of the pastes are judged before any is erased, so that those which share a pack share its rewrite. Returns
    /// the entries that were queued for their edits.
    async fn erase_together(&self, entries: Vec<Erasure>, tally: &mut Tally) -> StoreResult<Vec<Erasure>> {
        let steps = entries.into_iter().map(|entry| (entry, self.mark_if_gone(entry).boxed())).collect();
        let (verdicts, judged) = self.run_steps(steps, tally).await;
        let (entries, gone): (Vec<_>, Vec<_>) =
            verdicts.into_iter().filter_map(|(entry, gone)| Some((entry, gone?))).unzip();

        let eraser = Eraser::new(self.stores, &gone);
        let erase = |(entry, paste)| (entry, eraser.erase(paste).and_then(move |()| self.finish(entry)).boxed());
        let (outcomes, erased) = self.run_steps(entries.into_iter().zip(&gone).map(erase).collect(), tally).await;
        outcomes.into_iter().for_each(|(_, outcome)| tally.add(outcome));
        judged.and(erased)?;
        Ok(gone.iter().flat_map(|paste| &paste.edits).copied().collect())
    }

    /// Returns the results of the steps that succeeded, and an error if the pass is to end.
    async fn run_steps<T: Send>(
        &self,
        steps: Vec<(Erasure, BoxFuture<'_, StoreResult<T>>)>,
        tally: &mut Tally,
    ) -> (Vec<(Erasure, T)>, StoreResult<()>) {
        let (entries, steps): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        let mut outcomes = stream::iter(steps).buffered(ERASURES_AT_ONCE).zip(stream::iter(entries)).boxed();
        let (mut results, mut outages_in_a_row) = (Vec::new(), 0);
        while let Some((outcome, entry)) = outcomes.next().await {
            outages_in_a_row =
                if matches!(outcome, Err(StoreError::Unavailable { .. })) { outages_in_a_row + 1 } else { 0 };
            match outcome {
                Ok(value) => results.push((entry, value)),
                Err(error) if outages_in_a_row == MAX_OUTAGES_IN_A_ROW => {
                    *self.progress.gave_up_at.lock() = Some(entry);
                    return (results, Err(error));
                }
                Err(error) => _ = tally.first_failure.get_or_insert(error),
            }
        }
        (results, Ok(()))
    }

    async fn mark_if_gone(&self, entry: Erasure) -> StoreResult<Option<Gone>> {
        let index = &*self.stores.index;
        let state = index.find(entry.key).await?;
        let row = match &state {
            PasteState::Stored(row)
                if !row.paste.is_expired(self.now) && !revisions::is_dropped(index, row).await? =>
            {
                row
            }
            _ => return Gone::mark(index, entry.key, &state, entry.orphan_created_at).await.map(Some),
        };
        if let gone @ Some(_) = Gone::first_revision(row).filter(|_| entry.is_first_revision) {
            return Ok(gone);
        }
        // An erasure is queued before its paste is removed, so the removal may be about to follow.
        if entry.due < self.abandoned_before {
            if let Some(event) = PendingEvent::find(index, entry).await? {
                event.discard(index).await?;
            }
            index.finish_erasure(entry).await?;
        }
        Ok(None)
    }

    /// Takes an erased paste's entry off the queue, unless the log or the outbox still needs it.
    async fn finish(&self, entry: Erasure) -> StoreResult<Outcome> {
        let index = &*self.stores.index;
        let is_still_logged = self.is_in_log(entry).await?;
        let with_event = PendingEvent::find(index, entry).await?.map(|_| entry);
        match (is_still_logged, with_event) {
            (true, None) => return Ok(self.remember(entry)),
            (false, None) => index.finish_erasure(entry).await?,
            _ => {}
        }
        Ok(Outcome { is_still_logged, with_event })
    }

    fn remember(&self, entry: Erasure) -> Outcome {
        let mut erased = self.progress.erased.lock();
        if erased.len() < MAX_REMEMBERED {
            erased.insert(entry);
        }
        Outcome { is_still_logged: true, with_event: None }
    }

    /// While the log is down every entry stays queued, and bodies and rows are erased all the same.
    fn may_be_in_log(&self, Erasure { position, .. }: Erasure) -> bool {
        let holds = |topic: &TopicState| {
            topic.held.get(&position.partition).is_some_and(|held| held.contains(&position.offset))
        };
        self.topic.as_ref().map_or(true, holds)
    }

    async fn is_in_log(&self, entry: Erasure) -> StoreResult<bool> {
        let Ok(topic) = &self.topic else { return Ok(true) };
        if topic.held.get(&entry.position.partition).is_none_or(|held| entry.position.offset < held.start) {
            return Ok(false);
        }
        // If the topic was created again, this position holds another paste or none.
        let record = self.stores.log.fetch(Topic::Pastes, entry.position).await?;
        Ok(record.is_some_and(|record| Paste::decode(&record.payload).is_ok_and(|(paste, _)| paste.key == entry.key)))
    }
}
