//! Readings of the pipeline, taken while someone is looking. Rates and plots come from the differences between them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use spillway_domain::services::pipeline::{ControlError, PipelineControl, Rejected, Status};
use spillway_domain::stores::log::Topic;
use tokio::sync::{Mutex, MutexGuard};

use crate::problem::Problem;

/// However many are looking, the stores are asked this often at most.
const FRESH_FOR: Duration = Duration::from_secs(1);
pub const KEPT_FOR: Duration = Duration::from_secs(300);
/// How long a page waits for a reading, its own or another page's.
const PATIENCE: Duration = Duration::from_secs(30);
const REJECTS_SHOWN: usize = 10;

/// Rates are averages over this long. Flows store in bursts, a commit at a time, so theirs takes longer.
const ARRIVALS_OVER: Duration = Duration::from_secs(3);
const STORES_OVER: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Watch(Mutex<History>);

#[derive(Default)]
pub struct History {
    /// Oldest first.
    readings: VecDeque<Reading>,
    /// Someone has steered the pipeline since the last reading.
    is_outdated: bool,
    pub rejects: Vec<Rejected>,
    /// How many rejects there were in all when `rejects` was read.
    rejects_counted: i64,
}

pub struct Reading {
    at: Instant,
    pub status: Status,
}

impl Watch {
    /// With a fresh reading.
    pub async fn look(&self, console: &dyn PipelineControl) -> Result<MutexGuard<'_, History>, Problem> {
        let looking = async {
            let mut history = self.0.lock().await;
            history.refresh(console).await.map(|()| history)
        };
        let history = tokio::time::timeout(PATIENCE, looking).await;
        Ok(history.map_err(|_| Problem::unavailable("the stores are slow to answer: try again"))??)
    }

    pub async fn note_a_change(&self) {
        self.0.lock().await.is_outdated = true;
    }
}

impl History {
    async fn refresh(&mut self, console: &dyn PipelineControl) -> Result<(), ControlError> {
        if !self.is_outdated && self.readings.back().is_some_and(|last| last.at.elapsed() < FRESH_FOR) {
            return Ok(());
        }
        let (at, status) = (Instant::now(), console.status().await?);
        let rejects: i64 = status.consumers.iter().filter_map(|consumer| consumer.rejects).sum();
        if rejects != self.rejects_counted && rejects > 0 {
            // If the lake fails meanwhile, the next reading says so.
            if let Ok(recent) = console.recent_rejects(REJECTS_SHOWN).await {
                (self.rejects, self.rejects_counted) = (recent, rejects);
            }
        }
        // A reading that was taken early replaces the last, so that there is never more than one a second.
        self.readings.retain(|old| (FRESH_FOR..=KEPT_FOR).contains(&at.duration_since(old.at)));
        self.readings.push_back(Reading { at, status });
        self.is_outdated = false;
        Ok(())
    }

    pub fn status(&self) -> &Status {
        &self.latest().status
    }

    fn latest(&self) -> &Reading {
        self.readings.back().expect("a history is only seen after a reading")
    }

    /// Records a second.
    pub fn arriving(&self, topic: Topic) -> Option<f64> {
        self.arriving_at(self.latest(), topic)
    }

    pub fn arriving_at(&self, reading: &Reading, topic: Topic) -> Option<f64> {
        self.rate(reading, ARRIVALS_OVER, |status| status.topics.iter().find(|found| found.name == topic)?.appended)
    }

    /// Records a second.
    pub fn storing(&self, consumer: &str) -> Option<f64> {
        self.rate(self.latest(), STORES_OVER, |status| {
            status.consumers.iter().find(|found| found.name == consumer)?.stored
        })
    }

    fn rate(&self, end: &Reading, over: Duration, count: impl Fn(&Status) -> Option<i64>) -> Option<f64> {
        let start =
            self.readings.iter().rfind(|old| end.at.duration_since(old.at) >= over).or(self.readings.front())?;
        let seconds = Some(end.at.duration_since(start.at).as_secs_f64()).filter(|seconds| *seconds > 0.0)?;
        // A replay sets a count back.
        Some((count(&end.status)? - count(&start.status)?).max(0) as f64 / seconds)
    }

    /// From the first reading to the last.
    pub fn span(&self) -> Duration {
        self.readings.front().map_or(Duration::ZERO, |first| self.latest().at.duration_since(first.at))
    }

    /// Each reading's `value`, with its place from 0 at the start of `window` to 1 at the latest reading.
    pub fn plot(&self, window: Duration, value: impl Fn(&Reading) -> Option<f64>) -> Vec<(f64, f64)> {
        let place = |reading: &Reading| 1.0 - self.latest().at.duration_since(reading.at).div_duration_f64(window);
        self.readings.iter().filter_map(|reading| Some((place(reading), value(reading)?))).collect()
    }
}
