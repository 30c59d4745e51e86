//! Retries around a whole request, its body's download included.
//!
//! The SDK's own retries are off. They stop at a response's head, and a steady share of faults uses up their quota.

use std::time::Duration;

use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::runtime::incidents;
use spillway_domain::{Cause, StoreError, StoreResult};
use tokio::time::{Instant, timeout_at};

pub struct RetryPolicy {
    attempts: usize,
    attempt_timeout: Duration,
    total_timeout: Duration,
}

/// Reads give up sooner: a client is waiting, and the log may have the body. At 30% failures, 1 read in 50,000 fails.
pub const READ_RETRIES: RetryPolicy =
    RetryPolicy { attempts: 9, attempt_timeout: Duration::from_secs(3), total_timeout: Duration::from_secs(6) };
pub const WRITE_RETRIES: RetryPolicy =
    RetryPolicy { attempts: 14, attempt_timeout: Duration::from_secs(5), total_timeout: Duration::from_secs(10) };

/// How many requests must have needed a retry before the operator is told.
const INCIDENT_THRESHOLD: u32 = 10;

pub enum AttemptError {
    /// Worth another attempt.
    Transient(Cause),
    Permanent(StoreError),
}

impl RetryPolicy {
    pub async fn run<T, F>(&self, server: &str, attempt: impl Fn() -> F) -> StoreResult<T>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        let deadline = Instant::now() + self.total_timeout;
        let (mut backoff, mut attempts) = (Backoff::for_races(), 0);
        loop {
            let cause = match timeout_at(deadline.min(Instant::now() + self.attempt_timeout), attempt()).await {
                Ok(Ok(value)) if attempts == 0 => return Ok(value),
                Ok(Ok(value)) => {
                    incidents::note_if_repeated(INCIDENT_THRESHOLD, "S3 fails some requests, which pass when retried");
                    return Ok(value);
                }
                Ok(Err(AttemptError::Permanent(error))) => return Err(error),
                Ok(Err(AttemptError::Transient(cause))) => cause,
                Err(_) => "it did not answer in time".into(),
            };
            attempts += 1;
            let next_attempt = Instant::now() + backoff.next_delay();
            if attempts == self.attempts || next_attempt >= deadline {
                return Err(StoreError::unavailable("S3", Cause::within(server, cause)));
            }
            tokio::time::sleep_until(next_attempt).await;
        }
    }
}
