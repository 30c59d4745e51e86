//! Runs a flow's query for one lineage of its table.

use std::borrow::Cow;

use spillway_analytics::LakeResult;
use spillway_analytics::flow::{EarlierReads, FlowQuery, FlowTable, Output};
use spillway_domain::log::{Record, TopicState};

#[derive(Clone)]
pub struct Lineage {
    name: String,
    earlier: EarlierReads,
}

impl Lineage {
    pub fn of(table: &FlowTable, topic: &TopicState, name: &str) -> Self {
        Self { name: name.to_owned(), earlier: table.earlier_reads(topic, name) }
    }

    /// As [`FlowQuery::run`], but a record that has its rows in an earlier lineage makes none.
    pub async fn run(&self, query: &FlowQuery, records: &[Record], max_rejects: u64) -> LakeResult<Output> {
        let mut unread = Cow::Borrowed(records);
        if records.iter().any(|record| self.earlier.contains(record)) {
            unread.to_mut().retain(|record| !self.earlier.contains(record));
        }
        let output = query.run(&self.name, &unread, max_rejects).await?;
        let index_of = |index: usize| records.iter().position(|record| record.position == unread[index].position);
        Ok(Output { stopped_at: output.stopped_at.and_then(index_of), ..output })
    }
}
