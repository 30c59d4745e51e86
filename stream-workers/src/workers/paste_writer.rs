//! Moves each paste from the log to a pack, such as in S3, and writes its row if the upload crashed first.
//! Every step is safe to repeat, so the offsets are simply committed afterwards.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt, stream};
use spillway_domain::files::Manifest;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::lifecycle::{self, Unstored, into_packs, revisions, store_pack};
use spillway_domain::paste::{Paste, PasteId, Permutation};
use spillway_domain::privacy::forgetting::has_erased_owner;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::{Batch, Checkpoints, PASTE_WRITER_GROUP, Position, Record, Topic, TopicState};
use spillway_domain::{StoreError, StoreResult, Stores, time};
use spillway_schemas::DecodeError;
use tokio::sync::{Mutex, watch};

use super::flow::Instructions;
use crate::consumer::{Assignment, AttemptError, AttemptResult, Handler, HandlerInput, Queue, Size};

pub const NAME: &str = PASTE_WRITER_GROUP;

/// The records in flight at once, beside those in the queue.
const BATCH: Size = Size { bytes: 16 << 20, records: 4096 };
/// How long a paste waits for others to share its pack while `spillway maintain` is waiting.
const EARLY_LINGER: Duration = Duration::from_millis(20);

/// The blobs' mark of serial numbers may be this far behind, which is far less than a restore jumps.
const MARK_EVERY: PasteId = 1_000_000;

#[derive(Clone)]
pub struct PasteWriter {
    pub(crate) stores: Stores,
    pub(crate) settings: Arc<Settings>,
    pub(crate) instructions: watch::Receiver<Instructions>,
}

/// The first offset in each partition that is not known to be stored. Storing a paste twice is harmless, so the log's
/// start is used whenever the group's offset cannot be checked against the log.
pub async fn resume_points(stores: &Stores, topic: &TopicState) -> StoreResult<Checkpoints> {
    let mut committed = stores.log.committed(Topic::Pastes, NAME).await?;
    let truncations = stores.log.truncations(Topic::Pastes, &topic.incarnation, &committed).await?;
    committed.retain(|partition, it| it.last_record_at.is_some() && !truncations.contains_key(partition));
    // Only what this writer has finished is ever trimmed, so an offset below the start is a rewind, not a gap.
    let resume = |(&partition, held): (_, &std::ops::Range<_>)| {
        let checkpoint = committed.remove(&partition).filter(|it| it.offset >= held.start);
        (partition, checkpoint.unwrap_or(held.start.into()))
    };
    Ok(topic.held.iter().map(resume).collect())
}

struct Progress {
    committed: Checkpoints,
    /// The records of the current batch that are not stored yet.
    unfinished: BTreeSet<Position>,
    /// The blobs' serial mark is known to be at least this id.
    marked: PasteId,
}

impl Handler for PasteWriter {
    async fn work(&self, assignment: Assignment) -> AttemptResult {
        let mut start = resume_points(&self.stores, &assignment.topic).await?;
        start.retain(|partition, _| assignment.partitions.contains(partition));
        let settings = &self.settings.writer;
        let limit = Size { bytes: settings.queue_bytes.as_u64() as usize, records: settings.queue_records.get() };
        let input = assignment.start(start.clone(), limit);
        let mut progress = Progress { committed: start, marked: 0, unfinished: BTreeSet::new() };
        while let Some(batch) = self.next_batch(&input.queue).await {
            self.store_batch(batch, &input, &mut progress).await?;
        }
        Ok(())
    }
}

impl PasteWriter {
    async fn next_batch(&self, queue: &Queue) -> Option<Batch> {
        let mut instructions = self.instructions.clone();
        tokio::select! {
            batch = queue.take(BATCH, self.settings.pack_every()) => batch,
            true = instructions.wait_for(|it| it.commit_early).map(|seen| seen.is_ok()) => queue.take(BATCH, EARLY_LINGER).await,
        }
    }

    /// Commits the finished records even after an error, or a store that is slow now and then would let no batch pass.
    async fn store_batch(&self, mut batch: Batch, input: &HandlerInput, progress: &mut Progress) -> AttemptResult {
        progress.unfinished = batch.records.iter().map(|record| record.position).collect();
        let outcome = self.store_each(&mut batch.records, progress).await;
        Failpoint::PersistFinished.reach();
        if outcome.is_ok() || progress.unfinished.len() < batch.records.len() {
            // Backwards, so that each partition ends at its first unfinished record.
            batch.reached.extend(progress.unfinished.iter().rev().map(|it| (it.partition, it.offset)));
            progress.committed.extend(batch.checkpoints(&progress.committed));
            input.commit_to_log(progress.committed.clone());
        }
        outcome
    }

    /// Takes the records' payloads.
    async fn store_each(&self, records: &mut [Record], progress: &mut Progress) -> AttemptResult {
        let (mut pastes, mut outcome) = (Vec::new(), Ok(()));
        for record in records {
            let (position, payload) = (record.position, std::mem::take(&mut record.payload));
            let place = || format!("offset {} of partition {} of `pastes`", position.offset, position.partition);
            match Paste::decode(&payload) {
                Ok((paste, body)) => pastes.push(Unstored { row: PasteRow::new(paste, position), body }),
                Err(cause @ DecodeError::UnknownSchema(_)) => {
                    outcome =
                        Err(AttemptError::Failure(format!("{} has an {cause}: upgrade Spillway", place()).into()));
                    break;
                }
                // No node wrote this record. The flow `pastes` notes it in `rejected`.
                Err(cause) => {
                    tracing::warn!("passing over {}: {cause}", place());
                    progress.unfinished.remove(&position);
                }
            }
        }
        if let Some(Unstored { row, .. }) = pastes.iter().max_by_key(|it| it.row.paste.id) {
            raise_mark(&self.stores, &row.paste, &mut progress.marked).await?;
        }
        let (mut wanted, at_once) = (Vec::new(), self.settings.writer.concurrency.get());
        // A paste's edits take turns, oldest first: after a restore the head takes no number below its highest.
        pastes.sort_by_key(|it| it.row.paste.revision());
        let turns: HashMap<_, _> =
            pastes.iter().filter_map(|it| Some((it.row.paste.revision_of?.paste, Mutex::new(())))).collect();
        let prepared = stream::iter(pastes).map(|it| async {
            let _turn = OptionFuture::from(turns.get(&it.row.paste.whole_key()).map(Mutex::lock)).await;
            (prepare(&self.stores, &it).await, it)
        });
        let mut prepared = prepared.buffered(at_once);
        while let Some((is_wanted, unstored)) = prepared.next().await {
            match is_wanted {
                Ok(true) => wanted.push(unstored),
                Ok(false) => _ = progress.unfinished.remove(&unstored.row.position),
                // The pastes before this one are stored all the same.
                Err(error) => {
                    outcome = Err(error.into());
                    break;
                }
            }
        }
        drop(prepared);
        for pack in into_packs(wanted) {
            store_pack(&self.stores, &pack, at_once).await?;
            pack.iter().for_each(|it| _ = progress.unfinished.remove(&it.row.position));
        }
        outcome
    }
}

async fn raise_mark(stores: &Stores, newest: &Paste, marked: &mut PasteId) -> StoreResult<()> {
    // A client that produces straight to the topic can forge any id, and must not be able to use up the keys.
    if newest.id >= *marked + MARK_EVERY && Permutation::new(&stores.install).id(newest.key) == newest.id {
        if stores.blobs.serial_mark().await? < newest.id {
            stores.blobs.set_serial_mark(newest.id).await?;
        }
        *marked = newest.id;
    }
    Ok(())
}

/// Makes sure that a paste has its row, that its expiry has an entry, and that an edit is settled. Says whether the
/// paste is to go into a pack.
async fn prepare(stores: &Stores, Unstored { row, body }: &Unstored) -> StoreResult<bool> {
    let PasteRow { paste, .. } = row;
    if let Some(due) = paste.expires_at {
        // Queued even if the paste has expired already: the upload wrote a row, which must be erased.
        stores.index.queue_erasure(row.erasure(due)).await?;
    }
    if paste.is_expired(time::now()) {
        return Ok(false);
    }
    let is_wanted = match stores.index.find(paste.key).await? {
        PasteState::Removed => return Ok(true),
        PasteState::Unknown => {
            stores.index.insert(row).await?;
            // The upload crashed before it wrote the row, so erasing the owner may have missed this paste.
            // And a backup has no files that its index does not know.
            if has_erased_owner(stores, paste).await? || lacks_files(stores, paste, body).await? {
                return lifecycle::remove(&*stores.index, row).await.map(|_| true);
            }
            true
        }
        PasteState::Stored(known) if !known.has_body() => known.paste.created_at == paste.created_at,
        PasteState::Stored(known) if known.paste.checksum != paste.checksum => return Err(two_pastes(paste.id)),
        // The sweeper finds packs by the row's `created_at`, so only the row's own record may go into one.
        PasteState::Stored(known) if known.paste.created_at != paste.created_at => false,
        PasteState::Stored(known) => {
            known.place.is_none() || !matches!(bodies::read(&*stores.blobs, &known).await?, Body::Sound(_))
        }
    };
    if let Some(revision) = paste.revision_of {
        revisions::settle(&*stores.index, row, revision).await?;
    }
    Failpoint::PersistIndexed.reach();
    Ok(is_wanted)
}

async fn lacks_files(stores: &Stores, paste: &Paste, body: &Bytes) -> StoreResult<bool> {
    // A manifest that no node wrote must not stop the writer.
    let is_readable = Manifest::decode(paste, body).is_ok();
    Ok(is_readable
        && matches!(bodies::faulty_file(&*stores.blobs, paste, body).await?, Some((_, Body::Missing | Body::Erased))))
}

fn two_pastes(id: PasteId) -> StoreError {
    StoreError::refused(format!(
        "two pastes have the id {id}, and the index has the other: save both, then remove it with \
         `DELETE /api/v1/admin/pastes/{id}`"
    ))
}
