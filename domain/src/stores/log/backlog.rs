//! Estimates the bytes that a consumer has yet to read. Kafka gives only the number of records, so they are sampled.

use std::ops::Range;

use bytesize::ByteSize;

use super::{Log, MAX_RECORD_BYTES, Offset, Offsets, Partition, Position, Topic, TopicState};
use crate::StoreResult;

const QUICK_SAMPLES: i64 = 16;
const CAREFUL_SAMPLES: i64 = 256;
/// How many standard errors an estimate must be past a limit for anything to be done about it.
const CONFIDENCE: f64 = 3.0;
/// Below this share of the limit, a backlog is not worth sampling.
const NEGLIGIBLE: f64 = 0.01;

pub struct Backlog {
    topic: Topic,
    ranges: Vec<(Partition, Range<Offset>)>,
    records: i64,
}

struct Estimate {
    bytes: f64,
    standard_error: f64,
}

impl Backlog {
    /// The backlog from the offsets `read` to the topic's end.
    pub fn new(topic: Topic, state: &TopicState, read: &Offsets) -> Self {
        let unread = |(partition, held): (&Partition, &Range<Offset>)| {
            (*partition, read.get(partition).map_or(held.start, |&read| read.clamp(held.start, held.end))..held.end)
        };
        let ranges: Vec<_> = state.held.iter().map(unread).collect();
        Self { topic, records: ranges.iter().map(|(_, range)| range.end - range.start).sum(), ranges }
    }

    /// Estimates the backlog's share of `limit`; 0 if that cannot be as much as 1%.
    pub async fn share_of(&self, limit: ByteSize, log: &dyn Log) -> StoreResult<f64> {
        let limit = limit.as_u64().max(1) as f64;
        if self.records as f64 * (MAX_RECORD_BYTES as f64) < limit * NEGLIGIBLE {
            return Ok(0.0);
        }
        Ok(self.estimate(log, QUICK_SAMPLES).await?.bytes / limit)
    }

    /// Whether the backlog surely exceeds `limit`: a few large records among many small ones do not make it so.
    pub async fn exceeds(&self, limit: ByteSize, log: &dyn Log) -> StoreResult<bool> {
        if self.share_of(limit, log).await? < 0.5 {
            return Ok(false);
        }
        let Estimate { bytes, standard_error } = self.estimate(log, CAREFUL_SAMPLES).await?;
        Ok(bytes - CONFIDENCE * standard_error > limit.as_u64() as f64)
    }

    /// Takes one record at random from each of `samples` equal stretches.
    async fn estimate(&self, log: &dyn Log, samples: i64) -> StoreResult<Estimate> {
        let samples = samples.min(self.records);
        let mut sizes = Vec::new();
        for stretch in 0..samples {
            let index = rand::random_range(stretch * self.records / samples..(stretch + 1) * self.records / samples);
            let record = log.fetch(self.topic, self.position(index)).await?;
            sizes.push(record.map_or(0, |record| record.payload.len()) as f64);
        }
        let (records, samples) = (self.records as f64, samples.max(1) as f64);
        let mean = sizes.iter().sum::<f64>() / samples;
        let variance = sizes.iter().map(|size| (size - mean).powi(2)).sum::<f64>() / samples;
        let unsampled = (records * (records - samples)).max(0.0);
        Ok(Estimate { bytes: mean * records, standard_error: (unsampled * variance / samples).sqrt() })
    }

    fn position(&self, mut index: i64) -> Position {
        for (partition, range) in &self.ranges {
            if index < range.end - range.start {
                return Position { partition: *partition, offset: range.start + index };
            }
            index -= range.end - range.start;
        }
        unreachable!("the index is below the sum of the ranges")
    }
}
