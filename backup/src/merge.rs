//! Reads all of a topic's partitions as one run of records, in the order of their times.

use std::collections::VecDeque;

use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Log, Offsets, Record, Scan, Topic};

pub struct MergedScan<'a> {
    /// Each partition that has records left, with the next few of them.
    partitions: Vec<(Scan<'a>, VecDeque<Record>)>,
}

impl<'a> MergedScan<'a> {
    pub fn new(log: &'a (dyn Log + 'static), topic: Topic, starts: &Offsets, ends: &Offsets) -> Self {
        let scan = |(&partition, &end)| (log.scan(topic, partition, starts[&partition]..end), VecDeque::new());
        Self { partitions: ends.iter().map(scan).collect() }
    }

    /// Each partition's records keep their order, whatever their times.
    pub async fn next(&mut self) -> StoreResult<Option<Record>> {
        while let Some(number) = self.partitions.iter().position(|(_, records)| records.is_empty()) {
            let (scan, records) = &mut self.partitions[number];
            match scan.next().await? {
                Some(more) => *records = more.into(),
                None => drop(self.partitions.remove(number)),
            }
        }
        let earliest = self.partitions.iter_mut().min_by_key(|(_, records)| records[0].appended_at);
        Ok(earliest.and_then(|(_, records)| records.pop_front()))
    }
}
