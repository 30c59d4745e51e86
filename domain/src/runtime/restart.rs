//! Starts a task again after a panic.

use tokio::task::JoinSet;

use super::backoff::Backoff;
use super::incidents;

/// Runs what `start` makes as a task, until one ends without a panic. Dropping this stops the task.
pub async fn supervise<Task>(name: &str, mut start: impl FnMut() -> Task)
where
    Task: Future<Output = ()> + Send + 'static,
{
    let (mut running, mut backoff) = (JoinSet::new(), Backoff::for_outages());
    loop {
        running.spawn(start());
        match running.join_next().await {
            Some(Err(ending)) if ending.is_panic() => incidents::note(format!("{name} panicked, and is started again")),
            _ => return,
        }
        backoff.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_is_started_again_and_one_that_ends_is_not() {
        let mut starts = 0;
        let start = || {
            starts += 1;
            async move { assert!(starts > 1, "the first run fails") }
        };
        supervise("a task", start).await;
        assert_eq!(starts, 2);
        assert_eq!(incidents::recent(), ["a task panicked, and is started again"]);
    }
}
