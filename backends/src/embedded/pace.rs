//! Where a short read of the disk runs. Out of the page cache it takes less time than handing it to another thread
//! does. Off the disk itself, it would hold up every other task of its thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use tokio::task::{JoinError, spawn_blocking};

/// Between what the page cache and a fast disk take.
const QUICK_NANOS: u64 = 80_000;
/// The mean follows about this many reads.
const MEMORY: u64 = 64;
/// What one read adds at most, so that a thread that lost its core for a moment does not pass for a slow disk.
const LONGEST_NANOS: u64 = 16 * QUICK_NANOS;

/// How long one kind of read has been taking.
#[derive(Clone, Default)]
pub struct Pace(Arc<AtomicU64>);

impl Pace {
    /// Runs `read` in place while such reads are quick, and otherwise off the async threads.
    pub async fn run<T: Send + 'static>(&self, read: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
        if self.0.load(Relaxed) < QUICK_NANOS {
            // Or a long run of reads would never let another task in.
            tokio::task::coop::consume_budget().await;
            return Ok(self.time(read));
        }
        let pace = self.clone();
        spawn_blocking(move || pace.time(read)).await
    }

    fn time<T>(&self, read: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let found = read();
        let took = began.elapsed().as_nanos().min(LONGEST_NANOS.into()) as u64;
        // A race loses one sample, which does no harm.
        self.0.store((self.0.load(Relaxed) * (MEMORY - 1) + took) / MEMORY, Relaxed);
        found
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn slow_reads_leave_the_async_thread_and_quick_ones_come_back() {
        let (pace, here) = (Pace::default(), thread::current().id());
        let runs_here = async |takes| {
            let read = move || {
                thread::sleep(takes);
                thread::current().id()
            };
            pace.run(read).await.unwrap() == here
        };

        let mut places = Vec::new();
        for takes in [Duration::from_millis(2); 8].into_iter().chain([Duration::ZERO; 1000]) {
            places.push(runs_here(takes).await);
        }
        assert_eq!([places[0], places[7], places[8..].contains(&true)], [true, false, true]);
    }
}
