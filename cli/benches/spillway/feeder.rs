//! Fills a table as its flow would, but past the log, and so at any time of arrival.

use bytes::Bytes;
use jiff::Timestamp;
use spillway_analytics::TableName;
use spillway_analytics::sink::{FlowTable, LineageId, OffsetAdvance};
use spillway_analytics::transform::FlowQuery;
use spillway_domain::stores::log::{Offset, Offsets, Position, Record, Topic};
use spillway_stream_workers::Pipeline;

use crate::support::Deployment;

const BATCH: usize = 8192;

pub struct Feeder {
    query: FlowQuery,
    table: FlowTable,
    next: Offset,
}

pub async fn pipeline(deployment: &Deployment) -> Pipeline {
    deployment.run(["init"]).await;
    Pipeline::new(deployment.stores().await, deployment.settings()).unwrap()
}

impl Feeder {
    pub async fn new(pipeline: &Pipeline, topic: Topic) -> Self {
        let query = FlowQuery::plan_built_in(topic, &format!("SELECT * FROM {topic}")).await.unwrap();
        let table =
            FlowTable::open_or_create(&pipeline.lake, &TableName::built_in(topic.name()), &query, None).await.unwrap();
        Self { query, table, next: 0 }
    }

    pub fn count(&self) -> u64 {
        self.next.cast_unsigned()
    }

    pub async fn commit(&mut self, arrivals: impl Iterator<Item = (Timestamp, Bytes)>) {
        let (first, mut rows) = (self.next, self.table.new_rows().unwrap());
        let place = |offset| Position { partition: 0, offset };
        let record = |((appended_at, payload), offset)| Record::new(place(offset), appended_at, payload);
        let mut records = arrivals.zip(first..).map(record).peekable();
        while records.peek().is_some() {
            let batch: Vec<Record> = records.by_ref().take(BATCH).collect();
            self.next += batch.len() as Offset;
            for selected in self.query.run("bench", &batch, 0).await.unwrap().rows {
                rows.write(&selected).await.unwrap();
            }
        }
        let (from, to) = (Offsets::from([(0, first)]), [(0, self.next.into())].into());
        self.table.commit(rows, OffsetAdvance { lineage: LineageId::nth("bench", 0), from, to }).await.unwrap();
    }
}
