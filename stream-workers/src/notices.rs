//! What running processes tell each other through the index: that they live, a worker's vitals, and a request to hurry.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spillway_domain::StoreResult;
use spillway_domain::stores::documents::{Contents, Document, Documents};
use spillway_domain::stores::index::{Collection, Index};
use spillway_domain::stores::log::Partition;
use tokio::time::Instant;

use crate::consumer::Queue;
use crate::presence;

const REPORTS: Documents<Report> = Documents::new(Collection::Notices, "worker/");
const HURRY: Document<bool> = Document::new(Collection::Notices, "hurry");

/// A killed worker's report stands this long, unless it was on this machine.
const REPORT_KEEP: Duration = Duration::from_secs(16);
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
    pub trouble_since: Option<Timestamp>,
    pub has_failed: bool,
    /// When it last stored something, or was given its partitions.
    pub progressed_at: Option<Timestamp>,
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

    pub fn recover(&mut self, consumer: &str) {
        if self.trouble.take().is_some() {
            tracing::info!(consumer, "works again");
        }
        (self.trouble_since, self.has_failed) = (None, false);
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
    pub fn new(process: &str) -> Self {
        Self { name: format!("{process}/{:08x}", rand::random::<u32>()), last: None }
    }

    pub async fn publish(&mut self, index: &dyn Index, report: Report) -> StoreResult<()> {
        if self.last.as_ref().is_none_or(|(last, at)| *last != report || at.elapsed() > REPORT_KEEP / 4) {
            REPORTS.named(&self.name).put(index, Some(&report), REPORT_KEEP).await?;
            self.last = Some((report, Instant::now()));
        }
        Ok(())
    }
}

/// All of them, as of one moment.
pub struct Notices(Contents);

impl Notices {
    pub async fn load(index: &dyn Index) -> StoreResult<Self> {
        Ok(Self(Contents::load(index, Collection::Notices).await?))
    }

    /// Those of one kind, by name.
    pub fn of<T: Serialize + DeserializeOwned>(&self, kind: &Documents<T>) -> StoreResult<Vec<(String, T)>> {
        Ok(kind.among(&self.0)?.into_iter().map(|(name, notice)| (name, notice.value)).collect())
    }

    pub async fn withdraw_reports(&self, index: &dyn Index, process: &str) -> StoreResult<()> {
        for (name, _) in self.of(&REPORTS)?.iter().filter(|(name, _)| name.starts_with(process)) {
            REPORTS.named(name).put(index, Some(&Report::new()), REPORT_KEEP).await?;
        }
        Ok(())
    }

    /// Of the workers that are not known to have ended.
    pub fn reports(&self) -> StoreResult<Vec<Report>> {
        let lost = presence::lost(self)?;
        let reports = self.of(&REPORTS)?.into_iter();
        Ok(reports.filter(|(name, _)| !lost.iter().any(|(id, _)| name.starts_with(id))).map(|(_, it)| it).collect())
    }
}

/// Asks every flow, for the next few seconds, to commit without waiting for its interval.
pub async fn ask_to_hurry(index: &dyn Index) -> StoreResult<()> {
    HURRY.put(index, Some(&true), HURRY_KEEP).await
}

pub async fn is_asked_to_hurry(index: &dyn Index) -> StoreResult<bool> {
    Ok(HURRY.get(index).await?.is_some())
}
