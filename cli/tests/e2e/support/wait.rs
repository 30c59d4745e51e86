//! Waiting for a condition, with a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How long anything may take on a loaded machine. Optimised builds are the benchmarks, whose work is far larger.
pub const PATIENCE: Duration = Duration::from_secs(if cfg!(debug_assertions) { 120 } else { 600 });

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const USUAL_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(()).ok_or("not yet")).await;
}

/// The first `Ok` that `attempt` gives. Its last error explains a failure.
pub async fn eventually<T, E: std::fmt::Display>(what: &str, attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    within(PATIENCE, what, attempt).await
}

pub async fn within<T, E: std::fmt::Display>(
    limit: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let (deadline, mut pause) = (Instant::now() + limit, FIRST_PAUSE);
    loop {
        let begun = Instant::now();
        match attempt().await {
            Ok(value) => return value,
            Err(why) => assert!(Instant::now() < deadline, "waited {limit:?} until {what}: {why}"),
        }
        // An attempt that runs a command must not take a whole core from what it is waiting for.
        sleep(pause.max(begun.elapsed()).min(LONGEST_PAUSE)).await;
        pause = USUAL_PAUSE.min(pause.mul_f64(1.5));
    }
}
