//! Checks on errors, and waits with a deadline.

use std::time::Duration;

use spillway_domain::{StoreError, StoreResult};
use tokio::time::{Instant, sleep};

/// How long anything may take on a loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// The text of a failure that only an operator can mend.
#[track_caller]
pub fn refusal<T>(outcome: StoreResult<T>) -> String {
    match outcome.map(drop) {
        Err(StoreError::Refused(cause)) => cause.to_string(),
        other => panic!("expected a refusal, not {other:?}"),
    }
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}

pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds().await {
        assert!(Instant::now() < deadline, "waited {TIMEOUT:?} until {what}");
        sleep(Duration::from_millis(50)).await;
    }
}
