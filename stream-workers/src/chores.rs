//! How each of a worker's recurring chores last went, for its log and for `status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::time;

use crate::probe::Trouble;
use crate::upkeep;

#[derive(Default)]
pub struct Failures(Mutex<BTreeMap<String, Failure>>);

struct Failure {
    since: Timestamp,
    is_repeated: bool,
    error: LakeError,
}

impl Failures {
    pub fn note(&self, chore: &str, outcome: LakeResult<()>) {
        let mut failures = self.0.lock();
        match (outcome, failures.remove(chore)) {
            (Ok(()), Some(_)) => tracing::info!("{chore} works again"),
            (Ok(()), None) => {}
            (Err(error), before) => {
                tracing::warn!("{chore} will try again: {error}");
                let since = before.as_ref().map_or_else(time::now, |before| before.since);
                failures.insert(chore.to_owned(), Failure { since, is_repeated: before.is_some(), error });
            }
        }
    }

    /// For chores that this worker no longer does.
    pub fn forget(&self, prefix: &str) {
        self.0.lock().retain(|chore, _| !chore.starts_with(prefix));
    }

    /// `status` sees damage and outages for itself, and their end. So what looks like an outage counts only if it recurs
    /// while the stores are up.
    pub fn lines(&self, are_stores_up: bool) -> Vec<String> {
        let mut failures = self.0.lock();
        failures.retain(|_, failure| are_stores_up || !failure.error.is_outage());
        let lasting = failures.iter().filter(|(_, failure)| match &failure.error {
            LakeError::Damaged(_) => false,
            error => failure.is_repeated || !error.is_outage(),
        });
        lasting.map(|(chore, it)| format!("{chore} has failed since {:.0}: {}", it.since, it.error)).collect()
    }

    /// What upkeep's last look at every file found.
    pub fn damage(&self) -> Option<Trouble> {
        let failures = self.0.lock();
        let failure =
            failures.get(&upkeep::title(upkeep::CHECK)).filter(|it| matches!(it.error, LakeError::Damaged(_)))?;
        Some(Trouble { since: failure.since, ..failure.error.clone().into() })
    }
}
