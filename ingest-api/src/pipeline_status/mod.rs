//! Samples of the pipeline's status, taken while an admin has its page open. Rates come from their differences.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spillway_domain::services::pipeline::{ControlError, PipelineControl, Rejected, Status};
use spillway_domain::stores::log::Topic;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use crate::http::{HttpResult, Problem};

/// However many pages are open, the stores are asked this often at most.
const SAMPLE_TTL: Duration = Duration::from_secs(1);
pub const HISTORY_SPAN: Duration = Duration::from_secs(300);
/// How long a page waits for a sample, its own or another page's.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(30);
const REJECTS_SHOWN: usize = 10;

/// Rates are averages over these periods. Flows store in bursts, a commit at a time, so their period is longer.
const ARRIVALS_OVER: Duration = Duration::from_secs(3);
const STORES_OVER: Duration = Duration::from_secs(20);
/// Samples further apart than this were taken around a time when nobody watched, and give no rate.
const LONGEST_GAP: Duration = Duration::from_secs(6);

pub struct PipelineMonitor {
    pub control: Arc<dyn PipelineControl>,
    pub history: Arc<Mutex<History>>,
}

#[derive(Default)]
pub struct History {
    /// Oldest first.
    samples: VecDeque<Sample>,
    /// Someone has paused, resumed or retuned a flow since the last sample.
    is_outdated: bool,
    pub rejects: Vec<Rejected>,
    /// How many rejects there were in all when `rejects` was read.
    rejects_counted: i64,
}

pub struct Sample {
    at: Instant,
    /// When the first of the samples was taken that lead to this one with no gap.
    watched_since: Instant,
    pub status: Status,
}

impl PipelineMonitor {
    /// The history, ending in a fresh sample.
    pub async fn sample(&self) -> HttpResult<OwnedMutexGuard<History>> {
        let sampling = async {
            let (mut history, control) = (self.history.clone().lock_owned().await, self.control.clone());
            // The sample outlives its caller, who may have used up its time in the queue.
            let refresh = async move { history.refresh(&*control).await.map(|()| history) };
            tokio::spawn(timeout(SAMPLE_TIMEOUT, refresh)).await.ok()?.ok()
        };
        let history = timeout(SAMPLE_TIMEOUT, sampling).await.ok().flatten();
        Ok(history.ok_or_else(|| Problem::unavailable("the stores are slow to answer: try again"))??)
    }

    pub async fn invalidate(&self) {
        self.history.lock().await.is_outdated = true;
    }
}

impl History {
    async fn refresh(&mut self, control: &dyn PipelineControl) -> Result<(), ControlError> {
        if !self.is_outdated && self.samples.back().is_some_and(|last| last.at.elapsed() < SAMPLE_TTL) {
            return Ok(());
        }
        let (at, status) = (Instant::now(), control.status().await?);
        let rejects: i64 = status.consumers.iter().filter_map(|consumer| consumer.rejects).sum();
        if rejects != self.rejects_counted && rejects > 0 {
            // If the lake fails meanwhile, the next sample says so.
            if let Ok(recent) = control.recent_rejects(REJECTS_SHOWN).await {
                (self.rejects, self.rejects_counted) = (recent, rejects);
            }
        }
        self.add(at, status);
        self.is_outdated = false;
        Ok(())
    }

    fn add(&mut self, at: Instant, status: Status) {
        let before = self.samples.back().filter(|last| at.duration_since(last.at) <= LONGEST_GAP);
        let watched_since = before.map_or(at, |last| last.watched_since);
        // A sample that was taken early replaces the last, so that there is never more than one a second.
        self.samples.retain(|old| (SAMPLE_TTL..=HISTORY_SPAN).contains(&at.duration_since(old.at)));
        self.samples.push_back(Sample { at, watched_since, status });
    }

    pub fn status(&self) -> &Status {
        &self.latest().status
    }

    fn latest(&self) -> &Sample {
        self.samples.back().expect("a history is only seen after a reading")
    }

    /// The records appended to the topic each second.
    pub fn arriving(&self, topic: Topic) -> Option<f64> {
        self.arriving_at(self.latest(), topic)
    }

    pub fn arriving_at(&self, sample: &Sample, topic: Topic) -> Option<f64> {
        self.rate(sample, ARRIVALS_OVER, |status| status.topics.iter().find(|found| found.name == topic)?.appended)
    }

    /// The rows or objects that the consumer stores each second.
    pub fn storing(&self, consumer: &str) -> Option<f64> {
        self.rate(self.latest(), STORES_OVER, |status| {
            status.consumers.iter().find(|found| found.name == consumer)?.landed
        })
    }

    fn rate(&self, end: &Sample, over: Duration, count: impl Fn(&Status) -> Option<i64>) -> Option<f64> {
        let mut watched = self.samples.iter().filter(|old| old.watched_since == end.watched_since);
        let start = watched.clone().rfind(|old| end.at.duration_since(old.at) >= over).or(watched.next())?;
        let seconds = Some(end.at.duration_since(start.at).as_secs_f64()).filter(|seconds| *seconds > 0.0)?;
        // A replay lowers a count, which must not make the rate negative.
        Some((count(&end.status)? - count(&start.status)?).max(0) as f64 / seconds)
    }

    /// The time from the first sample to the last.
    pub fn span(&self) -> Duration {
        self.samples.front().map_or(Duration::ZERO, |first| self.latest().at.duration_since(first.at))
    }

    /// Each sample's `value`, with its x from 0 at the start of `window` to 1 at the latest sample.
    /// A point with no value stands for each gap.
    pub fn plot(&self, window: Duration, value: impl Fn(&Sample) -> Option<f64>) -> Vec<(f64, Option<f64>)> {
        let points = |sample: &Sample| {
            let x = 1.0 - self.latest().at.duration_since(sample.at).div_duration_f64(window);
            (sample.at == sample.watched_since).then_some((x, None)).into_iter().chain([(x, value(sample))])
        };
        self.samples.iter().flat_map(points).collect()
    }
}

#[cfg(test)]
mod tests {
    use spillway_domain::services::pipeline::TopicStatus;

    use super::*;

    #[test]
    fn what_arrived_while_nobody_watched_is_in_no_rate() {
        let (mut history, start) = (History::default(), Instant::now());
        let rates = [(0, 0), (2, 20), (120, 50_000), (122, 50_004)].map(|(seconds, appended)| {
            let topics = vec![TopicStatus { name: Topic::Events, partitions: Some(1), appended: Some(appended) }];
            history.add(start + Duration::from_secs(seconds), Status { topics, ..Status::default() });
            history.arriving(Topic::Events)
        });
        assert_eq!(rates, [None, Some(10.0), None, Some(2.0)]);
    }
}
