//! Starts a task again after a panic.

use tokio::task::JoinSet;

use crate::backoff::Backoff;

/// Runs what `start` makes as a task, until one ends without a panic. Dropping this stops the task.
pub async fn supervise<Task>(name: &str, mut start: impl FnMut() -> Task)
where
    Task: Future<Output = ()> + Send + 'static,
{
    let (mut running, mut backoff) = (JoinSet::new(), Backoff::for_outages());
    loop {
        running.spawn(start());
        match running.join_next().await {
            Some(Err(ending)) if ending.is_panic() => tracing::error!("{name} will start again: {ending}"),
            _ => return,
        }
        backoff.wait().await;
    }
}
