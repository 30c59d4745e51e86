//! Retries around a whole request, its body's download included.
//!
//! The SDK's own are off. They stop at a response's head, and their quota runs dry under a steady share of faults.

use std::time::Duration;

use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::runtime::incidents;
use spillway_domain::{StoreError, StoreResult};
use tokio::time::{Instant, timeout_at};

pub struct Patience {
    attempts: usize,
    each: Duration,
    in_all: Duration,
}

/// Someone is waiting, and the log may have the body. With 30% of requests failing, one read in 50,000 gives up.
pub const READING: Patience = Patience { attempts: 9, each: Duration::from_secs(3), in_all: Duration::from_secs(6) };
pub const WRITING: Patience = Patience { attempts: 14, each: Duration::from_secs(5), in_all: Duration::from_secs(10) };

const RETRIES_WORTH_A_WORD: u32 = 10;

pub enum Failure {
    /// Worth another attempt.
    Passing(String),
    Lasting(StoreError),
}

impl Patience {
    pub async fn retry<T, F>(&self, server: &str, attempt: impl Fn() -> F) -> StoreResult<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let deadline = Instant::now() + self.in_all;
        let (mut backoff, mut attempts) = (Backoff::for_races(), 0);
        loop {
            let cause = match timeout_at(deadline.min(Instant::now() + self.each), attempt()).await {
                Ok(Ok(value)) if attempts == 0 => return Ok(value),
                Ok(Ok(value)) => {
                    incidents::note_if_repeated(
                        RETRIES_WORTH_A_WORD,
                        "S3 fails some requests, which pass when retried",
                    );
                    return Ok(value);
                }
                Ok(Err(Failure::Lasting(error))) => return Err(error),
                Ok(Err(Failure::Passing(cause))) => cause,
                Err(_) => "it did not answer in time".into(),
            };
            attempts += 1;
            let next_attempt = Instant::now() + backoff.next_delay();
            if attempts == self.attempts || next_attempt >= deadline {
                return Err(StoreError::unavailable("S3", format!("{server}: {cause}")));
            }
            tokio::time::sleep_until(next_attempt).await;
        }
    }
}
