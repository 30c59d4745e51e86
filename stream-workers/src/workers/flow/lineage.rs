//! Runs a flow's query for one lineage of its table.

use std::borrow::Cow;

use spillway_analytics::LakeResult;
use spillway_analytics::sink::{EarlierReads, FlowTable, LineageId};
use spillway_analytics::transform::{FlowQuery, TransformOutput};
use spillway_domain::stores::log::{Record, TopicState};

use crate::workers::deduplication::RepeatSet;

#[derive(Clone)]
pub struct Lineage {
    name: LineageId,
    earlier: EarlierReads,
    max_rejects: u64,
}

impl Lineage {
    pub fn of(table: &FlowTable, topic: &TopicState, name: &LineageId, max_rejects: u64) -> Self {
        Self { name: name.clone(), earlier: table.offsets().earlier_reads(topic, name), max_rejects }
    }

    /// As [`FlowQuery::run`], but a repeat, in `skip`, makes no rows, nor does a record of an earlier lineage.
    pub async fn run(&self, query: &FlowQuery, records: &[Record], skip: &RepeatSet) -> LakeResult<TransformOutput> {
        let is_passed_over = |record: &Record| skip.contains(&record.position) || self.earlier.contains(record);
        let mut unread = Cow::Borrowed(records);
        if records.iter().any(is_passed_over) {
            unread.to_mut().retain(|record| !is_passed_over(record));
        }
        let output = query.run(&self.name, &unread, self.max_rejects).await?;
        let index_of = |index: usize| records.iter().position(|record| record.position == unread[index].position);
        Ok(TransformOutput { stopped_at: output.stopped_at.and_then(index_of), ..output })
    }
}
