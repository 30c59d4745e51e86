//! The last outcome of each of a worker's periodic tasks, for the worker's log and for `status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::time;

use super::store_probe::Fault;

/// The task whose failure is damage to the lake.
const DAMAGE_CHECK: &str = "upkeep's check";

#[derive(Default)]
pub struct TaskFailures(Mutex<BTreeMap<String, Failure>>);

struct Failure {
    since: Timestamp,
    is_repeated: bool,
    error: LakeError,
}

impl TaskFailures {
    pub fn note(&self, task: &str, outcome: LakeResult<()>) {
        let mut failures = self.0.lock();
        match (outcome, failures.remove(task)) {
            (Ok(()), Some(_)) => tracing::info!("{task} works again"),
            (Ok(()), None) => {}
            (Err(error), before) => {
                tracing::warn!("{task} will try again: {error}");
                let since = before.as_ref().map_or_else(time::now, |before| before.since);
                failures.insert(task.to_owned(), Failure { since, is_repeated: before.is_some(), error });
            }
        }
    }

    /// Clears the failures of tasks that this worker no longer runs.
    pub fn forget(&self, prefix: &str) {
        self.0.lock().retain(|task, _| !task.starts_with(prefix));
    }

    /// Warnings for `status`. It detects damage, outages and their end by itself, so a failure that looks like an
    /// outage is listed only if it recurs while the stores are up.
    pub fn lines(&self, are_stores_up: bool) -> Vec<String> {
        let mut failures = self.0.lock();
        failures.retain(|_, failure| are_stores_up || !failure.error.is_outage());
        let lasting = failures.iter().filter(|(_, failure)| match &failure.error {
            LakeError::Damaged(_) => false,
            error => failure.is_repeated || !error.is_outage(),
        });
        lasting.map(|(task, it)| format!("{task} has failed since {:.0}: {}", it.since, it.error)).collect()
    }

    /// The damage that upkeep's last check of every file found.
    pub fn damage(&self) -> Option<Fault> {
        let failures = self.0.lock();
        let failure = failures.get(DAMAGE_CHECK).filter(|it| matches!(it.error, LakeError::Damaged(_)))?;
        Some(Fault { since: failure.since, ..failure.error.clone().into() })
    }
}
