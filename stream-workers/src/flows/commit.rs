//! Gathers a flow's output and lands it: first the rejects, then the rows and their offsets in one fenced commit.

use spillway_analytics::flow::{Advance, FlowQuery, FlowTable, Output, Reject, Rows};
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreError;
use spillway_domain::failpoint::Failpoint;
use spillway_domain::log::{Offsets, TopicState};
use tokio::time::Instant;

use super::{Catalog, Flow};
use crate::Pipeline;
use crate::consumer::{Assignment, check_incarnation};

pub struct Committer<'a> {
    pipeline: &'a Pipeline,
    flow: &'a Flow,
    table: FlowTable,
    incarnation: String,
    /// What the table holds for our partitions, unless another writer has been there.
    offsets: Offsets,
    pending: Option<Pending>,
}

struct Pending {
    since: Instant,
    rows: Rows,
    rejects: Vec<Reject>,
    reject_bytes: usize,
    reached: Offsets,
}

impl<'a> Committer<'a> {
    /// Finds where the table left off, and notes in `rejected` whatever the log has lost since.
    pub async fn resume(
        pipeline: &'a Pipeline,
        flow: &'a Flow,
        query: &FlowQuery,
        Assignment { topic, partitions, .. }: &Assignment,
    ) -> LakeResult<Self> {
        let mut table = pipeline.lake.flow_table(&flow.name, query, None).await?;
        table.widen(query).await?;
        let offsets = table.offsets(&topic.incarnation, partitions).await?;
        let mut committer =
            Self { pipeline, flow, table, incarnation: topic.incarnation.clone(), offsets, pending: None };
        committer.refuse_a_shortened_log().await?;
        committer.note_losses(topic).await?;
        Ok(committer)
    }

    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.pending.as_ref().map(|pending| pending.since)
    }

    pub fn bytes(&self) -> usize {
        self.pending.as_ref().map_or(0, |pending| pending.rows.bytes() + pending.reject_bytes)
    }

    pub async fn add(&mut self, output: Output, reached: Offsets) -> LakeResult<()> {
        let pending = match &mut self.pending {
            Some(pending) => pending,
            empty => empty.insert(Pending {
                since: Instant::now(),
                rows: self.table.new_rows()?,
                rejects: Vec::new(),
                reject_bytes: 0,
                reached: Offsets::new(),
            }),
        };
        for rows in &output.rows {
            pending.rows.write(rows).await?;
        }
        pending.reject_bytes += output.rejects.iter().map(Reject::bytes).sum::<usize>();
        pending.rejects.extend(output.rejects);
        pending.reached.extend(reached);
        Ok(())
    }

    /// After an error this committer is of no more use: only the table knows what landed.
    pub async fn commit(&mut self) -> LakeResult<()> {
        let Some(Pending { rows, rejects, reached, .. }) = self.pending.take() else { return Ok(()) };
        let Pipeline { stores, lake, .. } = self.pipeline;
        // Records of a topic that was made again must not land under the old one's offsets.
        check_incarnation(stores.log.as_ref(), self.flow.topic, &self.incarnation).await?;
        // So a pause or a new query holds from when its command returns, not from when this worker hears of it.
        if Catalog::load(stores).await?.revision_of(&self.flow.name) != self.flow.revision {
            return Err(LakeError::Fenced);
        }
        if !rejects.is_empty() {
            lake.commit_rejects(&self.flow.name, &self.incarnation, &rejects).await?;
            Failpoint::CommitRejectsLanded.reach();
        }
        let from = self.offsets.iter().filter(|(partition, _)| reached.contains_key(partition));
        let from = from.map(|(&partition, &offset)| (partition, offset)).collect();
        self.table.commit(rows, Advance { incarnation: self.incarnation.clone(), from, to: reached.clone() }).await?;
        self.offsets.extend(reached);
        metrics::counter!("spillway_rejects_total", "flow" => self.flow.name.to_string())
            .increment(rejects.len() as u64);
        Ok(())
    }

    async fn note_losses(&mut self, topic: &TopicState) -> LakeResult<()> {
        let (mut rejects, mut resume_at) = (Vec::new(), self.offsets.clone());
        if self.table.last_read_another(&self.incarnation).await? {
            rejects.push(Reject::lost_topic());
        }
        for (&partition, offset) in &mut resume_at {
            if let Some(held) = topic.held.get(&partition).filter(|held| held.start > *offset) {
                rejects.push(Reject::lost_range(partition, *offset..held.start));
                *offset = held.start;
            }
        }
        if !rejects.is_empty() {
            rejects.iter().for_each(|note| tracing::warn!(flow = self.flow.name.as_str(), "{}", note.cause));
            self.add(Output { rejects, ..Output::default() }, resume_at).await?;
        }
        self.commit().await
    }

    /// A log that was restored from an older backup gives out offsets again, and we would pass over their new records.
    async fn refuse_a_shortened_log(&mut self) -> LakeResult<()> {
        let now = self.pipeline.stores.log.describe(self.flow.topic).await?;
        for (partition, &offset) in self.offsets.iter().filter(|_| now.incarnation == self.incarnation) {
            if let Some(held) = now.held.get(partition).filter(|held| held.end < offset) {
                return Err(StoreError::Refused(format!(
                    "the table has read partition {partition} up to offset {offset}, but the log ends at {}: restore \
                     the log, or delete the topic and run `spillway init`",
                    held.end
                ))
                .into());
            }
        }
        Ok(())
    }
}
