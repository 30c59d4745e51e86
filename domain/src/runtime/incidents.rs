//! Faults that this process has recovered from. Each is logged, and `status` warns of it until it has not recurred for
//! half a minute. Like the log and the metrics, the list is global to the process.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const KEEP: Duration = Duration::from_secs(30);

static INCIDENTS: Mutex<BTreeMap<String, Incident>> = Mutex::new(BTreeMap::new());

struct Incident {
    last_at: Instant,
    /// How many more times the fault must occur before it is reported.
    tolerated: u32,
}

pub fn note(line: impl Into<String>) {
    note_if_repeated(1, line);
}

/// Notes a fault that is normal now and then. It is reported after `times` occurrences with no long gap between.
pub fn note_if_repeated(times: u32, line: impl Into<String>) {
    let (line, last_at, mut incidents) = (line.into(), Instant::now(), current());
    let before = incidents.get(&line).map_or(times, |incident| incident.tolerated);
    if before == 1 {
        tracing::warn!("{line}");
    }
    incidents.insert(line, Incident { last_at, tolerated: before.saturating_sub(1) });
}

pub fn recent() -> Vec<String> {
    current().iter().filter(|(_, incident)| incident.tolerated == 0).map(|(line, _)| line.clone()).collect()
}

fn current() -> MutexGuard<'static, BTreeMap<String, Incident>> {
    let mut incidents = INCIDENTS.lock().unwrap_or_else(PoisonError::into_inner);
    incidents.retain(|_, incident| incident.last_at.elapsed() < KEEP);
    incidents
}
