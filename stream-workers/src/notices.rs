//! What running processes tell each other through the index: a worker's vitals, and a request to hurry.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spillway_domain::StoreResult;
use spillway_domain::index::{Index, Shelf, parse_document, to_document};
use spillway_domain::log::Partition;
use tokio::time::Instant;

use crate::consumer::Queue;

const WORKER_PREFIX: &str = "worker/";
const HURRY: &str = "hurry";

/// A killed worker's report stands this long.
const REPORT_KEEP: Duration = Duration::from_secs(30);
const HURRY_KEEP: Duration = Duration::from_secs(3);

/// How one consumer of one worker is doing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub partitions: Vec<Partition>,
    pub queue_bytes: usize,
    pub queue_records: usize,
    pub queue_fill: f64,
    pub is_held_back: bool,
    /// How often a full queue has paused it.
    pub pauses: u64,
    pub trouble: Option<String>,
    pub has_failed: bool,
}

impl Vitals {
    pub fn observe(&mut self, consumer: &str, partitions: &[Partition], queue: Option<&Queue>) {
        let held = queue.map(Queue::held).unwrap_or_default();
        let is_full = queue.is_some_and(Queue::is_full);
        if is_full && !self.is_held_back {
            self.pauses += 1;
            metrics::counter!("spillway_consumer_pauses_total", "consumer" => consumer.to_owned()).increment(1);
        }
        partitions.clone_into(&mut self.partitions);
        (self.queue_bytes, self.queue_records) = (held.bytes, held.records);
        self.queue_fill = queue.map_or(0.0, Queue::fill);
        self.is_held_back = is_full;
    }

    pub fn recover(&mut self) {
        (self.trouble, self.has_failed) = (None, false);
    }
}

/// One worker's vitals, by consumer.
pub type Report = BTreeMap<String, Vitals>;

/// Publishes a worker's report when it changes, and often enough to keep it standing.
pub struct Reporter {
    name: String,
    last: Option<(Report, Instant)>,
}

impl Reporter {
    pub fn new() -> Self {
        Self { name: format!("{WORKER_PREFIX}{:016x}", rand::random::<u64>()), last: None }
    }

    pub async fn publish(&mut self, index: &dyn Index, report: Report) -> StoreResult<()> {
        if self.last.as_ref().is_none_or(|(last, at)| *last != report || at.elapsed() > REPORT_KEEP / 3) {
            index.put(Shelf::Notices, &self.name, &to_document(&report), Some(REPORT_KEEP)).await?;
            self.last = Some((report, Instant::now()));
        }
        Ok(())
    }
}

pub async fn reports(index: &dyn Index) -> StoreResult<Vec<Report>> {
    let notices = index.all(Shelf::Notices).await?;
    let of_workers = notices.iter().filter(|(name, _)| name.starts_with(WORKER_PREFIX));
    of_workers.map(|(_, text)| parse_document(Shelf::Notices, text)).collect()
}

/// Asks every flow, for the next few seconds, to commit without waiting for its interval.
pub async fn ask_to_hurry(index: &dyn Index) -> StoreResult<()> {
    index.put(Shelf::Notices, HURRY, "true", Some(HURRY_KEEP)).await
}

pub async fn is_asked_to_hurry(index: &dyn Index) -> StoreResult<bool> {
    Ok(index.get(Shelf::Notices, HURRY).await?.is_some())
}
