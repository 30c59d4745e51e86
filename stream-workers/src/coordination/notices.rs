//! What running processes tell each other through the index: each consumer's health, and a request to commit early.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use spillway_domain::StoreResult;
use spillway_domain::stores::documents::{Contents, Document, Documents};
use spillway_domain::stores::index::{Collection, Index};
use tokio::time::Instant;

use crate::consumer::Health;

pub(crate) const REPORTS: Documents<WorkerReport> = Documents::new(Collection::Notices, "worker/");
pub const COMMIT_EARLY: Document<bool> = Document::new(Collection::Notices, "hurry");

/// A killed worker's report counts for this long, unless the worker was on this machine.
const REPORT_TTL: Duration = Duration::from_secs(16);
const COMMIT_EARLY_TTL: Duration = Duration::from_secs(3);

/// One worker's health, by consumer.
pub type WorkerReport = BTreeMap<String, Health>;

/// Publishes a worker's report when it changes, and often enough that the report does not expire.
pub struct Reporter {
    name: String,
    last: Option<(WorkerReport, Instant)>,
}

impl Reporter {
    pub fn new(process: &str) -> Self {
        Self { name: format!("{process}/{:08x}", rand::random::<u32>()), last: None }
    }

    pub async fn publish(&mut self, index: &dyn Index, report: WorkerReport) -> StoreResult<()> {
        if self.last.as_ref().is_none_or(|(last, at)| *last != report || at.elapsed() > REPORT_TTL / 4) {
            REPORTS.named(&self.name).put(index, Some(&report), REPORT_TTL).await?;
            self.last = Some((report, Instant::now()));
        }
        Ok(())
    }
}

/// All notices, as of one moment.
pub struct Notices(Contents);

impl Notices {
    pub async fn load(index: &dyn Index) -> StoreResult<Self> {
        Ok(Self(Contents::load(index, Collection::Notices).await?))
    }

    /// The notices of one kind, by name.
    pub fn of<T: Serialize + DeserializeOwned>(&self, kind: &Documents<T>) -> StoreResult<Vec<(String, T)>> {
        Ok(kind.among(&self.0)?.into_iter().map(|(name, notice)| (name, notice.value)).collect())
    }

    pub async fn withdraw_reports(&self, index: &dyn Index, process: &str) -> StoreResult<()> {
        for (name, _) in self.of(&REPORTS)?.iter().filter(|(name, _)| name.starts_with(process)) {
            REPORTS.named(name).put(index, Some(&WorkerReport::new()), REPORT_TTL).await?;
        }
        Ok(())
    }
}

/// Asks every flow, for the next few seconds, to commit without waiting for its interval.
pub async fn request_early_commits(index: &dyn Index) -> StoreResult<()> {
    COMMIT_EARLY.put(index, Some(&true), COMMIT_EARLY_TTL).await
}
