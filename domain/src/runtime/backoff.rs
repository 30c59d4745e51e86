//! Growing, jittered waits between attempts, so that a fleet does not retry in step.

use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// For a store that is down.
    pub fn for_outages() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(5))
    }

    /// For a compare-and-set that another writer won.
    pub fn for_races() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_millis(500))
    }

    fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next.mul_f64(rand::random_range(0.5..=1.0));
        self.next = (self.next * 2).min(self.longest);
        delay
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
