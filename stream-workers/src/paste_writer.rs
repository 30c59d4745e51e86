//! Moves each paste from the log to its object, and writes its row if the upload crashed before doing so.
//! Every step is safe to repeat, so the offsets are simply committed afterwards.

use std::time::Duration;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use spillway_domain::failpoint::Failpoint;
use spillway_domain::index::{Erasure, Standing};
use spillway_domain::log::{Batch, Offsets, Topic};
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
    async fn store_batch(&self, batch: Batch, feed: &Feed) -> Result<(), Halt> {
        let (mut pastes, mut passed, mut failure) = (Vec::new(), Offsets::new(), None);
        for record in batch.records {
            let position = record.position;
            let place = || format!("offset {} of partition {} of `pastes`", position.offset, position.partition);
            match Paste::decode(&record.payload) {
                Ok((paste, body)) => pastes.push(Ok((PasteRow { paste, position }, body))),
                Err(cause @ DecodeError::UnknownSchema(_)) => {
                    failure = Some(Halt::Failure(format!("{} has an {cause}: upgrade Spillway", place())));
                    break;
                }
                // No node wrote this. The flow `pastes` notes it in `rejected`.
                Err(cause) => tracing::warn!("passing over {}: {cause}", place()),
            }
            passed.insert(position.partition, position.offset + 1);
        }
        let concurrency = self.0.settings.writer.concurrency.get();
        stream::iter(pastes)
            .try_for_each_concurrent(concurrency, |(row, body)| store(&self.0.stores, row, body))
            .await?;
        Failpoint::PersistFinished.reach();
        feed.commit_to_log(if failure.is_some() { passed } else { batch.reached });
        failure.map_or(Ok(()), Err)
    }
}

async fn store(stores: &Stores, row: PasteRow, body: Bytes) -> StoreResult<()> {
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
    stores.index.insert(&row).await?;
    Failpoint::PersistIndexed.reach();
    stores.blobs.put_if_absent(key, body).await?;
    Failpoint::PersistStored.reach();
    Ok(())
}
