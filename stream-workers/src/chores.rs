//! How each of a worker's recurring chores last went, for its log and for `status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::time;

#[derive(Default)]
pub struct Failures(Mutex<BTreeMap<String, (Timestamp, LakeError)>>);

impl Failures {
    pub fn note(&self, chore: &str, outcome: LakeResult<()>) {
        let mut failures = self.0.lock();
        match outcome {
            Ok(()) if failures.remove(chore).is_some() => tracing::info!("{chore} works again"),
            Ok(()) => {}
            Err(error) => {
                tracing::warn!("{chore} will try again: {error}");
                failures.insert(chore.to_owned(), (time::now(), error));
            }
        }
    }

    /// For chores that this worker no longer does.
    pub fn forget(&self, prefix: &str) {
        self.0.lock().retain(|chore, _| !chore.starts_with(prefix));
    }

    /// Without outages, which `status` sees for itself and knows the end of.
    pub fn lines(&self) -> Vec<String> {
        let failures = self.0.lock();
        let lasting = failures.iter().filter(|(_, (_, error))| !error.is_outage());
        lasting.map(|(chore, (at, error))| format!("{chore} failed at {at:.0}: {error}")).collect()
    }
}
