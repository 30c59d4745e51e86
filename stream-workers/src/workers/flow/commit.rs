//! Lands a flow's output: first the dead letters, then the rows and their offsets in one fenced, exactly-once commit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use spillway_analytics::dead_letters::DeadLetterWriter;
use spillway_analytics::sink::{FlowTable, LineageId, OffsetAdvance, StagedRows};
use spillway_analytics::transform::{Reject, TransformOutput};
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::Stores;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::runtime::incidents;
use spillway_domain::stores::log::{Batch, Checkpoints, Partition, Position, TopicState, offsets_of};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::carried::follow_if_carried;
use super::lineage::Lineage;
use crate::flow_catalog::{Catalog, Flow, Tuning};

/// What a batch of Arrow takes beside its values, roughly.
const BATCH_OVERHEAD_BYTES: usize = 4 << 10;
const OVERSIZE_RESULTS_AT_ONCE: usize = 2;
const ENCODERS_AT_ONCE: usize = 4;

/// A worker's few permits. A flow takes one for work that does not fit in the flow's share of memory.
pub struct Permits {
    pub oversize_results: Arc<Semaphore>,
    encoding: Semaphore,
}

impl Default for Permits {
    fn default() -> Self {
        let oversize_results = Arc::new(Semaphore::new(OVERSIZE_RESULTS_AT_ONCE));
        Self { oversize_results, encoding: Semaphore::new(ENCODERS_AT_ONCE) }
    }
}

pub struct Committer<'a> {
    stores: &'a Stores,
    lake: &'a Lake,
    flow: &'a Flow,
    tuning: Tuning,
    table: FlowTable,
    incarnation: String,
    lineage: LineageId,
    /// The table's checkpoints for our partitions, unless another writer has committed since.
    pub checkpoints: Checkpoints,
    pending: Option<Pending>,
}

struct Pending {
    since: Instant,
    rows: StagedRows,
    /// The batches that have yet to be encoded into `rows`.
    unencoded: Vec<RecordBatch>,
    rejects: Vec<Reject>,
    /// The size of `unencoded` and `rejects`.
    bytes: usize,
    oversize_turn: Option<Arc<OwnedSemaphorePermit>>,
    repeats: usize,
    reached: Checkpoints,
}

impl<'a> Committer<'a> {
    /// Finds where the table left off, and notes in `rejected` whatever the log has lost since.
    pub async fn resume(
        stores: &'a Stores,
        lake: &'a Lake,
        flow: &'a Flow,
        tuning: Tuning,
        mut table: FlowTable,
        topic: &TopicState,
        partitions: &[Partition],
    ) -> LakeResult<Self> {
        follow_if_carried(stores, flow, &mut table, topic).await?;
        fork_if_truncated(stores, lake, flow, &mut table, topic).await?;
        let (incarnation, lineage) = (topic.incarnation.clone(), table.offsets().lineage(&topic.incarnation));
        let checkpoints = table.offsets().checkpoints(&lineage, partitions.iter().copied());

        let mut committer =
            Self { stores, lake, flow, tuning, table, incarnation, lineage, checkpoints, pending: None };
        committer.note_losses(topic).await?;
        Ok(committer)
    }

    pub fn lineage(&self, topic: &TopicState) -> Lineage {
        Lineage::of(&self.table, topic, &self.lineage, self.tuning.max_rejects)
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.pending.as_ref().map(|pending| pending.since)
    }

    pub fn is_full(&self) -> bool {
        let is_full =
            |it: &Pending| it.oversize_turn.is_some() || (it.rows.bytes() + it.bytes) as u64 >= self.tuning.file_size;
        self.pending.as_ref().is_some_and(is_full)
    }

    pub async fn add(&mut self, output: TransformOutput, batch: &Batch, repeats: usize) -> LakeResult<()> {
        let mut before = self.checkpoints.clone();
        before.extend(self.pending.iter().flat_map(|pending| &pending.reached));
        self.advance(output, batch.checkpoints(&before), repeats).await
    }

    async fn advance(&mut self, output: TransformOutput, reached: Checkpoints, repeats: usize) -> LakeResult<()> {
        let pending = match &mut self.pending {
            Some(pending) => pending,
            empty => {
                let (since, rows) = (Instant::now(), self.table.new_rows()?);
                let (unencoded, rejects, bytes, oversize_turn, repeats, reached) = Default::default();
                empty.insert(Pending { since, rows, unencoded, rejects, bytes, oversize_turn, repeats, reached })
            }
        };
        if self.tuning.encodes_at_commit {
            pending.bytes += output.bytes + output.rows.len() * BATCH_OVERHEAD_BYTES;
            pending.unencoded.extend(output.rows);
        } else {
            for rows in &output.rows {
                pending.rows.write(rows).await?;
            }
        }
        pending.oversize_turn = output.oversize_turn;
        pending.bytes += output.rejects.iter().map(Reject::bytes).sum::<usize>();
        pending.rejects.extend(output.rejects);
        pending.repeats += repeats;
        pending.reached.extend(reached);
        Ok(())
    }

    /// After an error this committer is of no more use: only the table knows what landed.
    pub async fn commit(&mut self, permits: &Permits) -> LakeResult<()> {
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let Pending { mut rows, unencoded, rejects, repeats, reached, oversize_turn: _turn, .. } = pending;
        let (stores, lake) = (self.stores, self.lake);
        if !unencoded.is_empty() {
            let _permit = permits.encoding.acquire().await;
            for batch in unencoded {
                rows.write(&batch).await?;
            }
            rows.flush().await?;
        }
        // Records of a topic that was made again must not land under the old one's offsets.
        stores.log.describe_same(self.flow.topic, &self.incarnation).await?;
        // Checked at each commit, so a pause or a new query holds once its command returns, not once this worker syncs.
        if Catalog::load(stores).await?.revision_of(&self.flow.name) != self.flow.revision {
            return Err(LakeError::Fenced);
        }
        let rejected = rejects.len();
        if rejected > 0 {
            DeadLetterWriter::new(lake, stores, &self.flow.name, &self.lineage).commit(rejects).await?;
            Failpoint::CommitRejectsLanded.reach();
        }
        let mut from = offsets_of(&self.checkpoints);
        from.retain(|partition, _| reached.contains_key(partition));
        self.table.commit(rows, OffsetAdvance { lineage: self.lineage.clone(), from, to: reached.clone() }).await?;
        self.checkpoints.extend(reached);
        metrics::counter!("spillway_rejects_total", "flow" => self.flow.name.to_string()).increment(rejected as u64);
        metrics::counter!("spillway_repeats_total", "flow" => self.flow.name.to_string()).increment(repeats as u64);
        Ok(())
    }

    async fn note_losses(&mut self, topic: &TopicState) -> LakeResult<()> {
        let (mut rejects, mut resume_at) = (Vec::new(), self.checkpoints.clone());
        if self.table.offsets().last_read_another(&self.lineage) {
            rejects.push(Reject::lost_topic());
        }
        for (&partition, checkpoint) in &mut resume_at {
            if let Some(held) = topic.held.get(&partition).filter(|held| held.start > checkpoint.offset) {
                rejects.push(Reject::lost_range(partition, checkpoint.offset..held.start));
                *checkpoint = held.start.into();
            }
        }
        // A checkpoint stored before times were kept gets its time now, while the log is known to match the checkpoint.
        let mut untimed = offsets_of(&resume_at);
        untimed.retain(|partition, offset| {
            resume_at[partition].last_record_at.is_none()
                && topic.held.get(partition).is_some_and(|held| *offset > held.start)
        });
        let mut timed = self.stores.log.checkpoints_at(self.flow.topic, &untimed).await?;
        timed.retain(|_, checkpoint| checkpoint.last_record_at.is_some());
        resume_at.extend(&timed);
        if !rejects.is_empty() || !timed.is_empty() {
            rejects.iter().for_each(|note| warn_of(self.flow, note));
            self.advance(TransformOutput { rejects, ..TransformOutput::default() }, resume_at, 0).await?;
        }
        // Notes have no rows to encode, so they take none of the worker's permits.
        self.commit(&Permits::default()).await
    }
}

fn warn_of(flow: &Flow, loss: &Reject) {
    incidents::note(format!("`{}`: {}", flow.name, loss.cause));
}

/// A log that has lost records which the table has read gives their offsets to new ones. The table keeps its rows, and
/// reads on from the first new record under a new lineage.
async fn fork_if_truncated(
    stores: &Stores,
    lake: &Lake,
    flow: &Flow,
    table: &mut FlowTable,
    topic: &TopicState,
) -> LakeResult<()> {
    let (log, lineage) = (&stores.log, table.offsets().lineage(&topic.incarnation));
    let partitions: Vec<Partition> = topic.held.keys().copied().collect();
    let checkpoints = table.offsets().checkpoints(&lineage, partitions.iter().copied());
    let mut truncations = log.truncations(flow.topic, &topic.incarnation, &checkpoints).await?;
    if truncations.is_empty() {
        return Ok(());
    }
    // If the log was restored from a later backup than last time, it has none of this lineage's own records.
    let (earlier, current) =
        (table.offsets().earlier_reads(topic, &lineage), table.offsets().spans(&topic.incarnation, &truncations).pop());
    for (partition, own) in current.into_iter().flat_map(|span| span.ranges) {
        let last = log.fetch(flow.topic, Position { partition, offset: own.end - 1 }).await?;
        if last.is_some_and(|record| earlier.contains(&record)) {
            truncations.insert(partition, own.start.max(topic.held[&partition].start));
        }
    }
    let notes: Vec<_> = truncations.iter().map(|(&partition, &offset)| Reject::lost_tail(partition, offset)).collect();
    notes.iter().for_each(|note| warn_of(flow, note));
    DeadLetterWriter::new(lake, stores, &flow.name, &lineage).commit(notes).await?;
    let from = truncations.keys().map(|partition| (*partition, checkpoints[partition].offset)).collect();
    let to = log.checkpoints_at(flow.topic, &truncations).await?;
    table.fork(&topic.incarnation, &partitions, OffsetAdvance { lineage, from, to }).await
}
