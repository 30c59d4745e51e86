//! Backpressure on producers: a topic takes no writes while one of its built-in consumers lags by more than
//! `log.max_unread`. Retention never trims what those consumers have yet to read, so this is what bounds the log.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytesize::ByteSize;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Backlog, Log, PASTE_WRITER_GROUP, Topic, flow_group, offsets_of};

use crate::http::{HttpResult, Problem};

const MEASURE_EVERY: Duration = Duration::from_secs(5);

pub struct Backlogs {
    limit: ByteSize,
    is_full: BTreeMap<Topic, AtomicBool>,
}

impl Backlogs {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, is_full: Topic::OWN.map(|topic| (topic, AtomicBool::new(false))).into() }
    }

    pub fn admit(&self, topic: Topic) -> HttpResult<()> {
        if self.is_full[&topic].load(Relaxed) {
            let details =
                format!("`{topic}` holds more than the {} of `log.max_unread`: see `spillway status`", self.limit);
            return Err(Problem::outage(format!("too many {topic} are waiting to be stored: try again"), details));
        }
        Ok(())
    }

    /// Measures the backlogs repeatedly. While the log is down, the last measurement is kept.
    pub async fn keep_measuring(&self, log: &dyn Log) {
        loop {
            for (&topic, is_full) in &self.is_full {
                match self.exceeds_limit(log, topic).await {
                    Ok(exceeds) => is_full.store(exceeds, Relaxed),
                    Err(error) => tracing::debug!(%error, "cannot measure the backlog of `{topic}`"),
                }
            }
            tokio::time::sleep(MEASURE_EVERY).await;
        }
    }

    async fn exceeds_limit(&self, log: &dyn Log, topic: Topic) -> StoreResult<bool> {
        let state = log.describe(topic).await?;
        let writer = (topic == Topic::Pastes).then(|| PASTE_WRITER_GROUP.to_owned());
        for group in writer.into_iter().chain([flow_group(topic.name())]) {
            let read = offsets_of(&log.committed(topic, &group).await?);
            // A topic that has been trimmed has been read, by a worker whose offsets the log does not have.
            let is_unknown = read.is_empty() && state.held.values().any(|held| held.start > 0);
            if !is_unknown && Backlog::new(topic, &state, &read).exceeds(self.limit, log).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
