//! Moves each paste from the log to its object, and writes its row if the upload crashed before doing so.
//! Every step is safe to repeat, so the offsets are simply committed afterwards.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use spillway_domain::failpoint::Failpoint;
use spillway_domain::index::{Erasure, Standing};
use spillway_domain::log::{Batch, Position, Record, Topic};
use spillway_domain::paste::{Paste, PasteRow};
use spillway_domain::{StoreResult, Stores, time};
use spillway_schemas::DecodeError;

use crate::Pipeline;
use crate::consumer::{Assignment, Feed, Halt, Job, Size};

pub const NAME: &str = "paste-writer";

/// What is in flight at once, beside the queue.
const BATCH: Size = Size { bytes: 16 << 20, records: 512 };
const LINGER: Duration = Duration::from_millis(20);

pub struct PasteWriter(pub Pipeline);

impl Job for PasteWriter {
    fn name(&self) -> &str {
        NAME
    }

    fn group(&self) -> String {
        NAME.to_owned()
    }

    fn topic(&self) -> Topic {
        Topic::Pastes
    }

    async fn work(&self, assignment: Assignment) -> Result<(), Halt> {
        let committed = self.0.stores.log.committed(Topic::Pastes, NAME).await?;
        // Only what this writer has finished is ever trimmed, so an offset below the start is a rewind, not a gap.
        let resume = |&partition| {
            let start = assignment.topic.held.get(&partition).map_or(0, |held| held.start);
            (partition, committed.get(&partition).map_or(start, |&offset| start.max(offset)))
        };
        let offsets = assignment.partitions.iter().map(resume).collect();
        let settings = &self.0.settings.writer;
        let limit = Size { bytes: settings.queue_bytes.as_u64() as usize, records: settings.queue_records.get() };
        let feed = assignment.start(offsets, limit);
        while let Some(batch) = feed.queue.take(BATCH, LINGER).await {
            self.store_batch(batch, &feed).await?;
        }
        Ok(())
    }
}

impl PasteWriter {
    /// Commits as far as it got even if it fails, or a store that is slow now and then would let no batch through.
    async fn store_batch(&self, Batch { records, mut reached }: Batch, feed: &Feed) -> Result<(), Halt> {
        let mut unfinished: BTreeSet<Position> = records.iter().map(|record| record.position).collect();
        let whole = unfinished.len();
        let outcome = self.store_each(records, &mut unfinished).await;
        Failpoint::PersistFinished.reach();
        if outcome.is_ok() || unfinished.len() < whole {
            // Backwards, so that each partition ends at its first unfinished record.
            reached.extend(unfinished.iter().rev().map(|position| (position.partition, position.offset)));
            feed.commit_to_log(reached);
        }
        outcome
    }

    async fn store_each(&self, records: Vec<Record>, unfinished: &mut BTreeSet<Position>) -> Result<(), Halt> {
        let (mut pastes, mut outcome) = (Vec::new(), Ok(()));
        for Record { position, payload, .. } in records {
            let place = || format!("offset {} of partition {} of `pastes`", position.offset, position.partition);
            match Paste::decode(&payload) {
                Ok((paste, body)) => pastes.push((PasteRow { paste, position }, body)),
                Err(cause @ DecodeError::UnknownSchema(_)) => {
                    outcome = Err(Halt::Failure(format!("{} has an {cause}: upgrade Spillway", place())));
                    break;
                }
                // No node wrote this. The flow `pastes` notes it in `rejected`.
                Err(cause) => {
                    tracing::warn!("passing over {}: {cause}", place());
                    unfinished.remove(&position);
                }
            }
        }
        let mut stored = stream::iter(pastes)
            .map(|(row, body)| async move { store(&self.0.stores, &row, body).await.map(|()| row.position) })
            .buffer_unordered(self.0.settings.writer.concurrency.get());
        while let Some(position) = stored.next().await {
            unfinished.remove(&position?);
        }
        outcome
    }
}

async fn store(stores: &Stores, row: &PasteRow, body: Bytes) -> StoreResult<()> {
    let key = row.paste.key;
    if let Some(due) = row.paste.expires_at {
        // Even if it has expired already: the upload wrote a row, which must be erased.
        stores.index.queue_erasure(Erasure { due, key, position: row.position }).await?;
    }
    let standing = stores.index.find(key).await?;
    if standing == Standing::Removed || row.paste.is_expired(time::now()) {
        return Ok(());
    }
    // The paste may be erased from here on. Neither write below can undo that.
    Failpoint::PersistChecked.reach();
    stores.index.insert(row).await?;
    Failpoint::PersistIndexed.reach();
    stores.blobs.put_if_absent(key, body).await?;
    Failpoint::PersistStored.reach();
    Ok(())
}
